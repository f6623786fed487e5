//! Identical calls in flight share one answer, and only what cannot change is kept.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::FAST_POLLS;
use crate::support::{Account, Fault, Gate, NO_HEDGING, Stack, eventually, hex, request, traffic::*};

#[tokio::test]
async fn a_thousand_identical_simultaneous_reads_cost_one_call() {
    // Each read has a connection of its own, and a common default allows only 1,024 files.
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let Stack { gateway, primary, standby, .. } =
        &Stack::start_with("", &format!("{NO_HEDGING}\nrequest_timeout = '1m'"), "timeout = '1m'").await;
    let (echo, gate) = (Echo::next(), Gate::default());
    primary.inject(Fault::Hold(gate.clone()).on(READ));
    let calls = (0..1000).map(|id| gateway.post(&[], request(id, READ, echo.params()).to_string()));

    let (responses, ()) = tokio::join!(join_all(calls), async {
        gateway.wait_for_calls_in_flight(1000).await;
        gate.open();
    });

    for (id, response) in responses.iter().enumerate() {
        assert_eq!(response.json(), json!({"jsonrpc": "2.0", "id": id, "result": echo.answer()}));
    }
    assert_eq!((primary.count(READ), standby.count(READ)), (1, 0));
}

#[tokio::test]
async fn a_shared_call_outlives_the_caller_that_started_it() {
    let Stack { gateway, primary, .. } = &Stack::start_with("", NO_HEDGING, "timeout = '1m'").await;
    let (echo, gate) = (Echo::next(), Gate::default());
    primary.inject(Fault::Hold(gate.clone()).on(READ));
    let mut first = Box::pin(gateway.ask(READ, echo.params()));
    tokio::select! {
        _ = &mut first => panic!("the call is held"),
        () = primary.wait_for(READ, 1) => {}
    }

    let (second, ()) = tokio::join!(gateway.call(READ, echo.params()), async {
        gateway.wait_for_calls_in_flight(2).await;
        drop(first);
        gateway.wait_for_calls_in_flight(1).await;
        gate.open();
    });

    assert_eq!(second, echo.answer());
}

#[tokio::test]
async fn a_call_does_not_join_one_that_began_before_a_newer_block_was_shown() {
    let Stack { gateway, primary, anvil, .. } = &Stack::start_with("", NO_HEDGING, "timeout = '1m'").await;
    let balance = async || gateway.call("eth_getBalance", json!([Account::RECIPIENT, "latest"])).await;
    let (gate, payment) = (Gate::default(), Account::dev(0).transfer(0));
    let old_balance = Fault::After(gate.clone(), Box::new(Fault::Result(json!("0x0"))));
    primary.inject(old_balance.on("eth_getBalance").times(1));

    tokio::join!(balance(), async {
        primary.wait_for("eth_getBalance", 1).await;
        anvil.send(&payment).await.result();
        gateway.receipt(&payment).await;
        assert_eq!(balance().await, "0x1");
        gate.open();
    });
}

#[tokio::test]
async fn answers_that_cannot_change_are_served_from_the_cache() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(&format!("{NO_HEDGING}\n{FAST_POLLS}")).await;
    let payment = Account::dev(0).transfer(0);
    anvil.send(&payment).await.result();
    let block = anvil.receipt(&payment).await["blockHash"].clone();
    anvil.mine(200).await;

    for (method, params) in [
        ("eth_getBlockByHash", json!([block, true])),
        ("eth_getTransactionReceipt", json!([payment.hash])),
        ("eth_getBalance", json!([Account::RECIPIENT, "0x1"])),
        ("eth_getLogs", json!([{"fromBlock": "0x1", "toBlock": "0x2"}])),
    ] {
        let truth = anvil.call(method, params.clone()).await;
        eventually(&format!("{method} costs no call"), async || {
            let before = primary.count(method) + standby.count(method);
            assert_eq!(gateway.call(method, params.clone()).await, truth);
            primary.count(method) + standby.count(method) == before
        })
        .await;
    }
}

#[tokio::test]
async fn tags_nulls_and_errors_are_never_cached() {
    let Stack { gateway, primary, anvil, .. } = &Stack::start(&format!("{NO_HEDGING}\n{FAST_POLLS}")).await;
    let head = anvil.mine(200).await;
    gateway.wait_for_head(head).await;
    let payment = Account::dev(0).transfer(0);
    let mut calls: Vec<_> =
        ["latest", "pending", "safe", "finalized"].map(|tag| ("eth_getBlockByNumber", json!([tag, false]))).into();
    calls.push(("eth_getBalance", json!([Account::RECIPIENT, "finalized"])));
    calls.push(("eth_getTransactionReceipt", json!([payment.hash])));
    calls.push(("eth_getBlockByNumber", json!([hex(head + 1), false])));
    calls.push(("eth_getCode", json!([Account::RECIPIENT, "0x1"])));
    primary.inject(Fault::error(-32602, "invalid params").on("eth_getCode").times(1));
    for (method, params) in &calls {
        gateway.ask(method, params.clone()).await;
    }

    anvil.send(&payment).await.result();
    anvil.receipt(&payment).await;
    anvil.mine(100).await;

    // The pending block's hash and time depend on when it is asked for.
    let stable = |answer: Value| answer.get("parentHash").cloned().unwrap_or(answer);
    for (method, params) in calls {
        let (served, truth) = (gateway.call(method, params.clone()).await, anvil.call(method, params.clone()).await);
        assert_eq!(stable(served), stable(truth), "{method} {params}");
    }
}
