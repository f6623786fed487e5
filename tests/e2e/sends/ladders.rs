//! Fee ladders: which rung is sent when, and that no other ever shows.

use alloy::primitives::U256;
use serde_json::{Value, json};

use super::{
    LOOKUP, SOON_STUCK, cancellation, diagnosis, firing, holding, raise_base_fee, send, send_keyed, sends, settings,
};
use crate::support::{Account, Fault, Provider, SEND, Signed, Stack, Webhook, chain_of, chain_toml, eventually};

/// Stuck only for its price: no block is mined unless the test asks.
async fn sent_and_outpriced(stack: &Stack, rungs: &[Signed], base_fee_in_gwei: u64) {
    assert_eq!(stack.gateway.send_ladder("invoice-1", rungs).await.result(), json!(rungs[0].hash));
    raise_base_fee(stack, base_fee_in_gwei).await;
}

async fn assert_never_shown(Stack { gateway, primary, standby, .. }: &Stack, rung: &Signed) {
    assert_eq!(sends(&[primary, standby], rung), 0);
    assert_eq!(gateway.transaction(rung.hash).await.status, 404);
    assert_eq!(gateway.call(LOOKUP, json!([rung.hash])).await, Value::Null);
    let everything = gateway.admin.get("/transactions").await.text + &gateway.logs();
    assert!(!everything.contains(&rung.hash.to_string()), "{everything}");
}

#[tokio::test]
async fn the_cheapest_rung_that_can_be_mined_is_sent_and_the_key_and_the_webhook_name_it() {
    let webhook = Webhook::start();
    let stack = &holding(&format!("{SOON_STUCK}, webhook_url = '{}'", webhook.url())).await;
    let (Stack { gateway, anvil, .. }, account) = (stack, Account::dev(0));
    let rungs @ [first, too_cheap, enough, dearest] = &account.ladder(0, [1, 2, 6, 20]);

    sent_and_outpriced(stack, rungs, 50).await;
    assert_eq!(gateway.wait_for_status(enough, "pending").await["ladder"], json!(first.hash));
    anvil.mine(1).await;

    assert_eq!(gateway.wait_for_status(first, "replaced").await["replaced_by"], json!(enough.hash));
    let is_confirmation = |change: &Value| change["status"] == "confirmed";
    let told = eventually("the webhook hears", async || webhook.bodies().into_iter().find(is_confirmation)).await;
    assert_eq!((&told["hash"], &told["idempotency_key"]), (&json!(enough.hash), &json!("invoice-1")));
    let denial = &send_keyed(gateway, "invoice-1", &account.transfer(1)).await.error()["data"];
    assert_eq!((&denial["hash"], &denial["status"]), (&json!(enough.hash), &json!("confirmed")));
    assert_eq!(gateway.send_ladder("invoice-1", rungs).await.result(), json!(first.hash));
    assert_never_shown(stack, too_cheap).await;
    assert_never_shown(stack, dearest).await;
    assert_eq!(anvil.paid().await, 1);
}

#[tokio::test]
async fn a_ladder_that_cannot_help_alerts_and_is_climbed_after_a_kill_once_it_can() {
    let stack = &holding(SOON_STUCK).await;
    let (Stack { gateway, anvil, .. }, rungs) = (stack, &Account::dev(0).ladder(0, [1, 3]));
    sent_and_outpriced(stack, rungs, 500).await;
    diagnosis(gateway, &rungs[0], "underpriced").await;
    eventually("it alerts", async || firing(gateway, "transaction_stuck").await.len() == 1).await;
    assert_never_shown(stack, &rungs[1]).await;

    gateway.kill().await;
    raise_base_fee(stack, 25).await;
    gateway.restart().await;
    gateway.wait_for_status(&rungs[1], "pending").await;
    anvil.mine(1).await;

    gateway.wait_for_status(&rungs[1], "confirmed").await;
    eventually("the alert resolves", async || firing(gateway, "transaction_stuck").await.is_empty()).await;
}

#[tokio::test]
async fn a_rung_that_is_refused_gives_way_to_the_next() {
    let stack = &holding(SOON_STUCK).await;
    let (Stack { gateway, primary, standby, .. }, rungs) = (stack, &Account::dev(0).ladder(0, [1, 3, 4]));
    for provider in [primary, standby] {
        provider.inject(Fault::error(-32000, "replacement transaction underpriced").on_send_of(&rungs[1]));
    }

    sent_and_outpriced(stack, rungs, 20).await;

    gateway.wait_for_status(&rungs[2], "pending").await;
    assert_eq!(gateway.record(&rungs[1]).await["status"], "rejected");
}

#[tokio::test]
async fn a_cancellation_or_a_discard_ends_a_ladder() {
    let stack = &holding(SOON_STUCK).await;
    let gateway = &stack.gateway;
    let [cancelled, discarded, witness] = [0, 1, 2].map(|account| Account::dev(account).ladder(0, [1, 10]));
    gateway.send_ladder("a", &cancelled).await.result();
    gateway.send_ladder("b", &discarded).await.result();
    let cancellation = cancellation(&Account::dev(0), 0);
    send(gateway, &cancellation).await;
    gateway.cli(&["tx", "discard", &discarded[0].hash.to_string()]).await.succeeded();

    sent_and_outpriced(stack, &witness, 50).await;
    diagnosis(gateway, &cancellation, "underpriced").await;
    gateway.wait_for_status(&witness[1], "pending").await;

    assert_never_shown(stack, &cancelled[1]).await;
    assert_never_shown(stack, &discarded[1]).await;
}

