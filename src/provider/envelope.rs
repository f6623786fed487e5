//! Matches the members of a provider's reply to the calls that were sent. A result is taken only under its call's id,
//! and only from a body that is valid JSON from end to end.

use bytes::Bytes;
use serde::de::IgnoredAny;

use crate::jsonrpc::{Json, Payload};

const SPACE: [char; 4] = [' ', '\n', '\r', '\t'];

/// The parts of one reply object, as written.
#[derive(Default)]
struct Member<'a> {
    whole: &'a str,
    id: Option<&'a str>,
    result: Option<&'a str>,
    error: Option<&'a str>,
    /// Infura has answered a batch with bare errors, outside any envelope.
    code: Option<&'a str>,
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
    let json = |text: &str| Json::assembled(body.slice_ref(text.as_bytes()));
    let mut take = |member: Member| {
        let payload = match (member.error.filter(|error| *error != "null"), member.result, member.code) {
            (Some(error), ..) if error.starts_with('{') => Payload::Error(json(error)),
            (None, Some(result), _) => Payload::Result(json(result)),
            (None, None, Some(_)) => Payload::Error(json(member.whole)),
            _ => return,
        };
        let slot = match member.id.filter(|id| *id != "null") {
            None => payload.result().is_none().then_some(&mut opened.common),
            Some(id) => {
                let index = id.trim_matches('"').parse::<usize>().ok().and_then(|id| id.checked_sub(first_id as usize));
                index.and_then(|index| opened.own.get_mut(index))
            }
        };
        if let Some(slot) = slot {
            slot.get_or_insert(payload);
        }
    };
    let mut text = Cursor(str::from_utf8(body).unwrap_or_default());
    let read = match text.eat('[') {
        true => text.list(']', |text| text.member().map(&mut take)),
        false => text.member().map(take),
    };
    if read.is_some() && text.rest().is_empty() { opened } else { Opened { own: Vec::new(), common: None } }
}

/// Walks the envelope, and has serde_json check each value in it. `RawValue` would be shorter, but it reads a value
/// twice at every level, and that reading is most of what a large reply costs.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn rest(&mut self) -> &'a str {
        self.0 = self.0.trim_start_matches(SPACE);
        self.0
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest().strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    fn value(&mut self) -> Option<&'a str> {
        let mut values = serde_json::Deserializer::from_str(self.rest()).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let (value, rest) = self.0.split_at_checked(values.byte_offset())?;
        self.0 = rest;
        Some(value)
    }

    /// Reads items with commas between them, up to `close`.
    fn list(&mut self, close: char, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        let mut first = true;
        while !self.eat(close) {
            (std::mem::take(&mut first) || self.eat(',')).then_some(())?;
            item(self)?;
        }
        Some(())
    }

    /// A value that is no object gives a member with no parts. An object that names a part twice is unreadable.
    fn member(&mut self) -> Option<Member<'a>> {
        let (start, mut member) = (self.rest(), Member::default());
        if !self.eat('{') {
            return self.value().map(|_| member);
        }
        self.list('}', |text| {
            let name = text.value().filter(|name| name.starts_with('"') && text.eat(':'))?;
            let value = text.value()?;
            let part = match name {
                r#""id""# => &mut member.id,
                r#""result""# => &mut member.result,
                r#""error""# => &mut member.error,
                r#""code""# => &mut member.code,
                _ => return Some(()),
            };
            part.replace(value).is_none().then_some(())
        })?;
        Some(Member { whole: start.get(..start.len() - self.0.len())?, ..member })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn results(body: &'static str) -> [Option<String>; 2] {
        let opened = open(&Bytes::from(body), 7, 2);
        [0, 1].map(|index| opened.own(index).and_then(Payload::result).map(|result| format!("{result:?}")))
    }

    #[test]
    fn results_are_matched_by_id_and_kept_as_written() {
        let body =
            "\n[ 5, {\"result\" : { \"id\": 7 } , \"id\":8 },\r\n{\"id\":\"7\",\"error\":null,\"result\":null} ] ";
        assert_eq!(results(body), [Some("null".into()), Some(r#"{ "id": 7 }"#.into())]);
    }

    #[test]
    fn nothing_is_taken_from_a_body_that_is_not_json_throughout() {
        for body in [
            r#"{"id":7,"result":1"#,
            r#"{"id":7,"result":1,}"#,
            r#"{,"id":7,"result":1}"#,
            r#"{"id":7 "result":1}"#,
            r#"{"id":7,"result":[1,]}"#,
            r#"{"id":7,"result":1,2:3}"#,
            r#"{"id":7,"result":1,"result":2}"#,
            r#"{"id":7,"result":1} x"#,
            r#"[{"id":7,"result":1},]"#,
            r#"[{"id":7,"result":1},{"id":8,"res"#,
        ] {
            assert_eq!(results(body), [None, None], "{body}");
        }
    }
}
