//! Where each provider's head is, whose claim can be believed, who is lagging, and the floor of what was shown.
//!
//! A lead large enough to bench another provider is believed only once the leader has produced the block. The floor
//! comes down only when no provider in service has it and the chain itself is seen to have gone back.

#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc, time::Duration};

use alloy::primitives::B256;
use tokio::time::Instant;

const BLOCK_TIMES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));
const ASSUMED_BLOCK_TIME: Duration = Duration::from_secs(1);

/// Timestamps are whole seconds, so block time is measured over at least this many.
const BASELINE_SECONDS: u64 = 4;

/// A provider is lagging once it is this much time's worth of blocks behind, and at least this many.
const LAG_TIME: Duration = Duration::from_secs(10);
const LAG_BLOCKS: u64 = 3;

/// Or once it has been behind, without moving, for three blocks' time within these bounds.
const STALL_TIMES: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(40));

/// A provider that balances over several nodes can step back for a moment. A chain that has, stays so.
const REWIND_TIME: Duration = Duration::from_secs(3);
const REWIND_BLOCKS: u64 = 64;

/// No chain makes more blocks than this at once, plus this many a second.
const FASTEST: (u64, u64) = (10_000, 100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sighting {
    pub number: u64,
    pub hash: Option<B256>,
    pub timestamp: Option<u64>,
}

/// The start of a call that will tell a provider's head.
#[derive(Clone, Copy, Debug)]
pub struct Asked {
    at: Instant,
    /// Only a block that existed by then can be held against the provider.
    tip: u64,
}

#[derive(Debug)]
struct Track {
    head: Sighting,
    seen_at: Instant,
    /// The highest that it has claimed since the floor last came down.
    peak: u64,
    /// A head of its that was confirmed, by its own block or by another provider.
    proven: Option<(u64, Instant)>,
    refuted: bool,
    in_service: bool,
    target: u64,
    stalled_since: Option<Instant>,
    lagging: bool,
}

/// What is known of one provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct View {
    pub head: Option<u64>,
    pub credible: bool,
    pub needs_proof: bool,
    pub lag: u64,
    pub lagging: bool,
}

#[derive(Debug, Default)]
pub struct Heads {
    tracks: HashMap<Arc<str>, Track>,
    pub max_lag: Option<u64>,
    floor: u64,
    /// The highest polled block, and its timestamp.
    ceiling: Option<(u64, u64)>,
    sunk_since: Option<Instant>,
    /// The highest credible head, and when it was first seen.
    tip: Option<(u64, Instant)>,
    baseline: Option<(u64, u64)>,
    block_time: Option<Duration>,
    samples: u32,
}

impl Heads {
    pub fn floor(&self) -> u64 {
        self.floor
    }

    pub fn tip(&self) -> Option<(u64, Instant)> {
        self.tip
    }

    pub fn block_time(&self) -> Option<Duration> {
        self.block_time
    }

    /// Whether a chain that was making blocks regularly has stopped.
    pub fn is_halted(&self, now: Instant) -> bool {
        let patience = (self.pace() * 10).max(Duration::from_secs(120));
        let still = |(_, since): (u64, Instant)| self.tracks.values().any(|track| track.seen_at > since + patience);
        self.samples >= 3 && self.tip.is_some_and(|tip| still(tip) && now > tip.1 + patience)
    }

    /// Whether the provider's head is too young, by the wall clock, to have a successor.
    pub fn is_current(&self, provider: &str, unix_time: u64) -> bool {
        let made = self.tracks.get(provider).and_then(|track| track.head.timestamp);
        let age = made.and_then(|made| unix_time.checked_sub(made));
        self.samples >= 3 && age.is_some_and(|age| age < self.pace().as_secs())
    }

    pub fn ask(&self, now: Instant) -> Asked {
        Asked { at: now, tip: self.tip.map_or(0, |tip| tip.0) }
    }

