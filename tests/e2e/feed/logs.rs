//! A provider that serves a block, but not the whole truth about its logs, hides and repeats none.

use alloy::primitives::Bloom;
use serde_json::{Value, json};

use super::{
    FAST,
    listener::{Poller, Subscriber},
};
use crate::support::{Account, Call, Fault, Stack};

const LOGS: &str = "eth_getLogs";
const RECEIPTS: &str = "eth_getBlockReceipts";

/// Creation code with two logs, of topics 1 and 2: PUSH1 topic PUSH0 PUSH0 LOG1.
const TWO_LOGS: &str = "0x60015f5fa160025f5fa1";

/// Mines a block with two logs, and requires that a subscriber and a filter get both, once.
async fn assert_both_logs_come(stack: &Stack) {
    let Stack { anvil, gateway, .. } = stack;
    let (mut poller, mut subscriber) = (Poller::start(gateway).await, Subscriber::start(gateway).await);
    anvil.set_automine(false).await;
    anvil.call("eth_sendTransaction", json!([{"from": Account::dev(0).address(), "data": TWO_LOGS}])).await;
    anvil.mine(1).await;
    poller.agree(gateway, anvil).await;
    subscriber.agree(anvil).await;
    assert_eq!(subscriber.ledger.logs.len(), 2);
}

fn with_list(change: fn(&mut Vec<Value>)) -> Fault {
    Fault::rewrite(move |_, reply| change(reply["result"].as_array_mut().unwrap()))
}

async fn stack_with_bloom(bloom: Bloom) -> Stack {
    let stack = Stack::start(FAST).await;
    let set_bloom = Fault::rewrite(move |_, reply| {
        if let Some(field) = reply["result"].get_mut("logsBloom") {
            *field = json!(bloom);
        }
    });
    for provider in [&stack.primary, &stack.standby] {
        provider.inject(set_bloom.clone().when(|call: &Call| call.method.starts_with("eth_getBlockBy")));
    }
    stack
}

#[tokio::test]
async fn a_list_that_is_cut_short_is_completed_from_receipts() {
    let stack = Stack::start(FAST).await;
    stack.primary.inject(with_list(|logs| logs.truncate(1)).on(LOGS));
    assert_both_logs_come(&stack).await;
}

#[tokio::test]
async fn a_log_that_is_listed_twice_comes_once() {
    let stack = Stack::start(FAST).await;
    stack.primary.inject(with_list(|logs| logs.extend_from_within(..)).on(LOGS));
    assert_both_logs_come(&stack).await;
}

#[tokio::test]
async fn the_standby_serves_the_logs_that_the_primary_has_neither_indexed_nor_in_its_receipts() {
    let emptied = with_list(|receipts| receipts[0]["logs"] = json!([]));
    for receipts in [Fault::Result(Value::Null), emptied] {
        let stack = Stack::start(FAST).await;
        stack.primary.inject(Fault::Result(json!([])).on(LOGS));
        stack.primary.inject(receipts.on(RECEIPTS));
        assert_both_logs_come(&stack).await;
    }
}

#[tokio::test]
async fn an_empty_list_is_checked_on_a_chain_without_blooms() {
    let stack = stack_with_bloom(Bloom::ZERO).await;
    stack.primary.inject(Fault::Result(json!([])).on(LOGS));
    assert_both_logs_come(&stack).await;
}

#[tokio::test]
async fn a_bloom_that_no_logs_fill_stops_no_events_and_is_warned_of() {
    let stack = stack_with_bloom(Bloom::repeat_byte(0x0f)).await;
    assert_both_logs_come(&stack).await;
    assert!(stack.gateway.logs().contains("no provider's logs fill the block's bloom"));
}
