//! Identical calls in flight share one answer. If the caller that fetches it hangs up, one of the others takes over.

use std::sync::Arc;

use dashmap::{DashMap, Entry};
use metrics::{Counter, counter};
use tokio::sync::oneshot;

use crate::{
    jsonrpc::{Call, Reply},
    telemetry::metrics::COALESCED,
};

/// Hashing params larger than this would cost more than sharing saves.
const LARGEST_SHARED: usize = 256 * 1024;

/// A call, and the state of the chain when it began.
type Key = (Call, (u64, u64));

pub(super) struct Flights {
    waiting: DashMap<Key, Vec<oneshot::Sender<Reply>>, foldhash::fast::RandomState>,
    shared: Counter,
}

/// Ends a flight, with or without its answer.
struct Leader<'a> {
    flights: &'a Flights,
    key: Option<Key>,
}

impl Leader<'_> {
    fn land(&mut self) -> Vec<oneshot::Sender<Reply>> {
        self.key
            .take()
            .and_then(|key| self.flights.waiting.remove(&key))
            .map(|(_, followers)| followers)
            .unwrap_or_default()
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.land();
    }
}

impl Flights {
    pub fn new(chain: &Arc<str>) -> Self {
        Self { waiting: DashMap::default(), shared: counter!(COALESCED, "chain" => chain.clone()) }
    }

    pub async fn share(&self, call: &Call, moment: (u64, u64), fetch: impl Future<Output = Reply>) -> Reply {
        let key = (call.clone(), moment);
        let shared = call.size() <= LARGEST_SHARED;
        while let Some(answer) = shared.then(|| self.join(&key)).flatten() {
            if let Ok(reply) = answer.await {
                self.shared.increment(1);
                return reply;
            }
        }
        let mut leader = Leader { flights: self, key: shared.then_some(key) };
        let reply = fetch.await;
        for follower in leader.land() {
            let _ = follower.send(reply.clone());
        }
        reply
    }

    /// `None` makes the caller the leader.
    fn join(&self, key: &Key) -> Option<oneshot::Receiver<Reply>> {
        match self.waiting.entry(key.clone()) {
            Entry::Occupied(mut flight) => {
                let (follower, answer) = oneshot::channel();
                flight.get_mut().push(follower);
                Some(answer)
            }
            Entry::Vacant(flight) => {
                flight.insert(Vec::new());
                None
            }
        }
    }
}
