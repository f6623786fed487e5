//! Follows a chain's stored transactions to their end.
//!
//! A block is matched against the store, so one that mines nothing of ours costs no provider call,
//! however many are pending. Everything else is driven by each record's due time. The watcher's own
//! state is only a list of chores: a new watcher, on any replica, starts with all of them.

mod evidence;
mod plan;
mod resend;
mod review;
mod sweep;

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;

use self::{review::Reasons, sweep::Sweeps};
use super::{
    lifecycle::Change,
    world::{Block, Failed, World},
};
use crate::store::transactions::{BlockId, Lane, Millis, Query, Record, Spender, Status};

/// Records, lanes or heights taken from the store at a time.
const PAGE: usize = 256;
/// Lanes, or records of one block, worked on at once.
const AT_ONCE: usize = 32;
/// The depth taken for final on a chain that has no `finalized` block.
const DEFAULT_CONFIRMATIONS: u64 = 64;
/// The `finalized` block is asked for once a head, but no more often than this on a fast chain.
const FINALITY_AGE: Millis = 1_000;

pub struct Watcher<'a, W> {
    world: &'a W,
    chores: Mutex<Chores>,
}

#[derive(Default)]
struct Chores {
    head: Option<u64>,
    finality: Option<Finality>,
    /// Blocks were missed, so every block that a record names must be checked.
    recheck: bool,
    sweeps: Sweeps,
}

/// The final height, and the head and time at which it was asked for.
#[derive(Clone, Copy)]
struct Finality {
    height: u64,
    head: u64,
    asked_at: Millis,
}

impl<'a, W: World> Watcher<'a, W> {
    pub fn new(world: &'a W) -> Self {
        Self { world, chores: Mutex::default() }
    }

    /// Blocks up to `head` may have gone unseen.
    pub fn catch_up(&self, head: u64) {
        let mut chores = self.chores.lock();
        chores.head = Some(head);
        chores.recheck = true;
        chores.sweeps.missed_blocks();
    }

    /// Takes in the next canonical block.
    pub async fn add_block(&self, block: &Block) {
        self.chores.lock().head = Some(block.id.number);
        if self.match_block(block).await.is_err() {
            self.catch_up(block.id.number);
        }
    }

    async fn match_block(&self, block: &Block) -> Result<(), Failed> {
        let world = self.world;
        let mut mined = world.records(Query::Hashes(&block.transactions)).await?;
        mined.retain(|record| !record.status.is_final());
        each(&mined, |record| async move {
            let reverted = evidence::reverted(world, record, block.id).await;
            evidence::mark_mined(world, record, block, reverted).await
        })
        .await?;
        let spent = world.records(Query::SpentAt(block.id.number)).await?;
        each(&spent, |record| self.settle_record(record, block.id, false)).await
    }

    /// Finishes the records whose block is final, and takes back those whose block is gone.
    pub async fn settle(&self) {
        let (head, recheck) = {
            let mut chores = self.chores.lock();
            let Some(head) = chores.head else { return };
            (head, std::mem::take(&mut chores.recheck))
        };
        if self.settle_heights(head, recheck).await.is_err() {
            self.chores.lock().recheck |= recheck;
        }
    }

    async fn settle_heights(&self, head: u64, recheck: bool) -> Result<(), Failed> {
        let mut from = 0;
        loop {
            let heights = self.world.heights(from, PAGE).await?;
            for &height in &heights {
                let is_final = height <= self.final_height(head).await?;
                if !is_final && (!recheck || height > head) {
                    return Ok(());
                }
                let canonical = self.world.block(height).await?.id;
                let spent = self.world.records(Query::SpentAt(height)).await?;
                each(&spent, |record| self.settle_record(record, canonical, is_final)).await?;
                from = height + 1;
            }
            if heights.len() < PAGE {
                return Ok(());
            }
        }
    }

