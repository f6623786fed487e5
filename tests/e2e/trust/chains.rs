//! Chains that fail a check honestly keep working. Each is anvil's, with the way that a real chain differs.

use super::*;

/// Changes one object of a reply: a block, a transaction, a receipt or a log.
type Shape = fn(&mut Value);

fn is_block(item: &Value) -> bool {
    item.get("parentHash").is_some()
}

/// Whether it is the first transaction of block 3, or its receipt. Blocks before that pass every check.
fn is_odd_one(item: &Value) -> bool {
    item["blockNumber"] == "0x3" && item["transactionIndex"] == "0x0" && item.get("topics").is_none()
}

/// The header no longer comes to its hash.
fn hash_otherwise(block: &mut Value) {
    block["stateRoot"] = json!(B256::repeat_byte(1));
}

fn set(item: &mut Value, members: Value) {
    for (name, value) in members.as_object().unwrap() {
        item.get_mut(name).into_iter().for_each(|member| *member = value.clone());
    }
}

const SHAPES: [(&str, Shape, &[&str]); 8] = [
    (
        "Arbitrum",
        |item| {
            if is_odd_one(item) {
                set(item, json!({"type": "0x6a", "r": "0x0", "s": "0x0"}));
            }
        },
        &["receipts_root", "transactions_root"],
    ),
    (
        "Polygon",
        |item| {
            if is_odd_one(item) {
                let zeros = format!("0x{}", "00".repeat(256));
                set(
                    item,
                    json!({"r": "0x0", "s": "0x0", "gasUsed": "0x0", "cumulativeGasUsed": "0x0", "logsBloom": zeros}),
                );
            }
        },
        &["logs_bloom", "receipts_root", "transactions_root"],
    ),
    (
        "HyperEVM",
        |item| {
            if is_odd_one(item) {
                set(item, json!({"r": "0x1", "maxFeePerGas": "0x0", "gasUsed": "0x0", "cumulativeGasUsed": "0x0"}));
            }
        },
        &["receipts_root", "transactions_root"],
    ),
    (
        "Avalanche",
        |item| {
            if is_block(item) {
                hash_otherwise(item);
                item["extDataHash"] = json!(B256::ZERO);
            }
        },
        &["block_hash"],
    ),
    (
        "a hard fork",
        |item| {
            if is_block(item) && quantity(&item["number"]) >= 3 && item["transactions"] != json!([]) {
                hash_otherwise(item);
                item["futureRoot"] = json!(B256::ZERO);
            }
        },
        &["block_hash"],
    ),
    (
        "zkSync Era",
        |item| {
            if is_block(item) {
                set(item, json!({"stateRoot": B256::ZERO, "transactionsRoot": B256::ZERO, "receiptsRoot": B256::ZERO}));
            } else if item["logIndex"] == "0x1" {
                item["transactionHash"] = json!(B256::ZERO);
            }
        },
        &["block_hash", "receipts_root", "transactions_root"],
    ),
    (
        "Monad",
        |item| {
            if is_block(item) {
                item["logsBloom"] = json!(format!("0x{}", "00".repeat(255) + "01"));
            }
        },
        &["block_hash"],
    ),
    (
        "the OP stack",
        |item| {
            if item.get("logs").is_some() {
                item["l1Fee"] = json!("0x1f4");
            }
        },
        &[],
    ),
];

fn reshape(value: &mut Value, shape: Shape) {
    if value.is_object() {
        shape(value);
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| reshape(item, shape)),
        Value::Object(members) => members.values_mut().for_each(|member| reshape(member, shape)),
        _ => {}
    }
}

async fn assert_each_chain_works(providers: usize, settings: &str) {
    let (anvil, ..) = busy_chain().await;
    anvil.mine(1).await;
    for (chain, shape, expected_off) in SHAPES {
        let providers: Vec<_> = ["a", "b"][..providers].iter().map(|name| Provider::start(name, &anvil)).collect();
        providers.iter().for_each(|provider| provider.inject(lie(move |result| reshape(result, shape))));
        let gateway = serve(&chain_of(&format!("{NO_HEDGING}\n{settings}"), &providers), &providers).await;

        for number in 2..=3 {
            for (method, params, mut truth) in reads_of_block(&anvil, number).await {
                reshape(&mut truth, shape);
                let response = gateway.ask(method, params.clone()).await;
                assert_eq!(response.json()["result"], truth, "{chain}: {method} {params}: {response:?}");
            }
        }

        let checks = checks(&gateway).await;
        assert!(expected_off.iter().all(|check| checks[check] == "off"), "{chain}: {checks}");
        assert_eq!((wrong_answers(&gateway).await, &checks["order"]), (0.0, &json!("on")), "{chain}");
    }
}

#[tokio::test]
async fn every_chain_works_with_one_provider() {
    assert_each_chain_works(1, "").await;
}

#[tokio::test]
async fn every_chain_works_with_two_providers() {
    assert_each_chain_works(2, "").await;
}

#[tokio::test]
async fn every_chain_works_under_agreement() {
    assert_each_chain_works(2, TWO).await;
}

#[tokio::test]
async fn every_chain_works_with_complete_logs() {
    assert_each_chain_works(2, "complete_logs = true").await;
}
