//! A worker written from the manual of release 4d7cf05 takes each newer error for a refusal, and signs anew under the
//! same key. That never makes it pay twice.

use serde_json::{Value, json};

use super::BRISK;
use crate::support::{
    Account, Fault, SEND, Stack,
    payments::{Outcome, Worker, payment},
    request,
};

const INVOICE: &str = "invoice-1";

async fn start(max_resends: u32) -> Stack {
    let transactions = format!("confirmations = 1, resend_after = \"100ms\", max_resends = {max_resends}");
    Stack::start(&format!("{BRISK}transactions = {{ {transactions} }}")).await
}

/// Has a worker pay through providers that relay nothing, until the payment is a dead letter.
async fn stuck_payment(account: &Account) -> Stack {
    let stack = start(1).await;
    for provider in [&stack.primary, &stack.standby] {
        provider.inject(Fault::Swallow.on(SEND));
    }
    assert_eq!(Worker::new(&stack.gateway, account, INVOICE).attempt().await, Outcome::Paid);
    stack.gateway.wait_for_status(&payment(account, INVOICE, 0), "dead_letter").await;
    for provider in [&stack.primary, &stack.standby] {
        provider.recover();
        provider.clear_log();
    }
    stack
}

async fn assert_keeps_being_refused(worker: &mut Worker<'_>, reason: &str) {
    for _ in 0..3 {
        assert_eq!(worker.attempt().await, Outcome::Refused(Some(reason.into())));
    }
}

#[tokio::test]
async fn it_does_not_pay_again_while_its_stuck_payment_can_still_be_mined() {
    let account = Account::dev(0);
    let Stack { gateway, primary, standby, anvil } = &stuck_payment(&account).await;
    let mut restarted = Worker::new(gateway, &account, INVOICE);
    assert_keeps_being_refused(&mut restarted, "payment_stuck").await;

    let stuck = payment(&account, INVOICE, 0);
    anvil.send(&stuck).await.result();
    gateway.wait_for_status(&stuck, "confirmed").await;
    assert_eq!(restarted.attempt().await, Outcome::Paid);
    assert_eq!(primary.count(SEND) + standby.count(SEND), 0);
    assert_eq!(anvil.paid().await, 1);
}

#[tokio::test]
async fn it_is_never_told_that_a_displaced_payment_was_made() {
    let account = Account::dev(0);
    let Stack { gateway, primary, standby, anvil } = &stuck_payment(&account).await;
    let unrelated = account.transfer_with(0, |transaction| transaction.to = Account::dev(1).address().into());
    anvil.send(&unrelated).await.result();
    gateway.wait_for_status(&payment(&account, INVOICE, 0), "replaced").await;

    assert_keeps_being_refused(&mut Worker::new(gateway, &account, INVOICE), "payment_not_made").await;
    assert_eq!(primary.count(SEND) + standby.count(SEND), 0);
    assert_eq!(anvil.paid().await, 0);
}

#[tokio::test]
async fn it_pays_once_when_it_signs_anew_after_each_refusal_of_a_batch() {
    let Stack { gateway, primary, anvil, .. } = &start(1000).await;
    let account = Account::dev(0);
    // The second batch comes after a crash, when the invoice has been paid.
    for nonces in [[1, 2], [3, 4]] {
        let batch = nonces.map(|nonce| request(nonce, SEND, json!([payment(&account, INVOICE, nonce).raw])));
        let replies = gateway.post(&[("Idempotency-Key", INVOICE)], json!(batch).to_string()).await.items();
        let reasons: Vec<_> = replies.iter().map(|reply| &reply["error"]["data"]["reason"]).collect();
        assert_eq!(reasons, ["one_payment_per_key"; 2]);
        assert_eq!(Worker::new(gateway, &account, INVOICE).attempt().await, Outcome::Paid);
    }
    let paid = payment(&account, INVOICE, 0);
    gateway.wait_for_status(&paid, "confirmed").await;
    assert!(primary.calls(SEND).iter().all(|call| call.params[0] == json!(paid.raw)));
    assert_eq!(anvil.paid().await, 1);
}

#[tokio::test]
async fn it_pays_once_when_providers_take_its_payment_and_answer_with_an_unknown_error() {
    let Stack { gateway, primary, standby, anvil } = &start(1000).await;
    anvil.set_automine(false).await;
    let deny = Fault::rewrite(|call, reply| {
        *reply = json!({"jsonrpc": "2.0", "id": call.id, "error": {"code": -32000, "message": "upstream hiccup 7"}});
    });
    for provider in [primary, standby] {
        provider.inject(Fault::Result(Value::Null).on("eth_getTransactionByHash"));
        provider.inject(deny.clone().on(SEND).times(1));
    }
    let account = Account::dev(0);
    Worker::new(gateway, &account, INVOICE).pay(false).await;

    anvil.mine(1).await;
    assert_eq!(anvil.paid().await, 1);
    gateway.wait_for_status(&payment(&account, INVOICE, 0), "confirmed").await;
}
