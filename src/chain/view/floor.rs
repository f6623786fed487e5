//! The highest block that a caller has been shown (R5).
//!
//! It comes down only when no usable provider has it, and one that had it has given it up.

use tokio::time::Instant;

use super::{
    Track,
    head::{FAR_BACK, Header},
};

#[derive(Debug, Default)]
pub struct Floor {
    pub block: u64,
    /// Since when no provider that has it can be called. Reads share this wait, so that it does not slow each of them.
    pub unserved_since: Option<Instant>,
}

impl Floor {
    /// `best` is the highest head of the usable providers. Returns whether the floor came down.
    pub(super) fn review(&mut self, best: Option<Header>, tracks: &mut [Track], now: Instant) -> bool {
        let lower = best.filter(|best| best.number < self.block && self.has_gone_back(*best, tracks));
        if let Some(lower) = lower {
            self.block = lower.number;
            for head in tracks.iter_mut().filter_map(|track| track.head.as_mut()) {
                head.peak = head.block;
            }
        }
        if tracks.iter().any(|track| track.report.state.is_usable_now() && track.believed >= self.block) {
            self.unserved_since = None;
        } else {
            self.unserved_since.get_or_insert(now);
        }
        lower.is_some()
    }

    fn has_gone_back(&self, best: Header, tracks: &[Track]) -> bool {
        tracks.iter().any(|track| {
            let Some(head) = track.head.as_ref().filter(|head| head.peak.number >= self.block) else { return false };
            // A balanced provider may only have lost its freshest node.
            let is_telling = !track.is_known_to_be_balanced()
                || head.block.is_newer_than(head.peak)
                || self.block - best.number > FAR_BACK;
            track.is_refuted || (track.report.state.is_usable() && head.block.number < self.block && is_telling)
        })
    }
}
