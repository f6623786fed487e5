//! A transaction's alerts. The store is the truth, and the alerts are brought into line with it.

use alloy::primitives::B256;

use crate::{
    alert::{Alert, Alerts, Kind, Subject},
    store::{
        Store, StoreError,
        transactions::{self, Filter, Query, Record, Status, Transactions},
    },
};

const PAGE: usize = 256;

fn subject(kind: Kind, chain: &str, hash: B256) -> Subject {
    Subject { transaction: Some(hash.to_string()), ..Subject::new(kind, Some(chain), None) }
}

/// Fires whichever alert the record calls for.
pub fn raise(alerts: &Alerts, chain: &str, record: &Record) {
    let hash = record.chain_hash();
    let origin = record.origin.map(|origin| format!(" (from {}, nonce {})", origin.from, origin.nonce));
    let name = format!("Transaction {hash}{} on {chain}", origin.unwrap_or_default());
    let (kind, summary) = match (record.mined_late, record.spent) {
        (Some(was), Some(spent)) => {
            let was = if was == Status::Discarded { "was discarded" } else { "became a dead letter" };
            (
                Kind::TransactionMinedAfterDiscard,
                format!("{name} was mined in block {} after it {was}.", spent.block.number),
            )
        }
        _ if record.status == Status::DeadLetter => {
            let problem = record.problem.as_deref().unwrap_or_default();
            (Kind::TransactionDeadLetter, format!("{name} is a dead letter: {problem}."))
        }
        _ => return,
    };
    alerts.fire(Alert { subject: subject(kind, chain, hash), summary });
}

pub fn resolve_dead_letter(alerts: &Alerts, chain: &str, hash: B256) {
    alerts.resolve(&subject(Kind::TransactionDeadLetter, chain, hash));
}

/// Makes up for alerts that a crash lost between a write and its alert.
pub async fn raise_all(alerts: &Alerts, store: &Store, chain: &str) -> Result<(), StoreError> {
    let mut filter = Filter { chain: Some(chain.to_owned()), status: Some(Status::DeadLetter), ..Filter::default() };
    loop {
        let page = transactions::list(store, filter.clone(), PAGE).await?;
        page.iter().for_each(|stored| raise(alerts, chain, &stored.record));
        let Some(last) = page.get(PAGE - 1) else { return Ok(()) };
        filter.after = Some(last.position());
    }
}

/// Makes up for resolutions that a crash lost, or that a late repeat of the alert overtook.
pub async fn resolve_stale(alerts: &Alerts, transactions: &Transactions, chain: &str) -> Result<(), StoreError> {
    let firing = alerts.firing().into_iter().map(|firing| firing.subject);
    let ours =
        firing.filter(|subject| subject.kind == Kind::TransactionDeadLetter && subject.chain.as_deref() == Some(chain));
    let hashes: Vec<B256> = ours.filter_map(|subject| subject.transaction?.parse().ok()).collect();
    for record in transactions.records(Query::Hashes(&hashes)).await? {
        if record.status != Status::DeadLetter {
            resolve_dead_letter(alerts, chain, record.chain_hash());
        }
    }
    Ok(())
}
