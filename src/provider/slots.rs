//! The cap on one provider's requests in flight. Heavy ones get only a share, so that they cannot shut out the rest (R4).

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Class, Need, Skip};
use crate::config;

pub struct Slots {
    all: Bulkhead,
    heavy: Bulkhead,
}

/// Held for as long as its request is in flight.
pub type Slot<'a> = [Option<SemaphorePermit<'a>>; 2];

struct Bulkhead {
    size: usize,
    free: Semaphore,
    queued: AtomicUsize,
    max_queued: usize,
}

/// A place in the queue, given up when its call is dropped.
struct Queued<'a>(&'a AtomicUsize);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Slots {
    pub fn new(config: &config::Provider) -> Self {
        let bulkhead = |size| Bulkhead {
            size,
            free: Semaphore::new(size),
            queued: AtomicUsize::new(0),
            max_queued: config.max_queued,
        };
        Self { all: bulkhead(config.max_in_flight), heavy: bulkhead(config.max_in_flight - config.max_in_flight / 4) }
    }

    pub async fn take(&self, class: Class, need: Need) -> Result<Slot<'_>, Skip> {
        let heavy = if class.is_heavy() { self.heavy.enter(need).await? } else { None };
        Ok([heavy, self.all.enter(need).await?])
    }

    pub fn in_flight(&self) -> usize {
        self.all.size - self.all.free.available_permits()
    }
}

impl Bulkhead {
    /// Only a call with nowhere else to go queues, and polls pass so that a full provider is still watched.
    async fn enter(&self, need: Need) -> Result<Option<SemaphorePermit<'_>>, Skip> {
        match (self.free.try_acquire(), need) {
            (Ok(slot), _) => Ok(Some(slot)),
            (Err(_), Need::Probe) => Ok(None),
            (Err(_), Need::Usable) => Err(Skip::Full),
            (Err(_), Need::LastResort) => {
                let ahead = self.queued.fetch_add(1, Relaxed);
                let _queued = Queued(&self.queued);
                if ahead >= self.max_queued {
                    return Err(Skip::Full);
                }
                self.free.acquire().await.map(Some).map_err(|_| Skip::Full)
            }
        }
    }
}
