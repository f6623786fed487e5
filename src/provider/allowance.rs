//! How much the operator lets a provider be used: in any second, and in a day or a month.

use std::time::Duration;

use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use tokio::time::Instant;

use crate::config::Period;

const SLOT: Duration = Duration::from_millis(100);

/// A second, and the slot that is being filled.
const SLOTS: usize = 11;

/// A sliding window. A token bucket would allow its burst on top of its rate, and so draw the 429 that this is to avoid.
#[derive(Debug)]
pub struct Rate {
    limit: u64,
    /// Newest last.
    spent: [u64; SLOTS],
    newest_began: Instant,
}

impl Rate {
    pub fn new(limit: u64, now: Instant) -> Self {
        Self { limit, spent: [0; SLOTS], newest_began: now }
    }

    /// `Err` says when there will be room. A call that costs more than the limit needs any room at all, and
    /// takes a whole second.
    pub fn spend(&mut self, cost: u64, now: Instant) -> Result<(), Instant> {
        let passed = u32::try_from((now - self.newest_began).as_millis() / SLOT.as_millis()).unwrap_or(u32::MAX);
        let expired = SLOTS.min(passed as usize);
        self.spent.rotate_left(expired);
        self.spent[SLOTS - expired..].fill(0);
        self.newest_began += SLOT * passed;

        let room = if cost > self.limit { 1 } else { cost };
        let fits = |from: &usize| self.spent[*from..].iter().sum::<u64>() + room <= self.limit;
        match (0..SLOTS).find(fits).unwrap_or(SLOTS) {
            0 => self.spent[SLOTS - 1] += cost.min(self.limit),
            wait => return Err(self.newest_began + SLOT * wait as u32),
        }
        Ok(())
    }
}

/// Use of a budget that the store has yet to hear of.
pub struct Unstored {
    pub period: String,
    /// `calls` or `units`.
    pub counts: &'static str,
    pub used: u64,
}

/// The store holds the total over replicas and restarts; this adds what has been spent since it was last told.
#[derive(Debug)]
pub struct Budget {
    limit: u64,
    pub period: Period,
    first_day: Date,
    ends: Timestamp,
    stored: u64,
    unstored: u64,
}

impl Budget {
    pub fn new(limit: u64, period: Period) -> Self {
        Self { limit, period, first_day: Date::MIN, ends: Timestamp::MIN, stored: 0, unstored: 0 }
    }

    pub fn inherit(&mut self, former: &Self) {
        if former.period == self.period {
            *self = Self { limit: self.limit, ..*former };
        }
    }

    pub fn used(&self) -> u64 {
        self.stored.saturating_add(self.unstored)
    }

    pub fn exhausted_for(&mut self, now: Timestamp) -> Option<Duration> {
        self.advance(now);
        (self.used() >= self.limit).then(|| self.ends.duration_since(now).unsigned_abs())
    }

    pub fn spend(&mut self, cost: u64) {
        self.unstored += cost;
    }

    /// The period's name, and what the store has yet to hear of.
    pub fn unstored(&mut self, now: Timestamp) -> (String, u64) {
        self.advance(now);
        (self.name(), self.unstored)
    }

    /// The store added `added` to the period `name`, and now has `total`.
    pub fn stored(&mut self, name: &str, added: u64, total: u64) {
        if name == self.name() {
            self.unstored = self.unstored.saturating_sub(added);
            self.stored = total;
        }
    }

    fn name(&self) -> String {
        self.first_day.strftime(if self.period == Period::Day { "%Y-%m-%d" } else { "%Y-%m" }).to_string()
    }

    fn advance(&mut self, now: Timestamp) {
        if now < self.ends {
            return;
        }
        let today = TimeZone::UTC.to_datetime(now).date();
        let (first_day, length) = match self.period {
            Period::Day => (today, 1.day()),
            Period::Month => (today.first_of_month(), 1.month()),
        };
        let ends = TimeZone::UTC.to_timestamp(first_day.saturating_add(length).into()).unwrap_or(Timestamp::MAX);
        *self = Self { first_day, ends, ..Self::new(self.limit, self.period) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_holds_more_than_the_limit_and_most_of_it_is_usable() {
        let start = Instant::now();
        let mut rate = Rate::new(20, start);
        let times = (0..10_000).map(|ms| start + Duration::from_millis(ms));
        let sent: Vec<_> = times.filter(|now| rate.spend(1, *now).is_ok()).collect();

        assert!(sent.windows(21).all(|run| run[20] - run[0] > Duration::from_secs(1)));
        assert!(sent.len() >= 180, "{}", sent.len());
    }

    #[test]
    fn a_refusal_names_the_first_moment_with_room() {
        let now = Instant::now();
        let mut rate = Rate::new(10, now);
        rate.spend(75, now).unwrap();
        let room = rate.spend(1, now).unwrap_err();

        assert!(rate.spend(1, room - Duration::from_millis(1)).is_err());
        assert_eq!(rate.spend(1, room), Ok(()));
    }

    #[test]
    fn a_budget_counts_other_replicas_and_starts_again_with_its_period() {
        let (mut budget, now) = (Budget::new(10, Period::Month), "2030-02-28T23:00:00Z".parse().unwrap());
        assert_eq!(budget.exhausted_for(now), None);
        budget.spend(3);
        assert_eq!(budget.unstored(now), ("2030-02".into(), 3));

        budget.stored("2030-02", 3, 10);

        assert_eq!(budget.exhausted_for(now), Some(Duration::from_secs(3600)));
        assert_eq!(budget.exhausted_for(now + 1.hour()), None);
    }
}
