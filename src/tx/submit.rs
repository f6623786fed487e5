//! One call's send, from admission to its answer (W1 to W3).
//!
//! No attempt is made unless the store holds it, and none but the first without an answered lookup.
//! A refusal is read from a stored `rejected`, never from a provider's reply alone.

use std::{
    mem::take,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use alloy::primitives::B256;
use futures_util::future::{join, join_all};
use parking_lot::Mutex;

use super::{
    admission::{Admission, Application, Denial, Request},
    history,
    lifecycle::{Actor, Change},
    lookup::{self, Search},
    reset,
    world::{Failed, Lookup, Outcome, Peer, Standing, Updated, World},
};
use crate::store::transactions::{Entry, Millis, Query, Record, Refusal, Status};

/// How often a duplicate looks whether the submission that it joined has ended, at first and at most.
const JOIN_POLL: (Millis, Millis) = (10, 500);
/// How many pauses of throttled providers a send sits out when it has no other provider left.
const MOST_PAUSES: u32 = 3;
/// How long the repeat of a mined transaction waits for the check that the chain still has it.
const RESET_PATIENCE: Millis = 1_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// `noted` is false if the store has the transaction but has not heard that its hash went out.
    Hash {
        hash: B256,
        provider: Option<Arc<str>>,
        noted: bool,
    },
    /// Without a provider's error if none could be asked.
    Refused(Option<Refusal>),
    Denied(Denial),
    Unknown,
}

impl Answer {
    /// What a record lets its callers be told, if anything yet.
    fn of(record: &Record) -> Option<Self> {
        if record.status == Status::Rejected {
            Some(Self::Refused(record.refusal.clone()))
        } else {
            record.promised.then(|| Self::Hash {
                hash: record.chain_hash(),
                provider: record.holder.clone(),
                noted: true,
            })
        }
    }
}

/// Calls `answer` once, within the send timeout. The work may go on after that.
pub async fn submit(world: &impl World, request: Request, answer: impl FnOnce(Answer)) {
    let (hash, timeout) = (request.signed.hash, world.rules().send_timeout);
    let left = (request.arrived_at + timeout).saturating_sub(world.now());
    let caller = Caller { answer: Mutex::new(Some(answer)), admitted: AtomicBool::new(false) };
    let mut work = pin!(async {
        let answer = run(world, request, &caller).await;
        caller.tell(answer.unwrap_or(Answer::Unknown));
    });
    let last_write = (timeout / 4).min(1_000);
    if world.within(left.saturating_sub(last_write), work.as_mut()).await.is_some() {
        return;
    }
    let hurry = async {
        // Before admission the record may be an earlier call's rejection, which this call will reopen.
        if caller.admitted.load(Ordering::Relaxed) && caller.is_waiting() {
            let promised = world.within(last_write, world.update(hash, Change::Promise, Vec::new())).await;
            if let Some(answer) = promised.and_then(Result::ok).and_then(|updated| Answer::of(&updated.record)) {
                caller.tell(answer);
            }
        } else {
            world.sleep(last_write).await;
        }
        caller.tell(Answer::Unknown);
    };
    join(work, hurry).await;
}

struct Caller<F> {
    answer: Mutex<Option<F>>,
    admitted: AtomicBool,
}

impl<F: FnOnce(Answer)> Caller<F> {
    fn tell(&self, answer: Answer) {
        if let Some(tell) = self.answer.lock().take() {
            tell(answer);
        }
    }

    fn is_waiting(&self) -> bool {
        self.answer.lock().is_some()
    }
}

