//! A chain's one writer of transactions. Writes that wait together share one turn at the chain's lock, one set of
//! statements and one synced commit; none is answered before that commit.

use std::sync::Arc;

use alloy::primitives::B256;
use tokio::sync::{Notify, oneshot};

use super::{
    alerts,
    clock::{self, now},
    queue::{self, Queue},
};
use crate::{
    alert::{Alerts, Kind},
    chain::Chain,
    store::{
        self, StoreError,
        transactions::{Book, Entry, Millis, Record, Status, Transactions, Wanted},
    },
    telemetry::metrics::TRANSACTIONS,
    tx::{
        admission::{self, Admission, RoutedRequest},
        lifecycle::{self, Change, Updated},
        rules::Rules,
        view,
    },
};

/// A queued write, with the channel for its result. If the write fails, the channel is dropped.
pub enum Write {
    Admit(Box<RoutedRequest>, oneshot::Sender<Admission>),
    Update { hash: B256, change: Change, notes: Vec<Entry>, done: oneshot::Sender<Updated> },
}

/// A write's result, held back until it is durable.
enum Done {
    Admitted(Admission, oneshot::Sender<Admission>),
    Updated(Updated, oneshot::Sender<Updated>),
}

impl Write {
    /// `batch` is how many writes go with it, and so how far a count can grow before its turn.
    fn want(&self, wanted: &mut Wanted, rules: &Rules, batch: u64) {
        match self {
            Self::Admit(routed, _) => {
                let request = &routed.request;
                wanted.hashes.insert(request.signed.hash);
                wanted.keys.extend(request.key);
                // Among the records with its sender and nonce is the ladder that is climbed, or that must drop these
                // bytes if they are denied.
                if request.climb.is_some() || request.key.is_some() || request.rungs.is_some() {
                    wanted.siblings.extend(request.signed.origin.map(|origin| (origin.from, origin.nonce)));
                }
                wanted.owners.extend(request.caps(rules).map(|(owner, cap)| (owner, cap.saturating_sub(batch))));
            }
            Self::Update { hash, .. } => drop(wanted.hashes.insert(*hash)),
        }
    }

    fn apply(self, book: &mut Book, rules: &Rules, now: Millis) -> Option<Done> {
        Some(match self {
            Self::Admit(routed, done) => Done::Admitted(admission::admit(book, &routed, rules, now), done),
            Self::Update { hash, change, notes, done } => {
                Done::Updated(lifecycle::update(book, hash, &change, notes, rules, now)?, done)
            }
        })
    }
}

pub struct Writer {
    pub chain: Arc<Chain>,
    pub transactions: Transactions,
    pub alerts: Alerts,
    pub orphaned_before: Millis,
    pub work: Arc<Notify>,
    pub written: Arc<Notify>,
}

impl Writer {
    /// It runs until the queue is dropped.
    pub fn start(self) -> Queue<Write> {
        let (queue, mut batches) = queue::new();
        store::spawn(async move {
            while let Some(batch) = batches.next().await {
                if let Err(error) = self.write(batch).await {
                    tracing::debug!(chain = &**self.chain.name(), %error, "could not write transactions");
                }
            }
        });
        queue
    }

    async fn write(&self, batch: Vec<Write>) -> Result<(), StoreError> {
        let rules = clock::rules(&self.chain, self.orphaned_before);
        let mut wanted = Wanted::default();
        for write in &batch {
            write.want(&mut wanted, &rules, batch.len() as u64);
        }
        let chain = self.chain.name().clone();
        let has_webhook = self.chain.config().transactions.webhook_url.is_some();

        let edit = self.transactions.edit(wanted, move |book| {
            let now = now();
            let done: Vec<_> = batch.into_iter().filter_map(|write| write.apply(book, &rules, now)).collect();
            let changes = book.take_changes();
            if has_webhook {
                for (before, record) in &changes {
                    if let Ok(message) = view::status_change(&chain, *before, record) {
                        book.post(record.lane(), message);
                    }
                }
            }
            (done, changes)
        });
        let (done, changes) = edit.await?;
        self.written.notify_one();
        for (before, record) in changes.iter().filter(|(before, record)| *before != Some(record.status)) {
            self.report(*before, record);
        }
        for done in done {
            match done {
                Done::Admitted(admission, done) => drop(done.send(admission)),
                Done::Updated(updated, done) => drop(done.send(updated)),
            }
        }
        Ok(())
    }

    fn report(&self, before: Option<Status>, record: &Record) {
        let chain = self.chain.name();
        let hash = record.chain_hash();
        let status = record.status.as_str();
        metrics::counter!(TRANSACTIONS, "chain" => chain.clone(), "status" => status).increment(1);
        let routine = match record.status {
            Status::Submitting => before.is_none(),
            Status::Pending => before == Some(Status::Submitting),
            Status::Included | Status::Confirmed => true,
            Status::Replaced | Status::Rejected | Status::DeadLetter | Status::Discarded => false,
        };
        if routine {
            tracing::debug!(chain = &**chain, %hash, status, "a transaction changed status");
        } else {
            tracing::info!(chain = &**chain, %hash, status, "a transaction changed status");
        }
        if before == Some(Status::DeadLetter) {
            alerts::resolve(&self.alerts, Kind::TransactionDeadLetter, chain, hash);
        }
        if record.status.is_live() {
            self.work.notify_one();
        }
    }
}
