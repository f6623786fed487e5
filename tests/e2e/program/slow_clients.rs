//! A client that stalls loses its connection, and holds up nobody else.

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::assert_mentions;
use crate::support::{Fault, Lone, PATIENCE, Rpc, eventually, request, traffic::*};

const IMPATIENT: &str = "server.client_timeout = '1s'";

/// What the gateway writes before it hangs up.
async fn last_words(mut stream: TcpStream) -> String {
    let mut words = Vec::new();
    // A reset is as good an end as a close.
    let _ = timeout(PATIENCE, stream.read_to_end(&mut words)).await.expect("the gateway hangs up");
    String::from_utf8_lossy(&words).into()
}

async fn stall_after(listener: &Rpc, start: &str) -> String {
    let mut stream = listener.connect().await;
    stream.write_all(start.as_bytes()).await.unwrap();
    last_words(stream).await
}

#[tokio::test]
async fn a_request_that_stalls_at_any_point_is_hung_up_on() {
    let Lone { gateway, .. } = &Lone::start(IMPATIENT, "").await;

    let (.., in_body) = tokio::join!(
        read(gateway),
        stall_after(gateway, ""),
        stall_after(&gateway.admin, "GET /metrics HT"),
        stall_after(gateway, "POST / HTTP/1.1\r\nhost: local"),
        stall_after(gateway, "POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: 100\r\n\r\n{"),
    );

    assert_mentions(&in_body, &["HTTP/1.1 408", "client_timeout"]);
}

#[tokio::test]
async fn a_call_may_take_longer_than_a_client_may() {
    let Lone { gateway, provider, .. } = &Lone::start(IMPATIENT, super::PATIENT).await;
    provider.inject(Fault::Delay(std::time::Duration::from_secs(2)).on(READ));

    read(gateway).await;
}

#[tokio::test]
async fn a_client_that_never_reads_its_reply_gives_the_memory_back() {
    const SIZE: usize = 12 << 20;
    let Lone { gateway, provider, .. } =
        &Lone::start(&format!("{IMPATIENT}\nserver.max_buffered = '20 MiB'\nserver.max_spilled = '0 B'"), "").await;
    let reply = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":"{}"}}"#, "x".repeat(SIZE));
    provider.inject(Fault::http(200, reply).on("vendor_large"));
    let body = request(1, "vendor_large", json!([])).to_string();
    let post = format!("POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}", body.len());

    let mut stream = gateway.connect().await;
    stream.write_all(post.as_bytes()).await.unwrap();
    stream.readable().await.unwrap();
    let answered = async || gateway.try_post(&[], body.clone()).await.is_ok_and(|response| response.text.len() > SIZE);
    eventually("there is room again", answered).await;

    let received = last_words(stream).await;
    assert!(received.starts_with("HTTP/1.1 200") && received.len() < SIZE, "{} bytes", received.len());
}

#[tokio::test]
async fn connections_past_the_limit_are_turned_away_until_one_closes() {
    let Lone { gateway, .. } = &Lone::start("server.max_connections = 4", "").await;
    let idle = [gateway.connect().await, gateway.connect().await, gateway.connect().await, gateway.connect().await];

    let refusal = try_read(gateway).await;
    assert_eq!(refusal.status, 503);
    assert_mentions(&refusal.text, &["max_connections"]);
    assert_eq!(gateway.admin.get("/livez").await.status, 200);

    drop(idle);
    eventually("there is room again", async || try_read(gateway).await.status == 200).await;
}
