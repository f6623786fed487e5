//! Under `complete_logs`, a log that a provider leaves out near the head is caught.

use super::*;

const COMPLETE: &str = "complete_logs = true\npoll_interval = '100ms'";

/// Leaves out the last log of each block. Others set its bloom's bits, so only the receipts root misses it.
fn hide_a_log(provider: &Provider) {
    let is_kept = |log: &Value| log["logIndex"] != "0x5";
    provider.inject(lie(move |logs| list(logs).retain(is_kept)).on(LOGS));
    let hide = move |receipt: &mut Value| {
        list(&mut receipt["logs"]).retain(is_kept);
        let mut bloom = alloy::primitives::Bloom::ZERO;
        for log in list(&mut receipt["logs"]) {
            let topics: Vec<B256> = serde_json::from_value(log["topics"].clone()).unwrap();
            bloom.accrue_raw_log(serde_json::from_value(log["address"].clone()).unwrap(), &topics);
        }
        receipt["logsBloom"] = json!(bloom);
    };
    provider.inject(lie(move |receipts| list(receipts).iter_mut().for_each(hide)).on(RECEIPTS));
    provider.inject(lie(hide).on(RECEIPT));
}

#[tokio::test]
async fn a_left_out_log_reaches_queries_subscriptions_and_filters() {
    let (anvil, chatter, _) = busy_chain().await;
    let (gateway, [a, _b]) = gateway_for(&anvil, COMPLETE).await;
    hide_a_log(&a);
    let mut socket = Socket::open(&gateway).await;
    let subscription = socket.subscribe(json!(["logs", {"address": chatter.0}])).await;
    let filter = gateway.call("eth_newFilter", json!([{"address": chatter.0}])).await;

    chatter.busy_block(&anvil).await;

    let mut truth = anvil.call(LOGS, chatter.filter(4, 4)).await;
    for log in list(&mut truth) {
        assert_eq!(socket.event(&subscription).await, *log);
    }
    assert_eq!(gateway.call("eth_getFilterChanges", json!([filter])).await, truth);
    let by_hash = json!([{"blockHash": anvil.block(2).await["hash"], "topics": [B256::ZERO]}]);
    for params in [chatter.filter(1, 4), json!([{"fromBlock": "0x3"}]), json!([{}]), by_hash] {
        assert_eq!(gateway.call(LOGS, params.clone()).await, anvil.call(LOGS, params.clone()).await, "{params}");
    }
    assert!(wrong_answers(&gateway).await > 0.0);
}

#[tokio::test]
async fn with_nobody_to_give_the_whole_list_the_query_fails() {
    let (anvil, chatter, _) = busy_chain().await;
    let (gateway, [only]) = gateway_for(&anvil, COMPLETE).await;
    hide_a_log(&only);
    assert_refused(&gateway.ask(LOGS, chatter.filter(2, 3)).await, "inconsistent");

    only.inject(Fault::error(-32601, "the method eth_getBlockReceipts does not exist").on(RECEIPTS));
    assert_refused(&gateway.ask(LOGS, chatter.filter(2, 3)).await, "logs_unavailable");
}

#[tokio::test]
async fn one_provider_cannot_turn_the_proof_off_while_the_other_is_out() {
    let (anvil, chatter, _) = busy_chain().await;
    let (gateway, [a, b]) = gateway_for(&anvil, COMPLETE).await;
    gateway.call(LOGS, chatter.filter(2, 2)).await;
    b.refuse().await;
    a.inject(
        lie(|receipts| {
            receipts[1]["type"] = json!("0x64");
            list(&mut receipts[2]["logs"]).pop();
        })
        .on(RECEIPTS),
    );

    gateway.ask(RECEIPTS, json!(["0x2"])).await;

    assert_eq!(gateway.ask(LOGS, chatter.filter(3, 3)).await.status, 503);
    assert_eq!(checks(&gateway).await["receipts_root"], "on");
}

#[tokio::test]
async fn a_provider_that_lacks_block_receipts_is_asked_for_each() {
    let (anvil, chatter, _) = busy_chain().await;
    let (gateway, [only]) = gateway_for(&anvil, COMPLETE).await;
    only.inject(Fault::error(-32601, "the method eth_getBlockReceipts does not exist").on(RECEIPTS));

    assert_eq!(gateway.call(LOGS, chatter.filter(2, 3)).await, anvil.call(LOGS, chatter.filter(2, 3)).await);
}

#[tokio::test]
async fn only_the_newest_blocks_cost_receipts_and_each_only_once() {
    let (anvil, chatter, _) = busy_chain().await;
    anvil.mine(60).await;
    chatter.busy_block(&anvil).await;
    let (gateway, [only]) = gateway_for(&anvil, COMPLETE).await;

    for from in 1..4 {
        assert_eq!(
            gateway.call(LOGS, chatter.filter(from, 64)).await,
            anvil.call(LOGS, chatter.filter(from, 64)).await
        );
    }

    assert_eq!((only.count(RECEIPTS), only.count(LOGS), only.count("eth_getBlockByHash")), (1, 3, 32));
}
