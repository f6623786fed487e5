//! Drives a router from deadline to deadline against scripted providers, and tells what it did.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

pub use self::Behaviour::*;
use super::{Action, Candidate, Errand, Event, Outcome, Policy, Price, Read, Router, Situation, Visit};
use crate::{
    chain::view::{ProviderView, Snapshot},
    check::Finding,
    config,
    jsonrpc::{Call, Json, Payload},
    provider::{Attempt, Prospect, Skip, Verdict, verdict::judge_payload},
};

/// What a provider does with every call, at once or never.
#[derive(Clone, Copy)]
pub enum Behaviour {
    Answers,
    /// This result, in which the checks find this.
    Gives(&'static str, fn() -> Finding),
    Says(i64, &'static str),
    /// It says this of a block that the gateway named, and answers the rest.
    SaysOfNumbers(i64, &'static str),
    Faults,
    Refuses,
    Hangs,
}

/// Providers `a`, `b` and so on, which have block 100, and a floor at that block.
pub struct Bench {
    pub call: Call,
    pub policy: Policy<'static>,
    pub config: config::Chain,
    pub chain: Snapshot,
    pub prospects: Vec<Prospect>,
    pub behaviours: Vec<Behaviour>,
    /// The head that a poll finds, if it is not the known one.
    pub polls_find: Option<u64>,
    pub may_spend: bool,
    pub has_one_source: bool,
    pub start: Instant,
}

pub fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

impl Bench {
    pub fn of<const N: usize>(behaviours: [Behaviour; N]) -> Self {
        let start = Instant::now() + millis(60_000);
        let providers = vec![ProviderView { head: 100, ..ProviderView::default() }; N];
        Self {
            call: Call::new("eth_getBalance", ("0x0", "latest")),
            policy: Policy::First,
            config: config::Chain::default(),
            chain: Snapshot {
                floor: 100,
                tip: Some((100, start)),
                poll_interval: millis(1_000),
                providers,
                ..Snapshot::default()
            },
            prospects: vec![Prospect { patience: millis(150), ..Prospect::default() }; N],
            behaviours: behaviours.into(),
            polls_find: None,
            may_spend: true,
            has_one_source: false,
            start,
        }
    }

    /// Each visit, with its time in milliseconds if that has moved, and then the outcome.
    pub fn run(&self) -> String {
        self.run_timed().0
    }

    /// The same, with how long it took.
    pub fn run_timed(&self) -> (String, Duration) {
        let names: Vec<Arc<str>> = ('a'..).take(self.behaviours.len()).map(|name| name.to_string().into()).collect();
        let read = Read { smallest_piece: Some(1), policy: self.policy, ..Read::of(&self.call) };
        let mut router = Router::new(read, &self.config, names.len(), &self.chain, self.start);
        let mut chain = self.chain.clone();
        let mut story = Vec::new();
        let mut now = self.start;
        let mut told = self.start;
        let outcome = loop {
            let names = &names;
            let views = &chain.providers;
            let candidate = move |place: usize| {
                let mut prospect = self.prospects[place];
                prospect.skip.take_if(|skip| matches!(skip, Skip::Paused(until) if *until <= now));
                Candidate {
                    name: &names[place],
                    source: &names[if self.has_one_source { 0 } else { place }],
                    view: views[place],
                    prospect,
                }
            };
            let may_hedge = self.may_spend;
            let may_retry = self.may_spend;
            let situation = Situation { now, chain: &chain, candidate: &candidate, may_hedge, may_retry };
            let visit = match router.next(&situation) {
                Action::Finish(outcome) => break outcome,
                Action::Wait(until) => {
                    assert!(until > now, "a wait must end later than it begins");
                    now = until;
                    continue;
                }
                Action::Start(visit, _) => visit,
            };
            let time = if now > told { format!("at {} ", (now - self.start).as_millis()) } else { String::new() };
            story.push(time + &tell(&visit, &names[visit.place]));
            told = now;
            if let Some(outcome) = self.event(&visit).and_then(|event| router.handle(visit.place, event, &situation)) {
                break outcome;
            }
            if let (Errand::Poll(_), Some(head)) = (&visit.errand, self.polls_find) {
                chain.providers[visit.place].head = head;
            }
        };
        let charged = router.lessons.charges.iter().map(|(place, _)| format!(", {} charged", names[*place]));
        (format!("{}: {}{}", story.join(", "), tell_outcome(outcome), charged.collect::<String>()), now - self.start)
    }

    fn event(&self, visit: &Visit) -> Option<Event> {
        let sent = |verdict, payload| Attempt { sent: true, payload, ..Attempt::unsent(verdict) };
        let reply = |payload| sent(judge_payload(&self.call, &payload), Some(payload));
        let attempt = match self.behaviours[visit.place] {
            Hangs => return None,
            _ if matches!(visit.errand, Errand::Poll(_)) => return Some(Event::Polled),
            _ if matches!(visit.errand, Errand::CheckHeight(_)) => return Some(Event::CheckedHeight(Some(true))),
            SaysOfNumbers(code, message) if matches!(visit.errand, Errand::Ask(Some(_))) => {
                reply(Payload::error(code, message))
            }
            Answers | SaysOfNumbers(..) => reply(Payload::of("0x1")),
            Gives(result, finding) => {
                return Some(Event::Attempted(reply(Payload::Result(Json::assembled(result))), None, finding()));
            }
            Says(code, message) => reply(Payload::error(code, message)),
            Faults => sent(Verdict::Fault, None),
            Refuses => Attempt::unsent(Verdict::Fault),
        };
        Some(Event::Attempted(attempt, None, Finding::Sound))
    }
}

fn tell(visit: &Visit, name: &str) -> String {
    match (&visit.errand, visit.price) {
        (Errand::Poll(_), _) => format!("poll {name}"),
        (Errand::CheckHeight(_), _) => format!("check {name}"),
        (Errand::Ask(Some(pinned)), _) => format!("ask {name} for {}", pinned.param::<String>(1).unwrap()),
        (_, Price::Free) => format!("ask {name}"),
        (_, Price::Hedge) => format!("hedge {name}"),
        (_, Price::Retry) => format!("retry {name}"),
    }
}

fn tell_outcome(outcome: Outcome) -> String {
    let reply = match outcome {
        Outcome::Reply(reply) => reply,
        Outcome::Split(split) => return format!("{split:?}"),
        Outcome::Failure(reason) => return reason.to_string(),
    };
    let stale = if reply.stale { "stale " } else { "" };
    match (reply.payload, reply.provider) {
        (Payload::Result(_), name) => format!("{stale}{}", name.unwrap()),
        (Payload::Error(_), Some(name)) => format!("{stale}error from {name}"),
        (Payload::Error(error), None) => error.parse::<Value>().unwrap()["data"]["reason"].as_str().unwrap().into(),
    }
}
