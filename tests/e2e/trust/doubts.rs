//! An answer that is empty, or an error, where that may be the node's own lack: it gets one second opinion.

use super::*;

#[tokio::test]
async fn no_receipts_for_a_block_that_was_just_shown_with_a_transaction_is_no_answer() {
    let (anvil, ..) = busy_chain().await;
    let (gateway, [a, _b]) = gateway_for(&anvil, "").await;
    a.inject(Fault::Result(json!([])).on(RECEIPTS));
    let block = gateway.call(BLOCK, json!(["latest", false])).await;

    for name in [&block["number"], &block["hash"], &json!("latest")] {
        assert_eq!(gateway.call(RECEIPTS, json!([name])).await, anvil.call(RECEIPTS, json!([name])).await, "{name}");
    }
}

#[tokio::test]
async fn a_lone_provider_may_have_no_receipts_for_a_block_that_was_just_replaced() {
    let (anvil, ..) = busy_chain().await;
    let (gateway, [_only]) = gateway_for(&anvil, "").await;
    gateway.call(BLOCK, json!(["0x3", false])).await;

    anvil.reorg(1).await;

    assert_eq!(gateway.call(RECEIPTS, json!(["0x3"])).await, json!([]));
    assert_eq!(wrong_answers(&gateway).await, 0.0);
}

#[tokio::test]
async fn what_the_primary_has_pruned_comes_from_the_standby_and_is_no_offence() {
    let (anvil, chatter, calls) = busy_chain().await;
    anvil.mine(100).await;
    let (gateway, [a, _b]) = gateway_for(&anvil, "").await;

    for (method, params, empty) in [
        (TRANSACTION, json!([calls[0].hash]), Value::Null),
        (RECEIPT, json!([calls[0].hash]), Value::Null),
        (RECEIPTS, json!(["0x2"]), json!([])),
        (LOGS, chatter.filter(2, 3), json!([])),
        ("eth_getCode", json!([chatter.0, "0x2"]), json!("0x")),
        ("eth_getBlockByHash", json!([anvil.block(2).await["hash"], false]), Value::Null),
        ("trace_transaction", json!([calls[0].hash]), json!([])),
    ] {
        a.inject(Fault::Result(empty).on(method));
        assert_eq!(gateway.call(method, params.clone()).await, anvil.call(method, params).await, "{method}");
    }

    assert_eq!(wrong_answers(&gateway).await, 0.0);
}

#[tokio::test]
async fn polling_for_a_receipt_costs_one_more_call_at_most_and_none_for_an_own_send() {
    let anvil = Anvil::start_with(&["--no-mining"]).await;
    let (gateway, [a, b]) = gateway_for(&anvil, "").await;
    let (foreign, own) = (Account::dev(0).transfer(0), Account::dev(1).transfer(0));
    gateway.send(&own).await.result();

    for hash in [foreign.hash, own.hash].repeat(10) {
        assert_eq!(gateway.call(RECEIPT, json!([hash])).await, Value::Null);
    }

    let asked = |provider: &Provider| {
        provider.calls(RECEIPT).iter().filter(|call| call.params[0] == json!(foreign.hash)).count()
    };
    assert_eq!((asked(&a), asked(&b), b.count(RECEIPT)), (10, 1, 1));
}

#[tokio::test]
async fn an_error_of_one_nodes_own_making_gets_a_second_opinion() {
    let (anvil, chatter, _) = busy_chain().await;
    let (gateway, [a, _b]) = gateway_for(&anvil, "").await;
    let call = json!([{"to": chatter.0}, "latest"]);

    for (method, params, code, message) in [
        ("eth_call", call.clone(), -32000, "out of gas"),
        ("eth_estimateGas", call, -32000, "gas required exceeds allowance (25000000)"),
        (LOGS, chatter.filter(2, 3), -32000, "exceed max addresses or topics per search position"),
        (LOGS, chatter.filter(2, 3), -32602, "invalid block range params"),
        (BALANCE, json!([chatter.0, "latest"]), -32602, "invalid argument 1: hex string without 0x prefix"),
        ("eth_blockNumber", json!([]), -32700, "Parse error"),
    ] {
        a.inject(Fault::error(code, message).on(method));
        assert_eq!(gateway.call(method, params.clone()).await, anvil.call(method, params).await, "{message}");
    }
}

#[tokio::test]
async fn what_nothing_casts_doubt_on_costs_one_call() {
    let (anvil, chatter, _) = busy_chain().await;
    let reverter = Reverter::deploy(&anvil, "out of gas: invalid argument").await;
    let (gateway, [_a, b]) = gateway_for(&anvil, "").await;
    gateway.call(BLOCK, json!(["0x3", false])).await;

    for (method, params) in [
        ("eth_call", json!([{"to": reverter.address}, "latest"])),
        ("eth_call", json!([{"to": chatter.0, "gas": "0x5300"}, "latest"])),
        ("eth_call", json!([{"to": chatter.0}, "latest"])),
        ("eth_getCode", json!([Account::RECIPIENT, "latest"])),
        (BALANCE, json!(["0x12", "latest"])),
        (LOGS, Chatter(Account::RECIPIENT).filter(1, 4)),
        (RECEIPTS, json!(["0x0"])),
    ] {
        assert_eq!(gateway.ask(method, params.clone()).await.json(), anvil.ask(method, params).await.json());
        assert_eq!(b.count(method), 0, "{method}");
    }
}

#[tokio::test]
async fn a_standby_that_hangs_does_not_cost_the_caller_its_null() {
    let anvil = Anvil::start().await;
    let (gateway, [_a, b]) = gateway_for(&anvil, "").await;
    b.inject(Fault::Hang);

    let response = gateway.ask(RECEIPT, json!([B256::ZERO])).await;

    assert_eq!((response.result(), response.provider()), (Value::Null, Some("a")));
}

#[tokio::test]
async fn a_balanced_provider_is_asked_again_for_what_is_in_a_block_that_it_has_shown() {
    let (anvil, _, calls) = busy_chain().await;
    let providers = [Provider::start("a", &anvil)];
    let gateway = serve(&chain_toml("", &[providers[0].toml("balanced = true")]), &providers).await;
    let block = gateway.call(BLOCK, json!(["latest", false])).await;

    for (method, params) in [
        (RECEIPT, json!([calls[5].hash])),
        (RECEIPTS, json!([block["hash"]])),
        ("eth_getBlockByHash", json!([block["hash"], false])),
    ] {
        providers[0].inject(Fault::Result(Value::Null).on(method).times(2));
        assert_eq!(gateway.call(method, params.clone()).await, anvil.call(method, params).await, "{method}");
    }
}
