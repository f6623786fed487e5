//! Makes anvil answer as the nodes of other chains do, or as a node that is set up differently.

use std::{io, ops::Range, time::Duration};

use alloy::{
    consensus::{Transaction, TxEnvelope, transaction::SignerRecoverable},
    eips::Decodable2718,
    primitives::Bytes,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Call,
    view::{View, error, forward},
};
use crate::support::{Rpc, SEND, hex, quantity, rpc::try_quantity};

/// How long a sequencer with no pool waits for the nonces below one that is too high.
const GAP_WAIT: Duration = Duration::from_millis(50);

#[derive(Clone, Default, PartialEq)]
pub(super) struct Quirks {
    pub hides_pool: bool,
    pub refuses_gaps: bool,
    pub lacks_index: bool,
    /// The block that it calls `finalized`, or its head if that is lower.
    pub finalized: Option<u64>,
    /// Heights with no block, and the reply to a call about one.
    pub skipped: Option<(Range<u64>, Value)>,
    /// Pairs of texts: what the caller sees, and what the node sees in its place.
    pub disguises: Vec<(String, String)>,
}

impl Quirks {
    /// The reply object for `call`, from a node that has these quirks and this view of the chain.
    pub async fn answer(&self, view: View, node: &Rpc, call: &Call) -> io::Result<Value> {
        let mut call = call.clone();
        for (shown, real) in &self.disguises {
            call.params = replace(&call.params, shown, real)?;
        }
        let method = call.method.as_str();
        if self.refuses_gaps
            && method == SEND
            && let Some(refusal) = refuse_gap(node, &call.params[0]).await?
        {
            return Ok(refusal);
        }
        if self.hides_pool && method == "eth_getTransactionCount" && call.params[1] == "pending" {
            call.params[1] = "latest".into();
        }
        if let Some(finalized) = self.finalized
            && call.params[0] == "finalized"
        {
            let head = quantity(&forward(node, "eth_blockNumber", json!([])).await?["result"]);
            call.params[0] = hex(finalized.min(head)).into();
        }

        let mut reply = match &self.skipped {
            Some((heights, missing)) => without_heights(heights, missing, view, node, &call).await?,
            None => view.answer(node, &call).await?,
        };
        if matches!(method, "eth_getTransactionByHash" | "eth_getTransactionReceipt") {
            let mined = !reply["result"]["blockNumber"].is_null();
            if (mined && self.lacks_index) || (!mined && self.hides_pool) {
                reply = json!({"result": null});
            }
        }
        for (shown, real) in &self.disguises {
            reply = replace(&reply, real, shown)?;
        }
        Ok(reply)
    }
}

async fn without_heights(
    heights: &Range<u64>,
    missing: &Value,
    mut view: View,
    node: &Rpc,
    call: &Call,
) -> io::Result<Value> {
    if call.params.as_array().into_iter().flatten().filter_map(try_quantity).any(|height| heights.contains(&height)) {
        return Ok(missing.clone());
    }
    if quantity(&forward(node, "eth_blockNumber", json!([])).await?["result"]) < heights.end {
        view.frozen = Some(heights.start - 1);
    }
    let mut reply = view.answer(node, call).await?;
    if reply["result"]["number"] == hex(heights.end) {
        let before = forward(node, "eth_getBlockByNumber", json!([hex(heights.start - 1), false])).await?;
        reply["result"]["parentHash"] = before["result"]["hash"].clone();
    }
    Ok(reply)
}

/// Arbitrum's refusal, if a lower nonce of the transaction's sender is missing.
async fn refuse_gap(node: &Rpc, raw: &Value) -> io::Result<Option<Value>> {
    let raw: Bytes = serde_json::from_value(raw.clone())?;
    let transaction = TxEnvelope::decode_2718_exact(&raw).map_err(io::Error::other)?;
    let (from, nonce) = (transaction.recover_signer().map_err(io::Error::other)?, transaction.nonce());
    sleep(GAP_WAIT).await;
    let next = quantity(&forward(node, "eth_getTransactionCount", json!([from, "pending"])).await?["result"]);
    Ok((nonce > next).then(|| error(-32000, &format!("nonce too high: address {from}, tx: {nonce} state: {next}"))))
}

fn replace(value: &Value, from: &str, to: &str) -> io::Result<Value> {
    Ok(serde_json::from_str(&value.to_string().replace(from, to))?)
}
