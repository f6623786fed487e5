//! The checks of a block or a header.

use std::{collections::HashSet, sync::Arc};

use alloy::primitives::{B256, Bloom};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    BlockFacts, Flaw, Inspector, Mismatch, Proof, ensure, proofs, read,
    transactions::{WireTransaction, check_hash},
};
use crate::jsonrpc::{Json, Listed, Quantity};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireBlock<'a> {
    number: Quantity,
    hash: B256,
    parent_hash: B256,
    #[serde(borrow)]
    transactions: Option<Vec<Listed<'a>>>,
    // Some chains put other things in these, or nothing.
    transactions_root: Option<&'a RawValue>,
    receipts_root: Option<&'a RawValue>,
    logs_bloom: Option<&'a RawValue>,
}

fn leniently<'a, T: Deserialize<'a>>(member: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(member?.get()).ok()
}

impl Inspector<'_> {
    pub(super) fn block(&mut self, result: &Json, has_body: bool) -> Result<(), Flaw> {
        let block: WireBlock = read(result.as_bytes(), "a block")?;
        let (number, hash) = (block.number.0, block.hash);
        self.is_of_the_block_asked_for(number, hash)?;
        self.found.places.push((number, hash));
        self.prove(Proof::BlockHash, || proofs::block_hash(result.as_bytes(), hash));
        let is_proven =
            self.found.proofs.iter().any(|(proof, mismatch)| *proof == Proof::BlockHash && mismatch.is_none());
        let proven_parent = is_proven.then_some(block.parent_hash);
        let Some(is_full) = self.call.param::<bool>(1) else { return Ok(()) };
        if !has_body {
            return Ok(());
        }

        let items = block.transactions.as_deref().unwrap_or_default();
        let transactions = if is_full {
            self.whole_transactions(items, &block)?
        } else {
            items
                .iter()
                .map(|item| read(item.0.get().as_bytes(), "a block's list of hashes"))
                .collect::<Result<_, _>>()?
        };
        let mut seen = HashSet::new();
        let are_distinct = transactions.iter().all(|hash: &B256| hash.is_zero() || seen.insert(*hash));
        ensure(are_distinct, || format!("block {number} lists a transaction twice"))?;
        // Hashes alone prove no root, but for that of no transactions at all.
        if let Some(stated) = leniently(block.transactions_root)
            && items.is_empty()
            && let Err(mismatch) = proofs::compare(proofs::root(&[]), stated)
        {
            self.prove(Proof::TransactionsRoot, || Err(mismatch));
        }
        if (self.knowledge.block)(hash).is_some_and(|known| known.transactions != transactions) {
            self.found.contradicts = Some(hash);
        }
        let receipts_root = leniently(block.receipts_root);
        let bloom = leniently::<Bloom>(block.logs_bloom);
        let facts = BlockFacts { number, hash, proven_parent, transactions, receipts_root, bloom };
        self.found.block = Some(Arc::new(facts));
        Ok(())
    }

    /// Returns their hashes.
    fn whole_transactions(&mut self, items: &[Listed], block: &WireBlock) -> Result<Vec<B256>, Flaw> {
        let read_one = |item: &Listed| read::<WireTransaction>(item.0.get().as_bytes(), "a block's transaction");
        let transactions = items.iter().map(read_one).collect::<Result<Vec<_>, _>>()?;
        for transaction in &transactions {
            let is_its_own = transaction.block_hash.is_none_or(|hash| hash == block.hash)
                && transaction.block_number.is_none_or(|number| number == block.number);
            ensure(is_its_own, || format!("block {} holds a transaction of another block", block.number.0))?;
        }
        if transactions.is_empty() {
            return Ok(Vec::new());
        }
        self.check_order(transactions.iter().map(|transaction| transaction.transaction_index));
        if (self.knowledge.wants)(Proof::TransactionsRoot) {
            let encode = |(item, transaction): (&Listed, &WireTransaction)| transaction.encode(item.0.get().as_bytes());
            let encoded: Option<Vec<_>> = items.iter().zip(&transactions).map(encode).collect();
            self.prove(Proof::TransactionsRoot, || {
                let (encoded, stated) = encoded.zip(leniently(block.transactions_root)).ok_or(Mismatch::Foreign)?;
                let has_made_up = encoded.iter().any(|encoded| encoded.is_made_up);
                let hashes =
                    encoded.iter().zip(&transactions).try_for_each(|(encoded, wire)| check_hash(encoded, wire.hash));
                let bytes: Vec<_> = encoded.into_iter().map(|encoded| encoded.bytes).collect();
                let proved = hashes.and_then(|()| proofs::compare(proofs::root(&bytes), stated));
                proved.map_err(|mismatch| if has_made_up { Mismatch::Foreign } else { mismatch })
            });
        }
        Ok(transactions.iter().map(|transaction| transaction.hash).collect())
    }

    /// For all of a block's transactions or receipts, whose indexes must count up from zero.
    pub(super) fn check_order(&mut self, indexes: impl Iterator<Item = Option<Quantity>>) {
        self.prove(Proof::Order, || {
            let misplaced = (0..).zip(indexes).find(|(place, index)| index.is_some_and(|index| index.0 != *place));
            misplaced
                .map_or(Ok(()), |(place, _)| Err(Mismatch::Computed(B256::left_padding_from(&u64::to_be_bytes(place)))))
        });
    }
}
