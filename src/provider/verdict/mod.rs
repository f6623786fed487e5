//! What a provider's reply means: for the call, and for the provider.
//!
//! Codes say little, so the rules read wording. Some of that wording is the caller's own, in a revert's reason or
//! quoted back as a bad param, and words that the caller could have written never count against a provider.
//! Nor does a code alone, if the caller can shape the outcome: vendors give the same codes different meanings.

mod complaint;
mod hints;
mod restricted;
mod send;
#[cfg(test)]
mod tests;
mod wording;

use std::{cell::OnceCell, time::Duration};

use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;

pub use self::complaint::{Complaint, complaint};
use self::wording::Meaning;
use crate::{
    jsonrpc::{Call, Json, Kind, Payload, Weight, code, tree},
    outbound::retry_after,
};

/// Errors can be as long as a revert's data. Their meaning is at the start.
const WORDING_READ: usize = 2_048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A result, a revert or bad params: what any provider would say.
    Answer,
    Fault,
    Throttled {
        wait: Option<Duration>,
    },
    Quota {
        wait: Option<Duration>,
    },
    Unauthorized,
    Behind,
    Pruned,
    Unsupported,
    TooLarge(Limit),
    /// A well-formed error that no rule knows.
    Unknown,
    TxKnown,
    TxNonceLow,
    /// A kind of decline, on a chain with no pool or past a pool's limit on gaps. It has no label of its own.
    TxNonceHigh,
    /// This node will not take the transaction now. Another may.
    TxDeclined,
    /// No node would take it.
    TxInvalid,
}

/// What a provider said about the size that it would take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limit {
    /// Its cap on blocks in a log query.
    pub blocks: Option<u64>,
    /// Blocks that would do for this query.
    pub suggested: Option<u64>,
    /// Whether the request as a whole was too large, so that fewer calls at a time could pass.
    pub of_request: bool,
    /// Its cap on calls in a batch; zero if it has one but did not name it.
    pub calls: Option<usize>,
}

impl Verdict {
    pub const LABELS: [&str; 14] = [
        "answer",
        "fault",
        "throttled",
        "quota",
        "unauthorized",
        "behind",
        "pruned",
        "unsupported",
        "too_large",
        "unknown",
        "tx_known",
        "tx_nonce_low",
        "tx_declined",
        "tx_invalid",
    ];

    /// Its place in [`Self::LABELS`].
    pub fn index(&self) -> usize {
        match self {
            Self::Answer => 0,
            Self::Fault => 1,
            Self::Throttled { .. } => 2,
            Self::Quota { .. } => 3,
            Self::Unauthorized => 4,
            Self::Behind => 5,
            Self::Pruned => 6,
            Self::Unsupported => 7,
            Self::TooLarge(_) => 8,
            Self::Unknown => 9,
            Self::TxKnown => 10,
            Self::TxNonceLow => 11,
            Self::TxNonceHigh | Self::TxDeclined => 12,
            Self::TxInvalid => 13,
        }
    }

    pub fn label(&self) -> &'static str {
        Self::LABELS[self.index()]
    }

    /// Whether the provider failed the call, as opposed to saying something about it.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Fault | Self::Throttled { .. } | Self::Quota { .. } | Self::Unauthorized)
    }
}

