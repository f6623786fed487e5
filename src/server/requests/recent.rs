//! The requests that were logged lately, and the bound on the log's rate.

use std::{
    cmp::Reverse,
    collections::VecDeque,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;

use super::entry::{Entry, Notable};

/// For each reason to be notable, and for ordinary requests.
const MOST_KEPT: usize = 250;
const LINES_PER_SECOND: NonZeroU32 = NonZeroU32::new(20).unwrap();

#[derive(Default)]
pub struct Recent([Group; Notable::COUNT + 1]);

struct Group {
    entries: Mutex<VecDeque<Arc<Entry>>>,
    /// An outage must not also fill the disk with its own log.
    lines: DefaultDirectRateLimiter,
    left_out: AtomicU64,
}

impl Default for Group {
    fn default() -> Self {
        let lines = RateLimiter::direct(Quota::per_second(LINES_PER_SECOND));
        Self { entries: Mutex::default(), lines, left_out: AtomicU64::new(0) }
    }
}

impl Recent {
    fn group(&self, notable: Option<Notable>) -> &Group {
        &self.0[notable.map_or(Notable::COUNT, |notable| notable as usize)]
    }

    /// `None` if the rate allows no line now. Otherwise how many have had none since the last.
    pub(super) fn take_turn(&self, notable: Option<Notable>) -> Option<u64> {
        let group = self.group(notable);
        if group.lines.check().is_ok() {
            return Some(group.left_out.swap(0, Relaxed));
        }
        group.left_out.fetch_add(1, Relaxed);
        None
    }

    pub(super) fn keep(&self, entry: Entry) {
        let mut entries = self.group(entry.notable).entries.lock();
        entries.truncate(MOST_KEPT - 1);
        entries.push_front(entry.into());
    }

    /// Newest first.
    pub fn all(&self) -> Vec<Arc<Entry>> {
        let mut all: Vec<_> = self.0.iter().flat_map(|group| group.entries.lock().clone()).collect();
        all.sort_by_key(|entry| Reverse(entry.at));
        all
    }
}
