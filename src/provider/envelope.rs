//! Matches the members of a provider's reply to the calls that were sent. A result is taken only under its call's id.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::jsonrpc::{Json, Payload, present};

#[derive(Deserialize)]
struct Member<'a> {
    #[serde(default, borrow)]
    id: Option<&'a RawValue>,
    #[serde(default, borrow, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    #[serde(default, borrow)]
    error: Option<&'a RawValue>,
    /// Infura has answered a batch with bare errors, outside any envelope.
    #[serde(default, borrow)]
    code: Option<&'a RawValue>,
}

pub struct Opened {
    own: Vec<Option<Payload>>,
    /// An error with no id, which is about the whole request.
    common: Option<Payload>,
}

impl Opened {
    /// What the reply says under the id of the call at `index`.
    pub fn own(&self, index: usize) -> Option<&Payload> {
        self.own.get(index)?.as_ref()
    }

    pub fn payload(&self, index: usize) -> Option<&Payload> {
        self.own(index).or(self.common.as_ref())
    }
}

/// Opens the reply to `calls` calls, whose ids count up from `first_id`.
pub fn open(body: &Bytes, first_id: u64, calls: usize) -> Opened {
    let mut opened = Opened { own: vec![None; calls], common: None };
    let text = str::from_utf8(body).unwrap_or_default().trim_ascii();
    let mut take = |text: &str| {
        let Some(member) = serde_json::from_str::<Member>(text).ok().filter(|_| text.starts_with('{')) else {
            return;
        };
        let payload = match (member.error, member.result, member.code) {
            (Some(error), ..) if error.get().starts_with('{') => Payload::Error(Json::within(body, error)),
            (None, Some(result), _) => Payload::Result(Json::within(body, result)),
            (None, None, Some(_)) => Payload::Error(Json::assembled(body.slice_ref(text.as_bytes()))),
            _ => return,
        };
        let Some(id) = member.id else {
            return opened.common = opened.common.take().or(Some(payload).filter(|payload| payload.result().is_none()));
        };
        let index = id.get().trim_matches('"').parse::<usize>().ok().and_then(|id| id.checked_sub(first_id as usize));
        if let Some(slot) = index.and_then(|index| opened.own.get_mut(index)) {
            slot.get_or_insert(payload);
        }
    };
    if text.starts_with('[') {
        serde_json::from_str::<Vec<&RawValue>>(text).into_iter().flatten().for_each(|member| take(member.get()));
    } else {
        take(text);
    }
    opened
}
