//! Finishes the records whose nonce was used in a final block (W7).
//!
//! Until now one provider's word was enough, since it could be taken back. Here two providers must agree on the block,
//! on what in it used the nonce, and on whether that reverted. A lone answer about the contents of an agreed block is
//! taken only when no other provider can give one, and never where agreement is asked for.

use std::{collections::BTreeSet, sync::Arc};

use alloy::primitives::B256;

use super::{batch::each, mined, receipts::Receipts};
use crate::{
    chain::{
        Bar,
        finality::{Agreement, Block, Claims, agreement},
    },
    store::transactions::{BlockId, Query, Record, Replacement, Spender, Spent, Status},
    tx::{
        evidence::{self, Use},
        keys,
        lifecycle::Change,
        world::{Failed, World},
    },
};

/// Finishes the records at one height that `claims` call final, and takes back those that rest on another block.
///
/// With `has_waited`, providers that keep failing to answer are no longer waited for. Fails if any record is left.
pub async fn settle_height(world: &impl World, claims: &Claims, height: u64, has_waited: bool) -> Result<(), Failed> {
    let mut by_bar: Vec<(_, Vec<_>)> = Vec::new();
    for record in world.records(Query::SpentAt(height)).await? {
        let bar = world.bar(record.client.as_ref());
        match by_bar.iter_mut().find(|(other, _)| *other == bar) {
            Some((_, records)) => records.push(record),
            None => by_bar.push((bar, vec![record])),
        }
    }
    let mut outcome = Ok(());
    for (bar, records) in by_bar {
        outcome = outcome.and(settle_records(world, &claims.under(bar), height, &records, has_waited).await);
    }
    outcome
}

/// For records whose clients ask for the same agreement.
async fn settle_records(
    world: &impl World,
    claims: &Claims,
    height: u64,
    records: &[Record],
    has_waited: bool,
) -> Result<(), Failed> {
    let spenders: BTreeSet<_> = records.iter().map(|record| record.rival().unwrap_or(record.chain_hash())).collect();
    let holds = |block: &Block| {
        let held: BTreeSet<_> = block.transactions.iter().copied().filter(|hash| spenders.contains(hash)).collect();
        (block.parent, held)
    };
    let (hash, (parent, held)) = claims.final_block(world, height, holds).await.ok_or(Failed)?;
    let id = BlockId { number: height, hash };
    let bar = claims.bar.as_deref();
    let receipts = Receipts::new(world, id, bar, records.len());
    let block = FinalBlock { world, id, parent, held, bar, receipts, has_waited };
    each(records, |record| block.settle(record)).await
}

/// Stores a record's end, and raises what an operator must hear of it.
pub async fn finish(world: &impl World, record: &Record, change: Change) -> Result<(), Failed> {
    // Raised before the write too, after which no look comes that could make up for a crash.
    if record.mined_late.is_some() {
        world.raise(record);
    }
    let updated = world.update(record.hash, change, Vec::new()).await?;
    if updated.record.displaced {
        world.raise(&updated.record);
    }
    Ok(())
}

/// Takes back what the record says of its nonce.
pub async fn take_back(world: &impl World, record: &Record, block: BlockId) -> Result<(), Failed> {
    let updated = world.update(record.hash, Change::Unspend(block), Vec::new()).await?;
    if updated.record.status == Status::DeadLetter {
        world.raise(&updated.record);
    }
    Ok(())
}

struct FinalBlock<'a, W> {
    world: &'a W,
    id: BlockId,
    parent: B256,
    /// Those of the records' transactions and rivals that it holds.
    held: BTreeSet<B256>,
    bar: Option<&'a Bar>,
    receipts: Receipts<'a, W>,
    has_waited: bool,
}

impl<W: World> FinalBlock<'_, W> {
    async fn settle(&self, record: &Record) -> Result<(), Failed> {
        let Some(spent) = record.spent else { return Ok(()) };
        let by_authorization = spent.by == Spender::Rival(None);
        let spender = record.rival().unwrap_or(record.chain_hash());
        // An authorization can have used the nonce only in a block that lacks the transaction itself.
        if spent.block != self.id || self.held.contains(&spender) == by_authorization {
            return take_back(self.world, record, spent.block).await;
        }
        let change = match spent.by {
            Spender::Itself { reverted, .. } => {
                Change::Settle { spent, reverted: self.reverted(record, spender, reverted).await?, replacement: None }
            }
            Spender::Rival(_) => self.replaced(record, spent).await?,
        };
        finish(self.world, record, change).await
    }

    async fn replaced(&self, record: &Record, spent: Spent) -> Result<Change, Failed> {
        let world = self.world;
        let origin = record.origin.ok_or(Failed)?;
        let stored = world.records(Query::Hashes(record.rival().as_slice())).await?.pop();
        let is_sibling = |rival: &Record| rival.origin.is_some_and(|theirs| theirs.is_sibling_of(&origin));
        let replacement = match stored.filter(|rival| is_sibling(rival) && rival.payment.is_some()) {
            // Its own signed bytes have shown what it is.
            Some(rival) => keys::replacement(record, rival.payment, Some(&rival)),
            None => {
                let ask =
                    |provider| evidence::use_of_nonce(world, Arc::as_ref(provider), self.id.hash, self.parent, origin);
                match self.accept(agreement(&self.receipts.witnesses, self.bar, ask).await)? {
                    Some(Use::By(rival)) if rival.map(|rival| rival.hash) == record.rival() => {
                        mined::replacement(world, record, rival).await?
                    }
                    Some(Use::By(_) | Use::Unused) => return Ok(Change::Unspend(spent.block)),
                    // Every provider has pruned what one of them showed earlier.
                    None => record.replacement,
                }
            }
        };
        let reverted = match (replacement, record.rival()) {
            (Some(Replacement::SamePayment { .. }), Some(bump)) if record.key.is_some() => {
                self.reverted(record, bump, None).await?
            }
            _ => None,
        };
        Ok(Change::Settle { spent, reverted, replacement })
    }

    /// Whether the transaction `hash` reverted in this block. `earlier` is what a provider said when it was mined.
    async fn reverted(&self, record: &Record, hash: B256, earlier: Option<bool>) -> Result<Option<bool>, Failed> {
        let reverted = self.accept(self.receipts.reverted(hash).await)?.or(earlier);
        // `confirmed` should say whether it reverted. Only a key, whose answer depends on that, waits for ever.
        let is_awaited = record.key.is_some() && record.status != Status::Discarded;
        let may_wait = is_awaited || self.world.now() < record.since + self.world.rules().dead_letter_after;
        if reverted.is_none() && (may_wait || !self.has_waited) { Err(Failed) } else { Ok(reverted) }
    }

    /// The answer that may be relied on, or `None` if no provider has one. Fails while a better one may come.
    fn accept<T>(&self, agreement: Agreement<T>) -> Result<Option<T>, Failed> {
        match agreement {
            Agreement::Agreed(answer) => Ok(Some(answer)),
            _ if self.bar.is_some() => Err(Failed),
            Agreement::Unconfirmed { answer, complete: true } => Ok(answer),
            Agreement::Unconfirmed { answer: Some(answer), .. } if self.has_waited => Ok(Some(answer)),
            Agreement::Unconfirmed { .. } | Agreement::Disputed => Err(Failed),
        }
    }
}
