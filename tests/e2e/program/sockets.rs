//! Providers that are reached over WebSocket or IPC.

use serde_json::json;

use super::assert_mentions;
use crate::support::{
    Account, Anvil, Gateway, Geth, Launch, PrivateCa, Provider, Socket, Tunnel, chain_toml, provider_toml,
    traffic::{READ, read, read_batch, read_many},
};

const SETTINGS: &str = "hedging = false\npoll_interval = '100ms'\ntransactions.confirmations = 1";

async fn assert_serves_everything(gateway: &Gateway, account: usize) {
    assert_eq!(read_many(gateway, 8, 5).await, ["socket"; 40]);
    read_batch(gateway, 50).await;
    let large = format!("0x{}", "7d".repeat(300_000));
    let echoed =
        gateway.call(READ, json!([{"to": format!("0x{:040x}", 4), "data": large, "gas": "0xf42400"}, "latest"])).await;
    assert!(echoed == large.as_str());
    let payment = Account::dev(account).transfer(0);
    assert_eq!(gateway.send(&payment).await.provider(), Some("socket"));
    gateway.wait_for_status(&payment, "confirmed").await;
}

#[tokio::test]
async fn geth_serves_reads_batches_and_payments_over_ipc_and_over_websocket_with_and_without_tls() {
    let (folder, ca) = (tempfile::tempdir().unwrap(), PrivateCa::generate());
    let ipc = folder.path().join("my geth.ipc");
    let geth = Geth::with_sockets(&ipc).await;
    let tls = Tunnel::start(geth.addr(), Some(ca.acceptor()));

    for (account, url) in
        [format!("ipc://{}", ipc.display()), geth.ws_url(), format!("wss://{}", tls.addr)].iter().enumerate()
    {
        let launch = Launch::config(&chain_toml(SETTINGS, &[provider_toml("socket", url, "ca_file = 'ca.pem'")]));
        let launch = launch.file("ca.pem", ca.pem());
        launch.run(&["check"]).await.succeeded();
        assert_serves_everything(&launch.serve().await, account).await;
    }
}

#[tokio::test]
async fn a_socket_that_loses_its_replies_fails_over_and_a_send_on_it_is_paid_once() {
    let anvil = Anvil::start().await;
    let (link, standby) = (Tunnel::start(anvil.addr(), None), Provider::start("standby", &anvil));
    let providers = [provider_toml("socket", &format!("ws://{}", link.addr), ""), standby.toml("")];
    let gateway = &Gateway::start(&chain_toml(SETTINGS, &providers)).await;
    gateway.wait_for_state("socket", "healthy").await;
    // Its one URL also brings what only a socket can push.
    let mut subscriber = Socket::open(gateway).await;
    subscriber.subscribe(json!(["newPendingTransactions"])).await;
    assert_eq!(read_many(gateway, 8, 2).await, ["socket"; 16]);

    link.lose_replies();
    let payment = Account::dev(0).transfer(0);
    assert_eq!(gateway.send(&payment).await.result(), json!(payment.hash));
    assert_eq!(read(gateway).await, "standby");

    gateway.wait_for_status(&payment, "confirmed").await;
    assert_eq!(anvil.paid().await, 1);
}

#[tokio::test]
async fn check_tries_each_ws_url_and_the_store() {
    let (anvil, other) = tokio::join!(Anvil::start(), Anvil::start_with(&["--chain-id", "777"]));
    let no_socket = Provider::start("plain", &anvil);
    let with =
        |name, ws_url: String| provider_toml(name, anvil.url(), &format!("ws_url = '{ws_url}/secret-0123456789'"));
    let sound = provider_toml("sound", anvil.url(), &format!("ws_url = '{}'", anvil.ws_url()));
    let stray = provider_toml("stray", anvil.url(), &format!("ws_url = '{}'", other.ws_url()));
    let config = chain_toml("", &[sound.clone(), stray, with("plain", no_socket.url().replace("http", "ws"))]);

    let output = Launch::config(&config).run(&["check"]).await;

    assert_mentions(&output.stdout, &["ws_url: its ws_url is not on this chain", "ws_url: cannot connect"]);
    assert!(!output.stdout.contains("secret-0123") && output.failed().contains("2 of 3"));
    let config = chain_toml("", &[sound]);
    for (store, cause) in
        [("sqlite://missing/a.db", "directory that exists"), ("sqlite://backstop.toml", "not a database")]
    {
        let output = Launch::config(&format!("store.url = '{store}'\n{config}")).run(&["check"]).await;
        assert!(!output.success && output.stdout.contains(cause), "{output:?}");
    }
    let running = Gateway::start(&config).await;
    let in_use = format!("store.url = 'sqlite://{}/backstop.db'\n{config}", running.dir().display());
    Launch::config(&in_use).run(&["check"]).await.succeeded();
}
