//! The router: the decisions of one read. It has no I/O, clock or lock.
//!
//! Its driver calls [`Router::next`] and does what that says, hands the end of each visit to [`Router::handle`], and
//! goes on until either gives an outcome. `order` says whom to ask (R2), `freshness` what a provider must have (R5),
//! `suspects` what becomes of an answer that may be wrong (R6), and `outcome` what the caller gets (R1).

mod freshness;
mod order;
mod outcome;
mod suspects;
#[cfg(test)]
mod testing;

use std::{fmt::Display, sync::Arc, time::Duration};

use tokio::time::Instant;

use self::suspects::Suspect;
pub use self::{freshness::tells_head, suspects::Lessons};
use super::view::{ProviderView, Snapshot};
use crate::{
    check::Finding,
    config,
    jsonrpc::{Anchor, Call, Payload, Reason, Reply},
    provider::{Attempt, Excuse, Need, Prospect, Skip, State, Verdict},
};

/// What is asked, and which answer will do.
#[derive(Clone, Copy)]
pub struct Read<'a> {
    pub call: &'a Call,
    pub anchor: Anchor,
    /// The fewest blocks that are worth a piece, if it is a log query that may be split.
    pub smallest_piece: Option<u64>,
    /// A block that the provider must have, though the call does not name it.
    pub also_needs: u64,
    pub policy: Policy<'a>,
}

/// When a provider's answer ends the read.
#[derive(Clone, Copy)]
pub enum Policy<'a> {
    First,
    /// When it passes this check. If none does, the first is given.
    Checked(&'a (dyn Fn(&Payload) -> bool + Sync)),
    /// It is one provider's ballot, which is given with what the checks found in it.
    Ballot,
    /// The call changes something. It goes to another provider only if the last is known not to have acted on it.
    AtMostOnce,
}

impl<'a> Read<'a> {
    pub fn of(call: &'a Call) -> Self {
        Self::anchored(call, call.anchor())
    }

    /// For a caller that has worked out the call's anchor, or knows the height of the block whose hash it names.
    pub fn anchored(call: &'a Call, anchor: Anchor) -> Self {
        Self { call, anchor, smallest_piece: None, also_needs: 0, policy: Policy::First }
    }
}

/// How things stand at one step.
pub struct Situation<'a> {
    pub now: Instant,
    pub chain: &'a Snapshot,
    /// By a provider's place in the configured order. Most reads look at the first alone.
    pub candidate: &'a dyn Fn(usize) -> Candidate<'a>,
    /// Whether the retry budget has room for a hedge, and for a second visit.
    pub may_hedge: bool,
    pub may_retry: bool,
}

impl Situation<'_> {
    pub fn candidate(&self, place: usize) -> Candidate<'_> {
        (self.candidate)(place)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub name: &'a Arc<str>,
    /// Providers that share this are not independent.
    pub source: &'a str,
    pub view: ProviderView,
    pub prospect: Prospect,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Start the visit. Unless one ends sooner, call [`Router::next`] again at the time given.
    Start(Visit, Instant),
    Wait(Instant),
    Finish(Outcome),
}

/// One request to one provider.
#[derive(Clone, Debug)]
pub struct Visit {
    pub place: usize,
    pub need: Need,
    pub errand: Errand,
    pub price: Price,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Errand {
    /// Learn its head, for at most this long.
    Poll(Duration),
    /// Learn whether the chain skipped this height.
    CheckHeight(u64),
    /// Send it the call, or this one in its place.
    Ask(Option<Box<Call>>),
    /// Send it the call although it may lack blocks, since nobody fresher is left. Whether that makes its answer stale
    /// is settled now: by the time the answer comes, it may have caught up.
    AskAnyway { is_stale: bool },
}

impl Errand {
    /// The call that is sent in place of the read's own.
    pub fn pinned(&self) -> Option<&Call> {
        if let Self::Ask(pinned) = self { pinned.as_deref() } else { None }
    }
}

/// What a visit takes from the retry budget. Moving on to the next provider is free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Price {
    Free,
    Hedge,
    Retry,
}

/// How a visit ended.
#[derive(Debug)]
pub enum Event {
    Skipped(Skip),
    Polled,
    /// Whether the height was skipped, if that could be told.
    CheckedHeight(Option<bool>),
    /// With the block that the answer shows, and what the checks found in it.
    Attempted(Attempt, Option<u64>, Finding),
    /// The answer shows a block that the provider cannot have.
    Disbelieved(Attempt, Finding),
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Reply(Reply),
    Split(Split),
    /// Nobody could answer. The driver says how each provider stands, beside what each did with this call.
    Failure(Reason),
}

/// The next provider takes a log query only in pieces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Split {
    /// Of this many blocks.
    Blocks(u64),
    /// One for each block above this one, named by its hash.
    ByHashAbove(u64),
}

/// What has passed between the read and one provider.
#[derive(Clone, Debug, Default)]
struct Progress {
    last: Last,
    /// When this read last had it polled.
    polled_at: Option<Instant>,
    /// How often it lacked a block that it ought to have.
    misses: u32,
    height_checks: u32,
    pin_errors: PinErrors,
}

