//! What providers are asked for, by the same clients directly and through the gateway. See docs/benchmarks.md.

mod idle;
mod indexer;
mod payments;
#[path = "../../src/store/testing/postgres.rs"]
mod postgres;
#[path = "../../tests/e2e/support/mod.rs"]
pub mod support;
mod visitors;

use std::collections::BTreeMap;

use self::support::{Gateway, Provider, Rpc, chain_of, eventually};

/// Calls by method.
struct Bill(BTreeMap<String, u64>);

/// Alchemy's compute units for the methods that these workloads use.
fn price(method: &str) -> u64 {
    match method {
        "eth_chainId" | "net_version" => 0,
        "eth_blockNumber" | "eth_maxPriorityFeePerGas" | "eth_uninstallFilter" => 10,
        "eth_call" => 26,
        "eth_sendRawTransaction" => 40,
        "eth_getLogs" | "eth_getFilterLogs" => 60,
        _ => 20,
    }
}

impl Bill {
    /// What these providers have been asked since their last bill, polls included.
    fn take(providers: &[Provider]) -> Self {
        let mut calls = BTreeMap::new();
        for provider in providers {
            provider.log().into_iter().for_each(|call| *calls.entry(call.method).or_default() += 1);
            provider.clear_log();
        }
        Self(calls)
    }

    fn calls(&self) -> u64 {
        self.0.values().sum()
    }

    fn units(&self) -> u64 {
        self.0.iter().map(|(method, calls)| price(method) * calls).sum()
    }

    /// Prints a row of the table, and returns the share of the direct units that this bill has.
    fn report(&self, workload: &str, direct: &Self) -> f64 {
        let share = self.units() as f64 / direct.units() as f64;
        let figures = [direct.calls(), direct.units(), self.calls(), self.units()].map(|figure| figure.to_string());
        println!("| {workload} | {} | {share:.3}x |", figures.join(" | "));
        eprintln!("  direct: {:?}\n  through the gateway: {:?}", direct.0, self.0);
        share
    }
}

/// A gateway with two providers in front of the node. `root` and `chain` are its settings.
async fn gateway_for(node: &Rpc, root: &str, chain: &str) -> (Gateway, [Provider; 2]) {
    let providers = ["primary", "standby"].map(|name| Provider::start(name, node));
    let gateway = Gateway::start(&format!("{root}\n{}", chain_of(chain, &providers))).await;
    until_started(&gateway).await;
    (gateway, providers)
}

async fn until_started(gateway: &Gateway) {
    eventually("the gateway is ready", async || gateway.health().await["status"] == "ok").await;
}
