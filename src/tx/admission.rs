//! What to do with a send, given what is stored. Pure; the store runs it inside one write.
//!
//! Bytes that may have reached a pool are never refused here, whatever the key or the caps say (W3).

use std::sync::Arc;

use alloy::primitives::B256;

use super::{
    decode::Signed,
    history,
    keys::{self, KeyState},
    ladder::{self, BadLadder, Climb},
    lifecycle::{self, Change},
    rules::{CLAIM, Rules},
};
use crate::store::transactions::{Book, Claim, Entry, Millis, Owner, Record, Rung, Status};

/// Room past the caps for a transaction that may unblock its sender: a fee bump, or one that fills a gap.
const HEADROOM: u64 = 64;

const CLIMBED: &str = "sent as the next rung of its fee ladder";

/// One caller's send.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub signed: Signed,
    /// The idempotency key, already scoped to its caller.
    pub key: Option<B256>,
    pub key_text: Option<Arc<str>>,
    /// Why the key cannot be honoured. Bytes that are stored already get their hash all the same.
    pub misused_key: Option<KeyMisuse>,
    /// The name of the caller's client key, and that key's cap on live transactions.
    pub client: Option<Arc<str>>,
    pub max_live: Option<u64>,
    /// If it is a ladder's first rung, the others. A bad ladder is treated as a misused key is.
    pub rungs: Option<Result<Vec<Signed>, BadLadder>>,
    /// Set if it is a higher rung, which the watcher sends.
    pub climb: Option<Climb>,
    /// Names this submission in its claim.
    pub token: u64,
    pub arrived_at: Millis,
}

