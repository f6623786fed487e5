//! The request log: a line for each notable request, the recent ones for `/requests`, and each one's trace.

mod entry;
mod recent;

use std::time::Duration;

use http::HeaderValue;
use tokio::time::Instant;

use self::entry::{Entry, Notable, Outcome, Subject};
pub use self::recent::Recent;
use super::App;
use crate::{
    config::log::Requests,
    gateway::{Caller, Endpoint},
    jsonrpc::{Answers, Message},
    telemetry::traces::{self, Parent, Summary},
};

/// A request that is being answered. If its caller hangs up first, dropping it logs that.
pub struct Request<'a> {
    app: &'a App,
    endpoint: &'a Endpoint,
    parent: Parent,
    subject: Subject<'a>,
    is_logged: bool,
}

impl<'a> Request<'a> {
    pub fn new(
        app: &'a App,
        endpoint: &'a Endpoint,
        caller: &Caller,
        id: &'a HeaderValue,
        parent: Parent,
        message: Message,
    ) -> Self {
        let subject = Subject {
            id,
            client: caller.sender.client.clone(),
            chain: endpoint.chain.name(),
            message,
            trail: caller.trail.clone(),
            began: Instant::now(),
        };
        Self { app, endpoint, parent, subject, is_logged: false }
    }

    pub async fn answer(&mut self, caller: &mut Caller) -> Answers {
        let answers = self.endpoint.answer(&mut self.subject.message, caller).await;
        self.log(Some(&answers));
        answers
    }

    fn log(&mut self, answers: Option<&Answers>) {
        self.is_logged = true;
        let (config, outcome, duration) =
            (self.app.gateway.config(), Outcome::of(answers), self.subject.began.elapsed());
        if answers.is_some() {
            self.endpoint.duration.record(duration);
        }
        let trace_id = traces::record(&self.parent, &self.subject.trail, || self.summary(outcome));
        let notable = self.why_notable(outcome, duration, config.log.slow_after);
        let is_wanted = match config.log.requests {
            Requests::All => true,
            Requests::Notable => notable.is_some(),
            Requests::Off => false,
        };
        let is_debugging = tracing::enabled!(tracing::Level::DEBUG);
        if !is_wanted && !is_debugging {
            return;
        }
        let entry = Entry { notable, trace_id, ..Entry::of(&self.subject, answers, duration, config.log.params) };
        let recent = &self.app.requests;
        let left_out =
            if is_debugging || config.log.requests == Requests::All { Some(0) } else { recent.take_turn(notable) };
        if let Some(left_out) = left_out {
            entry.print(is_wanted, left_out);
        }
        if is_wanted {
            recent.keep(entry);
        }
    }

    fn why_notable(&self, outcome: Outcome, duration: Duration, slow_after: Duration) -> Option<Notable> {
        match outcome {
            Outcome::Unavailable => Some(Notable::Failed),
            _ if self.subject.trail.has_failure() => Some(Notable::FailedOver),
            _ if duration >= slow_after => Some(Notable::Slow),
            Outcome::Error => Some(Notable::Error),
            Outcome::Result | Outcome::Abandoned => None,
        }
    }

    fn summary(&self, outcome: Outcome) -> Summary {
        let first =
            self.subject.message.items.iter().find_map(|item| item.call.as_ref().ok()).map(|call| call.method.label());
        let name = if self.subject.message.batch { "batch" } else { first.unwrap_or("invalid") };
        let mut attributes = vec![
            ("rpc.system", "jsonrpc".into()),
            ("backstop.request_id", self.subject.id()),
            ("backstop.chain", self.endpoint.chain.name().to_string()),
            ("backstop.outcome", outcome.as_str().into()),
        ];
        attributes.extend(first.map(|method| ("rpc.method", method.into())));
        attributes.extend(self.subject.client.as_ref().map(|name| ("backstop.client", name.to_string())));
        let failure = (outcome == Outcome::Unavailable).then_some(outcome.as_str());
        Summary { name: name.into(), began: self.subject.began, attributes, failure }
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        if !self.is_logged {
            self.log(None);
        }
    }
}
