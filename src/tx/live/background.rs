//! Runs the watcher while this replica has the lease, and only as much of it as the stored records need.

use std::time::Duration;

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{Live, alerts, blocks, clock::now, upgrade};
use crate::{
    store::StoreError,
    tx::{
        rules::millis,
        watcher::{Watcher, refused, stuck},
        world::World,
    },
};

/// How often the store is asked for work that time or another replica has brought.
const TICK: Duration = Duration::from_secs(1);
const SHORTEST_TICK: Duration = Duration::from_millis(50);
const HOUSEKEEPING: Duration = Duration::from_secs(30);
const PRUNE_AT_ONCE: usize = 512;

pub async fn watch(live: &Live) {
    tracing::debug!(chain = &**live.chain.name(), "this process watches the chain's transactions");
    while upgrade::run(live).await.is_err() {
        sleep(TICK).await;
    }
    let watcher = Watcher::new(live);
    let wake = Notify::new();
    tokio::join!(
        blocks::run(live, &watcher, &wake),
        settle(&watcher, &wake),
        review(live, &watcher, &wake),
        examine_stuck(live, &watcher),
        resolve_unstuck(live),
        recheck_refused(live),
        clean_up(live),
    );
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

async fn examine_stuck(live: &Live, watcher: &Watcher<'_, Live>) {
    loop {
        let stuck_after = Duration::from_millis(live.rules().stuck_after);
        match stuck::examine(live, &watcher.moving).await {
            Ok(true) => {}
            Ok(false) => sleep((stuck_after / 8).clamp(SHORTEST_TICK, TICK * 5)).await,
            // Each try costs provider calls.
            Err(_) => sleep(stuck_after.clamp(TICK, HOUSEKEEPING)).await,
        }
    }
}

/// The more senders are stuck, the less often each is looked at.
async fn resolve_unstuck(live: &Live) {
    loop {
        let senders = alerts::resolve_unstuck(&live.alerts, &live.transactions, live.chain.name()).await.unwrap_or(0);
        sleep(TICK.max(SHORTEST_TICK * senders as u32)).await;
    }
}

async fn recheck_refused(live: &Live) {
    loop {
        if refused::recheck(live).await != Ok(true) {
            sleep(TICK).await;
        }
    }
}

async fn clean_up(live: &Live) {
    let chain = live.chain.name();
    while alerts::raise_dead_letters(&live.alerts, &live.store, chain).await.is_err() {
        sleep(TICK).await;
    }
    loop {
        let retention = live.chain.config().transactions.retention;
        let stale = alerts::reconcile(&live.alerts, &live.transactions, chain).await;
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
