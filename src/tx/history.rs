//! The lines of a transaction's history: who was asked what, and why.

use std::sync::Arc;

use super::outcome::{Lookup, Outcome};
use crate::{
    store::transactions::{Entry, Millis, Status},
    text::shorten,
};

/// The most bytes of a provider's words that one line keeps.
const DETAIL: usize = 300;

fn entry(at: Millis, event: &'static str, provider: Option<&Arc<str>>, what: &'static str) -> Entry {
    Entry { at, event: event.into(), provider: provider.cloned(), what: what.into(), detail: None }
}

pub fn note(what: &'static str, at: Millis) -> Entry {
    entry(at, "note", None, what)
}

pub fn send(provider: &Arc<str>, why: &'static str, at: Millis) -> Entry {
    entry(at, "send", Some(provider), why)
}

pub fn reply(provider: &Arc<str>, outcome: &Outcome, at: Millis) -> Entry {
    let (what, detail) = match outcome {
        Outcome::Accepted(_) => ("accepted", None),
        Outcome::Invalid(refusal) => ("invalid", Some(&refusal.error)),
        Outcome::NonceLow(refusal) => ("nonce too low", Some(&refusal.error)),
        Outcome::NonceHigh(refusal) | Outcome::Declined(refusal) => ("declined", Some(&refusal.error)),
        Outcome::TurnedAway(cause) | Outcome::NotSent(cause) => ("not taken", Some(cause)),
        Outcome::Unrecognised(refusal) => ("outcome unknown", Some(&refusal.error)),
        Outcome::Unknown(cause) => ("outcome unknown", Some(cause)),
    };
    Entry { detail: detail.map(|detail| shorten(detail, DETAIL).into()), ..entry(at, "reply", Some(provider), what) }
}

pub fn lookup(provider: &Arc<str>, lookup: Lookup, at: Millis) -> Entry {
    let what = match lookup {
        Lookup::Pooled => "found in the pool",
        Lookup::Mined => "found in a block",
        Lookup::Missing => "not found",
        Lookup::Unsupported => "not supported",
        Lookup::Failed => "no answer",
    };
    entry(at, "lookup", Some(provider), what)
}

pub fn new_status(status: Status, at: Millis) -> Entry {
    entry(at, "status", None, status.as_str())
}
