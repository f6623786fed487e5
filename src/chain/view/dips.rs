//! What shows that a URL hides several nodes: its head *dips*, which is to go back and then return.
//!
//! A single node dips too, when it restarts. So one deep dip soon stops counting, and dips that cease are forgotten.

use std::time::Duration;

use tokio::time::Instant;

/// How long the depth of a dip counts if no other is as deep.
const ALONE: Duration = Duration::from_secs(30);

/// A dip is forgotten after this long, and this many later reports that could have been lower.
const FORGOTTEN: (Duration, u32) = (Duration::from_secs(600), 24);

#[derive(Clone, Copy, Debug)]
struct Dip {
    depth: u64,
    at: Instant,
    steady_reports: u32,
}

/// The deepest dip, and the next deepest.
#[derive(Debug, Default)]
pub struct Dips(Vec<Dip>);

impl Dips {
    pub fn add(&mut self, depth: u64, now: Instant) {
        let place = self.0.partition_point(|dip| dip.depth > depth);
        self.0.insert(place, Dip { depth, at: now, steady_reports: 0 });
        self.0.truncate(2);
    }

    /// The provider gave the same head twice. A head that has risen says nothing, since a node that is behind rises too.
    pub fn add_steady_report(&mut self, now: Instant) {
        self.0.iter_mut().for_each(|dip| dip.steady_reports = dip.steady_reports.saturating_add(1));
        self.0.retain(|dip| now < dip.at + FORGOTTEN.0 || dip.steady_reports < FORGOTTEN.1);
    }

    pub fn are_known(&self) -> bool {
        !self.0.is_empty()
    }

    /// How far apart its nodes are taken to be.
    pub fn spread(&self, now: Instant) -> u64 {
        let deepest = self.0.first().filter(|dip| now < dip.at + ALONE);
        deepest.or(self.0.get(1)).map_or(0, |dip| dip.depth)
    }
}
