//! How calls travel to a provider.

use std::collections::HashSet;

use http::Version;
use tokio::net::{TcpSocket, TcpStream};

use super::assert_mentions;
use crate::support::{
    Anvil, Fault, Gateway, Launch, Lone, NO_HEDGING, PrivateCa, Provider, chain_toml, eventually, provider_toml,
    traffic::*,
};

#[tokio::test]
async fn https_with_a_private_ca_uses_http2_on_one_connection() {
    let (anvil, ca) = (Anvil::start().await, PrivateCa::generate());
    let provider = Provider::start_tls("secure", &anvil, &ca);
    let config = chain_toml("", &[provider.toml("ca_file = 'ca.pem'")]);
    let gateway = Launch::config(&config).file("ca.pem", ca.pem().replace('\n', "\r\n")).serve().await;
    read(&gateway).await;

    read_many(&gateway, 8, 2).await;
    read_batch(&gateway, 3).await;

    let calls = provider.calls(READ);
    assert!(calls.iter().all(|call| call.http.version == Version::HTTP_2));
    assert_eq!(calls.iter().map(|call| call.connection).collect::<HashSet<_>>().len(), 1);
}

#[tokio::test]
async fn a_certificate_from_another_ca_gets_no_call() {
    let anvil = Anvil::start().await;
    let ca = PrivateCa::generate();
    let [public, other] = ["public", "other"].map(|name| Provider::start_tls(name, &anvil, &ca));
    let config = chain_toml("", &[public.toml(""), other.toml("ca_file = 'ca.pem'")]);
    let gateway = Launch::config(&config).file("ca.pem", PrivateCa::generate().pem()).serve().await;

    assert_eq!(try_read(&gateway).await.status, 503);

    for provider in [public, other] {
        let health = async || gateway.provider(provider.name()).await["last_error"].as_str().map(str::to_owned);
        assert_mentions(&eventually("the error is shown", health).await, &["certificate"]);
        assert!(provider.log().is_empty());
    }
}

#[tokio::test]
async fn plain_http_keeps_its_connection_alive() {
    let Lone { gateway, provider, .. } = &Lone::start("", "").await;

    read_many(gateway, 1, 30).await;

    // A poll can be using the connection when a call needs one.
    let connections: HashSet<_> = provider.calls(READ).iter().map(|call| call.connection).collect();
    assert!(connections.len() <= 4, "{connections:?}");
}

#[tokio::test]
async fn gzip_is_asked_for_and_unpacked() {
    let Lone { gateway, provider, .. } = &Lone::start("", "").await;
    provider.inject(Fault::Gzip);

    read(gateway).await;
    read_batch(gateway, 3).await;

    assert_eq!(provider.calls(READ)[0].http.headers["accept-encoding"], "gzip");
}

#[tokio::test]
async fn configured_headers_reach_the_provider_and_a_callers_do_not() {
    let Lone { gateway, provider, .. } = &Lone::start("", "headers = { Authorization = 'Bearer k3y' }").await;

    let own = [("authorization", "Bearer caller"), ("cookie", "session=1")];
    gateway.ask_with(&own, READ, Echo::next().params()).await.result();

    for call in provider.log() {
        assert_eq!(call.http.headers.get_all("authorization").iter().collect::<Vec<_>>(), ["Bearer k3y"]);
        assert!(!call.http.headers.contains_key("cookie"));
    }
}

#[tokio::test]
async fn credentials_in_the_url_become_basic_authorization() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("node", &anvil);
    for (credentials, header) in [("user:p%40ss", "Basic dXNlcjpwQHNz"), (":secret", "Basic OnNlY3JldA==")] {
        provider.clear_log();
        let url = provider.url().replace("://", &format!("://{credentials}@"));

        Launch::urls(&[&url]).run(&["check"]).await.succeeded();

        let http = &provider.log()[0].http;
        assert_eq!(http.headers["authorization"], header);
        assert_eq!(format!("http://{}", http.headers["host"].to_str().unwrap()), provider.url());
    }
}

#[tokio::test]
async fn a_connection_that_never_opens_costs_only_the_connect_timeout() {
    // Linux ignores new connections to a listener whose backlog is full.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let _backlog = TcpStream::connect(address).await.unwrap();
    let anvil = Anvil::start().await;
    let standby = Provider::start("standby", &anvil);
    let deaf = provider_toml("deaf", &format!("http://{address}"), "connect_timeout = '200ms'\ntimeout = '10m'");
    let gateway = Gateway::start(&chain_toml(NO_HEDGING, &[deaf, standby.toml("")])).await;

    assert_eq!(read(&gateway).await, "standby");

    let error = async || gateway.provider("deaf").await["last_error"].as_str().map(str::to_owned);
    assert_mentions(&eventually("the error is shown", error).await, &["connect"]);
}
