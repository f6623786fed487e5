//! What a provider is asked for, and the rate and budget that the operator allows it.

use std::{
    collections::BTreeMap,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use metrics::{Counter, Histogram, counter, histogram};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

use super::{
    Skip, State, Verdict,
    allowance::{Budget, Rate},
};
use crate::{
    config::{self, Amount, Period},
    jsonrpc::{Call, Method},
    telemetry::metrics::{ATTEMPT_DURATION, ATTEMPTS, PROVIDER_CALLS, PROVIDER_UNITS},
};

/// Since this process started, but for the budget.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Usage {
    pub calls: u64,
    pub units: u64,
    /// How many of the calls were the gateway's own polls.
    pub polls: u64,
    pub methods: BTreeMap<&'static str, MethodUsage>,
    pub budget: Option<BudgetUsage>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MethodUsage {
    pub calls: u64,
    pub units: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct BudgetUsage {
    pub used: u64,
    pub limit: u64,
    /// `calls` or `units`.
    pub counts: &'static str,
    pub period: Period,
}

/// One method's use by callers, or by polls.
#[derive(Default)]
struct Tally {
    calls: AtomicU64,
    metrics: OnceLock<(Counter, Counter)>,
}

pub struct Meter {
    labels: [(&'static str, String); 2],
    /// By the method's row: its units, and its tallies.
    methods: Vec<(u64, [Tally; 2])>,
    rate: Option<(Amount, Mutex<Rate>)>,
    pub budget: Option<(Amount, Mutex<Budget>)>,
    verdicts: [OnceLock<Counter>; Verdict::LABELS.len()],
    duration: Histogram,
    pub requests: AtomicU64,
    pub failures: AtomicU64,
    pub micros: AtomicU64,
}

impl Meter {
    pub fn new(chain: &str, config: &config::Provider) -> Self {
        let labels = [("chain", chain.to_owned()), ("provider", config.name.clone())];
        let units = |label| config.units.get(label).copied().unwrap_or_else(|| Method::named(label).units());
        let rate = config.rate_limit.and_then(|limit| limit.amount());
        let budget = config.budget.and_then(|budget| Some((budget.amount()?, budget.period)));
        Self {
            methods: Method::labels().map(|label| (units(label).into(), Default::default())).collect(),
            rate: rate.map(|amount| (amount, Mutex::new(Rate::new(amount.limit(), Instant::now())))),
            budget: budget.map(|(amount, period)| (amount, Mutex::new(Budget::new(amount.limit(), period)))),
            verdicts: Default::default(),
            duration: histogram!(ATTEMPT_DURATION, &labels),
            labels,
            requests: AtomicU64::new(0),
            failures: AtomicU64::new(0),
            micros: AtomicU64::new(0),
        }
    }

    /// How long until a budget that is spent starts again.
    pub fn exhausted_for(&self) -> Option<Duration> {
        self.budget.as_ref()?.1.lock().exhausted_for(jiff::Timestamp::now())
    }

    /// Counts a call that is about to be sent, unless the rate or the budget has no room for it.
    pub fn spend(&self, call: &Call, poll: bool, now: Instant) -> Result<(), Skip> {
        let (units, tallies) = &self.methods[call.method.row()];
        let mut budget = self.budget.as_ref().map(|(amount, budget)| (amount.cost(*units), budget.lock()));
        if budget.as_mut().is_some_and(|(_, budget)| budget.exhausted_for(jiff::Timestamp::now()).is_some()) {
            return Err(Skip::Barred(State::OutOfQuota));
        }
        if let Some((amount, rate)) = &self.rate {
            rate.lock().spend(amount.cost(*units), now).map_err(Skip::Paused)?;
        }
        if let Some((cost, mut budget)) = budget {
            budget.spend(cost);
        }
        let tally = &tallies[usize::from(poll)];
        tally.calls.fetch_add(1, Relaxed);
        let (calls_metric, units_metric) = tally.metrics.get_or_init(|| {
            let labels =
                self.labels_and(&[("method", call.method.label()), ("origin", if poll { "poll" } else { "caller" })]);
            (counter!(PROVIDER_CALLS, &labels), counter!(PROVIDER_UNITS, &labels))
        });
        calls_metric.increment(1);
        units_metric.increment(*units);
        Ok(())
    }

    pub fn count_verdict(&self, verdict: &Verdict) {
        let register = || counter!(ATTEMPTS, &self.labels_and(&[("verdict", verdict.label())]));
        self.verdicts[verdict.index()].get_or_init(register).increment(1);
    }

    pub fn count_request(&self, time: Duration, failed: bool) {
        self.duration.record(time);
        self.requests.fetch_add(1, Relaxed);
        self.failures.fetch_add(failed.into(), Relaxed);
        self.micros.fetch_add(time.as_micros() as u64, Relaxed);
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for (label, (price, [callers, polls])) in Method::labels().zip(&self.methods) {
            let polls = polls.calls.load(Relaxed);
            let calls = callers.calls.load(Relaxed) + polls;
            if calls > 0 {
                usage.methods.insert(label, MethodUsage { calls, units: calls * price });
                usage.calls += calls;
                usage.units += calls * price;
                usage.polls += polls;
            }
        }
        usage.budget = self.budget.as_ref().map(|(amount, budget)| {
            let budget = budget.lock();
            BudgetUsage { used: budget.used(), limit: amount.limit(), counts: amount.name(), period: budget.period }
        });
        usage
    }

    fn labels_and(&self, more: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
        self.labels.iter().cloned().chain(more.iter().map(|(name, value)| (*name, (*value).to_owned()))).collect()
    }
}
