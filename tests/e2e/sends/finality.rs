//! A final status is true, and does not rest on one provider while another can be asked (W7).

use serde_json::json;

use super::*;
use crate::support::{Anvil, Call, chain_of};

const STALLED: &str = "finality_stalled";
/// A stall is reported after this long.
const WATCHFUL: &str = r#"dead_letter_after = "2s""#;
/// As a provider's finalized block, this makes it call its head finalized.
const HEAD: u64 = u64::MAX;

fn asks_for_finalized(call: &Call) -> bool {
    call.params[0] == "finalized"
}

/// A payment in block 1, on a chain whose providers each call the given block finalized.
async fn included(transactions: &str, [at_primary, at_standby]: [u64; 2]) -> (Stack, Webhook, Signed) {
    let (stack, webhook) = alerting(transactions).await;
    stack.primary.finalize(at_primary);
    stack.standby.finalize(at_standby);
    let payment = Account::dev(0).transfer(0);
    send(&stack.gateway, &payment).await;
    stack.anvil.receipt(&payment).await;
    eventually("its block is noted", async || stack.gateway.record(&payment).await["block_number"] == 1).await;
    (stack, webhook, payment)
}

/// Mines blocks until a provider has been asked three times for its finalized one.
async fn assert_stays_included(Stack { anvil, primary, standby, gateway }: &Stack, payment: &Signed) {
    let asked = |provider: &Provider| provider.log().into_iter().filter(asks_for_finalized).count();
    primary.clear_log();
    standby.clear_log();
    eventually("finality is asked for again and again", async || {
        let enough = asked(primary).max(asked(standby)) >= 3;
        assert_eq!(gateway.record(payment).await["status"], "included");
        anvil.mine(1).await;
        enough
    })
    .await;
}

/// Mines more blocks than make a depth final, and waits until the watcher has seen them.
async fn bury(Stack { anvil, gateway, .. }: &Stack) {
    anvil.mine(64).await;
    let marker = Account::dev(1).transfer(0);
    send(gateway, &marker).await;
    gateway.wait_for_status(&marker, "included").await;
}

async fn assert_confirmed_once_both_finalize(stack: &Stack, payment: &Signed) -> Value {
    for provider in [&stack.primary, &stack.standby] {
        provider.recover();
        provider.finalize(HEAD);
    }
    mine_until(stack, payment, "confirmed").await
}

