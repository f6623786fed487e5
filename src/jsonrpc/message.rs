//! What a caller sent. Any bytes make a message: what is wrong with them becomes the answer to an item.

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::{
    Call, Json, Method, Payload, Reason, Reply, Scanner, code,
    scan::{unquoted, without_bom},
};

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
    /// What it asked for, if it was a call and is answered already.
    answered: Option<Method>,
}

impl Item {
    /// Answers it in place.
    pub fn answer(&mut self, reply: Reply) {
        if let Ok(call) = std::mem::replace(&mut self.call, Err(reply)) {
            self.answered = Some(call.method);
        }
    }

    pub fn method(&self) -> Option<&Method> {
        self.call.as_ref().map(|call| &call.method).ok().or(self.answered.as_ref())
    }
}

/// The members of one call, as written.
#[derive(Default)]
struct Envelope<'a> {
    jsonrpc: Option<&'a [u8]>,
    id: Option<&'a [u8]>,
    method: Option<&'a [u8]>,
    params: Option<&'a [u8]>,
    params_depth: usize,
    /// It is no object, or it names a member twice.
    malformed: bool,
}

impl Message {
    /// In a batch past `max_batch`, `shed` has the first say on each call's reply: a send must not look refused (W3).
    pub fn parse(body: Bytes, max_batch: usize, shed: impl Fn(&Call, &str) -> Option<Reply>) -> Self {
        let lone = |payload| Self { batch: false, items: vec![refused(payload)] };
        let mut scanner = Scanner::new(&body);
        let batch = scanner.peek() == Some(b'[');
        let kept = max_batch.saturating_mul(REFUSED_BY_ID);
        let mut items = Vec::with_capacity(1);
        let mut count = 0;
        let mut take = |scanner: &mut Scanner| {
            let envelope = Envelope::read(scanner)?;
            count += 1;
            if count <= kept {
                items.push(envelope.item(&body));
            }
            Some(())
        };
        let read = if batch { scanner.items(take) } else { take(&mut scanner) };
        if read.is_none() || scanner.peek().is_some() {
            return lone(Payload::error(code::PARSE, format!("parse error: {}", flaw(without_bom(&body)))));
        }
        if count == 0 {
            return lone(invalid("the batch is empty"));
        }
        if count > max_batch {
            let why = format!("a batch of {count} calls is past the limit of {max_batch}");
            let refusal = Payload::past_limit(Reason::MaxBatch, &why);
            if count > kept {
                return lone(refusal);
            }
            let why = format!("{why}, max_batch");
            for item in &mut items {
                let shed = item.call.as_ref().ok().and_then(|call| shed(call, &why));
                item.answer(shed.unwrap_or_else(|| Reply::local(refusal.clone())));
            }
        }
        Self { batch, items }
    }

    /// Answers, in place, every call that is still open.
    pub fn turn_away(&mut self, reply: impl Fn(&Call) -> Reply) {
        for item in &mut self.items {
            if let Ok(call) = &item.call {
                item.answer(reply(call));
            }
        }
    }
}

impl<'a> Envelope<'a> {
    /// `None` if the text is not JSON.
    fn read(scanner: &mut Scanner<'a>) -> Option<Self> {
        let mut envelope = Self::default();
        if scanner.peek()? != b'{' {
            return scanner.value().map(|_| Self { malformed: true, ..envelope });
        }
        scanner.members(|name, scanner| {
            let value = scanner.value()?;
            let member = match name {
                b"jsonrpc" => &mut envelope.jsonrpc,
                b"id" => &mut envelope.id,
                b"method" => &mut envelope.method,
                b"params" => {
                    envelope.params_depth = scanner.depth();
                    &mut envelope.params
                }
                _ => return Some(()),
            };
            if member.is_some() {
                envelope.malformed = true;
            }
            *member = Some(value);
            Some(())
        })?;
        Some(envelope)
    }

    /// `body` is the text that it was read from.
    fn item(&self, body: &Bytes) -> Item {
        if self.malformed {
            return refused(invalid("a call must be an object that names each member once"));
        }
        if let Some([b'{' | b'[' | b't' | b'f', ..]) = self.id {
            return refused(invalid("`id` must be a string, a number or null"));
        }
        let id = self.id.map(|id| Json::within(body, id));
        match self.call(body) {
            Ok(call) => Item { id, call: Ok(call), answered: None },
            Err(payload) => Item { id: id.or(Some(Json::NULL)), ..refused(payload) },
        }
    }

    fn call(&self, body: &Bytes) -> Result<Call, Payload> {
        if self.jsonrpc.and_then(unquoted).as_deref() != Some(b"2.0") {
            return Err(invalid(r#"`jsonrpc` must be "2.0""#));
        }
        let name = self.method.and_then(unquoted).filter(|name| name.len() <= MAX_METHOD_LENGTH);
        let Some(name) = name.as_deref().and_then(|name| str::from_utf8(name).ok()) else {
            return Err(invalid(&format!("`method` must be a string of at most {MAX_METHOD_LENGTH} bytes")));
        };
        let params = match self.params {
            None | Some(b"null") => None,
            Some(_) if self.params_depth == 0 => return Err(invalid("`params` must be an array or an object")),
            Some(params) if self.params_depth <= MAX_DEPTH => Some(Json::within(body, params)),
            Some(_) => return Err(invalid(&format!("`params` is nested past the limit of {MAX_DEPTH} levels"))),
        };
        Ok(Call { method: Method::named(name), params })
    }
}

/// What is wrong with a text that is not JSON, and where.
fn flaw(text: &[u8]) -> String {
    let flaw = |text| serde_json::from_str::<IgnoredAny>(text).err().map(|error| error.to_string()).unwrap_or_default();
    str::from_utf8(text).map_or_else(|error| error.to_string(), flaw)
}

fn invalid(why: &str) -> Payload {
    Payload::error(code::INVALID_REQUEST, format!("invalid request: {why}"))
}

fn refused(payload: Payload) -> Item {
    Item { id: Some(Json::NULL), call: Err(Reply::local(payload)), answered: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_counts_however_its_name_is_spelled() {
        let parse = |text: &'static str| Message::parse(text.into(), 1, |_, _| None).items.remove(0).call;

        let escaped = parse(r#"{"jsonrpc":"2.0","\u006dethod":"eth_\u0073ign"}"#);
        let twice = parse(r#"{"jsonrpc":"2.0","method":"eth_call","\u006dethod":"eth_sign"}"#);

        assert_eq!(escaped.unwrap().name(), "eth_sign");
        assert!(format!("{twice:?}").contains("names each member once"), "{twice:?}");
    }
}
