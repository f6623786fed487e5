//! Whether the store takes writes. Only the probe decides: a failed call merely brings the next
//! probe forward, so one bad statement or one dropped connection is not an outage.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::StoreError;
use crate::telemetry::metrics::STORE_UP;

#[derive(Clone)]
pub(super) struct Outage {
    pub cause: String,
    /// A full store still answers reads. A hung one, or one with an unchecked schema, must not be asked.
    pub readable: bool,
}

#[derive(Default)]
pub(super) struct Health {
    outage: Mutex<Option<Outage>>,
    outages: AtomicU64,
    doubted: Notify,
}

impl Health {
    pub fn outage(&self) -> Option<Outage> {
        self.outage.lock().clone()
    }

    /// Grows with every failed probe.
    pub fn outages(&self) -> u64 {
        self.outages.load(Ordering::Relaxed)
    }

    pub fn probe_soon(&self) {
        self.doubted.notify_one();
    }

    /// Waits for [`Self::probe_soon`].
    pub async fn doubted(&self) {
        self.doubted.notified().await;
    }

    pub fn fail(&self, error: &StoreError, readable: bool) {
        let cause = error.cause();
        metrics::gauge!(STORE_UP).set(0);
        self.outages.fetch_add(1, Ordering::Relaxed);
        let before = self.outage.lock().replace(Outage { cause: cause.clone(), readable });
        if before.is_none_or(|before| before.cause != cause) {
            tracing::error!(cause, "the store is down; no transaction is sent until it is back");
        }
    }

    pub fn pass(&self) {
        metrics::gauge!(STORE_UP).set(1);
        if self.outage.lock().take().is_some() {
            tracing::info!("the store is back");
        }
    }
}
