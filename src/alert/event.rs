//! What an alert is about, and the notice that receivers get when it fires or resolves.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Kind, text::fit};
use crate::{config::alerts::Severity, text::one_line};

/// A summary can quote a provider, which can say anything at any length.
const MAX_SUMMARY: usize = 1000;

/// What is wrong. At most one alert fires for a subject at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub kind: Kind,
    pub chain: Option<String>,
    /// With no chain, an account.
    pub provider: Option<String>,
    pub transaction: Option<String>,
    /// Left out when unset, since an alert's key in the store and at PagerDuty is made from this text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
}

impl Subject {
    pub fn new(kind: Kind, chain: Option<&str>, provider: Option<&str>) -> Self {
        Self {
            kind,
            chain: chain.map(str::to_owned),
            provider: provider.map(str::to_owned),
            transaction: None,
            client: None,
            sender: None,
        }
    }

    /// Its key in the store, which [`Self::of_incident`] reads back.
    pub(super) fn incident(&self) -> String {
        json(self)
    }

    /// `None` for a kind that only a newer replica knows.
    pub(super) fn of_incident(incident: &str) -> Option<Self> {
        serde_json::from_str(incident).ok()
    }

    fn title(&self) -> String {
        let chain = self.chain.as_ref().map(|chain| format!("{chain}:"));
        let transaction = self.transaction.as_ref().map(|hash| format!("transaction {hash}"));
        let provider = if self.chain.is_some() { "provider" } else { "account" };
        let provider = self.provider.as_ref().map(|name| format!("{provider} {name}"));
        let client = self.client.as_ref().map(|name| format!("client {name}"));
        let who =
            transaction.or(provider).or(client).or(self.sender.as_ref().map(|address| format!("sender {address}")));
        let words: Vec<_> =
            [chain.as_deref(), who.as_deref(), Some(self.kind.headline())].into_iter().flatten().collect();
        one_line(&words.join(" "))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    pub subject: Subject,
    /// What happened. The kind says what to do.
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Firing,
    Resolved,
}

/// The body of the generic webhook. It is stored too, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The same when the alert fires and when it resolves.
    pub id: String,
    #[serde(flatten)]
    pub subject: Subject,
    pub state: State,
    pub severity: Severity,
    pub source: String,
    pub title: String,
    pub summary: String,
    pub action: String,
    pub since: Timestamp,
    pub at: Timestamp,
}

impl Event {
    pub(super) fn firing(subject: &Subject, summary: &str, source: &str) -> Self {
        let now = now();
        Self {
            id: format!("{:032x}", fastrand::u128(..)),
            subject: subject.clone(),
            state: State::Firing,
            severity: subject.kind.severity(),
            source: source.to_owned(),
            title: subject.title(),
            summary: fit(&one_line(summary), MAX_SUMMARY),
            action: subject.kind.action().to_owned(),
            since: now,
            at: now,
        }
    }

    /// The same alert, with newer words for what is wrong.
    pub(super) fn retold(self, summary: &str) -> Self {
        Self { summary: fit(&one_line(summary), MAX_SUMMARY), ..self }
    }

    pub(super) fn resolved(self) -> Self {
        // It may have fired by another replica's clock, and Alertmanager refuses an end before the start.
        let at = now().max(self.since);
        let lasted = Duration::from_secs(at.duration_since(self.since).as_secs().unsigned_abs());
        let summary = format!("Resolved after {}. It was: {}", humantime::format_duration(lasted), self.summary);
        Self { state: State::Resolved, summary, action: String::new(), at, ..self }
    }

    pub(super) fn log(&self) {
        let Subject { kind, chain, provider, transaction, client, sender } = &self.subject;
        let kind = kind.name();
        let id = self.id.as_str();
        let summary = self.summary.as_str();
        match self.state {
            State::Firing => {
                tracing::warn!(kind, chain, provider, transaction, client, sender, id, summary, "alert firing")
            }
            State::Resolved => tracing::info!(kind, chain, provider, transaction, client, sender, id, "alert resolved"),
        }
    }
}

/// To the millisecond: some parsers refuse more digits.
fn now() -> Timestamp {
    Timestamp::from_millisecond(crate::store::now_ms()).unwrap_or_default()
}

/// The types here have no way to fail.
pub(super) fn json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// An enum's value as it is written on the wire.
pub(super) fn word(value: impl Serialize) -> String {
    json(&value).trim_matches('"').to_owned()
}
