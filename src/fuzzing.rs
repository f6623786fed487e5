//! What must hold for any bytes that a caller or a provider can send. Each check panics if it does not.
//!
//! The targets in `fuzz/` call these, and so do the tests below. The program does not contain them.

use alloy::{consensus::Transaction, eips::Encodable2718, primitives::keccak256};
use bytes::Bytes;
use futures_util::{FutureExt, TryStreamExt};
use http::{HeaderMap, HeaderValue, StatusCode, header::RETRY_AFTER};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{
    check::{self, Fingerprint, Knowledge},
    jsonrpc::{Anchor, Answers, Call, Item, Json, Kind, LogList, Message, Payload, Reply, Scanner, code},
    provider::{Verdict, verdict::judge_body},
    tx::{self, decode},
};

/// Small, so that short inputs reach it.
const MAX_BATCH: usize = 4;
const CHAIN_ID: u64 = 1;

/// Returns whether any call would be forwarded.
pub fn request(body: &[u8]) -> bool {
    let Message { batch, items } = Message::parse(Bytes::copy_from_slice(body), MAX_BATCH, tx::shed);
    let text = str::from_utf8(body).map(|text| text.strip_prefix('\u{feff}').unwrap_or(text)).unwrap_or("");
    let forwarded = items.iter().filter(|item| item.call.is_ok()).count();
    assert!(forwarded <= MAX_BATCH && (batch || items.len() == 1));

    // A full parser also refuses some valid JSON, such as a number past the range of a float.
    if let Ok(written) = serde_json::from_str::<Value>(text) {
        let written = if batch { written.as_array().expect("a batch is an array").clone() } else { vec![written] };
        assert_eq!(items.len(), written.len());
        items.iter().zip(&written).for_each(|(item, written)| assert_forwarded_as_written(item, written));
    }

    let answer = |item: Item| Some((item.id?, item.call.err().unwrap_or(Reply::local(Payload::Result(Json::NULL)))));
    let answers = Answers { batch, items: items.into_iter().filter_map(answer).collect() };
    let is_parse_error = |(_, reply): &(Json, Reply)| match &reply.payload {
        Payload::Error(error) => error.parse::<Value>().expect("an error is JSON")["code"] == code::PARSE,
        Payload::Result(_) => false,
    };
    assert_eq!(answers.items.iter().any(is_parse_error), !is_json(text.as_bytes()));
    let text: Vec<_> =
        answers.to_chunks().try_collect().now_or_never().expect("it is in memory").expect("so it is read");
    assert!(answers.items.is_empty() || is_json(&text.concat()));
    forwarded > 0
}

fn assert_forwarded_as_written(item: &Item, written: &Value) {
    let Ok(call) = &item.call else {
        return assert!(item.id.is_some() || written.get("id").is_none(), "only a notification goes unanswered");
    };
    assert_eq!(item.id.as_ref().map(|id| id.parse::<Value>().expect("an id is JSON")).as_ref(), written.get("id"));

    let sent = crate::provider::transport::Body::of(std::slice::from_ref(call), 7).to_vec();
    let params = if written["params"].is_null() { &json!([]) } else { &written["params"] };
    let expected = json!({"jsonrpc": "2.0", "id": 7, "method": written["method"], "params": params});
    assert_eq!(serde_json::from_slice::<Value>(&sent).expect("a call is JSON"), expected);
    // Routing reads the params again, in its own way.
    call.anchor();
}

/// `input` is a method, an HTTP status and a body, with spaces between. Returns whether the body was understood.
pub fn reply(input: &[u8]) -> bool {
    let mut parts = input.splitn(3, |byte| *byte == b' ');
    let [method, status, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let call = Call::new(&String::from_utf8_lossy(method), ());
    let status = StatusCode::from_bytes(status).unwrap_or_default();
    let words = String::from_utf8_lossy(body);
    let headers = HeaderMap::from_iter(HeaderValue::from_bytes(body).map(|value| (RETRY_AFTER, value)));

    let verdict = judge_body(&call, status, &headers, Bytes::copy_from_slice(body));
    let mut scanner = Scanner::new(body);
    let valid = is_json(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body));
    assert_eq!(scanner.value().is_some() && scanner.peek().is_none(), valid);
    assert!(verdict != Verdict::Answer || valid);
    // The reader of logs stands in for the scanner, so it must end where the scanner would.
    for (start, _) in body.iter().enumerate().filter(|(_, byte)| **byte == b'[').take(2) {
        let list = LogList::read(&call, &body[start..]);
        assert!(list.is_none_or(|list| Scanner::new(&body[start..]).value().map(<[u8]>::len) == Some(list.size)));
    }
    // Any other verdict would be taken as proof of what a pool holds.
    assert!(call.kind() != Kind::Send || !status.is_server_error() || verdict == Verdict::Fault);

    // The same words must be harmless where a contract or the caller chose them.
    let judge = |call: Call, member: &str, value: Value| {
        let body = json!({"jsonrpc": "2.0", "id": 1, member: value}).to_string();
        judge_body(&call, StatusCode::OK, &HeaderMap::new(), body.into())
    };
    assert_eq!(judge(Call::new("eth_call", ()), "result", json!(words)), Verdict::Answer);
    let revert = json!({"code": -32000, "message": format!("execution reverted: {words}")});
    assert_eq!(judge(Call::new("eth_call", ()), "error", revert), Verdict::Answer);
    let quoted = judge(Call::new("eth_getBalance", [&words]), "error", json!({"code": -32000, "message": words}));
    assert!(!quoted.is_failure(), "{quoted:?} for the caller's own words");
    verdict != Verdict::Fault
}

