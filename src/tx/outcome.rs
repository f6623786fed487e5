//! How an attempt to send ended. Pure. Whatever is not clearly a hash or clearly a refusal is unknown (W3).

use std::sync::Arc;

use alloy::primitives::B256;
use serde_json::json;

use super::decode::Flaw;
use crate::{
    jsonrpc::{Payload, code},
    provider::{Attempt, Verdict},
    store::transactions::Refusal,
    text::shorten,
};

/// The longest error that is kept as written. A record is rewritten whole at every change.
const LONGEST_ERROR: usize = 16 * 1024;

/// How a lookup by hash ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Pooled,
    Mined,
    Missing,
    /// The provider takes transactions but has no lookup, like a bare sequencer.
    Unsupported,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the hash that the provider gave it, if it gave one.
    Accepted(Option<B256>),
    /// No provider would take it.
    Invalid(Refusal),
    /// Its nonce is spent, perhaps by this very transaction.
    NonceLow(Refusal),
    NonceHigh(Refusal),
    /// This provider will not take it; another may.
    Declined(Refusal),
    /// The provider did not judge it: it is throttling, say, or rejects its key.
    TurnedAway(Arc<str>),
    /// No byte of it reached the provider.
    NotSent(Arc<str>),
    /// The provider answered with an error that no rule knows. It may be in a pool.
    Unrecognised(Refusal),
    /// The provider failed. It may be in a pool.
    Unknown(Arc<str>),
}

impl Outcome {
    pub fn of(provider: &Arc<str>, Attempt { verdict, payload, sent, cause, .. }: Attempt) -> Self {
        let error = match &payload {
            Some(Payload::Error(error)) => Some(String::from_utf8_lossy(error.as_bytes())),
            _ => None,
        };
        let refusal = error
            .as_deref()
            .map(|error| Refusal { provider: provider.clone(), error: shorten(error, LONGEST_ERROR).into() });
        let cause = cause.or(error.map(Into::into)).unwrap_or_else(|| "no usable reply".into());
        if !sent {
            return Self::NotSent(cause);
        }
        match (verdict, refusal) {
            (Verdict::Answer, None) => match payload.and_then(|payload| payload.value()) {
                Some(hash) => Self::Accepted(Some(hash)),
                None => Self::Unknown("its result is not a hash".into()),
            },
            (Verdict::TxKnown, _) => Self::Accepted(None),
            (Verdict::TxInvalid, Some(refusal)) => Self::Invalid(refusal),
            (Verdict::TxNonceLow, Some(refusal)) => Self::NonceLow(refusal),
            (Verdict::TxNonceHigh, Some(refusal)) => Self::NonceHigh(refusal),
            (Verdict::TxDeclined | Verdict::TooLarge(_), Some(refusal)) => Self::Declined(refusal),
            // These say nothing about the transaction, so they are not what its caller should hear.
            (Verdict::Throttled { .. } | Verdict::Quota { .. } | Verdict::Unauthorized | Verdict::TooLarge(_), _)
            | (Verdict::Behind | Verdict::Unsupported, _) => Self::TurnedAway(cause),
            (Verdict::Answer | Verdict::Unknown | Verdict::Pruned, Some(refusal)) => Self::Unrecognised(refusal),
            (Verdict::Fault, _) | (Verdict::Unknown | Verdict::Pruned, None) => Self::Unknown(cause),
            // The words of a refusal, in a body that is no JSON-RPC error, may be a proxy's.
            (Verdict::TxInvalid | Verdict::TxNonceLow | Verdict::TxNonceHigh | Verdict::TxDeclined, None) => {
                Self::Unknown(cause)
            }
        }
    }

    /// Settles an open outcome by what the bytes themselves show.
    pub fn given(self, flaw: Option<Flaw>, provider: &Arc<str>) -> Self {
        match (self, flaw) {
            (Self::Unrecognised(refusal), Some(_)) => Self::Invalid(refusal),
            (Self::Unknown(_), Some(Flaw::TipAboveFeeCap)) => {
                let error = json!({"code": code::SERVER, "message": "the transaction's tip is above its fee cap"});
                Self::Invalid(Refusal { provider: provider.clone(), error: error.to_string().into() })
            }
            (outcome, _) => outcome,
        }
    }

    pub fn may_be_pooled(&self) -> bool {
        matches!(self, Self::Accepted(_) | Self::Unrecognised(_) | Self::Unknown(_))
    }

    /// The provider's reason for not taking it.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Invalid(refusal) | Self::NonceLow(refusal) | Self::NonceHigh(refusal) | Self::Declined(refusal) => {
                Some(refusal)
            }
            Self::Accepted(_) | Self::TurnedAway(_) | Self::NotSent(_) | Self::Unrecognised(_) | Self::Unknown(_) => {
                None
            }
        }
    }
}
