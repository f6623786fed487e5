//! A chain's watcher and status webhook run only while the store has work for them, so an idle chain costs nothing.

use std::{collections::HashMap, sync::Arc, time::Duration};

use metrics::gauge;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{Live, alerts, background, clock::now};
use crate::{
    alert,
    store::{
        Store,
        transactions::{self, Backlog},
    },
    tasks::{Tasks, persist},
    telemetry::metrics::{DEAD_LETTERS, TRANSACTIONS_LIVE},
    tx::{rules::millis, watcher::lease},
};

/// How often the store is asked for work that time or another replica has brought.
const TICK: Duration = Duration::from_secs(1);

/// How long the watcher and the webhook keep running with nothing to do.
const LINGER: Duration = Duration::from_secs(10);

/// Each chain's backlog, as last read from the store. `None` if that read failed.
#[derive(Clone)]
pub struct Survey(watch::Receiver<Option<HashMap<String, Backlog>>>);

impl Survey {
    pub fn start(store: &Store, tasks: &Tasks) -> Self {
        let (latest, survey) = watch::channel(None);
        let store = store.clone();
        tasks.background(async move {
            loop {
                latest.send_replace(transactions::survey(&store).await.ok());
                sleep(TICK).await;
            }
        });
        Self(survey)
    }
}

pub async fn run(live: Arc<Live>, mut survey: Survey) {
    let chain = live.chain.name();
    let gauges = [TRANSACTIONS_LIVE, DEAD_LETTERS].map(|name| gauge!(name, "chain" => chain.clone()));
    // Waits for news, and says whether there is work. `None` if the store cannot tell.
    let mut has_work = async || {
        tokio::select! {
            () = live.written.notified() => return Some(true),
            Ok(()) = survey.0.changed() => {}
        }
        let _ = live.keep_promises().await;
        let backlog = survey.0.borrow().as_ref()?.get(&**chain).copied();
        gauges[0].set(backlog.map_or(0, |backlog| backlog.live) as f64);
        gauges[1].set(backlog.map_or(0, |backlog| backlog.dead_letters) as f64);
        Some(backlog.is_some_and(|backlog| is_due(&live, backlog)) || alerts::await_the_watcher(&live.alerts, chain))
    };
    loop {
        while has_work().await != Some(true) {}
        let until_idle = async {
            let mut busy_at = Instant::now();
            while busy_at.elapsed() < LINGER {
                if has_work().await != Some(false) {
                    busy_at = Instant::now();
                }
            }
        };
        tokio::select! {
            () = until_idle => {}
            () = Box::pin(work(&live)) => {}
        }
    }
}

fn is_due(live: &Live, backlog: Backlog) -> bool {
    let now = now();
    let config = &live.chain.config().transactions;
    backlog.has_open
        || backlog.recheck_at <= now
        || backlog.oldest_finished < now.saturating_sub(millis(config.retention))
        || (backlog.has_messages && config.webhook_url.is_some())
}

async fn work(live: &Live) {
    let _paying = live.chain.keep_paying();
    let target = || {
        let config = &live.chain.config().transactions;
        Some((config.webhook_url.clone()?, config.webhook_secret.clone()))
    };
    tokio::join!(
        persist("the transaction watcher", || lease::lead(live, || background::watch(live))),
        persist("a status webhook", || alert::deliver_queue(live.store.clone(), live.transactions.queue(), target)),
    );
}
