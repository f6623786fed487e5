//! Large replies take turns at being read into memory.
//!
//! A burst of them is served no sooner by reading them all at once. In turns, each reuses the memory of the one before and
//! needs no file. A turn is short, so that a slow provider or caller holds nobody up, and nothing can wait for itself.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Semaphore, oneshot},
    time::timeout,
};

use super::PAGE;

const LONGEST_TURN: Duration = Duration::from_secs(1);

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

    /// A reply that is larger than all the room has its turn alone.
    pub async fn take(&self, pages: u32) -> Turn {
        let share = self.free.clone().acquire_many_owned(pages.min(self.pages)).await;
        let (turn, ended) = oneshot::channel();
        tokio::spawn(async move {
            let _ = timeout(LONGEST_TURN, ended).await;
            drop(share);
        });
        Turn(turn)
    }

    pub fn are_all_taken(&self) -> bool {
        self.free.available_permits() == 0
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_turn_ends_when_its_reply_is_gone_or_its_time_is_up() {
        let (turns, started) = (Turns::new(10 * PAGE), Instant::now());
        let together = (turns.take(5).await, turns.take(5).await);
        assert!(turns.are_all_taken());

        drop(together);
        let _alone = turns.take(50).await;
        assert_eq!(started.elapsed(), Duration::ZERO);

        turns.take(1).await;
        assert_eq!(started.elapsed(), LONGEST_TURN);
    }
}
