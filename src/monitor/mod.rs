//! Turns the gateway's health into alerts. It only looks: it calls no provider, and no call waits for it.

mod debounce;
mod diagnosis;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::time::sleep;

use self::{debounce::Debouncer, diagnosis::Diagnosis};
use crate::gateway::Gateway;

/// Well below the shortest pause of a throttled provider, so that none goes unseen.
const INTERVAL: Duration = Duration::from_millis(250);

const SURVEY_INTERVAL: Duration = Duration::from_secs(2);

pub async fn run(gateway: Arc<Gateway>) {
    let unleased = Mutex::new(Vec::new());
    // A loop of its own, so that a hung store cannot delay the news of it.
    let survey = async {
        loop {
            if let Ok(chains) = gateway.store.unleased_chains().await {
                *unleased.lock() = chains;
            }
            sleep(SURVEY_INTERVAL).await;
        }
    };
    let judge = async {
        let (mut diagnosis, mut debouncer) = (Diagnosis::default(), Debouncer::default());
        loop {
            let seen = diagnosis.faults(&gateway.health().chains, gateway.store.outage(), &unleased.lock());
            gateway.alerts.report(debouncer.step(seen, &gateway.config().alerts, Instant::now()));
            sleep(INTERVAL).await;
        }
    };
    tokio::join!(survey, judge);
}