    async fn final_height(&self, head: u64) -> Result<u64, Failed> {
        let at_depth = |confirmations: u64| head.saturating_sub(confirmations.saturating_sub(1));
        if let Some(confirmations) = self.world.rules().confirmations {
            return Ok(at_depth(confirmations));
        }
        let (known, now) = (self.chores.lock().finality, self.world.now());
        if let Some(known) = known.filter(|known| known.head == head || now < known.asked_at + FINALITY_AGE) {
            return Ok(known.height.min(head));
        }
        let height = self.world.finalized().await?.unwrap_or(at_depth(DEFAULT_CONFIRMATIONS)).min(head);
        self.chores.lock().finality = Some(Finality { height, head, asked_at: now });
        Ok(height)
    }

    async fn settle_record(&self, record: &Record, canonical: BlockId, is_final: bool) -> Result<(), Failed> {
        let world = self.world;
        let Some(spent) = record.spent else { return Ok(()) };
        let change = if spent.block != canonical {
            // The record may rest on a newer look at the chain than `canonical` does.
            if world.block(canonical.number).await?.id == spent.block {
                return Ok(());
            }
            Change::Unspend(spent.block)
        } else if is_final {
            let mut reverted = None;
            if let Spender::Itself { reverted: None, .. } = spent.by {
                reverted = evidence::reverted(world, record, canonical).await;
                // `confirmed` should say whether it reverted, but not wait for ever on a pruned receipt.
                if reverted.is_none() && !world.rules().is_overdue(record, world.now()) {
                    return Ok(());
                }
            }
            if record.mined_late.is_some() {
                world.raise(record);
            }
            Change::Settle { block: canonical, reverted }
        } else {
            return Ok(());
        };
        let updated = world.update(record.hash, change, Vec::new()).await?;
        if updated.record.status == Status::DeadLetter {
            world.raise(&updated.record);
        }
        Ok(())
    }

    /// Reviews the lanes that are due, and the next part of a sweep. Returns whether more is waiting.
    pub async fn review(&self) -> Result<bool, Failed> {
        let (world, now) = (self.world, self.world.now());
        let due = world.records(Query::Due { now, limit: PAGE }).await?;
        let backlog = due.len() == PAGE;
        let mut lanes: BTreeMap<Lane, Reasons> = BTreeMap::new();
        for record in due {
            lanes.entry(record.lane()).or_default().due.push(record);
        }
        let sweep = self.chores.lock().sweeps.next(review::providers_up(world));
        let mut more_lanes = false;
        if let Some(sweep) = sweep {
            let swept = world.lanes(sweep.after, PAGE).await?;
            more_lanes = swept.len() == PAGE;
            self.chores.lock().sweeps.advance(swept.last().copied().filter(|_| more_lanes));
            for lane in swept {
                lanes.entry(lane).or_default().missed_blocks = sweep.missed_blocks;
            }
        }
        for lane in self.chores.lock().sweeps.retries(now) {
            lanes.entry(lane).or_default().missed_blocks = true;
        }
        let lanes: Vec<_> = lanes.into_iter().collect();
        each(&lanes, |(lane, reasons)| self.review_lane(*lane, reasons)).await.map(|()| backlog || more_lanes)
    }

    async fn review_lane(&self, lane: Lane, reasons: &Reasons) -> Result<(), Failed> {
        let reviewed = review::review(self.world, lane, reasons).await;
        self.chores.lock().sweeps.reviewed(lane, reviewed.is_ok(), self.world.now());
        reviewed
    }
}

/// Does the work for every item, a few at a time, and fails if any of it did.
async fn each<'a, T, F: Future<Output = Result<(), Failed>>>(
    items: &'a [T],
    work: impl Fn(&'a T) -> F,
) -> Result<(), Failed> {
    let (mut items, mut running, mut result) = (items.iter(), FuturesUnordered::new(), Ok(()));
    loop {
        running.extend(items.by_ref().take(AT_ONCE - running.len()).map(&work));
        match running.next().await {
            Some(done) => result = result.and(done),
            None => return result,
        }
    }
}
