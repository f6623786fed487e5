//! Whose head can be believed, and who is lagging.
//!
//! A lead large enough to bench another provider is believed only once the leader has produced a block from there.

use std::time::Duration;

use tokio::time::Instant;

use super::{Track, View, head::Head};
use crate::provider::ProviderId;

/// A provider is lagging once it is this much time's worth of blocks behind, and at least this many.
const LAG_TIME: Duration = Duration::from_secs(10);
const LAG_BLOCKS: u64 = 3;

/// Or once it has been behind, without moving, for three blocks' time within these bounds.
const STALL_TIMES: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(40));

/// No chain makes more blocks than this at once, plus this many a second.
const FASTEST: (u64, u64) = (10_000, 100);

/// A proof can fail by bad luck, so it is asked for again after this long.
const RETEST: Duration = Duration::from_secs(5);

impl View {
    /// Records what came of asking a provider that claimed `number` for a block there: its timestamp, if it had one.
    pub fn prove(&mut self, provider: ProviderId, number: u64, timestamp: Option<u64>, now: Instant) {
        let is_possible = |made: u64, other: &Head| {
            let seconds = other.block.timestamp.map_or(u64::MAX, |theirs| made.saturating_sub(theirs));
            number.saturating_sub(other.block.number) <= seconds.saturating_mul(FASTEST.1).saturating_add(FASTEST.0)
        };
        let holds = timestamp.is_some_and(|made| self.other_heads(provider).any(|other| is_possible(made, other)));
        // A leap is also how a chain looks that was reset and has overtaken its old self.
        self.epoch += 1;
        if let Some(track) = self.track(provider) {
            (track.is_refuted, track.proven, track.tested_at) = (!holds, holds.then_some((number, now)), Some(now));
        }
    }

    pub(super) fn review_trust(&mut self, now: Instant) {
        for place in 0..self.tracks.len() {
            let Track { id, head: Some(head), proven, is_refuted, .. } = &self.tracks[place] else { continue };
            let is_corroborated =
                self.other_heads(*id).any(|other| self.follows(head, (other.block.number, other.seen_at)));
            let is_proven = proven.is_some_and(|proven| self.follows(head, proven));
            let is_credible = is_corroborated || (!is_refuted && (is_proven || self.other_heads(*id).next().is_none()));
            let number = head.block.number;
            let seen_at = head.seen_at;

            let track = &mut self.tracks[place];
            if is_corroborated {
                (track.proven, track.is_refuted) = (Some((number, seen_at)), false);
            }
            let is_due = !track.is_refuted || track.tested_at.is_none_or(|at| now >= at + RETEST);
            track.needs_proof = !is_credible && is_due;
            if is_credible {
                track.believed = number;
            } else if track.is_refuted {
                track.believed = 0;
            }
        }
    }

    pub(super) fn review_lag(&mut self, tip: u64) {
        let limit = self.lag_limit();
        let stall = (self.pace.block_time() * 3).clamp(STALL_TIMES.0, STALL_TIMES.1);
        for track in &mut self.tracks {
            let Some(head) = &track.head else { continue };
            track.lag = head.target.min(tip).saturating_sub(head.block.number);
            let has_stalled = track.lag > 0 && head.stalled_since.is_some_and(|since| head.seen_at >= since + stall);
            // It returns only when well inside the limit, so that one on the edge does not flap.
            let allowed = if track.is_lagging { limit / 2 } else { limit };
            track.is_lagging = has_stalled || track.lag > allowed;
        }
    }

    pub(super) fn lag_limit(&self) -> u64 {
        self.config.max_lag.unwrap_or_else(|| LAG_BLOCKS.max(self.pace.blocks_in(LAG_TIME)))
    }

    fn other_heads(&self, provider: ProviderId) -> impl Iterator<Item = &Head> {
        let others = self.tracks.iter().filter(move |track| track.id != provider && !track.is_refuted);
        others.filter_map(|track| track.head.as_ref())
    }

    /// Whether `head` is what could be expected of a chain that was at `number` at the time `then`.
    fn follows(&self, head: &Head, (number, then): (u64, Instant)) -> bool {
        let expected = number.saturating_add(self.pace.blocks_in(head.seen_at - then));
        head.block.number <= expected.saturating_add(self.lag_limit())
    }
}
