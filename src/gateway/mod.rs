//! Builds the parts from a config, and keeps them in step with it.

mod bill;
mod budgets;
mod clients;
mod endpoint;
mod load;
mod scrape;
mod upkeep;

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use serde::Serialize;
use tokio::sync::Mutex;

pub use self::{
    budgets::{BudgetReport, Owner},
    endpoint::{Caller, Endpoint, Wishes},
};
use self::{clients::Allowances, load::Load};
use crate::{
    alert::Alerts,
    chain::{Chain, ChainHealth, Status},
    config::{Config, Invalid},
    jsonrpc::{Payload, code},
    provider::{ReplyLimits, Shared, transport},
    read::Disk,
    spending::Accounts,
    store::{Store, StoreError},
    tasks::Tasks,
    tx::Survey,
};

pub struct Gateway {
    pub store: Store,
    pub alerts: Alerts,
    pub tasks: Tasks,
    pub limits: ReplyLimits,
    pub accounts: Accounts,
    clients: ArcSwap<Allowances>,
    disk: Option<Arc<Disk>>,
    survey: Survey,
    /// Held during a reload, and while budgets are being stored.
    reconfiguring: Mutex<()>,
    syncing: Mutex<()>,
    config: ArcSwap<Config>,
    endpoints: ArcSwap<Vec<Arc<Endpoint>>>,
    load: Arc<Load>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Health {
    pub status: Status,
    pub chains: Vec<ChainHealth>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Gateway {
    /// Starts whatever state the providers and the store are in.
    pub async fn start(config: Config) -> Result<Arc<Self>, StartError> {
        let tasks = Tasks::default();
        let store = Store::open(&config.store, &tasks).await?;
        let gateway = Arc::new(Self {
            alerts: Alerts::start(&config.alerts, &store, &tasks),
            accounts: Accounts::default(),
            clients: ArcSwap::default(),
            disk: Disk::open(&config.cache, &tasks).await,
            survey: Survey::start(&store, &tasks),
            reconfiguring: Mutex::default(),
            syncing: Mutex::default(),
            store,
            tasks,
            limits: ReplyLimits::new(&config.server),
            endpoints: ArcSwap::default(),
            load: Arc::default(),
            config: ArcSwap::from_pointee(config.clone()),
        });
        gateway.reconfigure(config).await?;
        gateway.tasks.background(gateway.clone().sync_budgets_forever());
        Ok(gateway)
    }

    /// Applies all of `config`, or none of it. Calls in flight finish on the providers that they began with.
    pub async fn reconfigure(&self, config: Config) -> Result<(), Invalid> {
        let _turn = self.reconfiguring.lock().await;
        let before = self.endpoints();
        let mut prepared = Vec::new();
        let mut new_budgets = Vec::new();
        for (index, wanted) in config.chains.iter().enumerate() {
            let same_id = |chain: &Chain| wanted.chain_id.is_none() || wanted.chain_id == chain.id();
            let kept =
                before.iter().find(|endpoint| **endpoint.chain.name() == wanted.name && same_id(&endpoint.chain));
            let (chain, tasks) = match kept {
                Some(endpoint) => (endpoint.chain.clone(), endpoint.tasks.clone()),
                None => {
                    let unmoved = upkeep::check_name_is_free(wanted, &self.store).await;
                    unmoved.map_err(|invalid| invalid.under(format!("chains[{index}]")))?;
                    let stored = async { self.store.chain_id(&wanted.name).await.ok().flatten() };
                    let id = if wanted.chain_id.is_some() { wanted.chain_id } else { stored.await };
                    let tasks = self.tasks.child();
                    let connect = transport::over_network(&self.limits);
                    (Chain::new(Shared::new(wanted, id, self.limits.clone(), connect, &self.accounts), &tasks), tasks)
                }
            };
            let changes = chain.prepare(wanted).map_err(|invalid| invalid.under(format!("chains[{index}]")))?;
            if kept.is_none() {
                new_budgets.extend(budgets::of_providers(chain.name(), &changes.providers));
            }
            prepared.push((chain, changes, tasks, kept.cloned()));
        }

        self.accounts.configure(&config.accounts);
        let clients = Arc::new(clients::allowances(&config.access.keys, &self.clients.load()));
        self.clients.store(clients.clone());
        self.sync_budgets(new_budgets).await;

        let mut endpoints = Vec::new();
        for (chain, changes, tasks, kept) in prepared {
            chain.set_clients(&config.access.keys);
            chain.apply(changes);
            if let Some(endpoint) = &kept {
                endpoint.reader.reconfigure();
            }
            let endpoint = kept.unwrap_or_else(|| {
                tasks.background(upkeep::remember_chain(chain.clone(), self.store.clone()));
                Arc::new(Endpoint::start(chain, tasks, self))
            });
            endpoint.tabs.store(Arc::new(endpoint.tabs.load().reconfigured(&config.access.keys, &clients)));
            endpoints.push(endpoint);
        }
        let removed = before.iter().filter(|endpoint| !endpoints.iter().any(|kept| Arc::ptr_eq(kept, endpoint)));
        removed.for_each(|endpoint| endpoint.tasks.stop());
        self.endpoints.store(Arc::new(endpoints));
        if let Some(disk) = &self.disk {
            disk.keep_only(|name| config.chains.iter().any(|chain| chain.name == name));
        }
        self.alerts.reconfigure(&config.alerts);
        self.load.set_limit(config.server.max_in_flight);
        self.config.store(Arc::new(config));
        self.remove_stale_metrics();
        Ok(())
    }

    /// Says whether all sends that were under way came to an end.
    pub async fn stop(&self, timeout: Duration) -> bool {
        self.flush().await;
        let have_ended = self.tasks.shutdown(timeout).await;
        if let Some(disk) = &self.disk {
            disk.close().await;
        }
        have_ended
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    pub fn endpoints(&self) -> Vec<Arc<Endpoint>> {
        self.endpoints.load().to_vec()
    }

    /// The chain with this name or id. The only chain needs neither.
    pub fn endpoint(&self, name_or_id: Option<&str>) -> Result<Arc<Endpoint>, Payload> {
        let endpoints = self.endpoints.load();
        let is_named = |chain: &Chain, wanted: &str| {
            chain.name().eq_ignore_ascii_case(wanted) || wanted.parse().is_ok_and(|id| Some(id) == chain.id())
        };
        let found = match (name_or_id, &endpoints[..]) {
            (None, [only]) => Some(only),
            (None, _) => None,
            (Some(wanted), all) => all.iter().find(|endpoint| is_named(&endpoint.chain, wanted)),
        };
        found.cloned().ok_or_else(|| {
            let paths: Vec<_> = endpoints.iter().map(|endpoint| format!("/{}", endpoint.chain.name())).collect();
            Payload::error(code::INVALID_REQUEST, format!("the path names no chain; use one of {}", paths.join(", ")))
        })
    }

    /// Whether every provider has been tried once.
    pub fn is_started(&self) -> bool {
        self.endpoints.load().iter().all(|endpoint| endpoint.chain.is_started())
    }

    /// The status is `ok` if every chain is ok, `down` if every chain is down, and otherwise `degraded`.
    pub fn health(&self) -> Health {
        let chains: Vec<_> = self.endpoints.load().iter().map(|endpoint| endpoint.chain.health()).collect();
        let all = |status| chains.iter().all(|chain| chain.status == status);
        let status = [Status::Ok, Status::Down].into_iter().find(|status| all(*status)).unwrap_or(Status::Degraded);
        Health { status, chains }
    }

    /// Whether no chain has had a call, a follower or a fault for a while.
    pub fn is_resting(&self) -> bool {
        self.endpoints.load().iter().all(|endpoint| endpoint.chain.is_resting())
    }
}
