//! What the read path keeps in the store. It is written behind the calls, which never wait for it.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::Gateway;
use crate::{chain::Chain, provider::Provider, store::Store};

/// A crash forgets at most this much of a budget's use, and replicas learn of each other's this late.
const INTERVAL: Duration = Duration::from_secs(1);

impl Gateway {
    pub(super) async fn sync_budgets_forever(self: Arc<Self>) {
        loop {
            sleep(INTERVAL).await;
            self.sync_all_budgets().await;
        }
    }

    pub(super) async fn sync_all_budgets(&self) {
        self.sync_budgets(self.endpoints().iter().flat_map(|endpoint| endpoint.chain.providers()).collect()).await;
    }

    /// While the store is down, use adds up in memory.
    pub(super) async fn sync_budgets(&self, providers: Vec<Arc<Provider>>) {
        join_all(providers.iter().map(|provider| provider.sync_budget(&self.store))).await;
    }
}

/// Stores the chain's id, so that after a restart a provider on another chain cannot decide it.
pub(super) async fn keep_chain_id(chain: Arc<Chain>, store: Store) {
    let (id, name) = (chain.wait_for_id().await, &**chain.name());
    loop {
        match store.chain_id(name).await {
            Ok(Some(stored)) if stored == id => return,
            Ok(Some(stored)) if chain.config().chain_id.is_none() => {
                return tracing::error!(
                    chain = name,
                    stored,
                    learned = id,
                    "the store has another chain id; set chain_id"
                );
            }
            Ok(_) if store.set_chain_id(name, id).await.is_ok() => return,
            Ok(_) | Err(_) => sleep(INTERVAL).await,
        }
    }
}
