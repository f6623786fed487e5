//! Providers that answer promptly and wrongly, and honest ones that must not be taken for them (R6).

mod agreed_streams;
mod agreement;
mod cache;
mod chains;
mod complete_logs;
mod corruptions;
mod doubts;
mod honest;

use alloy::{
    hex,
    primitives::{Address, B256, TxKind},
};
use serde_json::{Value, json};

use crate::support::*;

const LOGS: &str = "eth_getLogs";
const BLOCK: &str = "eth_getBlockByNumber";
const RECEIPTS: &str = "eth_getBlockReceipts";
const RECEIPT: &str = "eth_getTransactionReceipt";
const TRANSACTION: &str = "eth_getTransactionByHash";
const BALANCE: &str = "eth_getBalance";

const TWO: &str = "agreement.providers = 2";
const NO_CACHE: &[(&str, &str)] = &[("cache-control", "no-cache")];

/// A contract that emits two logs for each call: one with the first word of calldata as its topic, and one with zeros.
#[derive(Clone, Copy)]
struct Chatter(Address);

impl Chatter {
    fn sender() -> Account {
        Account::dev(2)
    }

    async fn deploy(node: &Rpc) -> Self {
        // PUSH0 CALLDATALOAD PUSH1 32 PUSH0 LOG1, then PUSH0 PUSH0 PUSH0 LOG1
        let code = init_code(&hex!("5f3560205fa15f5f5fa1"));
        let creation =
            Self::sender().transfer_with(0, |tx| (tx.to, tx.input, tx.gas_limit) = (TxKind::Create, code, 200_000));
        node.send(&creation).await.result();
        Self(serde_json::from_value(node.receipt(&creation).await["contractAddress"].clone()).unwrap())
    }

    fn call(self, nonce: u64) -> Signed {
        let topic = B256::left_padding_from(&nonce.to_be_bytes());
        Self::sender()
            .transfer_with(nonce, |tx| (tx.to, tx.input, tx.gas_limit) = (self.0.into(), topic.into(), 100_000))
    }

    /// Mines one block with three calls, and returns them.
    async fn busy_block(self, anvil: &Anvil) -> Vec<Signed> {
        let first = anvil.nonce(Self::sender().address(), "latest").await;
        let calls: Vec<_> = (first..first + 3).map(|nonce| self.call(nonce)).collect();
        anvil.set_automine(false).await;
        for call in &calls {
            anvil.send(call).await.result();
        }
        anvil.mine(1).await;
        anvil.set_automine(true).await;
        calls
    }

    fn filter(self, from: u64, to: u64) -> Value {
        json!([{"address": self.0, "fromBlock": hex(from), "toBlock": hex(to)}])
    }
}

/// A chain with the contract in block 1, and three calls of it in each of the blocks 2 and 3.
async fn busy_chain() -> (Anvil, Chatter, Vec<Signed>) {
    let anvil = Anvil::start().await;
    let chatter = Chatter::deploy(&anvil).await;
    let calls = [chatter.busy_block(&anvil).await, chatter.busy_block(&anvil).await].concat();
    (anvil, chatter, calls)
}

/// Providers named `a`, `b` and so on, in front of one node, and a gateway that has heard from them all.
async fn gateway_for<const N: usize>(node: &Rpc, settings: &str) -> (Gateway, [Provider; N]) {
    let providers = std::array::from_fn(|place| Provider::start(&"abcd"[place..=place], node));
    (serve(&chain_of(&format!("{NO_HEDGING}\n{settings}"), &providers), &providers).await, providers)
}

async fn serve(config: &str, providers: &[Provider]) -> Gateway {
    let gateway = Gateway::start(config).await;
    for provider in providers {
        eventually("its head is known", async || !gateway.provider(provider.name()).await["head"].is_null()).await;
    }
    gateway
}

/// Edits each result that is not null.
fn lie(change: impl Fn(&mut Value) + Send + Sync + 'static) -> Fault {
    Fault::rewrite(move |_, reply| {
        reply.get_mut("result").filter(|result| !result.is_null()).into_iter().for_each(&change)
    })
}

fn list(value: &mut Value) -> &mut Vec<Value> {
    value.as_array_mut().unwrap()
}

async fn wrong_answers(gateway: &Gateway) -> f64 {
    gateway.metric("backstop_wrong_answers_total", &[]).await
}

async fn checks(gateway: &Gateway) -> Value {
    gateway.health().await["chains"][0]["checks"].clone()
}

/// Every way to read the block at this height and what is in it, with each answer as the node gives it.
async fn reads_of_block(node: &Rpc, number: u64) -> Vec<(&'static str, Value, Value)> {
    let block = node.call(BLOCK, json!([hex(number), false])).await;
    let mut calls = vec![
        (BLOCK, json!([hex(number), false])),
        (BLOCK, json!([hex(number), true])),
        ("eth_getBlockByHash", json!([block["hash"], true])),
        (RECEIPTS, json!([hex(number)])),
        (RECEIPTS, json!([block["hash"]])),
        (LOGS, json!([{"blockHash": block["hash"]}])),
        (LOGS, json!([{"fromBlock": hex(number), "toBlock": hex(number), "topics": [B256::ZERO]}])),
        ("eth_getTransactionByBlockNumberAndIndex", json!([hex(number), "0x0"])),
    ];
    for hash in block["transactions"].as_array().unwrap() {
        calls.extend([(TRANSACTION, json!([hash])), (RECEIPT, json!([hash]))]);
    }
    let mut reads = Vec::new();
    for (method, params) in calls {
        reads.push((method, params.clone(), node.call(method, params).await));
    }
    reads
}

#[track_caller]
fn assert_refused(response: &Response, reason: &str) {
    assert_eq!((response.status, &response.error()["data"]["reason"]), (503, &json!(reason)), "{response:?}");
}
