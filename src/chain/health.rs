//! A chain's health, for operators, probes, alerts and metrics.

use std::sync::Arc;

use metrics::gauge;
use serde::Serialize;
use tokio::time::Instant;

use super::{Chain, member::Member};
use crate::{
    config::Role,
    provider::{ProviderHealth, State},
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
    pub providers: Vec<ProviderHealth>,
}

impl Chain {
    pub fn health(&self) -> ChainHealth {
        let (now, members) = (Instant::now(), self.members.load());
        let mut providers: Vec<_> =
            members.iter().map(|member| ProviderHealth { state: member.state(), ..member.provider.health() }).collect();
        let heads = self.heads.lock();
        for provider in &mut providers {
            let view = heads.view(&provider.name);
            (provider.head, provider.lag) = (view.head, view.head.map(|_| view.lag));
        }
        // A call waits out a pause that ends within its deadline.
        let patience = self.config().request_timeout.as_millis() as u64;
        let serves = |provider: &ProviderHealth| match provider.state {
            State::Healthy | State::Lagging => true,
            State::Throttled => provider.retry_in_ms < Some(patience),
            _ => false,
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
            head: heads.tip().map(|(number, _)| number),
            status,
            halted: heads.is_halted(now),
            head_age_ms: heads.tip().map(|(_, since)| (now - since).as_millis() as u64),
            block_time_ms: heads.block_time().map(|time| time.as_millis() as u64),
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
            self.publish_state(&provider.name, Some(provider.state));
            gauge!(PROVIDER_LAG, &labels).set(provider.lag.unwrap_or(0) as f64);
            if let Some(budget) = provider.usage.budget {
                gauge!(PROVIDER_BUDGET_USED, &labels).set(budget.used as f64 / budget.limit as f64);
            }
        }
    }

    /// A provider that has left the config must not stay in its last state, where rules would keep firing on it.
    pub(super) fn retire_metrics(&self, member: &Member) {
        self.publish_state(member.name(), None);
        if member.provider.config().budget.is_some() {
            gauge!(PROVIDER_BUDGET_USED, "chain" => self.name().clone(), "provider" => member.name().clone()).set(0);
        }
    }

    /// The same for a chain that has left it.
    pub fn retire(&self) {
        self.members.load().iter().for_each(|member| self.retire_metrics(member));
        gauge!(CHAIN_UP, "chain" => self.name().clone()).set(f64::NAN);
    }

    fn publish_state(&self, provider: &Arc<str>, current: Option<State>) {
        for state in State::ALL {
            gauge!(PROVIDER_STATE, "chain" => self.name().clone(), "provider" => provider.clone(), "state" => state.to_string())
                .set(u8::from(Some(state) == current));
        }
    }

    /// Each provider's name and state, in the gateway's own words.
    pub fn states(&self) -> String {
        let members = self.members.load();
        members.iter().map(|member| format!("{} is {}", member.name(), member.state())).collect::<Vec<_>>().join(", ")
    }
}
