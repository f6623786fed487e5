//! Time does not run backwards, and a provider that lacks a block does not answer for it.

use serde_json::{Value, json};

use super::FAST_POLLS;
use crate::support::{Account, Emitter, Fault, NO_HEDGING, Stack, Webhook, eventually, hex, quantity, traffic::*};

#[tokio::test]
async fn a_caller_never_sees_less_than_n_while_the_standby_catches_up() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(&format!("{NO_HEDGING}\nstale_wait = '20s'")).await;
    standby.freeze(8);
    anvil.mine(9).await;
    let payment = Account::dev(0).transfer(0);
    anvil.send(&payment).await.result();
    anvil.receipt(&payment).await;
    gateway.wait_for_head(10).await;
    primary.refuse().await;
    standby.clear_log();

    let (head, block, balance, ()) = tokio::join!(
        gateway.head(),
        gateway.call("eth_getBlockByNumber", json!(["latest", false])),
        gateway.call("eth_getBalance", json!([Account::RECIPIENT, "latest"])),
        async {
            eventually("the gateway finds the standby behind", async || standby.log().len() >= 2).await;
            standby.recover();
        }
    );

    assert_eq!((head, quantity(&block["number"]), balance), (10, 10, json!("0x1")));
}

#[tokio::test]
async fn when_no_provider_catches_up_the_freshest_answer_is_marked_stale() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(NO_HEDGING).await;
    standby.freeze(8);
    anvil.mine(10).await;
    gateway.wait_for_head(10).await;
    assert_eq!(try_read(gateway).await.header("x-backstop-stale"), None);
    primary.refuse().await;

    let response = gateway.ask("eth_getBlockByNumber", json!(["latest", false])).await;

    assert_eq!(response.result()["number"], "0x8");
    assert!(response.header("x-backstop-stale").is_some(), "{response:?}");
    standby.recover();
    eventually("replies are fresh again", async || try_read(gateway).await.header("x-backstop-stale").is_none()).await;
}

#[tokio::test]
async fn a_block_a_receipt_or_a_log_that_was_shown_raises_the_floor() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(NO_HEDGING).await;
    let emitter = Emitter::deploy(anvil).await;
    for shown in ["eth_getTransactionReceipt", "eth_getLogs", "eth_getBlockByHash", "eth_getTransactionByHash"] {
        primary.recover();
        read_until_served_by(gateway, "primary").await;
        primary.freeze(anvil.head().await);
        let receipt = emitter.emit(anvil, 1).await;
        let params = match shown {
            "eth_getLogs" => json!([{"blockHash": receipt["blockHash"]}]),
            "eth_getBlockByHash" => json!([receipt["blockHash"], false]),
            _ => json!([receipt["transactionHash"]]),
        };
        primary.inject(Fault::unavailable().on(shown).times(1));
        assert_eq!(gateway.call(shown, params.clone()).await, anvil.call(shown, params).await);
        assert!(standby.count(shown) > 0);

        assert_eq!(
            gateway.call("eth_getTransactionCount", json!([receipt["from"], "latest"])).await,
            receipt["blockNumber"],
            "after {shown}"
        );
        assert_eq!(hex(gateway.head().await), receipt["blockNumber"], "after {shown}");
    }
}

#[tokio::test]
async fn an_empty_answer_from_a_provider_that_lacks_the_blocks_is_not_an_answer() {
    for method in ["eth_getLogs", "eth_getBlockByNumber", "eth_getBlockReceipts", "eth_getBalance"] {
        let Stack { gateway, primary, anvil, .. } = &Stack::start(NO_HEDGING).await;
        primary.freeze(90);
        let emitter = Emitter::deploy(anvil).await;
        anvil.mine(95).await;
        emitter.emit(anvil, 97).await;
        assert_eq!(anvil.mine(3).await, 100);
        let params = match method {
            "eth_getLogs" => json!([{"fromBlock": hex(95), "toBlock": hex(100)}]),
            "eth_getBlockByNumber" => json!([hex(97), false]),
            "eth_getBlockReceipts" => json!([hex(97)]),
            _ => json!([Account::dev(0).address(), hex(97)]),
        };
        let truth = anvil.call(method, params.clone()).await;
        assert!(!truth.is_null() && truth != json!([]));

        assert_eq!(gateway.call(method, params).await, truth, "{method}");
    }
}

#[tokio::test]
async fn logs_are_not_taken_from_a_provider_that_has_only_part_of_the_range() {
    let Stack { gateway, primary, anvil, .. } = &Stack::start(NO_HEDGING).await;
    primary.freeze(2);
    let emitter = Emitter::deploy(anvil).await;
    emitter.emit(anvil, 2).await;
    emitter.emit(anvil, 3).await;

    let logs = gateway.call("eth_getLogs", json!([{"fromBlock": "0x1", "toBlock": "0x3"}])).await;

    assert_eq!(logs.as_array().unwrap().len(), 2, "{logs}");
}

