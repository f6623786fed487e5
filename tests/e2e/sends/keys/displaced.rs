//! A payment whose nonce something unrelated took is not forgotten: it alerts until an operator has seen it.

use alloy::primitives::Address;
use serde_json::json;

use super::*;

const DISPLACED: &str = "transaction_displaced";

/// Pays someone else, with the nonce of the payment under test.
fn unrelated() -> Signed {
    outbidding(&Account::dev(0), 0, |payment| payment.to = Address::repeat_byte(0x43).into())
}

async fn assert_displaced(stack: &Stack, webhook: &Webhook, payment: &Signed, usurper: &Signed) {
    mine_until(stack, payment, "replaced").await;
    let expected =
        json!({"reason": "payment_not_made", "hash": payment.hash, "status": "replaced", "replaced_by": usurper.hash});
    assert_eq!(pay_again(stack).await, expected);
    wait_for_alert_on(webhook, payment, DISPLACED, "firing").await;
}

#[tokio::test]
async fn a_dead_letter_whose_nonce_is_taken_was_not_paid_and_alerts_until_it_is_discarded() {
    let (stack, webhook, payment) = stuck_payment().await;
    let gateway = &stack.gateway;
    send(gateway, &unrelated()).await;
    assert_displaced(&stack, &webhook, &payment, &unrelated()).await;

    // Neither paying under a new key nor a restart tells Backstop that anyone has noticed.
    let second_try = Account::dev(0).transfer(1);
    send_keyed(gateway, "invoice-again", &second_try).await.result();
    gateway.restart().await;
    mine_until(&stack, &second_try, "confirmed").await;
    let_the_watcher_pass(&stack).await;
    assert_eq!(firing(gateway, DISPLACED).await.len(), 1);
    assert_eq!(json!(webhook.alerts(DISPLACED, "resolved")), json!([]));

    operate(gateway, "discard", &payment).await;
    wait_for_alert_on(&webhook, &payment, DISPLACED, "resolved").await;
    gateway.restart().await;
    let_the_watcher_pass(&stack).await;
    assert_eq!(json!(firing(gateway, DISPLACED).await), json!([]));
    assert_eq!(gateway.record(&payment).await["status"], "replaced");
    assert_eq!(stack.anvil.paid().await, 1);
}

#[tokio::test]
async fn a_pending_payment_is_displaced_by_one_of_another_amount_that_was_sent_elsewhere() {
    let (stack, webhook, payment) = pending_payment().await;
    let usurper = outbidding(&Account::dev(0), 0, |payment| payment.value = U256::from(2));
    stack.anvil.send(&usurper).await.result();
    assert_displaced(&stack, &webhook, &payment, &usurper).await;
}

#[tokio::test]
async fn a_pending_payment_is_displaced_by_one_with_another_input() {
    let (stack, webhook, payment) = pending_payment().await;
    let usurper = outbidding(&Account::dev(0), 0, |call| (call.input, call.gas_limit) = ("memo".into(), 30_000));
    send(&stack.gateway, &usurper).await;
    assert_displaced(&stack, &webhook, &payment, &usurper).await;
}

#[tokio::test]
async fn an_equal_payment_under_another_key_displaces_it() {
    let (stack, webhook, payment) = pending_payment().await;
    let next_invoice = bumped(&Account::dev(0), 0);
    send_keyed(&stack.gateway, "next-invoice", &next_invoice).await.result();
    assert_displaced(&stack, &webhook, &payment, &next_invoice).await;
}

#[tokio::test]
async fn with_no_key_only_a_dead_letter_alerts_when_it_is_displaced() {
    let (stack, webhook) = alerting(SHORT_LIVED).await;
    let Stack { anvil, gateway, .. } = &stack;
    let (dead, discarded) = (Account::dev(0).transfer(0), Account::dev(1).transfer(0));
    poison(&stack);
    for payment in [&dead, &discarded] {
        send(gateway, payment).await;
        wait_for_alert_on(&webhook, payment, "transaction_dead_letter", "firing").await;
    }
    operate(gateway, "discard", &discarded).await;
    anvil.send(&outbidding(&Account::dev(1), 0, |payment| payment.value = U256::from(2))).await.result();
    mine_until(&stack, &discarded, "replaced").await;

    anvil.send(&unrelated()).await.result();
    mine_until(&stack, &dead, "replaced").await;
    wait_for_alert_on(&webhook, &dead, DISPLACED, "firing").await;
    assert_eq!(webhook.alerts(DISPLACED, "firing").len(), 1);
}
