//! What a subscription sends, and what it costs.

use alloy::primitives::B256;
use serde_json::json;

use super::FAST;
use crate::support::{Account, Emitter, Fault, Gate, Socket, Stack, eventually, hex, request};

#[tokio::test]
async fn each_subscription_gets_only_what_it_asked_for_until_it_unsubscribes() {
    let Stack { anvil, gateway, .. } = &Stack::start(FAST).await;
    let (emitter, other) = (Emitter::deploy(anvil).await, Emitter::deploy(anvil).await);
    let mut socket = Socket::open(gateway).await;
    let by_address = socket.subscribe(json!(["logs", {"address": other.address}])).await;
    let by_topic = socket.subscribe(json!(["logs", {"topics": [null, B256::with_last_byte(2)]}])).await;
    emitter.emit(anvil, 1).await;
    let (second, third) = (emitter.emit(anvil, 2).await, other.emit(anvil, 3).await);
    assert_eq!(socket.event(&by_topic).await, second["logs"][0]);
    assert_eq!(socket.event(&by_address).await, third["logs"][0]);

    assert_eq!(Socket::open(gateway).await.ask("eth_unsubscribe", json!([by_address])).await["result"], false);
    assert_eq!(socket.ask("eth_unsubscribe", json!([by_address])).await["result"], true);
    other.emit(anvil, 4).await;
    let last = emitter.emit(anvil, 2).await;
    assert_eq!(socket.event(&by_topic).await, last["logs"][0]);
    assert!(socket.events.is_empty(), "{:?}", socket.events);
}

#[tokio::test]
async fn a_late_subscriber_gets_nothing_that_was_shown_before_it_came() {
    let Stack { anvil, gateway, .. } = &Stack::start("poll_interval = \"1h\"").await;
    let mut socket = Socket::open(gateway).await;
    socket.heads().await;
    anvil.mine(3).await;
    gateway.call("eth_getBlockByNumber", json!(["latest", false])).await;
    let late = socket.heads().await;
    anvil.mine(1).await;
    gateway.call("eth_newBlockFilter", json!([])).await;
    assert_eq!(socket.event(&late).await["number"], "0x4");
}

#[tokio::test]
async fn a_subscriptions_id_arrives_before_its_events_even_in_a_slow_batch() {
    let Stack { anvil, primary, standby, gateway } = &Stack::start_with("", FAST, "timeout = \"25s\"").await;
    let gate = Gate::default();
    primary.inject(Fault::Hold(gate.clone()).on("eth_getCode"));
    standby.inject(Fault::Hold(gate.clone()).on("eth_getCode"));
    let (mut socket, mut witness) = (Socket::open(gateway).await, Socket::open(gateway).await);
    let seen = witness.heads().await;
    let slow = request(2, "eth_getCode", json!([Account::RECIPIENT, "latest"]));
    socket.send(json!([request(1, "eth_subscribe", json!(["newHeads"])), slow])).await;
    primary.wait_for("eth_getCode", 1).await;
    anvil.mine(1).await;
    witness.event(&seen).await;
    gate.open();

    let replies = socket.receive().await.unwrap();
    assert_eq!(replies[1]["result"], "0x");
    assert_eq!(socket.event(&replies[0]["result"]).await["number"], "0x1");
}

#[tokio::test]
async fn a_blocks_logs_are_fetched_once_for_all_subscribers_and_filters() {
    let Stack { anvil, primary, gateway, .. } = &Stack::start(FAST).await;
    let emitter = Emitter::deploy(anvil).await;
    let mut listeners = Vec::new();
    for _ in 0..20 {
        let (filter, mut socket) = (gateway.call("eth_newFilter", json!([{}])).await, Socket::open(gateway).await);
        listeners.push((socket.subscribe(json!(["logs", {}])).await, socket, filter));
    }
    anvil.mine(3).await;
    let logs = emitter.emit(anvil, 1).await["logs"].take();
    for (id, socket, filter) in &mut listeners {
        assert_eq!(socket.event(id).await, logs[0]);
        assert_eq!(gateway.call("eth_getFilterChanges", json!([filter])).await, logs);
    }
    assert_eq!(primary.count("eth_getLogs"), 1);
}

#[tokio::test]
async fn the_follower_stops_with_its_last_user() {
    let Stack { anvil, primary, gateway, .. } =
        &Stack::start(&format!("{FAST}standby_poll_interval = \"100ms\"")).await;
    let filter = gateway.call("eth_newBlockFilter", json!([])).await;
    let mut socket = Socket::open(gateway).await;
    socket.heads().await;
    gateway.call("eth_uninstallFilter", json!([filter])).await;
    drop(socket);
    eventually("the socket is gone", async || gateway.metric("backstop_websockets_open", &[]).await == 0.0).await;
    assert_eq!(gateway.metric("backstop_subscriptions_open", &[]).await, 0.0);

    // A follower would fill this gap.
    let head = anvil.mine(5).await;
    eventually("the head is polled", async || gateway.provider("primary").await["head"] == head).await;
    primary.wait_for("eth_getBlockByNumber", primary.count("eth_getBlockByNumber") + 3).await;
    assert!(primary.calls("eth_getBlockByNumber").iter().all(|call| call.params[0] != hex(3)));
}
