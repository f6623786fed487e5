//! What a provider is asked for, and who is charged for it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use metrics::{Counter, Histogram, counter, histogram};
use serde::Serialize;
use tokio::time::Instant;

use super::{Shared, Skip, State, Verdict};
use crate::{
    config,
    jsonrpc::{Call, Method},
    spending::{self, Account, Allowance, BudgetUsage, Denied, Payer, Price, Right, Tally},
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

/// One method's use by callers, or by polls.
#[derive(Default)]
struct Use {
    calls: AtomicU64,
    metrics: OnceLock<(Counter, Counter)>,
}

pub struct Meter {
    labels: [(&'static str, String); 2],
    /// By the method's row.
    methods: Vec<(Price, [Use; 2])>,
    poll_units: u64,
    pub allowance: Arc<Allowance>,
    pub account: Option<Arc<Account>>,
    own_tally: Arc<Tally>,
    verdicts: [OnceLock<Counter>; Verdict::LABELS.len()],
    duration: Histogram,
    pub requests: AtomicU64,
    pub failures: AtomicU64,
    pub micros: AtomicU64,
}

impl Meter {
    pub fn new(config: &config::Provider, shared: &Shared) -> Self {
        let labels = [("chain", shared.chain.to_string()), ("provider", config.name.clone())];
        let prices = Price::list(config);
        Self {
            poll_units: prices[Method::named("eth_getBlockByNumber").row()].units,
            methods: prices.into_iter().map(|price| (price, Default::default())).collect(),
            allowance: Arc::new(Allowance::new(config.limits())),
            account: config.account.as_ref().map(|name| shared.accounts.get(name)),
            own_tally: shared.own_tally.clone(),
            verdicts: Default::default(),
            duration: histogram!(ATTEMPT_DURATION, &labels),
            labels,
            requests: AtomicU64::new(0),
            failures: AtomicU64::new(0),
            micros: AtomicU64::new(0),
        }
    }

    pub fn units(&self, method: &Method) -> u64 {
        self.methods[method.row()].0.units
    }

    /// How long until its budget and its account's have room again for so much as a poll, if they have none.
    pub fn spent_for(&self, right: Right) -> Option<Duration> {
        let of_account = self.account.as_ref().and_then(|account| account.allowance.spent_for(self.poll_units, right));
        self.allowance.spent_for(self.poll_units, right).max(of_account)
    }

    /// Counts a call that is about to be sent, unless a rate or a budget has no room for it.
    pub fn spend(&self, call: &Call, payer: &Payer, right: Right, poll: bool, now: Instant) -> Result<(), Skip> {
        let (price, tallies) = &self.methods[call.method.row()];
        let of_account = self.account.as_ref().map(|account| (&*account.allowance, right));
        spending::spend([payer.allowance(), of_account, Some((&self.allowance, right))], *price, now).map_err(
            |denied| match denied {
                Denied::Spent => Skip::Barred(State::OutOfQuota),
                Denied::Until(until) => Skip::Paused(until),
            },
        )?;
        payer.tab.as_ref().map_or(&self.own_tally, |tab| &tab.tally).spend(&call.method, price.units);
        if let Some(account) = &self.account {
            account.tally.spend(&call.method, price.units);
        }
        let tally = &tallies[usize::from(poll)];
        tally.calls.fetch_add(1, Relaxed);
        let (calls_metric, units_metric) = tally.metrics.get_or_init(|| {
            let labels =
                self.labels_and(&[("method", call.method.label()), ("origin", if poll { "poll" } else { "caller" })]);
            (counter!(PROVIDER_CALLS, &labels), counter!(PROVIDER_UNITS, &labels))
        });
        calls_metric.increment(1);
        units_metric.increment(price.units);
        Ok(())
    }

    pub fn count_verdict(&self, verdict: &Verdict) {
        let register = || counter!(ATTEMPTS, &self.labels_and(&[("verdict", verdict.label())]));
        self.verdicts[verdict.index()].get_or_init(register).increment(1);
    }

    pub fn count_request(&self, time: Duration, failed: bool) {
        self.duration.record(time);
        self.requests.fetch_add(1, Relaxed);
        if failed {
            self.failures.fetch_add(1, Relaxed);
        }
        self.micros.fetch_add(time.as_micros() as u64, Relaxed);
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for (label, (price, [callers, polls])) in Method::labels().zip(&self.methods) {
            let polls = polls.calls.load(Relaxed);
            let calls = callers.calls.load(Relaxed) + polls;
            if calls > 0 {
                usage.methods.insert(label, MethodUsage { calls, units: calls * price.units });
                usage.calls += calls;
                usage.units += calls * price.units;
                usage.polls += polls;
            }
        }
        usage.budget = self.allowance.usage();
        usage
    }

    fn labels_and(&self, more: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
        self.labels.iter().cloned().chain(more.iter().map(|(name, value)| (*name, (*value).to_owned()))).collect()
    }
}
