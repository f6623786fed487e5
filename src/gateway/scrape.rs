//! The metrics that are worked out when they are asked for, and the removal of those whose subject has left the config.

use std::collections::HashMap;

use metrics::{Key, counter, gauge};
use parking_lot::Mutex;

use super::{Gateway, Owner, bill::Item};
use crate::telemetry::{self, metrics::*};

/// Written anew at each scrape, so that none outlasts what it is about.
const WORKED_OUT: [&str; 7] = [
    PROVIDER_BUDGET_USED,
    ACCOUNT_UNITS,
    CLIENT_PROVIDER_CALLS,
    CLIENT_UNITS,
    UNITS_SAVED,
    BUDGET_USED,
    BUDGET_RUNS_OUT,
];

static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

impl Gateway {
    pub fn metrics(&self) -> String {
        let _turn = ONE_AT_A_TIME.lock();
        // A call that outlived its chain can have made a series since the reload. During one, new chains are not yet listed.
        if let Ok(_settled) = self.reconfiguring.try_lock() {
            self.remove_stale_metrics();
        }
        telemetry::retain(|key| !WORKED_OUT.contains(&key.name()));
        self.endpoints.load().iter().for_each(|endpoint| endpoint.chain.publish_metrics());
        self.load.publish_metrics();
        self.publish_spending();
        telemetry::render()
    }

    pub(super) fn remove_stale_metrics(&self) {
        let config = self.config();
        let chains: HashMap<_, _> = config.chains.iter().map(|chain| (chain.name.as_str(), chain)).collect();
        telemetry::retain(|key: &Key| {
            let label = |name| key.labels().find(|label| label.key() == name).map(|label| label.value());
            let chain = label("chain").or_else(|| label("receiver")?.strip_prefix("transactions:"));
            let has_provider = |providers: &[crate::config::Provider]| {
                label("provider").is_none_or(|name| providers.iter().any(|provider| provider.name == name))
            };
            let has_key = |name| config.access.keys.iter().any(|key| key.name == name);
            chain.is_none_or(|name| chains.get(name).is_some_and(|chain| has_provider(&chain.providers)))
                && (key.name() != CLIENT_CALLS || label("client").is_some_and(has_key))
        });
    }

    fn publish_spending(&self) {
        for line in self.bill_of_accounts() {
            counter!(ACCOUNT_UNITS, "account" => line.name).absolute(line.spent.units);
        }
        for Item { chain, client, method, spent } in self.bill_items() {
            let labels = [("chain", chain), ("client", client), ("method", method.into())];
            counter!(CLIENT_PROVIDER_CALLS, &labels).absolute(spent.calls);
            counter!(CLIENT_UNITS, &labels).absolute(spent.units);
            counter!(UNITS_SAVED, &labels).absolute(spent.units_saved);
        }
        for budget in self.budgets() {
            let labels = match budget.owner {
                Owner::Account { name } => vec![("account", name)],
                Owner::Client { name } => vec![("client", name)],
                Owner::Provider { chain, name } => vec![("chain", chain), ("provider", name)],
            };
            gauge!(BUDGET_USED, &labels).set(budget.usage.used as f64 / budget.usage.limit as f64);
            if let Some(millis) = budget.usage.runs_out_in_ms {
                gauge!(BUDGET_RUNS_OUT, &labels).set(millis as f64 / 1000.0);
            }
        }
    }
}
