//! "Nonce too low" may be about this very transaction, and "nonce too high" about one that is on its way.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::*;
use crate::support::{Call, Gate, Rule, hex};

/// The sequencer mines each send, and yet the reply is "nonce too low". No provider shows the block until it recovers.
fn trail_the_sequencer(Stack { primary, standby, .. }: &Stack) {
    for provider in [primary, standby] {
        provider.hide_pool();
        provider.freeze(0);
        provider.inject(Fault::error_after_delivery(-32000, "nonce too low: tx: 0 state: 1").on(SEND));
    }
}

/// Mines another transaction with the first nonce of the first account, behind the gateway's back.
async fn spend_first_nonce(Stack { anvil, .. }: &Stack) {
    let rival = cancellation(&Account::dev(0), 0);
    anvil.send(&rival).await.result();
    anvil.receipt(&rival).await;
}

async fn assert_refused_as_too_low(gateway: &Gateway, transaction: &Signed) {
    let error = gateway.send(transaction).await.error();
    assert!(error["message"].as_str().unwrap().contains("nonce too low"), "{error}");
    assert_eq!(gateway.record(transaction).await["status"], "rejected");
}

#[tokio::test]
async fn nonce_too_low_about_the_transaction_itself_gets_the_hash_once_the_replicas_catch_up() {
    let stack = without_deadline().await;
    let Stack { primary, standby, gateway, .. } = &stack;
    let payment = Account::dev(0).transfer(0);
    trail_the_sequencer(&stack);
    tokio::join!(send(gateway, &payment), async {
        primary.wait_for(SEND, 1).await;
        // This is the fault: how far the replicas trail.
        sleep(Duration::from_millis(300)).await;
        primary.recover();
        standby.recover();
    });
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn nonce_too_low_that_nothing_bears_out_gets_the_hash_by_the_send_timeout() {
    let stack = Stack::start(&format!("send_timeout = '4s'\n{}", settings(PATIENT))).await;
    let payment = Account::dev(0).transfer(0);
    trail_the_sequencer(&stack);
    send(&stack.gateway, &payment).await;
    stack.primary.recover();
    stack.standby.recover();
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn nonce_too_low_gets_the_hash_if_the_block_holds_it_though_no_provider_finds_it_by_hash() {
    // The watcher is already running and polls seldom, so the send has to find the block by itself.
    let stack = Stack::start("send_timeout = '10m'\npoll_interval = '10m'\nstandby_poll_interval = '10m'").await;
    for nonce in 1..=5 {
        send(&stack.gateway, &Account::dev(1).transfer(nonce)).await;
    }
    let payment = Account::dev(0).transfer(0);
    for provider in [&stack.primary, &stack.standby] {
        provider.hide_pool();
        provider.drop_index();
        provider.inject(Fault::error_after_delivery(-32000, "nonce too low").on(SEND));
    }
    send(&stack.gateway, &payment).await;
    stack.anvil.receipt(&payment).await;
}

#[tokio::test]
async fn a_nonce_that_the_newest_block_spent_is_refused_promptly() {
    let stack = without_deadline().await;
    spend_first_nonce(&stack).await;
    assert_refused_as_too_low(&stack.gateway, &Account::dev(0).transfer(0)).await;
}

#[tokio::test]
async fn a_nonce_spent_before_any_state_that_providers_keep_is_refused_promptly() {
    let stack = without_deadline().await;
    spend_first_nonce(&stack).await;
    let head = stack.anvil.mine(200).await;
    stack.gateway.wait_for_head(head).await;
    // The evidence is the count in a block that was polled before the send. A second poll shows that one has ended.
    stack.primary.clear_log();
    stack.primary.wait_for("eth_getBlockByNumber", 2).await;
    stack.primary.inject(Rule::pruned_below(head - 127));
    stack.standby.inject(Rule::pruned_below(head - 127));
    assert_refused_as_too_low(&stack.gateway, &Account::dev(0).transfer(0)).await;
}

#[tokio::test]
async fn a_nonce_that_a_rival_spends_during_the_attempt_is_refused_promptly() {
    let chain = format!("send_timeout = '10m'\n{}", settings(PATIENT));
    let stack = Stack::start_with("", &chain, "timeout = '1m'").await;
    let (payment, gate) = (Account::dev(0).transfer(0), Gate::default());
    stack.primary.inject(Fault::Hold(gate.clone()).on(SEND));
    tokio::join!(assert_refused_as_too_low(&stack.gateway, &payment), async {
        stack.primary.wait_for(SEND, 1).await;
        spend_first_nonce(&stack).await;
        gate.open();
    });
}

#[tokio::test]
async fn with_no_pool_nonces_that_overtake_a_hanging_one_are_mined_in_their_turn() {
    let stack = Stack::start_with("", &settings(PATIENT), "timeout = '3s'").await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    let payments: Vec<_> = (0..6).map(|nonce| Account::dev(0).transfer(nonce)).collect();
    primary.have_no_pool();
    standby.have_no_pool();
    primary.inject(Fault::Hang.on_send_of(&payments[0]).times(1));
    tokio::join!(send(gateway, &payments[0]), async {
        primary.wait_for(SEND, 1).await;
        join_all(payments[1..].iter().map(|payment| send(gateway, payment))).await
    });
    mine_until(&stack, &payments[5], "confirmed").await;
    assert_eq!(anvil.paid().await, 6);
}

#[tokio::test]
async fn with_no_pool_a_nonce_too_high_is_refused_if_no_lower_one_is_live() {
    let Stack { primary, standby, gateway, .. } = &without_deadline().await;
    let gapped = Account::dev(0).transfer(3);
    primary.have_no_pool();
    standby.have_no_pool();
    let error = gateway.send(&gapped).await.error();
    assert!(error["message"].as_str().unwrap().contains("nonce too high"), "{error}");
    assert_eq!(gateway.record(&gapped).await["status"], "rejected");
}

#[tokio::test]
async fn a_stale_nonce_is_refused_by_providers_that_take_no_block_hash_and_keep_no_past_state() {
    let Stack { anvil, primary, standby, gateway } =
        &Stack::start(&format!("send_timeout = '10m'\n{}", settings(PATIENT))).await;
    let account = Account::dev(0);
    anvil.send(&account.transfer(0)).await.result();
    anvil.receipt(&account.transfer(0)).await;
    let head = anvil.mine(5).await;
    eventually("the head is polled", async || gateway.health().await["chains"][0]["head"] == head).await;
    let at_hand = [json!("latest"), json!(hex(head))];
    for provider in [primary, standby] {
        let at_hand = at_hand.clone();
        let is_past = move |call: &Call| call.method == "eth_getTransactionCount" && !at_hand.contains(&call.params[1]);
        provider.inject(Fault::error(-32602, "invalid argument 1").when(is_past));
    }
    assert_eq!(gateway.send(&bumped(&account, 0)).await.error()["message"], "nonce too low");
}