/// `input` is a method, its params and a result, with spaces between. Returns whether the result has no flaw.
pub fn answer(input: &[u8]) -> bool {
    let mut parts = input.splitn(3, |byte| *byte == b' ');
    let [method, params, result] = [(); 3].map(|()| parts.next().unwrap_or_default().trim_ascii());
    // Only JSON gets as far as the checks.
    if !is_json(params) || !is_json(result) {
        return false;
    }
    let call =
        Call { params: Some(Json::assembled(params.to_vec())), ..Call::new(&String::from_utf8_lossy(method), ()) };
    let result = Json::assembled(result.to_vec());
    let knowledge = Knowledge { block: &|_| None, wants: &|_| true, logs: None };
    let passes = |result: &Json| check::inspect(&call, result, &knowledge).is_ok();
    let _ = (check::check_root(&result, None), check::is_doubtful_error(&call, &result), call.fixed_to(1, None));

    // Space between the tokens changes nothing, though the quick reader of logs then takes another path.
    let spaced = Json::assembled(spaced(result.as_bytes()));
    assert_eq!(passes(&result), passes(&spaced));
    if let (true, "eth_getLogs", Some(logs)) = (passes(&result), call.name(), result.parse::<Vec<Value>>().ok()) {
        let is_hex = |value: &Value| value.as_str().is_some_and(|text| alloy::hex::check(text).is_ok());
        assert!(
            call.anchor() == Anchor::Unknown || logs.iter().all(|log| is_hex(&log["address"]) && is_hex(&log["data"]))
        );
    }
    let fingerprint = |result: &Json| Fingerprint::of(&call, &Payload::Result(result.clone()));
    assert!(fingerprint(&result).is_like(&fingerprint(&Json::NULL)) == result.is_null());
    passes(&result)
}

/// The same JSON, with a space on both sides of each comma and colon.
fn spaced(json: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    let mut is_in_string = false;
    let mut is_escaped = false;
    for &byte in json {
        match byte {
            b',' | b':' if !is_in_string => text.extend([b' ', byte, b' ']),
            _ => text.push(byte),
        }
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
    }
    text
}

/// Returns whether the bytes would be sent as a standard transaction.
pub fn transaction(raw: &[u8]) -> bool {
    let Ok(signed) = decode::decode(raw.to_vec().into(), Some(CHAIN_ID)) else { return false };
    assert_eq!(signed.raw.as_ref(), raw);
    assert_eq!(signed.chain_hash(), decode::chain_hash(raw));
    let (Some(origin), Ok(envelope)) = (signed.origin, decode::envelope(raw)) else {
        assert_eq!(signed.hash, keccak256(raw));
        return false;
    };
    // A second spelling of one transaction would be followed under a hash that no block ever holds.
    assert_eq!(signed.hash, keccak256(envelope.encoded_2718()));
    assert_eq!(origin.nonce, envelope.nonce());
    assert!(envelope.chain_id().is_none_or(|id| id == CHAIN_ID));
    true
}

fn is_json(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use fastrand::Rng;

    const CASES: u64 = 5_000;

    /// Runs `check` on the seeds with a few edits each. Enough of them must get past the first parse.
    fn holds_for_mutations(check: fn(&[u8]) -> bool, seeds: &str) {
        let seed = |line: &str| line.strip_prefix("0x").map_or(line.into(), |hex| alloy::hex::decode(hex).unwrap());
        let seeds: Vec<Vec<u8>> = seeds.lines().map(seed).collect();
        let accepted = (0..CASES).filter(|case| {
            let input = mutation(&mut Rng::with_seed(*case), &seeds);
            catch_unwind(|| check(&input)).unwrap_or_else(|_| panic!("case {case}: {}", input.escape_ascii()))
        });
        let accepted = accepted.count() as u64;
        assert!((CASES / 20..CASES * 19 / 20).contains(&accepted), "{accepted} of {CASES} were accepted");
    }

    fn mutation(rng: &mut Rng, seeds: &[Vec<u8>]) -> Vec<u8> {
        let span = |rng: &mut Rng, length: usize| {
            let start = rng.usize(..=length);
            start..length.min(start + rng.usize(..12))
        };
        let mut input = rng.choice(seeds).unwrap().clone();
        for _ in 0..rng.u8(1..=2) {
            let place = span(rng, input.len());
            let donor = rng.choice(seeds).unwrap();
            match rng.u8(..4) {
                0 => drop(input.drain(place)),
                1 => drop(input.splice(place, donor[span(rng, donor.len())].to_vec())),
                2 => input.insert(place.start, *rng.choice(b"{}[]\",:\\ 0e-\x00\x80\xc0\xff").unwrap()),
                _ => input[place].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
            }
        }
        input
    }

    #[test]
    fn any_request_is_forwarded_as_written_or_answered_with_valid_json() {
        holds_for_mutations(super::request, include_str!("../fuzz/seeds/request.txt"));
    }

    #[test]
    fn any_reply_gets_a_verdict_that_a_callers_words_cannot_turn_against_the_provider() {
        holds_for_mutations(super::reply, include_str!("../fuzz/seeds/reply.txt"));
    }

    #[test]
    fn any_result_is_checked_alike_however_it_is_spaced() {
        holds_for_mutations(super::answer, include_str!("../fuzz/seeds/answer.txt"));
    }

    #[test]
    fn any_bytes_are_refused_or_named_as_a_block_would_name_them() {
        holds_for_mutations(super::transaction, include_str!("../fuzz/seeds/transaction.txt"));
    }
}
