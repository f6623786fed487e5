//! The gateway's own socket to a provider's `ws_url`.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    time::timeout,
};

use crate::support::{Account, Anvil, Gateway, PATIENCE, Port, Socket, chain_toml, eventually};

async fn gateway(url: &str, ws_url: &str) -> Gateway {
    let provider = format!("[[chains.providers]]\nname = \"node\"\nurl = \"{url}\"\nws_url = \"{ws_url}\"\n");
    Gateway::start(&chain_toml("", &[provider])).await
}

#[tokio::test]
async fn a_ws_urls_credentials_replace_the_http_urls_and_reach_no_log() {
    let (anvil, port) = (Anvil::start().await, Port::reserve());
    let listener = port.listen();
    let url = anvil.url().replace("://", "://me:http-secret@");
    let gateway = gateway(&url, &format!("ws://me:ws%40secret@{}/path-secret?key=query-secret", port.addr())).await;
    let mut socket = Socket::open(&gateway).await;
    socket.heads().await;

    let (mut stream, _) = timeout(PATIENCE, listener.accept()).await.unwrap().unwrap();
    let (mut lines, mut sent) = (BufReader::new(&mut stream).lines(), Vec::new());
    while let Some(line) = lines.next_line().await.unwrap().filter(|line| !line.is_empty()) {
        sent.extend(line.strip_prefix("authorization: Basic ").map(String::from));
    }
    let encoded = BASE64_STANDARD.encode("me:ws@secret");
    assert_eq!(sent, [encoded.as_str()]);

    stream.write_all(b"HTTP/1.1 401 Bad ws@secret\r\ncontent-length: 11\r\n\r\npath-secret").await.unwrap();
    eventually("the refusal is logged", async || gateway.logs().contains("HTTP 401")).await;
    let logs = gateway.logs();
    assert!(!logs.contains("secret") && !logs.contains(&encoded), "{logs}");
}

#[tokio::test]
async fn whole_pending_transactions_go_only_to_those_who_asked_for_them() {
    let anvil = Anvil::start().await;
    let gateway = gateway(anvil.url(), &anvil.ws_url()).await;
    let mut socket = Socket::open(&gateway).await;
    let whole = socket.subscribe(json!(["newPendingTransactions", true])).await;
    let hashes = socket.subscribe(json!(["newPendingTransactions"])).await;

    let mut sent = Vec::new();
    eventually("both are pushed", async || {
        sent.push(anvil.send(&Account::dev(0).transfer(sent.len() as u64)).await.result());
        socket.ask("eth_chainId", json!([])).await;
        [&whole, &hashes].iter().all(|id| socket.events.iter().any(|event| event["subscription"] == **id))
    })
    .await;
    assert!(sent.contains(&socket.event(&whole).await["hash"]));
    assert!(sent.contains(&socket.event(&hashes).await));
}
