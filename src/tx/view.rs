//! A transaction as operators and webhooks see it. The stored record may change shape; this may only grow.

use std::sync::Arc;

use alloy::primitives::{Address, B256, U64, U128, U256};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::store::transactions::{Cause, Entry, History, Millis, Record, Spender, Status, Stored};

#[derive(Debug, Serialize)]
pub struct View {
    hash: B256,
    chain: String,
    from: Option<Address>,
    nonce: Option<u64>,
    to: Option<Address>,
    value: Option<U256>,
    gas: Option<U64>,
    max_fee_per_gas: Option<U128>,
    max_priority_fee_per_gas: Option<U128>,
    max_fee_per_blob_gas: Option<U128>,
    client: Option<Arc<str>>,
    idempotency_key: Option<Arc<str>>,
    ladder: Option<B256>,
    status: Status,
    diagnosis: Option<Diagnosis>,
    block_number: Option<u64>,
    block_hash: Option<B256>,
    reverted: Option<bool>,
    replaced_by: Option<B256>,
    displaced: bool,
    private: bool,
    provider: Option<Arc<str>>,
    resends: u32,
    problem: Option<Arc<str>>,
    error: Option<Value>,
    created_at: Timestamp,
    updated_at: Timestamp,
    #[serde(flatten)]
    past: Option<Past>,
}

#[derive(Debug, Serialize)]
struct Diagnosis {
    cause: Cause,
    explanation: String,
    replace_with: Fees,
}

/// Named as a transaction names them.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Fees {
    max_fee_per_gas: U128,
    max_priority_fee_per_gas: U128,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_fee_per_blob_gas: Option<U128>,
}

#[derive(Debug, Serialize)]
struct Past {
    history: Vec<Line>,
    history_omitted: u64,
}

#[derive(Debug, Serialize)]
struct Line {
    at: Timestamp,
    event: String,
    provider: Option<Arc<str>>,
    what: String,
    detail: Option<Arc<str>>,
}

/// The body of the status webhook.
#[derive(Serialize)]
struct StatusChange {
    /// The same in every delivery of one change.
    id: String,
    kind: &'static str,
    previous_status: Option<Status>,
    #[serde(flatten)]
    transaction: View,
}

impl View {
    fn new(chain: &str, record: &Record) -> Self {
        let mut block = None;
        let mut reverted = None;
        let mut replaced_by = None;
        match record.spent.map(|spent| (spent.block, spent.by)) {
            Some((id, Spender::Itself { reverted: known, .. })) => (block, reverted) = (Some(id), known),
            // Until that block is final the rival may yet lose.
            Some((_, Spender::Rival(rival))) if record.status == Status::Replaced => replaced_by = rival,
            _ => {}
        }
        let refusal = if block.is_none() { record.refusal.as_ref() } else { None };
        let details = record.details;
        let fees = record.fees();
        let diagnosis = record.diagnosis.as_ref().map(|diagnosis| Diagnosis {
            cause: diagnosis.cause,
            explanation: diagnosis.explanation.clone(),
            replace_with: Fees {
                max_fee_per_gas: U128::from(diagnosis.replace_with.max_fee),
                max_priority_fee_per_gas: U128::from(diagnosis.replace_with.tip),
                max_fee_per_blob_gas: diagnosis.replace_with.blob_fee.map(U128::from),
            },
        });
        Self {
            hash: record.chain_hash(),
            chain: chain.to_owned(),
            from: record.origin.map(|origin| origin.from),
            nonce: record.nonce(),
            to: details.and_then(|details| details.to),
            value: details.map(|details| details.value),
            gas: details.map(|details| U64::from(details.gas)),
            max_fee_per_gas: fees.map(|fees| U128::from(fees.max_fee)),
            max_priority_fee_per_gas: fees.map(|fees| U128::from(fees.tip)),
            max_fee_per_blob_gas: fees.and_then(|fees| fees.blob_fee).map(U128::from),
            client: record.client.clone(),
            idempotency_key: record.key_text.clone(),
            ladder: record.ladder,
            status: record.status,
            diagnosis,
            block_number: block.map(|block| block.number),
            block_hash: block.map(|block| block.hash),
            reverted,
            replaced_by,
            displaced: record.displaced,
            private: record.private,
            provider: record.holder.clone(),
            resends: record.resends,
            problem: if record.status.is_given_up() { record.problem.clone() } else { None },
            error: refusal.and_then(|refusal| serde_json::from_str(&refusal.error).ok()),
            created_at: time(record.created_at),
            updated_at: time(record.updated_at),
            past: None,
        }
    }
}

impl From<Stored> for View {
    fn from(Stored { chain, record, history: History { entries, omitted } }: Stored) -> Self {
        let line = |Entry { at, event, provider, what, detail }| Line {
            at: time(at),
            event: event.into(),
            provider,
            what: what.into(),
            detail,
        };
        let past = Past { history: entries.into_iter().map(line).collect(), history_omitted: omitted };
        Self { past: Some(past), ..Self::new(&chain, &record) }
    }
}

pub fn status_change(chain: &str, previous_status: Option<Status>, record: &Record) -> serde_json::Result<String> {
    let id = format!("{chain}-{}-{}-{}", record.hash, record.created_at, record.version);
    let transaction = View::new(chain, record);
    serde_json::to_string(&StatusChange { id, kind: "transaction_status", previous_status, transaction })
}

fn time(at: Millis) -> Timestamp {
    Timestamp::from_millisecond(at.cast_signed()).unwrap_or(Timestamp::MAX)
}
