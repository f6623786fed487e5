//! What the view has concluded, as reads and everything else see it. It never changes once made.

use std::time::Duration;

use tokio::time::Instant;

use super::{Asked, Head, Track, View};
use crate::provider::{ProviderId, State};

/// Nodes behind one URL are taken to be up to twice as far apart as they have been seen, and at least this far.
const LEAST_SPREAD: (u64, Duration) = (6, Duration::from_secs(2));

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The highest block that a caller has been shown, and since when no provider that has it can be called.
    pub floor: u64,
    pub floor_unserved_since: Option<Instant>,
    /// The highest credible head of a usable provider, and when it was first seen.
    pub tip: Option<(u64, Instant)>,
    /// Differs from an earlier value if blocks may have been replaced since.
    pub epoch: u64,
    pub block_time: Option<Duration>,
    /// Until then the tip is too young to have a successor. `None` if blocks come at no steady pace.
    pub next_block_at: Option<Instant>,
    pub is_halted: bool,
    /// How many blocks a provider may be behind.
    pub lag_limit: u64,
    pub poll_interval: Duration,
    /// From when an ordinary call should be used to compare two providers' speed.
    pub comparison_at: Option<Instant>,
    pub providers: Vec<ProviderView>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ProviderView {
    pub id: ProviderId,
    /// Its last head that was believed; zero if there is none.
    pub head: u64,
    /// The head that it reports, believed or not.
    pub reported: Option<u64>,
    pub reported_at: Option<Instant>,
    pub needs_proof: bool,
    pub lag: u64,
    pub is_lagging: bool,
    pub is_slow: bool,
    pub is_inconsistent: bool,
    pub is_headerless: bool,
    /// When the last poll that brought its head began.
    pub polled_at: Option<Instant>,
    /// Set if its URL hides several nodes, or may.
    pub nodes: Option<Nodes>,
}

/// The nodes behind a balanced URL.
#[derive(Clone, Copy, Debug)]
pub struct Nodes {
    /// The head of the one that was asked last.
    pub latest: u64,
    /// Every one of them has this block.
    pub all_have: u64,
}

impl Snapshot {
    pub fn provider(&self, id: ProviderId) -> Option<&ProviderView> {
        self.providers.iter().find(|provider| provider.id == id)
    }

    pub fn tip(&self) -> u64 {
        self.tip.map_or(0, |(number, _)| number)
    }

    pub fn ask(&self, provider: ProviderId, now: Instant) -> Asked {
        Asked { at: now, tip: self.tip(), head: self.provider(provider).and_then(|view| view.reported).unwrap_or(0) }
    }

    /// The highest block that is known to exist.
    pub fn known_height(&self) -> u64 {
        self.tip().max(self.floor)
    }
}

impl ProviderView {
    /// The provider's state, given the one that its own replies have earned it.
    pub fn state(&self, own: State) -> State {
        match own {
            State::Healthy if self.is_inconsistent => State::Inconsistent,
            State::Healthy if self.is_lagging => State::Lagging,
            State::Healthy if self.is_slow => State::Slow,
            own => own,
        }
    }
}

impl View {
    pub fn snapshot(&self, now: Instant) -> Snapshot {
        let tip_since = if self.is_regular() { self.tip.map(|(_, since)| since) } else { None };
        let halted_at = tip_since.map(|since| since + (self.pace.block_time() * 10).max(Duration::from_secs(120)));
        let was_seen_after =
            |at| self.tracks.iter().filter_map(|track| track.head.as_ref()).any(|head| head.seen_at > at);
        let least_spread = LEAST_SPREAD.0.max(self.pace.blocks_in(LEAST_SPREAD.1));
        Snapshot {
            floor: self.floor.block,
            floor_unserved_since: self.floor.unserved_since,
            tip: self.tip,
            epoch: self.epoch,
            block_time: self.pace.measured,
            next_block_at: tip_since.map(|since| since + self.pace.block_time()),
            is_halted: halted_at.is_some_and(was_seen_after),
            lag_limit: self.lag_limit(),
            poll_interval: self.poll_interval(),
            comparison_at: self.next_comparison(now).map(|(at, _)| at),
            providers: self.tracks.iter().map(|track| track.view(least_spread, now)).collect(),
        }
    }
}

impl Track {
    pub(super) fn view(&self, least_spread: u64, now: Instant) -> ProviderView {
        let may_be_balanced = |head: &&Head| self.balanced.unwrap_or(head.dips.are_known() || head.is_wavering());
        let nodes = self.head.as_ref().filter(may_be_balanced).map(|head| Nodes {
            latest: head.latest.min(self.believed),
            all_have: self.believed.saturating_sub(least_spread.max(head.spread(now) * 2)),
        });
        ProviderView {
            id: self.id,
            head: self.believed,
            reported: self.head.as_ref().map(|head| head.block.number),
            reported_at: self.head.as_ref().map(|head| head.seen_at),
            needs_proof: self.needs_proof,
            lag: self.lag,
            is_lagging: self.is_lagging || self.is_refuted,
            is_inconsistent: self.flaws.are_too_many(now),
            is_slow: self.speed.is_slow(now),
            is_headerless: self.schedule.is_headerless,
            polled_at: self.schedule.answered_at,
            nodes,
        }
    }
}
