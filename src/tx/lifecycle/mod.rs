//! Every change to a stored transaction, as one pure function.
//!
//! A change names what it rests on (a claim, a block) and does nothing if the record has moved on, so
//! callers and replicas may race freely. A promised record is never rejected, and `confirmed` and
//! `replaced` are never left. `rejected` is left for a fresh try, or when a block shows it to be wrong.

mod waiting;

use std::sync::Arc;

use alloy::primitives::B256;

use self::waiting::look_again;
pub use self::waiting::{Clock, Review, Round};
use super::{
    decode::Signed,
    history, keys,
    outcome::Outcome,
    rules::{CLAIM, FIRST_WAIT, Rules},
};
use crate::store::transactions::{
    BlockId, Book, Diagnosis, Entry, Millis, Record, Refusal, Replacement, Spender, Spent, Status,
};

/// Who makes an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Submission(u64),
    Watcher,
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
    /// The submission ends with no provider holding it. With `keep` it is followed, even if no pool can have it.
    Stop {
        token: u64,
        refusal: Option<Refusal>,
        keep: bool,
    },
    /// The watcher takes over from a submission that died.
    Adopt,
    /// The watcher has looked at a record that is still waiting.
    Reviewed(Review),
    /// It has waited for `stuck_after`. `None` if nothing is wrong with it but its place in line.
    Examined(Option<Box<Diagnosis>>),
    /// The wait that began at `since` is over. A replay meanwhile has begun another.
    GiveUp {
        since: Millis,
        problem: Arc<str>,
        quiet: bool,
    },
    /// A quiet dead letter is now its sender's first, and alerts for itself.
    Surface,
    /// A rejected record was looked for, and no block was found to hold it. With `done`, none will be.
    Rechecked {
        done: bool,
    },
    Spend(Spent, Option<Replacement>),
    /// Another block is canonical at this one's height, or this one does not hold what it was said to.
    Unspend(BlockId),
    /// Providers agree that this block is final, and that it used the nonce in this way.
    Settle {
        spent: Spent,
        /// Of the transaction itself, or of its fee bump.
        reverted: Option<bool>,
        replacement: Option<Replacement>,
    },
    Replay,
    /// A replay of all a sender's dead letters. It names none of them, so it keeps the order in which they were asked for.
    ReplayInOrder,
    Discard,
    /// Adds what store format 1 did not keep in the record.
    Upgrade {
        key: Option<B256>,
        signed: Box<Signed>,
    },
    /// Only the history grows.
    Note,
}

/// A record after a change was offered to it.
#[derive(Clone, Debug)]
pub struct Updated {
    pub record: Record,
    pub applied: bool,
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
    let cause_before = record.diagnosis.as_ref().map(|diagnosis| diagnosis.cause);
    let applied = transition(&mut record, change, rules, now);
    if !applied && matches!(change, Change::Open(_)) {
        // The attempt that the last note announces will not be made.
        notes.pop();
    }
    // A finished record is kept for `retention` from this time, which upkeep must not move.
    if applied && !matches!(change, Change::Rechecked { .. } | Change::Upgrade { .. } | Change::Examined(_)) {
        record.updated_at = now;
    }
    if record.status != before {
        notes.push(Entry { detail: reason(change), ..history::new_status(record.status, now) });
    } else if applied && matches!(change, Change::Discard) {
        notes.push(history::note("an operator has dealt with its displacement", now));
    }
    if let Some(diagnosis) = record.diagnosis.as_ref().filter(|diagnosis| Some(diagnosis.cause) != cause_before) {
        notes.push(Entry { detail: Some(diagnosis.explanation.as_str().into()), ..history::note("it is stuck", now) });
    }
    if applied || !notes.is_empty() {
        book.put(record, notes);
    }
    Some(Updated { record: book.get(hash)?.clone(), applied })
}

/// Why a change gave the record its status, for the history.
fn reason(change: &Change) -> Option<Arc<str>> {
    Some(match change {
        Change::GiveUp { problem, .. } => problem.clone(),
        Change::Spend(spent, _) => format!("in block {}", spent.block.number).into(),
        Change::Unspend(block) => format!("block {} was reorganised away", block.number).into(),
        Change::Settle { spent, .. } => format!("block {} is final", spent.block.number).into(),
        Change::Replay | Change::ReplayInOrder | Change::Discard => "by an operator".into(),
        _ => return None,
    })
}

