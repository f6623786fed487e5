//! Whether a provider has answered about its newest block since some moment.
//!
//! A nonce or a balance at `latest` does not say which block it is of, so it can show a caller more than the floor does.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// A counter that is odd from a [`Self::mark`] until the next answer about the newest block. While it is even, reads
/// only load it, which keeps its cache line shared.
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
