//! Whether a provider may be called, and why not. Every attempt is let in and accounted for here.

use std::{fmt, sync::Arc, time::Duration};

use serde::Serialize;
use tokio::time::Instant;

use super::{
    Verdict,
    backoff::{Backoff, Pace},
    breaker::{Breaker, Outcome, Pass, Position},
    latency::{Class, Latency},
};
use crate::config;

const THROTTLED: Pace = Pace { first: Duration::from_secs(1), longest: Duration::from_secs(32) };
const UNAUTHORIZED: Pace = Pace { first: Duration::from_secs(15), longest: Duration::from_secs(300) };
const OUT_OF_QUOTA: Pace = Pace { first: Duration::from_secs(30), longest: Duration::from_secs(900) };

/// How often a suspended provider is tried when there is no other.
const SUSPENDED_TRIAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Healthy,
    Down,
    Throttled,
    OutOfQuota,
    Unauthorized,
    Lagging,
    WrongChain,
    Unknown,
    Drained,
}

impl State {
    pub const ALL: [Self; 9] = [
        Self::Healthy,
        Self::Down,
        Self::Throttled,
        Self::OutOfQuota,
        Self::Unauthorized,
        Self::Lagging,
        Self::WrongChain,
        Self::Unknown,
        Self::Drained,
    ];
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why a call wants a provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Usable,
    /// There is no other: it waits for a free slot, and cuts a cooldown short.
    LastResort,
    /// The gateway's own poll.
    Probe,
}

/// Why a provider was not called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    /// Throttled, or at its configured rate, until then.
    Paused(Instant),
    /// Not to be called, but worth a trial when there is no other.
    Failing(State),
    /// Not to be called at all.
    Barred(State),
    /// Other providers keep overtaking it.
    Silent,
    /// It has as many requests as it may.
    Full,
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused(_) => State::Throttled.fmt(f),
            Self::Failing(state) | Self::Barred(state) => state.fmt(f),
            Self::Silent => f.write_str("silent"),
            Self::Full => f.write_str("at max_in_flight"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pass: Pass,
    heavy: bool,
    class: Class,
    probe: bool,
    pub started: Instant,
}

#[derive(Debug, Default)]
pub struct Condition {
    pub drained: bool,
    pub wrong_chain: bool,
    /// Whether it has said which chain it serves since it was last out of reach.
    pub identified: bool,
    pub last_error: Option<Arc<str>>,
    /// Whether it has ever answered.
    pub seen: bool,
    breaker: Breaker,
    heavy_breaker: Breaker,
    throttle: Backoff,
    /// `Unauthorized` or `OutOfQuota`, as a probe confirmed, and the time of its last trial.
    suspended: Option<(State, Instant)>,
    suspension: Backoff,
    /// A call failed everywhere, so a probe's success would show that the call was at fault.
    appealed: bool,
    overtaken: u32,
    silent_until: Option<Instant>,
    latency: [Latency; Class::COUNT],
}

impl Condition {
    pub fn state(&self, now: Instant) -> State {
        match self.suspended {
            _ if self.drained => State::Drained,
            _ if self.wrong_chain => State::WrongChain,
            Some((state, _)) => state,
            None if self.throttle.until(now).is_some() => State::Throttled,
            None if !self.breaker.is_closed() => State::Down,
            None if self.seen => State::Healthy,
            None => State::Unknown,
        }
    }

    pub fn breaker(&self, now: Instant) -> Position {
        self.breaker.position(now)
    }

    pub fn heavy_breaker(&self, now: Instant) -> Position {
        self.heavy_breaker.position(now)
    }

    /// When it may next be probed, if not now.
    pub fn retry_at(&self, now: Instant) -> Option<Instant> {
        let cooldown = self.breaker.retry_at().filter(|at| *at > now && !self.appealed);
        self.throttle.until(now).max(self.suspension.until(now)).max(cooldown)
    }

    /// Whether it is in trouble that probes can find the end of.
    pub fn is_recovering(&self) -> bool {
        !self.breaker.is_closed() || self.suspended.is_some()
    }

    pub fn patience(&self, class: Class, timeout: Duration) -> Duration {
        self.latency[class as usize].patience(class, timeout, &self.latency[Class::Light as usize])
    }

    pub fn check(&self, class: Class, need: Need, now: Instant) -> Result<(), Skip> {
        if need != Need::Probe && (self.drained || self.wrong_chain) {
            return Err(Skip::Barred(self.state(now)));
        }
        if let Some(until) = self.throttle.until(now) {
            return Err(Skip::Paused(until));
        }
        if let Some((state, tried)) = self.suspended {
            let due = match need {
                Need::Usable => false,
                Need::LastResort => now >= tried + SUSPENDED_TRIAL,
                Need::Probe => self.suspension.until(now).is_none(),
            };
            if !due {
                return Err(Skip::Failing(state));
            }
        }
        let breaker = if self.uses_heavy(class) { &self.heavy_breaker } else { &self.breaker };
        let appealing = need == Need::Probe && self.appealed;
        if !appealing && !breaker.allows(now, need == Need::LastResort) {
            return Err(Skip::Failing(State::Down));
        }
        let silent = need == Need::Usable && self.silent_until.is_some_and(|until| now < until);
        if silent { Err(Skip::Silent) } else { Ok(()) }
    }

