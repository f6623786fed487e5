//! Callers that want the same thing at the same time share one run of the work.
//!
//! The first caller does the work itself. If it is dropped, one of those that wait takes over.

use std::hash::{BuildHasher, Hash};

use dashmap::{DashMap, Entry};
use foldhash::fast::RandomState;
use tokio::sync::oneshot;

pub struct SingleFlight<K, V> {
    /// By the hash of the key, which so is read once and never copied.
    runs: DashMap<u64, Run<K, V>, RandomState>,
}

struct Run<K, V> {
    key: K,
    waiters: Vec<oneshot::Sender<V>>,
}

enum Role<'a, K, V> {
    Leader(Leader<'a, K, V>),
    /// With its key, in case it has to take over.
    Waiter(oneshot::Receiver<V>, Box<K>),
    /// Another key with the same hash is being run.
    Alone,
}

impl<K, V> Default for SingleFlight<K, V> {
    fn default() -> Self {
        Self { runs: DashMap::default() }
    }
}

impl<K: Eq + Hash, V: Clone> SingleFlight<K, V> {
    /// The output of the run for `key` that is under way, or else of `work`.
    pub async fn run(&self, key: K, work: impl Future<Output = V>) -> V {
        let mut role = self.join(key);
        while let Role::Waiter(shared, key) = role {
            match shared.await {
                Ok(output) => return output,
                Err(_) => role = self.join(*key),
            }
        }
        let output = work.await;
        if let Role::Leader(leader) = &mut role {
            for waiter in leader.finish() {
                let _ = waiter.send(output.clone());
            }
        }
        output
    }

    fn join(&self, key: K) -> Role<'_, K, V> {
        let hash = self.runs.hasher().hash_one(&key);
        match self.runs.entry(hash) {
            Entry::Occupied(run) if run.get().key != key => Role::Alone,
            Entry::Occupied(mut run) => {
                let (waiter, shared) = oneshot::channel();
                run.get_mut().waiters.push(waiter);
                Role::Waiter(shared, Box::new(key))
            }
            Entry::Vacant(run) => {
                run.insert(Run { key, waiters: Vec::new() });
                Role::Leader(Leader { flights: self, hash: Some(hash) })
            }
        }
    }
}

/// Ends a run, with or without its output.
struct Leader<'a, K, V> {
    flights: &'a SingleFlight<K, V>,
    hash: Option<u64>,
}

impl<K, V> Leader<'_, K, V> {
    fn finish(&mut self) -> Vec<oneshot::Sender<V>> {
        let run = self.hash.take().and_then(|hash| self.flights.runs.remove(&hash));
        run.map(|(_, run)| run.waiters).unwrap_or_default()
    }
}

impl<K, V> Drop for Leader<'_, K, V> {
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
    async fn different_keys_with_one_hash_share_nothing() {
        #[derive(PartialEq, Eq)]
        struct Colliding(u8);
        impl Hash for Colliding {
            fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
        }
        let flights = SingleFlight::default();
        let run = |key, output| flights.run(Colliding(key), slowly(output));

        assert_eq!(tokio::join!(biased; run(1, 1), run(2, 2), run(1, 3)), (1, 2, 1));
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
