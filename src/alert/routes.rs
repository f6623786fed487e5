//! Which queues an event goes to. A queued message is a JSON array of events, formatted only when
//! it is sent, so that no key is stored and a corrected receiver gets its backlog.

use super::{
    event::{Event, json},
    format,
};
use crate::config::alerts::{Alerts, Format, Receiver};

/// One queue of one receiver.
pub(super) struct Route<'a> {
    pub queue: String,
    pub receiver: &'a Receiver,
    /// `Some` if it takes only the alerts that are, or are not, about transactions.
    transactions: Option<bool>,
}

/// A rate-limited receiver has a second queue, so that a flood of dead letters cannot delay news of an outage.
pub(super) fn all(config: &Alerts) -> Vec<Route<'_>> {
    let mut routes = Vec::new();
    for (name, receiver) in config.named_receivers() {
        let paced = !format::pace(receiver.kind).is_zero();
        routes.push(Route { queue: format!("alerts:{name}"), receiver, transactions: paced.then_some(false) });
        if paced {
            routes.push(Route { queue: format!("alerts:{name}:transactions"), receiver, transactions: Some(true) });
        }
    }
    routes
}

impl Route<'_> {
    fn takes(&self, event: &Event) -> bool {
        self.receiver.severities.as_ref().is_none_or(|severities| severities.contains(&event.severity))
            && self.transactions.is_none_or(|wanted| wanted == event.subject.transaction.is_some())
    }
}

/// The queue and body of each message that announces `event`.
pub(super) fn announce(config: &Alerts, event: &Event) -> Vec<(String, String)> {
    all(config).into_iter().filter(|route| route.takes(event)).map(|route| (route.queue, json(&[event]))).collect()
}

/// The same for the messages that tell each Alertmanager what is still firing.
pub(super) fn repeat(config: &Alerts, firing: &[Event]) -> Vec<(String, String)> {
    let routes = all(config).into_iter().filter(|route| route.receiver.kind == Format::Alertmanager);
    let message = |route: Route| {
        let events: Vec<_> = firing.iter().filter(|event| route.takes(event)).collect();
        (!events.is_empty()).then(|| (route.queue, json(&events)))
    };
    routes.filter_map(message).collect()
}
