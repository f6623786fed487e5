//! Finding the block that spent a nonce.
//!
//! Receipts and counts only say where to look. What is stored is read from the block itself, so a
//! provider that lags or returns a false null can delay a status but not falsify it.

use alloy::primitives::Address;

use crate::{
    store::transactions::{BlockId, Origin, Query, Record, Spender, Spent},
    tx::{
        lifecycle::Change,
        world::{At, Block, Failed, World},
    },
};

/// Whether the transaction reverted in this block, if a provider will say.
pub async fn reverted(world: &impl World, record: &Record, block: BlockId) -> Option<bool> {
    let receipt = world.receipt(record.chain_hash()).await.ok()??;
    (receipt.block == block).then_some(receipt.reverted)
}

/// Stores that the block holds the transaction, and so has beaten its siblings. Fails if it does not hold it.
pub async fn mark_mined(
    world: &impl World,
    record: &Record,
    block: &Block,
    reverted: Option<bool>,
) -> Result<(), Failed> {
    let hash = record.chain_hash();
    let index = block.transactions.iter().position(|other| *other == hash).ok_or(Failed)? as u64;
    // Siblings go first: after a crash in between, this record is still waiting and all is done again.
    if let Some(Origin { from, nonce, .. }) = record.origin {
        for sibling in world.records(Query::Siblings { from, nonce }).await? {
            if sibling.hash != record.hash {
                let beaten = Spent { block: block.id, by: Spender::Rival(Some(hash)) };
                world.update(sibling.hash, Change::Spend(beaten), Vec::new()).await?;
            }
        }
    }
    let spent = Spent { block: block.id, by: Spender::Itself { index, reverted } };
    let updated = world.update(record.hash, Change::Spend(spent), Vec::new()).await?;
    if updated.record.mined_late.is_some() {
        world.raise(&updated.record);
    }
    Ok(())
}

/// Marks the transaction as mined if its receipt leads to it. `last` saves fetching one block many times.
pub async fn by_receipt(world: &impl World, record: &Record, last: &mut Option<Block>) -> Result<bool, Failed> {
    let Some(receipt) = world.receipt(record.chain_hash()).await? else { return Ok(false) };
    let block = match last.take().filter(|block| block.id == receipt.block) {
        Some(block) => block,
        None => world.block(receipt.block.number).await?,
    };
    let reverted = (block.id == receipt.block).then_some(receipt.reverted);
    mark_mined(world, record, last.insert(block), reverted).await.map(|()| true)
}

/// Finds what spent the record's nonce from the sender's counts, and stores it.
pub async fn by_nonce(world: &impl World, record: &Record) -> Result<(), Failed> {
    let Origin { from, nonce, .. } = record.origin.ok_or(Failed)?;
    let block = world.block(first_height_past(world, from, nonce).await?).await?;
    if block.transactions.contains(&record.hash) {
        return mark_mined(world, record, &block, None).await;
    }
    let rival = world.find_in_block(block.id.hash, from, nonce).await?;
    if rival.is_none() {
        // An authorization leaves only the counts as proof. Asked by hash, both are of this very fork.
        let before = world.count(from, At::Hash(block.parent)).await?;
        let after = world.count(from, At::Hash(block.id.hash)).await?;
        if !(before..after).contains(&nonce) {
            return Err(Failed);
        }
    }
    let spent = Spent { block: block.id, by: Spender::Rival(rival) };
    world.update(record.hash, Change::Spend(spent), Vec::new()).await.map(drop)
}

/// Searches backwards from the head, since a full node keeps only recent state.
async fn first_height_past(world: &impl World, from: Address, nonce: u64) -> Result<u64, Failed> {
    let mut spent = world.head().await?;
    let mut unspent = None;
    let mut stride = 1u64;
    loop {
        let probe = match unspent {
            Some(unspent) if spent - unspent == 1 => return Ok(spent),
            Some(unspent) => unspent + (spent - unspent) / 2,
            None if spent == 0 => return Err(Failed),
            None => spent.saturating_sub(stride),
        };
        stride = stride.saturating_mul(2);
        if world.count(from, At::Number(probe)).await? > nonce {
            spent = probe;
        } else {
            unspent = Some(probe);
        }
    }
}
