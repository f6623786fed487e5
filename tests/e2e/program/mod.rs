//! The program as its operator meets it: commands, config, limits, logs and metrics.

mod bulkheads;
mod chains;
mod check;
mod commands;
mod config_errors;
mod config_files;
mod history;
mod limits;
mod secrets;
mod shutdown;
mod slow_clients;
mod spending;
mod telemetry;
mod transport;

use crate::support::{Anvil, Gateway, Provider, chain_toml};

/// For tests that count calls, which a hedge on a busy machine would add to.
const NO_HEDGING: &str = "hedging = false";

/// For tests that hold a call for as long as they need to.
const PATIENT: &str = "timeout = '1m'";

/// A gateway with one provider, named `only`, so that nothing can fail over.
struct Lone {
    gateway: Gateway,
    provider: Provider,
    _anvil: Anvil,
}

impl Lone {
    /// `root` goes at the top of the config, and `settings` into the provider.
    async fn start(root: &str, settings: &str) -> Self {
        let anvil = Anvil::start().await;
        let provider = Provider::start("only", &anvil);
        let gateway = Gateway::start(&format!("{root}\n{}", chain_toml("", &[provider.toml(settings)]))).await;
        gateway.wait_for_state("only", "healthy").await;
        Self { gateway, provider, _anvil: anvil }
    }
}

#[track_caller]
fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "expected {word:?} in: {text}");
    }
}
