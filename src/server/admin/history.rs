//! Each provider's last quarter of an hour, so that a page opened after an alert shows how it began. Its size is fixed.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time;

use crate::gateway::Gateway;

const STEP: Duration = Duration::from_secs(10);
const STEPS: usize = 90;

/// A chain's name and a provider's.
type Name = (Arc<str>, Arc<str>);

#[derive(Clone, Default)]
pub struct History(Arc<Mutex<HashMap<Name, Series>>>);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Counts {
    attempts: u64,
    failures: u64,
    latency_ms: f64,
}

#[derive(Default)]
struct Series {
    /// The provider's totals when the step in progress began.
    totals: Counts,
    finished: VecDeque<Counts>,
}

impl Series {
    fn in_progress(&self, totals: Counts) -> Counts {
        // A reload that replaces a provider starts its totals again.
        let start = if totals.attempts < self.totals.attempts { Counts::default() } else { self.totals };
        Counts {
            attempts: totals.attempts - start.attempts,
            failures: totals.failures.saturating_sub(start.failures),
            latency_ms: (totals.latency_ms - start.latency_ms).max(0.0),
        }
    }

    fn finish_step(&mut self, totals: Counts) {
        if self.finished.len() == STEPS - 1 {
            self.finished.pop_front();
        }
        self.finished.push_back(self.in_progress(totals));
        self.totals = totals;
    }
}

impl History {
    pub fn record(gateway: &Arc<Gateway>) -> Self {
        let history = Self::default();
        let recorded = history.clone();
        let watched = Arc::clone(gateway);
        gateway.tasks.background(async move {
            let mut steps = time::interval_at(time::Instant::now() + STEP, STEP);
            loop {
                steps.tick().await;
                recorded.finish_step(&watched);
            }
        });
        history
    }

    fn finish_step(&self, gateway: &Gateway) {
        let mut all = self.0.lock();
        let mut before = std::mem::take(&mut *all);
        for (name, totals) in totals(gateway) {
            let mut series = before.remove(&name).unwrap_or_default();
            series.finish_step(totals);
            all.insert(name, series);
        }
    }

    /// Oldest first. The last step is the one in progress.
    pub fn report(&self, gateway: &Gateway) -> Value {
        let all = self.0.lock();
        let unseen = Series::default();
        let providers = totals(gateway).map(|(name, totals)| {
            let series = all.get(&name).unwrap_or(&unseen);
            let steps = || series.finished.iter().copied().chain([series.in_progress(totals)]);
            let mean = |step: Counts| {
                (step.attempts > 0).then(|| (step.latency_ms / step.attempts as f64 * 10.0).round() / 10.0)
            };
            json!({
                "chain": name.0,
                "name": name.1,
                "attempts": steps().map(|step| step.attempts).collect::<Value>(),
                "failures": steps().map(|step| step.failures).collect::<Value>(),
                "latency_ms": steps().map(mean).collect::<Value>(),
            })
        });
        json!({"step_ms": STEP.as_millis(), "steps": STEPS, "providers": providers.collect::<Value>()})
    }
}

fn totals(gateway: &Gateway) -> impl Iterator<Item = (Name, Counts)> {
    gateway.health().chains.into_iter().flat_map(|chain| {
        chain.providers.into_iter().map(move |provider| {
            let attempts = provider.attempts;
            let failures = provider.failures;
            let latency_ms = provider.latency_total_ms;
            ((Arc::clone(&chain.name), provider.name), Counts { attempts, failures, latency_ms })
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(attempts: u64) -> Counts {
        Counts { attempts, failures: attempts / 2, latency_ms: attempts as f64 * 3.0 }
    }

    #[test]
    fn a_series_keeps_only_its_latest_steps() {
        let mut series = Series::default();
        for step in 1..=1000 {
            series.finish_step(counts(step * 4));
        }
        assert_eq!(series.finished, vec![counts(4); STEPS - 1]);
        assert_eq!(series.in_progress(counts(4002)), counts(2));
    }

    #[test]
    fn totals_that_start_again_count_from_zero() {
        let mut series = Series::default();
        series.finish_step(counts(100));
        assert_eq!(series.in_progress(counts(6)), counts(6));
    }
}