/// The verdict on one call's reply. Without a `payload` the body held none for it, and `body` is read as text.
pub fn judge(call: &Call, status: StatusCode, headers: &HeaderMap, payload: Option<&Payload>, body: &[u8]) -> Verdict {
    let error = match payload {
        Some(Payload::Result(result)) if status.is_success() => return judge_result(call, result),
        Some(Payload::Result(_)) => Error::default(),
        Some(Payload::Error(error)) => Error::read(error),
        // A page under HTTP 200 can say anything, and JSON that is cut off can hold the chain's own text.
        None if status.is_success() && !body.starts_with(br#"{"error""#) => return Verdict::Fault,
        None => Error {
            wording: lower_start(&String::from_utf8_lossy(&body[..body.len().min(WORDING_READ)])),
            ..Error::default()
        },
    };
    let case = Case { call, status: status.as_u16(), headers, error, written: OnceCell::new() };
    let verdict = match call.kind() {
        Kind::Send | Kind::SendSync | Kind::Submit => case.of_send(),
        Kind::Restricted => case.of_restricted(),
        Kind::Read | Kind::ChainId | Kind::Filter | Kind::Subscription => case.of_read(),
    };
    match verdict {
        Verdict::Throttled { .. } | Verdict::Quota { .. } | Verdict::Unauthorized if case.refuses_one_sender() => {
            Verdict::Unknown
        }
        Verdict::Answer | Verdict::Unknown if case.error.code.is_none() => Verdict::Fault,
        verdict => verdict,
    }
}

/// [`judge`] for a reply that came under HTTP 200.
pub fn judge_payload(call: &Call, payload: &Payload) -> Verdict {
    judge(call, StatusCode::OK, &HeaderMap::new(), Some(payload), b"")
}

fn judge_result(call: &Call, result: &Json) -> Verdict {
    match call.kind() {
        _ if !result.is_null() => Verdict::Answer,
        Kind::Send | Kind::ChainId => Verdict::Fault,
        _ if call.method.is_never_null() => Verdict::Behind,
        _ => Verdict::Answer,
    }
}

#[derive(Default)]
struct Error {
    /// `None` unless it is a JSON-RPC error.
    code: Option<i64>,
    /// Its message and whatever else it says, in lower case.
    wording: String,
    has_revert_data: bool,
}

impl Error {
    fn read(error: &Json) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Members<'a> {
            #[serde(borrow)]
            code: Option<&'a RawValue>,
            message: Option<&'a RawValue>,
            data: Option<&'a RawValue>,
            details: Option<&'a RawValue>,
        }

        let Members { code, message, data, details } = error.parse().unwrap_or_default();
        let text = |member: Option<&RawValue>| {
            let written = member.map_or("", RawValue::get);
            match serde_json::from_str::<String>(written) {
                Ok(text) => lower_start(&text),
                Err(_) => tree(written.as_bytes())
                    .map_or_else(|| lower_start(written), |value| lower_start(&value.to_string())),
            }
        };
        Self {
            code: Some(code.and_then(|code| code.get().parse().ok()).unwrap_or_default()),
            wording: [message, data, details].map(text).join("\n"),
            has_revert_data: data.is_some_and(|data| data.get().starts_with("\"0x")),
        }
    }
}

fn lower_start(text: &str) -> String {
    text[..text.floor_char_boundary(WORDING_READ)].to_lowercase()
}

struct Case<'a> {
    call: &'a Call,
    status: u16,
    headers: &'a HeaderMap,
    error: Error,
    written: OnceCell<String>,
}

