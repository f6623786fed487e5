//! The task behind [`Alerts`](super::Alerts): it records changes, and runs a delivery worker for every queue.
//!
//! While the store is down it announces new faults from memory. It never resolves a stored alert
//! then: another replica may still see the fault, and the firing notice may still be queued.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Event, Kind, Shared, Subject,
    delivery::{DeliveryWorker, Unsendable},
    format, routes,
    spool::Spool,
    update::{CHANGES_PER_WRITE, Update},
};
use crate::{
    config,
    store::{
        Store, StoreError,
        alerts::Version,
        outbox::{self, Message},
    },
    tasks::Tasks,
    telemetry::metrics::ALERTS_FIRING,
};

const TICK: Duration = Duration::from_secs(1);
const MIN_GAP: Duration = Duration::from_millis(50);

/// How long the store must have worked before other replicas' silence counts.
const SETTLE: Duration = Duration::from_secs(10);

/// How long a message waits for its receiver.
const RETENTION: Duration = Duration::from_secs(72 * 3600);

pub(super) struct Driver {
    shared: Arc<Shared>,
    store: Store,
    spool: Spool,
    workers: HashMap<String, AbortOnDropHandle<()>>,
    stored: Vec<Event>,
    version: Option<Version>,
    /// The config of the last write that the store took.
    recorded_under: Option<Arc<config::alerts::Alerts>>,
    /// Announced without the store, and resolved from here unless the store takes them over.
    unrecorded: BTreeMap<Subject, Event>,
    working_since: Option<Instant>,
    next_repeat: Instant,
}

impl Driver {
    pub fn new(shared: Arc<Shared>, store: Store) -> Self {
        Self {
            shared,
            store,
            spool: Spool::default(),
            workers: HashMap::new(),
            stored: Vec::new(),
            version: None,
            recorded_under: None,
            unrecorded: BTreeMap::new(),
            working_since: None,
            next_repeat: Instant::now(),
        }
    }

    pub async fn run(mut self, tasks: Tasks) {
        loop {
            // One more step once shutdown has begun, to store what was raised just before.
            let last = tasks.is_stopping();
            let stored = self.step().await;
            let backlog = stored && !self.shared.changes.lock().is_empty();
            if last && !backlog {
                return;
            }
            sleep(MIN_GAP).await;
            if !backlog {
                tokio::select! {
                    _ = timeout(TICK, self.shared.changed.notified()) => {}
                    () = tasks.stopping() => {}
                }
            }
        }
    }

    /// Returns whether the store took the changes.
    async fn step(&mut self) -> bool {
        self.sync_workers();
        self.resolve_unrecorded();
        let repeat = self.next_repeat <= Instant::now();
        let recorded = self.record(repeat).await;
        if let Err(error) = &recorded {
            self.working_since = None;
            if self.store.is_up() {
                tracing::warn!(%error, "could not store alerts; trying again");
                return false;
            }
            self.announce_without_store(repeat);
        }
        if repeat {
            self.next_repeat = Instant::now() + format::REPEAT;
            if let Ok(dropped @ 1..) = outbox::expire(&self.store, RETENTION).await {
                tracing::error!(dropped, "dropped messages that no receiver took in 72 hours");
            }
        }
        self.publish();
        recorded.is_ok()
    }

