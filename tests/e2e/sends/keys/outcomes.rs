//! A key says truly whether its payment was made (W6).

use serde_json::json;

use super::*;

fn used(transaction: &Signed, status: &str) -> Value {
    json!({"reason": "idempotency_key_used", "hash": transaction.hash, "status": status})
}

fn not_made(payment: &Signed, replacement: &Signed) -> Value {
    json!({"reason": "payment_not_made", "hash": payment.hash, "status": "replaced", "replaced_by": replacement.hash})
}

/// How a replacement reaches the node.
#[derive(Clone, Copy)]
enum Route {
    UnderTheKey,
    WithNoKey,
    Elsewhere,
}

/// Finally replaces a pending payment. Returns it, and what its key then says.
///
/// The replacement is what its sender meant, so it must raise no alert.
async fn replace_with(replacement: &Signed, route: Route) -> (Signed, Value) {
    let (stack, webhook, payment) = pending_payment().await;
    let Stack { anvil, gateway, .. } = &stack;
    let reply = match route {
        Route::UnderTheKey => send_keyed(gateway, KEY, replacement).await,
        Route::WithNoKey => gateway.send(replacement).await,
        Route::Elsewhere => anvil.send(replacement).await,
    };
    assert_eq!(reply.result(), json!(replacement.hash));
    mine_until(&stack, &payment, "replaced").await;
    if !matches!(route, Route::Elsewhere) {
        gateway.wait_for_status(replacement, "confirmed").await;
    }
    let denial = pay_again(&stack).await;
    pay(gateway, &payment).await;

    let_the_watcher_pass(&stack).await;
    assert_eq!(json!(firing(gateway, "transaction_displaced").await), json!([]));
    assert_eq!(json!(webhook.alerts("transaction_displaced", "firing")), json!([]));
    (payment, denial)
}

#[tokio::test]
async fn a_key_gives_the_status_of_its_payment_at_each_step() {
    let (stack, _webhook, payment) = pending_payment().await;
    assert_eq!(pay_again(&stack).await, used(&payment, "pending"));
    for status in ["included", "confirmed"] {
        stack.anvil.mine(1).await;
        stack.gateway.wait_for_status(&payment, status).await;
        assert_eq!(pay_again(&stack).await, used(&payment, status));
    }
}

#[tokio::test]
async fn a_key_names_its_fee_bump_once_that_is_mined() {
    let bump = bumped(&Account::dev(0), 0);
    assert_eq!(replace_with(&bump, Route::UnderTheKey).await.1, used(&bump, "confirmed"));
}

#[tokio::test]
async fn a_key_names_its_first_transaction_if_that_is_mined_and_its_fee_bump_is_not() {
    let (stack, _webhook, payment) = pending_payment().await;
    let bump = bumped(&Account::dev(0), 0);
    swallow(&stack, &bump);
    pay(&stack.gateway, &bump).await;
    mine_until(&stack, &payment, "confirmed").await;
    assert_eq!(pay_again(&stack).await, used(&payment, "confirmed"));
}

#[tokio::test]
async fn a_fee_bump_that_came_with_no_key_is_the_payment() {
    let bump = bumped(&Account::dev(0), 0);
    assert_eq!(replace_with(&bump, Route::WithNoKey).await.1, used(&bump, "confirmed"));
}

#[tokio::test]
async fn a_fee_bump_that_was_sent_elsewhere_is_the_payment() {
    let bump = bumped(&Account::dev(0), 0);
    assert_eq!(replace_with(&bump, Route::Elsewhere).await.1, used(&bump, "confirmed"));
}

#[tokio::test]
async fn a_replacement_under_the_key_is_the_payment_even_with_another_amount() {
    let corrected = outbidding(&Account::dev(0), 0, |payment| payment.value = U256::from(2));
    assert_eq!(replace_with(&corrected, Route::UnderTheKey).await.1, used(&corrected, "confirmed"));
}

#[tokio::test]
async fn a_cancellation_under_the_key_is_not_the_payment() {
    let cancellation = cancellation(&Account::dev(0), 0);
    let (payment, denial) = replace_with(&cancellation, Route::UnderTheKey).await;
    assert_eq!(denial, not_made(&payment, &cancellation));
}

#[tokio::test]
async fn a_transfer_of_nothing_to_the_payee_is_a_cancellation() {
    let cancellation = outbidding(&Account::dev(0), 0, |payment| payment.value = U256::ZERO);
    let (payment, denial) = replace_with(&cancellation, Route::WithNoKey).await;
    assert_eq!(denial, not_made(&payment, &cancellation));
}

#[tokio::test]
async fn a_transfer_to_the_sender_that_was_sent_elsewhere_is_a_cancellation() {
    let account = Account::dev(0);
    let cancellation = outbidding(&account, 0, |payment| payment.to = account.address().into());
    let (payment, denial) = replace_with(&cancellation, Route::Elsewhere).await;
    assert_eq!(denial, not_made(&payment, &cancellation));
}

#[tokio::test]
async fn a_cancellation_that_a_reorg_may_yet_undo_does_not_free_the_payment() {
    let (stack, _webhook, payment) = pending_payment().await;
    let cancellation = cancellation(&Account::dev(0), 0);
    send(&stack.gateway, &cancellation).await;
    stack.anvil.mine(1).await;
    stack.gateway.wait_for_status(&cancellation, "included").await;
    assert_eq!(pay_again(&stack).await, used(&payment, "pending"));
}

#[tokio::test]
async fn a_payment_that_reverted_was_not_made_once_its_block_is_final() {
    let stack = mining(PATIENT).await;
    let call = reverting_call(&stack, &Account::dev(0), 0).await;
    pay(&stack.gateway, &call).await;
    stack.gateway.wait_for_status(&call, "included").await;
    assert_eq!(pay_again(&stack).await, used(&call, "included"));

    mine_until(&stack, &call, "confirmed").await;
    let expected = json!({"reason": "payment_not_made", "hash": call.hash, "status": "confirmed", "replaced_by": null});
    assert_eq!(pay_again(&stack).await, expected);
}

#[tokio::test]
async fn a_keyed_dead_letter_keeps_its_place_in_the_pending_nonce_until_it_is_discarded() {
    let (Stack { gateway, .. }, _webhook, payment) = &stuck_payment().await;
    assert_eq!(gateway.nonce(Account::dev(0).address(), "pending").await, 1);
    operate(gateway, "discard", payment).await;
    assert_eq!(gateway.nonce(Account::dev(0).address(), "pending").await, 0);
}

#[tokio::test]
async fn a_stuck_payment_may_be_paid_only_with_its_own_nonce() {
    let (stack, _webhook, payment) = stuck_payment().await;
    let stuck = |status| json!({"reason": "payment_stuck", "hash": payment.hash, "status": status, "nonce": 0});
    assert_eq!(pay_again(&stack).await, stuck("dead_letter"));
    operate(&stack.gateway, "discard", &payment).await;
    assert_eq!(pay_again(&stack).await, stuck("discarded"));

    let bump = bumped(&Account::dev(0), 0);
    pay(&stack.gateway, &bump).await;
    mine_until(&stack, &bump, "confirmed").await;
    assert_eq!(pay_again(&stack).await, used(&bump, "confirmed"));
    assert_eq!(stack.anvil.paid().await, 1);
}
