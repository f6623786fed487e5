//! A transaction's alerts. The store is the truth, and the alerts are brought into line with it.

use alloy::primitives::B256;

use crate::{
    alert::{Alert, Alerts, Kind, Subject},
    store::{
        Store, StoreError,
        transactions::{self, Cause, Filter, Lane, Query, Record, Status, Transactions},
    },
    tx::diagnosis::gwei,
};

const PAGE: usize = 256;

/// The kinds that last for as long as a record calls for them.
const STANDING: [Kind; 2] = [Kind::TransactionDeadLetter, Kind::TransactionDisplaced];

fn subject(kind: Kind, chain: &str, hash: B256) -> Subject {
    Subject { transaction: Some(hash.to_string()), ..Subject::new(kind, Some(chain), None) }
}

/// The alert that the record calls for, and what it says after the transaction's name.
fn alert_for(record: &Record) -> Option<(Kind, String)> {
    if let (Some(was), Some(block)) = (record.mined_late, record.mined_in()) {
        let (kind, was) = match was {
            Status::Rejected => (Kind::TransactionMinedAfterRefusal, "was refused"),
            Status::Discarded => (Kind::TransactionMinedAfterDiscard, "was discarded"),
            _ => (Kind::TransactionMinedAfterDiscard, "became a dead letter"),
        };
        Some((kind, format!("was mined in block {} after it {was}", block.number)))
    } else if record.displaced {
        let rival = record.rival().map_or("an EIP-7702 authorization".into(), |rival| format!("transaction {rival}"));
        Some((
            Kind::TransactionDisplaced,
            format!("can never be mined: its nonce went to {rival}, which is not its payment"),
        ))
    } else if record.status == Status::DeadLetter && !record.quiet {
        Some((
            Kind::TransactionDeadLetter,
            format!("is a dead letter: {}", record.problem.as_deref().unwrap_or_default()),
        ))
    } else {
        None
    }
}

/// Fires whichever alert the record calls for.
pub fn raise(alerts: &Alerts, chain: &str, record: &Record) {
    let Some((kind, news)) = alert_for(record) else { return };
    let hash = record.chain_hash();
    let origin = record.origin.map(|origin| format!(" (from {}, nonce {})", origin.from, origin.nonce));
    let summary = format!("Transaction {hash}{} on {chain} {news}.", origin.unwrap_or_default());
    alerts.fire(Alert { subject: subject(kind, chain, hash), summary });
}

pub fn raise_stuck(alerts: &Alerts, chain: &str, record: &Record) {
    let (Some(origin), Some(diagnosis)) = (record.origin, &record.diagnosis) else { return };
    let subject = Subject {
        sender: Some(format!("{:#x}", origin.from)),
        ..Subject::new(Kind::TransactionStuck, Some(chain), None)
    };
    let hash = record.chain_hash();
    let nonce = origin.nonce;
    let cause = diagnosis.cause.as_str();
    let (cap, tip) = (gwei(diagnosis.replace_with.max_fee), gwei(diagnosis.replace_with.tip));
    let mend = match diagnosis.cause {
        Cause::NonceGap => "Send that nonce, unless it was sent another way and is in a pool".into(),
        Cause::InsufficientFunds => "Fund its sender".into(),
        Cause::Underpriced | Cause::Refused | Cause::NotRelayed => {
            format!("A replacement needs a fee cap of {cap} and a tip of {tip}")
        }
    };
    let summary =
        format!("Transaction {hash} (nonce {nonce}) on {chain} is stuck ({cause}): {}. {mend}.", diagnosis.explanation);
    alerts.fire(Alert { subject, summary });
}

/// Ends the alert of each sender that has nothing stuck any more, and returns how many senders it looked at.
pub async fn resolve_unstuck(alerts: &Alerts, transactions: &Transactions, chain: &str) -> Result<usize, StoreError> {
    let firing =
        alerts.subjects(|subject| subject.kind == Kind::TransactionStuck && subject.chain.as_deref() == Some(chain));
    for subject in &firing {
        let Some(from) = subject.sender.as_ref().and_then(|from| from.parse().ok()) else { continue };
        let queued = transactions.records(Query::Queue { lane: Lane::Sender(from), lowest: 0, limit: PAGE }).await?;
        if !queued.iter().any(|record| record.status.is_live() && record.diagnosis.is_some()) {
            alerts.resolve(subject);
        }
    }
    Ok(firing.len())
}

pub fn resolve(alerts: &Alerts, kind: Kind, chain: &str, hash: B256) {
    alerts.resolve(&subject(kind, chain, hash));
}

pub fn report_stall(alerts: &Alerts, chain: &str, why: Option<String>) {
    let subject = Subject::new(Kind::FinalityStalled, Some(chain), None);
    match why {
        Some(summary) => alerts.fire(Alert { subject, summary }),
        None => alerts.resolve(&subject),
    }
}

/// Whether an alert is firing that only the chain's watcher can resolve.
pub fn await_the_watcher(alerts: &Alerts, chain: &str) -> bool {
    alerts.is_firing(|subject| {
        (STANDING.contains(&subject.kind) || matches!(subject.kind, Kind::FinalityStalled | Kind::TransactionStuck))
            && subject.chain.as_deref() == Some(chain)
    })
}

/// Makes up for alerts that a crash lost between a write and its alert.
pub async fn raise_dead_letters(alerts: &Alerts, store: &Store, chain: &str) -> Result<(), StoreError> {
    let mut filter = Filter { chain: Some(chain.to_owned()), status: Some(Status::DeadLetter), ..Filter::default() };
    loop {
        let page = transactions::list(store, filter.clone(), PAGE).await?;
        for stored in &page {
            raise(alerts, chain, &stored.record);
        }
        let Some(last) = page.get(PAGE - 1) else { return Ok(()) };
        filter.after = Some(last.position());
    }
}

/// Makes up for a displacement whose alert was lost, since no later look comes to a finished record. Also for
/// resolutions that a crash lost, or that a late repeat of the alert overtook.
pub async fn reconcile(alerts: &Alerts, transactions: &Transactions, chain: &str) -> Result<(), StoreError> {
    let mut firing: Vec<_> = alerts.firing().into_iter().map(|firing| firing.subject).collect();
    firing.retain(|subject| STANDING.contains(&subject.kind) && subject.chain.as_deref() == Some(chain));
    firing.sort();
    let is_firing = |kind, record: &Record| firing.binary_search(&subject(kind, chain, record.chain_hash())).is_ok();
    for record in transactions.records(Query::Displaced).await? {
        if !is_firing(Kind::TransactionDisplaced, &record) {
            raise(alerts, chain, &record);
        }
    }
    let hashes: Vec<B256> = firing.iter().filter_map(|subject| subject.transaction.as_ref()?.parse().ok()).collect();
    for record in transactions.records(Query::Hashes(&hashes)).await? {
        let wanted = alert_for(&record).map(|(kind, _)| kind);
        for kind in STANDING.into_iter().filter(|kind| Some(*kind) != wanted && is_firing(*kind, &record)) {
            resolve(alerts, kind, chain, record.chain_hash());
        }
    }
    Ok(())
}