#[tokio::test]
async fn a_true_null_costs_one_more_call_for_its_hash_and_a_recent_empty_list_none() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(NO_HEDGING).await;
    anvil.mine(5).await;
    gateway.wait_for_head(5).await;

    for nonce in 0..10 {
        let unmined = Account::dev(0).transfer(nonce % 2).hash;
        assert_eq!(gateway.call("eth_getTransactionReceipt", json!([unmined])).await, Value::Null);
    }
    assert_eq!(gateway.call("eth_getLogs", json!([{"fromBlock": "0x1", "toBlock": "0x5"}])).await, json!([]));

    assert_eq!((primary.count("eth_getTransactionReceipt"), primary.count("eth_getLogs")), (10, 1));
    assert_eq!((standby.count("eth_getTransactionReceipt"), standby.count("eth_getLogs")), (2, 0));
    let next_block = gateway.ask("eth_getBlockByNumber", json!(["0x6", false])).await;
    assert_eq!((next_block.result(), next_block.header("x-backstop-stale")), (Value::Null, None));
}

#[tokio::test]
async fn a_primary_that_stops_advancing_loses_the_traffic_alerts_and_returns() {
    let webhook = Webhook::start();
    let Stack { gateway, primary, anvil, .. } =
        &Stack::start_with(&webhook.toml(), &format!("{NO_HEDGING}\n{FAST_POLLS}"), "").await;
    primary.freeze(0);

    eventually("the primary is lagging", async || {
        anvil.mine(1).await;
        read(gateway).await;
        gateway.provider("primary").await["state"] == "lagging"
    })
    .await;

    assert_eq!(read_many(gateway, 1, 5).await, ["standby"; 5]);
    assert_eq!(webhook.wait_for_alert("provider_lagging", "firing").await["provider"], "primary");
    primary.recover();
    read_until_served_by(gateway, "primary").await;
    webhook.wait_for_alert("provider_lagging", "resolved").await;
}

#[tokio::test]
async fn standbys_are_checked_at_once_when_the_serving_head_stands_still() {
    let settings = format!("{NO_HEDGING}\npoll_interval = '100ms'\nstandby_poll_interval = '10m'");
    let Stack { gateway, primary, anvil, .. } = &Stack::start(&settings).await;
    for _ in 0..5 {
        let head = anvil.mine(1).await;
        gateway.wait_for_head(head).await;
    }
    primary.freeze(5);

    eventually("the standby serves", async || {
        anvil.mine(1).await;
        read(gateway).await == "standby"
    })
    .await;
}

#[tokio::test]
async fn blocks_that_exist_are_never_answered_for_by_a_provider_that_lacks_them() {
    let Stack { gateway, primary, standby, anvil } =
        &Stack::start(&format!("{NO_HEDGING}\nstale_wait = '200ms'")).await;
    standby.freeze(1);
    let emitter = Emitter::deploy(anvil).await;
    emitter.emit(anvil, 1).await;
    gateway.wait_for_head(2).await;
    let filter = json!([{"fromBlock": "0x1", "toBlock": "0x2"}]);

    for stumble in [Fault::throttle(None), Fault::unavailable()] {
        primary.inject(stumble.on("eth_getLogs").times(1));
        assert_eq!(gateway.call("eth_getLogs", filter.clone()).await, anvil.call("eth_getLogs", filter.clone()).await);
    }

    primary.refuse().await;
    for (method, params) in [("eth_getLogs", filter), ("eth_getBlockByNumber", json!(["0x2", false]))] {
        assert_eq!(gateway.ask(method, params).await.status, 503, "{method}");
    }
}

#[tokio::test]
async fn a_provider_that_answers_everything_with_an_error_is_down_and_lowers_no_floor() {
    let Stack { gateway, primary, standby, anvil } =
        &Stack::start(&format!("{FAST_POLLS}\nstale_wait = '200ms'")).await;
    standby.freeze(8);
    anvil.mine(10).await;
    gateway.wait_for_head(10).await;

    primary.inject(Fault::error(-32603, "Internal error"));

    gateway.wait_for_state("primary", "down").await;
    assert!(gateway.ask("eth_blockNumber", json!([])).await.header("x-backstop-stale").is_some());
}

#[tokio::test]
async fn a_preconfirmed_receipt_does_not_raise_the_floor() {
    let Stack { gateway, primary, anvil, .. } = &Stack::start(&format!("{NO_HEDGING}\nstale_wait = '200ms'")).await;
    let mut receipt = Emitter::deploy(anvil).await.emit(anvil, 1).await;
    gateway.wait_for_head(2).await;
    (receipt["blockNumber"], receipt["blockHash"]) = (json!("0x3"), json!(alloy::primitives::B256::ZERO));
    primary.inject(Fault::Result(receipt.clone()).on("eth_getTransactionReceipt"));

    assert_eq!(gateway.call("eth_getTransactionReceipt", json!([receipt["transactionHash"]])).await, receipt);

    let head = gateway.ask("eth_blockNumber", json!([])).await;
    assert_eq!(
        (head.result(), head.provider(), head.header("x-backstop-stale")),
        (json!("0x2"), Some("primary"), None)
    );
}
