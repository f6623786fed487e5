//! What to do with a send, given what is stored. Pure; the store runs it inside one write.
//!
//! Bytes that may have reached a pool are never refused here, whatever the key or the caps say (W3).

use std::sync::Arc;

use alloy::primitives::{B256, Bytes};

use super::{
    history,
    lifecycle::{self, CLAIM, Change, Rules},
};
use crate::store::transactions::{Book, Claim, Entry, Millis, Origin, Record, Status};

/// Room past the caps for a transaction that may unblock its sender: a fee bump, or one that fills a gap.
const HEADROOM: u64 = 64;

#[derive(Clone, Debug)]
pub struct Signed {
    pub hash: B256,
    pub origin: Option<Origin>,
    pub raw: Bytes,
}

/// One caller's send.
#[derive(Clone, Debug)]
pub struct Request {
    pub signed: Signed,
    /// The idempotency key, already scoped to its caller.
    pub key: Option<B256>,
    /// Names this submission in its claim.
    pub token: u64,
    pub arrived_at: Millis,
}

/// A request, and where it is to go.
#[derive(Clone, Debug)]
pub struct Application {
    pub request: Request,
    pub private: bool,
    /// Where the first attempt goes, so that one write stores it with the transaction.
    pub first: Vec<Arc<str>>,
}

#[derive(Clone, Debug)]
pub enum Admission {
    /// Stored, with its first attempt open.
    New(Record),
    /// Stored before, and now claimed for another try, which starts with a lookup.
    Again(Record),
    /// Stored before, and in other hands or done with.
    Known(Record),
    Denied(Denial),
    /// Its caller has been told to send it again, and may since have been refused, so nothing is stored.
    Late,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    KeyUsed { first: B256 },
    TooManyLive { limit: u64 },
    TooManyFromSender { limit: u64 },
}

pub fn admit(book: &mut Book, application: &Application, rules: &Rules, now: Millis) -> Admission {
    let Request { signed, key, arrived_at, .. } = &application.request;
    if now >= arrived_at + rules.send_timeout {
        return Admission::Late;
    }
    let others = key.iter().flat_map(|key| book.keyed(*key));
    let conflicts = others.filter(|other| other.status != Status::Rejected && !is_same_payment(other, signed));
    let conflict = conflicts.min_by_key(|other| other.created_at).map(|first| (first.hash, first.chain_hash()));

    let admission = match (book.get(signed.hash).cloned(), conflict) {
        (Some(record), Some(_)) if record.status != Status::Rejected => return Admission::Known(record),
        (_, Some((hash, first))) => {
            // The refusal hands out this hash, so it must be followed like any other that a caller holds.
            lifecycle::update(book, hash, &Change::Promise, Vec::new(), rules, now);
            return Admission::Denied(Denial::KeyUsed { first });
        }
        (Some(mut record), None) if record.status != Status::Rejected => {
            let abandoned = record.claim.is_some() && !rules.is_claimed(&record, now);
            if abandoned || (record.status.is_given_up() && record.spent.is_none()) {
                record.promised = true;
                again(book, record, application, now)
            } else {
                Admission::Known(record)
            }
        }
        // It overlapped the submission that was refused. A fresh try would go behind that caller's back.
        (Some(rejected), None) if rejected.updated_at > *arrived_at => Admission::Known(rejected),
        (rejected, None) => match (over_cap(book, signed, rules), rejected) {
            (Some(denial), _) => return Admission::Denied(denial),
            (None, Some(rejected)) => again(book, rejected, application, now),
            (None, None) => new(book, application, now),
        },
    };
    if let Some(key) = key {
        book.bind_key(*key, signed.hash);
    }
    admission
}

/// The same bytes, or a fee bump: at most one of the two can be mined.
fn is_same_payment(record: &Record, signed: &Signed) -> bool {
    record.hash == signed.hash
        || record.origin.zip(signed.origin).is_some_and(|(a, b)| (a.from, a.nonce) == (b.from, b.nonce))
}

fn over_cap(book: &Book, signed: &Signed, rules: &Rules) -> Option<Denial> {
    let of_sender = signed.origin.map_or(0, |origin| book.live(Some(origin.from)));
    let past = |headroom: u64| {
        if of_sender >= rules.max_live_per_sender.saturating_add(headroom) {
            Some(Denial::TooManyFromSender { limit: rules.max_live_per_sender })
        } else if book.live(None) >= rules.max_live.saturating_add(headroom) {
            Some(Denial::TooManyLive { limit: rules.max_live })
        } else {
            None
        }
    };
    let denial = past(0)?;
    let unblocks = signed.origin.is_some_and(|origin| book.lowest_waiting(origin.from) >= Some(origin.nonce));
    if unblocks { past(HEADROOM) } else { Some(denial) }
}

fn again(book: &mut Book, mut record: Record, application: &Application, now: Millis) -> Admission {
    let mut notes = vec![history::note("sent again by a caller", now)];
    if record.status != Status::Submitting {
        notes.push(history::new_status(Status::Submitting, now));
    }
    lifecycle::restart(&mut record, now);
    record.private |= application.private;
    record.claim = Some(Claim { token: application.request.token, renewed_at: now, open: 0 });
    record.due_at = now + CLAIM;
    record.updated_at = now;
    Admission::Again(store(book, record, notes, application))
}

fn new(book: &mut Book, application: &Application, now: Millis) -> Admission {
    let record = Record {
        hash: application.request.signed.hash,
        alias: None,
        origin: application.request.signed.origin,
        private: application.private,
        status: Status::Submitting,
        promised: false,
        claim: Some(Claim { token: application.request.token, renewed_at: now, open: application.first.len() }),
        holder: None,
        refusal: None,
        spent: None,
        mined_late: None,
        problem: None,
        rounds: 0,
        resends: 0,
        since: now,
        due_at: now + CLAIM,
        created_at: now,
        updated_at: now,
        version: 0,
    };
    let mut notes = vec![history::new_status(Status::Submitting, now)];
    notes.extend(application.first.iter().map(|provider| history::send(provider, "first attempt", now)));
    Admission::New(store(book, record, notes, application))
}

fn store(book: &mut Book, record: Record, notes: Vec<Entry>, application: &Application) -> Record {
    book.put(record.clone(), notes);
    book.put_bytes(record.hash, application.request.signed.raw.clone());
    record
}
