//! When each provider is polled.
//!
//! Polls cost the user money. Beyond the idle rate and the look into a fault, each is paid for by one caller's call,
//! unless something is following the chain block by block.

use std::time::Duration;

use tokio::time::Instant;

use super::{Head, Track, View};
use crate::provider::{ProviderId, State};

/// Between polls that events ask for, and between those that look into a failure.
const URGENT: Duration = Duration::from_millis(250);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

/// What a provider is can change with no sign: its URL can be pointed at another chain, and its node upgraded.
const RECHECK: Duration = Duration::from_secs(600);

const DEFAULT_INTERVAL: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(2));

/// Polls that are paid for from the reserve are this many times further apart.
const THRIFT: u32 = 4;

/// The most polls that callers' calls can pay for in advance.
pub const MOST_CREDIT: u32 = 8;

#[derive(Debug, Default)]
pub struct Schedule {
    /// When the last poll began, and when the last one that brought a head did.
    pub began_at: Option<Instant>,
    pub answered_at: Option<Instant>,
    pub has_failed: bool,
    pub is_urgent: bool,
    /// It may have gone further than the serving provider, whose head stands still.
    pub may_be_ahead: bool,
    /// It has no block header that the gateway can read, so until the next recheck polls ask for the bare number.
    pub is_headerless: bool,
    rechecked_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DuePoll {
    pub provider: ProviderId,
    /// It must name its chain again first.
    pub recheck: bool,
}

impl View {
    /// The polls to start now, and when to ask again. `busy` providers are being polled.
    pub fn due_polls(
        &mut self,
        busy: &[ProviderId],
        is_followed: bool,
        now: Instant,
    ) -> (Vec<DuePoll>, Option<Instant>) {
        let mut due = Vec::new();
        let mut later = Vec::new();
        // Standbys go first, since a head that stands still makes their polls worth more than the serving provider's.
        for place in (0..self.tracks.len()).rev() {
            let track = &self.tracks[place];
            if busy.contains(&track.id) {
                continue;
            }
            let after = |interval| {
                let at = track.schedule.began_at.map_or(now, |last| last + interval);
                at.max(track.report.retry_at.unwrap_or(now))
            };
            let free_at = after(self.free_interval(track, now));
            let can_pay = is_followed || (self.credit > 0 && !track.report.is_on_reserve);
            let paid_at = if can_pay { self.paid_interval(track, now).map(after) } else { None };
            let at = paid_at.map_or(free_at, |paid_at| paid_at.min(free_at));
            if at > now {
                later.push(at);
                continue;
            }
            if free_at > now {
                self.credit = self.credit.saturating_sub(1);
            }
            let track = &mut self.tracks[place];
            let schedule = &mut track.schedule;
            let recheck = now >= *schedule.rechecked_at.get_or_insert(now) + RECHECK;
            if recheck {
                (schedule.rechecked_at, schedule.is_headerless) = (Some(now), false);
            }
            (schedule.began_at, schedule.is_urgent, schedule.may_be_ahead) = (Some(now), false, false);
            due.push(DuePoll { provider: track.id, recheck });
        }
        due.reverse();
        (due, later.into_iter().min())
    }

    /// Whether nothing but the idle polls is to be expected.
    pub fn is_calm(&self, now: Instant) -> bool {
        self.credit == 0 && self.tracks.iter().all(|track| matches!(track.state(now), State::Healthy | State::Drained))
    }

    /// Between polls of the serving provider, while they are paid for.
    pub(super) fn poll_interval(&self) -> Duration {
        let (shortest, longest) = DEFAULT_INTERVAL;
        let by_block_time = self.pace.measured.map_or(shortest * 2, |time| (time / 6).clamp(shortest, longest));
        self.config.poll_interval.unwrap_or(by_block_time)
    }

    fn free_interval(&self, track: &Track, now: Instant) -> Duration {
        // A little over the interval, so that a minute never holds an extra poll.
        let idle = self.config.standby_poll_interval.mul_f64(1.02);
        let is_unexplained =
            |head: &Head| head.seems_rewound() || (head.is_wavering() && !track.is_known_to_be_balanced());
        let is_wavering = track.head.as_ref().is_some_and(is_unexplained);
        if track.state(now) == State::WrongChain {
            idle
        } else if track.schedule.is_urgent || (is_wavering && !track.schedule.has_failed) {
            URGENT.min(idle)
        } else if track.report.is_recovering || track.schedule.has_failed || track.needs_proof {
            AFTER_FAILURE.min(idle)
        } else if track.serves_reads {
            idle
        } else {
            RECHECK
        }
    }

    fn paid_interval(&self, track: &Track, now: Instant) -> Option<Duration> {
        if track.schedule.may_be_ahead {
            Some(URGENT)
        } else if track.state(now) == State::Lagging {
            Some(self.poll_interval() * 3)
        } else if self.serving(now) == Some(track.id) {
            Some(self.poll_interval() * if track.report.is_on_reserve { THRIFT } else { 1 })
        } else {
            None
        }
    }

    /// A head that stands still is a quiet chain or a stalled provider, and only the standbys can tell which. They are
    /// asked at once, and then less and less often.
    pub(super) fn check_standbys(&mut self, polled: ProviderId, now: Instant) {
        let Some((tip, since)) = self.tip else { return };
        if self.serving(now) != Some(polled) {
            return;
        }
        let checks = if self.standby_checks.0 == tip { self.standby_checks.1 } else { 0 };
        let overdue = (self.pace.measured.unwrap_or_default() * 3 / 2).max(self.poll_interval() * 2);
        let doublings = (now - since).div_duration_f64(overdue).log2();
        if doublings >= f64::from(checks) {
            self.standby_checks = (tip, doublings as u32 + 1);
            for standby in self.tracks.iter_mut().filter(|track| track.serves_reads && track.id != polled) {
                standby.schedule.may_be_ahead = true;
            }
        }
    }
}
