//! What a caller sent. Any bytes make a message: what is wrong with them becomes the answer to an item.

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Call, Json, Kind, Method, Payload, Reply, code, json::present};

/// Nodes' parsers give up at about twice this, and fail the rest of the batch when they do.
const MAX_DEPTH: usize = 64;
const MAX_METHOD_LENGTH: usize = 256;

/// A batch past the limit is refused id by id, as clients expect, up to this many times the limit.
const REFUSED_BY_ID: usize = 10;

#[derive(Debug)]
pub struct Message {
    pub batch: bool,
    pub items: Vec<Item>,
}

#[derive(Debug)]
pub struct Item {
    /// `None` for a notification.
    pub id: Option<Json>,
    /// `Err` holds the reply to an item that is answered already.
    pub call: Result<Call, Reply>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(default, borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(default, borrow, deserialize_with = "present")]
    id: Option<&'a RawValue>,
    #[serde(default, borrow)]
    method: Option<&'a RawValue>,
    #[serde(default, borrow)]
    params: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Message {
    pub fn parse(body: Bytes, max_batch: usize) -> Self {
        let lone = |item| Self { batch: false, items: vec![item] };
        let unreadable =
            |why: &dyn fmt::Display| lone(refused(Payload::error(code::PARSE, format!("parse error: {why}"))));
        let text = match str::from_utf8(&body) {
            Ok(text) => text.trim_start_matches('\u{feff}').trim_ascii_start(),
            Err(error) => return unreadable(&error),
        };
        if !text.starts_with('[') {
            return match item(&body, text) {
                Some(item) => lone(item),
                None => serde_json::from_str::<IgnoredAny>(text)
                    .map_or_else(|error| unreadable(&error), |_| lone(malformed())),
            };
        }
        let mut input = serde_json::Deserializer::from_str(text);
        let kept = max_batch.saturating_mul(REFUSED_BY_ID);
        let (members, count) =
            match input.deserialize_seq(Members(kept)).and_then(|members| input.end().map(|()| members)) {
                Ok(members) => members,
                Err(error) => return unreadable(&error),
            };
        if count == 0 {
            return lone(refused(invalid("the batch is empty")));
        }
        let mut items: Vec<_> =
            members.iter().map(|member| item(&body, member.get()).unwrap_or_else(malformed)).collect();
        if count > max_batch {
            let why = format!("a batch of {count} calls is past the limit of {max_batch}");
            let refusal = Payload::past_limit("max_batch", &why);
            if count > kept {
                return lone(refused(refusal));
            }
            // A send may repeat one that is stored, so it must not look refused (W3).
            let unknown =
                Reply::unavailable("outcome_unknown", format!("{why} (max_batch); send the same bytes again"));
            for item in &mut items {
                let is_send = item.call.as_ref().is_ok_and(|call| matches!(call.kind(), Kind::Send | Kind::SendSync));
                item.call = Err(if is_send { unknown.clone() } else { Reply::local(refusal.clone()) });
            }
        }
        Self { batch: true, items }
    }
}

/// `None` unless `text`, a part of `body`, is an object that names no member twice.
fn item(body: &Bytes, text: &str) -> Option<Item> {
    let envelope: Envelope = serde_json::from_str(text).ok().filter(|_| text.starts_with('{'))?;
    if envelope.id.is_some_and(|id| id.get().starts_with(['{', '[', 't', 'f'])) {
        return Some(refused(invalid("`id` must be a string, a number or null")));
    }
    let id = envelope.id.map(|id| Json::within(body, id));
    Some(match call(body, &envelope) {
        Ok(call) => Item { id, call: Ok(call) },
        Err(payload) => Item { id: id.or(Some(Json::NULL)), ..refused(payload) },
    })
}

fn call(body: &Bytes, envelope: &Envelope) -> Result<Call, Payload> {
    if envelope.jsonrpc.is_none_or(|version| version.get() != r#""2.0""#) {
        return Err(invalid(r#"`jsonrpc` must be "2.0""#));
    }
    let method = envelope.method.and_then(|method| serde_json::from_str::<Text>(method.get()).ok());
    let Some(Text(method)) = method.filter(|method| method.0.len() <= MAX_METHOD_LENGTH) else {
        return Err(invalid(&format!("`method` must be a string of at most {MAX_METHOD_LENGTH} bytes")));
    };
    if let Some(params) = envelope.params.map(RawValue::get) {
        if !params.starts_with(['[', '{']) {
            return Err(invalid("`params` must be an array or an object"));
        }
        if is_too_deep(params.as_bytes()) {
            return Err(invalid(&format!("`params` is nested past the limit of {MAX_DEPTH} levels")));
        }
    }
    Ok(Call { method: Method::named(&method), params: envelope.params.map(|params| Json::within(body, params)) })
}

fn is_too_deep(json: &[u8]) -> bool {
    if memchr::memchr2_iter(b'[', b'{', json).nth(MAX_DEPTH).is_none() {
        return false;
    }
    let (mut depth, mut quoted, mut escaped) = (0, false, false);
    json.iter().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth -= 1,
            _ => {}
        }
        depth > MAX_DEPTH
    })
}

fn invalid(why: &str) -> Payload {
    Payload::error(code::INVALID_REQUEST, format!("invalid request: {why}"))
}

fn malformed() -> Item {
    refused(invalid("a call must be an object that names each member once"))
}

fn refused(payload: Payload) -> Item {
    Item { id: Some(Json::NULL), call: Err(Reply::local(payload)) }
}

/// Keeps this many of an array's members, and counts them all.
struct Members(usize);

impl<'de> Visitor<'de> for Members {
    type Value = (Vec<&'de RawValue>, usize);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let (mut kept, mut count) = (Vec::new(), 0);
        while let Some(member) = members.next_element()? {
            count += 1;
            if count <= self.0 {
                kept.push(member);
            }
        }
        Ok((kept, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_send_in_a_batch_past_the_limit_does_not_look_refused() {
        let call = |method| format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}"}}"#);
        let batch = format!("[{},{}]", call("eth_sendRawTransaction"), call("eth_gasPrice"));

        let errors: Vec<_> =
            Message::parse(batch.into(), 1).items.iter().map(|item| format!("{:?}", item.call)).collect();

        assert!(errors[0].contains("outcome_unknown") && errors[1].contains("-32005"), "{errors:?}");
    }
}
