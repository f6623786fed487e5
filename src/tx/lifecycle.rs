//! Every change to a stored transaction, as one pure function.
//!
//! A change names what it rests on (a claim, a block) and does nothing if the record has moved on, so
//! callers and replicas may race freely. A promised record is never rejected, and `confirmed` and
//! `replaced` are never left.

use std::sync::Arc;

use alloy::primitives::B256;

use super::{
    history,
    world::{Outcome, Updated},
};
use crate::{
    config,
    store::transactions::{BlockId, Book, Entry, Millis, Record, Refusal, Spender, Spent, Status},
};

/// How long a silent submission keeps its record. It outlasts an attempt, and bounds a takeover.
pub const CLAIM: Millis = 10_000;
/// The first wait of a transaction that no provider is known to hold.
const UNHELD_WAIT: Millis = 1_000;
/// The wait after a round in which no provider answered.
const SILENCE_WAIT: Millis = 5_000;
/// The longest wait between looks at a transaction that was given up.
const SLOWEST_WAIT: Millis = 600_000;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub send_timeout: Millis,
    pub resend_after: Millis,
    pub dead_letter_after: Millis,
    pub max_resends: u32,
    pub confirmations: Option<u64>,
    pub broadcast: bool,
    pub max_live: u64,
    pub max_live_per_sender: u64,
    /// Claims older than this belong to a dead process. It is zero where replicas share the store.
    pub orphaned_before: Millis,
}

impl Rules {
    pub fn new(
        config: &config::transactions::Transactions,
        send_timeout: std::time::Duration,
        orphaned_before: Millis,
    ) -> Self {
        Self {
            send_timeout: millis(send_timeout),
            resend_after: millis(config.resend_after),
            dead_letter_after: millis(config.dead_letter_after),
            max_resends: config.max_resends,
            confirmations: config.confirmations,
            broadcast: config.broadcast,
            max_live: config.max_live,
            max_live_per_sender: config.max_live_per_sender,
            orphaned_before,
        }
    }

    /// Whether a submission is, as far as anyone can tell, still working on the record.
    pub fn is_claimed(&self, record: &Record, now: Millis) -> bool {
        record.claim.is_some_and(|claim| claim.renewed_at >= self.orphaned_before && now < claim.renewed_at + CLAIM)
    }

    pub fn is_overdue(&self, record: &Record, now: Millis) -> bool {
        now >= record.since + self.dead_letter_after
    }

    fn backoff(&self, record: &Record) -> Millis {
        let first = match record.status {
            Status::Submitting => self.resend_after.min(UNHELD_WAIT),
            _ => self.resend_after,
        };
        (first << record.rounds.min(16)).min(self.resend_after * 8)
    }
}

/// Clamped to about 35 years, so that sums and shifts of times cannot overflow.
pub fn millis(duration: std::time::Duration) -> Millis {
    duration.as_millis().min(1 << 40) as Millis
}

/// Who makes an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Submission(u64),
    Watcher,
}

/// What the watcher's look for a transaction came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Round {
    Unanswered,
    Looked,
    Resent,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// An attempt is about to be made. It may be only if this applies (W1).
    Open(Actor),
    Close {
        actor: Actor,
        provider: Arc<str>,
        outcome: Outcome,
    },
    /// A lookup found it.
    Found {
        provider: Arc<str>,
        mined: bool,
    },
    /// A caller is about to get the hash.
    Promise,
    /// The submission ends with no provider holding it.
    Stop {
        token: u64,
        refusal: Option<Refusal>,
        in_doubt: bool,
    },
    /// The watcher takes over from a submission that died.
    Adopt,
    /// The watcher looked for it. Only a lane's leader uses up its resends and its time.
    Reviewed {
        round: Round,
        leads: bool,
        lost_holder: Option<Arc<str>>,
    },
    /// There is nothing to do for it yet.
    Wait,
    /// The wait that began at `since` is over. A replay meanwhile has begun another.
    GiveUp {
        since: Millis,
        problem: Arc<str>,
    },
    Spend(Spent),
    /// Another block is canonical at this one's height.
    Unspend(BlockId),
    /// This block is canonical and final.
    Settle {
        block: BlockId,
        reverted: Option<bool>,
    },
    Replay,
    Discard,
    /// Only the history grows.
    Note,
}

/// Offers a change to a stored record, and adds `notes` to its history. `None` if there is no such record.
pub fn update(
    book: &mut Book,
    hash: B256,
    change: &Change,
    mut notes: Vec<Entry>,
    rules: &Rules,
    now: Millis,
) -> Option<Updated> {
    let mut record = book.get(hash)?.clone();
    let before = record.status;
    let applied = transition(&mut record, change, rules, now);
    if !applied && matches!(change, Change::Open(_)) {
        // The attempt that the last note announces will not be made.
        notes.pop();
    }
    if applied {
        record.updated_at = now;
    }
    if record.status != before {
        notes.push(history::status(&record, change, now));
    }
    if applied || !notes.is_empty() {
        book.put(record, notes);
    }
    Some(Updated { record: book.get(hash)?.clone(), applied })
}

