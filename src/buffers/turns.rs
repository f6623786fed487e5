//! Huge replies take turns at being read into memory.
//!
//! A burst of them is served no sooner by reading them all at once. In turns, each reuses the memory of the one before and
//! needs no file. Turns only save memory, so they never fail a call (R4): smaller replies need none, a turn is short, and
//! a reply that has waited too long goes on without one.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Semaphore, oneshot},
    time::timeout,
};

use super::PAGE;

/// A reply up to this size needs no turn.
const HUGE: usize = 16 << 20;

const LONGEST_TURN: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Turns {
    free: Arc<Semaphore>,
    pages: u32,
}

/// Ends its turn when it is dropped, unless time has done so.
pub(super) struct Turn(#[expect(dead_code, reason = "only its drop matters")] oneshot::Sender<()>);

impl Turns {
    /// Replies of this many bytes in all have their turns together.
    pub fn new(bytes: usize) -> Self {
        let pages = u32::try_from(bytes.div_ceil(PAGE)).unwrap_or(u32::MAX);
        Self { free: Arc::new(Semaphore::new(pages as usize)), pages }
    }

    /// Waits for at most `patience`. A reply that is larger than all the room has its turn alone.
    pub async fn take(&self, size: usize, patience: Duration) -> Option<Turn> {
        if size <= HUGE {
            return None;
        }
        let pages = u32::try_from(size.div_ceil(PAGE)).unwrap_or(u32::MAX).min(self.pages);
        let share = timeout(patience, self.free.clone().acquire_many_owned(pages)).await.ok()?;
        let (turn, ended) = oneshot::channel();
        tokio::spawn(async move {
            let _ = timeout(LONGEST_TURN, ended).await;
            drop(share);
        });
        Some(Turn(turn))
    }

    pub fn are_all_taken(&self) -> bool {
        self.free.available_permits() == 0
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    const PATIENT: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn a_turn_ends_when_its_reply_is_gone_or_its_time_is_up() {
        let turns = Turns::new(4 * HUGE);
        let started = Instant::now();
        let together = (turns.take(2 * HUGE, PATIENT).await, turns.take(2 * HUGE, PATIENT).await);
        assert!(turns.are_all_taken());

        drop(together);
        let alone = turns.take(5 * HUGE, PATIENT).await;
        assert_eq!((alone.is_some(), started.elapsed()), (true, Duration::ZERO));

        let next = turns.take(2 * HUGE, PATIENT).await;
        assert_eq!((next.is_some(), started.elapsed()), (true, LONGEST_TURN));
    }

    #[tokio::test(start_paused = true)]
    async fn a_smaller_reply_never_waits_and_a_huge_one_only_as_long_as_it_may() {
        let turns = Turns::new(4 * HUGE);
        let started = Instant::now();
        let _all = turns.take(4 * HUGE, PATIENT).await;

        turns.take(HUGE, PATIENT).await;
        assert_eq!(started.elapsed(), Duration::ZERO);

        turns.take(2 * HUGE, LONGEST_TURN / 5).await;
        assert_eq!(started.elapsed(), LONGEST_TURN / 5);
    }
}
