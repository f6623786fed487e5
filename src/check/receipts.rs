//! The checks of one receipt, and of all of a block's.

use std::collections::HashSet;

use alloy::{
    primitives::{Address, B256, Bloom, Bytes, Log, keccak256},
    rlp::Encodable,
};
use serde::Deserialize;

use super::{
    Flaw, Inspector, Mismatch, Proof, ensure,
    proofs::{self, DEPOSIT},
    read,
};
use crate::jsonrpc::{Json, Quantity};

/// The last of Ethereum's own types of transaction.
const LAST_TYPE: u8 = 4;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireReceipt {
    transaction_hash: B256,
    transaction_index: Option<Quantity>,
    block_hash: Option<B256>,
    block_number: Option<Quantity>,
    from: Option<Address>,
    logs: Vec<WireLog>,
    logs_bloom: Option<Bytes>,
    #[serde(rename = "type")]
    kind: Option<Quantity>,
    status: Option<Quantity>,
    /// In place of a status, before 2017.
    root: Option<Bytes>,
    gas_used: Option<Quantity>,
    cumulative_gas_used: Option<Quantity>,
    deposit_nonce: Option<Quantity>,
    deposit_receipt_version: Option<Quantity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireLog {
    address: Address,
    topics: Vec<B256>,
    data: Bytes,
    block_hash: Option<B256>,
    block_number: Option<Quantity>,
    transaction_hash: Option<B256>,
    log_index: Option<Quantity>,
    removed: Option<bool>,
}

impl WireReceipt {
    /// `None` for a preconfirmation.
    fn block(&self) -> Option<(u64, B256)> {
        Some((self.block_number?.0, self.block_hash.filter(|hash| !hash.is_zero())?))
    }

    fn check_logs(&self) -> Result<(), Flaw> {
        // Some of zkSync's logs have a transaction hash of zeros.
        let is_its_own = |log: &WireLog| {
            log.transaction_hash.is_none_or(|hash| hash.is_zero() || hash == self.transaction_hash)
                && self.block().is_none_or(|(number, block)| {
                    log.block_hash.is_none_or(|hash| hash == block)
                        && log.block_number.is_none_or(|its| its.0 == number)
                })
        };
        ensure(self.logs.iter().all(is_its_own), || {
            format!("the receipt of {} holds a log of another transaction or block", self.transaction_hash)
        })
    }

    fn has_usual_fields(&self) -> bool {
        let is_usual = |log: &WireLog| log.removed != Some(true) && log.transaction_hash == Some(self.transaction_hash);
        (self.status.is_some() || self.root.is_some())
            && (self.from.is_some() && self.gas_used.is_some() && self.cumulative_gas_used.is_some())
            && self.logs.iter().all(is_usual)
    }

    /// A transaction that used no gas is the chain's own.
    fn is_made_up(&self) -> bool {
        self.gas_used == Some(Quantity(0)) && self.kind != Some(Quantity(DEPOSIT.into()))
    }

    fn bloom(&self) -> Bloom {
        let mut bloom = Bloom::ZERO;
        self.logs.iter().for_each(|log| bloom.accrue_raw_log(log.address, &log.topics));
        bloom
    }

    fn check_bloom(&self) -> Result<(), Mismatch> {
        let stated = self.logs_bloom.as_ref().ok_or(Mismatch::Foreign)?;
        let proved = proofs::compare(keccak256(self.bloom()), keccak256(stated));
        proved.map_err(|mismatch| if self.is_made_up() { Mismatch::Foreign } else { mismatch })
    }

    /// As the receipts root has it. `None` for a kind that is neither Ethereum's nor a deposit.
    fn encode(&self) -> Option<Vec<u8>> {
        let kind = u8::try_from(self.kind.map_or(0, |kind| kind.0))
            .ok()
            .filter(|kind| *kind <= LAST_TYPE || *kind == DEPOSIT)?;
        let outcome: Box<dyn Encodable> = match self.status {
            Some(status) => Box::new(status.0),
            None => Box::new(self.root.clone()?),
        };
        let logs: Vec<_> =
            self.logs.iter().map(|log| Log::new_unchecked(log.address, log.topics.clone(), log.data.clone())).collect();
        let gas = self.cumulative_gas_used?.0;
        let bloom = self.logs_bloom.as_ref()?;
        let mut fields: Vec<&dyn Encodable> = vec![&*outcome, &gas, bloom, &logs];
        // A deposit's nonce counts only since the version came with it.
        if let (DEPOSIT, Some(nonce), Some(version)) = (kind, &self.deposit_nonce, &self.deposit_receipt_version) {
            fields.extend([&nonce.0 as &dyn Encodable, &version.0]);
        }
        Some(proofs::typed_list(kind, &fields))
    }
}

/// Whether these are all the receipts of a block whose header has this root.
pub fn check_root(receipts: &Json, stated: Option<B256>) -> Result<(), Mismatch> {
    root(&receipts.parse::<Vec<_>>().map_err(|_| Mismatch::Computed(B256::ZERO))?, stated)
}

fn root(receipts: &[WireReceipt], stated: Option<B256>) -> Result<(), Mismatch> {
    let encoded: Option<Vec<_>> = receipts.iter().map(WireReceipt::encode).collect();
    let (encoded, stated) = encoded.zip(stated).ok_or(Mismatch::Foreign)?;
    let has_made_up = receipts.iter().any(WireReceipt::is_made_up);
    proofs::compare(proofs::root(&encoded), stated)
        .map_err(|mismatch| if has_made_up { Mismatch::Foreign } else { mismatch })
}

impl Inspector<'_> {
    pub(super) fn receipt(&mut self, result: &Json) -> Result<(), Flaw> {
        let receipt: WireReceipt = read(result.as_bytes(), "a receipt")?;
        let hash = receipt.transaction_hash;
        let asked = self.call.hash().unwrap_or(hash);
        ensure(asked == hash, || format!("the receipt of {asked} was asked for, and the answer is that of {hash}"))?;
        receipt.check_logs()?;
        if let Some((number, block)) = receipt.block() {
            self.place(hash, receipt.transaction_index, number, block);
        }
        let first_index = receipt.logs.first().and_then(|log| log.log_index).map_or(0, |index| index.0);
        self.check_contents(std::slice::from_ref(&receipt), first_index);
        Ok(())
    }

    pub(super) fn receipts(&mut self, result: &Json) -> Result<(), Flaw> {
        let receipts: Vec<WireReceipt> = read(result.as_bytes(), "a block's receipt")?;
        let hashes: Vec<_> = receipts.iter().map(|receipt| receipt.transaction_hash).collect();
        let mut block = self.call.hash();
        if let Some(first) = receipts.first() {
            let (number, hash) = first.block().ok_or("a block's receipt names no block")?;
            self.is_of_the_block_asked_for(number, hash)?;
            let mut seen = HashSet::new();
            for receipt in &receipts {
                ensure(receipt.block() == first.block(), || {
                    format!("the receipts of block {number} hold one of another")
                })?;
                let is_new = receipt.transaction_hash.is_zero() || seen.insert(receipt.transaction_hash);
                ensure(is_new, || format!("the receipts of block {number} hold one twice"))?;
                receipt.check_logs()?;
            }
            self.found.places.push((number, hash));
            self.check_order(receipts.iter().map(|receipt| receipt.transaction_index));
            self.check_contents(&receipts, 0);
            block = Some(hash);
        }
        let Some(known) = block.and_then(self.knowledge.block) else { return Ok(()) };
        if known.transactions != hashes {
            self.found.contradicts = Some(known.hash);
        }
        // The root of an empty block would hold on chains that compute all others in their own way.
        if !(receipts.is_empty() && known.transactions.is_empty()) {
            self.prove(Proof::ReceiptsRoot, || root(&receipts, known.receipts_root));
        }
        Ok(())
    }

    /// Their logs must count up from `first_index`.
    fn check_contents(&mut self, receipts: &[WireReceipt], first_index: u64) {
        self.expect_fields(receipts.iter().all(WireReceipt::has_usual_fields));
        // A bloom of nothing would hold on chains that keep none.
        if receipts.iter().any(|receipt| !receipt.logs.is_empty() || receipt.check_bloom().is_err()) {
            self.prove(Proof::LogsBloom, || receipts.iter().try_for_each(WireReceipt::check_bloom));
        }
        let indexes = receipts.iter().flat_map(|receipt| &receipt.logs).map(|log| log.log_index);
        if (0..)
            .zip(indexes)
            .any(|(place, index)| index.is_some_and(|index| index.0.wrapping_sub(first_index) != place))
        {
            self.prove(Proof::Order, || Err(Mismatch::Computed(receipts[0].transaction_hash)));
        }
    }
}
