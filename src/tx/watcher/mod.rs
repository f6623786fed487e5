//! Follows a chain's stored transactions to their end.
//!
//! A block is matched against the store, so one that mines nothing of ours costs no provider call,
//! however many are pending. Everything else is driven by each record's due time. The watcher's own
//! state is only a list of chores: a new watcher, on any replica, starts with all of them.

mod ancestry;
mod batch;
mod finalise;
pub mod lease;
mod mined;
mod plan;
mod progress;
mod receipts;
pub mod refused;
mod resend;
mod review;
mod settle;
pub mod stuck;
mod sweep;

use std::{collections::BTreeMap, ops::Range};

use futures_util::future::join_all;
use parking_lot::Mutex;

use self::{
    batch::{PAGE, each, gather},
    finalise::Finaliser,
    review::Reasons,
    stuck::MovingLanes,
    sweep::Sweeps,
};
use super::world::{Block, Failed, World};
use crate::store::transactions::{BlockId, Lane, Query, Record, Status};

pub struct Watcher<'a, W> {
    world: &'a W,
    chores: Mutex<Chores>,
    finaliser: Finaliser,
    pub moving: MovingLanes,
}

#[derive(Default)]
struct Chores {
    head: Option<u64>,
    /// Every record was in step with the chain that ends in this block.
    checked: Option<BlockId>,
    /// Set when blocks may have been replaced unseen, to what `checked` was then.
    recheck: Option<Option<BlockId>>,
    sweeps: Sweeps,
}

impl<'a, W: World> Watcher<'a, W> {
    pub fn new(world: &'a W) -> Self {
        Self { world, chores: Mutex::default(), finaliser: Finaliser::default(), moving: MovingLanes::default() }
    }

    /// Blocks up to `head` may have gone unseen.
    pub fn catch_up(&self, head: u64) {
        self.note_head(head);
        self.doubt_blocks();
        self.chores.lock().sweeps.missed_blocks();
    }

    pub fn note_head(&self, head: u64) {
        self.chores.lock().head = Some(head);
    }

    /// Has the next [`Self::settle`] check that the blocks which records name are still canonical.
    pub fn doubt_blocks(&self) {
        let chores = &mut *self.chores.lock();
        chores.recheck.get_or_insert(chores.checked);
    }

    /// The head was reorged away. That changes no record until another block takes or skips its height.
    pub fn remove_block(&self, number: u64) {
        self.note_head(number.saturating_sub(1));
    }

    /// Takes in the next canonical blocks, oldest first. Several take hardly longer than one, which is how a watcher
    /// keeps up with blocks that come faster than its providers answer.
    pub async fn add_blocks(&self, blocks: &[Block]) {
        let Some(last) = blocks.last().map(|block| block.id) else { return };
        let mut before = self.chores.lock().head.replace(last.number);
        // Each block, with the heights that the chain skipped before it.
        let mut steps = Vec::new();
        for Block { id, .. } in blocks {
            let first_skipped = before.map_or(id.number, |before| before + 1);
            steps.push((*id, first_skipped..id.number));
            before = Some(id.number);
        }
        let take_back = each(&steps, |(block, skipped)| async move {
            self.take_back_orphans(block.number, *block).await?;
            self.recheck_heights(skipped.clone()).await.map(drop)
        });
        if self.mark_mined(blocks).await.is_ok() && take_back.await.is_ok() {
            self.chores.lock().checked = Some(last);
        } else {
            self.catch_up(last.number);
        }
    }

    async fn mark_mined(&self, blocks: &[Block]) -> Result<(), Failed> {
        let world = self.world;
        let places: BTreeMap<_, _> =
            blocks.iter().flat_map(|block| block.transactions.iter().map(move |hash| (*hash, block))).collect();
        let mut found = world.records(Query::Hashes(&places.keys().copied().collect::<Vec<_>>())).await?;
        found.retain(|record| !matches!(record.status, Status::Confirmed | Status::Replaced));
        self.moving.note(&found, world.now());
        let found: Vec<_> =
            found.iter().filter_map(|record| Some((record, *places.get(&record.chain_hash())?))).collect();
        let reverted = gather(&found, |(record, block)| mined::reverted(world, record, block.id)).await;
        // All at once, so that they share their writes.
        let marks =
            found.iter().zip(reverted).map(|((record, block), reverted)| mined::mark(world, record, block, reverted));
        join_all(marks.collect::<Vec<_>>()).await.into_iter().collect()
    }

