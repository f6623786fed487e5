//! Whether a provider is `slow`.
//!
//! Slow answers alone do not show it, since callers can write slow calls (R4). So a provider that seems slow is given the
//! same call as another, at the same moment, and only such comparisons count.

use std::time::Duration;

use tokio::time::Instant;

use crate::provider::SLOW;

/// Comparisons in a row that change the verdict.
const DECISIVE: u32 = 3;

/// Between comparisons while the verdict is in question, and after one that bears it out.
const SPACING: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));

/// With no traffic there are no comparisons, and the verdict lapses.
const MEMORY: Duration = Duration::from_secs(120);

#[derive(Debug, Default)]
pub struct Speed {
    slow_until: Option<Instant>,
    against_verdict: u32,
    pub next_comparison: Option<Instant>,
}

impl Speed {
    pub fn is_slow(&self, now: Instant) -> bool {
        self.slow_until.is_some_and(|until| now < until)
    }

    pub fn begin_comparison(&mut self, now: Instant) {
        self.next_comparison = Some(now + SPACING.0);
    }

    pub fn compared(&mut self, own: Duration, rivals: Duration, now: Instant) {
        let was_slow = self.is_slow(now);
        // It must do better to return than it had to do to stay, so that one on the edge does not flap.
        let (times, margin) = if was_slow { (2, SLOW / 2) } else { (3, SLOW) };
        let lost = own >= rivals * times && own >= rivals + margin;
        if lost == was_slow {
            (self.against_verdict, self.next_comparison) = (0, Some(now + SPACING.1));
        } else {
            self.against_verdict += 1;
        }
        if lost == was_slow || self.against_verdict == DECISIVE {
            (self.slow_until, self.against_verdict) = (lost.then_some(now + MEMORY), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it is slow after each comparison with a rival that takes `rivals` ms.
    fn verdicts<const N: usize>(own: [u64; N], rivals: u64) -> [bool; N] {
        let mut speed = Speed::default();
        let now = Instant::now();
        own.map(|own| {
            speed.compared(Duration::from_millis(own), Duration::from_millis(rivals), now);
            speed.is_slow(now)
        })
    }

    #[test]
    fn three_comparisons_in_a_row_change_the_verdict() {
        assert_eq!(verdicts([1500, 1500, 10, 1500, 1500, 1500], 10), [false, false, false, false, false, true]);
        assert_eq!(verdicts([900, 900, 900, 400, 20, 20, 20], 10), [false, false, true, true, true, true, false]);
    }

    #[test]
    fn a_little_slower_is_not_slow_and_neither_is_a_call_that_is_slow_everywhere() {
        assert_eq!(verdicts([400; 4], 10), [false; 4]);
        assert_eq!(verdicts([2500; 4], 1000), [false; 4]);
    }
}
