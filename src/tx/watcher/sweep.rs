//! When lanes are looked at although nothing in them is due. Pure.
//!
//! A sweep only makes things sooner: whatever it misses is found when its record comes due.

use std::{collections::BTreeMap, sync::Arc};

use crate::store::transactions::{Lane, Millis};

const FIRST_RETRY: Millis = 2_000;
/// Some failures last, as when every provider has pruned the evidence.
const MOST_RETRIES: u32 = 4;

/// A pass over every lane.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sweep {
    /// The last lane that it did.
    pub after: Option<Lane>,
    /// Blocks went unseen. If none did, only lanes whose provider has gone down cost a provider call.
    pub missed_blocks: bool,
}

pub struct Sweeps {
    running: Option<Sweep>,
    wanted: Option<Sweep>,
    /// Providers that were not down at the last look.
    up: Vec<Arc<str>>,
    /// Failures in a row, and when to look again.
    failed: BTreeMap<Lane, (u32, Option<Millis>)>,
}

impl Default for Sweeps {
    /// A new watcher knows nothing of what came before it.
    fn default() -> Self {
        let first = Sweep { after: None, missed_blocks: true };
        Self { running: None, wanted: Some(first), up: Vec::new(), failed: BTreeMap::new() }
    }
}

impl Sweeps {
    pub fn missed_blocks(&mut self) {
        self.wanted.get_or_insert_default().missed_blocks = true;
    }

    /// The sweep to go on with. One is wanted when a provider has gone down, and its pool with it.
    pub fn next(&mut self, up: Vec<Arc<str>>) -> Option<Sweep> {
        if self.up.iter().any(|name| !up.contains(name)) {
            self.wanted.get_or_insert_default();
        }
        self.up = up;
        self.running = self.running.or_else(|| self.wanted.take());
        self.running
    }

    /// `None` ends the running sweep.
    pub fn advance(&mut self, after: Option<Lane>) {
        if after.is_none() {
            self.running = None;
        } else if let Some(sweep) = &mut self.running {
            sweep.after = after;
        }
    }

    pub fn reviewed(&mut self, lane: Lane, succeeded: bool, now: Millis) {
        let failures = self.failed.remove(&lane).map_or(0, |(failures, _)| failures);
        if !succeeded && failures < MOST_RETRIES {
            self.failed.insert(lane, (failures + 1, Some(now + (FIRST_RETRY << failures))));
        }
    }

    /// Lanes whose last review failed, and whose time for another has come.
    pub fn retries(&mut self, now: Millis) -> Vec<Lane> {
        self.failed.iter_mut().filter_map(|(lane, (_, at))| at.take_if(|at| *at <= now).map(|_| *lane)).collect()
    }
}

#[cfg(test)]
mod tests {
    use alloy::primitives::Address;

    use super::*;

    const LANE: Lane = Lane::Sender(Address::ZERO);

    #[test]
    fn a_sweep_ends_before_the_next_begins_and_a_lost_provider_asks_for_a_cheap_one() {
        let mut sweeps = Sweeps::default();
        assert_eq!(sweeps.next(vec!["a".into()]), Some(Sweep { after: None, missed_blocks: true }));
        sweeps.advance(Some(LANE));
        assert_eq!(sweeps.next(Vec::new()), Some(Sweep { after: Some(LANE), missed_blocks: true }));
        sweeps.advance(None);
        assert_eq!(sweeps.next(Vec::new()), Some(Sweep { after: None, missed_blocks: false }));
        sweeps.advance(None);
        assert_eq!(sweeps.next(vec!["a".into()]), None);
    }

    #[test]
    fn a_lane_that_keeps_failing_is_retried_a_few_times_and_then_left_to_its_due_time() {
        let (mut sweeps, mut retried_at) = (Sweeps::default(), Vec::new());
        sweeps.reviewed(LANE, false, 0);
        for second in 0..600 {
            for lane in sweeps.retries(second * 1_000) {
                retried_at.push(second);
                sweeps.reviewed(lane, false, second * 1_000);
            }
        }
        assert_eq!(retried_at, [2, 6, 14, 30]);
    }
}