    pub fn admit(&mut self, class: Class, need: Need, now: Instant) -> Result<Ticket, Skip> {
        self.check(class, need, now)?;
        let heavy = self.uses_heavy(class);
        let pass = if heavy { &mut self.heavy_breaker } else { &mut self.breaker }.admit(now);
        Ok(Ticket { pass, heavy, class, probe: need == Need::Probe, started: now })
    }

    fn uses_heavy(&self, class: Class) -> bool {
        class.is_heavy() && self.breaker.is_closed()
    }

    /// Accounts for a request by the verdict that speaks for it; `None` if it says nothing about the provider.
    ///
    /// Returns whether a probe should look into it.
    pub fn settle(
        &mut self,
        ticket: Ticket,
        verdict: Option<&Verdict>,
        now: Instant,
        config: &config::Breaker,
    ) -> bool {
        let (mut outcome, mut suspect) = (Outcome::Neutral, false);
        match verdict {
            None => {}
            Some(Verdict::Fault) => (outcome, suspect) = (Outcome::Failure, ticket.heavy),
            Some(Verdict::Throttled { wait }) => self.throttle.step(THROTTLED, ticket.started, *wait, now),
            Some(Verdict::Quota { wait }) => {
                if wait.is_some() {
                    self.throttle.step(THROTTLED, ticket.started, *wait, now);
                }
                suspect = self.suspend(State::OutOfQuota, OUT_OF_QUOTA, ticket, now);
            }
            Some(Verdict::Unauthorized) => suspect = self.suspend(State::Unauthorized, UNAUTHORIZED, ticket, now),
            Some(_) => {
                outcome = Outcome::Success;
                self.succeed(ticket, now);
            }
        }
        let was_closed = self.breaker.is_closed();
        let breaker = if ticket.heavy { &mut self.heavy_breaker } else { &mut self.breaker };
        breaker.record(ticket.pass, outcome, ticket.probe, now, config);
        if ticket.probe && verdict.is_some() && std::mem::take(&mut self.appealed) && outcome == Outcome::Success {
            self.breaker.reset();
        }
        let tripped = was_closed && !self.breaker.is_closed();
        self.identified &= !tripped;
        suspect || tripped
    }

    fn succeed(&mut self, ticket: Ticket, now: Instant) {
        self.seen = true;
        if self.suspension.succeed(ticket.started) {
            self.suspended = None;
        }
        if !ticket.probe {
            (self.overtaken, self.silent_until) = (0, None);
            self.throttle.succeed(ticket.started);
            self.latency[ticket.class as usize].record(now - ticket.started);
        }
    }

    /// A caller's words can draw such a reply, so only a probe's is believed. Returns whether one is needed.
    fn suspend(&mut self, state: State, pace: Pace, ticket: Ticket, now: Instant) -> bool {
        if ticket.probe {
            self.suspension.step(pace, ticket.started, None, now);
        }
        if ticket.probe || self.suspended.is_some() {
            self.suspended = Some((state, now));
        }
        self.suspended.is_none()
    }

    /// Another provider answered first. Enough of these, with no reply between, stand in for the timeouts to come.
    pub fn overtake(&mut self, timeout: Duration, now: Instant, config: &config::Breaker) {
        self.overtaken += 1;
        if self.overtaken >= config.failures {
            (self.overtaken, self.silent_until) = (0, Some(now + timeout));
        }
    }

    /// Returns whether there is anything for a probe to clear.
    pub fn appeal(&mut self) -> bool {
        self.appealed = self.breaker.has_failures();
        self.appealed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(condition: &mut Condition, class: Class, need: Need, verdict: Verdict, now: Instant) -> bool {
        let ticket = condition.admit(class, need, now).unwrap();
        condition.settle(ticket, Some(&verdict), now, &config::Breaker::default())
    }

    #[test]
    fn heavy_failures_close_the_provider_to_heavy_calls_only() {
        let (mut condition, now) = (Condition::default(), Instant::now());
        (0..3).for_each(|_| assert!(run(&mut condition, Class::Heavy, Need::Usable, Verdict::Fault, now)));

        assert_eq!(condition.check(Class::Heavy, Need::Usable, now), Err(Skip::Failing(State::Down)));
        assert_eq!(condition.check(Class::Light, Need::Usable, now), Ok(()));
    }

    #[test]
    fn a_refused_key_suspends_the_provider_only_once_a_probe_is_refused_too() {
        let (mut condition, now) = (Condition::default(), Instant::now());
        assert!(run(&mut condition, Class::Light, Need::Usable, Verdict::Unauthorized, now));
        assert_eq!(condition.check(Class::Light, Need::Usable, now), Ok(()));

        run(&mut condition, Class::Light, Need::Probe, Verdict::Unauthorized, now);
        assert_eq!(condition.state(now), State::Unauthorized);
        assert!(condition.check(Class::Light, Need::Probe, now + SUSPENDED_TRIAL).is_err());

        run(&mut condition, Class::Light, Need::LastResort, Verdict::Answer, now + SUSPENDED_TRIAL);
        assert_eq!(condition.state(now), State::Healthy);
    }

    #[test]
    fn a_pause_holds_against_probes_and_last_resorts() {
        let (mut condition, now, wait) = (Condition::default(), Instant::now(), Duration::from_secs(30));
        run(&mut condition, Class::Light, Need::Usable, Verdict::Throttled { wait: Some(wait) }, now);

        for need in [Need::Usable, Need::LastResort, Need::Probe] {
            assert_eq!(condition.check(Class::Light, need, now), Err(Skip::Paused(now + wait)));
        }
    }
}
