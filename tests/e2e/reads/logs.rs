//! `eth_getLogs` past a provider's cap is split. The caller gets all of it or an error.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::{Anvil, Call, Emitter, Fault, Gate, Gateway, NO_HEDGING, Stack, eventually, hex, quantity};

const LOGS: &str = "eth_getLogs";

/// Mines `blocks` blocks with an event in each of `events`, and returns the filter for all of them.
async fn mine_events(anvil: &Anvil, gateway: &Gateway, events: &[u64], blocks: u64) -> Value {
    let emitter = Emitter::deploy(anvil).await;
    for &block in events {
        anvil.mine(block - 1 - anvil.head().await).await;
        assert_eq!(emitter.emit(anvil, block).await["blockNumber"], hex(block));
    }
    anvil.mine(blocks - anvil.head().await).await;
    // A primary that was last seen behind would be passed over, and never state its cap.
    eventually("the primary is known to have them", async || {
        gateway.provider("primary").await["head"] == gateway.head().await && gateway.head().await == blocks
    })
    .await;
    json!([{"address": emitter.address, "topics": [Emitter::topic()], "fromBlock": "0x1", "toBlock": hex(blocks)}])
}

fn span(call: &Call) -> u64 {
    quantity(&call.params[0]["toBlock"]) - quantity(&call.params[0]["fromBlock"]) + 1
}

fn covers(call: &Call, block: u64) -> bool {
    call.method == LOGS
        && (quantity(&call.params[0]["fromBlock"])..=quantity(&call.params[0]["toBlock"])).contains(&block)
}

#[tokio::test]
async fn logs_over_5000_blocks_through_capped_and_throttling_providers_equal_the_nodes() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(NO_HEDGING).await;
    let events = [2, 10, 11, 12, 500, 501, 1000, 1001, 2345, 4500, 4501, 4999, 5000];
    let filter = mine_events(anvil, gateway, &events, 5000).await;
    primary.cap_logs(10);
    standby.cap_logs(500);
    let pieces = AtomicUsize::new(0);
    primary.inject(
        Fault::throttle(None).when(move |call| call.method == LOGS && pieces.fetch_add(1, Ordering::Relaxed) >= 5),
    );

    let logs = gateway.call(LOGS, filter.clone()).await;

    assert_eq!(logs, anvil.call(LOGS, filter).await);
    assert_eq!(logs.as_array().unwrap().len(), events.len());
    assert!(primary.count(LOGS) > 5 && standby.count(LOGS) > 0, "both providers took part");
}

#[tokio::test]
async fn a_stated_cap_is_used_and_remembered() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(NO_HEDGING).await;
    let mut filter = mine_events(anvil, gateway, &[2, 50, 100], 100).await;
    primary.cap_logs(10);
    standby.cap_logs(10);
    assert_eq!(gateway.call(LOGS, filter.clone()).await, anvil.call(LOGS, filter.clone()).await);
    primary.clear_log();
    filter[0]["topics"] = json!([]);
    filter[0]["toBlock"] = "latest".into();

    assert_eq!(gateway.call(LOGS, filter.clone()).await, anvil.call(LOGS, filter).await);

    assert_eq!(primary.calls(LOGS).iter().map(span).collect::<Vec<_>>(), [10; 10]);
    assert_eq!(gateway.provider("primary").await["state"], "healthy");
}

#[tokio::test]
async fn a_cap_on_results_is_met_by_narrowing_the_range() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(NO_HEDGING).await;
    let filter = mine_events(anvil, gateway, &[2, 3, 4, 5, 6, 30, 31, 32, 60], 60).await;
    for provider in [primary, standby] {
        provider.inject(
            Fault::rewrite(|call, reply| {
                if reply["result"].as_array().is_some_and(|logs| logs.len() > 2) {
                    let error = json!({"code": -32005, "message": "query returned more than 2 results"});
                    *reply = json!({"jsonrpc": "2.0", "id": call.id, "error": error});
                }
            })
            .on(LOGS),
        );
    }

    assert_eq!(gateway.call(LOGS, filter.clone()).await, anvil.call(LOGS, filter).await);
}

#[tokio::test]
async fn a_piece_that_fails_on_one_provider_moves_alone_and_on_all_fails_the_call() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(NO_HEDGING).await;
    let mut filter = mine_events(anvil, gateway, &[2, 55, 100], 100).await;
    primary.cap_logs(10);
    standby.cap_logs(10);
    let fail_one_piece = || Fault::unavailable().when(|call| covers(call, 55) && span(call) <= 10);

    primary.inject(fail_one_piece());
    assert_eq!(gateway.call(LOGS, filter.clone()).await, anvil.call(LOGS, filter.clone()).await);
    assert!(standby.calls(LOGS).iter().all(|call| covers(call, 55)));

    standby.inject(fail_one_piece());
    filter[0]["topics"] = json!([]);
    assert_eq!(gateway.ask(LOGS, filter).await.error()["code"], -32002);
}

