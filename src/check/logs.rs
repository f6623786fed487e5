//! The checks of a list of logs.

use alloy::primitives::B256;

use super::{BlockFacts, Flaw, Inspector, Mismatch, Proof, ensure};
use crate::jsonrpc::{Anchor, Json, LogGroup, LogList};

impl Inspector<'_> {
    pub(super) fn logs(&mut self, result: &Json) -> Result<(), Flaw> {
        let text = result.as_bytes();
        match self.knowledge.logs {
            Some(list) => self.log_list(list, text),
            None => {
                let list =
                    LogList::read(self.call, text).ok_or("a log lacks a field, or has one that cannot be read")?;
                self.log_list(&list, text)
            }
        }
    }

    fn log_list(&mut self, list: &LogList, text: &[u8]) -> Result<(), Flaw> {
        let groups = &list.groups;
        let repeated = list.repeated_block();
        let mut previous = None;
        for group in groups {
            let number = group.number;
            ensure(previous != Some(number), || format!("the logs of block {number} are from two forks"))?;
            ensure(previous < Some(number), || format!("a log of block {number} follows a later block's"))?;
            ensure(repeated != Some(number), || format!("the logs of block {number} have an earlier block's hash"))?;
            ensure(group.is_block_asked_for, || format!("a log is of block {number}, which was not asked for"))?;
            ensure(!group.has_repeat(text), || format!("a log of block {number} comes twice"))?;
            ensure(group.fits_filter, || format!("a log of block {number} does not fit the filter"))?;
            previous = Some(number);

            self.found.places.push((number, group.hash));
            if (self.knowledge.block)(group.hash).is_some_and(|block| !may_be_in(&block, group, text)) {
                self.found.contradicts = Some(group.hash);
            }
        }
        if !groups.is_empty() {
            // A block that is asked for by its hash may have been replaced.
            let may_be_removed = self.anchor == Anchor::Hash;
            let is_usual = |group: &LogGroup| group.has_transaction_hashes && (may_be_removed || !group.has_removed);
            self.expect_fields(groups.iter().all(is_usual));
        }
        // Order is shown only where a block has several logs.
        if groups.iter().any(|group| group.count > 1) {
            let disordered = groups.iter().find(|group| !group.is_in_order);
            let mismatch = |group: &LogGroup| Mismatch::Computed(B256::left_padding_from(&group.number.to_be_bytes()));
            self.prove(Proof::Order, || disordered.map(mismatch).map_or(Ok(()), Err));
        }
        Ok(())
    }
}

/// Some of zkSync's logs have a transaction hash of zeros.
fn may_be_in(block: &BlockFacts, group: &LogGroup, text: &[u8]) -> bool {
    let is_in_block =
        |(hash, index): (Option<B256>, _)| hash.is_none_or(|hash| hash.is_zero() || block.has(hash, index));
    block.number == group.number && group.transactions(text).all(is_in_block)
}
