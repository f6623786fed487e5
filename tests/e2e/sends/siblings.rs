//! A transaction that its sender has outbid is never resent unasked: what outbid it may be a cancellation.

use serde_json::json;

use super::*;
use crate::support::hex;

const GWEI: u64 = 1_000_000_000;

async fn set_base_fee(Stack { anvil, .. }: &Stack, fee: u64) {
    anvil.call("anvil_setNextBlockBaseFeePerGas", json!([hex(fee)])).await;
}

/// A payment and then its cancellation, both evicted by a base fee that neither can pay.
async fn evicted_in_a_fee_spike(transactions: &str) -> (Stack, Signed, Signed) {
    let stack = holding(transactions).await;
    let (payment, cancellation) = (Account::dev(0).transfer(0), cancellation(&Account::dev(0), 0));
    send(&stack.gateway, &payment).await;
    send(&stack.gateway, &cancellation).await;
    set_base_fee(&stack, 100 * GWEI).await;
    stack.anvil.call("anvil_dropAllTransactions", json!([])).await;
    // Any resend of the payment that began before its cancellation has arrived by then.
    let providers = [&stack.primary, &stack.standby];
    eventually("the cancellation is resent", async || sends(&providers, &cancellation) > 1).await;
    providers.into_iter().for_each(Provider::clear_log);
    (stack, payment, cancellation)
}

/// Ends the spike, so that the payment would be mined if it were sent.
async fn assert_given_up_unsent(stack: &Stack, payment: &Signed) {
    set_base_fee(stack, GWEI).await;
    let_the_watcher_pass(stack).await;
    stack.anvil.mine(1).await;
    assert_eq!(stack.anvil.paid().await, 0, "the cancelled payment was made");
    stack.gateway.wait_for_status(payment, "dead_letter").await;
    assert_eq!(sends(&[&stack.primary, &stack.standby], payment), 0);
}

#[tokio::test]
async fn a_cancelled_payment_is_not_resent_when_its_cancellation_becomes_a_dead_letter_until_it_is_replayed() {
    let (stack, payment, cancellation) =
        evicted_in_a_fee_spike(r#"confirmations = 2, resend_after = "300ms", max_resends = 3"#).await;
    stack.gateway.wait_for_status(&cancellation, "dead_letter").await;
    assert_given_up_unsent(&stack, &payment).await;

    operate(&stack.gateway, "replay", &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn a_cancelled_payment_is_not_resent_when_its_cancellation_is_discarded_until_its_bytes_come_again() {
    let (stack, payment, cancellation) = evicted_in_a_fee_spike(EAGER).await;
    // A resend of the cancellation that is under way must not reach the node after the spike.
    swallow(&stack, &cancellation);
    operate(&stack.gateway, "discard", &cancellation).await;
    assert_given_up_unsent(&stack, &payment).await;

    send(&stack.gateway, &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn a_cancellation_whose_outcome_is_unknown_stops_the_payments_resends_too() {
    let stack = holding(EAGER).await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    let (payment, cancellation) = (Account::dev(0).transfer(0), cancellation(&Account::dev(0), 0));
    send(gateway, &payment).await;
    for provider in [primary, standby] {
        provider.inject(Fault::DropBeforeDelivery.on_send_of(&cancellation));
    }
    send(gateway, &cancellation).await;
    eventually("the cancellation is resent", async || sends(&[primary, standby], &cancellation) > 2).await;
    anvil.call("anvil_dropAllTransactions", json!([])).await;

    let before = sends(&[primary, standby], &payment);
    eventually("it is resent thrice", async || gateway.record(&cancellation).await["resends"].as_u64() >= Some(3))
        .await;
    assert_eq!(sends(&[primary, standby], &payment), before);
    primary.recover();
    assert_eq!(mine_until(&stack, &payment, "replaced").await["replaced_by"], json!(cancellation.hash));
}

#[tokio::test]
async fn a_fee_bump_that_was_refused_does_not_stop_the_payments_resends() {
    let stack = holding(EAGER).await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    let (payment, bump) = (Account::dev(0).transfer(0), bumped(&Account::dev(0), 0));
    send(gateway, &payment).await;
    for provider in [primary, standby] {
        provider.inject(pool_is_full().on_send_of(&bump));
    }
    gateway.send(&bump).await.error();
    anvil.call("anvil_dropAllTransactions", json!([])).await;
    mine_until(&stack, &payment, "confirmed").await;
}
