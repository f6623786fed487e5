//! R3: whether a provider may be called, and why not. Every attempt is let in and accounted for here. Pure.
//!
//! A failing provider is left alone by its breaker, and a throttling one gets its pause, from polls too.

use std::{fmt, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    State, Verdict,
    backoff::{Backoff, Delays},
    blame::Blame,
    breaker::{Breaker, Outcome, Pass, Position},
    latency::{Class, Latency, SLOW},
};
use crate::config;

const THROTTLED: Delays = Delays { first: Duration::from_secs(1), longest: Duration::from_secs(32) };
const UNAUTHORIZED: Delays = Delays { first: Duration::from_secs(15), longest: Duration::from_secs(300) };
const OUT_OF_QUOTA: Delays = Delays { first: Duration::from_secs(30), longest: Duration::from_secs(900) };

/// How often a suspended provider is tried when there is no other.
const SUSPENDED_TRIAL: Duration = Duration::from_secs(1);

/// Long enough for a provider that hangs to open its breaker.
const LONGEST_DOUBT: Duration = Duration::from_secs(30);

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
    /// Not to be called, but worth a trial when there is no other, from that time on.
    Failing(State, Instant),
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
            Self::Failing(state, _) | Self::Barred(state) => state.fmt(f),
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
    /// Ordinary calls that it failed and that nobody else answered. The next probe shows whose fault they were.
    suspicions: u32,
    probe_wanted: bool,
    /// When it last heard of trouble elsewhere in its account, if it has not answered since.
    doubted_at: Option<Instant>,
    retried_at: Option<Instant>,
    /// One bit for each recent ordinary call, set if its answer was slow.
    slow_answers: u8,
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
        let cooldown = self.breaker.retry_at().filter(|at| *at > now);
        self.throttle.until(now).max(self.suspension.until(now)).max(cooldown)
    }

    /// Whether it is in trouble that probes can find the end of.
    pub fn is_recovering(&self) -> bool {
        !self.breaker.is_closed() || self.suspended.is_some()
    }

    /// Whether three of its last four ordinary answers were slow. That may be the calls' doing.
    pub fn seems_slow(&self) -> bool {
        (self.slow_answers & 0b1111).count_ones() >= 3
    }

    /// Whether something has happened, since this was last asked, that a probe should look into.
    pub fn take_probe_wanted(&mut self) -> bool {
        std::mem::take(&mut self.probe_wanted)
    }

    /// Has a probe look into it, unless it is known to be in trouble.
    pub fn doubt(&mut self, at: Instant) {
        self.doubted_at = Some(at);
        if !self.is_recovering() {
            self.probe_wanted = true;
        }
    }

    pub fn is_doubted(&self, now: Instant) -> bool {
        self.doubted_at.is_some_and(|at| now < at + LONGEST_DOUBT)
    }

    /// Has a probe try a suspended provider now.
    pub fn end_wait(&mut self) {
        if self.suspended.is_some() {
            (self.suspension, self.probe_wanted) = (Backoff::default(), true);
        }
    }

    /// An operator wants it tried now, whatever it asked for and however often it has failed.
    pub fn retry(&mut self, now: Instant) {
        self.breaker.end_cooldown(now);
        self.heavy_breaker.end_cooldown(now);
        (self.throttle, self.suspension, self.silent_until) = (Backoff::default(), Backoff::default(), None);
        (self.retried_at, self.probe_wanted) = (Some(now), true);
    }

    pub fn was_retried(&self, now: Instant) -> bool {
        self.retried_at.is_some_and(|at| now < at + LONGEST_DOUBT)
    }

    pub fn is_probe_wanted(&self) -> bool {
        self.probe_wanted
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
                return Err(Skip::Failing(state, tried + SUSPENDED_TRIAL));
            }
        }
        let breaker = if self.uses_heavy(class) { &self.heavy_breaker } else { &self.breaker };
        if !breaker.allows(need, now) {
            return Err(Skip::Failing(State::Down, breaker.next_trial(now).unwrap_or(now)));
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

    /// Accounts for a request that has ended.
    pub fn settle(&mut self, ticket: Ticket, blame: Blame, now: Instant, config: &config::Breaker) {
        let mut outcome = Outcome::Neutral;
        match blame {
            Blame::Nothing | Blame::Suspected => {}
            Blame::Counts(Verdict::Fault) => outcome = Outcome::Failure,
            Blame::Counts(Verdict::Throttled { wait }) => self.throttle.step(THROTTLED, ticket.started, wait, now),
            Blame::Counts(Verdict::Quota { wait }) => {
                if wait.is_some() {
                    self.throttle.step(THROTTLED, ticket.started, wait, now);
                }
                self.suspend(State::OutOfQuota, OUT_OF_QUOTA, ticket, now);
            }
            Blame::Counts(Verdict::Unauthorized) => self.suspend(State::Unauthorized, UNAUTHORIZED, ticket, now),
            Blame::Counts(_) => {
                outcome = Outcome::Success;
                self.succeed(ticket, now);
            }
        }
        let mut times = 1;
        if ticket.probe && outcome != Outcome::Neutral {
            let suspicions = std::mem::take(&mut self.suspicions);
            if outcome == Outcome::Failure {
                times += suspicions.min(config.failures);
            }
        }
        let was_closed = self.breaker.is_closed();
        let breaker = if ticket.heavy { &mut self.heavy_breaker } else { &mut self.breaker };
        (0..times).for_each(|_| breaker.record(ticket.pass, outcome, ticket.probe, now, config));
        let tripped = was_closed && !self.breaker.is_closed();
        if tripped {
            self.identified = false;
        }
        if tripped || (ticket.heavy && outcome == Outcome::Failure) {
            self.probe_wanted = true;
        }
    }

    /// A suspected fault was of a call that nobody answered, so a probe must tell whose fault it was.
    pub fn suspect(&mut self, ticket: Ticket) {
        self.suspicions = self.suspicions.saturating_add(u32::from(!ticket.heavy));
        self.probe_wanted = true;
    }

    fn succeed(&mut self, ticket: Ticket, now: Instant) {
        self.seen = true;
        self.doubted_at.take_if(|at| ticket.started >= *at);
        if self.suspension.succeed(ticket.started) {
            self.suspended = None;
        }
        if !ticket.probe {
            (self.overtaken, self.silent_until) = (0, None);
            self.throttle.succeed(ticket.started);
            self.latency[ticket.class as usize].record(now - ticket.started);
            if ticket.class.is_ordinary() {
                self.slow_answers = self.slow_answers << 1 | u8::from(now - ticket.started >= SLOW);
            }
        }
    }

    /// A caller's words can draw such a reply, so only a probe's is believed.
    fn suspend(&mut self, state: State, delays: Delays, ticket: Ticket, now: Instant) {
        if ticket.probe {
            self.suspension.step(delays, ticket.started, None, now);
        }
        if ticket.probe || self.suspended.is_some() {
            self.suspended = Some((state, now));
        }
        if self.suspended.is_none() {
            self.probe_wanted = true;
        }
    }

    /// Another provider answered first. Enough of these, with no reply between, stand in for the timeouts to come.
    pub fn overtake(&mut self, timeout: Duration, now: Instant, config: &config::Breaker) {
        self.overtaken += 1;
        if self.overtaken >= config.failures {
            (self.overtaken, self.silent_until) = (0, Some(now + timeout));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether a probe is wanted.
    fn run(condition: &mut Condition, class: Class, need: Need, verdict: Verdict, now: Instant) -> bool {
        let ticket = condition.admit(class, need, now).unwrap();
        condition.settle(ticket, Blame::Counts(verdict), now, &config::Breaker::default());
        condition.take_probe_wanted()
    }

    #[test]
    fn heavy_failures_close_the_provider_to_heavy_calls_only() {
        let mut condition = Condition::default();
        let now = Instant::now();
        (0..3).for_each(|_| assert!(run(&mut condition, Class::Heavy, Need::Usable, Verdict::Fault, now)));

        assert_eq!(condition.check(Class::Heavy, Need::Usable, now), Err(Skip::Failing(State::Down, now)));
        assert_eq!(condition.check(Class::Light, Need::Usable, now), Ok(()));
    }

    #[test]
    fn a_refused_key_suspends_the_provider_only_once_a_probe_is_refused_too() {
        let mut condition = Condition::default();
        let now = Instant::now();
        assert!(run(&mut condition, Class::Light, Need::Usable, Verdict::Unauthorized, now));
        assert_eq!(condition.check(Class::Light, Need::Usable, now), Ok(()));

        run(&mut condition, Class::Light, Need::Probe, Verdict::Unauthorized, now);
        assert_eq!(condition.state(now), State::Unauthorized);
        assert!(condition.check(Class::Light, Need::Probe, now + SUSPENDED_TRIAL).is_err());

        run(&mut condition, Class::Light, Need::LastResort, Verdict::Answer, now + SUSPENDED_TRIAL);
        assert_eq!(condition.state(now), State::Healthy);
    }

    #[test]
    fn suspected_faults_count_only_if_the_next_probe_fails_too() {
        for (probed, expected) in [(Verdict::Answer, Position::Closed), (Verdict::Fault, Position::Open)] {
            let mut condition = Condition::default();
            let now = Instant::now();
            for _ in 0..10 {
                let ticket = condition.admit(Class::Executes, Need::Usable, now).unwrap();
                condition.settle(ticket, Blame::Suspected, now, &config::Breaker::default());
                condition.suspect(ticket);
            }
            assert_eq!((condition.breaker(now), condition.take_probe_wanted()), (Position::Closed, true));

            run(&mut condition, Class::Light, Need::Probe, probed, now);
            run(&mut condition, Class::Light, Need::LastResort, Verdict::Fault, now);

            assert_eq!(condition.breaker(now), expected);
        }
    }

    #[test]
    fn a_pause_holds_against_probes_and_last_resorts() {
        let mut condition = Condition::default();
        let now = Instant::now();
        let wait = Duration::from_secs(30);
        run(&mut condition, Class::Light, Need::Usable, Verdict::Throttled { wait: Some(wait) }, now);

        for need in [Need::Usable, Need::LastResort, Need::Probe] {
            assert_eq!(condition.check(Class::Light, need, now), Err(Skip::Paused(now + wait)));
        }
    }
}
