//! One call's send, from admission to its answer (W3).
//!
//! A refusal is read from a stored `rejected`, never from a provider's reply alone.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use alloy::primitives::B256;
use futures_util::future::join;
use parking_lot::Mutex;

use super::{
    admission::{Admission, Denial, Request, RoutedRequest},
    lifecycle::Change,
    reset,
    submission::Submission,
    world::{Failed, Peer, World},
};
use crate::store::transactions::{Millis, Query, Record, Refusal, Status};

/// How often a duplicate looks whether the submission that it joined has ended, at first and at most.
const JOIN_POLL: (Millis, Millis) = (10, 500);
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
    let hash = request.signed.hash;
    let timeout = world.rules().send_timeout;
    let left = (request.arrived_at + timeout).saturating_sub(world.now()).min(timeout);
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
    let must_be_private = request.climb.is_some_and(|climb| climb.private);
    let writers: Vec<_> = world.peers().into_iter().filter(|peer| peer.may_carry(must_be_private)).collect();
    let private = must_be_private || writers.iter().any(|peer| peer.private);
    let first = first_targets(writers, world.rules().broadcast);
    let names = first.iter().map(|peer| peer.name.clone()).collect();
    let routed = RoutedRequest { request, private, first: names };
    let admission = world.admit(&routed).await?;
    caller.admitted.store(true, Ordering::Relaxed);
    let (record, first) = match admission {
        Admission::Denied(denial) => return Ok(Answer::Denied(denial)),
        Admission::Late => return Err(Failed),
        Admission::Known(record) if record.spent.is_some() => {
            let answer = Answer::of(&record).ok_or(Failed)?;
            let mut check = pin!(reset::send_if_forgotten(world, &record, &routed.request.signed));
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
    let on_accepted = |record: &Record| {
        if let Some(answer) = Answer::of(record) {
            caller.tell(answer);
        }
    };
    let mut submission = Submission::new(world, &routed.request, record, on_accepted);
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
