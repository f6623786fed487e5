//! A chain with private relays shows its transactions to nobody else (W5).

use serde_json::json;

use super::*;
use crate::support::chain_toml;

/// `standby` is the relay, and `primary` a public provider that comes first.
async fn with_relay() -> Stack {
    let config = |public: &Provider, relay: &Provider| {
        chain_toml(&settings(EAGER), &[public.toml(""), relay.toml("private = true")])
    };
    Stack::configured(config).await
}

#[track_caller]
fn assert_saw_no_bytes(public: &Provider, transaction: &Signed) {
    let bytes = alloy::hex::encode(&transaction.raw);
    assert!(public.log().iter().all(|call| !call.params.to_string().contains(&bytes)));
}

#[tokio::test]
async fn with_every_relay_down_a_public_provider_sees_no_bytes() {
    let stack = with_relay().await;
    let Stack { primary: public, standby: relay, gateway, .. } = &stack;
    let (in_doubt, refused) = (Account::dev(0).transfer(0), Account::dev(1).transfer(0));
    relay.inject(Fault::DropBeforeDelivery);
    send(gateway, &in_doubt).await;
    relay.wait_for(LOOKUP, 2).await;
    relay.refuse().await;
    assert_eq!(gateway.send(&refused).await.error()["data"]["reason"], "not_sent");
    gateway.ask("eth_sendRawTransactionSync", json!([refused.raw])).await.error();
    gateway.ask("eth_sendBundle", json!([{"txs": [refused.raw], "blockNumber": "0x9"}])).await.error();

    relay.recover();
    mine_until(&stack, &in_doubt, "confirmed").await;
    assert_saw_no_bytes(public, &in_doubt);
    assert_saw_no_bytes(public, &refused);
}

#[tokio::test]
async fn what_a_relay_has_taken_is_counted_but_neither_shown_nor_resent() {
    let Stack { primary: public, standby: relay, gateway, .. } = &with_relay().await;
    let (account, payment) = (Account::dev(0), Account::dev(0).transfer(0));
    relay.inject(Fault::Swallow.on(SEND));
    relay.inject(Fault::Result(json!("0x3b9aca01")).on("eth_getTransactionCount"));
    send(gateway, &payment).await;
    // The watcher asks for the count at each look.
    public.wait_for("eth_getTransactionCount", 4).await;
    assert_eq!(sends(&[public, relay], &payment), 1);
    assert_eq!(gateway.call(LOOKUP, json!([payment.hash])).await, json!(null));
    assert_eq!(gateway.nonce(account.address(), "pending").await, 1);
    assert_eq!(gateway.record(&payment).await["private"], true);
}

#[tokio::test]
async fn a_provider_that_would_show_it_is_not_passed_on_until_it_is_mined() {
    let Stack { anvil, gateway, .. } = &with_relay().await;
    let payment = Account::dev(0).transfer(0);
    anvil.set_automine(false).await;
    send(gateway, &payment).await;
    assert_eq!(gateway.call(LOOKUP, json!([payment.hash])).await, json!(null));
    anvil.mine(1).await;
    assert_eq!(gateway.call(LOOKUP, json!([payment.hash])).await["blockNumber"], "0x1");
}

#[tokio::test]
async fn a_private_transaction_stays_private_after_the_relays_leave_the_config() {
    let Stack { primary: public, standby: relay, gateway, .. } = &with_relay().await;
    let payment = Account::dev(0).transfer(0);
    relay.inject(Fault::DropBeforeDelivery.on(SEND));
    send(gateway, &payment).await;
    gateway.reload(&chain_toml(&settings(&format!("{EAGER}, dead_letter_after = \"1s\"")), &[public.toml("")])).await;
    gateway.wait_for_status(&payment, "dead_letter").await;
    send(gateway, &payment).await;
    assert_saw_no_bytes(public, &payment);
}

/// A pending private payment that its relay took and then dropped.
async fn dropped_by_the_relay() -> (Stack, Signed) {
    let (stack, payment) = (with_relay().await, Account::dev(0).transfer(0));
    stack.standby.inject(Fault::Swallow.on(SEND).times(1));
    send(&stack.gateway, &payment).await;
    assert_eq!(stack.gateway.record(&payment).await["status"], "pending");
    (stack, payment)
}

#[tokio::test]
async fn what_a_relay_dropped_is_sent_to_it_again_when_the_same_bytes_come() {
    let (stack, payment) = dropped_by_the_relay().await;
    send(&stack.gateway, &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
    assert_saw_no_bytes(&stack.primary, &payment);
}

#[tokio::test]
async fn what_a_relay_dropped_is_sent_to_it_again_on_replay() {
    let (stack, payment) = dropped_by_the_relay().await;
    operate(&stack.gateway, "replay", &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
    assert_saw_no_bytes(&stack.primary, &payment);
}