#[tokio::test]
async fn pieces_that_put_one_block_at_two_heights_are_fetched_from_another_provider_or_refused() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(NO_HEDGING).await;
    let mut filter = mine_events(anvil, gateway, &[2, 55], 100).await;
    let truth = anvil.call(LOGS, filter.clone()).await;
    primary.cap_logs(10);
    standby.cap_logs(10);
    let repeat_a_hash = || {
        let earlier = truth[0]["blockHash"].clone();
        Fault::rewrite(move |_, reply| reply["result"][0]["blockHash"] = earlier.clone())
            .when(|call| covers(call, 55) && span(call) <= 10)
    };

    primary.inject(repeat_a_hash());
    assert_eq!(gateway.call(LOGS, filter.clone()).await, truth);

    standby.inject(repeat_a_hash());
    filter[0]["topics"] = json!([]);
    assert_eq!(gateway.ask(LOGS, filter).await.error()["data"]["reason"], "inconsistent");
}

#[tokio::test]
async fn pieces_from_both_sides_of_a_reorg_are_never_merged() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start_with("", NO_HEDGING, "heavy_timeout = '1m'").await;
    let filter = mine_events(anvil, gateway, &[15, 25], 30).await;
    let old_fork = anvil.call(LOGS, filter.clone()).await;
    let (late_piece, early_piece_read) = (Gate::default(), Gate::default());
    let signal = early_piece_read.clone();
    primary.cap_logs(10);
    standby.cap_logs(10);
    primary.inject(Fault::rewrite(move |_, _| signal.open()).when(|call| covers(call, 15) && span(call) <= 10));
    primary.inject(Fault::Hold(late_piece.clone()).when(|call| covers(call, 25) && span(call) <= 10));

    let (response, ()) = tokio::join!(gateway.ask(LOGS, filter.clone()), async {
        early_piece_read.opened().await;
        anvil.reorg(20).await;
        late_piece.open();
    });

    let new_fork = anvil.call(LOGS, filter).await;
    assert_ne!(old_fork, new_fork);
    let reply = response.json();
    assert!(reply["error"].is_object() || reply["result"] == old_fork || reply["result"] == new_fork, "{reply}");
}

#[tokio::test]
async fn a_range_that_needs_too_many_pieces_is_refused_naming_the_limit() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(&format!("{NO_HEDGING}\nmax_log_pieces = 7")).await;
    let filter = mine_events(anvil, gateway, &[2], 100).await;
    primary.cap_logs(10);
    standby.cap_logs(10);

    let error = gateway.ask(LOGS, filter).await.error();

    assert!(error["message"].as_str().unwrap().contains('7'), "{error}");
    assert!(primary.count(LOGS) + standby.count(LOGS) <= 9);
}

#[tokio::test]
async fn a_range_too_wide_for_the_primarys_cap_goes_to_a_provider_with_a_larger_one() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(&format!("{NO_HEDGING}\nmax_log_pieces = 7")).await;
    let filter = mine_events(anvil, gateway, &[2, 100], 100).await;
    primary.cap_logs(10);
    standby.cap_logs(25);

    assert_eq!(gateway.call(LOGS, filter.clone()).await, anvil.call(LOGS, filter).await);
}

#[tokio::test]
async fn a_split_query_is_not_cut_short_to_the_head_of_a_standby_that_is_behind() {
    let settings = format!("{NO_HEDGING}\nstale_wait = '200ms'\nbreaker.cooldown = '10m'");
    let Stack { gateway, primary, standby, anvil } = &Stack::start_with("", &settings, "max_log_range = 5").await;
    standby.freeze(13);
    let mut filter = mine_events(anvil, gateway, &(2..=15).collect::<Vec<_>>(), 15).await;
    primary.refuse().await;
    eventually("the primary is down", async || {
        gateway.head().await;
        gateway.provider("primary").await["state"] == "down"
    })
    .await;

    assert_eq!(gateway.ask(LOGS, filter.clone()).await.status, 503);
    filter[0]["toBlock"] = "latest".into();
    let open_ended = gateway.ask(LOGS, filter.clone()).await;
    assert_eq!(
        (open_ended.result().as_array().unwrap().len(), open_ended.header("x-backstop-stale")),
        (12, Some("true"))
    );

    standby.recover();
    filter[0]["toBlock"] = hex(15).into();
    let logs = eventually("the standby has them", async || {
        gateway.ask(LOGS, filter.clone()).await.json().get("result").cloned()
    })
    .await;
    assert_eq!(logs.as_array().unwrap().len(), 14);
}
