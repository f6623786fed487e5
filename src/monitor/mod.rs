//! Turns the gateway's health into alerts. It only looks: it calls no provider, and no call waits for it.

mod accounts;
mod budgets;
mod debounce;
mod diagnosis;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::time::sleep;

use self::{debounce::Debouncer, diagnosis::Diagnosis};
use crate::{alert::Subject, chain::ChainHealth, gateway::Gateway};

/// Well below the shortest pause of a throttled provider, so that none goes unseen.
const INTERVAL: Duration = Duration::from_millis(250);

/// While every chain is idle and nothing is wrong, the monitor looks only once in this many intervals.
const RESTING_INTERVALS: u32 = 8;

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
        let mut diagnosis = Diagnosis::default();
        let mut debouncer = Debouncer::default();
        loop {
            let config = &gateway.config().alerts;
            let chains = gateway.health().chains;
            let mut seen = diagnosis.faults(&chains, gateway.store.outage(), &unleased.lock());
            budgets::warn(gateway.budgets(), config.budget_low_at, &mut seen);
            debouncer.stop_waiting(&seen, |subject| was_retried(&chains, subject));
            let is_quiet = seen.present.is_empty() && !gateway.alerts.is_firing(|_| true);
            gateway.alerts.report(debouncer.step(seen, config, Instant::now()));
            for _ in 0..RESTING_INTERVALS {
                sleep(INTERVAL).await;
                if !(is_quiet && gateway.is_resting() && gateway.store.is_up()) {
                    break;
                }
            }
        }
    };
    tokio::join!(survey, judge);
}

/// Whether an operator has just had a provider tried that the alert is about, or that belongs to its chain.
fn was_retried(chains: &[ChainHealth], subject: &Subject) -> bool {
    let chains = chains.iter().filter(|chain| subject.chain.as_deref().is_none_or(|name| *name == *chain.name));
    let mut retried = chains.flat_map(|chain| &chain.providers).filter(|provider| provider.was_retried);
    retried.any(|provider| {
        subject.provider.as_ref().is_none_or(|name| **name == *provider.name || provider.account.as_ref() == Some(name))
    })
}
