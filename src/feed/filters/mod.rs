//! The filter methods. A filter is wholly in the store, so any process on that store can answer for it.

mod changes;
mod trail;

use std::{collections::HashMap, sync::Arc, time::Duration};

use alloy::primitives::U128;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{invalid, refusal};
use crate::{
    chain::{
        Chain, Context, Demand,
        follower::{REORG_DEPTH, View},
    },
    jsonrpc::{Call, Criteria, Payload, Quantity, Reason, Reply, code},
    read::Reader,
    store::{
        Store, StoreError,
        filters::{self, Filter, Step, Trail},
    },
};

/// How long the follower is kept running for a filter's next poll. A later poll fetches the gap.
const LINGER: Duration = Duration::from_secs(60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Room for the longest lists that geth allows.
const MAX_CRITERIA: usize = 320 << 10;

pub struct Filters {
    chain: Arc<Chain>,
    reader: Arc<Reader>,
    store: Store,
    /// The filters that were lately used through this process. They keep the follower running.
    active: Mutex<HashMap<String, (Instant, View)>>,
    /// By filter: a step that a caller was given, and that the store may lack.
    unconfirmed: Mutex<HashMap<String, Step>>,
    /// When a filter was last used here, until all that it left has been swept away.
    used_at: Mutex<Option<Instant>>,
}

impl Filters {
    pub fn new(chain: &Arc<Chain>, reader: &Arc<Reader>, store: &Store) -> Self {
        let chain = Arc::clone(chain);
        let reader = Arc::clone(reader);
        Self {
            chain,
            reader,
            store: store.clone(),
            active: Mutex::default(),
            unconfirmed: Mutex::default(),
            used_at: Mutex::default(),
        }
    }

    pub async fn answer(&self, call: &Call, demand: &Demand, context: &Context) -> Result<Reply, Reply> {
        *self.used_at.lock() = Some(Instant::now());
        let payload = match call.name() {
            "eth_newBlockFilter" => Payload::of(&self.install(None, demand).await?),
            "eth_newFilter" => Payload::of(&self.install(Some(criteria(call)?), demand).await?),
            "eth_uninstallFilter" => Payload::of(&self.uninstall(&id(call)?).await?),
            "eth_getFilterChanges" => {
                let id = id(call)?;
                self.confirm(&id).await?;
                Payload::of(&self.changes(&id, self.get(&id).await?, demand).await?)
            }
            "eth_getFilterLogs" => return self.all_logs(&id(call)?, context).await,
            _ => Payload::error(
                code::METHOD_NOT_FOUND,
                "pending transactions have no filter: subscribe to newPendingTransactions over WebSocket",
            ),
        };
        Ok(Reply::local(payload))
    }

    async fn install(&self, criteria: Option<String>, demand: &Demand) -> Result<String, Reply> {
        // The id is all that guards a filter from other callers. Its top bit keeps the length fixed.
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|_| Reply::unavailable(Reason::NoEntropy, "cannot draw a filter id"))?;
        let id = format!("{:#x}", u128::from_be_bytes(random) | 1 << 127);

        let view = (!self.is_in_the_past(criteria.as_deref())).then(|| View::clone(&self.chain.follow(demand)));
        let trail = match &view {
            Some(view) => {
                let head = view.refresh().await?;
                trail::ending_with(&view.since(head.number.saturating_sub(REORG_DEPTH))).ok_or_else(|| {
                    Reply::unavailable(Reason::BlocksUnavailable, "the chain was just reset; try again")
                })?
            }
            None => Trail { start: 0, hashes: Vec::new() },
        };
        let filter = Filter { criteria, trail, version: 0, expires_in: self.lifetime() };
        let max = self.chain.config().feed.max_filters;
        if !filters::install(&self.store, self.chain.name(), &id, filter, max).await.map_err(store_down)? {
            return Err(Reply::local(Payload::past_limit(
                Reason::MaxFilters,
                format!("this chain has its limit of {max} filters"),
            )));
        }
        if view.is_some() {
            self.follow(&id, demand);
        }
        Ok(id)
    }

    /// Indexers make a filter for each old range, only to ask for its logs. It can have no changes, so it needs no trail.
    fn is_in_the_past(&self, criteria: Option<&str>) -> bool {
        let end = criteria.and_then(|json| serde_json::from_str::<Value>(json).ok());
        let end = end.and_then(|json| Quantity::from_hex(json["toBlock"].as_str()?));
        end.is_some_and(|end| end.0.saturating_add(REORG_DEPTH) < self.chain.head().unwrap_or(0))
    }

    async fn uninstall(&self, id: &str) -> Result<bool, Reply> {
        self.active.lock().remove(id);
        filters::uninstall(&self.store, self.chain.name(), id).await.map_err(store_down)
    }

    async fn all_logs(&self, id: &str, context: &Context) -> Result<Reply, Reply> {
        let filter = self.get(id).await?;
        let criteria = filter.criteria.as_ref().and_then(|json| serde_json::from_str::<Value>(json).ok());
        let call = Call::new("eth_getLogs", [criteria.ok_or_else(not_found)?]);
        self.renew(id, &filter).await?;
        Ok(self.reader.read(&call, context).await)
    }

    async fn get(&self, id: &str) -> Result<Filter, Reply> {
        filters::get(&self.store, self.chain.name(), id).await.map_err(store_down)?.ok_or_else(not_found)
    }

    /// A tenth more than promised, so that most polls need not renew it.
    fn lifetime(&self) -> Duration {
        self.chain.config().feed.filter_timeout * 11 / 10
    }

    async fn renew(&self, id: &str, filter: &Filter) -> Result<(), Reply> {
        if filter.expires_in < self.chain.config().feed.filter_timeout {
            filters::renew(&self.store, id, self.lifetime()).await.map_err(store_down)?;
        }
        Ok(())
    }

    fn follow(&self, id: &str, demand: &Demand) -> View {
        let view = View::clone(&self.chain.follow(demand));
        self.active.lock().insert(id.into(), (Instant::now(), view.clone()));
        view
    }

    /// Lets the follower stop when polls do, confirms steps for other replicas to see, and deletes what has expired.
    pub async fn tidy(self: Arc<Self>) {
        let mut swept = Instant::now();
        loop {
            let linger = LINGER.min(self.lifetime());
            sleep(linger / 4).await;
            self.active.lock().retain(|_, (used, _)| used.elapsed() < linger);
            let unconfirmed: Vec<_> = self.unconfirmed.lock().keys().cloned().collect();
            for id in unconfirmed {
                if self.confirm(&id).await.is_err() {
                    break;
                }
            }
            let is_due = swept.elapsed() >= SWEEP_INTERVAL && self.used_at.lock().is_some();
            if is_due && filters::sweep(&self.store, self.chain.name()).await.is_ok() {
                swept = Instant::now();
                self.used_at.lock().take_if(|at| at.elapsed() > self.lifetime() + SWEEP_INTERVAL);
            }
        }
    }
}

fn criteria(call: &Call) -> Result<String, Reply> {
    let json = Criteria::param(call, 0).map_err(invalid)?;
    Criteria::parse(&json).map_err(invalid)?;
    let text = json.to_string();
    if text.len() > MAX_CRITERIA {
        return Err(invalid(format!("a filter's criteria take at most {MAX_CRITERIA} bytes")));
    }
    Ok(text)
}

/// Clients that keep an id as a number write it back in their own case and width.
fn id(call: &Call) -> Result<String, Reply> {
    let text = call.param::<String>(0).ok_or_else(|| invalid("the first parameter must be a filter id, in hex"))?;
    Ok(text.parse::<U128>().map(|id| format!("{id:#x}")).unwrap_or_default())
}

/// viem makes a new filter on this code alone.
fn not_found() -> Reply {
    refusal(code::SERVER, "filter not found")
}

fn store_down(error: StoreError) -> Reply {
    tracing::debug!(%error, "a filter call failed");
    Reply::unavailable(Reason::StoreDown, "filters are kept in the gateway's store, which is not answering; try again")
}
