//! A socket serves what HTTP serves, and lasts until the gateway stops.

use futures_util::SinkExt;
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

use super::FAST;
use crate::support::{Account, Fault, Gate, SEND, Socket, Stack, chain_toml, request};

#[tokio::test]
async fn a_socket_takes_batches_binary_frames_notifications_and_garbage() {
    let Stack { gateway, .. } = &Stack::start("").await;
    let mut socket = Socket::open(&gateway.at("/dev")).await;
    assert_eq!(socket.exchange("{").await["error"]["code"], -32700);
    socket.send(json!({"jsonrpc": "2.0", "method": "eth_subscribe", "params": ["newHeads"]})).await;
    socket.stream.send(Message::binary(request((), "eth_chainId", json!([])).to_string())).await.unwrap();
    assert_eq!(socket.reply().await, json!({"jsonrpc": "2.0", "id": null, "result": "0x7a69"}));

    // Long enough to go out in several frames.
    let batch: Vec<_> = (0..50).map(|id| request(id, "eth_getBlockByNumber", json!(["0x0", false]))).collect();
    assert_eq!(socket.exchange(json!(batch)).await, gateway.post(&[], json!(batch).to_string()).await.json());
    assert_eq!(gateway.metric("backstop_subscriptions_open", &[]).await, 0.0);
    assert_eq!(Socket::try_open(&gateway.at("/elsewhere"), &[]).await.err(), Some(404));

    socket.stream.close(None).await.unwrap();
    assert!(socket.frame().await.is_close());
}

#[tokio::test]
async fn subscriptions_are_counted_by_kind_and_as_calls() {
    let Stack { gateway, .. } = &Stack::start("").await;
    let mut socket = Socket::open(gateway).await;

    for kind in ["newHeads", "logs", "logs"] {
        socket.subscribe(json!([kind])).await;
    }

    assert_eq!(gateway.metric("backstop_subscriptions_open", &[("kind", "logs")]).await, 2.0);
    assert_eq!(gateway.metric("backstop_requests_total", &[("method", "eth_subscribe")]).await, 3.0);
}

#[tokio::test]
async fn a_send_on_a_socket_is_stored_and_fails_over() {
    let Stack { anvil, primary, gateway, .. } = &Stack::start("").await;
    primary.inject(Fault::DropBeforeDelivery.on(SEND));
    let transaction = Account::dev(0).transfer(0);
    let reply = Socket::open(gateway).await.ask(SEND, json!([transaction.raw])).await;
    assert_eq!(reply["result"], json!(transaction.hash));
    assert_eq!(gateway.transaction(transaction.hash).await.status, 200);
    anvil.receipt(&transaction).await;
}

#[tokio::test]
async fn a_slow_call_holds_up_no_other_and_is_answered_before_a_shutdown_closes_with_1012() {
    let Stack { primary, standby, gateway, .. } = &Stack::start_with("", "", "timeout = \"25s\"").await;
    let gate = Gate::default();
    primary.inject(Fault::Hold(gate.clone()).on("eth_getCode"));
    standby.inject(Fault::Hold(gate.clone()).on("eth_getCode"));
    let (mut socket, mut idle) = (Socket::open(gateway).await, Socket::open(gateway).await);
    socket.send(request("slow", "eth_getCode", json!([Account::RECIPIENT, "latest"]))).await;
    primary.wait_for("eth_getCode", 1).await;
    assert_eq!(socket.ask("eth_blockNumber", json!([])).await["id"], 1);

    gateway.terminate().await;
    assert_eq!(idle.closed().await.0, 1012);
    gate.open();
    assert_eq!(socket.reply().await, json!({"jsonrpc": "2.0", "id": "slow", "result": "0x"}));
    assert_eq!(socket.closed().await.0, 1012);
    assert!(gateway.exited().await.success());
}

#[tokio::test]
async fn a_subscription_outlives_a_reload_that_replaces_its_provider_but_not_one_that_removes_its_chain() {
    let Stack { anvil, primary, standby, gateway } = &Stack::start(FAST).await;
    let mut socket = Socket::open(gateway).await;
    let heads = socket.heads().await;
    let config = chain_toml(FAST, &[standby.toml("timeout = \"9s\"")]);
    gateway.apply(&config).await;
    primary.refuse().await;
    anvil.mine(1).await;
    assert_eq!(socket.event(&heads).await["number"], "0x1");

    gateway.reload(&config.replace("\"dev\"", "\"renamed\"")).await;
    assert_eq!(socket.closed().await.0, 1012);
}

#[tokio::test]
async fn an_idle_socket_is_pinged_and_outlasts_the_client_timeout() {
    let root = "server.client_timeout = \"1s\"\nwebsocket.ping_interval = \"100ms\"";
    let Stack { gateway, .. } = &Stack::start_with(root, "", "").await;
    let mut socket = Socket::open(gateway).await;
    for _ in 0..20 {
        assert!(socket.frame().await.is_ping());
    }
    assert_eq!(socket.ask("eth_blockNumber", json!([])).await["result"], "0x0");
}