    async fn record(&mut self, repeat: bool) -> Result<(), StoreError> {
        let changes: Vec<_> = {
            let waiting = self.shared.changes.lock();
            waiting.iter().take(CHANGES_PER_WRITE).map(|(subject, change)| (subject.clone(), change.clone())).collect()
        };
        let spooled = self.spool.all();
        let moved: Vec<_> = spooled.iter().map(|message| message.id).collect();
        let config = self.shared.config.load_full();
        let update = Update {
            config: config.clone(),
            reconfigured: self.recorded_under.as_ref() != Some(&config),
            replica: self.store.replica().to_owned(),
            faults: self.shared.faults.load_full(),
            settled: self.working_since.get_or_insert_with(Instant::now).elapsed() >= SETTLE,
            changes: changes.clone(),
            unrecorded: self.unrecorded.values().cloned().collect(),
            spooled,
            repeat,
            version: self.version,
        };
        let outcome = self.store.write(|conn| Box::pin(update.apply(conn))).await?;

        self.recorded_under = Some(config);
        self.spool.remove(&moved);
        for event in &outcome.announced {
            event.log();
        }
        if let Some((version, firing)) = outcome.firing {
            self.version = Some(version);
            self.stored = firing;
        }
        // By id, which also finds one recorded by a write whose commit went unconfirmed.
        self.unrecorded.retain(|_, event| self.stored.iter().all(|stored| stored.id != event.id));
        let mut waiting = self.shared.changes.lock();
        for (subject, change) in changes {
            if waiting.get(&subject) == Some(&change) {
                waiting.remove(&subject);
            }
        }
        Ok(())
    }

    fn announce_without_store(&mut self, repeat: bool) {
        let config = self.shared.config.load();
        for (subject, summary) in self.shared.faults.load().iter().flat_map(|faults| &faults.present) {
            if !self.unrecorded.contains_key(subject) && self.stored.iter().all(|stored| stored.subject != *subject) {
                let event = Event::firing(subject, summary, &config.source);
                self.spool_event(&event);
                self.unrecorded.insert(subject.clone(), event);
            }
        }
        if repeat {
            for (queue, body) in routes::repeat(&config, &self.firing()) {
                if self.spool.first(&queue).is_none() {
                    self.spool.push(queue, body);
                }
            }
        }
    }

    fn resolve_unrecorded(&mut self) {
        let Some(faults) = self.shared.faults.load_full() else { return };
        let over = self.unrecorded.extract_if(.., |subject, _| !faults.present.contains_key(subject));
        for (_, event) in over.collect::<Vec<_>>() {
            self.spool_event(&event.resolved());
        }
    }

    fn spool_event(&self, event: &Event) {
        event.log();
        for (queue, body) in routes::announce(&self.shared.config.load(), event) {
            self.spool.push(queue, body);
        }
    }

    fn firing(&self) -> Vec<Event> {
        let stored = self.stored.iter().filter(|event| !self.unrecorded.contains_key(&event.subject));
        let mut firing: Vec<_> = stored.chain(self.unrecorded.values()).cloned().collect();
        firing.sort_by_key(|event| (event.severity, event.subject.transaction.is_some(), event.since));
        firing
    }

    fn publish(&self) {
        let firing = self.firing();
        for kind in Kind::RAISED {
            let count = firing.iter().filter(|event| event.subject.kind == kind).count();
            metrics::gauge!(ALERTS_FIRING, "kind" => kind.name()).set(count as f64);
        }
        self.shared.firing.store(Arc::new(firing));
    }

    fn sync_workers(&mut self) {
        let config = self.shared.config.load();
        let routes = routes::all(&config);
        self.workers.retain(|queue, _| routes.iter().any(|route| route.queue == *queue));
        for route in routes {
            self.workers.entry(route.queue).or_insert_with_key(|queue| {
                let shared = self.shared.clone();
                let own_queue = queue.clone();
                let prepare = move |message: &Message| {
                    let config = shared.config.load();
                    let route = routes::all(&config).into_iter().find(|route| route.queue == own_queue);
                    let receiver = route.ok_or(Unsendable::NoTarget)?.receiver;
                    let events: Vec<Event> = serde_json::from_str(&message.body).unwrap_or_default();
                    format::request(receiver, &events).ok_or(Unsendable::Unreadable)
                };
                let worker = DeliveryWorker::new(self.store.clone(), queue.clone(), self.spool.clone(), prepare);
                AbortOnDropHandle::new(tokio::spawn(worker.run()))
            });
        }
    }
}
