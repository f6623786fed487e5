//! How much may be spent in any one second. Pure.
//!
//! It is a sliding window. A token bucket would allow its burst on top of its rate, and so draw the 429 that this is to avoid.

use std::time::Duration;

use tokio::time::Instant;

use super::Right;

const SLOT: Duration = Duration::from_millis(100);

/// A second, and the slot that is being filled.
const SLOTS: usize = 11;

#[derive(Debug)]
pub struct Rate {
    /// Newest last.
    spent: [u64; SLOTS],
    newest_began: Instant,
    /// A payment can cost more than the whole reserve. Reads then wait until it has had its turn.
    held_until: Instant,
}

impl Rate {
    pub fn new(now: Instant) -> Self {
        Self { spent: [0; SLOTS], newest_began: now, held_until: now }
    }

    /// `limit` is what this right may fill the window to. `Err` says when there will be room.
    ///
    /// A call that costs over nine tenths of the limit needs only those, or polls would never leave it room.
    pub fn check(&mut self, cost: u64, limit: u64, right: Right, now: Instant) -> Result<(), Instant> {
        let passed = u32::try_from((now - self.newest_began).as_millis() / SLOT.as_millis()).unwrap_or(u32::MAX);
        let expired = SLOTS.min(passed as usize);
        self.spent.rotate_left(expired);
        self.spent[SLOTS - expired..].fill(0);
        self.newest_began += SLOT * passed;

        let room = cost.min(limit - limit / 10);
        let fits = |from: &usize| self.spent[*from..].iter().sum::<u64>() + room <= limit;
        let room_at = self.newest_began + SLOT * (0..SLOTS).find(fits).unwrap_or(SLOTS) as u32;
        let turn = if right == Right::Share { room_at.max(self.held_until) } else { room_at };
        if turn <= now {
            return Ok(());
        }
        if right != Right::Share {
            self.held_until = self.held_until.max(turn + SLOT);
        }
        Err(turn)
    }

    pub fn is_held(&self, now: Instant) -> bool {
        now < self.held_until
    }

    pub fn spend(&mut self, cost: u64) {
        self.spent[SLOTS - 1] += cost;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spend(rate: &mut Rate, cost: u64, limit: u64, right: Right, now: Instant) -> Result<(), Instant> {
        rate.check(cost, limit, right, now).map(|()| rate.spend(cost))
    }

    #[test]
    fn no_second_holds_more_than_the_limit_and_most_of_it_is_usable() {
        let start = Instant::now();
        let mut rate = Rate::new(start);
        let times = (0..10_000).map(|ms| start + Duration::from_millis(ms));
        let sent: Vec<_> = times.filter(|now| spend(&mut rate, 1, 20, Right::Share, *now).is_ok()).collect();

        assert!(sent.windows(21).all(|run| run[20] - run[0] > Duration::from_secs(1)));
        assert!(sent.len() >= 180, "{}", sent.len());
    }

    #[test]
    fn a_refusal_names_the_first_moment_with_room() {
        let now = Instant::now();
        let mut rate = Rate::new(now);
        spend(&mut rate, 75, 10, Right::Share, now).unwrap();
        let room = spend(&mut rate, 1, 10, Right::Share, now).unwrap_err();

        assert!(spend(&mut rate, 1, 10, Right::Share, room - Duration::from_millis(1)).is_err());
        assert_eq!(spend(&mut rate, 1, 10, Right::Share, room), Ok(()));
    }

    #[test]
    fn a_call_as_dear_as_the_limit_waits_until_no_more_than_polls_are_in_the_window() {
        for (spent, is_let_in) in [(40, true), (60, false), (420, false)] {
            let now = Instant::now();
            let mut rate = Rate::new(now);
            rate.spend(spent);
            assert_eq!(rate.check(500, 450, Right::Share, now).is_ok(), is_let_in, "{spent}");
        }
    }

    #[test]
    fn a_payment_that_is_larger_than_the_reserve_gets_its_turn_under_a_flood_of_reads() {
        let mut now = Instant::now();
        let mut rate = Rate::new(now);
        let mut flood = |rate: &mut Rate, until| {
            while now < until {
                let _ = spend(rate, 20, 450, Right::Share, now);
                now += Duration::from_millis(10);
            }
            now
        };
        let asked = flood(&mut rate, Instant::now() + Duration::from_secs(3));
        let turn = spend(&mut rate, 250, 500, Right::Whole, asked).unwrap_err();

        let later = flood(&mut rate, turn + Duration::from_millis(50));

        assert_eq!(spend(&mut rate, 250, 500, Right::Whole, later), Ok(()));
    }
}
