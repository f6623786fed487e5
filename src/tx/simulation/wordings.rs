//! What the model's providers say, in real nodes' words. Each reply goes through the verdict function that ships.

use std::sync::{Arc, LazyLock};

use http::HeaderMap;
use serde_json::json;

use crate::{
    jsonrpc::{Call, Json, Payload},
    provider::{Attempt, verdict::judge_body},
    tx::outcome::Outcome,
};

/// What really happened to a send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Said {
    AlreadyKnown,
    NonceLow,
    NonceHigh,
    Invalid,
    Underbid,
    Declined,
    Throttled,
    /// The node failed on its way to the sequencer, before or after that took the transaction.
    ForwardingError,
}

/// With the HTTP status, the code and the message. Some are wordings that no rule knows.
const WORDINGS: [(Said, u16, i64, &str); 27] = [
    (Said::AlreadyKnown, 200, -32000, "already known"),
    (Said::AlreadyKnown, 200, -32000, "INTERNAL_ERROR: existing txn with same hash"),
    (Said::NonceLow, 200, -32000, "nonce too low: next nonce 8, tx nonce 7"),
    (Said::NonceLow, 200, -32010, "OldNonce"),
    (Said::NonceLow, 200, -32000, "INTERNAL_ERROR: mined"),
    (Said::NonceHigh, 200, -32000, "nonce too high: tx: 9 state: 7"),
    (Said::Invalid, 200, -32000, "insufficient funds for gas * price + value"),
    (Said::Invalid, 200, -32603, "Gas limit too low"),
    (Said::Invalid, 200, -32005, "Transaction gas limit cap exceeded"),
    (Said::Invalid, 200, -32603, "the sender is on a list"),
    (Said::Underbid, 200, -32000, "replacement transaction underpriced"),
    (Said::Underbid, 200, -32603, "An existing transaction had higher priority"),
    (Said::Declined, 200, -32000, "txpool is full"),
    (Said::Declined, 200, -32000, "tx fee (1.50 ether) exceeds the configured cap (1.00 ether)"),
    (Said::Declined, 429, -32017, "sender is over rate limit"),
    (Said::Declined, 200, -32007, "Sender account not authorized to send transactions"),
    (Said::Throttled, 429, 429, "Too Many Requests"),
    (Said::Throttled, 200, -32005, "request rate exceeded"),
    (Said::ForwardingError, 200, -32000, "520 : error code: 520"),
    (Said::ForwardingError, 200, -32000, "failed to publish transaction to any of the forwarding targets"),
    (Said::ForwardingError, 200, 3, "Request rejected `504`"),
    (Said::ForwardingError, 200, -32603, "rpc no longer tracking tx"),
    (Said::ForwardingError, 499, -32023, "context canceled"),
    (Said::ForwardingError, 200, -32000, "the sequencer hiccuped"),
    (Said::ForwardingError, 200, -32005, "backend said no more"),
    (Said::ForwardingError, 200, -32602, "invalid character '<' looking for beginning of value"),
    (Said::ForwardingError, 200, 3, "something gave way"),
];

/// Judged once, since a million schedules would spend most of their time on it.
static ATTEMPTS: LazyLock<Vec<(Said, Attempt)>> = LazyLock::new(|| {
    let call = Call::new("eth_sendRawTransaction", ["0x01"]);
    let judged = |(said, status, code, message): (Said, u16, i64, &str)| {
        let error = json!({"code": code, "message": message});
        let body = json!({"jsonrpc": "2.0", "id": 1, "error": error}).to_string();
        let verdict = judge_body(&call, status.try_into().unwrap(), &HeaderMap::new(), body.into());
        let payload = Some(Payload::Error(Json::of(&error)));
        (said, Attempt { payload, sent: true, cause: Some(message.into()), ..Attempt::unsent(verdict) })
    };
    WORDINGS.map(judged).into()
});

/// What the gateway makes of one of the wordings for `said`. `choice` picks which.
pub fn outcome(provider: &Arc<str>, said: Said, choice: usize) -> Outcome {
    let fitting = || ATTEMPTS.iter().filter(|(kind, _)| *kind == said);
    let (_, attempt) = fitting().nth(choice % fitting().count()).unwrap();
    Outcome::of(provider, attempt.clone())
}