#[tokio::test]
async fn a_private_ladder_is_not_climbed_in_public_after_its_relay_has_left() {
    let stack = &Stack::with_primary(&settings(SOON_STUCK), "private = true").await;
    let (Stack { gateway, primary, standby, anvil }, rungs) = (stack, &Account::dev(0).ladder(0, [1, 10]));
    anvil.set_automine(false).await;
    gateway.send_ladder("invoice-1", rungs).await.result();
    gateway.apply(&chain_of(&settings(SOON_STUCK), [standby])).await;
    raise_base_fee(stack, 50).await;
    let has_alerted = async || {
        firing(gateway, "transaction_stuck").await.iter().any(|alert| alert.to_string().contains("underpriced"))
    };
    eventually("it is stuck", has_alerted).await;

    gateway.apply(&chain_toml(&settings(SOON_STUCK), &[primary.toml("private = true"), standby.toml("")])).await;

    assert_eq!(gateway.wait_for_status(&rungs[1], "pending").await["private"], true);
    assert_eq!(standby.count(SEND), 0);
}

#[tokio::test]
async fn a_bad_ladder_is_refused_whole_unless_its_first_rung_is_out_already() {
    let Stack { gateway, primary, standby, .. } = &holding(SOON_STUCK).await;
    let account = Account::dev(0);
    let [first, second] = account.ladder(0, [1, 2]);
    let doubled = |change: fn(&mut alloy::consensus::TxEip1559)| super::outbidding(&account, 0, change);
    let junk = Signed { raw: vec![2, 1].into(), ..second.clone() };
    for (rung, words) in [
        (doubled(|rung| rung.value = U256::from(2)), "rung 2 differs"),
        (doubled(|rung| rung.gas_limit += 1), "rung 2 differs"),
        (doubled(|rung| rung.nonce = 1), "rung 2 differs"),
        (Account::dev(1).ladder(0, [2])[0].clone(), "rung 2 differs"),
        (doubled(|rung| rung.chain_id = 1), "rung 2 is not a signed transaction for this chain"),
        (junk.clone(), "rung 2 is not a signed"),
        (doubled(|rung| rung.max_priority_fee_per_gas = 1_099_999_999), "by 10%"),
        (doubled(|rung| rung.max_priority_fee_per_gas *= 11), "tip above"),
        (first.clone(), "by 10%"),
    ] {
        let error = gateway.send_ladder("invoice-1", &[first.clone(), rung]).await.error();
        assert!(error["code"] == -32602 && error["message"].as_str().unwrap().contains(words), "{error}");
    }
    let too_long = account.ladder::<17>(0, std::array::from_fn(|rung| 1 << rung));
    for rungs in [&too_long[..], &[]] {
        assert_eq!(gateway.send_ladder("invoice-1", rungs).await.error()["code"], -32602);
    }
    assert_eq!(Provider::timeline(&[primary, standby], &[SEND]).len(), 0);

    send(gateway, &first).await;
    assert_eq!(gateway.send_ladder("invoice-1", &[first.clone(), junk]).await.result(), json!(first.hash));
}

#[tokio::test]
async fn a_ladder_goes_on_from_a_rung_that_its_caller_sent_and_from_a_new_ladder_that_begins_there() {
    let stack = &holding(SOON_STUCK).await;
    let (gateway, rungs) = (&stack.gateway, Account::dev(0).ladder(0, [1, 2, 6, 20]));
    gateway.send_ladder("invoice-1", &rungs[..3]).await.result();

    send(gateway, &rungs[1]).await;
    raise_base_fee(stack, 50).await;
    gateway.wait_for_status(&rungs[2], "pending").await;

    gateway.send_ladder("invoice-1", &rungs[2..]).await.result();
    raise_base_fee(stack, 150).await;
    gateway.wait_for_status(&rungs[3], "pending").await;
}

#[tokio::test]
async fn a_rung_whose_bytes_a_caller_was_refused_is_never_sent() {
    let stack = &holding(SOON_STUCK).await;
    let (gateway, rungs) = (&stack.gateway, &Account::dev(0).ladder(0, [1, 6, 20]));
    gateway.send_ladder("invoice-1", rungs).await.result();
    send_keyed(gateway, "invoice-2", &Account::dev(1).transfer(0)).await.result();

    assert_eq!(send_keyed(gateway, "invoice-2", &rungs[1]).await.error()["data"]["reason"], "idempotency_key_used");
    let no_rung = json!([[rungs[0].raw, null]]);
    assert_eq!(gateway.call("backstop_sendLadder", no_rung).await, json!(rungs[0].hash));
    raise_base_fee(stack, 50).await;

    gateway.wait_for_status(&rungs[2], "pending").await;
    assert_never_shown(stack, &rungs[1]).await;
}