    /// Takes back the records that name another block than `canonical` at this height.
    async fn take_back_orphans(&self, height: u64, canonical: BlockId) -> Result<(), Failed> {
        let spent = self.world.records(Query::SpentAt(height)).await?;
        each(&spent, |record| self.take_back_orphan(record, canonical)).await
    }

    async fn take_back_orphan(&self, record: &Record, canonical: BlockId) -> Result<(), Failed> {
        let Some(named) = record.spent.map(|spent| spent.block).filter(|named| *named != canonical) else {
            return Ok(());
        };
        // The record may rest on a newer look at the chain than `canonical` does.
        if self.world.block(named.number).await?.id == named {
            return Ok(());
        }
        settle::take_back(self.world, record, named).await
    }

    /// Takes back the records whose block is gone, and finishes those whose block is final.
    pub async fn settle(&self) {
        let (head, recheck) = {
            let mut chores = self.chores.lock();
            (chores.head, chores.recheck.take())
        };
        // A failure of either is made up for at the next call.
        let _ = self.finaliser.run(self.world, head).await;
        if let Some(checked) = recheck
            && self.recheck(checked, head).await.is_err()
        {
            self.chores.lock().recheck = recheck;
        }
    }

    /// While `checked` is canonical so is every block below it, and one call stands for all their records.
    async fn recheck(&self, checked: Option<BlockId>, head: Option<u64>) -> Result<(), Failed> {
        let head = head.ok_or(Failed)?;
        if self.world.heights(0, 1).await?.is_empty() {
            return Ok(());
        }
        let from = match checked.filter(|checked| checked.number <= head) {
            Some(checked) if self.world.block(checked.number).await?.id == checked => checked.number + 1,
            _ => 0,
        };
        let highest = self.recheck_heights(from..head + 1).await?;
        let mut chores = self.chores.lock();
        if chores.checked == checked && (highest.is_some() || from == 0) {
            chores.checked = highest;
        }
        Ok(())
    }

    /// Checks the records at these heights against the chain, and returns the highest block that it fetched.
    async fn recheck_heights(&self, mut range: Range<u64>) -> Result<Option<BlockId>, Failed> {
        let mut highest = None;
        while !range.is_empty() {
            let heights = self.world.heights(range.start, PAGE).await?;
            let wanted: Vec<_> = heights.iter().copied().filter(|height| range.contains(height)).collect();
            let checked = gather(&wanted, |height| async move {
                let canonical = self.world.block(*height).await?.id;
                self.take_back_orphans(*height, canonical).await.map(|()| canonical)
            });
            for canonical in checked.await {
                highest = Some(canonical?);
            }
            range.start = heights.get(PAGE - 1).map_or(range.end, |last| last + 1);
        }
        Ok(highest)
    }

    /// Reviews the lanes that are due, and the next part of a sweep. Returns whether more is waiting.
    pub async fn review(&self) -> Result<bool, Failed> {
        let world = self.world;
        let now = self.world.now();
        let due = world.records(Query::Due { now, horizon: world.rules().horizon(now), limit: PAGE }).await?;
        let backlog = due.len() >= PAGE;
        let mut lanes: BTreeMap<Lane, Reasons> = BTreeMap::new();
        for record in due {
            lanes.entry(record.lane()).or_default().due.push(record);
        }
        let sweep = self.chores.lock().sweeps.next(review::providers_up(world));
        let mut more_lanes = false;
        if let Some(sweep) = sweep {
            let swept = world.lanes(sweep.after, PAGE).await?;
            more_lanes = swept.len() == PAGE;
            let resume_after = if more_lanes { swept.last().copied() } else { None };
            self.chores.lock().sweeps.advance(resume_after);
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
