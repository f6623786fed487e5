//! The chain's view: the one owner of heads, the floor, reorgs, the poll schedule, and who is lagging or slow.
//!
//! It has no I/O, clock or lock. Its driver tells it what happened, calls [`View::review`], and publishes
//! [`View::snapshot`].

mod dips;
mod flaws;
mod floor;
mod head;
mod pace;
mod polls;
mod snapshot;
mod speed;
#[cfg(test)]
mod tests;
mod trust;

use std::{mem::take, sync::Arc, time::Duration};

use tokio::time::Instant;

#[cfg(test)]
pub use self::snapshot::Nodes;
use self::{flaws::Flaws, floor::Floor, head::Head, pace::Pace, polls::Schedule, speed::Speed};
pub use self::{
    head::{Asked, Header},
    polls::{DuePoll, MOST_CREDIT},
    snapshot::{ProviderView, Snapshot},
};
use crate::{
    config::{self, Role},
    provider::{ProviderId, Report, State},
};

#[derive(Debug, Default)]
pub struct View {
    config: Arc<config::Chain>,
    /// In the configured order.
    tracks: Vec<Track>,
    floor: Floor,
    pace: Pace,
    /// The highest credible head, and when it was first seen.
    tip: Option<(u64, Instant)>,
    epoch: u64,
    /// Polls that callers' calls have paid for.
    credit: u32,
    /// The tip at which the standbys were last checked for having gone further, and how many times.
    standby_checks: (u64, u32),
}

/// All that is known of one provider.
#[derive(Debug, Default)]
struct Track {
    id: ProviderId,
    serves_reads: bool,
    /// Whether the config says that its URL hides several nodes. `None` leaves that to be found out.
    balanced: Option<bool>,
    report: Report,
    head: Option<Head>,
    /// Its last head that was credible.
    believed: u64,
    /// A head of its that was confirmed, by its own block or by another provider.
    proven: Option<(u64, Instant)>,
    tested_at: Option<Instant>,
    needs_proof: bool,
    is_refuted: bool,
    lag: u64,
    is_lagging: bool,
    speed: Speed,
    flaws: Flaws,
    schedule: Schedule,
}

impl Track {
    fn state(&self, now: Instant) -> State {
        self.view(0, now).state(self.report.state)
    }

    fn is_known_to_be_balanced(&self) -> bool {
        self.balanced.unwrap_or(self.head.as_ref().is_some_and(|head| head.dips.are_known()))
    }

    fn is_credible(&self) -> bool {
        !self.needs_proof && !self.is_refuted
    }
}

impl View {
    /// `ids` are those of the config's providers. What is known of one that stays is kept.
    pub fn configure(&mut self, config: Arc<config::Chain>, ids: impl Iterator<Item = ProviderId>) {
        let mut before = take(&mut self.tracks);
        for (id, provider) in ids.zip(&config.providers) {
            let kept = before.iter().position(|track| track.id == id).map(|place| before.swap_remove(place));
            let serves_reads = provider.has_role(Role::Read);
            let balanced = provider.balanced;
            self.tracks.push(kept.unwrap_or(Track { id, serves_reads, balanced, ..Track::default() }));
        }
        self.config = config;
    }

    /// Takes in how each provider stands, in order, and how many calls callers have made since the last time.
    pub fn hear(&mut self, reports: impl Iterator<Item = Report>, calls: u32) {
        for (track, report) in self.tracks.iter_mut().zip(reports) {
            track.report = report;
            if report.wants_probe {
                track.schedule.is_urgent = true;
            }
        }
        self.credit = MOST_CREDIT.min(self.credit + calls);
    }

    /// A read needs the provider's head, and pays for the poll.
    pub fn begin_poll(&mut self, provider: ProviderId, now: Instant) {
        self.credit = self.credit.saturating_sub(1);
        if let Some(track) = self.track(provider) {
            track.schedule.began_at = Some(now);
        }
    }

    /// A poll has ended. `answered` is when it began, if it brought a head.
    pub fn end_poll(&mut self, provider: ProviderId, answered: Option<Instant>, now: Instant) {
        let Some(track) = self.track(provider) else { return };
        track.schedule.has_failed = answered.is_none();
        track.schedule.answered_at = track.schedule.answered_at.max(answered);
        self.check_standbys(provider, now);
    }

    pub fn set_headerless(&mut self, provider: ProviderId) {
        if let Some(track) = self.track(provider) {
            track.schedule.is_headerless = true;
        }
    }