fn transition(record: &mut Record, change: &Change, rules: &Rules, now: Millis) -> bool {
    let sendable = record.status.is_live() && record.spent.is_none();
    let token = record.claim.map(|claim| claim.token);
    let unclaimed = record.is_waiting() && token.is_none();
    let rejected = record.status == Status::Rejected;
    match change {
        // The reply to an attempt belongs in the history even if the transaction is final by now.
        Change::Close { actor, provider, outcome } => close(record, *actor, provider, outcome, rules, now),
        Change::Spend(spent, _) if rejected => return spend(record, *spent, None, now),
        Change::Rechecked { done } if rejected => {
            let age = now.saturating_sub(record.updated_at);
            record.recheck_at = (!done).then_some(now + age.max(FIRST_WAIT));
        }
        Change::Discard if record.displaced => record.displaced = false,
        _ if record.status.is_final() => return false,
        Change::Open(Actor::Watcher) if sendable && record.promised => {}
        Change::Open(Actor::Submission(own)) if sendable && token == Some(*own) => {
            if let Some(claim) = &mut record.claim {
                claim.open += 1;
                claim.renewed_at = now;
            }
            look_again(record, CLAIM, now);
        }
        Change::Found { provider, mined } => {
            hold(record, provider, rules, now);
            if *mined {
                look_again(record, 0, now);
            }
        }
        Change::Promise if !record.promised => record.promised = true,
        Change::Stop { token: own, refusal, keep } if token == Some(*own) => {
            record.refusal = refusal.clone();
            stop(record, *keep, rules, now);
        }
        Change::Adopt if token.is_some() && !rules.is_claimed(record, now) => {
            record.claim = None;
            record.promised = true;
            look_again(record, 0, now);
        }
        Change::Reviewed(review) if unclaimed => waiting::reviewed(record, review, rules, now),
        Change::Examined(diagnosis) if record.is_queued() => {
            let further_wait = if record.status.is_live() { 0 } else { rules.wait_given_up(record, now) };
            record.examined_at = Some(now + further_wait);
            record.diagnosis = diagnosis.clone();
        }
        Change::GiveUp { since, problem, quiet } if sendable && unclaimed && record.since == *since => {
            record.problem = Some(problem.clone());
            record.quiet = *quiet;
            give_up(record, Status::DeadLetter, rules, now);
        }
        Change::Surface if record.status == Status::DeadLetter && record.quiet => record.quiet = false,
        Change::Spend(spent, replacement) => return spend(record, *spent, *replacement, now),
        Change::Unspend(orphaned) if record.spent.is_some_and(|spent| spent.block == *orphaned) => unspend(record, now),
        Change::Settle { spent, reverted, replacement } if record.spent == Some(*spent) => {
            settle(record, *spent, *reverted, *replacement);
        }
        Change::Replay if waits_to_be_asked(record) && has_bytes(record) => restart(record, now),
        Change::ReplayInOrder if record.status == Status::DeadLetter && unclaimed && has_bytes(record) => {
            let restarted_at = record.restarted_at;
            restart(record, now);
            record.restarted_at = restarted_at;
        }
        Change::Discard if record.status != Status::Discarded => {
            record.claim = None;
            record.promised = true;
            record.diagnosis = None;
            give_up(record, Status::Discarded, rules, now);
        }
        Change::Upgrade { key, signed } => {
            record.key = record.key.or(*key);
            describe(record, signed);
        }
        _ => return false,
    }
    true
}

/// Whether it is sent again only if a caller or an operator asks: it was given up, or a private relay has taken it.
pub fn waits_to_be_asked(record: &Record) -> bool {
    let with_relay = record.private && record.status == Status::Pending && record.claim.is_none();
    record.spent.is_none() && (record.status.is_given_up() || with_relay)
}

/// A refusal drops the bytes, and only a caller can bring them back.
pub fn has_bytes(record: &Record) -> bool {
    !record.status.is_final() && record.mined_late != Some(Status::Rejected)
}

/// Gives a record a fresh try, with all its resends and all its time.
pub fn restart(record: &mut Record, now: Millis) {
    record.status = Status::Submitting;
    record.holder = None;
    record.refusal = None;
    record.problem = None;
    record.mined_late = None;
    record.quiet = false;
    record.rounds = 0;
    record.resends = 0;
    record.repeats = 0;
    record.unanswered = 0;
    record.diagnosis = None;
    record.examined_at = Some(now);
    record.restarted_at = Some(now);
    record.since = now;
    record.due_at = now;
}

