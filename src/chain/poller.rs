//! When each provider is polled. Polls cost the user money, so only the serving provider of a chain in use is polled fast.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::{Chain, member::Member};
use crate::provider::{Need, State};

/// How soon a poller notices that its provider's part has changed.
const TICK: Duration = Duration::from_millis(250);

/// Between polls that events ask for, and between those that look into a failure.
const URGENT_SPACING: Duration = Duration::from_millis(250);
const FAILING_SPACING: Duration = Duration::from_secs(1);

/// A URL can be pointed at another chain without a connection failing.
const IDENTITY_LIFE: Duration = Duration::from_secs(600);

const DEFAULT_POLL: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(2));

struct Schedule {
    last: Instant,
    identified: Instant,
    urgent: bool,
    failed: bool,
    /// The tip at which the standbys were last checked for having gone further, and how many times.
    stall_checks: (Option<u64>, u32),
}

impl Chain {
    /// Whether every provider has been tried once.
    pub fn is_started(&self) -> bool {
        self.members.load().iter().all(|member| member.provider.has_been_tried())
    }

    pub(super) async fn poll_forever(self: Arc<Self>, member: Arc<Member>) {
        let now = Instant::now();
        let mut schedule =
            Schedule { last: now, identified: now, urgent: false, failed: false, stall_checks: (None, 0) };
        loop {
            schedule.failed = !self.probe(&member, &mut schedule).await;
            schedule.urgent = false;
            self.check_standbys(&member, &mut schedule);
            loop {
                let now = Instant::now();
                member.provider.close_idle_connections();
                let due = self.next_poll(&member, &schedule, now);
                if due <= now {
                    break;
                }
                tokio::select! {
                    () = sleep_until(due.min(now + TICK)) => {}
                    () = member.poll_wanted.notified() => schedule.urgent = true,
                    () = member.provider.probe_wanted() => schedule.urgent = true,
                }
            }
            schedule.last = Instant::now();
        }
    }

    async fn probe(&self, member: &Member, schedule: &mut Schedule) -> bool {
        if self.identify_for(Need::Probe).await.is_none() {
            return false;
        }
        if !member.reads || schedule.last >= schedule.identified + IDENTITY_LIFE {
            schedule.identified = schedule.last;
            if member.provider.identify(Need::Probe).await.is_err() {
                return false;
            }
        }
        !member.reads || self.refresh(member, Need::Probe).await.is_ok()
    }

    fn next_poll(&self, member: &Member, schedule: &Schedule, now: Instant) -> Instant {
        // A little over the interval, so that a minute never holds an extra poll.
        let standby = self.config().standby_poll_interval.mul_f64(1.02);
        let (allowed, recovering) = member.provider.next_probe();
        let in_use = self.is_in_use(now);
        let interval = match member.state() {
            State::WrongChain => standby,
            _ if recovering || schedule.failed => FAILING_SPACING.min(standby),
            _ if !member.reads => IDENTITY_LIFE,
            State::Lagging if in_use => standby.min(self.poll_interval() * 3),
            _ if in_use && self.is_serving(member) => self.poll_interval(),
            _ => standby,
        };
        let interval = if schedule.urgent { interval.min(URGENT_SPACING) } else { interval };
        (schedule.last + interval).max(allowed.unwrap_or(now))
    }

    fn poll_interval(&self) -> Duration {
        let by_block_time =
            || self.block_time().map_or(DEFAULT_POLL.0 * 2, |time| time / 6).clamp(DEFAULT_POLL.0, DEFAULT_POLL.1);
        self.config().poll_interval.unwrap_or_else(by_block_time)
    }

    /// A head that stands still is a quiet chain or a stalled provider, and only the standbys can tell which. They are
    /// asked at once, and then less and less often.
    fn check_standbys(&self, member: &Member, schedule: &mut Schedule) {
        let now = Instant::now();
        let Some((tip, since)) = self.heads.lock().tip() else { return };
        if !self.is_in_use(now) || !self.is_serving(member) {
            return;
        }
        let checks = if schedule.stall_checks.0 == Some(tip) { schedule.stall_checks.1 } else { 0 };
        let overdue = (self.block_time().unwrap_or_default() * 3 / 2).max(self.poll_interval() * 2);
        let doublings = (now - since).div_duration_f64(overdue).log2();
        if doublings >= f64::from(checks) {
            schedule.stall_checks = (Some(tip), doublings as u32 + 1);
            self.poll_others(member);
        }
    }

    pub(super) fn serving(&self) -> Option<Arc<Member>> {
        self.members.load().iter().find(|member| member.reads && member.state() == State::Healthy).cloned()
    }

    fn is_serving(&self, member: &Member) -> bool {
        self.serving().is_some_and(|serving| serving.name() == member.name())
    }
}
