//! Brings the store's alerts into line with what this replica knows, in one write.
//!
//! A notice is queued in the write that opens or closes its incident, so it is queued exactly once,
//! whatever the number of replicas, restarts or repeats of this write.

use std::{sync::Arc, time::Duration};

use super::{
    Faults, Kind, Subject,
    event::{Event, json},
    routes,
    spool::Spooled,
};
use crate::{
    config,
    store::{
        Connection,
        alerts::{LockedAlerts, Version},
        outbox,
    },
};

/// How long a replica's word that a fault persists outlives the replica.
const HOLD: Duration = Duration::from_secs(15);

/// How long an alert stays up if it reports something that is already over.
const NOTICE: Duration = Duration::from_secs(24 * 3600);

/// Keeps one write short, since sends wait behind it.
pub(super) const CHANGES_PER_WRITE: usize = 100;

pub(super) struct Update {
    pub config: Arc<config::alerts::Alerts>,
    /// Whether this replica has yet to store a write under `config`.
    pub reconfigured: bool,
    pub replica: String,
    /// `None` until the monitor has looked.
    pub faults: Option<Arc<Faults>>,
    /// Whether an expired hold means anything. After a start or an outage it may only be late.
    pub settled: bool,
    /// A summary fires the subject, and `None` resolves it.
    pub changes: Vec<(Subject, Option<String>)>,
    /// Announced while the store was down.
    pub unrecorded: Vec<Event>,
    pub spooled: Vec<Spooled>,
    pub repeat: bool,
    pub version: Option<Version>,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub announced: Vec<Event>,
    /// Every firing alert, if the version changed.
    pub firing: Option<(Version, Vec<Event>)>,
}

impl Update {
    pub async fn apply(self, conn: &mut Connection) -> sqlx::Result<Outcome> {
        let mut alerts = LockedAlerts::lock(conn).await?;
        let mut outcome = Outcome::default();
        if self.reconfigured {
            self.notify_new_receivers(&mut alerts).await?;
        }
        for message in &self.spooled {
            outbox::push(alerts.conn, &message.queue, &message.body).await?;
        }
        for event in &self.unrecorded {
            alerts.open(&event.subject.incident(), &json(event), true).await?;
        }
        for (subject, summary) in &self.changes {
            outcome.announced.extend(match summary {
                Some(summary) => self.fire(&mut alerts, subject, summary).await?,
                None => close(&mut alerts, &subject.incident()).await?,
            });
        }
        if let Some(faults) = &self.faults {
            outcome.announced.extend(self.follow(&mut alerts, faults).await?);
        }
        for (queue, body) in outcome.announced.iter().flat_map(|event| routes::announce(&self.config, event)) {
            outbox::push(alerts.conn, &queue, &body).await?;
        }

        let version = alerts.version().await?;
        // Reading every alert after each write of a flood would take time quadratic in its size.
        let in_flood = self.changes.len() == CHANGES_PER_WRITE;
        if self.repeat || (self.version != Some(version) && !in_flood) {
            let firing = firing(&mut alerts).await?;
            if self.repeat {
                for (queue, body) in routes::repeat(&self.config, &firing) {
                    // Repeats must not pile up behind a receiver that is down.
                    if outbox::is_empty(alerts.conn, &queue).await? {
                        outbox::push(alerts.conn, &queue, &body).await?;
                    }
                }
            }
            outcome.firing = Some((version, firing));
        }
        Ok(outcome)
    }

    /// An alert fires once, so a receiver that is added later would hear only of its end.
    async fn notify_new_receivers(&self, alerts: &mut LockedAlerts<'_>) -> sqlx::Result<()> {
        let queues: Vec<_> = routes::all(&self.config).into_iter().map(|route| route.queue).collect();
        let known = alerts.swap_queues(&queues).await?;
        let mut firing = firing(alerts).await?;
        firing.sort_by_key(|event| event.subject.transaction.is_some());
        let notices = firing.iter().take(CHANGES_PER_WRITE).flat_map(|event| routes::announce(&self.config, event));
        for (queue, body) in notices.filter(|(queue, _)| !known.contains(queue)).collect::<Vec<_>>() {
            outbox::push(alerts.conn, &queue, &body).await?;
        }
        Ok(())
    }

    async fn fire(
        &self,
        alerts: &mut LockedAlerts<'_>,
        subject: &Subject,
        summary: &str,
    ) -> sqlx::Result<Option<Event>> {
        // It is about a sender, whose stuck transaction and its cause can change while it fires.
        if subject.kind == Kind::TransactionStuck
            && let Some(stored) = alerts.close(&subject.incident()).await?
            && let Ok(event) = serde_json::from_str::<Event>(&stored)
        {
            return alerts.open(&subject.incident(), &json(&event.retold(summary)), false).await.map(|_| None);
        }
        let expires = matches!(subject.kind, Kind::TransactionMinedAfterDiscard | Kind::TransactionMinedAfterRefusal);
        let fired = self.open(alerts, subject, summary, expires).await?;
        if fired.is_some() && expires {
            alerts.hold(&subject.incident(), "", NOTICE).await?;
        }
        Ok(fired)
    }

    /// Holds the faults that this replica sees, and resolves those that no replica holds.
    async fn follow(&self, alerts: &mut LockedAlerts<'_>, faults: &Faults) -> sqlx::Result<Vec<Event>> {
        let mut events = Vec::new();
        alerts.release_all(&self.replica).await?;
        for (subject, summary) in &faults.present {
            alerts.hold(&subject.incident(), &self.replica, HOLD).await?;
            events.extend(self.open(alerts, subject, summary, true).await?);
        }
        for incident in alerts.unheld(self.settled).await? {
            if Subject::of_incident(&incident).is_some_and(|subject| !faults.unsure.contains(&subject)) {
                events.extend(close(alerts, &incident).await?);
            }
        }
        Ok(events)
    }

    async fn open(
        &self,
        alerts: &mut LockedAlerts<'_>,
        subject: &Subject,
        summary: &str,
        needs_hold: bool,
    ) -> sqlx::Result<Option<Event>> {
        let event = Event::firing(subject, summary, &self.config.source);
        Ok(alerts.open(&subject.incident(), &json(&event), needs_hold).await?.then_some(event))
    }
}

async fn firing(alerts: &mut LockedAlerts<'_>) -> sqlx::Result<Vec<Event>> {
    Ok(alerts.all().await?.iter().filter_map(|alert| serde_json::from_str(alert).ok()).collect())
}

async fn close(alerts: &mut LockedAlerts<'_>, incident: &str) -> sqlx::Result<Option<Event>> {
    let alert = alerts.close(incident).await?;
    Ok(alert.and_then(|alert| serde_json::from_str(&alert).ok()).map(Event::resolved))
}
