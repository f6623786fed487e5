//! A circuit breaker: closed, open for a cooldown, then half-open with one trial at a time.
//!
//! An outcome counts only in the phase that let its call through. A probe is cheaper than a real call, so its
//! success proves less: it never clears a real call's failure while there are real calls to go by.

use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use super::Need;
use crate::config;

/// The failure share is taken over this many real calls.
const WINDOW: u32 = 20;

/// How long a trial keeps out polls, and calls that have no other provider. It may be a call that rightly takes long.
const TRIAL_HEAD_START: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    Closed,
    Open,
    HalfOpen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    Failure,
    /// Says nothing about the provider's health: a throttle, or a caller who hung up.
    Neutral,
}

/// Leave for one call, to be handed back with its outcome.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    phase: u64,
    admitted: Instant,
    /// Let through before the cooldown's end, so that its failure does not lengthen it.
    early: bool,
}

#[derive(Debug, Default)]
pub struct Breaker {
    phase: u64,
    open: Option<Open>,
    call_failures: u32,
    probe_failures: u32,
    /// One bit for each recent real call, set if it failed.
    recent: u32,
    recent_count: u32,
    /// Cooldowns since a real call last succeeded.
    cooldowns: u32,
}

#[derive(Debug)]
struct Open {
    until: Instant,
    /// When the newest trial that is under way began.
    trial: Option<Instant>,
    /// Whether real calls failed, and no probe has passed since the cooldown.
    doubted: bool,
}

