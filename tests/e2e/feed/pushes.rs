//! The gateway's own socket to a provider's `ws_url`.

use std::net::SocketAddr;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{
    Account, Anvil, Gateway, Launch, PATIENCE, Port, PrivateCa, Socket, Stack, chain_toml, eventually, provider_toml,
};

/// Only a push can tell the gateway of a block.
const NO_POLLS: &str = "poll_interval = '1h'\nstandby_poll_interval = '1h'";

fn pusher(name: &str, url: &str, ws_url: &str) -> String {
    provider_toml(name, url, &format!("ws_url = '{ws_url}'"))
}

async fn gateway(url: &str, ws_url: &str) -> Gateway {
    Gateway::start(&chain_toml("", &[pusher("node", url, ws_url)])).await
}

/// Nothing says when the gateway's own sockets are open, so transactions go in until each subscription has an event.
///
/// Returns their hashes.
async fn send_until_pushed(anvil: &Anvil, socket: &mut Socket, subscriptions: &[&Value]) -> Vec<Value> {
    let mut sent = Vec::new();
    eventually("each subscription has an event", async || {
        sent.push(anvil.send(&Account::dev(0).transfer(sent.len() as u64)).await.result());
        socket.ask("eth_chainId", json!([])).await;
        subscriptions.iter().all(|id| socket.events.iter().any(|event| event["subscription"] == **id))
    })
    .await;
    sent
}

/// Relays each TLS connection to `node` in the clear, one at a time.
async fn terminate_tls(listener: TcpListener, tls: TlsAcceptor, node: SocketAddr) {
    loop {
        let Ok(mut caller) = tls.accept(listener.accept().await.unwrap().0).await else { continue };
        // A real server would speak HTTP/2 from here on, which has no upgrade.
        if caller.get_ref().1.alpn_protocol() != Some(b"h2") {
            let _ = copy_bidirectional(&mut caller, &mut TcpStream::connect(node).await.unwrap()).await;
        }
    }
}

#[tokio::test]
async fn a_ws_url_wakes_the_follower_and_relays_pending_transactions() {
    // The first provider's socket leads to another chain, so it must be passed over.
    let (anvil, stranger) = (Anvil::start().await, Anvil::start_with(&["--chain-id", "5"]).await);
    let providers = [pusher("first", anvil.url(), &stranger.ws_url()), pusher("second", anvil.url(), &anvil.ws_url())];
    let gateway = Gateway::start(&chain_toml(NO_POLLS, &providers)).await;
    gateway.wait_for_state("first", "healthy").await;
    let mut socket = Socket::open(&gateway).await;
    let (heads, pending) = (socket.heads().await, socket.subscribe(json!(["newPendingTransactions"])).await);

    let sent = send_until_pushed(&anvil, &mut socket, &[&heads, &pending]).await;

    assert!(sent.contains(&socket.event(&pending).await));
    assert_eq!(socket.event(&heads).await["number"], "0x1");
    assert!(gateway.logs().contains("its ws_url is not on this chain"));
}

#[tokio::test]
async fn a_wss_url_with_a_private_ca_delivers_pushed_heads() {
    let (anvil, ca, port) = (Anvil::start().await, PrivateCa::generate(), Port::reserve());
    let _front = AbortOnDropHandle::new(tokio::spawn(terminate_tls(port.listen(), ca.acceptor(), anvil.addr())));
    let provider = pusher("node", anvil.url(), &format!("wss://{}", port.addr())) + "ca_file = 'ca.pem'";
    let gateway = Launch::config(&chain_toml(NO_POLLS, &[provider])).file("ca.pem", ca.pem()).serve().await;
    let mut socket = Socket::open(&gateway).await;
    let heads = socket.heads().await;

    send_until_pushed(&anvil, &mut socket, &[&heads]).await;

    assert_eq!(socket.event(&heads).await["hash"], anvil.block(1).await["hash"]);
    assert_eq!(gateway.logged("provider's socket ended"), Vec::<Value>::new());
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

    let sent = send_until_pushed(&anvil, &mut socket, &[&whole, &hashes]).await;

    assert!(sent.contains(&socket.event(&whole).await["hash"]));
    assert!(sent.contains(&socket.event(&hashes).await));
}

#[tokio::test]
async fn pending_transactions_are_refused_without_a_ws_url() {
    let Stack { gateway, .. } = &Stack::start("").await;
    let reply = Socket::open(gateway).await.ask("eth_subscribe", json!(["newPendingTransactions"])).await;
    assert!(reply["error"]["message"].as_str().unwrap().contains("needs a provider with a ws_url"), "{reply}");
}
