//! A dApp's visitors, who all poll the same calls and one of their own.

use std::time::Duration;

use alloy::primitives::{Address, U256};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::{
    Bill, gateway_for,
    support::{Anvil, Provider, Rpc, quantity},
};

const VISITORS: u32 = 200;
const POLLS: u32 = 8;
const INTERVAL: Duration = Duration::from_secs(4);

/// The head, and then the answers that do not depend on it.
async fn poll(rpc: &Rpc, visitor: u32) -> (u64, Vec<Value>) {
    let echo = |number: u8| json!([{"to": Address::with_last_byte(4), "data": format!("0x{number:02x}")}, "latest"]);
    let own = json!([Address::from_word(U256::from(1_000 + visitor).into()), "latest"]);
    let shared = [("eth_blockNumber", json!([]))].into_iter().chain((0..9).map(|number| ("eth_call", echo(number))));
    let items = rpc.batch(shared.chain([("eth_getBalance", own)])).await.items();
    (quantity(&items[0]["result"]), items[1..].iter().map(|item| item["result"].clone()).collect())
}

#[tokio::test(flavor = "multi_thread")]
async fn visitors() {
    let anvil = Anvil::start_with(&["--block-time", "2"]).await;
    let direct = [Provider::start("direct", &anvil)];
    let (gateway, providers) = gateway_for(&anvil, "", "max_age = '2s'").await;
    let (node, start) = (Rpc::new(direct[0].url()), Instant::now());

    let visit = async |visitor| {
        for round in 0..POLLS {
            sleep_until(start + INTERVAL * round + INTERVAL * visitor / VISITORS).await;
            let ((head, answers), (shared_head, shared)) = tokio::join!(poll(&node, visitor), poll(&gateway, visitor));
            assert!(answers == shared && !answers.contains(&Value::Null), "{answers:?} {shared:?}");
            assert!(head.abs_diff(shared_head) <= 1, "the head is {head}, and {shared_head} through the gateway");
        }
    };
    join_all((0..VISITORS).map(visit)).await;

    assert!(Bill::take(&providers).report("200 visitors", &Bill::take(&direct)) <= 0.2);
}
