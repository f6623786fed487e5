//! Records are kept under their chain's name, so a config that drops or moves a name must not do so in silence (W3).

use std::sync::Arc;

use crate::{
    alert::{Alert, Alerts, Kind, Subject},
    store::{
        Store, StoreError,
        transactions::{self, Filter, Status, Transactions},
    },
};

/// How many transactions under this name are live or dead letters.
pub async fn unfinished(store: &Store, chain: &str) -> Result<i64, StoreError> {
    Transactions::new(store, &chain.into()).totals().await.map(|(live, dead)| live + dead)
}

/// Tells the operator of unfinished transactions under any name that is not `served`.
pub async fn report_unfollowed(store: &Store, alerts: &Alerts, served: &[Arc<str>]) -> Result<(), StoreError> {
    for chain in transactions::chains(store).await? {
        let count = if served.iter().any(|name| **name == chain) { 0 } else { unfinished(store, &chain).await? };
        if count > 0 {
            tracing::error!(
                chain,
                count,
                "unfinished transactions are not followed: put their chain's name back in the config"
            );
            alert(store, alerts, &chain, count).await?;
        }
    }
    Ok(())
}

/// One unmined transaction stands for all. Once its chain is back, the watcher finds the alert stale and resolves it.
async fn alert(store: &Store, alerts: &Alerts, chain: &str, count: i64) -> Result<(), StoreError> {
    for status in [Status::Submitting, Status::Pending] {
        let filter = Filter { chain: Some(chain.to_owned()), status: Some(status), ..Filter::default() };
        if let Some(stored) = transactions::list(store, filter, 1).await?.pop() {
            let hash = stored.record.chain_hash();
            let summary = format!(
                "Transaction {hash} is no longer sent or followed, because the config has no chain named {chain}. \
                 Put that name back. Unfinished transactions under it: {count}."
            );
            let subject = Subject::new(Kind::TransactionDeadLetter, Some(chain), None);
            alerts.fire(Alert { subject: Subject { transaction: Some(hash.to_string()), ..subject }, summary });
            break;
        }
    }
    Ok(())
}