async fn run<W: World, F: FnOnce(Answer)>(world: &W, request: Request, caller: &Caller<F>) -> Result<Answer, Failed> {
    let writers: Vec<_> = world.peers().into_iter().filter(|peer| peer.writer).collect();
    let private = writers.iter().any(|peer| peer.private);
    let first = first_targets(writers, world.rules().broadcast);
    let names = first.iter().map(|peer| peer.name.clone()).collect();
    let application = Application { request, private, first: names };
    let admission = world.admit(&application).await?;
    caller.admitted.store(true, Ordering::Relaxed);
    let (record, first) = match admission {
        Admission::Denied(denial) => return Ok(Answer::Denied(denial)),
        Admission::Late => return Err(Failed),
        Admission::Known(record) if record.spent.is_some() => {
            let answer = Answer::of(&record).ok_or(Failed)?;
            let mut check = pin!(reset::send_if_forgotten(world, &record, &application.request.signed));
            if world.within(RESET_PATIENCE.min(world.rules().send_timeout / 4), check.as_mut()).await.is_none() {
                caller.tell(answer.clone());
                let _ = check.await;
            }
            return Ok(answer);
        }
        Admission::Known(record) => return join_running(world, record, caller).await,
        Admission::New(record) => (record, first),
        Admission::Again(record) => (record, Vec::new()),
    };
    let mut submission = Submission {
        world,
        caller,
        application,
        record,
        tried: Vec::new(),
        pauses: 0,
        refusal: None,
        exposed: false,
        notes: Vec::new(),
    };
    match submission.run(first).await {
        Ok(()) => Answer::of(&submission.record).ok_or(Failed),
        // The store holds an attempt that only this submission could close, so the watcher will take over.
        Err(Failed) if submission.exposed || submission.record.promised => {
            let record = submission.record;
            Ok(Answer::Hash { hash: record.chain_hash(), provider: None, noted: record.promised })
        }
        Err(Failed) => Err(Failed),
    }
}

fn first_targets(writers: Vec<Peer>, broadcast: bool) -> Vec<Peer> {
    let wanted = if broadcast { writers.len() } else { 1 };
    if writers.iter().any(Peer::is_usable) {
        writers.into_iter().filter(Peer::is_usable).take(wanted).collect()
    } else {
        writers.into_iter().take(1).collect()
    }
}

/// Waits for another call's submission, in this process or another, to reach an answer.
async fn join_running<F: FnOnce(Answer)>(
    world: &impl World,
    mut record: Record,
    caller: &Caller<F>,
) -> Result<Answer, Failed> {
    let mut pause = JOIN_POLL.0;
    while caller.is_waiting() {
        if let Some(answer) = Answer::of(&record) {
            return Ok(answer);
        }
        world.sleep(pause).await;
        pause = (pause * 3).min(JOIN_POLL.1);
        record = world.records(Query::Hashes(&[record.hash])).await?.pop().ok_or(Failed)?;
    }
    Err(Failed)
}

struct Submission<'a, W, F> {
    world: &'a W,
    caller: &'a Caller<F>,
    application: Application,
    /// As last stored.
    record: Record,
    tried: Vec<Arc<str>>,
    pauses: u32,
    /// The first that a provider gave.
    refusal: Option<Refusal>,
    /// Whether an attempt of this submission may be in a pool.
    exposed: bool,
    /// History that goes with the next write.
    notes: Vec<Entry>,
}

