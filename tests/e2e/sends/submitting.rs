//! What the caller of a send is told, and what providers see meanwhile (W1 to W3).

use futures_util::future::join_all;
use serde_json::json;

use super::*;
use crate::support::{Anvil, Gate, chain_toml, request};

#[tokio::test]
async fn a_send_goes_to_the_first_provider_once_and_is_followed_until_it_is_confirmed() {
    let Stack { anvil, primary, standby, gateway } = &holding(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    let reply = gateway.send(&payment).await;
    assert_eq!((reply.result(), reply.provider()), (json!(payment.hash), Some("primary")));
    assert_eq!(gateway.record(&payment).await["status"], "pending");

    anvil.mine(1).await;
    gateway.wait_for_status(&payment, "included").await;
    anvil.mine(1).await;
    let record = gateway.wait_for_status(&payment, "confirmed").await;
    let fields = ["chain", "from", "nonce", "block_number", "reverted", "replaced_by"].map(|field| &record[field]);
    assert_eq!(json!(fields), json!(["dev", Account::dev(0).address(), 0, 1, false, null]));
    assert_eq!(history(&record, "status"), ["submitting", "pending", "included", "confirmed"]);
    assert_eq!((primary.count(SEND), standby.count(SEND)), (1, 0));
}

#[tokio::test]
async fn a_provider_that_takes_it_and_drops_the_connection_is_not_followed_by_a_second_send() {
    let Stack { primary, standby, gateway, .. } = &holding(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::DropAfterDelivery.on(SEND));
    send(gateway, &payment).await;
    assert_eq!(sends(&[primary, standby], &payment), 1);
    assert_eq!(history(&gateway.record(&payment).await, "reply"), ["outcome unknown"]);
}

#[tokio::test]
async fn a_send_that_was_dropped_unseen_is_looked_up_before_it_is_sent_again() {
    let Stack { anvil, primary, standby, gateway } = &mining(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::DropBeforeDelivery.on(SEND));
    send(gateway, &payment).await;
    anvil.receipt(&payment).await;
    let timeline = Provider::timeline(&[primary, standby], &[SEND, LOOKUP]);
    let mut methods: Vec<_> = timeline.iter().map(|(_, call)| call.method.as_str()).collect();
    methods.dedup();
    assert_eq!(methods, [SEND, LOOKUP, SEND]);
    assert_eq!((primary.count(SEND), standby.count(SEND)), (1, 1));
}

#[tokio::test]
async fn with_no_lookup_answered_nothing_is_sent_again_until_one_is() {
    let Stack { anvil, primary, standby, gateway } = &mining(EAGER).await;
    let payment = Account::dev(0).transfer(0);
    for provider in [primary, standby] {
        provider.inject(Fault::unavailable().on(LOOKUP));
    }
    primary.inject(Fault::DropBeforeDelivery.on(SEND));
    send(gateway, &payment).await;
    standby.wait_for(LOOKUP, 3).await;
    assert_eq!(sends(&[primary, standby], &payment), 1);
    assert_eq!(gateway.record(&payment).await["status"], "submitting");
    standby.recover();
    anvil.receipt(&payment).await;
}

#[tokio::test]
async fn twenty_simultaneous_duplicates_get_twenty_hashes_from_one_send() {
    let chain = format!("send_timeout = '1m'\n{}", settings(PATIENT));
    let Stack { primary, standby, gateway, .. } = &Stack::start_with("", &chain, "timeout = '1m'").await;
    let (payment, gate) = (Account::dev(0).transfer(0), Gate::default());
    primary.inject(Fault::Hold(gate.clone()).on(SEND));
    tokio::join!(join_all((0..20).map(|_| send(gateway, &payment))), async {
        gateway.wait_for_calls_in_flight(20).await;
        gate.open();
    });
    assert_eq!(sends(&[primary, standby], &payment), 1);
}

#[tokio::test]
async fn a_transaction_that_is_already_mined_gets_its_hash_and_its_status() {
    let Stack { anvil, gateway, .. } = &mining(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    anvil.send(&payment).await.result();
    anvil.receipt(&payment).await;
    anvil.mine(3).await;
    send(gateway, &payment).await;
    assert_eq!(gateway.wait_for_status(&payment, "confirmed").await["block_number"], 1);
    send(gateway, &payment).await;
}

#[tokio::test]
async fn a_send_cut_off_by_kill_9_is_delivered_after_the_restart() {
    let Stack { anvil, primary, gateway, .. } = &mining(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::Hang.on(SEND).times(1));
    let call = gateway.try_post(&[], request(1, SEND, json!([payment.raw])).to_string());
    let (cut_off, ()) = tokio::join!(call, async {
        primary.wait_for(SEND, 1).await;
        gateway.kill().await;
    });
    assert!(cut_off.is_err());
    gateway.restart().await;
    anvil.receipt(&payment).await;
    gateway.wait_for_status(&payment, "included").await;
}

#[tokio::test]
async fn a_send_that_comes_before_the_chains_id_is_known_waits_for_it() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("primary", &anvil);
    let (payment, gate) = (Account::dev(0).transfer(0), Gate::default());
    provider.inject(Fault::Hold(gate.clone()).on("eth_chainId"));
    let gateway = Gateway::start(&chain_toml("send_timeout = '1m'", &[provider.toml("timeout = '1m'")])).await;
    tokio::join!(send(&gateway, &payment), async {
        gateway.wait_for_calls_in_flight(1).await;
        assert_eq!(provider.count(SEND), 0);
        gate.open();
    });
    assert_eq!(provider.count(SEND), 1);
}

#[tokio::test]
async fn a_caller_that_hangs_up_changes_nothing() {
    let Stack { anvil, primary, gateway, .. } = &mining(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::Hang.on(SEND));
    tokio::select! {
        reply = gateway.send(&payment) => panic!("{reply:?}"),
        () = primary.wait_for(SEND, 1) => {}
    }
    anvil.receipt(&payment).await;
}

#[tokio::test]
async fn when_every_provider_hangs_the_hash_comes_at_the_send_timeout_not_at_theirs() {
    // The providers' own timeout is longer than this test would wait.
    let chain = format!("send_timeout = \"4s\"\nrequest_timeout = \"10m\"\n{}", settings(PATIENT));
    let Stack { primary, standby, gateway, .. } = &Stack::start_with("", &chain, "timeout = \"5m\"").await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::Hang);
    standby.inject(Fault::Hang);
    send(gateway, &payment).await;
    assert_eq!(gateway.record(&payment).await["status"], "submitting");
}

