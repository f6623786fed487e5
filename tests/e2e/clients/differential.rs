//! The same requests go to anvil and to the gateway. Those whose replies differ are exactly those that the docs list.

use std::collections::BTreeMap;

use alloy::primitives::{Address, B256};
use serde_json::{Value, json};

use crate::{
    feed::FAST,
    support::{Account, Emitter, Reverter, Rpc, Socket, Stack, eventually, request},
};

const DOCS: &str = include_str!("../../../docs/compatibility.md");

/// The rows of a section's table, by their first cell.
fn listed(section: &str) -> Vec<&'static str> {
    let section = DOCS.split("\n## ").flat_map(|part| part.split("\n### ")).find(|part| part.starts_with(section));
    let rows = section.unwrap().lines().filter(|line| line.starts_with("| ")).skip(1);
    let mut cases: Vec<_> = rows.map(|row| row.split('|').nth(1).unwrap().trim()).collect();
    cases.sort_unstable();
    cases
}

#[derive(Default)]
struct Differences(BTreeMap<String, String>);

impl Differences {
    fn compare(&mut self, case: &str, anvil: Value, gateway: Value) {
        if anvil != gateway {
            self.0.insert(case.into(), format!("{case}\n    anvil: {anvil}\n  gateway: {gateway}\n"));
        }
    }

    #[track_caller]
    fn are_listed_under(self, section: &str) {
        assert_eq!(
            self.0.keys().collect::<Vec<_>>(),
            listed(section),
            "\n{}",
            self.0.values().cloned().collect::<String>()
        );
    }
}

/// The gateway words its own errors, so only their codes compare.
fn without_wording(mut reply: Value) -> Value {
    if let Value::Array(items) = reply {
        return items.into_iter().map(without_wording).collect();
    }
    if let Some(error) = reply.get_mut("error") {
        *error = error["code"].take();
    }
    reply
}

async fn post(rpc: &Rpc, body: &str) -> Value {
    let response = rpc.post(&[], body.to_owned()).await;
    let reply = serde_json::from_str(&response.text).unwrap_or_else(|_| json!(response.text));
    json!({"status": response.status, "reply": without_wording(reply)})
}

#[tokio::test]
async fn calls_get_anvils_replies_over_http_and_websocket() {
    let Stack { anvil, gateway, .. } = &Stack::start(FAST).await;
    let (emitter, reverter) = (Emitter::deploy(anvil).await, Reverter::deploy(anvil, "no").await);
    let receipt = emitter.emit(anvil, 7).await;
    let (hash, block, account) = (&receipt["transactionHash"], &receipt["blockHash"], Account::dev(0).address());
    let (to_emitter, to_reverter) = (json!({"to": emitter.address}), json!({"to": reverter.address}));
    let mined = Account::dev(1).transfer(0);
    anvil.send(&mined).await.result();
    anvil.receipt(&mined).await;
    let calls = json!([
        ["eth_blockNumber"], ["eth_chainId"], ["net_version"], ["net_listening"], ["web3_clientVersion"], ["eth_syncing"],
        ["web3_sha3", "0x00"], ["eth_gasPrice"], ["eth_maxPriorityFeePerGas"], ["eth_blobBaseFee"], ["eth_accounts"],
        ["eth_feeHistory", "0x2", "latest", [50]], ["txpool_status"], ["no_suchMethod"], ["anvil_getAutomine"],
        ["eth_getBalance", account, "latest"], ["eth_getBalance", account, "0x1"], ["eth_getBalance", account],
        ["eth_getBalance", account, "0xffff"], ["eth_getBalance", "0x1", "latest"], ["eth_getBalance"],
        ["eth_getBalance", account, {"blockHash": block}], ["eth_getCode", emitter.address, "latest"],
        ["eth_getStorageAt", emitter.address, "0x0", "latest"], ["eth_getProof", account, [], "latest"],
        ["eth_getTransactionCount", account, "pending"], ["eth_getTransactionCount", "0x1", "pending"],
        ["eth_getBlockByNumber", "latest", true], ["eth_getBlockByNumber", "earliest", false],
        ["eth_getBlockByNumber", "finalized", false], ["eth_getBlockByNumber", "0xffff", false],
        ["eth_getBlockByNumber", "soon", false], ["eth_getBlockByHash", block, false],
        ["eth_getBlockByHash", B256::ZERO, false], ["eth_getBlockReceipts", block],
        ["eth_getBlockTransactionCountByHash", block], ["eth_getTransactionByBlockHashAndIndex", block, "0x0"],
        ["eth_getTransactionByHash", hash], ["eth_getTransactionByHash", B256::ZERO], ["eth_getTransactionByHash", 1],
        ["eth_getTransactionReceipt", hash], ["eth_getTransactionReceipt", B256::ZERO],
        ["eth_call", to_emitter, "latest"], ["eth_call", to_reverter, "latest"], ["eth_estimateGas", to_emitter],
        ["eth_estimateGas", to_reverter], ["eth_createAccessList", to_emitter], ["debug_traceTransaction", hash],
        ["eth_getLogs", {"fromBlock": "0x0"}], ["eth_getLogs", {"blockHash": block}], ["eth_getLogs", {}],
        ["eth_getLogs", {"fromBlock": "0x3", "toBlock": "0x1"}], ["eth_getLogs", {"blockHash": B256::ZERO}],
        ["eth_getLogs", {"fromBlock": "0x0", "toBlock": "0xff"}], ["eth_getLogs", {"address": "0x1"}],
        ["eth_sign", account, "0x00"], ["eth_sendRawTransaction", "0x"], ["eth_sendRawTransaction", "0x02c0"],
        ["eth_sendRawTransaction"], ["eth_sendRawTransaction", Account::unfunded().transfer(0).raw],
        ["eth_sendRawTransaction", Account::dev(1).transfer_with(0, |tx| tx.gas_limit += 1).raw],
    ]);
    let calls = calls.as_array().unwrap().iter().map(|call| {
        let (method, params) = call.as_array().unwrap().split_first().unwrap();
        (format!("`{}`", method.as_str().unwrap()), request(1, method.as_str().unwrap(), params.into()))
    });
    let foreign = Account::dev(0).transfer_with(0, |tx| tx.chain_id = 1);
    let sends = [("a mined transaction, sent again", mined), ("another chain's transaction", foreign)]
        .map(|(case, signed)| (case.into(), request(1, "eth_sendRawTransaction", json!([signed.raw]))));

    let (mut differences, mut socket) = (Differences::default(), Socket::open(gateway).await);
    for (case, call) in calls.chain(sends) {
        let (theirs, ours) = (anvil.post(&[], call.to_string()).await, gateway.post(&[], call.to_string()).await);
        let view = if ours.provider().is_some() { std::convert::identity } else { without_wording };
        differences.compare(
            &case,
            json!([theirs.status, view(theirs.json())]),
            json!([ours.status, view(ours.json())]),
        );
        assert_eq!(socket.exchange(call).await, ours.json(), "{case} over WebSocket");
    }
    differences.are_listed_under("Calls");
}

