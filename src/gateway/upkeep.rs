//! What is kept about each chain in the store. It is written behind the calls, which never wait for it.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::Gateway;
use crate::{
    chain::Chain,
    config::{self, Invalid},
    store::{Store, StoreError, transactions::Transactions},
};

/// Between tries while the store is down.
const INTERVAL: Duration = Duration::from_secs(1);

impl Gateway {
    /// Stores what is still only in memory, before the process ends.
    pub(super) async fn flush(&self) {
        let endpoints = self.endpoints();
        let ids = join_all(endpoints.iter().map(|endpoint| store_chain(&endpoint.chain, &self.store)));
        tokio::join!(ids, self.sync_budgets(Vec::new()));
    }
}

/// Another chain's nonces would make `replaced` of transactions that can still be mined on their own.
/// A store that is down cannot object, since the gateway starts without it.
pub(super) async fn check_name_is_free(wanted: &config::Chain, store: &Store) -> Result<(), Invalid> {
    let Some(id) = wanted.chain_id else { return Ok(()) };
    match store.chain_id(&wanted.name).await {
        Ok(Some(stored)) if stored != id && unfinished(store, &wanted.name).await != Ok(0) => {
            let why = format!(
                "the store has unfinished transactions of chain id {stored} under this chain's name; \
                 give chain id {id} a name of its own"
            );
            Err(Invalid::new("chain_id", why))
        }
        _ => Ok(()),
    }
}

/// How many transactions under this name are live or dead letters.
async fn unfinished(store: &Store, chain: &str) -> Result<i64, StoreError> {
    Transactions::new(store, &chain.into()).totals().await.map(|(live, dead)| live + dead)
}

/// Stores what a restart must not forget: the chain's id, so that a provider on another chain cannot decide it, and
/// that it has the `finalized` tag, so that a node which lacks it just then cannot make a depth stand in.
pub(super) async fn remember_chain(chain: Arc<Chain>, store: Store) {
    chain.wait_for_id().await;
    let has_tag = loop {
        if store_chain(&chain, &store).await.is_ok()
            && let Ok(has_tag) = store.has_finalized_tag(chain.name()).await
        {
            break has_tag;
        }
        sleep(INTERVAL).await;
    };
    chain.finality.recall(has_tag);
    if !has_tag {
        chain.finality.tag_seen().await;
        while store_chain(&chain, &store).await.is_err() {
            sleep(INTERVAL).await;
        }
    }
}

async fn store_chain(chain: &Chain, store: &Store) -> Result<(), StoreError> {
    store_chain_id(chain, store).await?;
    if chain.finality.has_tag() { store.set_has_finalized_tag(chain.name()).await } else { Ok(()) }
}

async fn store_chain_id(chain: &Chain, store: &Store) -> Result<(), StoreError> {
    let Some(id) = chain.id() else { return Ok(()) };
    let name = &**chain.name();
    match store.chain_id(name).await? {
        Some(stored) if stored == id => {}
        Some(stored) if chain.config().chain_id.is_none() => {
            tracing::error!(chain = name, stored, learned = id, "the store has another chain id; set chain_id");
        }
        Some(stored) => {
            let count = unfinished(store, name).await?;
            if count > 0 {
                tracing::error!(chain = name, stored, id, count, "unfinished transactions may be another chain's");
            }
            store.set_chain_id(name, id).await?;
        }
        None => store.set_chain_id(name, id).await?,
    }
    Ok(())
}
