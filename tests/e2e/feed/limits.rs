//! Past each limit a socket gets a refusal that names it, and nobody else is harmed.

use serde_json::{Value, json};

use super::FAST;
use crate::support::{Account, Socket, Stack, eventually, hex, request};

#[track_caller]
fn assert_past(reply: &Value, limit: &str) {
    assert_eq!(
        (&reply["error"]["code"], &reply["error"]["data"]["reason"]),
        (&json!(-32005), &json!(limit)),
        "{reply}"
    );
}

#[tokio::test]
async fn sockets_and_subscriptions_are_capped_and_a_closed_socket_frees_its_share() {
    let root = "websocket = { max_sockets = 2, max_subscriptions = 2 }";
    let Stack { gateway, .. } = &Stack::start_with(root, "feed.max_subscriptions = 3", "").await;
    let (mut first, mut second) = (Socket::open(gateway).await, Socket::open(gateway).await);
    assert_eq!(Socket::try_open(gateway, &[]).await.err(), Some(503));

    first.heads().await;
    first.subscribe(json!(["logs"])).await;
    assert_past(&first.ask("eth_subscribe", json!(["newHeads"])).await, "websocket.max_subscriptions");
    second.heads().await;
    assert_past(&second.ask("eth_subscribe", json!(["newHeads"])).await, "feed.max_subscriptions");

    drop(first);
    eventually("a socket opens", async || Socket::try_open(gateway, &[]).await).await;
    second.heads().await;
}

#[tokio::test]
async fn batches_and_messages_have_the_limits_of_http() {
    let Stack { gateway, .. } =
        &Stack::start_with("server = { max_batch = 2, max_request_size = \"8 KiB\" }", "", "").await;
    let mut socket = Socket::open(gateway).await;
    let batch: Value = (0..3).map(|id| request(id, "eth_subscribe", json!(["newHeads"]))).collect();
    assert_past(&socket.exchange(batch).await[2], "max_batch");

    assert_past(&socket.ask("web3_sha3", json!(["0".repeat(1 << 20)])).await, "max_request_size");
    assert_eq!(socket.closed().await.0, 1009);
}

#[tokio::test]
async fn calls_past_a_sockets_share_wait_their_turn() {
    let Stack { gateway, .. } = &Stack::start_with("websocket.max_in_flight = 1", "", "").await;
    let mut socket = Socket::open(gateway).await;
    for id in 0..20 {
        socket.send(request(id, if id % 2 == 0 { "eth_gasPrice" } else { "eth_chainId" }, json!([]))).await;
    }
    for id in 0..20 {
        let reply = socket.reply().await;
        assert!(reply["id"] == id && reply["result"].is_string(), "{reply}");
    }
}

#[tokio::test]
async fn a_stuck_reader_delays_nobody_and_gets_every_head_up_to_its_close() {
    const COPIES: usize = 200;
    let root = "websocket.max_queue = \"1 MiB\"\nserver.client_timeout = \"60s\"";
    let Stack { anvil, gateway, .. } = &Stack::start_with(root, FAST, "").await;
    let (mut stuck, mut healthy) = (Socket::open(gateway).await, Socket::open(gateway).await);
    let heads = healthy.heads().await;
    let batch: Value = (0..COPIES).map(|id| request(id, "eth_subscribe", json!(["newHeads"]))).collect();
    let one = stuck.exchange(batch).await[0]["result"].take();

    // Its connection's buffers have to fill before its queue does.
    let mut mined = 0;
    while gateway.metric("backstop_subscriptions_open", &[]).await > 1.0 {
        assert!(mined < 400, "the stuck reader was never dropped");
        anvil.mine(2).await;
        for _ in 0..2 {
            mined += 1;
            assert_eq!(healthy.event(&heads).await["number"], hex(mined));
        }
    }

    let (code, reason) = stuck.closed().await;
    assert!(code == 1012 && reason.contains("max_queue"), "{code} {reason}");
    let got = stuck.events.iter().filter(|event| event["subscription"] == one).map(|event| &event["result"]["number"]);
    assert!(got.clone().count() > 0 && got.zip(1..).all(|(number, expected)| *number == hex(expected)));
}

#[tokio::test]
async fn large_messages_of_all_sockets_share_one_cap_and_small_ones_always_fit() {
    let root = "server = { max_buffered = \"1 MiB\", max_request_size = \"1 MiB\", max_reply_size = \"1 MiB\" }";
    let Stack { gateway, .. } = &Stack::start_with(root, "", "").await;
    let large = format!("{}{}", request(1, "eth_chainId", json!([])), " ".repeat(700_000));
    let (mut first, mut second) = (Socket::open(gateway).await, Socket::open(gateway).await);
    for _ in 0..3 {
        assert_eq!(first.exchange(&large).await["result"], "0x7a69");
    }
    second.send(&large).await;
    let (code, reason) = second.closed().await;
    assert!(code == 1012 && reason.contains("max_buffered"), "{code} {reason}");
    assert_eq!(Socket::open(gateway).await.ask("eth_chainId", json!([])).await["result"], "0x7a69");

    drop((first, second));
    eventually("the sockets are gone", async || gateway.metric("backstop_websockets_open", &[]).await == 0.0).await;
    assert_eq!(Socket::open(gateway).await.exchange(&large).await["result"], "0x7a69");
}

#[tokio::test]
async fn a_reader_that_takes_no_replies_is_dropped_and_told_why() {
    let Stack { anvil, gateway, .. } = &Stack::start_with("server.client_timeout = \"3s\"", "", "").await;
    anvil.call("anvil_setCode", json!([Account::RECIPIENT, format!("0x{}", "00".repeat(100_000))])).await;
    let mut socket = Socket::open(gateway).await;
    for id in 0..60 {
        socket.send(request(id, "eth_getCode", json!([Account::RECIPIENT, "latest"]))).await;
    }
    let dropped =
        async || gateway.metric("backstop_websockets_closed_total", &[("reason", "slow_reader")]).await == 1.0;
    eventually("the reader is dropped", dropped).await;
    let (code, reason) = socket.closed().await;
    assert!(code == 1012 && reason.contains("client_timeout"), "{code} {reason}");
}
