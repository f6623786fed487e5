//! Accounts, clients' shares, and the calls that the gateway spares its providers.

mod accounts;
mod clients;
mod disk;
mod idle;
mod intervals;
mod max_age;
mod routing;

use serde_json::{Value, json};

use crate::support::{traffic::*, *};

const LOGS: &str = "eth_getLogs";

/// Polls spend too, so there is just the first.
const RARE_POLLS: &str = "hedging = false\npoll_interval = '1h'\nstandby_poll_interval = '1h'";

/// A client whose key is [`key_of`] its name.
fn client_toml(name: &str, settings: &str) -> String {
    format!("[[access.keys]]\nname = '{name}'\nkey = '{}'\n{settings}\n", key_of(name))
}

fn key_of(client: &str) -> String {
    format!("{client}-0123456789abcdef")
}

fn as_client(gateway: &Gateway, client: &str) -> Rpc {
    gateway.at(&format!("/{}", key_of(client)))
}

/// Waits until every provider of every chain has been heard from.
async fn started(launch: Launch) -> Gateway {
    let gateway = launch.serve().await;
    until_healthy(&gateway).await;
    gateway
}

async fn until_healthy(gateway: &Gateway) {
    eventually("every provider's head is known", async || {
        providers(gateway).await.iter().all(|provider| provider["state"] == "healthy" && !provider["head"].is_null())
    })
    .await;
}

async fn providers(gateway: &Gateway) -> Vec<Value> {
    let health = gateway.health().await;
    health["chains"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|chain| chain["providers"].as_array().unwrap().clone())
        .collect()
}

async fn bill(gateway: &Gateway) -> Value {
    gateway.admin.get("/spending").await.json()
}

/// The line of the bill's list `by` that has this name.
async fn billed(gateway: &Gateway, by: &str, name: &str) -> Value {
    bill(gateway).await[by].as_array().unwrap().iter().find(|line| line["name"] == name).cloned().unwrap_or_default()
}

/// A chain with a log in each of the blocks 2 to 21, all of them final.
async fn chain_with_final_logs(first_value: u64) -> (Anvil, Emitter) {
    let anvil = Anvil::start().await;
    let emitter = Emitter::deploy(&anvil).await;
    for value in first_value..first_value + 20 {
        emitter.emit(&anvil, value).await;
    }
    anvil.mine(100).await;
    (anvil, emitter)
}

fn query(emitter: Emitter, from: u64, to: u64) -> Value {
    json!([{"address": emitter.address, "fromBlock": hex(from), "toBlock": hex(to)}])
}

/// Asks until the cache answers.
async fn until_cached(gateway: &Rpc, method: &str, params: &Value) -> Value {
    eventually("it is cached", async || {
        let response = gateway.ask_with(&[("x-backstop-explain", "1")], method, params.clone()).await;
        (response.header("x-backstop-route") == Some("cache")).then(|| response.result())
    })
    .await
}

/// The ranges that these providers have been asked for since the last look.
fn take_ranges(providers: &[&Provider]) -> Vec<(u64, Option<u64>)> {
    let range = |call: Call| (quantity(&call.params[0]["fromBlock"]), call.params[0].get("toBlock").map(quantity));
    let mut ranges: Vec<_> = providers.iter().flat_map(|provider| provider.calls(LOGS)).map(range).collect();
    providers.iter().for_each(|provider| provider.clear_log());
    ranges.sort_unstable();
    ranges
}