    /// Records a provider's head, and says whether it changed fork, or went back further than its nodes may differ.
    pub fn observe(&mut self, provider: &Arc<str>, head: Sighting, asked: Asked, now: Instant) -> bool {
        let limit = self.lag_limit();
        let track = self.track(provider, head, now);
        if head.number < track.head.number && track.seen_at > asked.at {
            return false;
        }
        let before = std::mem::replace(&mut track.head, head);
        if head.number == before.number && head.hash.is_none() {
            track.head = before;
        }
        let stalled = head.number <= before.number && head.number < asked.tip;
        track.stalled_since = track.stalled_since.or(Some(now)).filter(|_| stalled);
        (track.seen_at, track.target, track.peak) = (now, asked.tip, track.peak.max(head.number));
        let forked = head.number == before.number && head.hash.zip(before.hash).is_some_and(|(a, b)| a != b);
        before.number.saturating_sub(head.number) > limit || forked
    }

    /// Records that a provider answered with something from block `number`.
    pub fn claim(&mut self, provider: &Arc<str>, number: u64, now: Instant) {
        let head = Sighting { number, ..Sighting::default() };
        let track = self.track(provider, head, now);
        if number > track.head.number {
            (track.head, track.seen_at, track.stalled_since) = (head, now, None);
            track.peak = track.peak.max(number);
        }
    }

    /// Records what came of asking a provider that claimed `number` for a block there: its timestamp, if it had one.
    pub fn prove(&mut self, provider: &str, number: u64, timestamp: Option<u64>, now: Instant) {
        let possible = |made: u64, other: &Track| {
            let seconds = other.head.timestamp.map_or(u64::MAX, |theirs| made.saturating_sub(theirs));
            number.saturating_sub(other.head.number) <= seconds.saturating_mul(FASTEST.1).saturating_add(FASTEST.0)
        };
        let holds = timestamp.is_some_and(|made| self.others(provider).any(|other| possible(made, other)));
        if let Some(track) = self.tracks.get_mut(provider) {
            track.refuted = !holds;
            track.proven = holds.then_some((number, now));
        }
    }

    /// A caller was shown block `number`.
    pub fn show(&mut self, number: u64) {
        self.floor = self.floor.max(number);
    }

    pub fn retain(&mut self, kept: impl Fn(&str) -> bool) {
        self.tracks.retain(|name, _| kept(name));
    }

    /// Draws the conclusions from all that has been recorded.
    pub fn review(&mut self, in_service: impl Fn(&str) -> bool, now: Instant) {
        let corroborated: Vec<_> = self.tracks.keys().filter(|name| self.is_corroborated(name)).cloned().collect();
        for (name, track) in &mut self.tracks {
            track.in_service = in_service(name);
            if corroborated.contains(name) {
                (track.proven, track.refuted) = (Some((track.head.number, track.seen_at)), false);
            }
        }
        let believed = self.tracks.iter().filter(|(name, track)| track.in_service && self.is_credible(name, track));
        let Some(best) = believed.map(|(_, track)| track.head).max_by_key(|head| (head.number, head.timestamp)) else {
            return;
        };
        if self.tip.is_none_or(|(tip, _)| tip != best.number) {
            self.tip = Some((best.number, now));
        }
        self.review_lag(best.number, now);
        self.review_floor(best, now);
        if let Some(timestamp) = best.timestamp {
            self.ceiling = self.ceiling.max(Some((best.number, timestamp)));
            self.measure(best.number, timestamp);
        }
    }

    pub fn view(&self, provider: &str) -> View {
        let Some(track) = self.tracks.get(provider) else { return View::default() };
        let credible = self.is_credible(provider, track);
        View {
            head: Some(track.head.number),
            credible,
            needs_proof: !credible && !track.refuted,
            lag: track.target.min(self.tip.map_or(0, |tip| tip.0)).saturating_sub(track.head.number),
            lagging: track.lagging || track.refuted,
        }
    }

