//! Connections to a provider come and go without failing calls or counting against it.

use std::collections::HashSet;

use futures_util::future::join_all;
use rlimit::{Resource, prlimit};
use serde_json::json;

use super::PATIENT;
use crate::support::{
    Account, Anvil, Fault, Gate, Gateway, Launch, PrivateCa, Provider, SEND, chain_toml, eventually, hex, traffic::*,
};

/// So that no poll meets a connection first.
const NO_POLLS: &str = "poll_interval = '1h'\nstandby_poll_interval = '1h'";

async fn with_eight_connections(anvil: &Anvil) -> (Gateway, Provider) {
    let (provider, gate) = (Provider::start("only", anvil), Gate::default());
    let gateway = Gateway::start(&chain_toml(NO_POLLS, &[provider.toml(PATIENT)])).await;
    gateway.wait_for_state("only", "healthy").await;
    provider.inject(Fault::Hold(gate.clone()).on(READ));
    let all_open = async {
        provider.wait_for(READ, 8).await;
        gate.open();
    };
    tokio::join!(read_many(&gateway, 8, 1), all_open);
    (gateway, provider)
}

async fn over_http2(anvil: &Anvil) -> (Gateway, Provider) {
    let ca = PrivateCa::generate();
    let provider = Provider::start_tls("only", anvil, &ca);
    let config = chain_toml("", &[provider.toml(&format!("ca_file = 'ca.pem'\n{PATIENT}"))]);
    let gateway = Launch::config(&config).file("ca.pem", ca.pem()).serve().await;
    read(&gateway).await;
    (gateway, provider)
}

/// Closes the provider's connections, and returns once the gateway can have noticed.
async fn restart(provider: &Provider, gateway: &Gateway) {
    provider.refuse().await;
    provider.recover();
    gateway.health().await;
}

fn connections(provider: &Provider) -> HashSet<usize> {
    provider.calls(READ).iter().map(|call| call.connection).collect()
}

#[tokio::test]
async fn connections_that_were_closed_while_idle_cost_no_failure() {
    let anvil = Anvil::start().await;
    let (gateway, provider) = with_eight_connections(&anvil).await;
    restart(&provider, &gateway).await;

    let transaction = Account::dev(0).transfer(0);
    assert_eq!(gateway.send(&transaction).await.result(), transaction.hash.to_string());

    assert_eq!((provider.count(SEND), &gateway.provider("only").await["failures"]), (1, &0.into()));
}

#[tokio::test]
async fn connections_that_died_without_a_word_cost_one_failure_and_no_call() {
    let anvil = Anvil::start().await;
    let (gateway, provider) = with_eight_connections(&anvil).await;
    let old = connections(&provider);
    provider.inject(Fault::DropBeforeDelivery.when(move |call| old.contains(&call.connection)));

    read_many(&gateway, 1, 8).await;

    assert_eq!(gateway.provider("only").await["failures"], 1);
}

#[tokio::test]
async fn http2_is_opened_again_after_a_restart() {
    let anvil = Anvil::start().await;
    let (gateway, provider) = over_http2(&anvil).await;

    restart(&provider, &gateway).await;
    eventually("the provider serves again", async || try_read(&gateway).await.status == 200).await;
    provider.clear_log();
    read_many(&gateway, 8, 2).await;

    assert_eq!(connections(&provider).len(), 1);
}

#[tokio::test]
async fn a_provider_that_keeps_retiring_its_http2_connection_fails_no_read() {
    let anvil = Anvil::start().await;
    let (gateway, provider) = over_http2(&anvil).await;
    provider.retire_connections_after(20);

    read_many(&gateway, 16, 50).await;

    assert!(connections(&provider).len() > 5);
    assert_eq!(gateway.provider("only").await["failures"], 0);
}

#[tokio::test]
async fn calls_past_a_providers_limit_on_streams_get_another_connection() {
    let anvil = Anvil::start().await;
    let ((gateway, provider), gate) = (over_http2(&anvil).await, Gate::default());
    provider.inject(Fault::Hold(gate.clone()).on("eth_getLogs"));
    let query =
        |index: u64| gateway.call("eth_getLogs", json!([{"topics": [format!("{index:#066x}")], "toBlock": hex(0)}]));

    tokio::join!(join_all((0..120).map(query)), async {
        provider.wait_for("eth_getLogs", 120).await;
        read_many(&gateway, 10, 13).await;
        gate.open();
    });

    let used: HashSet<_> = provider.calls("eth_getLogs").iter().map(|call| call.connection).collect();
    assert_eq!((used.len(), &gateway.provider("only").await["failures"]), (2, &json!(0)));
}

#[tokio::test]
async fn an_http2_connection_that_goes_silent_is_replaced_and_fails_no_read() {
    let anvil = Anvil::start().await;
    let (gateway, provider) = over_http2(&anvil).await;

    provider.silence_open_connections();
    read_many(&gateway, 8, 2).await;

    assert_eq!((connections(&provider).len(), &gateway.provider("only").await["failures"]), (2, &json!(0)));
}

#[tokio::test]
async fn a_gateway_without_file_descriptors_says_so_and_blames_nobody() {
    let anvil = Anvil::start().await;
    let (gateway, provider) = with_eight_connections(&anvil).await;
    restart(&provider, &gateway).await;
    let (pid, hard) = (gateway.pid().await.cast_signed(), Resource::NOFILE.get_hard().unwrap());

    prlimit(pid, Resource::NOFILE, Some((0, hard)), None).unwrap();
    for _ in 0..5 {
        assert_eq!(try_read(&gateway).await.error()["data"]["reason"], "open_files");
    }
    prlimit(pid, Resource::NOFILE, Some((hard, hard)), None).unwrap();

    read(&gateway).await;
    assert_eq!(gateway.provider("only").await["failures"], 0);
}