#[tokio::test]
async fn without_a_set_depth_it_waits_for_the_chains_finalized_block() {
    let (stack, _webhook, payment) = included("", [0, 0]).await;
    bury(&stack).await;
    assert_stays_included(&stack, &payment).await;
    stack.primary.finalize(1);
    stack.standby.finalize(1);
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn a_chain_with_no_finalized_block_confirms_at_a_depth() {
    let Stack { anvil, primary, standby, gateway } = &holding("").await;
    let payment = Account::dev(0).transfer(0);
    for provider in [primary, standby] {
        provider.inject(Fault::error(-32000, "finalized block not found").when(asks_for_finalized));
    }
    send(gateway, &payment).await;
    anvil.mine(64).await;
    gateway.wait_for_status(&payment, "confirmed").await;
}

/// A payment more than 64 blocks deep, on a chain that has shown `finalized` and now answers it with `fault`.
async fn deep_when_finalized_fails(fault: Fault) -> (Stack, Webhook, Signed) {
    let (stack, webhook, payment) = included("", [0, 0]).await;
    bury(&stack).await;
    assert_stays_included(&stack, &payment).await;
    stack.primary.inject(fault.clone().when(asks_for_finalized));
    stack.standby.inject(fault.when(asks_for_finalized));
    (stack, webhook, payment)
}

#[tokio::test]
async fn an_internal_error_for_finalized_does_not_make_a_depth_final() {
    let (stack, _webhook, payment) = deep_when_finalized_fails(Fault::error(-32603, "Internal error")).await;
    assert_stays_included(&stack, &payment).await;
    assert_confirmed_once_both_finalize(&stack, &payment).await;
}

#[tokio::test]
async fn a_chain_that_has_shown_finalized_does_not_fall_back_to_a_depth_even_after_a_restart() {
    let (stack, _webhook, payment) = deep_when_finalized_fails(Fault::error(-32000, "finalized block not found")).await;
    stack.gateway.restart().await;
    assert_stays_included(&stack, &payment).await;
    assert_confirmed_once_both_finalize(&stack, &payment).await;
}

#[tokio::test]
async fn a_provider_that_calls_its_head_finalized_cannot_confirm_what_a_reorg_then_drops() {
    let (stack, _webhook, payment) = included("", [HEAD, 0]).await;
    let Stack { anvil, gateway, .. } = &stack;
    assert_stays_included(&stack, &payment).await;

    let orphaned = gateway.record(&payment).await;
    anvil.reorg(anvil.head().await).await;
    let taken_back =
        async || anvil.mine(1).await > 0 && gateway.record(&payment).await["block_hash"] != orphaned["block_hash"];
    eventually("the reorg is noticed", taken_back).await;
    let record = assert_confirmed_once_both_finalize(&stack, &payment).await;
    assert_eq!(record["block_hash"], anvil.receipt(&payment).await["blockHash"]);
}

#[tokio::test]
async fn with_a_set_depth_a_block_that_the_providers_give_different_hashes_is_not_final() {
    // Each provider has a node of its own. They share a first block, and only the primary's mines the payment.
    let flags = ["--timestamp", "1700000000"];
    let (fork, anvil) = tokio::join!(Anvil::start_with(&flags), Anvil::start_with(&flags));
    let (primary, standby) = (Provider::start("primary", &fork), Provider::start("standby", &anvil));
    let webhook = Webhook::start();
    let chain = chain_of(&settings(&format!("confirmations = 2, {WATCHFUL}")), [&primary, &standby]);
    let gateway = Gateway::start(&format!("{}{chain}", webhook.toml())).await;
    gateway.wait_for_state("primary", "healthy").await;
    gateway.wait_for_state("standby", "healthy").await;
    let payment = Account::dev(0).transfer(0);
    send(&gateway, &payment).await;
    fork.receipt(&payment).await;
    anvil.mine(2).await;
    fork.mine(1).await;
    eventually("the stall is reported", async || {
        let reported = !webhook.alerts(STALLED, "firing").is_empty();
        assert_ne!(gateway.record(&payment).await["status"], "confirmed");
        reported
    })
    .await;

    primary.refuse().await;
    let stack = Stack { gateway, primary, standby, anvil };
    let record = mine_until(&stack, &payment, "confirmed").await;
    assert_eq!(record["block_hash"], stack.anvil.receipt(&payment).await["blockHash"]);
}

#[tokio::test]
async fn the_only_usable_provider_is_believed() {
    let (stack, _webhook, payment) = included("", [0, HEAD]).await;
    stack.primary.refuse().await;
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn two_providers_that_agree_outvote_one_whose_finalized_block_stands_still() {
    let anvil = Anvil::start().await;
    let [primary, standby, third] = ["primary", "standby", "third"].map(|name| Provider::start(name, &anvil));
    primary.finalize(0);
    standby.finalize(HEAD);
    third.finalize(HEAD);
    let gateway = Gateway::start(&chain_of(&settings(""), [&primary, &standby, &third])).await;
    let payment = Account::dev(0).transfer(0);
    send(&gateway, &payment).await;
    mine_until(&Stack { gateway, primary, standby, anvil }, &payment, "confirmed").await;
}

async fn assert_alerts_until_finality_moves_on(stack: &Stack, webhook: &Webhook, payment: &Signed) {
    let alert = eventually("the stall is reported", async || {
        stack.anvil.mine(1).await;
        webhook.alerts(STALLED, "firing").pop()
    })
    .await;
    assert_eq!((&alert["severity"], &alert["chain"]), (&json!("warning"), &json!("dev")));
    assert_eq!(stack.gateway.record(payment).await["status"], "included");
    assert_confirmed_once_both_finalize(stack, payment).await;
    webhook.wait_for_alert(STALLED, "resolved").await;
}

#[tokio::test]
async fn one_of_two_providers_whose_finalized_block_stands_still_raises_an_alert() {
    let (stack, webhook, payment) = included(WATCHFUL, [0, HEAD]).await;
    assert_alerts_until_finality_moves_on(&stack, &webhook, &payment).await;
}

#[tokio::test]
async fn a_finalized_block_that_stands_still_at_every_provider_raises_an_alert() {
    let (stack, webhook, payment) = included(WATCHFUL, [0, 0]).await;
    assert_alerts_until_finality_moves_on(&stack, &webhook, &payment).await;
}

#[tokio::test]
async fn providers_that_keep_failing_to_say_what_is_finalized_raise_an_alert() {
    let (stack, webhook) = alerting(WATCHFUL).await;
    let payment = Account::dev(0).transfer(0);
    for provider in [&stack.primary, &stack.standby] {
        provider.inject(Fault::error(-32603, "Internal error").when(asks_for_finalized));
    }
    send(&stack.gateway, &payment).await;
    stack.gateway.wait_for_status(&payment, "included").await;
    assert_alerts_until_finality_moves_on(&stack, &webhook, &payment).await;
}

#[tokio::test]
async fn a_run_of_payments_is_settled_by_its_highest_block_and_two_receipts_each() {
    let (stack, _webhook, first) = included("", [0, 0]).await;
    let Stack { gateway, primary, standby, .. } = &stack;
    let payments = [first, Account::dev(0).transfer(1), Account::dev(0).transfer(2), Account::dev(0).transfer(3)];
    for (number, payment) in (1..).zip(&payments) {
        send(gateway, payment).await;
        gateway.wait_for_status(payment, "included").await;
        gateway.call("eth_getBlockByNumber", json!([format!("{number:#x}"), false])).await;
    }
    let disputed = json!(payments[1].hash);
    let says_reverted = Fault::rewrite(|_, reply| reply["result"]["status"] = "0x0".into());
    standby.inject(says_reverted.when(move |call| call.method == RECEIPT && call.params[0] == disputed));
    standby.clear_log();

    [primary, standby].iter().for_each(|provider| provider.finalize(4));

    for place in [0, 2, 3] {
        gateway.wait_for_status(&payments[place], "confirmed").await;
    }
    let blocks: Vec<_> = standby.calls("eth_getBlockByNumber").into_iter().map(|call| call.params[0].clone()).collect();
    assert!(
        blocks.contains(&json!("0x4")) && !blocks.contains(&json!("0x1")) && !blocks.contains(&json!("0x3")),
        "{blocks:?}"
    );
    assert_eq!(gateway.record(&payments[1]).await["status"], "included");
}