fn transition(record: &mut Record, change: &Change, rules: &Rules, now: Millis) -> bool {
    let sendable = record.status.is_live() && record.spent.is_none();
    let token = record.claim.map(|claim| claim.token);
    let unclaimed = record.is_waiting() && token.is_none();
    let block = record.spent.map(|spent| spent.block);
    match change {
        // The reply to an attempt belongs in the history even if the transaction is final by now.
        Change::Close { actor, provider, outcome } => close(record, *actor, provider, outcome, rules, now),
        _ if record.status.is_final() => return false,
        Change::Open(Actor::Watcher) if sendable && record.promised => {}
        Change::Open(Actor::Submission(own)) if sendable && token == Some(*own) => {
            if let Some(claim) = &mut record.claim {
                claim.open += 1;
                claim.renewed_at = now;
            }
            record.due_at = now + CLAIM;
        }
        Change::Found { provider, mined } => {
            hold(record, provider, rules, now);
            if *mined {
                record.due_at = now;
            }
        }
        Change::Promise if !record.promised => record.promised = true,
        Change::Stop { token: own, refusal, in_doubt } if token == Some(*own) => {
            let open = record.claim.take().is_some_and(|claim| claim.open > 0);
            record.refusal = refusal.clone();
            if record.promised || open || *in_doubt {
                record.promised = true;
                record.due_at = now + rules.backoff(record);
            } else {
                record.status = Status::Rejected;
            }
        }
        Change::Adopt if token.is_some() && !rules.is_claimed(record, now) => {
            record.claim = None;
            record.promised = true;
            record.due_at = now;
        }
        Change::Reviewed { round, leads, lost_holder } if sendable && unclaimed => {
            if record.holder == *lost_holder {
                record.holder = None;
            }
            reviewed(record, *round, *leads, rules, now);
        }
        Change::Wait if unclaimed => wait(record, rules, now),
        Change::GiveUp { since, problem } if sendable && unclaimed && record.since == *since => {
            record.status = Status::DeadLetter;
            record.problem = Some(problem.clone());
            record.since = now;
            wait(record, rules, now);
        }
        Change::Spend(spent) => return spend(record, *spent, now),
        Change::Unspend(orphaned) if block == Some(*orphaned) => {
            if record.status == Status::Included {
                record.status = record.mined_late.take().unwrap_or(Status::Pending);
            }
            record.spent = None;
            record.rounds = 0;
            record.since = now;
            record.due_at = now;
        }
        Change::Settle { block: settled, reverted } if block == Some(*settled) => {
            record.status = match record.spent.as_mut().map(|spent| &mut spent.by) {
                Some(Spender::Itself { reverted: known, .. }) => {
                    *known = known.or(*reverted);
                    Status::Confirmed
                }
                _ => Status::Replaced,
            };
        }
        Change::Replay if record.status.is_given_up() && record.spent.is_none() => restart(record, now),
        Change::Discard if record.status == Status::DeadLetter => record.status = Status::Discarded,
        _ => return false,
    }
    true
}

/// Gives a record a fresh try, with all its resends and all its time.
pub fn restart(record: &mut Record, now: Millis) {
    record.status = Status::Submitting;
    record.holder = None;
    record.refusal = None;
    record.problem = None;
    record.rounds = 0;
    record.resends = 0;
    record.since = now;
    record.due_at = now;
}

fn close(record: &mut Record, actor: Actor, provider: &Arc<str>, outcome: &Outcome, rules: &Rules, now: Millis) {
    if let Some(claim) = record.claim.as_mut().filter(|claim| actor == Actor::Submission(claim.token)) {
        claim.open = claim.open.saturating_sub(1);
    }
    match outcome {
        Outcome::Accepted(named) => {
            learn_alias(record, *named);
            hold(record, provider, rules, now);
        }
        Outcome::Unknown(_) => record.promised = true,
        Outcome::Invalid(refusal) | Outcome::NonceLow(refusal) | Outcome::Declined(refusal) => {
            if actor == Actor::Watcher {
                record.refusal = Some(refusal.clone());
            }
        }
        Outcome::NotTaken(_) => {}
    }
}

/// zkSync, for one, does not name its own transaction type by the hash of its bytes.
fn learn_alias(record: &mut Record, named: Option<B256>) {
    if record.origin.is_none() && record.alias.is_none() {
        record.alias = named.filter(|named| *named != record.hash);
    }
}

fn hold(record: &mut Record, provider: &Arc<str>, rules: &Rules, now: Millis) {
    record.promised = true;
    record.claim = None;
    record.holder.get_or_insert_with(|| provider.clone());
    if record.status == Status::Submitting {
        record.status = Status::Pending;
        record.due_at = now + rules.resend_after.min(rules.dead_letter_after);
    }
}

fn reviewed(record: &mut Record, round: Round, leads: bool, rules: &Rules, now: Millis) {
    if round == Round::Unanswered {
        record.due_at = now + rules.resend_after.min(SILENCE_WAIT);
    } else if leads {
        record.rounds += 1;
        record.resends += u32::from(round == Round::Resent);
        // Even one that ran out of time while the gateway was down gets a wait after this round.
        let last = (record.since + rules.dead_letter_after).max(now + rules.resend_after);
        record.due_at = last.min(now + rules.backoff(record));
    } else {
        wait(record, rules, now);
    }
}

fn wait(record: &mut Record, rules: &Rules, now: Millis) {
    if record.status.is_given_up() {
        record.due_at = now + now.saturating_sub(record.since).min(SLOWEST_WAIT).max(rules.resend_after);
    } else {
        let age = now.saturating_sub(record.created_at);
        record.since = now;
        record.due_at = now + age.clamp(rules.resend_after, rules.resend_after * 4);
    }
}

fn spend(record: &mut Record, spent: Spent, now: Millis) -> bool {
    match spent.by {
        Spender::Itself { .. } => {
            if record.status == Status::Included && record.spent.is_some_and(|known| known.block == spent.block) {
                return false;
            }
            if record.status.is_given_up() {
                record.mined_late = Some(record.status);
            }
            record.status = Status::Included;
            record.promised = true;
        }
        // A running submission may yet be refused, which tells its caller more than `replaced` would.
        Spender::Rival(_) if record.spent.is_some() || !record.promised => return false,
        Spender::Rival(_) => {}
    }
    record.spent = Some(spent);
    record.claim = None;
    record.since = now;
    true
}
