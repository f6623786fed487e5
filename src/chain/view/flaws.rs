//! When a provider is `inconsistent`: after several wrong answers, for a time that doubles while they go on.

use std::time::Duration;

use tokio::time::Instant;

/// This many wrong answers within this time.
const TOO_MANY: (usize, Duration) = (3, Duration::from_secs(60));

/// How long it is passed over, at first and at most. One wrong answer within the longer time of its return is too many.
const PASSED_OVER: (Duration, Duration) = (Duration::from_secs(15), Duration::from_secs(300));

#[derive(Debug, Default)]
pub struct Flaws {
    recent: Vec<Instant>,
    /// The end of the last time that it was passed over, and how long that was.
    passed_over: Option<(Instant, Duration)>,
}

impl Flaws {
    pub fn add(&mut self, now: Instant) {
        self.recent.retain(|at| now < *at + TOO_MANY.1);
        let time = match self.passed_over {
            Some((until, time)) if now < until => time,
            Some((until, time)) if now < until + PASSED_OVER.1 => (time * 2).min(PASSED_OVER.1),
            _ if self.recent.len() + 1 >= TOO_MANY.0 => PASSED_OVER.0,
            _ => return self.recent.push(now),
        };
        self.passed_over = Some((now + time, time));
    }

    pub fn are_too_many(&self, now: Instant) -> bool {
        self.passed_over.is_some_and(|(until, _)| now < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds in which a provider is passed over, if it answers wrongly at these.
    fn passed_over(wrong_at: &[u64]) -> Vec<u64> {
        let mut flaws = Flaws::default();
        let start = Instant::now();
        let is_passed_over = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            wrong_at.iter().filter(|at| *at == second).for_each(|_| flaws.add(now));
            flaws.are_too_many(now)
        };
        (0..1_000).filter(is_passed_over).collect()
    }

    #[test]
    fn a_rare_wrong_answer_costs_nothing() {
        assert_eq!(passed_over(&[0, 1, 61, 100]), [0; 0]);
    }

    #[test]
    fn it_returns_by_itself_and_a_relapse_costs_double_until_it_is_forgiven() {
        assert_eq!(passed_over(&[0, 1, 2, 20, 400]), (2..17).chain(20..50).collect::<Vec<_>>());
    }
}