    fn track(&mut self, provider: &Arc<str>, head: Sighting, now: Instant) -> &mut Track {
        self.tracks.entry(provider.clone()).or_insert(Track {
            head,
            seen_at: now,
            peak: head.number,
            proven: None,
            refuted: false,
            in_service: true,
            target: 0,
            stalled_since: None,
            lagging: false,
        })
    }

    fn others(&self, provider: &str) -> impl Iterator<Item = &Track> {
        self.tracks.iter().filter(move |(name, track)| ***name != *provider && !track.refuted).map(|(_, track)| track)
    }

    fn pace(&self) -> Duration {
        self.block_time.unwrap_or(ASSUMED_BLOCK_TIME)
    }

    fn lag_limit(&self) -> u64 {
        self.max_lag.unwrap_or_else(|| LAG_BLOCKS.max(LAG_TIME.div_duration_f64(self.pace()) as u64))
    }

    /// Whether `track`'s head is what could be expected of a chain that was at `number` at the time `then`.
    fn follows(&self, track: &Track, (number, then): (u64, Instant)) -> bool {
        let expected = (track.seen_at - then).div_duration_f64(self.pace()) as u64;
        track.head.number <= number.saturating_add(expected).saturating_add(self.lag_limit())
    }

    fn is_corroborated(&self, provider: &str) -> bool {
        let follows =
            |track| self.others(provider).any(|other| self.follows(track, (other.head.number, other.seen_at)));
        self.tracks.get(provider).is_some_and(follows)
    }

    fn is_credible(&self, provider: &str, track: &Track) -> bool {
        let proven = track.proven.is_some_and(|proven| self.follows(track, proven));
        !track.refuted && (proven || self.others(provider).next().is_none())
    }

    fn review_lag(&mut self, best: u64, now: Instant) {
        let (limit, stall) = (self.lag_limit(), (self.pace() * 3).clamp(STALL_TIMES.0, STALL_TIMES.1));
        for track in self.tracks.values_mut() {
            let lag = track.target.min(best).saturating_sub(track.head.number);
            let stalled = lag > 0 && track.stalled_since.is_some_and(|since| track.seen_at.min(now) >= since + stall);
            // It returns only when well inside the limit, so that one on the edge does not flap.
            track.lagging = stalled || lag > if track.lagging { limit / 2 } else { limit };
        }
    }

    fn review_floor(&mut self, best: Sighting, now: Instant) {
        if best.number >= self.floor {
            return self.sunk_since = None;
        }
        let had_it = || self.tracks.iter().filter(|(_, track)| track.peak >= self.floor);
        let lied = had_it().any(|(_, track)| track.refuted);
        let went_back = had_it().any(|(_, track)| track.in_service && track.head.number < self.floor);
        // A block that is newer than the floor's, yet lower, is on a chain that does not have the floor.
        let superseded = self.ceiling.is_some_and(|(number, made)| number >= self.floor && best.timestamp > Some(made));
        self.sunk_since = self.sunk_since.or(Some(now)).filter(|_| went_back);
        let lasted = self.sunk_since.is_some_and(|since| now >= since + REWIND_TIME);
        if lied || superseded || lasted || (went_back && self.floor - best.number > REWIND_BLOCKS) {
            (self.floor, self.ceiling, self.sunk_since) = (best.number, None, None);
            self.tracks.values_mut().for_each(|track| track.peak = track.head.number);
        }
    }

    fn measure(&mut self, number: u64, timestamp: u64) {
        let (from, since) = *self.baseline.get_or_insert((number, timestamp));
        if number > from && timestamp >= since.saturating_add(BASELINE_SECONDS) {
            let seconds = ((timestamp - since) as f64 / (number - from) as f64).min(BLOCK_TIMES.1.as_secs_f64());
            let sample = Duration::from_secs_f64(seconds).max(BLOCK_TIMES.0);
            self.block_time = Some(self.block_time.map_or(sample, |known| (known * 3 + sample) / 4));
            self.samples = self.samples.saturating_add(1);
        } else if number >= from && timestamp >= since {
            return;
        }
        self.baseline = Some((number, timestamp));
    }
}
