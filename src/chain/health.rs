//! A chain's health, for operators, probes, alerts and metrics.

use std::{collections::BTreeMap, sync::Arc};

use metrics::gauge;
use serde::Serialize;
use tokio::time::Instant;

use super::{
    Chain, Published,
    view::{ProviderView, Snapshot},
};
use crate::{
    check::{Proof, Standing},
    config::Role,
    jsonrpc::{Reason, Reply},
    provider::{Provider, ProviderHealth, State},
    telemetry::metrics::{CHAIN_HEAD, CHAIN_UP, PROVIDER_BUDGET_USED, PROVIDER_LAG, PROVIDER_STATE},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Degraded,
    /// No provider can serve a read.
    Down,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChainHealth {
    pub name: Arc<str>,
    pub chain_id: Option<u64>,
    pub head: Option<u64>,
    pub status: Status,
    pub halted: bool,
    pub head_age_ms: Option<u64>,
    pub block_time_ms: Option<u64>,
    /// The checks that some chains fail, and whether each holds on this one.
    pub checks: BTreeMap<Proof, Standing>,
    pub providers: Vec<ProviderHealth>,
}

impl Chain {
    pub fn health(&self) -> ChainHealth {
        let now = Instant::now();
        let published = self.published.load();
        let chain = &published.snapshot;
        let health = |(provider, view): (&Arc<Provider>, &ProviderView)| {
            let own = provider.health();
            let state = view.state(own.state);
            let balanced = view.nodes.is_some();
            let head_seen_ms_ago = view.reported_at.map(|at| (now - at).as_millis() as u64);
            ProviderHealth {
                state,
                balanced,
                head_seen_ms_ago,
                head: view.reported,
                lag: view.reported.map(|_| view.lag),
                ..own
            }
        };
        let mut providers: Vec<_> = published.providers.iter().zip(&chain.providers).map(health).collect();
        mark_serving(&mut providers, &published.providers);
        // A call waits out a pause that ends within its deadline.
        let patience = self.config().request_timeout.as_millis() as u64;
        let serves = |provider: &ProviderHealth| match provider.state {
            State::Throttled => provider.retry_in_ms < Some(patience),
            state if state.is_last_resort() => true,
            State::Unknown => false,
            state => state.is_usable(),
        };
        let status = if !providers.iter().any(|provider| provider.roles.contains(&Role::Read) && serves(provider)) {
            Status::Down
        } else if providers.iter().all(|provider| provider.state == State::Healthy) {
            Status::Ok
        } else {
            Status::Degraded
        };
        ChainHealth {
            name: self.name().clone(),
            chain_id: self.id(),
            head: chain.tip.map(|(number, _)| number),
            status,
            halted: chain.is_halted,
            head_age_ms: chain.tip.map(|(_, since)| (now - since).as_millis() as u64),
            block_time_ms: chain.block_time.map(|time| time.as_millis() as u64),
            checks: self.standings(),
            providers,
        }
    }

    /// Brings the gauges up to date.
    pub fn publish_metrics(&self) {
        let health = self.health();
        gauge!(CHAIN_UP, "chain" => health.name.clone()).set(u8::from(health.status != Status::Down));
        gauge!(CHAIN_HEAD, "chain" => health.name.clone()).set(health.head.unwrap_or(0) as f64);
        for provider in health.providers {
            let labels = [("chain", health.name.clone()), ("provider", provider.name.clone())];
            for state in State::ALL {
                let labels = [&labels[..], &[("state", state.to_string().into())]].concat();
                gauge!(PROVIDER_STATE, &labels).set(u8::from(state == provider.state));
            }
            gauge!(PROVIDER_LAG, &labels).set(provider.lag.unwrap_or(0) as f64);
            if let Some(budget) = provider.usage.budget {
                gauge!(PROVIDER_BUDGET_USED, &labels).set(budget.used as f64 / budget.limit as f64);
            }
        }
    }

    /// Whether every provider has been tried once.
    pub fn is_started(&self) -> bool {
        self.providers().iter().all(|provider| provider.has_been_tried())
    }

    /// Names each provider and its state, in the gateway's own words.
    pub fn outage(&self, reason: Reason) -> Reply {
        let describe = |provider: &Arc<Provider>| format!("{} is {}", provider.name(), self.state_of(provider));
        let states: Vec<_> = self.providers().iter().map(describe).collect();
        Reply::unavailable(reason, format!("no provider could answer: {}", states.join(", ")))
    }

    pub(super) fn log_changes(&self, before: &Snapshot, after: &Published) {
        let chain = &**self.name();
        if after.snapshot.floor < before.floor {
            tracing::warn!(chain, block = after.snapshot.floor, "the chain went back");
        }
        for (changed, view) in after.providers.iter().zip(&after.snapshot.providers) {
            let was = before.provider(view.id).copied().unwrap_or_default();
            let provider = &**changed.name();
            if view.is_lagging && !was.is_lagging {
                changed.note_error(&format!("it is {} blocks behind", view.lag));
                tracing::warn!(chain, provider, head = view.reported, lag = view.lag, "provider lagging");
            } else if was.is_lagging && !view.is_lagging {
                tracing::info!(chain, provider, head = view.reported, "provider caught up");
            }
            if view.is_slow && !was.is_slow {
                changed.note_error("it takes far longer than another provider for the same calls");
                tracing::warn!(chain, provider, "provider slow");
            } else if was.is_slow && !view.is_slow {
                tracing::info!(chain, provider, "provider no longer slow");
            }
            if view.is_inconsistent && !was.is_inconsistent {
                tracing::warn!(chain, provider, "provider inconsistent");
            } else if was.is_inconsistent && !view.is_inconsistent {
                tracing::info!(chain, provider, "provider no longer passed over for wrong answers");
            }
            if view.nodes.is_some() && was.nodes.is_none() {
                tracing::info!(chain, provider, "provider may hide several nodes; asking it by block near the head");
            }
        }
    }
}

/// The first healthy reader serves, with those that share its place in the order. With none healthy, the first that answers.
fn mark_serving(health: &mut [ProviderHealth], providers: &[Arc<Provider>]) {
    let first = |wanted: fn(State) -> bool| {
        health.iter().zip(providers).position(|(health, provider)| provider.serves_reads() && wanted(health.state))
    };
    let Some(first) = first(|state| state == State::Healthy).or_else(|| first(State::is_last_resort)) else { return };
    health[first].serving = true;
    let sharing =
        health.iter_mut().zip(providers).skip(first).take_while(|(_, provider)| provider.config().weight.is_some());
    for (health, provider) in sharing {
        if provider.serves_reads() && health.state == State::Healthy {
            health.serving = true;
        }
    }
}
