//! A provider's URL hides several nodes, some blocks apart, as hosted ones do.

use serde_json::json;

use super::FAST_POLLS;
use crate::support::{Account, Anvil, Emitter, Gateway, Provider, chain_toml, eventually, hex, quantity};

/// Each round mines a block with a log, has the gateway show it, and reads what depends on it.
async fn assert_never_behind_what_was_shown(gateway: &Gateway, anvil: &Anvil, emitter: Emitter) {
    for _ in 0..8 {
        let sender = emitter.emit(anvil, 1).await["from"].take();
        let shown = anvil.head().await;
        gateway.wait_for_head(shown).await;

        let logs = |from, to| json!([{"fromBlock": hex(from), "toBlock": to}]);
        for (method, params) in [
            ("eth_getTransactionCount", json!([sender, "latest"])),
            ("eth_getBalance", json!([sender, "latest"])),
            ("eth_getLogs", logs(shown, hex(shown))),
            ("eth_getLogs", logs(1, hex(shown))),
            ("eth_getLogs", logs(shown - 2, "latest".into())),
            ("eth_getBlockByNumber", json!([hex(shown), false])),
            ("eth_getBlockByNumber", json!(["latest", false])),
            ("eth_getBlockTransactionCountByNumber", json!(["latest"])),
        ] {
            let response = gateway.ask(method, params.clone()).await;
            assert_eq!(response.result(), anvil.call(method, params.clone()).await, "{method} {params}");
            assert_eq!(response.header("x-backstop-stale"), None, "{method} {params}");
        }
    }
}

async fn start(chain: &str, settings: &str) -> (Gateway, Provider, Anvil, Emitter) {
    let anvil = Anvil::start().await;
    let (provider, emitter) = (Provider::start("hosted", &anvil), Emitter::deploy(&anvil).await);
    anvil.mine(12).await;
    provider.hide_nodes(4);
    let gateway =
        Gateway::start(&chain_toml(&format!("stale_wait = '20s'\n{chain}"), &[provider.toml(settings)])).await;
    (gateway, provider, anvil, emitter)
}

#[tokio::test]
async fn a_provider_that_is_said_to_be_balanced_never_answers_from_a_node_that_is_behind() {
    let (gateway, _provider, anvil, emitter) = start("", "balanced = true").await;

    assert_never_behind_what_was_shown(&gateway, &anvil, emitter).await;
}

#[tokio::test]
async fn a_provider_whose_head_has_gone_back_is_treated_as_balanced() {
    let (gateway, provider, anvil, emitter) = start(FAST_POLLS, "").await;
    eventually("polls have met every node", async || provider.count("eth_getBlockByNumber") >= 12).await;

    assert_never_behind_what_was_shown(&gateway, &anvil, emitter).await;

    assert_eq!(gateway.provider("hosted").await["balanced"], true);
}

#[tokio::test]
async fn far_from_the_head_a_balanced_provider_gets_calls_as_they_were_written() {
    let (gateway, provider, anvil, _) = start(FAST_POLLS, "balanced = true").await;
    let shown = gateway.head().await;
    let head = anvil.mine(40).await;
    eventually("the head is polled", async || gateway.provider("hosted").await["head"] == head).await;
    let filter = json!([{"fromBlock": "0x1", "toBlock": hex(shown)}]);

    gateway.call("eth_getLogs", filter.clone()).await;
    let balance = gateway.call("eth_getBalance", json!([Account::RECIPIENT, "latest"])).await;

    assert_eq!(quantity(&balance), 0);
    assert_eq!(provider.calls("eth_getBalance")[0].params[1], "latest");
    assert_eq!(provider.calls("eth_getLogs").into_iter().map(|call| call.params).collect::<Vec<_>>(), [filter]);
}
