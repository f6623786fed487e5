//! Makes an up-to-date node answer as one that is behind: nothing past the visible head shows.

use std::io;

use serde_json::{Value, json};

use super::Call;
use crate::support::{Rpc, hex, quantity, request, rpc::try_quantity};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct View {
    pub lag: u64,
    pub frozen: Option<u64>,
    pub false_head: Option<u64>,
    pub log_cap: Option<u64>,
}

impl View {
    /// The reply object for `call`; its id is the caller's to set.
    pub async fn answer(self, node: &Rpc, call: &Call) -> io::Result<Value> {
        let (method, params) = (call.method.as_str(), call.params.clone());
        if self == Self::default() {
            return forward(node, method, params).await;
        }
        let real = quantity(&forward(node, "eth_blockNumber", json!([])).await?["result"]);
        let head = real.saturating_sub(self.lag).min(self.frozen.unwrap_or(u64::MAX));
        let claimed = hex(self.false_head.unwrap_or(head));
        match method {
            "eth_blockNumber" => Ok(json!({"result": claimed})),
            "eth_getLogs" => self.logs(node, params, head).await,
            "eth_getBlockByNumber" if params[0] == "latest" => {
                let mut reply = forward(node, method, json!([hex(head), params[1]])).await?;
                reply["result"]["number"] = claimed.into();
                Ok(reply)
            }
            _ if head == real => forward(node, method, params).await,
            _ => as_of(head, node, method, params).await,
        }
    }

    /// Like older geth, it leaves out the blocks that it lacks and says nothing.
    async fn logs(self, node: &Rpc, mut params: Value, head: u64) -> io::Result<Value> {
        if let Some(hash) = params[0].get("blockHash") {
            let block = forward(node, "eth_getBlockByHash", json!([hash, false])).await?;
            if is_past(head, &block["result"]["number"]) {
                return Ok(error(-32000, "unknown block"));
            }
            return forward(node, "eth_getLogs", params).await;
        }
        let number = |bound: &Value| {
            if bound == "earliest" { 0 } else { try_quantity(bound).unwrap_or(head) }
        };
        let (from, to) = (number(&params[0]["fromBlock"]), number(&params[0]["toBlock"]));
        if let Some(cap) = self.log_cap.filter(|cap| to.saturating_sub(from) >= *cap) {
            return Ok(error(-32600, &format!("You can make eth_getLogs requests with up to a {cap} block range.")));
        }
        if from > head {
            return Ok(json!({"result": []}));
        }
        params[0]["fromBlock"] = hex(from).into();
        params[0]["toBlock"] = hex(to.min(head)).into();
        forward(node, "eth_getLogs", params).await
    }
}

async fn as_of(head: u64, node: &Rpc, method: &str, mut params: Value) -> io::Result<Value> {
    if let (Some((position, missing)), Some(params)) = (block_parameter(method), params.as_array_mut()) {
        if params.len() == position {
            params.push("latest".into());
        }
        match params.get_mut(position) {
            Some(block) if *block == "latest" || *block == "pending" => *block = hex(head).into(),
            Some(block) if is_past(head, block) => return Ok(missing),
            _ => {}
        }
    }
    let mut reply = forward(node, method, params).await?;
    let result = &reply["result"];
    if [&result["number"], &result["blockNumber"], &result[0]["blockNumber"]].iter().any(|block| is_past(head, block)) {
        reply["result"] = Value::Null;
    }
    Ok(reply)
}

/// Where `method` names its block, and what geth says when it lacks that block.
fn block_parameter(method: &str) -> Option<(usize, Value)> {
    let no_header = error(-32000, "header not found");
    match method {
        "eth_getBlockByNumber" | "eth_getBlockReceipts" | "eth_getBlockTransactionCountByNumber" => {
            Some((0, json!({"result": null})))
        }
        "eth_getBalance" | "eth_getCode" | "eth_getTransactionCount" | "eth_call" | "eth_feeHistory" => {
            Some((1, no_header))
        }
        "eth_getStorageAt" | "eth_getProof" => Some((2, no_header)),
        _ => None,
    }
}

fn is_past(head: u64, block: &Value) -> bool {
    try_quantity(block).is_some_and(|number| number > head)
}

pub(super) fn error(code: i64, message: &str) -> Value {
    json!({"error": {"code": code, "message": message}})
}

pub(super) async fn forward(node: &Rpc, method: &str, params: Value) -> io::Result<Value> {
    let response = node.try_post(&[], request(1, method, params).to_string()).await.map_err(io::Error::other)?;
    Ok(serde_json::from_str(&response.text)?)
}
