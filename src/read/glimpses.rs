//! Whether a provider has answered about its newest block since some moment.
//!
//! A nonce or a balance at `latest` does not say which block it is of, so it can show a caller more than the floor does.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Odd while somebody holds a mark. Otherwise reads only load it, which keeps its cache line shared.
#[derive(Default)]
pub struct Glimpses(AtomicU64);

impl Glimpses {
    pub fn mark(&self) -> u64 {
        self.0.fetch_or(1, SeqCst) | 1
    }

    pub fn are_none_since(&self, mark: u64) -> bool {
        self.0.load(SeqCst) == mark
    }

    pub(super) fn note(&self) {
        let _ = self.0.fetch_update(SeqCst, SeqCst, |count| (count % 2 == 1).then_some(count + 1));
    }
}
