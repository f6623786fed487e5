//! `Idempotency-Key`: one payment under one key.

mod displaced;
mod outcomes;
mod requests;

use futures_util::future::join_all;
use serde_json::json;

use super::*;

/// The key of the payment that a test is about.
const KEY: &str = "invoice";

/// Sends it under [`KEY`], and requires its hash for an answer.
async fn pay(gateway: &Gateway, transaction: &Signed) {
    assert_eq!(send_keyed(gateway, KEY, transaction).await.result(), json!(transaction.hash));
}

/// Signs the payment anew, as a worker does that has lost its notes. Returns the `data` of the denial.
async fn pay_again(Stack { primary, standby, gateway, .. }: &Stack) -> Value {
    let again = Account::dev(0).transfer(1);
    let reply = send_keyed(gateway, KEY, &again).await;
    assert_eq!((reply.status, &reply.error()["code"]), (200, &json!(-32000)), "{reply:?}");
    assert_eq!(sends(&[primary, standby], &again), 0);
    reply.error()["data"].take()
}

/// A payment under [`KEY`] that no provider relayed, once its dead letter is alerting.
async fn stuck_payment() -> (Stack, Webhook, Signed) {
    let (stack, webhook) = alerting(SHORT_LIVED).await;
    let payment = Account::dev(0).transfer(0);
    swallow(&stack, &payment);
    pay(&stack.gateway, &payment).await;
    wait_for_alert_on(&webhook, &payment, "transaction_dead_letter", "firing").await;
    (stack, webhook, payment)
}

/// A payment under [`KEY`] that waits in the pool of a node that mines only when told.
async fn pending_payment() -> (Stack, Webhook, Signed) {
    let (stack, webhook) = alerting(EAGER).await;
    stack.anvil.set_automine(false).await;
    let payment = Account::dev(0).transfer(0);
    pay(&stack.gateway, &payment).await;
    (stack, webhook, payment)
}

#[tokio::test]
async fn a_key_allows_the_same_bytes_and_a_fee_bump_and_refuses_another_payment_even_after_a_restart() {
    let Stack { primary, standby, gateway, .. } = &holding(PATIENT).await;
    let account = Account::dev(0);
    let (first, bump, again) = (account.transfer(0), bumped(&account, 0), account.transfer(1));
    for payment in [&first, &first, &bump] {
        assert_eq!(send_keyed(gateway, "invoice-1", payment).await.result(), json!(payment.hash));
    }
    gateway.restart().await;
    for key in ["invoice-1", "invoice-1 "] {
        let error = send_keyed(gateway, key, &again).await.error();
        assert_eq!(error["data"], json!({"reason": "idempotency_key_used", "hash": bump.hash, "status": "pending"}));
        assert!(error["message"].as_str().unwrap().contains(&bump.hash.to_string()));
    }
    assert_eq!(sends(&[primary, standby], &again), 0);
    assert_eq!(send_keyed(gateway, "invoice-2", &again).await.result(), json!(again.hash));
}

#[tokio::test]
async fn the_key_of_a_rejected_transaction_is_free() {
    let Stack { gateway, .. } = &holding(PATIENT).await;
    send_keyed(gateway, "invoice", &Account::unfunded().transfer(0)).await.error();
    send_keyed(gateway, "invoice", &Account::dev(0).transfer(0)).await.result();
}

#[tokio::test]
async fn clients_do_not_meet_in_each_others_keys() {
    let keys = ["payroll", "refunds"]
        .map(|name| format!("[[access.keys]]\nname = '{name}'\nkey = '{name}-0123456789abcdef'\n"));
    let Stack { gateway, .. } = &Stack::start_with(&keys.concat(), &settings(PATIENT), "").await;
    for (nonce, client, taken) in [(0, "payroll", true), (1, "refunds", true), (2, "payroll", false)] {
        let bearer = format!("Bearer {client}-0123456789abcdef");
        let headers = [("Idempotency-Key", "invoice"), ("Authorization", &bearer)];
        let reply = gateway.ask_with(&headers, SEND, json!([Account::dev(0).transfer(nonce).raw])).await;
        assert_eq!((reply.status, reply.json()["result"].is_string()), (200, taken), "{reply:?}");
    }
}

#[tokio::test]
async fn of_simultaneous_payments_under_one_key_one_is_sent() {
    let Stack { primary, gateway, .. } = &holding(PATIENT).await;
    let payments: Vec<_> = (0..20).map(|nonce| Account::dev(0).transfer(nonce)).collect();
    let replies = join_all(payments.iter().map(|payment| send_keyed(gateway, "invoice", payment))).await;
    assert_eq!(replies.iter().filter(|reply| reply.json().get("result").is_some()).count(), 1);
    assert_eq!(primary.count(SEND), 1);
}

#[tokio::test]
async fn one_transaction_pays_one_key_although_two_equal_invoices_sign_the_same_bytes() {
    let stack = holding(PATIENT).await;
    let Stack { primary, standby, gateway, .. } = &stack;
    let [shared, next, third] = [0, 1, 2].map(|nonce| Account::dev(0).transfer(nonce));
    for provider in [primary, standby] {
        provider.inject(pool_is_full().on(SEND).times(1));
    }
    send_keyed(gateway, "refused", &shared).await.error();
    for key in [KEY, "second"] {
        assert_eq!(send_keyed(gateway, key, &shared).await.result(), json!(shared.hash));
    }

    assert_eq!(pay_again(&stack).await["hash"], json!(shared.hash));
    assert_eq!(send_keyed(gateway, "second", &next).await.result(), json!(next.hash));
    assert_eq!(send_keyed(gateway, "refused", &third).await.result(), json!(third.hash));
}

#[tokio::test]
async fn a_stranger_who_sends_a_fee_bump_under_a_key_of_its_own_does_not_make_it_another_payment() {
    let keys =
        ["payroll", "dapp"].map(|name| format!("[[access.keys]]\nname = '{name}'\nkey = '{name}-0123456789abcdef'\n"));
    let stack = Stack::start_with(&keys.concat(), &settings(PATIENT), "").await;
    let send_as = async |client: &str, transaction: &Signed| {
        let headers = [("Idempotency-Key", KEY), ("X-Api-Key", &format!("{client}-0123456789abcdef"))];
        stack.gateway.ask_with(&headers, SEND, json!([transaction.raw])).await
    };
    let account = Account::dev(0);
    let (payment, bump) = (account.transfer(0), bumped(&account, 0));
    stack.anvil.set_automine(false).await;
    send_as("payroll", &payment).await.result();
    stack.anvil.send(&bump).await.result();
    send_as("dapp", &bump).await.result();
    mine_until(&stack, &payment, "replaced").await;

    let denial = send_as("payroll", &account.transfer(1)).await.error();
    assert_eq!(denial["data"], json!({"reason": "idempotency_key_used", "hash": bump.hash, "status": "confirmed"}));
}
