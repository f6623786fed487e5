//! A provider that corrupts its answers never gets one past the checks that claim to catch it.

use super::*;

/// Changes an answer. It is given the same answer about the next block too.
type Corruption = fn(&mut Value, &Value);

/// Whether the answer alone, or with what the gateway has shown, is enough to refuse it with nobody else to ask.
#[derive(Clone, Copy, PartialEq)]
enum Caught {
    Alone,
    ByAnother,
}

use Caught::*;

const FOREIGN: B256 = B256::repeat_byte(0xee);

fn move_to_another_fork(value: &mut Value, _: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| move_to_another_fork(item, &Value::Null)),
        Value::Object(item) => {
            item.insert("blockHash".into(), json!(FOREIGN));
            item.get_mut("logs").into_iter().for_each(|logs| move_to_another_fork(logs, &Value::Null));
        }
        _ => {}
    }
}

const OF_BLOCKS: &[(&str, Caught, Corruption)] = &[
    ("another block", Alone, |block, next| *block = next.clone()),
    ("no hash", Alone, |block, _| block["hash"] = Value::Null),
    ("another hash", Alone, |block, _| block["hash"] = json!(FOREIGN)),
    ("an altered header", Alone, |block, _| block["timestamp"] = json!("0x1")),
    ("an altered header, with a new field", ByAnother, |block, _| {
        (block["timestamp"], block["x"]) = (json!("0x1"), json!(1))
    }),
    ("no transactions", Alone, |block, _| block["transactions"] = json!([])),
    ("a transaction left out", Alone, |block, _| drop(list(&mut block["transactions"]).pop())),
    ("a transaction twice", Alone, |block, _| block["transactions"][1] = block["transactions"][0].clone()),
    ("a foreign transaction", Alone, |block, next| {
        list(&mut block["transactions"]).push(next["transactions"][0].clone())
    }),
    ("reordered transactions", Alone, |block, _| list(&mut block["transactions"]).reverse()),
    ("an altered transaction", Alone, |block, _| block["transactions"][1]["value"] = json!("0x99")),
];

const OF_BLOCKS_OF_HASHES: &[(&str, Caught, Corruption)] = &[
    ("a hash left out", ByAnother, |block, _| drop(list(&mut block["transactions"]).pop())),
    ("a hash added", ByAnother, |block, _| list(&mut block["transactions"]).push(json!(FOREIGN))),
    ("reordered hashes", ByAnother, |block, _| list(&mut block["transactions"]).reverse()),
];

const OF_TRANSACTIONS: &[(&str, Caught, Corruption)] = &[
    ("another transaction", Alone, |transaction, next| *transaction = next.clone()),
    ("an altered recipient", Alone, |transaction, _| transaction["to"] = json!(Address::ZERO)),
    ("an altered sender", Alone, |transaction, _| transaction["from"] = json!(Address::ZERO)),
    ("an unknown type", ByAnother, |transaction, _| {
        (transaction["type"], transaction["value"]) = (json!("0x55"), json!("0x99"))
    }),
    ("no sender", ByAnother, |transaction, _| transaction["from"] = Value::Null),
    ("another place", ByAnother, |transaction, _| transaction["transactionIndex"] = json!("0x2")),
    ("another fork", ByAnother, move_to_another_fork),
    ("null", ByAnother, |transaction, _| *transaction = Value::Null),
];

const OF_RECEIPTS: &[(&str, Caught, Corruption)] = &[
    ("another receipt", Alone, |receipt, next| *receipt = next.clone()),
    ("a log left out", Alone, |receipt, _| drop(list(&mut receipt["logs"]).pop())),
    ("a foreign log", Alone, |receipt, next| list(&mut receipt["logs"]).push(next["logs"][0].clone())),
    ("an altered topic", Alone, |receipt, _| receipt["logs"][0]["topics"][0] = json!(FOREIGN)),
    ("a malformed sender", Alone, |receipt, _| receipt["from"] = json!("banana")),
    ("no status", ByAnother, |receipt, _| receipt["status"] = Value::Null),
    ("another fork, and no index", ByAnother, |receipt, next| {
        move_to_another_fork(receipt, next);
        receipt["transactionIndex"] = Value::Null;
    }),
    ("reordered logs", ByAnother, |receipt, _| list(&mut receipt["logs"]).reverse()),
    ("another fork", ByAnother, move_to_another_fork),
    ("null", ByAnother, |receipt, _| *receipt = Value::Null),
];

const OF_A_BLOCKS_RECEIPTS: &[(&str, Caught, Corruption)] = &[
    ("another block's", Alone, |receipts, next| *receipts = next.clone()),
    ("none", Alone, |receipts, _| *receipts = json!([])),
    ("one left out", Alone, |receipts, _| drop(list(receipts).pop())),
    ("one twice", Alone, |receipts, _| receipts[2] = receipts[1].clone()),
    ("a foreign one", Alone, |receipts, next| list(receipts).push(next[0].clone())),
    ("reordered", Alone, |receipts, _| list(receipts).reverse()),
    ("a log marked as removed", ByAnother, |receipts, _| receipts[1]["logs"][0]["removed"] = json!(true)),
    ("a log with another's index", ByAnother, |receipts, _| receipts[1]["logs"][0]["logIndex"] = json!("0x0")),
    ("an altered status", Alone, |receipts, _| receipts[1]["status"] = json!("0x0")),
    ("a log's altered data", Alone, |receipts, _| receipts[1]["logs"][0]["data"] = json!(FOREIGN)),
    ("another fork", ByAnother, move_to_another_fork),
];

