//! A pause that doubles each time it proves too short. It is never shorter than the provider asked.

use std::time::Duration;

use tokio::time::Instant;

/// A longer request is taken for a mistake.
const LONGEST_ASKED: Duration = Duration::from_secs(24 * 3600);

/// Replicas that were throttled together should not all return together.
const JITTER: f64 = 0.2;

#[derive(Clone, Copy, Debug)]
pub struct Delays {
    pub first: Duration,
    pub longest: Duration,
}

#[derive(Debug, Default)]
pub struct Backoff {
    steps: u32,
    /// When the latest pause began and ends.
    pause: Option<(Instant, Instant)>,
}

impl Backoff {
    /// The end of the pause, if one is running.
    pub fn until(&self, now: Instant) -> Option<Instant> {
        self.pause.map(|(_, end)| end).filter(|end| *end > now)
    }

    /// Takes a step for a refused call that started at `started`. Calls that were in flight together are one step.
    pub fn step(&mut self, delays: Delays, started: Instant, asked: Option<Duration>, now: Instant) {
        let asked = now + asked.unwrap_or_default().min(LONGEST_ASKED);
        match &mut self.pause {
            Some((began, end)) if started <= *began => *end = asked.max(*end),
            pause => {
                if pause.is_some_and(|(_, end)| now > end + delays.longest) {
                    self.steps = 0;
                }
                let step = delays.first.saturating_mul(1 << self.steps.min(20)).min(delays.longest);
                *pause = Some((now, asked.max(now + step.mul_f64(1.0 + fastrand::f64() * JITTER))));
                self.steps = self.steps.saturating_add(1);
            }
        }
    }

    /// Starts again from the first step, and says so, unless the call that succeeded is older than the pause.
    pub fn succeed(&mut self, started: Instant) -> bool {
        let newer = self.pause.is_none_or(|(began, _)| started > began);
        if newer {
            *self = Self::default();
        }
        newer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const DELAYS: Delays = Delays { first: SECOND, longest: Duration::from_secs(8) };

    #[test]
    fn pauses_double_up_to_the_cap_and_start_again_after_a_success() {
        let mut backoff = Backoff::default();
        let mut now = Instant::now();
        for (succeeded, due) in [(false, 1), (false, 2), (false, 4), (false, 8), (false, 8), (true, 1)] {
            assert!(!succeeded || backoff.succeed(now));
            backoff.step(DELAYS, now, None, now);
            let pause = backoff.until(now).unwrap() - now;
            assert!((SECOND * due..=(SECOND * due).mul_f64(1.2)).contains(&pause), "{pause:?} for {due}");
            now += pause;
        }
    }

    #[test]
    fn calls_in_flight_together_are_one_step_but_can_ask_for_longer() {
        let mut backoff = Backoff::default();
        let started = Instant::now();
        let now = started + SECOND;
        (0..10).for_each(|_| backoff.step(DELAYS, started, None, now));
        assert!(!backoff.succeed(started));
        assert!(backoff.until(now).unwrap() <= now + SECOND.mul_f64(1.2));

        backoff.step(DELAYS, started, Some(SECOND * 30), now);
        assert_eq!(backoff.until(now), Some(now + SECOND * 30));
    }
}