#[tokio::test]
async fn insufficient_funds_is_the_providers_own_error_and_is_never_sent_later() {
    let stack = mining(EAGER).await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    let account = Account::unfunded();
    let payment = account.transfer(0);
    assert_eq!(gateway.send(&payment).await.error(), anvil.send(&payment).await.error());
    anvil.call("anvil_setBalance", json!([account.address(), "0xffffffffffffffff"])).await;

    // By the time the restarted watcher has resent a later transaction, it has passed this one by.
    gateway.restart().await;
    let witness = Account::dev(0).transfer(0);
    primary.inject(Fault::Swallow.on(SEND).times(1));
    send(gateway, &witness).await;
    mine_until(&stack, &witness, "confirmed").await;
    assert_eq!(sends(&[primary, standby], &payment), 1);
    assert_eq!(gateway.record(&payment).await["status"], "rejected");

    send(gateway, &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn a_provider_that_declines_or_throttles_is_passed_over_and_if_all_decline_the_first_says_why() {
    let Stack { primary, standby, gateway, .. } = &holding(PATIENT).await;
    let account = Account::dev(0);
    primary.inject(pool_is_full().on(SEND));
    standby.inject(Fault::error(-32000, "transaction underpriced").on(SEND).times(1));
    assert_eq!(gateway.send(&account.transfer(0)).await.error()["message"], "txpool is full");
    assert_eq!(gateway.send(&account.transfer(0)).await.provider(), Some("standby"));
    primary.inject(Fault::throttle(None).on(SEND));
    assert_eq!(gateway.send(&account.transfer(1)).await.provider(), Some("standby"));
}

#[tokio::test]
async fn a_refusal_after_an_unknown_outcome_is_answered_with_the_hash() {
    let Stack { primary, standby, gateway, .. } = &holding(PATIENT).await;
    primary.inject(Fault::DropBeforeDelivery.on(SEND));
    standby.inject(Fault::error(-32000, "insufficient funds for gas * price + value").on(SEND));
    send(gateway, &Account::dev(0).transfer(0)).await;
    assert_eq!(standby.count(SEND), 1);
}

#[tokio::test]
async fn a_lone_provider_that_throttles_is_waited_for() {
    let stack = Stack::configured(|primary, standby| {
        chain_toml(&settings(PATIENT), &[primary.toml(""), standby.toml("roles = [\"read\"]")])
    });
    let Stack { primary, standby, gateway, .. } = &stack.await;
    primary.inject(Fault::throttle(Some(1)).on(SEND).times(1));
    send(gateway, &Account::dev(0).transfer(0)).await;
    assert_eq!((primary.count(SEND), standby.count(SEND)), (2, 0));
}

#[tokio::test]
async fn with_every_provider_unreachable_it_is_refused_as_not_sent() {
    let Stack { primary, standby, gateway, .. } = &mining(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    for provider in [primary, standby] {
        provider.refuse().await;
    }
    for provider in ["primary", "standby"] {
        gateway.wait_for_state(provider, "down").await;
    }
    let reply = gateway.send(&payment).await;
    assert_eq!((reply.status, &reply.error()["data"]["reason"]), (503, &json!("not_sent")));
    assert!(reply.text.contains("primary is down, standby is down"), "{}", reply.text);
    assert_eq!(gateway.record(&payment).await["status"], "rejected");
}

#[tokio::test]
async fn what_no_provider_could_take_is_refused_without_asking_one() {
    let Stack { primary, gateway, .. } = &mining(PATIENT).await;
    let elsewhere = Account::dev(0).transfer_with(0, |transaction| transaction.chain_id = 1);
    let cases = [
        (json!([elsewhere.raw]), "signed for chain id 1"),
        (json!([elsewhere.raw.slice(..40)]), "not a signed transaction"),
        (json!(["0x"]), "not a signed transaction"),
        (json!(["0xzz"]), "in hex"),
        (json!([]), "in hex"),
    ];
    for (params, why) in cases {
        let error = gateway.ask(SEND, params).await.error();
        assert!(error["code"] == -32602 && error["message"].as_str().unwrap().contains(why), "{error}");
    }
    assert_eq!(primary.count(SEND), 0);
}

#[tokio::test]
async fn broadcast_sends_to_all_at_once_and_answers_at_the_first_acceptance() {
    let Stack { primary, gateway, .. } = &holding(&format!("{PATIENT}, broadcast = true")).await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::Hang.on(SEND));
    assert_eq!(gateway.send(&payment).await.provider(), Some("standby"));
    assert_eq!(history(&gateway.record(&payment).await, "send"), ["first attempt"; 2]);
    primary.wait_for(SEND, 1).await;
}

#[tokio::test]
async fn past_a_cap_new_transactions_are_refused_but_duplicates_and_fee_bumps_are_not() {
    let stack = holding(&format!("{PATIENT}, max_live = 3, max_live_per_sender = 2")).await;
    let (gateway, [first, second]) = (&stack.gateway, [0, 1].map(Account::dev));
    for payment in [first.transfer(0), first.transfer(1), second.transfer(0)] {
        send(gateway, &payment).await;
    }
    for (payment, limit) in [(first.transfer(2), "max_live_per_sender"), (second.transfer(1), "max_live")] {
        let error = gateway.send(&payment).await.error();
        assert_eq!(error["data"]["reason"], format!("chains.transactions.{limit}"));
        assert_eq!(gateway.transaction(payment.hash).await.status, 404);
    }
    send(gateway, &first.transfer(1)).await;
    send(gateway, &bumped(&second, 0)).await;
    mine_until(&stack, &first.transfer(1), "confirmed").await;
    gateway.wait_for_status(&first.transfer(0), "confirmed").await;
    send(gateway, &first.transfer(2)).await;
}

#[tokio::test]
async fn a_lagging_null_cannot_refuse_a_mined_transaction_whose_provider_fails_the_lookup() {
    let Stack { anvil, primary, standby, gateway } = &mining(PATIENT).await;
    let (account, payment) = (Account::dev(0), Account::dev(0).transfer(0));
    anvil.send(&payment).await.result();
    eventually("it is mined", async || anvil.nonce(account.address(), "latest").await == 1).await;
    primary.inject(Fault::error(-32000, "nonce too low").on(SEND));
    primary.inject(Fault::error(-32000, "transaction indexing is in progress").on(LOOKUP));
    standby.inject(Fault::Result(json!(null)).on(LOOKUP));
    send(gateway, &payment).await;
    gateway.wait_for_status(&payment, "included").await;
}
