//! Matches the members of a provider's reply to the calls that were sent. A result is taken only under its call's id,
//! and only from a body that is valid JSON from end to end.

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};

use crate::jsonrpc::{Call, Json, LogList, Payload, Scanner};

/// The parts of one reply object, as written.
#[derive(Default)]
struct Member<'a> {
    whole: &'a [u8],
    id: Option<&'a [u8]>,
    result: Option<&'a [u8]>,
    error: Option<&'a [u8]>,
    /// Infura has answered a batch with bare errors, outside any envelope.
    code: Option<&'a [u8]>,
    logs: Option<Box<LogList>>,
}

#[derive(Default)]
pub struct Opened {
    own: SmallVec<[Option<Payload>; 1]>,
    /// An error with no id, which is about the whole request.
    common: Option<Payload>,
    /// The result in brief, if it is the list of logs that was expected.
    pub logs: Option<Box<LogList>>,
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

/// Opens the reply to `calls`, whose ids count up from `first_id`.
///
/// If the result `is_to_be_checked` and is a list of logs, the same pass sums it up. A batch's results are not summed up,
/// since the id that says which filter one is for may come after it.
pub fn open(body: &Bytes, first_id: u64, calls: &[Call], is_to_be_checked: bool) -> Opened {
    let log_query = match calls {
        [call] if call.method.label() == "eth_getLogs" && is_to_be_checked => Some(call),
        _ => None,
    };
    let mut opened = Opened { own: smallvec![None; calls.len()], ..Opened::default() };
    let mut take = |scanner: &mut Scanner| {
        let member = Member::read(scanner, log_query)?;
        let Some(payload) = member.payload(body) else { return Some(()) };
        let slot = match member.id.filter(|id| *id != b"null") {
            None => payload.result().is_none().then_some(&mut opened.common),
            Some(id) => place(id, first_id).and_then(|place| opened.own.get_mut(place)),
        };
        if let Some(slot @ None) = slot {
            if payload.result().is_some() {
                opened.logs = member.logs;
            }
            *slot = Some(payload);
        }
        Some(())
    };
    let mut scanner = Scanner::new(body);
    let read = if scanner.peek() == Some(b'[') { scanner.items(take) } else { take(&mut scanner) };
    if read.is_some() && scanner.peek().is_none() { opened } else { Opened::default() }
}

/// Which call an id is of. Some providers write it back in quotes.
fn place(id: &[u8], first_id: u64) -> Option<usize> {
    let id: u64 = str::from_utf8(id).ok()?.trim_matches('"').parse().ok()?;
    id.checked_sub(first_id)?.try_into().ok()
}

impl<'a> Member<'a> {
    /// A value that is no object gives a member with no parts. An object that names a part twice is unreadable.
    fn read(scanner: &mut Scanner<'a>, log_query: Option<&Call>) -> Option<Self> {
        let mut member = Self::default();
        if scanner.peek()? != b'{' {
            return scanner.value().map(|_| member);
        }
        let whole = scanner.span(|scanner| {
            scanner.members(|name, scanner| {
                let value = match log_query {
                    Some(call) if name == b"result" => scanner.value_by(|text| {
                        member.logs = LogList::read(call, text).map(Box::new);
                        Some(member.logs.as_ref()?.size)
                    })?,
                    _ => scanner.value()?,
                };
                let part = match name {
                    b"id" => &mut member.id,
                    b"result" => &mut member.result,
                    b"error" => &mut member.error,
                    b"code" => &mut member.code,
                    _ => return Some(()),
                };
                if part.is_some() {
                    return None;
                }
                *part = Some(value);
                Some(())
            })
        })?;
        Some(Self { whole, ..member })
    }

    /// `body` is the text that it was read from.
    fn payload(&self, body: &Bytes) -> Option<Payload> {
        match (self.error.filter(|error| *error != b"null"), self.result, self.code) {
            (Some(error @ [b'{', ..]), ..) => Some(Payload::Error(Json::within(body, error))),
            (None, Some(result), _) => Some(Payload::Result(Json::within(body, result))),
            (None, None, Some(_)) => Some(Payload::Error(Json::within(body, self.whole))),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use alloy::primitives::{Address, B256};

    use super::*;
    use crate::jsonrpc::Quantity;

    fn results(body: &'static str) -> [Option<String>; 2] {
        let opened = open(&Bytes::from(body), 7, &[(); 2].map(|()| Call::new("eth_call", ())), true);
        [0, 1].map(|index| opened.own(index).and_then(Payload::result).map(|result| format!("{result:?}")))
    }

    #[test]
    fn results_are_matched_by_id_and_kept_as_written() {
        let body = "\u{feff}\n[ 5, {\"result\" : { \"id\": 7 } , \"id\":8 },\r\n{\"id\":\"7\",\"error\":null,\"result\":null} ] ";
        assert_eq!(results(body), [Some("null".into()), Some(r#"{ "id": 7 }"#.into())]);
    }

    #[test]
    fn the_logs_that_are_summed_up_are_those_of_the_result_that_is_taken() {
        let reply = |id: u64, block: u64| {
            let log = serde_json::json!({
                "address": Address::ZERO, "topics": [], "data": "0x",
                "blockNumber": Quantity(block), "blockHash": B256::ZERO, "logIndex": "0x0",
            });
            format!(r#"{{"result":[{log}],"id":{id}}}"#)
        };
        let block_of = |replies: &[String], is_checked| {
            let body = format!("[{}]", replies.join(","));
            let opened = open(&body.into(), 7, &[Call::new("eth_getLogs", ())], is_checked);
            assert!(opened.own(0).is_some());
            opened.logs.map(|list| list.groups[0].number)
        };

        assert_eq!(block_of(&[reply(6, 1), reply(7, 2), reply(7, 3), reply(8, 4)], true), Some(2));
        assert_eq!(block_of(&[r#"{"id":7,"result":[5]}"#.into(), reply(7, 3)], true), None);
        assert_eq!(block_of(&[reply(7, 2)], false), None);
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
