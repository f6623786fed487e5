//! The wait for a block that was shown and that no usable provider has (R5). Calls share one wait, so that a provider
//! that stays behind does not make each of them slow.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A shortfall that no call has met for this long is over.
const MEMORY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Shortfall(Mutex<Option<Lack>>);

#[derive(Clone, Copy)]
struct Lack {
    block: u64,
    since: Instant,
    last_met: Instant,
}

impl Shortfall {
    /// Since when no usable provider has had `needed`, if the freshest, at `head`, lacks it.
    pub fn meet(&self, needed: u64, head: u64, now: Instant) -> Option<Instant> {
        (head < needed).then(|| {
            let mut lack = self.0.lock();
            let current = lack.filter(|lack| head < lack.block && now < lack.last_met + MEMORY);
            let (block, since) = current.map_or((needed, now), |lack| (lack.block, lack.since));
            lack.insert(Lack { block, since, last_met: now }).since
        })
    }

    /// Whether calls have already waited for `needed` in vain, for all of `wait`.
    pub fn has_outlasted(&self, wait: Duration, needed: u64, now: Instant) -> bool {
        self.0
            .lock()
            .is_some_and(|lack| needed >= lack.block && now >= lack.since + wait && now < lack.last_met + MEMORY)
    }
}
