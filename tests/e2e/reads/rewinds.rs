//! The floor comes down when the chain does, and no single provider can push it out of reach.

use serde_json::json;

use super::FAST_POLLS;
use crate::support::{Anvil, Emitter, Fault, Gateway, NO_HEDGING, Provider, Stack, eventually, hex, traffic::*};

/// Waits until the gateway shows anvil's head as fresh, then checks that all its blocks are anvil's.
async fn assert_follows(gateway: &Gateway, anvil: &Anvil) {
    let head = anvil.head().await;
    let latest = anvil.block(head).await;
    eventually("the gateway shows the true head as fresh", async || {
        let response = gateway.ask("eth_getBlockByNumber", json!(["latest", false])).await;
        let fresh = response.header("x-backstop-stale").is_none();
        if fresh && response.result() == latest { Ok(()) } else { Err(response) }
    })
    .await;
    assert_eq!(gateway.head().await, head);
    assert_same_history(gateway, anvil, head + 5).await;
    assert_eq!(try_read(gateway).await.header("x-backstop-stale"), None);
}

async fn assert_same_history(gateway: &Gateway, anvil: &Anvil, up_to: u64) {
    for number in 0..=up_to {
        assert_eq!(
            gateway.call("eth_getBlockByNumber", json!([hex(number), false])).await,
            anvil.block(number).await,
            "block {number}"
        );
    }
    let filter = json!([{"fromBlock": "0x0", "toBlock": hex(anvil.head().await)}]);
    assert_eq!(gateway.call("eth_getLogs", filter.clone()).await, anvil.call("eth_getLogs", filter).await);
}

#[tokio::test]
async fn after_a_reorg_only_the_new_fork_is_served() {
    let Stack { gateway, anvil, .. } = &Stack::start("").await;
    let emitter = Emitter::deploy(anvil).await;
    anvil.mine(5).await;
    let hash = json!([emitter.emit(anvil, 1).await["transactionHash"]]);
    anvil.mine(2).await;
    assert_follows(gateway, anvil).await;
    assert_eq!(gateway.call("eth_getTransactionReceipt", hash.clone()).await["blockNumber"], "0x7");

    anvil.reorg(3).await;

    assert_same_history(gateway, anvil, 9).await;
    assert_eq!(
        gateway.call("eth_getTransactionReceipt", hash.clone()).await,
        anvil.call("eth_getTransactionReceipt", hash).await
    );
    assert_follows(gateway, anvil).await;
}

#[tokio::test]
async fn a_reorg_to_a_shorter_chain_lowers_the_floor() {
    let Stack { gateway, anvil, .. } = &Stack::start("").await;
    anvil.mine(10).await;
    assert_follows(gateway, anvil).await;

    anvil.call("anvil_rollback", json!([2])).await;

    assert_follows(gateway, anvil).await;
}

#[tokio::test]
async fn a_reset_development_chain_is_served_from_its_new_start() {
    let Stack { gateway, anvil, .. } = &Stack::start("").await;
    let emitter = Emitter::deploy(anvil).await;
    emitter.emit(anvil, 1).await;
    // Deep enough for the first blocks to be finalized, and so cached.
    anvil.mine(150).await;
    assert_follows(gateway, anvil).await;

    anvil.call("anvil_reset", json!([])).await;
    assert_eq!(anvil.mine(3).await, 3);

    assert_follows(gateway, anvil).await;
    read_until_served_by(gateway, "primary").await;
}

async fn a_false_head_benches_nobody_else(roles: impl Fn(&Stack) -> (&Provider, &Provider)) {
    let stack = &Stack::start(&format!("{NO_HEDGING}\n{FAST_POLLS}")).await;
    let (Stack { gateway, anvil, .. }, (liar, honest)) = (stack, roles(stack));
    anvil.mine(10).await;
    assert_follows(gateway, anvil).await;

    liar.false_head(1_000_000_000);
    liar.clear_log();
    eventually("the gateway has heard the false head", async || {
        gateway.head().await;
        liar.log().len() >= 5
    })
    .await;

    assert_follows(gateway, anvil).await;
    assert_eq!(gateway.provider(honest.name()).await["state"], "healthy");
    liar.refuse().await;
    let response = try_read(gateway).await;
    assert_eq!((response.provider(), response.header("x-backstop-stale")), (Some(honest.name()), None));
    liar.recover();
    gateway.wait_for_state(liar.name(), "healthy").await;
}

#[tokio::test]
async fn a_standby_with_a_false_head_does_not_bench_the_primary() {
    a_false_head_benches_nobody_else(|stack| (&stack.standby, &stack.primary)).await;
}

#[tokio::test]
async fn a_primary_with_a_false_head_does_not_bench_the_standby() {
    a_false_head_benches_nobody_else(|stack| (&stack.primary, &stack.standby)).await;
}

#[tokio::test]
async fn a_read_of_the_latest_block_rides_out_the_moment_when_no_provider_has_one() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(NO_HEDGING).await;
    for provider in [primary, standby] {
        provider.inject(Fault::error(-32000, "header not found").on(READ).times(2));
    }

    assert_eq!(read(gateway).await, "primary");
}