impl Breaker {
    pub fn position(&self, now: Instant) -> Position {
        match &self.open {
            None => Position::Closed,
            Some(open) if open.trial.is_some() || open.until <= now => Position::HalfOpen,
            Some(_) => Position::Open,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.open.is_none()
    }

    pub fn retry_at(&self) -> Option<Instant> {
        self.open.as_ref().map(|open| open.until)
    }

    /// When a call that has no other provider may try it, if it is open. It need not wait for the cooldown.
    pub fn next_trial(&self, now: Instant) -> Option<Instant> {
        self.open.as_ref().map(|open| open.trial.map_or(now, |began| began + TRIAL_HEAD_START))
    }

    pub fn allows(&self, need: Need, now: Instant) -> bool {
        let Some(open) = &self.open else { return true };
        let is_its_turn = self.next_trial(now) <= Some(now);
        match need {
            Need::Usable => open.until <= now && open.trial.is_none(),
            Need::Probe => open.until <= now && is_its_turn,
            Need::LastResort => is_its_turn,
        }
    }

    /// For a call that [`Self::allows`].
    pub fn admit(&mut self, now: Instant) -> Pass {
        let mut early = false;
        if let Some(open) = &mut self.open {
            open.trial = Some(now);
            early = now < open.until;
        }
        Pass { phase: self.phase, admitted: now, early }
    }

    pub fn record(&mut self, pass: Pass, outcome: Outcome, probe: bool, now: Instant, config: &config::Breaker) {
        if pass.phase != self.phase {
            return;
        }
        let Some(open) = &mut self.open else {
            return self.count(outcome, probe, now, config);
        };
        open.trial.take_if(|began| *began == pass.admitted);
        match outcome {
            Outcome::Neutral => {}
            Outcome::Failure if pass.early => {}
            Outcome::Failure => {
                self.call_failures += u32::from(!probe);
                self.trip(now, config);
            }
            // Real calls get until the next probe to take the trial themselves.
            Outcome::Success if probe && open.doubted => open.doubted = false,
            Outcome::Success if probe && self.call_failures > 0 => {
                *self = Self { phase: self.phase + 1, cooldowns: self.cooldowns, ..Self::default() };
                self.call_failures = config.failures - 1;
            }
            Outcome::Success => self.reset(),
        }
    }

    /// Ends the cooldown, and lets one good probe close it.
    pub fn end_cooldown(&mut self, now: Instant) {
        if let Some(open) = &mut self.open {
            *open = Open { until: now, trial: None, doubted: false };
        }
    }

    fn reset(&mut self) {
        *self = Self { phase: self.phase + 1, ..Self::default() };
    }

    fn count(&mut self, outcome: Outcome, probe: bool, now: Instant, config: &config::Breaker) {
        let failed = match outcome {
            Outcome::Neutral => return,
            Outcome::Success => false,
            Outcome::Failure => true,
        };
        match (failed, probe) {
            (true, true) => self.probe_failures += 1,
            (true, false) => self.call_failures += 1,
            (false, true) => self.probe_failures = 0,
            (false, false) => (self.probe_failures, self.call_failures, self.cooldowns) = (0, 0, 0),
        }
        if !probe {
            self.recent = (self.recent << 1 | u32::from(failed)) % (1 << WINDOW);
            self.recent_count = WINDOW.min(self.recent_count + 1);
        }
        let share = f64::from(self.recent.count_ones()) / f64::from(WINDOW);
        // A run of failures is judged by its length alone, so that `failures` means what it says.
        let mixed = self.recent_count == WINDOW && self.recent.count_ones() > self.call_failures;
        let run = self.call_failures + self.probe_failures;
        if failed && (run >= config.failures || (mixed && share >= config.failure_share)) {
            self.trip(now, config);
        }
    }

    fn trip(&mut self, now: Instant, config: &config::Breaker) {
        let doubled = config.cooldown.saturating_mul(1 << self.cooldowns.min(20));
        let cooldown: Duration = doubled.min(config.max_cooldown).max(config.cooldown);
        self.open = Some(Open { until: now + cooldown, trial: None, doubted: self.call_failures > 0 });
        self.cooldowns = self.cooldowns.saturating_add(1);
        self.phase += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::{Outcome::*, *};

    struct Bench(Breaker, Instant);

    impl Bench {
        fn new() -> Self {
            Self(Breaker::default(), Instant::now())
        }

        fn run(&mut self, outcomes: &[Outcome], probe: bool) -> Position {
            for outcome in outcomes {
                assert!(self.0.allows(Need::Usable, self.1));
                let pass = self.0.admit(self.1);
                self.0.record(pass, *outcome, probe, self.1, &config::Breaker::default());
            }
            self.0.position(self.1)
        }

        fn cool_down(&mut self) -> u64 {
            let before = std::mem::replace(&mut self.1, self.0.retry_at().unwrap());
            (self.1 - before).as_secs()
        }
    }

    #[test]
    fn failures_in_a_row_open_it_and_each_failed_trial_doubles_the_cooldown_to_its_cap() {
        let mut bench = Bench::new();
        assert_eq!(bench.run(&[Failure, Failure, Success, Failure, Neutral, Failure], false), Position::Closed);
        let mut cooldowns = Vec::new();
        for _ in 0..5 {
            assert_eq!(bench.run(&[Failure], false), Position::Open);
            cooldowns.push(bench.cool_down());
        }
        assert_eq!(cooldowns, [5, 10, 20, 30, 30]);
        assert_eq!(bench.run(&[Success], false), Position::Closed);
    }

    #[test]
    fn failing_half_the_calls_opens_it() {
        let mut bench = Bench::new();
        assert_eq!(bench.run(&[Success, Failure].repeat(10), false), Position::Open);
    }

    #[test]
    fn one_trial_runs_at_a_time_and_a_result_from_before_it_opened_is_ignored() {
        let mut bench = Bench::new();
        let old = bench.0.admit(bench.1);
        bench.run(&[Failure; 3], false);
        bench.cool_down();
        bench.0.admit(bench.1);

        bench.0.record(old, Success, false, bench.1, &config::Breaker::default());

        assert_eq!(bench.0.position(bench.1), Position::HalfOpen);
        assert!(!bench.0.allows(Need::LastResort, bench.1));
    }

    #[test]
    fn a_trial_that_takes_long_keeps_out_only_calls_that_have_another_provider() {
        let mut bench = Bench::new();
        bench.run(&[Failure; 3], false);
        bench.cool_down();
        bench.0.admit(bench.1);

        let allowed =
            [Need::Usable, Need::LastResort, Need::Probe].map(|need| bench.0.allows(need, bench.1 + TRIAL_HEAD_START));

        assert_eq!(allowed, [false, true, true]);
    }

    #[test]
    fn probes_do_not_clear_the_failures_of_real_calls() {
        let mut bench = Bench::new();
        bench.run(&[Failure, Failure], false);
        bench.run(&[Success], true);
        assert_eq!(bench.run(&[Failure], false), Position::Open);
        bench.cool_down();

        assert_eq!(bench.run(&[Success], true), Position::HalfOpen);
        assert_eq!(bench.run(&[Success], true), Position::Closed, "with no traffic, probes must do");
        assert_eq!(bench.run(&[Failure], false), Position::Open, "but it is on probation");
        assert_eq!(bench.cool_down(), 10);
    }

    #[test]
    fn a_probe_closes_what_probes_opened() {
        let mut bench = Bench::new();
        bench.run(&[Failure; 3], true);
        bench.cool_down();
        assert_eq!(bench.run(&[Success], true), Position::Closed);
    }
}
