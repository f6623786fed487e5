//! The status webhook: in order for each sender, and no sender waits for another.

use std::time::Duration;

use serde_json::json;

use super::*;

const JUNK: u64 = 100;

#[tokio::test]
async fn the_webhook_hears_each_change_in_order_and_signed_despite_its_outage_and_a_kill() {
    let webhook = Webhook::start();
    let stack = mining(&format!("{PATIENT}, webhook_url = '{}', webhook_secret = 'c2VjcmV0'", webhook.url())).await;
    let payment = Account::dev(0).transfer(0);
    stack.anvil.set_automine(false).await;
    webhook.respond_with(500);
    send(&stack.gateway, &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
    stack.gateway.kill().await;
    webhook.respond_with(200);
    stack.gateway.restart().await;

    eventually("the last change arrives", async || webhook.bodies().iter().any(|body| body["status"] == "confirmed"))
        .await;
    let mut bodies = webhook.bodies();
    bodies.dedup_by_key(|body| body["id"].clone());
    let changes: Vec<_> = bodies.iter().map(|body| json!([body["previous_status"], body["status"]])).collect();
    let expected =
        json!([[null, "submitting"], ["submitting", "pending"], ["pending", "included"], ["included", "confirmed"]]);
    assert_eq!(json!(changes), expected);
    assert!(bodies.iter().all(|body| body["hash"] == json!(payment.hash)));
    assert!(webhook.attempts().iter().all(|attempt| attempt.headers.contains_key("webhook-signature")));
}

/// The statuses that the receiver has accepted for the transaction, in order and without repeats.
fn heard(webhook: &Webhook, transaction: &Signed) -> Vec<Value> {
    let bodies = webhook.bodies().into_iter().filter(|body| body["hash"] == json!(transaction.hash));
    let mut statuses: Vec<_> = bodies.map(|body| body["status"].clone()).collect();
    statuses.dedup();
    statuses
}

/// Sends `junk`, which is refused, and then a payment, whose every change must reach the receiver.
///
/// The receiver's faults touch only the messages about junk.
async fn assert_a_payment_is_heard_of_after(junk: &[Signed], webhook: &Webhook) -> Stack {
    let stack = holding(&format!("{PATIENT}, webhook_url = '{}'", webhook.url())).await;
    let (payer, payment) = (json!(Account::dev(0).address()), Account::dev(0).transfer(0));
    webhook.only_for(move |body| body["from"] != payer);
    for transaction in junk {
        stack.gateway.send(transaction).await.error();
    }
    send(&stack.gateway, &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
    eventually("the payment's last change arrives", async || heard(webhook, &payment).len() >= 4).await;
    assert_eq!(heard(webhook, &payment), ["submitting", "pending", "included", "confirmed"]);
    stack
}

fn junk_of_one_sender() -> Vec<Signed> {
    let stranger = Account::unfunded();
    (0..JUNK).map(|nonce| stranger.transfer(nonce)).collect()
}

fn junk_of_many_senders() -> Vec<Signed> {
    (0..JUNK).map(|_| Account::unfunded().transfer(0)).collect()
}

/// One at a time, it would take longer over the junk than any test waits.
fn slow_receiver() -> Webhook {
    let webhook = Webhook::start();
    webhook.delay(Duration::from_secs(1));
    webhook
}

fn refusing_receiver() -> Webhook {
    let webhook = Webhook::start();
    webhook.respond_with(400);
    webhook
}

#[tokio::test]
async fn a_sender_whose_messages_are_many_and_slow_delays_no_other() {
    assert_a_payment_is_heard_of_after(&junk_of_one_sender(), &slow_receiver()).await;
}

#[tokio::test]
async fn a_hundred_senders_whose_messages_are_slow_do_not_hold_up_a_payment() {
    assert_a_payment_is_heard_of_after(&junk_of_many_senders(), &slow_receiver()).await;
}

#[tokio::test]
async fn a_hundred_senders_whose_messages_are_refused_do_not_hold_up_a_payment() {
    assert_a_payment_is_heard_of_after(&junk_of_many_senders(), &refusing_receiver()).await;
}

#[tokio::test]
async fn a_sender_whose_messages_are_refused_delays_no_other_and_keeps_its_own_order() {
    let (junk, webhook) = (junk_of_one_sender(), refusing_receiver());
    let _stack = assert_a_payment_is_heard_of_after(&junk, &webhook).await;

    webhook.respond_with(200);
    eventually("the last of the junk arrives", async || heard(&webhook, junk.last().unwrap()).len() == 2).await;
    let bodies = webhook.bodies().into_iter().filter(|body| body["from"] != json!(Account::dev(0).address()));
    let mut changes: Vec<_> = bodies.map(|body| json!([body["nonce"], body["status"]])).collect();
    changes.dedup();
    let expected = (0..JUNK).flat_map(|nonce| [json!([nonce, "submitting"]), json!([nonce, "rejected"])]);
    assert_eq!(changes, expected.collect::<Vec<_>>());
}
