//! R6: what can be told about an answer without asking anyone else. Pure.
//!
//! An answer can have a *flaw*, which no honest node of any chain would give it. It can fail a *proof*, such as a
//! header's hash, which some chains compute in their own way. Or there can be a *doubt* about it, which only a second
//! opinion settles.

mod blocks;
mod doubts;
mod finding;
mod fingerprint;
mod logs;
mod memory;
mod proofs;
mod receipts;
#[cfg(test)]
mod tests;
mod transactions;

use std::sync::Arc;

use alloy::primitives::{B256, Bloom};
use serde::Deserialize;

pub use self::{
    doubts::{is_doubtful_error, is_empty},
    finding::{Doubt, Finding, Grounds},
    fingerprint::Fingerprint,
    memory::{Answer, Memory, RECENT, Standing},
    proofs::{Mismatch, Proof},
    receipts::check_root,
    transactions::is_signed_and_pending,
};
use crate::jsonrpc::{Anchor, Call, Json, LogList, Quantity};

/// What is wrong with an answer, in words for an operator. It quotes none of the provider's text.
pub type Flaw = String;

/// What a block's answer said of it.
#[derive(Debug, Default)]
pub struct BlockFacts {
    pub number: u64,
    pub hash: B256,
    /// Set if the header comes to its hash, which also proves its number.
    pub proven_parent: Option<B256>,
    pub transactions: Vec<B256>,
    pub receipts_root: Option<B256>,
    pub bloom: Option<Bloom>,
}

impl BlockFacts {
    fn has(&self, transaction: B256, index: Option<u64>) -> bool {
        match index.map(usize::try_from) {
            Some(index) => index.is_ok_and(|index| self.transactions.get(index) == Some(&transaction)),
            None => self.transactions.contains(&transaction),
        }
    }
}

/// What the checks may draw on.
pub struct Knowledge<'a> {
    pub block: &'a dyn Fn(B256) -> Option<Arc<BlockFacts>>,
    /// Whether a proof is worth computing on this chain.
    pub wants: &'a dyn Fn(Proof) -> bool,
    /// The result in brief, if it is a list of logs that has been read already.
    pub logs: Option<&'a LogList>,
}

/// What was found in an answer that has no flaw.
#[derive(Debug, Default)]
pub struct Inspection {
    /// The proofs that were tried. One that holds has no mismatch.
    pub proofs: Vec<(Proof, Option<Mismatch>)>,
    /// The blocks that it is from, in order.
    pub places: Vec<(u64, B256)>,
    /// A block whose transactions were listed otherwise in an earlier answer.
    pub contradicts: Option<B256>,
    pub block: Option<Arc<BlockFacts>>,
}

impl Inspection {
    pub fn failed(&self) -> impl Iterator<Item = Proof> {
        self.proofs.iter().filter(|(_, mismatch)| mismatch.is_some()).map(|(proof, _)| *proof)
    }
}

/// What a method's result is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Block,
    Header,
    Transaction,
    TransactionAtIndex,
    Receipt,
    Receipts,
    Logs,
}

fn shape(call: &Call) -> Option<Shape> {
    Some(match call.method.label() {
        "eth_getBlockByNumber" | "eth_getBlockByHash" => Shape::Block,
        "eth_getHeaderByNumber" | "eth_getHeaderByHash" => Shape::Header,
        "eth_getTransactionByHash" => Shape::Transaction,
        "eth_getTransactionByBlockNumberAndIndex" | "eth_getTransactionByBlockHashAndIndex" => {
            Shape::TransactionAtIndex
        }
        "eth_getTransactionReceipt" => Shape::Receipt,
        "eth_getBlockReceipts" => Shape::Receipts,
        "eth_getLogs" => Shape::Logs,
        _ => return None,
    })
}

/// Whether anything could be found in a result of this call. A state read about a tag is the usual case where not.
pub fn is_covered(call: &Call, anchor: Anchor) -> bool {
    shape(call).is_some() || matches!(anchor, Anchor::Number(_) | Anchor::Hash | Anchor::Range(_))
}

pub fn inspect(call: &Call, result: &Json, knowledge: &Knowledge) -> Result<Inspection, Flaw> {
    let mut inspector = Inspector { call, anchor: call.anchor(), knowledge, found: Inspection::default() };
    // The pending block has no hash or place to hold it to.
    if inspector.anchor == Anchor::Unknown || result.is_null() {
        return Ok(inspector.found);
    }
    let Some(shape) = shape(call) else { return Ok(inspector.found) };
    match shape {
        Shape::Block | Shape::Header => inspector.block(result, shape == Shape::Block)?,
        Shape::Transaction | Shape::TransactionAtIndex => inspector.transaction(result, shape == Shape::Transaction)?,
        Shape::Receipt => inspector.receipt(result)?,
        Shape::Receipts => inspector.receipts(result)?,
        Shape::Logs => inspector.logs(result)?,
    }
    Ok(inspector.found)
}

struct Inspector<'a> {
    call: &'a Call,
    anchor: Anchor,
    knowledge: &'a Knowledge<'a>,
    found: Inspection,
}

impl Inspector<'_> {
    /// Notes how a proof went, unless the chain is known to fail it.
    fn prove(&mut self, proof: Proof, attempt: impl FnOnce() -> Result<(), Mismatch>) {
        if (self.knowledge.wants)(proof) {
            self.found.proofs.push((proof, attempt().err()));
        }
    }

    /// Notes whether the answer has the fields that Ethereum's nodes give it.
    fn expect_fields(&mut self, has_them: bool) {
        self.prove(Proof::Fields, || if has_them { Ok(()) } else { Err(Mismatch::Foreign) });
    }

    /// Holds an answer about the block in the call's first param to that block.
    fn is_of_the_block_asked_for(&self, number: u64, hash: B256) -> Result<(), Flaw> {
        match (self.anchor, self.call.hash()) {
            // `earliest` is the oldest block that the node has kept.
            (Anchor::Number(asked @ 1..), _) if asked != number => {
                Err(format!("block {asked} was asked for, and the answer is of block {number}"))
            }
            (Anchor::Hash, Some(asked)) if asked != hash => {
                Err(format!("block {asked} was asked for, and the answer is of block {hash}"))
            }
            _ => Ok(()),
        }
    }

    /// Notes that the answer places a transaction in a block.
    fn place(&mut self, transaction: B256, index: Option<Quantity>, number: u64, block: B256) {
        self.found.places.push((number, block));
        let Some(known) = (self.knowledge.block)(block) else { return };
        if known.number != number || !known.has(transaction, index.map(|index| index.0)) {
            self.found.contradicts = Some(block);
        }
    }
}

/// Reads an answer that must be a `T`, which is called `what`.
fn read<'a, T: Deserialize<'a>>(text: &'a [u8], what: &str) -> Result<T, Flaw> {
    serde_json::from_slice(text).map_err(|_| format!("{what} lacks a field, or has one that cannot be read"))
}

fn ensure(holds: bool, flaw: impl FnOnce() -> Flaw) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(flaw()) }
}
