//! What a call gets back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Json, Reason, code};
use crate::buffers::Chunk;

/// A reply's `result` or `error` member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    Result(Json),
    Error(Json),
}

impl Payload {
    pub fn of(result: &(impl Serialize + ?Sized)) -> Self {
        Self::Result(Json::of(result))
    }

    pub fn error(code: i64, message: impl AsRef<str>) -> Self {
        Self::Error(Json::of(&json!({"code": code, "message": message.as_ref()})))
    }

    pub fn error_with(code: i64, message: impl AsRef<str>, data: &(impl Serialize + ?Sized)) -> Self {
        Self::Error(Json::of(&json!({"code": code, "message": message.as_ref(), "data": data})))
    }

    /// The refusal of something past the limit that the config key `limit` sets.
    pub fn past_limit(limit: Reason, message: impl AsRef<str>) -> Self {
        Self::error_with(code::LIMIT, format!("{} ({limit})", message.as_ref()), &json!({"reason": limit}))
    }

    pub fn result(&self) -> Option<&Json> {
        match self {
            Self::Result(result) => Some(result),
            Self::Error(_) => None,
        }
    }

    /// The result, if there is one and it is a `T`.
    pub fn value<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        self.result()?.parse().ok()
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub payload: Payload,
    /// Who answered; `None` for the gateway itself.
    pub provider: Option<Arc<str>>,
    /// No provider could answer, which HTTP reports as 503.
    pub unavailable: bool,
    /// The provider lacked a block that had already been shown.
    pub stale: bool,
    /// The highest mined block that the result names, if it was believed.
    pub block: Option<u64>,
    /// Who was skipped or tried, and why, if the caller asked.
    pub route: Option<Arc<String>>,
    /// Set if agreement was asked for and reached.
    pub agreed: Option<Arc<Agreed>>,
    pub soundness: Soundness,
    /// The result, if it is large and waits for the rest of its batch. `payload` is then a null in its place.
    pub parked: Option<Box<Chunk>>,
}

/// The providers that gave an answer, and those that gave another.
#[derive(Debug)]
pub struct Agreed {
    pub providers: Vec<Arc<str>>,
    /// How many of them are independent.
    pub count: usize,
    pub outvoted: Vec<Arc<str>>,
}

/// What is to be said against a result, for the parts of the gateway that weigh it further.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Soundness {
    #[default]
    Sound,
    /// It was put together from several providers' answers, so it is no one provider's word.
    Mixed,
    /// It fails a proof that is not known to hold on the chain.
    Unproved,
    /// It fails a proof that is known to hold on the chain. The text says which.
    Refuted(Arc<String>),
    Flawed(Arc<String>),
}

impl Reply {
    pub fn local(payload: Payload) -> Self {
        Self {
            payload,
            provider: None,
            unavailable: false,
            stale: false,
            block: None,
            route: None,
            agreed: None,
            soundness: Soundness::Sound,
            parked: None,
        }
    }

    pub fn from_provider(provider: Arc<str>, payload: Payload) -> Self {
        Self { provider: Some(provider), ..Self::local(payload) }
    }

    /// `message` must hold none of a provider's wording: clients match on phrases.
    pub fn unavailable(reason: Reason, message: impl AsRef<str>) -> Self {
        let payload = Payload::error_with(code::UNAVAILABLE, message, &json!({"reason": reason}));
        Self { unavailable: true, ..Self::local(payload) }
    }
}