/// Adds what an earlier release could not read from the bytes.
pub fn describe(record: &mut Record, signed: &Signed) {
    record.payment = record.payment.or(signed.payment);
    record.alias = record.alias.or(signed.alias);
    record.details = record.details.or(signed.details);
}

fn close(record: &mut Record, actor: Actor, provider: &Arc<str>, outcome: &Outcome, rules: &Rules, now: Millis) {
    if let Some(claim) = record.claim.as_mut().filter(|claim| actor == Actor::Submission(claim.token)) {
        claim.open = claim.open.saturating_sub(1);
    }
    if let Outcome::Accepted(named) = outcome {
        learn_alias(record, *named);
        hold(record, provider, rules, now);
    } else if outcome.may_be_pooled() {
        record.promised = true;
    } else if actor == Actor::Watcher {
        record.refusal = outcome.refusal().cloned().or(record.refusal.take());
    } else if !record.promised && !matches!(outcome, Outcome::NotSent(_)) {
        record.recheck_at = Some(now + FIRST_WAIT);
    }
}

/// A type that is not decoded here may be named by something other than the hash of its bytes.
fn learn_alias(record: &mut Record, named: Option<B256>) {
    if record.payment.is_none() && record.origin.is_none() && record.alias.is_none() {
        record.alias = named.filter(|named| *named != record.hash);
    }
}

fn hold(record: &mut Record, provider: &Arc<str>, rules: &Rules, now: Millis) {
    record.promised = true;
    record.claim = None;
    record.holder.get_or_insert_with(|| provider.clone());
    if record.status == Status::Submitting {
        record.status = Status::Pending;
        look_again(record, rules.resend_after.min(rules.dead_letter_after), now);
    }
}

fn stop(record: &mut Record, keep: bool, rules: &Rules, now: Millis) {
    let has_open_attempt = record.claim.take().is_some_and(|claim| claim.open > 0);
    if record.promised || has_open_attempt || keep {
        record.promised = true;
        look_again(record, rules.backoff(record), now);
    } else {
        record.status = Status::Rejected;
    }
}

fn give_up(record: &mut Record, status: Status, rules: &Rules, now: Millis) {
    record.status = status;
    record.since = now;
    record.due_at = now + rules.wait_given_up(record, now);
}

fn spend(record: &mut Record, spent: Spent, replacement: Option<Replacement>, now: Millis) -> bool {
    match spent.by {
        Spender::Itself { .. } => {
            if record.mined_in() == Some(spent.block) {
                return false;
            }
            if !record.status.is_live() {
                record.mined_late.get_or_insert(record.status);
            }
            record.status = Status::Included;
            record.promised = true;
        }
        // A running submission may yet be refused, which tells its caller more than `replaced` would.
        Spender::Rival(_) if record.spent.is_some() || !record.promised => return false,
        Spender::Rival(_) => {}
    }
    record.spent = Some(spent);
    record.replacement = replacement;
    record.diagnosis = None;
    record.claim = None;
    record.since = now;
    true
}

fn unspend(record: &mut Record, now: Millis) {
    if record.status == Status::Included && has_bytes(record) {
        record.status = record.mined_late.take().unwrap_or(Status::Pending);
    } else if record.status == Status::Included {
        // Pools take a reorganised transaction back, so it cannot be `rejected` again.
        record.status = Status::DeadLetter;
        record.problem = Some("it was mined although it had been refused, and that block was reorganised away".into());
    }
    record.spent = None;
    record.replacement = None;
    record.examined_at = Some(now);
    record.rounds = 0;
    record.since = now;
    record.due_at = now;
}

fn settle(record: &mut Record, spent: Spent, reverted: Option<bool>, replacement: Option<Replacement>) {
    if let Spender::Itself { index, .. } = spent.by {
        record.spent = Some(Spent { by: Spender::Itself { index, reverted }, ..spent });
        record.status = Status::Confirmed;
        return;
    }
    record.displaced = keys::is_displaced(record, replacement);
    record.replacement = match replacement {
        Some(Replacement::SamePayment { .. }) => Some(Replacement::SamePayment { reverted }),
        other => other,
    };
    record.status = Status::Replaced;
}
