//! The highest block that a caller has been shown (R5).
//!
//! It comes down only when no usable provider has it, and one that had it has given it up.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Track,
    head::{FAR_BACK, Head, Header},
};

/// A balanced provider that has lost its freshest node soon catches up with it, unless no blocks are being made. Then
/// it is given this long.
const LOST_NODE: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub struct Floor {
    pub block: u64,
    /// Since when no provider that has it can be called. Reads share this wait, so that it does not slow each of them.
    pub unserved_since: Option<Instant>,
}

impl Floor {
    /// `best` is the highest head of the usable providers. Returns whether the floor came down.
    pub(super) fn review(
        &mut self,
        best: Option<Header>,
        is_regular: bool,
        tracks: &mut [Track],
        now: Instant,
    ) -> bool {
        let lower = best.filter(|best| best.number < self.block && self.has_gone_back(*best, is_regular, tracks, now));
        if let Some(lower) = lower {
            self.block = lower.number;
            for head in tracks.iter_mut().filter_map(|track| track.head.as_mut()) {
                head.peak = head.block;
            }
        }
        let serves = |track: &Track| {
            let is_out_of_reach = |head: &Head| head.is_out_of_reach() && head.latest < self.block;
            track.report.state.is_usable_now()
                && !track.flaws.are_too_many(now)
                && track.believed >= self.block
                && !track.head.as_ref().is_some_and(is_out_of_reach)
        };
        if tracks.iter().any(serves) {
            self.unserved_since = None;
        } else {
            self.unserved_since.get_or_insert(now);
        }
        lower.is_some()
    }

    fn has_gone_back(&self, best: Header, is_regular: bool, tracks: &[Track], now: Instant) -> bool {
        tracks.iter().any(|track| {
            let Some(head) = track.head.as_ref().filter(|head| head.peak.number >= self.block) else { return false };
            let is_telling = !track.is_known_to_be_balanced()
                || head.block.supersedes(head.peak)
                || self.block - best.number > FAR_BACK
                || (!is_regular && head.went_back_at.is_some_and(|at| now >= at + LOST_NODE));
            // What it gave up may be an older fork than the one that was shown.
            let is_successor = |other: &Head| other.block.number >= self.block && other.block.is_newer_than(head.peak);
            let has_successor = tracks.iter().filter_map(|other| other.head.as_ref()).any(is_successor);
            let is_telling = is_telling && (!has_successor || self.block - best.number > FAR_BACK);
            track.is_refuted || (track.report.state.is_usable() && head.block.number < self.block && is_telling)
        })
    }
}