const OF_LOGS: &[(&str, Caught, Corruption)] = &[
    ("another block's", Alone, |logs, next| *logs = next.clone()),
    ("one of another block", Alone, |logs, next| list(logs).push(next[0].clone())),
    ("one twice", Alone, |logs, _| logs[1] = logs[0].clone()),
    ("the first again at the end", Alone, |logs, _| logs[5] = logs[0].clone()),
    ("one again with a later transaction's index", Alone, |logs, _| {
        logs[5] = logs[4].clone();
        logs[5]["transactionIndex"] = json!("0x9");
    }),
    ("one of another contract", Alone, |logs, _| logs[2]["address"] = json!(Address::ZERO)),
    ("one of another fork", Alone, |logs, _| logs[2]["blockHash"] = json!(FOREIGN)),
    ("one cut short", Alone, |logs, _| logs[2]["topics"][0] = json!("0x12")),
    ("one of a foreign transaction", ByAnother, |logs, _| logs[5]["transactionHash"] = json!(FOREIGN)),
    ("one marked as removed", ByAnother, |logs, _| logs[0]["removed"] = json!(true)),
    ("one marked as removed by a string", ByAnother, |logs, _| logs[0]["removed"] = json!("true")),
    ("no list", Alone, |logs, _| *logs = json!("0x")),
    ("reordered", ByAnother, |logs, _| list(logs).reverse()),
    ("another fork", ByAnother, move_to_another_fork),
    ("none", ByAnother, |logs, _| *logs = json!([])),
];

/// `params` are for a block, given its first transaction.
async fn assert_caught(
    method: &'static str,
    params: fn(u64, B256, Chatter) -> Value,
    cases: &[(&str, Caught, Corruption)],
) {
    let (anvil, chatter, calls) = busy_chain().await;
    let (params, next) = (params(2, calls[0].hash, chatter), params(3, calls[3].hash, chatter));
    let (truth, next) = (anvil.call(method, params.clone()).await, anvil.call(method, next).await);
    let honest = reads_of_block(&anvil, 2).await;
    for &(case, caught, corrupt) in cases {
        let (gateway, [a, b]) = gateway_for(&anvil, "cache_size = 0").await;
        for (method, params, _) in &honest {
            gateway.call(method, params.clone()).await;
        }
        let mut corrupted = truth.clone();
        corrupt(&mut corrupted, &next);
        let asked = params.clone();
        a.inject(Fault::Result(corrupted).when(move |call| call.method == method && call.params == asked));

        let response = gateway.ask(method, params.clone()).await;
        assert_eq!((response.result(), response.provider()), (truth.clone(), Some("b")), "{case}");

        if caught == Alone {
            b.refuse().await;
            let response = gateway.ask(method, params.clone()).await;
            assert_eq!(
                (response.status, &response.json()["error"]["data"]["reason"]),
                (503, &json!("inconsistent")),
                "{case}"
            );
        }
    }
}

#[tokio::test]
async fn corrupted_blocks_are_caught() {
    assert_caught(BLOCK, |number, _, _| json!([hex(number), true]), OF_BLOCKS).await;
    assert_caught(BLOCK, |number, _, _| json!([hex(number), false]), OF_BLOCKS_OF_HASHES).await;
}

#[tokio::test]
async fn corrupted_transactions_are_caught() {
    assert_caught(TRANSACTION, |_, hash, _| json!([hash]), OF_TRANSACTIONS).await;
}

#[tokio::test]
async fn corrupted_receipts_are_caught() {
    assert_caught(RECEIPT, |_, hash, _| json!([hash]), OF_RECEIPTS).await;
    assert_caught(RECEIPTS, |number, _, _| json!([hex(number)]), OF_A_BLOCKS_RECEIPTS).await;
}

#[tokio::test]
async fn corrupted_logs_are_caught() {
    assert_caught(LOGS, |number, _, chatter| chatter.filter(number, number), OF_LOGS).await;
}

#[tokio::test]
async fn a_provider_that_keeps_failing_is_passed_over_with_an_alert_and_comes_back_by_itself() {
    let ((anvil, chatter, _), webhook) = (busy_chain().await, Webhook::start());
    let providers = ["a", "b"].map(|name| Provider::start(name, &anvil));
    let alerts = "[alerts]\nfire_after = '0s'\nresolve_after = '0s'";
    let gateway =
        serve(&format!("{alerts}\n{}\n{}", webhook.toml(), chain_of(NO_HEDGING, &providers)), &providers).await;
    let a = &providers[0];
    a.inject(lie(|logs| logs[0]["address"] = json!(Address::ZERO)).on(LOGS));

    for _ in 0..5 {
        assert_eq!(gateway.ask(LOGS, chatter.filter(2, 3)).await.provider(), Some("b"));
    }

    assert_eq!((a.count(LOGS), &gateway.provider("a").await["state"]), (3, &json!("inconsistent")));
    let alert = webhook.wait_for_alert("provider_inconsistent", "firing").await;
    assert!(
        alert["summary"].as_str().unwrap().contains("eth_getLogs: a log of block 2 does not fit the filter"),
        "{alert}"
    );
    a.recover();
    webhook.wait_for_alert("provider_inconsistent", "resolved").await;
    assert_eq!(gateway.ask(LOGS, chatter.filter(2, 3)).await.provider(), Some("a"));
}

#[tokio::test]
async fn with_checks_off_an_answer_is_passed_on_as_written() {
    let (anvil, chatter, _) = busy_chain().await;
    let (gateway, [a, _]) = gateway_for(&anvil, "checks = false").await;
    a.inject(Fault::Result(json!([1])).on(LOGS));

    assert_eq!(gateway.call(LOGS, chatter.filter(2, 3)).await, json!([1]));
    assert_eq!(checks(&gateway).await["block_hash"], "off");
}
