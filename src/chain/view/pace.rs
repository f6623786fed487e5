//! How fast the chain makes blocks, measured from their timestamps.

use std::time::Duration;

const BLOCK_TIMES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));
const ASSUMED_BLOCK_TIME: Duration = Duration::from_secs(1);

/// Timestamps are whole seconds, so block time is measured over at least this many.
const BASELINE_SECONDS: u64 = 4;

#[derive(Debug, Default)]
pub struct Pace {
    pub measured: Option<Duration>,
    baseline: Option<(u64, u64)>,
    samples: u32,
}

impl Pace {
    pub fn block_time(&self) -> Duration {
        self.measured.unwrap_or(ASSUMED_BLOCK_TIME)
    }

    pub fn blocks_in(&self, time: Duration) -> u64 {
        time.div_duration_f64(self.block_time()) as u64
    }

    /// Whether the chain has made blocks for long enough that more are to be expected.
    pub fn is_established(&self) -> bool {
        self.samples >= 3
    }

    pub fn measure(&mut self, number: u64, timestamp: u64) {
        let (from, since) = *self.baseline.get_or_insert((number, timestamp));
        if number > from && timestamp >= since.saturating_add(BASELINE_SECONDS) {
            let seconds = ((timestamp - since) as f64 / (number - from) as f64).min(BLOCK_TIMES.1.as_secs_f64());
            let sample = Duration::from_secs_f64(seconds).max(BLOCK_TIMES.0);
            self.measured = Some(self.measured.map_or(sample, |known| (known * 3 + sample) / 4));
            self.samples = self.samples.saturating_add(1);
        } else if number >= from && timestamp >= since {
            return;
        }
        self.baseline = Some((number, timestamp));
    }
}
