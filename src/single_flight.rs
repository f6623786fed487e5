//! Callers that want the same thing at the same time share one run of the work.
//!
//! The first caller does the work itself. If it is dropped, one of those that wait takes over.

use std::hash::Hash;

use dashmap::{DashMap, Entry};
use tokio::sync::oneshot;

pub struct SingleFlight<K, V> {
    waiting: DashMap<K, Vec<oneshot::Sender<V>>, foldhash::fast::RandomState>,
}

impl<K: Eq + Hash, V> Default for SingleFlight<K, V> {
    fn default() -> Self {
        Self { waiting: DashMap::default() }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> SingleFlight<K, V> {
    /// The output of the run for `key` that is under way, or else of `work`.
    pub async fn run(&self, key: K, work: impl Future<Output = V>) -> V {
        while let Some(shared) = self.join(&key) {
            if let Ok(output) = shared.await {
                return output;
            }
        }
        let mut leader = Leader { flights: self, key: Some(key) };
        let output = work.await;
        for waiter in leader.finish() {
            let _ = waiter.send(output.clone());
        }
        output
    }

    /// `None` makes the caller the leader.
    fn join(&self, key: &K) -> Option<oneshot::Receiver<V>> {
        match self.waiting.entry(key.clone()) {
            Entry::Occupied(mut run) => {
                let (waiter, shared) = oneshot::channel();
                run.get_mut().push(waiter);
                Some(shared)
            }
            Entry::Vacant(run) => {
                run.insert(Vec::new());
                None
            }
        }
    }
}

/// Ends a run, with or without its output.
struct Leader<'a, K: Eq + Hash, V> {
    flights: &'a SingleFlight<K, V>,
    key: Option<K>,
}

impl<K: Eq + Hash, V> Leader<'_, K, V> {
    fn finish(&mut self) -> Vec<oneshot::Sender<V>> {
        let run = self.key.take().and_then(|key| self.flights.waiting.remove(&key));
        run.map(|(_, waiters)| waiters).unwrap_or_default()
    }
}

impl<K: Eq + Hash, V> Drop for Leader<'_, K, V> {
    fn drop(&mut self) {
        self.finish();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{sleep, timeout};

    use super::*;

    async fn slowly(output: u8) -> u8 {
        sleep(Duration::from_secs(2)).await;
        output
    }

    #[tokio::test(start_paused = true)]
    async fn callers_share_a_run_only_while_it_lasts_and_only_under_its_key() {
        let flights = SingleFlight::default();
        let run = |key, output| flights.run(key, slowly(output));

        assert_eq!(tokio::join!(biased; run("a", 1), run("a", 2), run("b", 3)), (1, 1, 3));
        assert_eq!(run("a", 4).await, 4);
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiter_takes_over_from_a_leader_that_is_dropped() {
        let flights = SingleFlight::default();
        let impatient = timeout(Duration::from_secs(1), flights.run((), slowly(1)));

        let (first, second, third) =
            tokio::join!(biased; impatient, flights.run((), slowly(2)), flights.run((), slowly(3)));

        assert_eq!((first.ok(), second, third), (None, 2, 2));
    }
}
