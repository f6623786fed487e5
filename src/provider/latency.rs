//! How long a provider usually takes, and so when an attempt has become slow enough to hedge.

use std::time::Duration;

use crate::jsonrpc::{Call, Kind, Weight};

const SAMPLES: usize = 128;
const ENOUGH: usize = 8;

/// Below this, scheduling noise would set off hedges.
const SHORTEST: Duration = Duration::from_millis(150);

/// After this many samples the noise is in them too, and the patience can be shorter.
const WELL_KNOWN: usize = 32 * SAMPLES;
const SHORTEST_IF_WELL_KNOWN: Duration = Duration::from_millis(50);

/// An ordinary answer that takes this long is slow enough to compare with another provider's.
pub const SLOW: Duration = Duration::from_millis(500);

/// A batch with more calls than this, or params with more bytes, can rightly be slow.
const HEAVY_BATCH: usize = 20;
const HEAVY_BYTES: usize = 64 * 1024;

/// Requests whose times are comparable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Light,
    Executes,
    Batch,
    /// A light method, in bulk.
    Bulk,
    Heavy,
}

impl Class {
    pub const COUNT: usize = 5;

    /// The class of `call` when it travels in a request of `calls` calls.
    pub fn of(call: &Call, calls: usize) -> Self {
        match call.method.weight() {
            Weight::Heavy => Self::Heavy,
            _ if calls > HEAVY_BATCH || (call.size() > HEAVY_BYTES && call.kind() == Kind::Read) => Self::Bulk,
            _ if calls > 1 => Self::Batch,
            Weight::Executes => Self::Executes,
            Weight::Light => Self::Light,
        }
    }

    /// One call that is expected to be quick.
    pub fn is_ordinary(self) -> bool {
        matches!(self, Self::Light | Self::Executes)
    }

    /// Whether the caller may be why it fails, so that its failures count only against its like.
    pub fn is_heavy(self) -> bool {
        matches!(self, Self::Bulk | Self::Heavy)
    }
}

#[derive(Debug, Default)]
pub struct Latency {
    recent: Vec<Duration>,
    count: usize,
    /// About the 99th percentile.
    slow: Option<Duration>,
}

impl Latency {
    pub fn record(&mut self, time: Duration) {
        match self.recent.get_mut(self.count % SAMPLES) {
            Some(oldest) => *oldest = time,
            None => self.recent.push(time),
        }
        self.count += 1;
        let exceeded = self.slow.is_none_or(|slow| time > slow.max(self.shortest()));
        if self.count >= ENOUGH && (exceeded || self.count.is_multiple_of(SAMPLES / 4)) {
            let mut sorted = self.recent.clone();
            self.slow = Some(*sorted.select_nth_unstable(self.recent.len() - 2).1);
        }
    }

    /// How long to wait for an attempt of `class` that has `timeout` before starting another.
    /// Until it has samples of its own it goes by `light`'s.
    pub fn patience(&self, class: Class, timeout: Duration, light: &Self) -> Duration {
        let unmeasured = match (class, light.slow) {
            (Class::Heavy, _) => Duration::from_secs(5),
            (Class::Executes | Class::Batch, Some(slow)) => (slow * 3).max(SHORTEST * 2),
            _ => Duration::from_secs(1),
        };
        self.slow.map_or(unmeasured, |slow| slow + slow / 2).min(timeout / 2).max(self.shortest())
    }

    fn shortest(&self) -> Duration {
        if self.count >= WELL_KNOWN { SHORTEST_IF_WELL_KNOWN } else { SHORTEST }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_two_percent_of_a_long_tailed_providers_calls_outlast_the_patience() {
        let mut latency = Latency::default();
        let mut random = fastrand::Rng::with_seed(1);
        let slow = (0..10_000).filter(|_| {
            let time = Duration::from_millis(80).mul_f64(random.f64().powf(-0.5).min(40.0));
            let hedged = time > latency.patience(Class::Light, Duration::from_secs(4), &latency);
            latency.record(time);
            hedged
        });
        assert!((1..200).contains(&slow.count()));
    }

    #[test]
    fn a_provider_that_has_long_been_quick_is_hedged_sooner() {
        let mut latency = Latency::default();
        (0..WELL_KNOWN).for_each(|_| latency.record(Duration::from_millis(5)));
        assert_eq!(latency.patience(Class::Light, Duration::from_secs(4), &latency), Duration::from_millis(50));
    }

    #[test]
    fn one_slow_call_does_not_raise_the_patience() {
        let mut latency = Latency::default();
        [2000, 5, 5, 5, 5, 5, 5, 5].into_iter().for_each(|ms| latency.record(Duration::from_millis(ms)));
        assert_eq!(latency.patience(Class::Light, Duration::from_secs(4), &latency), SHORTEST);
    }
}
