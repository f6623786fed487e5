//! Turns the gateway's health into alerts. It only looks: it calls no provider, and no call waits for it.

mod damper;
mod diagnosis;

use std::sync::Arc;
use std::time::{Duration, Instant};

use self::damper::Damper;
use self::diagnosis::Diagnosis;
use crate::gateway::Gateway;

/// Well below the shortest pause of a throttled provider, so that none goes unseen.
const INTERVAL: Duration = Duration::from_millis(250);

pub async fn run(gateway: Arc<Gateway>) {
    let (mut diagnosis, mut damper) = (Diagnosis::default(), Damper::default());
    loop {
        let seen = diagnosis.faults(&gateway.health().chains, gateway.store.outage());
        gateway.alerts.report(damper.step(seen, &gateway.config().alerts, Instant::now()));
        tokio::time::sleep(INTERVAL).await;
    }
}
