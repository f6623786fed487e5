//! Every budget in the gateway, and its total in the store. That is written behind the calls, which never wait for it.

use std::{sync::Arc, time::Duration};

use serde::Serialize;
use tokio::time::sleep;

use super::Gateway;
use crate::{
    provider::Provider,
    spending::{Allowance, BudgetUsage},
    store::BudgetKey,
};

/// A crash forgets at most this much of a budget's use, and replicas learn of each other's this late.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "of", rename_all = "snake_case")]
pub enum Owner {
    Account { name: Arc<str> },
    Client { name: Arc<str> },
    Provider { chain: Arc<str>, name: Arc<str> },
}

#[derive(Clone, Debug, Serialize)]
pub struct BudgetReport {
    #[serde(flatten)]
    pub owner: Owner,
    #[serde(flatten)]
    pub usage: BudgetUsage,
}

pub(super) type Owned = (Owner, Arc<Allowance>);

pub(super) fn of_providers(chain: &Arc<str>, providers: &[Arc<Provider>]) -> impl Iterator<Item = Owned> {
    let budgeted = providers.iter().filter(|provider| provider.config().budget.is_some());
    budgeted.map(|provider| {
        (Owner::Provider { chain: chain.clone(), name: provider.name().clone() }, provider.allowance().clone())
    })
}

impl Gateway {
    pub fn budgets(&self) -> Vec<BudgetReport> {
        let report = |(owner, allowance): Owned| Some(BudgetReport { owner, usage: allowance.usage()? });
        self.allowances().into_iter().filter_map(report).collect()
    }

    fn allowances(&self) -> Vec<Owned> {
        let accounts = self.accounts.all().into_iter();
        let mut all: Vec<_> =
            accounts.map(|(name, account)| (Owner::Account { name }, account.allowance.clone())).collect();
        all.extend(
            self.clients
                .load()
                .iter()
                .map(|(name, allowance)| (Owner::Client { name: name.clone() }, allowance.clone())),
        );
        for endpoint in self.endpoints.load().iter() {
            all.extend(of_providers(endpoint.chain.name(), &endpoint.chain.providers()));
        }
        all
    }

    pub(super) async fn sync_budgets_forever(self: Arc<Self>) {
        loop {
            sleep(INTERVAL).await;
            self.sync_budgets(Vec::new()).await;
        }
    }

    /// Adds recent use to the store, and learns the totals, also of budgets that are `coming` into force.
    /// While the store is down, use adds up in memory.
    pub(super) async fn sync_budgets(&self, coming: Vec<Owned>) {
        let _turn = self.syncing.lock().await;
        let unstored = |(owner, allowance): Owned| {
            let unstored = allowance.unstored()?;
            let (chain, name) = match &owner {
                Owner::Account { name } => ("(account)", name),
                Owner::Client { name } => ("(client)", name),
                Owner::Provider { chain, name } => (&**chain, name),
            };
            let key = BudgetKey { chain: chain.into(), name: name.to_string(), period: unstored.period.clone() };
            Some((key, unstored, allowance))
        };
        let budgets: Vec<_> = coming.into_iter().chain(self.allowances()).filter_map(unstored).collect();
        if budgets.is_empty() {
            return;
        }
        let used = budgets.iter().map(|(key, unstored, _)| (key.clone(), unstored.used)).collect();
        if let Ok(totals) = self.store.add_usage(used).await {
            for (key, unstored, allowance) in budgets {
                allowance.note_stored(&unstored, totals.get(&key).copied().unwrap_or(0));
            }
        }
    }
}