impl<W: World, F: FnOnce(Answer)> Submission<'_, W, F> {
    /// `targets` are the providers for which an attempt is already stored.
    async fn run(&mut self, mut targets: Vec<Peer>) -> Result<(), Failed> {
        let (world, token) = (self.world, self.application.request.token);
        loop {
            let outcomes = self.attempt(&targets).await?;
            let any = |test: fn(&Outcome) -> bool| outcomes.iter().any(test);
            if any(|outcome| matches!(outcome, Outcome::Accepted(_))) {
                return Ok(());
            }
            let witness = targets.iter().zip(&outcomes).find(|(_, outcome)| matches!(outcome, Outcome::NonceLow(_)));
            let witness = witness.map(|(peer, _)| peer.clone());
            let nonce_low = witness.is_some();
            if !nonce_low && any(|outcome| matches!(outcome, Outcome::Invalid(_))) {
                return self.stop(false).await;
            }
            let next = if nonce_low { None } else { self.next_target().await };
            match (self.search(next.as_ref(), witness.as_ref()).await, next) {
                (Search::Found { provider, mined }, _) => {
                    return self.update(Change::Found { provider, mined }).await.map(drop);
                }
                // The nonce may be low because this very transaction was mined.
                (Search::Unanswered, _) => return self.stop(nonce_low).await,
                (Search::Missing, None) => return self.stop(false).await,
                (Search::Missing, Some(next)) => {
                    self.notes.push(history::send(&next.name, "no provider was found to have it", world.now()));
                    if !self.update(Change::Open(Actor::Submission(token))).await? {
                        return Ok(());
                    }
                    targets = vec![next];
                }
            }
        }
    }

    /// Sends to each target and stores how it went. The first acceptance answers the caller.
    async fn attempt(&mut self, targets: &[Peer]) -> Result<Vec<Outcome>, Failed> {
        let mut attempts = Vec::new();
        for peer in targets {
            attempts.push(self.attempt_one(peer));
        }
        let (mut outcomes, mut stored) = (Vec::new(), Ok(()));
        for (peer, (outcome, updated)) in targets.iter().zip(join_all(attempts).await) {
            self.tried.push(peer.name.clone());
            match &outcome {
                Outcome::Accepted(_) | Outcome::Unknown(_) => self.exposed = true,
                Outcome::Invalid(refusal) | Outcome::NonceLow(refusal) | Outcome::Declined(refusal) => {
                    self.refusal.get_or_insert_with(|| refusal.clone());
                }
                Outcome::NotTaken(_) => {}
            }
            match updated {
                Ok(updated) if updated.record.version >= self.record.version => self.record = updated.record,
                Ok(_) => {}
                Err(failed) => stored = Err(failed),
            }
            outcomes.push(outcome);
        }
        stored.map(|()| outcomes)
    }

    async fn attempt_one(&self, peer: &Peer) -> (Outcome, Result<Updated, Failed>) {
        let outcome = self.world.send(peer, &self.application.request.signed.raw).await;
        let notes = vec![history::reply(&peer.name, &outcome, self.world.now())];
        let actor = Actor::Submission(self.application.request.token);
        let close = Change::Close { actor, provider: peer.name.clone(), outcome: outcome.clone() };
        let updated = self.world.update(self.record.hash, close, notes).await;
        if let (Outcome::Accepted(_), Ok(updated)) = (&outcome, &updated)
            && let Some(answer) = Answer::of(&updated.record)
        {
            self.caller.tell(answer);
        }
        (outcome, updated)
    }

    /// A usable writer not yet tried; else one that is down, as a last resort; else the first to end its pause.
    async fn next_target(&mut self) -> Option<Peer> {
        let mut writers = self.world.peers();
        writers.retain(|peer| peer.may_carry(self.record.private));
        for standing in [Standing::Usable, Standing::Down] {
            if let Some(peer) =
                writers.iter().find(|peer| peer.standing == standing && !self.tried.contains(&peer.name))
            {
                return Some(peer.clone());
            }
        }
        let paused = writers.into_iter().filter_map(|peer| match peer.standing {
            Standing::Paused(pause) => Some((pause, peer)),
            Standing::Usable | Standing::Down => None,
        });
        let (pause, peer) = paused.min_by_key(|(pause, _)| *pause)?;
        let latest = self.application.request.arrived_at + self.world.rules().send_timeout / 2;
        if self.pauses == MOST_PAUSES || self.world.now() + pause > latest {
            return None;
        }
        self.pauses += 1;
        self.world.sleep(pause).await;
        Some(peer)
    }

    /// After plain refusals the next provider's word is enough. Anything in doubt is looked for everywhere.
    /// `witness` said that the nonce is spent. The others may lack that block, so their nulls cannot stand for its own.
    async fn search(&mut self, next: Option<&Peer>, witness: Option<&Peer>) -> Search {
        let hash = self.record.chain_hash();
        if let Some(next) = next.filter(|_| !self.record.promised) {
            match lookup::among(self.world, std::slice::from_ref(next), hash, &mut self.notes).await {
                Search::Unanswered => {}
                answered => return answered,
            }
        }
        match (lookup::everywhere(self.world, hash, &mut self.notes).await, witness) {
            (Search::Missing, Some(witness)) => match lookup::ask(self.world, witness, hash, &mut self.notes).await {
                Lookup::Missing | Lookup::Unsupported => Search::Missing,
                Lookup::Failed => Search::Unanswered,
                found => Search::Found { provider: witness.name.clone(), mined: found == Lookup::Mined },
            },
            (search, _) => search,
        }
    }

    async fn stop(&mut self, in_doubt: bool) -> Result<(), Failed> {
        let stop = Change::Stop { token: self.application.request.token, refusal: self.refusal.take(), in_doubt };
        self.update(stop).await.map(drop)
    }

    async fn update(&mut self, change: Change) -> Result<bool, Failed> {
        let updated = self.world.update(self.record.hash, change, take(&mut self.notes)).await?;
        self.record = updated.record;
        Ok(updated.applied)
    }
}