#[tokio::test]
async fn envelopes_get_anvils_replies() {
    let Stack { anvil, gateway, .. } = &Stack::start("").await;
    let call = |members: &str| format!(r#"{{"jsonrpc":"2.0","method":"eth_blockNumber"{members}}}"#);
    let (good, notification) = (call(r#","id":1,"params":[]"#), call(""));
    let mut differences = Differences::default();
    for (case, body) in [
        ("no `params`", call(r#","id":0"#)),
        ("null `params`", call(r#","id":1,"params":null"#)),
        ("`params` that are a string", call(r#","id":1,"params":"x""#)),
        ("a string `id`", call(r#","id":"é\n""#)),
        ("a negative `id`", call(r#","id":-1"#)),
        ("a null `id`", call(r#","id":null"#)),
        ("a fractional `id`", call(r#","id":1.5"#)),
        ("an object as `id`", call(r#","id":{}"#)),
        ("an unknown member", call(r#","id":1,"extra":1"#)),
        ("a notification", notification.clone()),
        ("no `jsonrpc`", r#"{"id":1,"method":"eth_blockNumber"}"#.into()),
        ("`jsonrpc` 1.0", good.replace("2.0", "1.0")),
        ("no `method`", r#"{"jsonrpc":"2.0","id":1}"#.into()),
        ("a number as `method`", r#"{"jsonrpc":"2.0","id":1,"method":1}"#.into()),
        ("text that is not JSON", good[..20].into()),
        ("text that is not JSON", String::new()),
        ("JSON that is not a call", "1".into()),
        ("space around the call", format!("\r\n {good}\r\n")),
        ("a byte-order mark", format!("\u{feff}{good}")),
        ("a batch", format!("[{good},{good}]")),
        ("an empty batch", "[]".into()),
        ("a batch with a member that is not a call", format!("[{good},1]")),
        ("a batch with a notification", format!("[{good},{notification}]")),
        ("`eth_subscribe` over HTTP", request(1, "eth_subscribe", json!(["newHeads"])).to_string()),
    ] {
        differences.compare(case, post(anvil, &body).await, post(gateway, &body).await);
    }
    differences.are_listed_under("Envelopes");
}

/// Makes the same filter on both sides. A refusal stands in for its id.
async fn install(sides: [&Rpc; 2], method: &str, params: Value) -> [Value; 2] {
    let [anvil, gateway] = sides.map(async |side| without_wording(side.ask(method, params.clone()).await.json()));
    [anvil.await, gateway.await]
}

async fn ask(sides: [&Rpc; 2], method: &str, filters: &[Value; 2]) -> [Value; 2] {
    let [anvil, gateway] = [0, 1].map(async |side| match filters[side].get("result") {
        Some(id) => without_wording(sides[side].ask(method, json!([id])).await.json()),
        None => filters[side].clone(),
    });
    [anvil.await, gateway.await]
}

#[tokio::test]
async fn filters_get_anvils_replies() {
    let Stack { anvil, gateway, .. } = &Stack::start(FAST).await;
    let (emitter, other) = (Emitter::deploy(anvil).await, Emitter::deploy(anvil).await);
    emitter.emit(anvil, 1).await;
    let (sides, ping, two) = ([&**anvil, &**gateway], Emitter::topic(), B256::with_last_byte(2));
    let mut filters = vec![
        ("a block filter", install(sides, "eth_newBlockFilter", json!([])).await),
        ("`eth_newPendingTransactionFilter`", install(sides, "eth_newPendingTransactionFilter", json!([])).await),
        ("no criteria", install(sides, "eth_newFilter", json!([])).await),
        ("an unknown id", [json!({"result": "0x1"}), json!({"result": "0x1"})]),
        ("a number as id", [json!({"result": 1}), json!({"result": 1})]),
    ];
    for (case, criteria) in [
        ("any log", json!({})),
        ("one address", json!({"address": emitter.address})),
        ("several addresses", json!({"address": [other.address, Address::ZERO]})),
        ("empty lists", json!({"address": [], "topics": [[]]})),
        ("nulls", json!({"address": null, "topics": null})),
        ("topics", json!({"topics": [ping, two]})),
        ("wildcards", json!({"topics": [null, [two, ping]]})),
        ("a null among topics", json!({"topics": [[null, two]]})),
        ("more wildcards than the log has topics", json!({"topics": [ping, null, null]})),
        ("five topics", json!({"topics": [null, null, null, null, null]})),
        ("a short address", json!({"address": "0x1"})),
        ("a reversed range", json!({"fromBlock": "0x9", "toBlock": "0x1"})),
        ("a `fromBlock` that is mined already", json!({"fromBlock": "0x0"})),
        ("a `fromBlock` that is mined already", json!({"fromBlock": "latest"})),
        ("a `fromBlock` above the head", json!({"fromBlock": "0x5"})),
        ("a `toBlock`", json!({"toBlock": "0x5"})),
        ("`fromBlock` `pending`", json!({"fromBlock": "pending"})),
    ] {
        filters.push((case, install(sides, "eth_newFilter", json!([criteria])).await));
    }
    let mut differences = Differences::default();
    let mut compare = async |filters: &[(&str, [Value; 2])], method| {
        let head = anvil.block(anvil.head().await).await;
        eventually("the gateway has the head", async || {
            gateway.call("eth_getBlockByNumber", json!(["latest", false])).await == head
        })
        .await;
        // Making a filter has the gateway look at the chain.
        gateway.call("eth_newBlockFilter", json!([])).await;
        for (case, filter) in filters {
            let [anvil, gateway] = ask(sides, method, filter).await;
            differences.compare(case, anvil, gateway);
        }
    };
    compare(&filters, "eth_getFilterChanges").await;
    for (emitter, value) in [(emitter, 2), (other, 2), (emitter, 3)] {
        emitter.emit(anvil, value).await;
    }
    for method in ["eth_getFilterChanges", "eth_getFilterChanges", "eth_getFilterLogs"] {
        compare(&filters, method).await;
    }
    for method in ["eth_uninstallFilter", "eth_uninstallFilter", "eth_getFilterChanges"] {
        compare(&filters, method).await;
    }
    let reorged = [("a log that is reorged", install(sides, "eth_newFilter", json!([{}])).await)];
    emitter.emit(anvil, 4).await;
    compare(&reorged, "eth_getFilterChanges").await;
    anvil.reorg(1).await;
    compare(&reorged, "eth_getFilterChanges").await;
    differences.are_listed_under("Filters");
}

#[tokio::test]
async fn subscriptions_get_anvils_events() {
    let Stack { anvil, gateway, .. } = &Stack::start(FAST).await;
    let emitter = Emitter::deploy(anvil).await;
    let mut differences = Differences::default();
    for (case, params) in [
        ("`newHeads`", json!(["newHeads"])),
        ("`logs`", json!(["logs", {"address": emitter.address}])),
        ("`logs` without criteria", json!(["logs"])),
        ("`logs` with a short address", json!(["logs", {"address": "0x1"}])),
        ("`newPendingTransactions`", json!(["newPendingTransactions"])),
        ("an unknown kind", json!(["gossip"])),
    ] {
        let mut sockets = [Socket::open(anvil).await, Socket::open(gateway).await];
        let mut stories = Vec::new();
        gateway.head().await;
        for socket in &mut sockets {
            stories.push(without_wording(socket.ask("eth_subscribe", params.clone()).await));
        }
        emitter.emit(anvil, 1).await;
        for (socket, story) in sockets.iter_mut().zip(&mut stories) {
            if let Some(id) = story.get("result") {
                let unsubscribe = async |socket: &mut Socket| socket.ask("eth_unsubscribe", json!([id])).await;
                *story = json!([socket.event(id).await, unsubscribe(socket).await, unsubscribe(socket).await]);
            }
        }
        differences.compare(case, stories[0].clone(), stories[1].clone());
        if params[0] == "newHeads" {
            let body = ["transactions", "uncles", "withdrawals"];
            stories[0][0].as_object_mut().unwrap().retain(|field, _| !body.contains(&field.as_str()));
            differences.compare("the header in `newHeads`", stories[0].take(), stories[1].take());
        }
    }
    differences.are_listed_under("Subscriptions");
}
