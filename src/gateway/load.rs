//! The cap on calls in flight, over all chains and both transports.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use metrics::gauge;

use crate::telemetry::metrics::REQUESTS_IN_FLIGHT;

#[derive(Default)]
pub(super) struct Load {
    calls: AtomicUsize,
    limit: AtomicUsize,
}

pub(super) struct Carried<'a>(&'a Load, usize);

impl Load {
    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    /// A batch is let in whole while there is any room, so that large ones are not starved. `Err` holds the limit.
    pub fn carry(&self, calls: usize) -> Result<Carried<'_>, usize> {
        let limit = self.limit.load(Relaxed);
        let admitted = self.calls.fetch_update(Relaxed, Relaxed, |carried| (carried < limit).then(|| carried + calls));
        admitted.map(|_| Carried(self, calls)).map_err(|_| limit)
    }

    pub fn publish_metrics(&self) {
        gauge!(REQUESTS_IN_FLIGHT).set(self.calls.load(Relaxed) as f64);
    }
}

impl Drop for Carried<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(self.1, Relaxed);
    }
}
