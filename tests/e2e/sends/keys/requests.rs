//! A request whose key Backstop cannot honour is refused, and the key is never ignored.

use alloy::primitives::Address;
use serde_json::json;

use super::*;
use crate::support::{Socket, request};

/// The replies to one batch under [`KEY`].
async fn keyed_batch(gateway: &Gateway, calls: &[(&str, Value)]) -> Vec<Value> {
    let calls = calls.iter().enumerate().map(|(id, (method, params))| request(id, method, params.clone()));
    let reply = gateway.post(&[("Idempotency-Key", KEY)], calls.collect::<Value>().to_string()).await;
    assert_eq!(reply.status, 200, "{reply:?}");
    reply.items()
}

fn send_of(transaction: &Signed) -> (&'static str, Value) {
    (SEND, json!([transaction.raw]))
}

#[track_caller]
fn assert_denied(reply: &Value, reason: &str) {
    assert_eq!(
        (&reply["error"]["code"], &reply["error"]["data"]["reason"]),
        (&json!(-32000), &json!(reason)),
        "{reply}"
    );
}

#[tokio::test]
async fn a_batch_of_three_payees_under_one_key_is_refused_whole_and_leaves_the_key_free() {
    let Stack { primary, standby, gateway, .. } = &mining(PATIENT).await;
    let payments = [(0, 0x51), (1, 0x52), (2, 0x53)].map(|(nonce, payee)| {
        Account::dev(0).transfer_with(nonce, |payment| payment.to = Address::repeat_byte(payee).into())
    });
    let replies = keyed_batch(gateway, &payments.each_ref().map(send_of)).await;
    assert_eq!(replies.len(), 3);
    for reply in &replies {
        assert_denied(reply, "one_payment_per_key");
    }
    assert_eq!(gateway.admin.get("/transactions").await.json()["transactions"], json!([]));
    assert_eq!(primary.count(SEND) + standby.count(SEND), 0);
    pay(gateway, &payments[0]).await;
}

#[tokio::test]
async fn two_senders_with_one_nonce_are_two_payments_whichever_method_sends_them() {
    let Stack { primary, gateway, .. } = &mining(PATIENT).await;
    let [first, second] = [0, 1].map(|account| Account::dev(account).transfer(0));
    let replies = keyed_batch(gateway, &[send_of(&first), ("eth_sendRawTransactionSync", json!([second.raw]))]).await;
    assert_denied(&replies[0], "one_payment_per_key");
    assert_denied(&replies[1], "one_payment_per_key");
    assert_eq!(primary.count(SEND), 0);
}

#[tokio::test]
async fn bytes_that_are_already_stored_get_their_hash_even_in_a_batch_that_is_refused() {
    let (stack, _webhook, stored) = pending_payment().await;
    let other = Account::dev(0).transfer(1);
    let replies = keyed_batch(&stack.gateway, &[send_of(&other), send_of(&stored)]).await;
    assert_denied(&replies[0], "one_payment_per_key");
    assert_eq!(replies[1]["result"], json!(stored.hash));
    assert_eq!(stack.gateway.transaction(other.hash).await.status, 404);
}

#[tokio::test]
async fn a_batch_may_hold_one_payment_at_two_fees_and_reads() {
    let stack = holding(PATIENT).await;
    let (payment, bump) = (Account::dev(0).transfer(0), bumped(&Account::dev(0), 0));
    // A pool would refuse the lower fee if it happened to come second.
    poison(&stack);
    let replies =
        keyed_batch(&stack.gateway, &[send_of(&payment), send_of(&bump), ("eth_blockNumber", json!([]))]).await;
    let results: Vec<_> = replies.iter().map(|reply| &reply["result"]).collect();
    assert_eq!(json!(results), json!([payment.hash, bump.hash, "0x0"]));
}

#[tokio::test]
async fn a_key_on_a_method_that_is_not_tracked_is_refused() {
    let Stack { primary, standby, gateway, .. } = &mining(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    for (method, params) in [
        ("eth_sendPrivateTransaction", json!([{"tx": payment.raw}])),
        ("eth_sendRawTransactionConditional", json!([payment.raw, {}])),
        ("eth_sendBundle", json!([{"txs": [payment.raw], "blockNumber": "0x9"}])),
        ("mev_sendBundle", json!([{"body": [{"tx": payment.raw}]}])),
        ("eth_sendUserOperation", json!([{}, Account::RECIPIENT])),
    ] {
        primary.inject(Fault::Result(json!(payment.hash)).on(method));
        let reply = gateway.ask_with(&[("Idempotency-Key", KEY)], method, params.clone()).await;
        assert_eq!(reply.status, 200);
        assert_denied(&reply.json(), "idempotency_key_unsupported");
        assert_eq!(primary.count(method) + standby.count(method), 0, "{method}");
        assert_eq!(gateway.call(method, params).await, json!(payment.hash), "with no key it is passed on");
    }
}

#[tokio::test]
async fn a_key_on_a_websockets_handshake_refuses_its_sends_and_not_its_reads() {
    let Stack { primary, standby, gateway, .. } = &mining(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    let mut socket = Socket::try_open(gateway, &[("idempotency-key", KEY)]).await.unwrap();
    assert_denied(&socket.ask(SEND, json!([payment.raw])).await, "idempotency_key_unsupported");
    assert_eq!(sends(&[primary, standby], &payment), 0);
    socket.read().await;
}

#[tokio::test]
async fn bytes_that_are_already_stored_get_their_hash_even_on_a_websocket_with_a_key() {
    let (stack, _webhook, stored) = pending_payment().await;
    let mut socket = Socket::try_open(&stack.gateway, &[("idempotency-key", KEY)]).await.unwrap();
    // A refusal would say that these bytes will never be mined.
    let reply = socket.ask(SEND, json!([stored.raw])).await;
    assert_eq!(reply["result"], json!(stored.hash), "{reply}");
}
