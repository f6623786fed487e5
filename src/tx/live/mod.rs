//! The real world: a chain's providers, the store, the wall clock and the alerts.

mod alerts;
mod background;
mod blocks;
mod clock;
mod ledger;
mod providers;
mod queue;
mod reads;
pub mod supervisor;
mod upgrade;
mod writer;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use alloy::primitives::{B256, Bytes};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::{
    clock::{now, rules},
    writer::{Write, Writer},
};
use super::{
    lifecycle::Change,
    recent_answers::RecentAnswers,
    rules::Rules,
    world::{Clock, Failed, Ledger, World},
};
use crate::{
    alert::{Alerts, Kind},
    chain::{Chain, Context},
    spending::Payer,
    store::{
        Store,
        transactions::{Lookups, Millis, Query, Record, Transactions},
    },
};

#[derive(Clone)]
pub struct Live {
    pub chain: Arc<Chain>,
    pub store: Store,
    pub recent_answers: Arc<RecentAnswers>,
    transactions: Transactions,
    /// Who pays for its provider calls.
    context: Context,
    lookups: Arc<Lookups>,
    alerts: Alerts,
    writes: Arc<queue::Queue<Write>>,
    orphaned_before: Millis,
    /// Calls that wait for room in a rate limit hold this lock one by one, in the order that they came.
    rate_limit_queue: Arc<tokio::sync::Mutex<()>>,
    /// Transactions whose hash went to a caller while the store could not be told.
    owed: Arc<Mutex<BTreeSet<B256>>>,
    /// Wakes a watcher that had nothing to watch.
    work: Arc<Notify>,
    /// Starts a watcher that is not running.
    written: Arc<Notify>,
}

impl Live {
    /// Starts the chain's writer. Its watcher is started by [`supervisor::run`].
    pub fn start(chain: &Arc<Chain>, store: &Store, alerts: &Alerts) -> Arc<Self> {
        let transactions = Transactions::new(store, chain.name());
        let orphaned_before = if store.is_shared() { 0 } else { now() };
        let work = Arc::new(Notify::new());
        let written = Arc::new(Notify::new());
        let writer = Writer {
            chain: chain.clone(),
            transactions: transactions.clone(),
            alerts: alerts.clone(),
            orphaned_before,
            work: work.clone(),
            written: written.clone(),
        };
        Arc::new(Self {
            chain: chain.clone(),
            store: store.clone(),
            context: Context::paid_by(&Payer::default().for_a_payment()),
            recent_answers: Arc::default(),
            rate_limit_queue: Arc::default(),
            lookups: Lookups::start(&transactions).into(),
            transactions,
            alerts: alerts.clone(),
            writes: writer.start().into(),
            orphaned_before,
            owed: Arc::default(),
            work,
            written,
        })
    }

    /// The same, with its provider calls charged to a client, and made in that client's order.
    pub fn on_behalf_of(&self, payer: &Payer) -> Self {
        Self { context: Context::paid_by(&payer.for_a_payment()), ..self.clone() }
    }

    /// Whether a new send would spend half of its time waiting for the store.
    pub fn is_backed_up(&self) -> bool {
        self.writes.expected_wait() > self.chain.config().send_timeout / 2
    }

    /// Notes that a caller was given this hash although the store could not be told. The watcher would store that in
    /// time; the note has it stored before the caller's next read.
    pub fn owe_promise(&self, hash: B256) {
        self.owed.lock().insert(hash);
    }

    pub async fn keep_promises(&self) -> Result<(), Failed> {
        let owed: Vec<_> = self.owed.lock().iter().copied().collect();
        join_all(owed.into_iter().map(|hash| self.keep_promise(hash))).await.into_iter().collect()
    }

    async fn keep_promise(&self, hash: B256) -> Result<(), Failed> {
        let promised = self.update(hash, Change::Promise, Vec::new()).await;
        // A record that has been pruned since needs nothing more.
        if promised.is_err() && self.transactions.records(Query::Hashes(&[hash])).await?.pop().is_some() {
            return Err(Failed);
        }
        self.owed.lock().remove(&hash);
        Ok(())
    }

    /// The record that the chain knows by this hash.
    pub async fn record(&self, hash: B256) -> Result<Option<Record>, Failed> {
        Ok(self.lookups.record(hash).await?)
    }

    /// The signed bytes of an unfinished transaction.
    pub async fn bytes(&self, hash: B256) -> Result<Option<Bytes>, Failed> {
        Ok(self.lookups.bytes(hash).await?)
    }

    pub fn resolve_displaced(&self, record: &Record) {
        alerts::resolve(&self.alerts, Kind::TransactionDisplaced, self.chain.name(), record.chain_hash());
    }
}

impl Clock for Live {
    fn now(&self) -> Millis {
        now()
    }

    async fn sleep(&self, time: Millis) {
        tokio::time::sleep(Duration::from_millis(time)).await;
    }
}

impl World for Live {
    fn rules(&self) -> Rules {
        rules(&self.chain, self.orphaned_before)
    }

    fn raise(&self, record: &Record) {
        alerts::raise(&self.alerts, self.chain.name(), record);
    }

    fn raise_stuck(&self, record: &Record) {
        alerts::raise_stuck(&self.alerts, self.chain.name(), record);
    }

    fn report_stall(&self, why: Option<String>) {
        alerts::report_stall(&self.alerts, self.chain.name(), why);
    }

    fn has_replicas(&self) -> bool {
        self.store.is_shared()
    }

    async fn lease(&self, time: Millis) -> Result<bool, Failed> {
        Ok(self.store.lease(&format!("watcher:{}", self.chain.name()), Duration::from_millis(time)).await?)
    }
}