/// What an error means that came when the gateway named a block in place of `latest`. Nodes word a missing block in any
/// way, so the call is tried once as written.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum PinErrors {
    #[default]
    NoneYet,
    InQuestion,
    MeanMissing,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Last {
    #[default]
    Nothing,
    Running(Errand, Need),
    /// It turned the call away unsent.
    Skipped(Skip),
    /// It had no place in its queue.
    Overrun,
    Missed(Instant),
    Tried(Verdict),
}

pub struct Router<'a> {
    read: Read<'a>,
    config: &'a config::Chain,
    started: Instant,
    pub deadline: Instant,
    /// The floor, and the highest block that was known to exist, when the read began.
    floor: u64,
    known_height: u64,
    /// Whether the chain skipped the height that the call names, once that is known.
    is_skipped: Option<bool>,
    /// By the candidate's place.
    progress: Vec<Progress>,
    /// The provider that was visited last, and when to start another visit beside those that are running.
    newest: usize,
    hedge_at: Instant,
    /// The first reply that was not an answer but can stand for one, and its verdict.
    held: Option<(Verdict, Reply)>,
    suspects: Vec<Suspect>,
    /// Whether a provider has had its say since there was a suspect that could be served.
    has_second_opinion: bool,
    pub lessons: Lessons,
    has_retried_a_fault: bool,
    /// Since when it has been waiting for its turn to try a failing provider.
    trial_wait: Option<Instant>,
    /// Why an attempt failed, if that was not its provider's doing.
    excuse: Option<Excuse>,
    /// Whether a provider has answered, which shows that the faults of others were their own (R4).
    pub is_answered: bool,
    /// Who was skipped or tried, and why, if the caller asked.
    pub route: Option<Vec<String>>,
}

impl<'a> Router<'a> {
    pub fn new(read: Read<'a>, config: &'a config::Chain, providers: usize, chain: &Snapshot, now: Instant) -> Self {
        Self {
            read,
            config,
            started: now,
            deadline: now + config.request_timeout,
            floor: chain.floor,
            known_height: chain.known_height(),
            is_skipped: None,
            progress: vec![Progress::default(); providers],
            newest: 0,
            hedge_at: now,
            held: None,
            suspects: Vec::new(),
            has_second_opinion: false,
            lessons: Lessons::default(),
            has_retried_a_fault: false,
            trial_wait: None,
            excuse: None,
            is_answered: false,
            route: None,
        }
    }

    pub fn next(&mut self, situation: &Situation) -> Action {
        let deadline = self.opinion_ends().map_or(self.deadline, |ends| ends.min(self.deadline));
        if situation.now >= deadline {
            return Action::Finish(self.time_out(situation));
        }
        match self.choose(situation) {
            Some(Action::Wait(until)) => Action::Wait(until.min(deadline)),
            Some(Action::Start(visit, until)) => Action::Start(visit, until.min(deadline)),
            Some(action) => action,
            None => Action::Finish(self.give_up(situation)),
        }
    }

    /// `Some` ends the read.
    pub fn handle(&mut self, place: usize, event: Event, situation: &Situation) -> Option<Outcome> {
        let Last::Running(errand, need) = std::mem::take(&mut self.progress[place].last) else { return None };
        if place == self.newest {
            self.hedge_at = situation.now;
        }
        match event {
            Event::Polled => self.progress[place].polled_at = Some(situation.now),
            Event::CheckedHeight(is_skipped) => {
                self.is_skipped = self.is_skipped.or(is_skipped);
                self.progress[place].height_checks += 1;
                self.progress[place].last = Last::Missed(self.started);
            }
            Event::Skipped(Skip::Full) if need == Need::LastResort => self.progress[place].last = Last::Overrun,
            Event::Skipped(skip) => self.progress[place].last = Last::Skipped(skip),
            Event::Attempted(attempt, shown, finding) => {
                return self.absorb(place, &errand, attempt, shown, finding, situation);
            }
            Event::Disbelieved(attempt, finding) if matches!(errand, Errand::AskAnyway { .. }) => {
                return self.absorb(place, &errand, attempt, None, finding, situation);
            }
            Event::Disbelieved(..) => self.miss(place, situation),
        }
        None
    }

    /// In a few words: its state, and what it did with this call.
    pub fn describe(&self, place: usize, candidate: &Candidate, state: State, chain: &Snapshot) -> String {
        let name = candidate.name;
        match &self.progress[place].last {
            Last::Tried(Verdict::Answer) if self.has_refused(place) => {
                format!("{name} is {state} (this call: inconsistent)")
            }
            Last::Tried(verdict) => format!("{name} is {state} (this call: {})", verdict.label()),
            last if matches!(last, Last::Missed(_)) || candidate.view.head < self.needed(chain) => {
                format!("{name} is {state} (this call: behind)")
            }
            _ => format!("{name} is {state}"),
        }
    }

    pub fn note(&mut self, provider: &str, what: impl Display) {
        let Some(route) = &mut self.route else { return };
        let note = format!("{provider}: {what}");
        if !route.contains(&note) {
            route.push(note);
        }
    }

    fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.progress.len()).filter(|place| matches!(self.progress[*place].last, Last::Running(..)))
    }

    fn held_verdict(&self) -> Option<Verdict> {
        self.held.as_ref().map(|(verdict, _)| *verdict)
    }

    fn is_at_most_once(&self) -> bool {
        matches!(self.read.policy, Policy::AtMostOnce)
    }
}
