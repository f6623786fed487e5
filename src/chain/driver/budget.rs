//! Hedges and repeat visits are paid for out of a share of traffic, so that an outage cannot multiply load.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// What one extra attempt costs.
const ATTEMPT: u32 = 1_000;

/// What can be saved up. It covers the calls in flight when a provider goes silent, until that is noticed.
const SAVINGS: u32 = 100 * ATTEMPT;

pub struct RetryBudget(AtomicU32);

impl Default for RetryBudget {
    fn default() -> Self {
        Self(AtomicU32::new(SAVINGS))
    }
}

impl RetryBudget {
    /// A call earns `share` of an attempt.
    pub fn earn(&self, share: f64) {
        let earned = (share * f64::from(ATTEMPT)) as u32;
        let _ = self.0.fetch_update(Relaxed, Relaxed, |saved| (saved < SAVINGS).then(|| SAVINGS.min(saved + earned)));
    }

    pub fn has_room(&self) -> bool {
        self.0.load(Relaxed) >= ATTEMPT
    }

    pub fn spend(&self) {
        self.0.update(Relaxed, Relaxed, |saved| saved.saturating_sub(ATTEMPT));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extra_attempts_stay_within_the_savings_and_the_share() {
        let budget = RetryBudget::default();
        (0..5_000).for_each(|_| budget.earn(0.1));
        let mut granted = 0;
        for _ in 0..10_001 {
            budget.earn(0.1);
            if budget.has_room() {
                budget.spend();
                granted += 1;
            }
        }
        assert_eq!(granted, 100 + 1_000);
    }
}
