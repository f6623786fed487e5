//! What the read path keeps in the store. It is written behind the calls, which never wait for it.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::Gateway;
use crate::{
    chain::Chain,
    provider::Provider,
    store::{Store, StoreError},
};

/// A crash forgets at most this much of a budget's use, and replicas learn of each other's this late.
const INTERVAL: Duration = Duration::from_secs(1);

impl Gateway {
    pub(super) async fn sync_budgets_forever(self: Arc<Self>) {
        loop {
            sleep(INTERVAL).await;
            self.sync_all_budgets().await;
        }
    }

    /// Stores what is still only in memory, before the process ends.
    pub(super) async fn flush(&self) {
        let endpoints = self.endpoints();
        let ids = join_all(endpoints.iter().map(|endpoint| store_chain_id(&endpoint.chain, &self.store)));
        tokio::join!(ids, self.sync_all_budgets());
    }

    async fn sync_all_budgets(&self) {
        self.sync_budgets(self.endpoints().iter().flat_map(|endpoint| endpoint.chain.providers()).collect()).await;
    }

    /// While the store is down, use adds up in memory.
    pub(super) async fn sync_budgets(&self, providers: Vec<Arc<Provider>>) {
        join_all(providers.iter().map(|provider| provider.sync_budget(&self.store))).await;
    }
}

/// Stores the chain's id, so that after a restart a provider on another chain cannot decide it.
pub(super) async fn keep_chain_id(chain: Arc<Chain>, store: Store) {
    chain.wait_for_id().await;
    while store_chain_id(&chain, &store).await.is_err() {
        sleep(INTERVAL).await;
    }
}

async fn store_chain_id(chain: &Chain, store: &Store) -> Result<(), StoreError> {
    let (Some(id), name) = (chain.id(), &**chain.name()) else { return Ok(()) };
    match store.chain_id(name).await? {
        Some(stored) if stored == id => {}
        Some(stored) if chain.config().chain_id.is_none() => {
            tracing::error!(chain = name, stored, learned = id, "the store has another chain id; set chain_id");
        }
        _ => store.set_chain_id(name, id).await?,
    }
    Ok(())
}
