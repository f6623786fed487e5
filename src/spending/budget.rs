//! How much may be spent in a day or a month, and how long that will last. Pure.
//!
//! The store holds the total over replicas and restarts. This adds what has been spent since the store was last told.

use std::{collections::VecDeque, time::Duration};

use jiff::{SignedDuration, Timestamp, ToSpan, civil::Date, tz::TimeZone};
use serde::Serialize;

use super::Right;
use crate::config::{Amount, Period};

/// The pace is that of the last hour, from one reading a minute.
const READINGS: (usize, SignedDuration) = (60, SignedDuration::from_mins(1));

/// Use of a budget that the store has yet to hear of.
pub struct Unstored {
    /// The period and what is counted, such as "2030-02 units".
    pub period: String,
    pub used: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct BudgetUsage {
    pub used: u64,
    pub limit: u64,
    /// The part of the limit that only payments may use.
    pub reserved: u64,
    /// `calls` or `units`.
    pub counts: &'static str,
    pub period: Period,
    pub renews_at: Timestamp,
    /// When reads will have spent their share at the present pace. `None` if it lasts until it renews.
    pub runs_out_in_ms: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Budget {
    pub amount: Amount,
    reserved: u64,
    period: Period,
    first_day: Date,
    ends: Timestamp,
    stored: u64,
    unstored: u64,
    /// What had been used when, oldest first.
    readings: VecDeque<(Timestamp, u64)>,
}

impl Budget {
    pub fn new(amount: Amount, reserved: u64, period: Period) -> Self {
        let first_day = Date::MIN;
        let ends = Timestamp::MIN;
        let readings = VecDeque::new();
        Self { amount, reserved, period, first_day, ends, stored: 0, unstored: 0, readings }
    }

    pub fn inherit(&mut self, former: &Self) {
        if former.period == self.period && former.amount.name() == self.amount.name() {
            *self = Self { amount: self.amount, reserved: self.reserved, ..former.clone() };
        }
    }

    /// How long a call of so many units must wait for the budget to renew, if it has no room now.
    pub fn spent_for(&mut self, units: u64, right: Right, now: Timestamp) -> Option<Duration> {
        self.advance(now);
        let has_room = match right {
            // One dear call must not reach into the reserve.
            Right::Share if self.reserved > 0 => self.used().saturating_add(self.amount.cost(units)) <= self.share(),
            Right::Watching => self.used() < self.amount.limit() - self.reserved / 2,
            Right::Share | Right::Whole => self.used() < self.amount.limit(),
            Right::Overdraft => true,
        };
        (!has_room).then(|| self.ends.duration_since(now).unsigned_abs())
    }

    pub fn spend(&mut self, units: u64) {
        self.unstored += self.amount.cost(units);
    }

    pub fn unstored(&mut self, now: Timestamp) -> Unstored {
        self.advance(now);
        Unstored { period: self.period_name(), used: self.unstored }
    }

    /// The store has added this use, and now has `total`.
    pub fn note_stored(&mut self, added: &Unstored, total: u64, now: Timestamp) {
        if added.period != self.period_name() {
            return;
        }
        self.stored = total;
        self.unstored = self.unstored.saturating_sub(added.used);
        if self.readings.back().is_none_or(|(at, _)| now.duration_since(*at) >= READINGS.1) {
            self.readings.push_back((now, self.used()));
            self.readings.drain(..self.readings.len().saturating_sub(READINGS.0));
        }
    }

    pub fn usage(&mut self, now: Timestamp) -> BudgetUsage {
        self.advance(now);
        let used = self.used();
        let left = self.share().saturating_sub(self.used());
        let lasts =
            self.readings.front().filter(|(_, before)| used > *before).map(|(at, before)| {
                now.duration_since(*at).as_secs_f64().max(1.0) * left as f64 / (used - before) as f64
            });
        let runs_out = if left == 0 { Some(0.0) } else { lasts };
        let runs_out = runs_out.filter(|seconds| *seconds < self.ends.duration_since(now).as_secs_f64());
        BudgetUsage {
            used,
            limit: self.amount.limit(),
            reserved: self.reserved,
            counts: self.amount.name(),
            period: self.period,
            renews_at: self.ends,
            runs_out_in_ms: runs_out.map(|seconds| (seconds * 1000.0) as u64),
        }
    }

    fn used(&self) -> u64 {
        self.stored.saturating_add(self.unstored)
    }

    fn share(&self) -> u64 {
        self.amount.limit() - self.reserved
    }

    fn period_name(&self) -> String {
        let first_day = self.first_day.strftime(if self.period == Period::Day { "%Y-%m-%d" } else { "%Y-%m" });
        format!("{first_day} {}", self.amount.name())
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
        *self = Self { first_day, ends, ..Self::new(self.amount, self.reserved, self.period) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 1,000 units with 100 in reserve, two hours before they renew, of which the store has `total`.
    fn budget(total: u64) -> (Budget, Timestamp) {
        let (mut budget, now) =
            (Budget::new(Amount::Units(1_000), 100, Period::Month), "2030-02-28T22:00:00Z".parse().unwrap());
        let unstored = budget.unstored(now);
        assert_eq!(unstored.period, "2030-02 units");
        budget.note_stored(&unstored, total, now);
        (budget, now)
    }

    #[test]
    fn a_budget_counts_other_replicas_and_starts_again_with_its_period() {
        let (mut budget, now) = budget(1_000);

        assert_eq!(budget.spent_for(1, Right::Whole, now), Some(Duration::from_hours(2)));
        assert_eq!(budget.spent_for(1, Right::Whole, now + 2.hours()), None);
    }

    #[test]
    fn no_read_reaches_into_the_reserve() {
        let (mut budget, now) = budget(880);
        let mut has_room = |units, right| budget.spent_for(units, right, now).is_none();

        assert_eq!(
            [has_room(20, Right::Share), has_room(21, Right::Share), has_room(21, Right::Whole)],
            [true, false, true]
        );
    }

    #[test]
    fn the_watcher_leaves_half_of_the_reserve_to_sends() {
        for (used, expected) in [(949, [true, true]), (950, [false, true])] {
            let (mut budget, now) = budget(used);
            assert_eq!(
                [Right::Watching, Right::Whole].map(|right| budget.spent_for(1, right, now).is_none()),
                expected
            );
        }
    }

    #[test]
    fn it_runs_out_at_the_pace_since_its_first_reading_unless_it_renews_first() {
        for (units, expected) in [(0, None), (10, None), (100, Some(40 * 60_000)), (500, Some(0))] {
            let (mut budget, now) = budget(400);
            budget.spend(units);
            assert_eq!(budget.usage(now + 10.minutes()).runs_out_in_ms, expected, "{units}");
        }
    }
}
