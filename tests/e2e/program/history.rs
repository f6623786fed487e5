//! Old blocks and uncommon methods go to the providers that have them.

use serde_json::json;

use crate::support::{Fault, NO_HEDGING, Provider, Stack, hex, quantity, traffic::*};

const TRACE: &str = "trace_block";

/// Makes the provider a full node that has dropped the state of blocks below `oldest`.
fn prune(provider: &Provider, oldest: u64) {
    let pruned = Fault::error(-32000, "missing trie node 0a1b2c (path ) state 0x0a1b2c is not available");
    provider.inject(
        pruned
            .when(move |call| call.method == READ && call.params[1] != "latest" && quantity(&call.params[1]) < oldest),
    );
}

async fn with_primary(settings: &str) -> Stack {
    let stack = Stack::with_primary(NO_HEDGING, settings).await;
    stack.anvil.mine(200).await;
    assert_eq!(stack.gateway.head().await, 200);
    stack
}

#[tokio::test]
async fn what_a_provider_has_pruned_is_learned_from_one_reply() {
    let Stack { gateway, primary, .. } = &with_primary("").await;
    prune(primary, 72);

    for block in [50, 50, 49, 1] {
        assert_eq!(read_at(gateway, &hex(block)).await, "standby");
    }

    assert_eq!(primary.count(READ), 1);
    assert_eq!(read_at(gateway, &hex(190)).await, "primary");
    assert_eq!(read(gateway).await, "primary");
    assert_eq!(gateway.ask("eth_getBlockByNumber", json!(["0x1", false])).await.provider(), Some("primary"));
}

#[tokio::test]
async fn configured_history_spares_a_provider_the_old_blocks() {
    let Stack { gateway, primary, .. } = &with_primary("history = 128").await;

    assert_eq!(read_at(gateway, &hex(50)).await, "standby");
    assert_eq!(read_at(gateway, "earliest").await, "standby");

    assert_eq!(primary.count(READ), 0);
    assert_eq!(read_at(gateway, &hex(100)).await, "primary");
}

#[tokio::test]
async fn when_no_provider_has_a_block_the_caller_gets_a_providers_own_error_every_time() {
    let Stack { gateway, primary, standby, .. } = &with_primary("").await;
    prune(primary, 72);
    prune(standby, 72);

    for _ in 0..5 {
        let response = gateway.ask(READ, Echo::next().params_at("0x1")).await;
        assert_eq!((response.status, response.provider()), (200, Some("primary")), "{response:?}");
        assert!(response.error()["message"].as_str().unwrap().starts_with("missing trie node"));
    }
    assert_eq!(gateway.health().await["status"], "ok");
}

#[tokio::test]
async fn a_method_that_a_provider_lacks_is_learned_from_one_reply() {
    let Stack { gateway, primary, .. } = &with_primary("").await;
    primary.inject(Fault::error(-32601, "the method trace_block does not exist/is not available").on(TRACE));

    for block in 1..5 {
        let response = gateway.ask(TRACE, json!([hex(block)])).await;
        assert_eq!((response.result(), response.provider()), (json!([]), Some("standby")));
    }

    assert_eq!(primary.count(TRACE), 1);
    assert_eq!(read(gateway).await, "primary");
}

#[tokio::test]
async fn one_unknown_method_does_not_stand_for_the_others() {
    let Stack { gateway, primary, .. } = &with_primary("").await;
    primary.inject(Fault::Result(json!(7)).on("vendor_known"));

    assert_eq!(gateway.ask("vendor_unknown", json!([])).await.error()["code"], -32601);

    assert_eq!(gateway.call("vendor_known", json!([])).await, 7);
}

#[tokio::test]
async fn configured_methods_are_never_asked_of_a_provider() {
    let Stack { gateway, primary, .. } = &with_primary("unsupported_methods = ['trace_*']").await;

    assert_eq!(gateway.ask(TRACE, json!(["0x1"])).await.provider(), Some("standby"));

    assert_eq!(primary.count(TRACE), 0);
}
