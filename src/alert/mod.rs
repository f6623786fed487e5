//! Tells an operator what broke: once when it starts and once when it ends, across replicas and restarts.
//!
//! Raising an alert only notes it in memory, so neither the store nor a receiver can delay a call.

mod delivery;
mod driver;
mod event;
mod format;
mod kind;
mod post;
mod routes;
mod spool;
mod status_webhook;
#[cfg(test)]
mod tests;
mod text;
mod update;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::{
    event::{Alert, Event, Subject},
    kind::Kind,
    status_webhook::deliver_queue,
};
use crate::{
    config,
    config::alerts::{Format, Receiver},
    store::Store,
    tasks::Tasks,
};

#[derive(Clone)]
pub struct Alerts(Arc<Shared>);

struct Shared {
    config: ArcSwap<config::alerts::Alerts>,
    /// Not yet stored. A summary fires the subject, and `None` resolves it.
    changes: Mutex<BTreeMap<Subject, Option<String>>>,
    faults: ArcSwapOption<Faults>,
    firing: ArcSwap<Vec<Event>>,
    changed: Notify,
}

/// All that one replica finds wrong with its providers, chains and store.
#[derive(Debug, Default, PartialEq)]
pub struct Faults {
    /// Each with its summary.
    pub present: BTreeMap<Subject, String>,
    /// Cannot be judged now. An alert for one of these neither fires nor resolves.
    pub unsure: BTreeSet<Subject>,
}

impl Alerts {
    pub fn start(config: &config::alerts::Alerts, store: &Store, tasks: &Tasks) -> Self {
        let shared = Arc::new(Shared {
            config: ArcSwap::from_pointee(config.clone()),
            changes: Mutex::default(),
            faults: ArcSwapOption::empty(),
            firing: ArcSwap::default(),
            changed: Notify::new(),
        });
        tasks.critical(driver::Driver::new(shared.clone(), store.clone()).run(tasks.clone()));
        Self(shared)
    }

    pub fn reconfigure(&self, config: &config::alerts::Alerts) {
        self.0.config.store(Arc::new(config.clone()));
        self.0.changed.notify_one();
    }

    /// Raises an alert that lasts until some replica resolves it. Repeats are harmless.
    pub fn fire(&self, alert: Alert) {
        self.queue_change(alert.subject, Some(alert.summary));
    }

    pub fn resolve(&self, subject: &Subject) {
        self.queue_change(subject.clone(), None);
    }

    /// Replaces this replica's faults. Each alerts for as long as any replica reports it.
    pub fn report(&self, faults: Faults) {
        let faults = Arc::new(faults);
        let before = self.0.faults.swap(Some(faults.clone()));
        if before.is_none_or(|before| !before.present.keys().eq(faults.present.keys())) {
            self.0.changed.notify_one();
        }
    }

    /// The alerts of all replicas, the most urgent first. Those that this replica sees say what it sees now.
    pub fn firing(&self) -> Vec<Event> {
        let faults = self.0.faults.load();
        let current = |event: &Event| match faults.as_ref().and_then(|faults| faults.present.get(&event.subject)) {
            Some(summary) => event.clone().retold(summary),
            None => event.clone(),
        };
        self.0.firing.load().iter().map(current).collect()
    }

    pub fn subjects(&self, is_wanted: impl Fn(&Subject) -> bool) -> Vec<Subject> {
        self.0.firing.load().iter().map(|event| &event.subject).filter(|subject| is_wanted(subject)).cloned().collect()
    }

    pub fn is_firing(&self, is_wanted: impl Fn(&Subject) -> bool) -> bool {
        self.0.firing.load().iter().any(|event| is_wanted(&event.subject))
    }

    fn queue_change(&self, subject: Subject, summary: Option<String>) {
        self.0.changes.lock().insert(subject, summary);
        self.0.changed.notify_one();
    }
}

/// Sends one test alert straight to a receiver, whatever severities it takes. `Err` says why it failed.
pub async fn send_test(source: &str, receiver: &Receiver) -> Result<(), String> {
    let event = Event::firing(&Subject::new(Kind::Test, None, None), "Sent by `backstop alerts test`.", source);
    // Elsewhere a test is a message, or expires. In PagerDuty it would stay open.
    let resolution = (receiver.kind == Format::PagerDuty).then(|| event.clone().resolved());
    let client = post::Client::default();
    for post in [Some(event), resolution].into_iter().filter_map(|event| format::request(receiver, &[event?])) {
        client.send(&post).await.map_err(|failure| failure.cause)?;
    }
    Ok(())
}
