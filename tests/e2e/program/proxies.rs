//! The proxy variables. Names under `.test` resolve nowhere, so only the test's own proxy can lead to their servers.

use super::assert_mentions;
use crate::support::{Anvil, Launch, PrivateCa, Provider, Tunnel, Webhook, chain_toml, provider_toml, traffic::read};

/// `user:p@ss`
const CREDENTIALS: &str = "Basic dXNlcjpwQHNz";

fn url_of(proxy: &Tunnel) -> String {
    format!("http://user:p%40ss@{}", proxy.addr)
}

#[tokio::test]
async fn https_and_websocket_go_through_a_tunnel_and_plain_http_is_handed_over() {
    let (anvil, ca) = (Anvil::start().await, PrivateCa::generate());
    let secure = Provider::start_tls("secure", &anvil, &ca);
    let secure_addr = secure.url().trim_start_matches("https://").parse().unwrap();
    for (url, server, variable, request_line) in [
        ("https://node.test/key", secure_addr, "HTTPS_PROXY", "CONNECT node.test:443 "),
        ("ws://node.test:8546", anvil.addr(), "ALL_PROXY", "CONNECT node.test:8546 "),
        ("http://node.test:8545", anvil.addr(), "http_proxy", "POST http://node.test:8545/ "),
    ] {
        let proxy = Tunnel::start(server, None);
        let launch = Launch::config(&chain_toml("", &[provider_toml("far", url, "ca_file = 'ca.pem'")]));
        let gateway = launch.file("ca.pem", ca.pem()).env(variable, &url_of(&proxy)).serve().await;

        assert_eq!(read(&gateway).await, "far");

        assert_mentions(&proxy.heads()[0], &[request_line, CREDENTIALS]);
        assert!(!gateway.logs().contains("p%40ss"));
    }
    assert!(secure.log().iter().all(|call| !call.http.headers.contains_key("proxy-authorization")));
}

#[tokio::test]
async fn an_alert_goes_through_the_proxy_and_loopback_does_not() {
    let (anvil, receiver) = (Anvil::start().await, Webhook::start());
    let proxy = Tunnel::start(receiver.url().trim_start_matches("http://").parse().unwrap(), None);
    let alerts = "alerts.receivers = [{ kind = 'webhook', url = 'http://alerts.test/hook' }]\n";
    let config = format!("{alerts}{}", chain_toml("", &[provider_toml("near", anvil.url(), "")]));
    let launch = Launch::config(&config).env("HTTP_PROXY", &url_of(&proxy));

    launch.run(&["check"]).await.succeeded();
    launch.run(&["alerts", "test"]).await.succeeded();

    let [head] = &proxy.heads()[..] else { panic!("not one request: {:?}", proxy.heads()) };
    assert_mentions(head, &["POST http://alerts.test/hook ", CREDENTIALS]);
    assert_eq!(receiver.alerts("test", "firing").len(), 1);
}
