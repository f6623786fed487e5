//! Runs the watcher, on one replica at a time, and only as much of it as the stored records need.
//!
//! The lease saves work; safety does not rest on it. Two watchers at once can only repeat a resend.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{Live, alerts, now};
use crate::{
    chain::follower::{self, Event},
    store::{StoreError, transactions::BlockId},
    tasks::persist,
    telemetry::metrics::{DEAD_LETTERS, TRANSACTIONS_LIVE},
    tx::{
        lifecycle::millis,
        watcher::Watcher,
        world::{Block, World},
    },
};

const LEASE: Duration = Duration::from_secs(8);
const LEASE_RENEWAL: Duration = Duration::from_secs(2);
/// How often the store is asked for work that time or another replica has brought.
const TICK: Duration = Duration::from_secs(1);
const SHORTEST_TICK: Duration = Duration::from_millis(50);
const HOUSEKEEPING: Duration = Duration::from_secs(30);
const PRUNE_AT_ONCE: usize = 512;

pub async fn run(live: Arc<Live>) {
    tokio::join!(persist("the transaction watcher", || lead(&live)), report(&live));
}

async fn lead(live: &Live) {
    let lease = format!("watcher:{}", live.chain.name());
    loop {
        if live.store.lease(&lease, LEASE).await == Ok(true) {
            tracing::debug!(chain = &**live.chain.name(), "this process watches the chain's transactions");
            let (watcher, wake) = (Watcher::new(live), Notify::new());
            tokio::select! {
                () = hold(live, &lease) => {}
                () = follow(live, &watcher, &wake) => {}
                () = settle(&watcher, &wake) => {}
                () = review(live, &watcher, &wake) => {}
                () = keep_house(live) => {}
            }
        }
        sleep(TICK).await;
    }
}

/// Returns when the lease may be lost.
async fn hold(live: &Live, lease: &str) {
    loop {
        sleep(LEASE_RENEWAL).await;
        if live.store.lease(lease, LEASE).await != Ok(true) {
            return;
        }
    }
}

/// What every replica does, whoever watches.
async fn report(live: &Live) {
    let chain = live.chain.name();
    loop {
        live.keep_promises().await;
        if let Ok((followed, dead)) = live.transactions.totals().await {
            metrics::gauge!(TRANSACTIONS_LIVE, "chain" => chain.clone()).set(followed as f64);
            metrics::gauge!(DEAD_LETTERS, "chain" => chain.clone()).set(dead as f64);
        }
        sleep(TICK).await;
    }
}

/// Holds a cursor only while a transaction needs blocks, since following them costs provider calls.
async fn follow(live: &Live, watcher: &Watcher<'_, Live>, wake: &Notify) {
    let until_idle = async || {
        sleep(TICK).await;
        while live.transactions.needs_blocks().await != Ok(false) {
            sleep(TICK).await;
        }
    };
    loop {
        if live.transactions.needs_blocks().await == Ok(true) {
            tokio::select! {
                () = take_blocks(live, watcher, wake) => {}
                () = until_idle() => {}
            }
        } else {
            let _ = timeout(TICK, live.work.notified()).await;
        }
    }
}

async fn take_blocks(live: &Live, watcher: &Watcher<'_, Live>, wake: &Notify) {
    let (mut cursor, mut missed) = (live.chain.follow(), true);
    loop {
        if let Some(head) = cursor.head().filter(|_| missed) {
            watcher.catch_up(head.number);
            missed = false;
        }
        wake.notify_waiters();
        match cursor.next().await {
            Ok(Event::Added(block)) => watcher.add_block(&Block::from(&*block)).await,
            // It changes nothing until another block takes its height.
            Ok(Event::Removed(_)) => {}
            Err(_) => missed = true,
        }
    }
}

impl From<&follower::Block> for Block {
    fn from(block: &follower::Block) -> Self {
        let id = BlockId { number: block.number, hash: block.hash };
        Self { id, parent: block.parent, transactions: block.transactions.clone() }
    }
}

async fn settle(watcher: &Watcher<'_, Live>, wake: &Notify) {
    loop {
        let _ = timeout(TICK, wake.notified()).await;
        watcher.settle().await;
    }
}

async fn review(live: &Live, watcher: &Watcher<'_, Live>, wake: &Notify) {
    loop {
        match watcher.review().await {
            Ok(true) => {}
            Ok(false) => {
                let tick = Duration::from_millis(live.rules().resend_after / 4).clamp(SHORTEST_TICK, TICK);
                let _ = timeout(tick, wake.notified()).await;
            }
            Err(_) => sleep(TICK).await,
        }
    }
}

async fn keep_house(live: &Live) {
    let chain = live.chain.name();
    while alerts::raise_all(&live.alerts, &live.store, chain).await.is_err() {
        sleep(TICK).await;
    }
    loop {
        let retention = live.chain.config().transactions.retention;
        let stale = alerts::resolve_stale(&live.alerts, &live.transactions, chain).await;
        if let Err(error) = stale.and(prune(live, retention).await) {
            tracing::debug!(chain = &**chain, %error, "could not tidy up transactions");
        }
        sleep(retention.clamp(TICK, HOUSEKEEPING)).await;
    }
}

async fn prune(live: &Live, retention: Duration) -> Result<(), StoreError> {
    let before = now().saturating_sub(millis(retention));
    while live.transactions.prune(before, PRUNE_AT_ONCE).await? == PRUNE_AT_ONCE {}
    Ok(())
}