impl Case<'_> {
    fn of_read(&self) -> Verdict {
        let runs_code = self.call.method.weight() != Weight::Light;
        if runs_code
            && self.error.code.is_some()
            && (self.has_code(Meaning::Revert) || self.error.has_revert_data || self.says(Meaning::Revert))
        {
            return Verdict::Answer;
        }
        if self.is(code::METHOD_NOT_FOUND) && self.status != 429 {
            return Verdict::Unsupported;
        }
        if self.names_a_size() {
            return Verdict::TooLarge(hints::limit(self.status, &self.error.wording));
        }
        if let Some(verdict) = self.turned_away() {
            return verdict;
        }
        // Alchemy says under HTTP 500 that it has yet to process a block.
        let lags = self.status == 500 && self.error.code.is_some() && self.says(Meaning::Behind);
        if self.status >= 500 && !lags && !self.says(Meaning::TooLarge) {
            return Verdict::Fault;
        }
        // Monad guesses at pruning whenever it lacks a block, also one that is still to come.
        let guesses = self.says(Meaning::Guess) && self.says(Meaning::Behind);
        let bare_limit = self.is(code::LIMIT) && self.call.name() == "eth_getLogs";
        if self.has_code(Meaning::Pruned) || (self.says(Meaning::Pruned) && !guesses) {
            Verdict::Pruned
        } else if self.says(Meaning::Behind) {
            Verdict::Behind
        } else if self.status == 413 || bare_limit || self.says(Meaning::TooLarge) {
            Verdict::TooLarge(hints::limit(self.status, &self.error.wording))
        } else if self.is(code::LIMIT) && self.is_light_read() {
            Verdict::Throttled { wait: self.wait() }
        } else if self.says(Meaning::Unsupported) {
            Verdict::Unsupported
        } else if matches!(self.status, 401 | 403) {
            Verdict::Unauthorized
        } else if self.is_callers_error() || self.says(Meaning::CallersError) {
            Verdict::Answer
        } else if self.accuses(Meaning::Fault) || matches!(self.status, 404 | 408) {
            Verdict::Fault
        } else {
            Verdict::Unknown
        }
    }

    /// A limit on a batch or on a range of blocks comes under any status, and beside words about plans and rates.
    fn names_a_size(&self) -> bool {
        let has = |word| self.error.wording.contains(word);
        let of_range = self.call.name() == "eth_getLogs" && self.status != 429 && (has("range") || has("blocks"));
        (of_range || (has("batch") && !self.says(Meaning::Throttled))) && self.says(Meaning::TooLarge)
    }

    /// The verdicts that are about the account, whatever was asked.
    fn turned_away(&self) -> Option<Verdict> {
        let light_read_has = |meaning| self.is_light_read() && self.has_code(meaning);
        // Nethermind's code for a timeout is proxyd's for throttling.
        let throttle_code = (self.has_code(Meaning::Throttled) || light_read_has(Meaning::ThrottleCode))
            && !self.says(Meaning::Timeout);
        let lacks = || [Meaning::Unsupported, Meaning::Pruned].into_iter().any(|meaning| self.says(meaning));
        if self.status == 402 || light_read_has(Meaning::Quota) || self.accuses(Meaning::Quota) {
            Some(if lacks() { Verdict::Unsupported } else { self.out_of_quota() })
        } else if self.status == 429
            || (throttle_code && !self.says(Meaning::TooLarge))
            || self.accuses(Meaning::Throttled)
            || (self.status == 503 && self.headers.contains_key(http::header::RETRY_AFTER))
        {
            Some(Verdict::Throttled { wait: self.wait() })
        } else {
            (self.accuses(Meaning::Unauthorized) && self.status < 500).then_some(Verdict::Unauthorized)
        }
    }

    /// Whether the caller has no hold on how the call ends, so that an error's code can only be about the provider.
    fn is_light_read(&self) -> bool {
        matches!(self.call.kind(), Kind::Read | Kind::ChainId) && self.call.method.weight() == Weight::Light
    }

    /// Words count here even if the call has them too, since they blame no provider. Any user operation has both
    /// "sender" and "limit" among its field names.
    fn refuses_one_sender(&self) -> bool {
        let has_words = || Meaning::SenderRefused.phrases_in(&self.error.wording).next().is_some();
        self.error.code.is_some() && !self.is_light_read() && (self.has_code(Meaning::SenderRefused) || has_words())
    }

    /// Until a probe confirms it, words under HTTP 200 pause nothing.
    fn out_of_quota(&self) -> Verdict {
        Verdict::Quota { wait: if self.status == 200 { None } else { self.wait() } }
    }

    /// Whether the error has a phrase with this meaning, where only the provider can have put it.
    fn accuses(&self, meaning: Meaning) -> bool {
        let from_the_node = matches!(self.status, 200 | 400) && !self.is(code::LIMIT);
        let from_a_script = from_the_node && self.call.method.is_scripted();
        !from_a_script && !self.is_callers_error() && self.says(meaning)
    }

    fn is(&self, code: i64) -> bool {
        self.error.code == Some(code)
    }

    fn has_code(&self, meaning: Meaning) -> bool {
        self.error.code.is_some_and(|code| meaning.has_code(code))
    }

    fn is_callers_error(&self) -> bool {
        self.is(code::INVALID_PARAMS) || self.is(code::PARSE) || self.has_code(Meaning::BadSimulation)
    }

    fn wait(&self) -> Option<Duration> {
        retry_after(self.headers).max(hints::wait_in(&self.error.wording))
    }

    /// Whether the error has a phrase with this meaning, other than by quoting the call. Nodes escape what they quote,
    /// each in its own way, so a phrase counts as quoted if the call has its first and its last word.
    fn says(&self, meaning: Meaning) -> bool {
        meaning.phrases_in(&self.error.wording).any(|phrase| {
            let written = self.written.get_or_init(|| self.read_call());
            let words = || phrase.as_str().split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            !words().next().into_iter().chain(words().next_back()).all(|word| written.contains(word))
        })
    }

    /// What the caller wrote, with its escapes undone as a node would.
    fn read_call(&self) -> String {
        let params = match &self.call.params {
            None => String::new(),
            // A tracked send is nothing but hex, in which any number can be found by chance.
            Some(_) if self.call.kind() == Kind::Send => String::new(),
            Some(params) if !params.as_bytes().contains(&b'\\') => format!("{params:?}"),
            // JSON that is huge, or that only a lenient node reads, could have come out as anything.
            Some(params) => tree(params.as_bytes()).map_or(self.error.wording.clone(), |value| value.to_string()),
        };
        let unlisted = if self.call.method.is_listed() { "" } else { self.call.name() };
        format!("{unlisted}\n{params}").to_lowercase()
    }
}

/// [`judge`] for a whole HTTP body in reply to `call` sent alone, with the id 1.
#[cfg(any(test, fuzzing))]
pub fn judge_body(call: &Call, status: StatusCode, headers: &HeaderMap, body: bytes::Bytes) -> Verdict {
    let opened = super::envelope::open(&body, 1, std::slice::from_ref(call), true);
    judge(call, status, headers, opened.payload(0), &body)
}
