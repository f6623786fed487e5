//! Storing which block used a record's nonce. That is a fact about the block, which a reorg can take back.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::batch::gather;
use crate::{
    store::transactions::{BlockId, Origin, Query, Record, Replacement, Spender, Spent},
    tx::{
        evidence::{self, SpentBy, SpentNonce},
        keys,
        lifecycle::Change,
        world::{Block, Failed, Rival, World},
    },
};

/// Whether the transaction reverted in this block, if a provider will say.
pub async fn reverted(world: &impl World, record: &Record, block: BlockId) -> Option<bool> {
    let receipt = evidence::receipt(world, record.chain_hash()).await.ok()??;
    (receipt.block == block).then_some(receipt.reverted)
}

/// Stores that the block holds the transaction, and so has beaten its siblings. Fails if it does not hold it.
pub async fn mark(world: &impl World, record: &Record, block: &Block, reverted: Option<bool>) -> Result<(), Failed> {
    let hash = record.chain_hash();
    let index = block.transactions.iter().position(|other| *other == hash).ok_or(Failed)? as u64;
    // Siblings go first: after a crash in between, this record is still waiting and all is done again.
    if let Some(Origin { from, nonce, .. }) = record.origin {
        for sibling in world.records(Query::Siblings { from, nonce }).await? {
            if sibling.chain_hash() != hash && sibling.is_waiting() {
                let beaten = Spent { block: block.id, by: Spender::Rival(Some(hash)) };
                let replacement = keys::replacement(&sibling, record.payment, Some(record));
                world.update(sibling.hash, Change::Spend(beaten, replacement), Vec::new()).await?;
            }
        }
    }
    let spent = Spent { block: block.id, by: Spender::Itself { index, reverted } };
    let updated = world.update(record.hash, Change::Spend(spent, None), Vec::new()).await?;
    if updated.record.mined_late.is_some() {
        world.raise(&updated.record);
    }
    Ok(())
}

/// Marks as mined each transaction whose receipt leads to it, and says of each whether that was so.
pub async fn by_receipts(world: &impl World, records: &[Record]) -> Vec<Result<bool, Failed>> {
    let receipts = gather(records, |record| evidence::receipt(world, record.chain_hash())).await;
    let heights: BTreeSet<_> = receipts.iter().flatten().flatten().map(|receipt| receipt.block.number).collect();
    let heights = Vec::from_iter(heights);
    let blocks = gather(&heights, |height| world.block(*height)).await;
    let blocks: &BTreeMap<_, _> = &heights.iter().copied().zip(blocks).collect();
    let marks = records.iter().zip(receipts).map(|(record, receipt)| async move {
        let Some(receipt) = receipt? else { return Ok(false) };
        let Some(Ok(block)) = blocks.get(&receipt.block.number) else { return Err(Failed) };
        mark(world, record, block, (block.id == receipt.block).then_some(receipt.reverted)).await.map(|()| true)
    });
    join_all(marks.collect::<Vec<_>>()).await
}

/// Finds what spent the record's nonce from the sender's counts, and stores it.
pub async fn by_nonce(world: &impl World, record: &Record) -> Result<(), Failed> {
    let SpentNonce { block, by } =
        evidence::spent_nonce(world, record.origin.ok_or(Failed)?, record.chain_hash()).await?;
    let SpentBy::Rival(rival) = by else { return mark(world, record, &block, None).await };
    let spent = Spent { block: block.id, by: Spender::Rival(rival.map(|rival| rival.hash)) };
    let replacement = replacement(world, record, rival).await?;
    world.update(record.hash, Change::Spend(spent, replacement), Vec::new()).await.map(drop)
}

/// What a rival that a block showed means for the record. It may have been sent here too, under a key.
pub async fn replacement(
    world: &impl World,
    record: &Record,
    rival: Option<Rival>,
) -> Result<Option<Replacement>, Failed> {
    let Some(rival) = rival else { return Ok(Some(Replacement::Unrelated)) };
    let stored = world.records(Query::Hashes(&[rival.hash])).await?.pop();
    Ok(keys::replacement(record, rival.payment, stored.as_ref()))
}
