//! The real world: a chain's providers, the store, the wall clock and the alerts.

mod alerts;
mod duty;
mod ledger;
mod providers;
mod queue;
mod reads;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use alloy::primitives::B256;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    lifecycle::{Change, Rules},
    world::{Clock, Ledger, World},
};
use crate::{
    alert::{self, Alerts},
    chain::Chain,
    store::{
        self, Store,
        transactions::{Millis, Record, Transactions},
    },
    tasks::Tasks,
};

pub struct Live {
    pub chain: Arc<Chain>,
    store: Store,
    transactions: Transactions,
    alerts: Alerts,
    writes: queue::Queue<ledger::Write>,
    orphaned_before: Millis,
    /// Transactions whose hash went to a caller while the store could not be told.
    owed: Mutex<BTreeSet<B256>>,
    /// Wakes a watcher that had nothing to watch.
    work: Arc<Notify>,
}

impl Live {
    pub fn start(chain: &Arc<Chain>, store: &Store, alerts: &Alerts, tasks: &Tasks) -> Arc<Self> {
        let transactions = Transactions::new(store, chain.name());
        let orphaned_before = if store.is_shared() { 0 } else { now() };
        let work = Arc::new(Notify::new());
        let writer = ledger::Writer {
            chain: chain.clone(),
            transactions: transactions.clone(),
            alerts: alerts.clone(),
            orphaned_before,
            work: work.clone(),
        };
        let live = Arc::new(Self {
            chain: chain.clone(),
            store: store.clone(),
            transactions,
            alerts: alerts.clone(),
            writes: writer.start(),
            orphaned_before,
            owed: Mutex::default(),
            work,
        });
        tasks.background(duty::run(live.clone()));

        let chain = chain.clone();
        tasks.background(alert::deliver_queue(store.clone(), live.transactions.queue(), move || {
            let config = &chain.config().transactions;
            Some((config.webhook_url.clone()?, config.webhook_secret.clone()))
        }));
        live
    }

    /// Whether a new send would spend half of its time waiting for the store.
    pub fn is_backed_up(&self) -> bool {
        self.writes.expected_wait() > self.chain.config().send_timeout / 2
    }

    /// The watcher would get to it in time; this makes the caller's next read see it.
    pub fn owe_promise(&self, hash: B256) {
        self.owed.lock().insert(hash);
    }

    pub async fn keep_promises(&self) {
        let owed: Vec<_> = self.owed.lock().iter().copied().collect();
        join_all(owed.into_iter().map(|hash| self.keep_promise(hash))).await;
    }

    async fn keep_promise(&self, hash: B256) {
        if self.update(hash, Change::Promise, Vec::new()).await.is_ok() {
            self.owed.lock().remove(&hash);
        }
    }
}

fn now() -> Millis {
    store::now_ms().max(0).cast_unsigned()
}

fn rules(chain: &Chain, orphaned_before: Millis) -> Rules {
    let config = chain.config();
    Rules::new(&config.transactions, config.send_timeout, orphaned_before)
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
}