    /// Records a provider's head, from a poll or a caller's own question. Returns whether it has given up blocks.
    pub fn observe(&mut self, provider: ProviderId, header: Header, asked: Asked, now: Instant) -> bool {
        let Some(track) = self.track(provider) else { return false };
        let is_balanced = track.is_known_to_be_balanced();
        let has_rewound = track.head.get_or_insert(Head::new(header, now)).observe(header, asked, is_balanced, now);
        if has_rewound {
            self.epoch += 1;
            for other in self.tracks.iter_mut().filter(|other| other.serves_reads && other.id != provider) {
                other.schedule.is_urgent = true;
            }
        }
        has_rewound
    }

    /// Records that a provider answered with something from block `number`.
    pub fn claim(&mut self, provider: ProviderId, number: u64, now: Instant) {
        if let Some(track) = self.track(provider) {
            track.head.get_or_insert(Head::new(Header { number, ..Header::default() }, now)).claim(number, now);
        }
    }

    /// A caller was shown block `number`.
    pub fn show(&mut self, number: u64) {
        self.floor.block = self.floor.block.max(number);
    }

    /// Blocks may have been replaced, by a sign that no head gave.
    pub fn suspect_reorg(&mut self) {
        self.epoch += 1;
    }

    /// An operator's call may have rewound the chain, made blocks or changed its state. No head is current any more.
    pub fn expect_anything(&mut self) {
        self.epoch += 1;
        for track in &mut self.tracks {
            track.schedule.answered_at = None;
            if let Some(head) = &mut track.head {
                head.may_be_rewound = true;
            }
        }
    }

    /// A provider whose speed is in question and one to hold it against, if that is due. Others must wait their turn.
    pub fn begin_comparison(&mut self, now: Instant) -> Option<[ProviderId; 2]> {
        let (_, pair) = self.next_comparison(now).filter(|(at, _)| *at <= now)?;
        self.track(pair[0])?.speed.begin_comparison(now);
        Some(pair)
    }

    /// The provider took `own` for a call that its rival answered in `rivals`.
    pub fn compared(&mut self, provider: ProviderId, own: Duration, rivals: Duration, now: Instant) {
        if let Some(track) = self.track(provider) {
            track.speed.compared(own, rivals, now);
        }
    }

    /// The provider gave a wrong answer.
    pub fn add_flaw(&mut self, provider: ProviderId, now: Instant) {
        if let Some(track) = self.track(provider) {
            track.flaws.add(now);
        }
    }

    /// Draws the conclusions from all that has been recorded.
    pub fn review(&mut self, now: Instant) {
        self.review_trust(now);
        let believed = self.tracks.iter().filter(|track| track.report.state.is_usable() && track.is_credible());
        let heads = believed.filter_map(|track| Some(track.head.as_ref()?.block));
        let best = heads.max_by_key(|head| (head.number, head.timestamp));
        if let Some(best) = best {
            if self.tip.is_none_or(|(tip, _)| tip != best.number) {
                self.tip = Some((best.number, now));
            }
            if let Some(timestamp) = best.timestamp {
                self.pace.measure(best.number, timestamp);
            }
            self.review_lag(best.number);
        }
        if self.floor.review(best, self.is_regular(), &mut self.tracks, now) {
            self.epoch += 1;
        }
    }

    /// Whether blocks come at a steady pace.
    fn is_regular(&self) -> bool {
        self.pace.is_established() && !self.config.blocks_on_demand
    }

    fn track(&mut self, provider: ProviderId) -> Option<&mut Track> {
        self.tracks.iter_mut().find(|track| track.id == provider)
    }

    fn readers_in(&self, state: State, now: Instant) -> impl Iterator<Item = &Track> {
        self.tracks.iter().filter(move |track| track.serves_reads && track.state(now) == state)
    }

    /// The provider that an ordinary read goes to.
    fn serving(&self, now: Instant) -> Option<ProviderId> {
        self.readers_in(State::Healthy, now).chain(self.readers_in(State::Slow, now)).next().map(|track| track.id)
    }

    fn next_comparison(&self, now: Instant) -> Option<(Instant, [ProviderId; 2])> {
        let suspects = self.readers_in(State::Healthy, now).filter(|track| track.report.seems_slow);
        let comparisons = self.readers_in(State::Slow, now).chain(suspects).filter_map(|track| {
            let rivals = self.readers_in(State::Healthy, now).filter(|rival| rival.id != track.id);
            let rival = rivals.min_by_key(|rival| rival.report.seems_slow)?;
            Some((track.speed.next_comparison.unwrap_or(now), [track.id, rival.id]))
        });
        comparisons.min_by_key(|(at, _)| *at)
    }
}
