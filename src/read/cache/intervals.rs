//! For each log filter, the blocks for which the cache has an entry or a claim.
//!
//! It is only an index. The logs are kept like any other result, under the query that fetched them.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rangemap::RangeInclusiveMap;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use super::{Shelf, keeper::Kept};
use crate::jsonrpc::{Call, Criteria, Quantity};

/// The most intervals of entries, and of claims, for one filter. Past it the lowest are dropped.
const MOST_INTERVALS: usize = 32_768;
const BYTES_EACH: usize = 48;

/// An index is written whole, so a change waits for more: this long, and longer for each interval that it has.
const WRITE_DELAY: (Duration, Duration) = (Duration::from_millis(500), Duration::from_millis(5));

/// The first and the last block.
pub type Blocks = (u64, u64);

/// What a query wants, whichever way it is written and whichever blocks it is about.
#[derive(Clone)]
pub struct Filter(Arc<Criteria>);

impl Filter {
    pub fn of(call: &Call) -> Option<Self> {
        Criteria::of_query(call).map(Arc::new).map(Self)
    }

    /// The call that the logs of these blocks are kept under, or with none, the index.
    pub fn key(&self, blocks: Option<Blocks>) -> Call {
        let (from, to) = blocks.map(|(first, last)| (Quantity(first), Quantity(last))).unzip();
        Call::new(
            "eth_getLogs",
            [json!({"address": self.0.addresses, "topics": self.0.topics, "fromBlock": from, "toBlock": to})],
        )
    }
}

/// Where the logs of some blocks are: in the result of a query about these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    Entry(Blocks),
    Claim(Blocks),
    Nowhere,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Intervals(Arc<Mutex<Index>>);

#[derive(Default, Serialize, Deserialize)]
struct Index {
    entries: RangeInclusiveMap<u64, Blocks>,
    claims: RangeInclusiveMap<u64, Blocks>,
    #[serde(skip)]
    is_unwritten: bool,
}

impl Kept for Intervals {
    const KIND: &str = "intervals";

    fn bytes(&self) -> usize {
        self.lock().len() * BYTES_EACH
    }
}

impl Index {
    fn len(&self) -> usize {
        self.entries.len() + self.claims.len()
    }

    fn add(&mut self, blocks: Blocks, is_entry: bool) {
        self.claims.remove(blocks.0..=blocks.1);
        let kind = if is_entry { &mut self.entries } else { &mut self.claims };
        kind.insert(blocks.0..=blocks.1, blocks);
        if let Some((lowest, _)) = kind.first_range_value()
            && kind.len() > MOST_INTERVALS
        {
            kind.remove(lowest.clone());
        }
    }
}

impl Intervals {
    /// These blocks, in order, in the stretches that are held alike.
    pub fn cover(&self, (first, last): Blocks) -> Vec<(Blocks, Held)> {
        let index = self.lock();
        let wanted = first..=last;
        let claims = index.claims.overlapping(&wanted).map(|(blocks, query)| (blocks, Held::Claim(*query)));
        let entries = index.entries.overlapping(&wanted).map(|(blocks, query)| (blocks, Held::Entry(*query)));
        let mut cover = RangeInclusiveMap::from([(wanted.clone(), Held::Nowhere)]);
        cover.extend(
            claims.chain(entries).map(|(blocks, held)| (first.max(*blocks.start())..=last.min(*blocks.end()), held)),
        );
        cover.into_iter().map(|(blocks, held)| (blocks.into_inner(), held)).collect()
    }

    /// The entry that held these blocks has been dropped.
    pub fn remove_entry(&self, blocks: Blocks) {
        self.lock().entries.remove(blocks.0..=blocks.1);
    }

    fn lock(&self) -> MutexGuard<'_, Index> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The place of one query's result in its filter's index.
pub struct Interval {
    pub index: Call,
    pub blocks: Blocks,
}

impl Interval {
    pub fn note(&self, shelf: &Shelf, is_entry: bool) {
        let intervals = shelf.intervals.memory.get_with_by_ref(&self.index, Intervals::default);
        let (was_unwritten, count) = {
            let mut index = intervals.lock();
            index.add(self.blocks, is_entry);
            (std::mem::replace(&mut index.is_unwritten, true), index.len() as u32)
        };
        // The cache weighs a value only when it is inserted, and this one has grown.
        shelf.intervals.memory.insert(self.index.clone(), intervals.clone());
        if was_unwritten {
            // The write that is already scheduled will include this change.
            return;
        }
        let Some((disk, _)) = &shelf.intervals.disk else { return };
        let keeper = shelf.intervals.clone();
        let key = self.index.clone();
        let tasks = disk.tasks.clone();
        disk.tasks.critical(async move {
            let _ = timeout(WRITE_DELAY.0 + WRITE_DELAY.1 * count, tasks.stopping()).await;
            intervals.lock().is_unwritten = false;
            keeper.write(&key, &intervals);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_query_takes_over_the_blocks_that_it_shares_with_an_earlier_one() {
        let intervals = Intervals::default();
        intervals.lock().add((10, 40), false);
        intervals.lock().add((20, 29), true);

        let claim = Held::Claim((10, 40));
        let entry = Held::Entry((20, 29));
        assert_eq!(
            intervals.cover((15, 50)),
            [((15, 19), claim), ((20, 29), entry), ((30, 40), claim), ((41, 50), Held::Nowhere)]
        );
        assert_eq!(intervals.cover((22, 23)), [((22, 23), entry)]);
    }

    #[test]
    fn one_filter_has_one_key_however_it_is_written() {
        let key = |filter| Filter::of(&Call::new("eth_getLogs", [filter])).unwrap().key(None);
        let (lower, upper) = (format!("0x{}", "ab".repeat(20)), format!("0x{}", "AB".repeat(20)));

        assert_eq!(
            key(json!({"address": lower, "fromBlock": "0x1"})),
            key(json!({"topics": null, "address": [upper, lower]}))
        );
        assert_ne!(key(json!({"topics": []})), key(json!({"topics": [null]})), "a wildcard needs a topic to stand for");
    }
}