impl Request {
    /// Each cap that holds for it, with whose transactions it counts.
    pub fn caps(&self, rules: &Rules) -> impl Iterator<Item = (Owner, u64)> {
        let of_sender = self.signed.origin.map(|origin| (Owner::Sender(origin.from), rules.max_live_per_sender));
        let of_client = self.client.as_deref().zip(self.max_live).map(|(name, cap)| (Owner::client(name), cap));
        [of_sender, of_client, Some((Owner::Chain, rules.max_live))].into_iter().flatten()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyMisuse {
    /// The request holds several payments.
    SeveralPayments,
    /// It came with a WebSocket's handshake, and so would cover every send on the socket.
    OnSocket,
}

/// A request, and where it is to go.
#[derive(Clone, Debug)]
pub struct RoutedRequest {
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
    /// Its caller has been told to send it again, and may since have been refused, or its ladder has ended.
    /// Nothing is stored.
    Late,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    Key(KeyState),
    MisusedKey(KeyMisuse),
    Ladder(BadLadder),
    TooManyLive { owner: Owner, limit: u64 },
}

pub fn admit(book: &mut Book, routed: &RoutedRequest, rules: &Rules, now: Millis) -> Admission {
    let request = &routed.request;
    if now.abs_diff(request.arrived_at) >= rules.send_timeout {
        return Admission::Late;
    }
    let stored = book.get(request.signed.hash).cloned();
    if request.climb.is_some_and(|climb| !may_climb(book, climb, request.signed.hash, now)) {
        return Admission::Late;
    }
    if let Some(denial) = key_denial(book, request) {
        if let Some(record) = stored.filter(|record| record.status != Status::Rejected) {
            return Admission::Known(record);
        }
        promise_named(book, denial, rules, now);
        drop_rung(book, request.signed.hash);
        return Admission::Denied(denial);
    }
    let admission = match stored {
        Some(record) if record.status != Status::Rejected => repeat(book, record, routed, rules, now),
        // It overlapped the submission that was refused. A fresh try would go behind that caller's back.
        Some(rejected) if overlaps(&rejected, request, now) => Admission::Known(rejected),
        rejected => match (over_cap(book, request, rules), rejected) {
            (Some(denial), _) => {
                drop_rung(book, request.signed.hash);
                return Admission::Denied(denial);
            }
            (None, Some(rejected)) => {
                let record = Record {
                    key: request.key.or(rejected.key),
                    key_text: request.key_text.clone().or(rejected.key_text),
                    client: request.client.clone(),
                    // A refusal ended the ladder that it had.
                    ladder: request.climb.map(|climb| climb.first),
                    rungs: Vec::new(),
                    ..rejected
                };
                again(book, record, routed, now)
            }
            (None, None) => new(book, routed, now),
        },
    };
    if let Some(key) = request.key {
        book.bind_key(key, request.signed.hash);
    }
    if let Some(Ok(rungs)) = &request.rungs {
        store_ladder(book, request, rungs);
    }
    admission
}

fn may_climb(book: &Book, climb: Climb, rung: B256, now: Millis) -> bool {
    let Some(first) = book.get(climb.first) else { return false };
    let is_sibling = |other: &&Record| other.lane() == first.lane() && other.nonce() == first.nonce();
    let siblings = book.records().filter(is_sibling).filter(|other| !other.status.is_final());
    first.has_rung(rung) && ladder::is_open(first, siblings, now) && book.get(rung).is_none_or(ladder::may_be_retried)
}

/// Bytes that a caller is refused must not be sent later as a rung (W3).
fn drop_rung(book: &mut Book, rung: B256) {
    let ladders: Vec<_> = book.records().filter(|first| first.has_rung(rung)).cloned().collect();
    for mut first in ladders {
        first.rungs.retain(|other| other.hash != rung);
        book.put(first, Vec::new());
    }
}

/// The first rung may have come before, alone or with other rungs. Only its own client can change those.
fn store_ladder(book: &mut Book, request: &Request, higher: &[Signed]) {
    let Some(first) = book.get(request.signed.hash) else { return };
    let rungs: Vec<_> = higher.iter().filter_map(|rung| Some(Rung { hash: rung.hash, fees: rung.fees()? })).collect();
    if first.status.is_final() || first.rungs == rungs || (first.client != request.client && !first.rungs.is_empty()) {
        return;
    }
    let hash = first.hash;
    book.put(Record { ladder: Some(hash), rungs, ..first.clone() }, Vec::new());
    for rung in higher {
        book.put_rung(hash, rung.hash, rung.raw.clone());
    }
}

fn key_denial(book: &Book, request: &Request) -> Option<Denial> {
    if let Some(Err(flaw)) = request.rungs {
        return Some(Denial::Ladder(flaw));
    }
    if let Some(misuse) = request.misused_key {
        return Some(Denial::MisusedKey(misuse));
    }
    let key = request.key?;
    // Two equal payments that are signed with one nonce are the same bytes, and pay only one of the two keys.
    let pays_it = |record: &&Record| !keys::pays_another_key(record, key, request.client.as_deref());
    let records: Vec<_> = book.keyed(key).filter(pays_it).collect();
    let signed = &request.signed;
    // The same bytes, or a fee bump: at most one of the two can be mined.
    let competes = |record: &&Record| {
        let is_sibling = record.origin.zip(signed.origin).is_some_and(|(a, b)| a.is_sibling_of(&b));
        record.status != Status::Rejected && (record.chain_hash() == signed.chain_hash() || is_sibling)
    };
    if records.iter().any(competes) { None } else { keys::state(&records).map(Denial::Key) }
}

/// A denial hands out a hash, which must then be followed like any other that a caller holds.
fn promise_named(book: &mut Book, denial: Denial, rules: &Rules, now: Millis) {
    let Denial::Key(KeyState::Used { hash: named, .. }) = denial else { return };
    let stored = book.records().find(|record| record.chain_hash() == named).map(|record| record.hash);
    if let Some(hash) = stored {
        lifecycle::update(book, hash, &Change::Promise, Vec::new(), rules, now);
    }
}

/// Whether the record changed while the request was on its way. A time still to come is from a clock that went back.
fn overlaps(record: &Record, request: &Request, now: Millis) -> bool {
    record.updated_at > request.arrived_at && record.updated_at <= now + CLAIM
}

/// Bytes that are stored and were not refused.
fn repeat(book: &mut Book, mut record: Record, routed: &RoutedRequest, rules: &Rules, now: Millis) -> Admission {
    let request = &routed.request;
    // A record of store format 1 may have a key that it does not name. It names no payment either.
    let is_keyless = record.key.is_none() && record.payment.is_some();
    let gains_key = is_keyless && request.key.is_some() && record.client == request.client;
    if gains_key {
        record.key = request.key;
        record.key_text = request.key_text.clone();
    }
    let abandoned = record.claim.is_some() && !rules.is_claimed(&record, now);
    let is_duplicate = record.status.is_live() && overlaps(&record, request, now);
    // Past a cap, what was given up gets its hash and stays as it is. Else a stranger could revive any number at once.
    let has_room = record.status.is_live() || over_cap(book, request, rules).is_none();
    if abandoned || (lifecycle::waits_to_be_asked(&record) && !is_duplicate && has_room) {
        record.promised = true;
        if !record.status.is_live() {
            record.client = request.client.clone();
        }
        return again(book, record, routed, now);
    }
    if gains_key {
        book.put(record.clone(), Vec::new());
    }
    Admission::Known(record)
}

fn over_cap(book: &Book, request: &Request, rules: &Rules) -> Option<Denial> {
    let past = |headroom: u64| {
        let full = request.caps(rules).find(|(owner, limit)| book.live(*owner) >= limit.saturating_add(headroom));
        full.map(|(owner, limit)| Denial::TooManyLive { owner, limit })
    };
    // The caps were checked when the ladder came with its first rung, so a higher rung is not held to them.
    if request.climb.is_some() {
        return None;
    }
    let denial = past(0)?;
    let unblocks = request.signed.origin.is_some_and(|origin| book.lowest_waiting(origin.from) >= Some(origin.nonce));
    if unblocks { past(HEADROOM) } else { Some(denial) }
}

fn again(book: &mut Book, mut record: Record, routed: &RoutedRequest, now: Millis) -> Admission {
    let mut notes =
        vec![history::note(if routed.request.climb.is_some() { CLIMBED } else { "sent again by a caller" }, now)];
    if record.status != Status::Submitting {
        notes.push(history::new_status(Status::Submitting, now));
    }
    lifecycle::restart(&mut record, now);
    lifecycle::describe(&mut record, &routed.request.signed);
    record.private |= routed.private;
    record.claim = Some(Claim { token: routed.request.token, renewed_at: now, open: 0 });
    record.due_at = now + CLAIM;
    record.updated_at = now;
    Admission::Again(store(book, record, notes, routed))
}

fn new(book: &mut Book, routed: &RoutedRequest, now: Millis) -> Admission {
    let Request { signed, key, key_text, client, token, rungs, climb, .. } = &routed.request;
    let record = Record {
        hash: signed.hash,
        alias: signed.alias,
        origin: signed.origin,
        payment: signed.payment,
        details: signed.details,
        key: *key,
        key_text: key_text.clone(),
        ladder: climb.map(|climb| climb.first).or(rungs.as_ref().map(|_| signed.hash)),
        client: client.clone(),
        private: routed.private,
        status: Status::Submitting,
        claim: Some(Claim { token: *token, renewed_at: now, open: routed.first.len() }),
        since: now,
        due_at: now + CLAIM,
        created_at: now,
        updated_at: now,
        ..Record::default()
    };
    let mut notes = vec![history::new_status(Status::Submitting, now)];
    if climb.is_some() {
        notes.push(history::note(CLIMBED, now));
    }
    notes.extend(routed.first.iter().map(|provider| history::send(provider, "first attempt", now)));
    Admission::New(store(book, record, notes, routed))
}

fn store(book: &mut Book, record: Record, notes: Vec<Entry>, routed: &RoutedRequest) -> Record {
    book.put(record.clone(), notes);
    book.put_bytes(record.hash, routed.request.signed.raw.clone());
    record
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use alloy::primitives::Address;

    use super::*;
    use crate::store::transactions::Origin;

    #[test]
    fn bytes_that_were_given_up_are_revived_only_within_their_clients_cap() {
        let (mut book, rules) = (Book::default(), Rules::new(&Default::default(), Duration::from_secs(8), 0));
        let send = |book: &mut Book, nonce: u8| {
            let origin = Origin { from: Address::ZERO, nonce: nonce.into(), max_fee: 1, tip: 1 };
            let signed = Signed { hash: B256::with_last_byte(nonce), origin: Some(origin), ..Signed::default() };
            let request = Request { signed, client: Some("dapp".into()), max_live: Some(1), ..Request::default() };
            admit(book, &RoutedRequest { request, private: false, first: Vec::new() }, &rules, 0)
        };
        for nonce in [5, 6] {
            assert!(matches!(send(&mut book, nonce), Admission::New(_)));
            lifecycle::update(&mut book, B256::with_last_byte(nonce), &Change::Discard, Vec::new(), &rules, 0);
        }
        assert!(matches!(send(&mut book, 5), Admission::Again(_)));
        assert!(matches!(send(&mut book, 6), Admission::Known(_)));
        assert_eq!(book.live(Owner::client("dapp")), 1);
    }
}
