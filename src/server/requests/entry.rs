//! What the log says of one request. It is bounded, and holds no signed bytes, whatever the request or its errors quote.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use http::HeaderValue;
use jiff::Timestamp;
use regex::Regex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{
    jsonrpc::{Answers, Call, Kind, Message, Payload, Reply},
    telemetry::{Step, Trail, Work},
    text::{one_line, shorten, without_signed_bytes},
};

/// Of a batch's different methods and providers, and of its params.
const MOST_LISTED: usize = 8;
const LONGEST_NAME: usize = 64;
const LONGEST_TEXT: usize = 512;
/// A longer error is not read for its message.
const LONGEST_ERROR: usize = 64 * 1024;

/// How a signed transaction begins: with its type, if it has one, and then a long RLP list.
static SIGNED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^(0x)?(0[1-4]|7[1b])?f[89a]").expect("it is a valid pattern"));

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Result,
    Error,
    Unavailable,
    /// Its caller hung up first.
    Abandoned,
}

/// Why a request is worth a line. Each reason has its own allowance, so that a flood of one hides no other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Notable {
    Failed,
    FailedOver,
    Slow,
    Error,
}

/// The request that an entry is about.
pub struct Subject<'a> {
    pub id: &'a HeaderValue,
    pub client: Option<Arc<str>>,
    pub chain: &'a Arc<str>,
    pub message: Message,
    pub trail: Arc<Trail>,
    pub began: Instant,
}

impl Subject<'_> {
    pub fn id(&self) -> String {
        self.id.to_str().unwrap_or_default().into()
    }
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub id: String,
    /// When it ended.
    pub at: Timestamp,
    pub client: Option<Arc<str>>,
    pub chain: Arc<str>,
    pub methods: Vec<String>,
    pub calls: usize,
    pub duration_ms: f64,
    pub outcome: Outcome,
    pub notable: Option<Notable>,
    pub providers: Vec<Arc<str>>,
    pub error: Option<Error>,
    pub attempts: Vec<Attempt>,
    pub attempts_omitted: usize,
    pub store_ms: f64,
    pub trace_id: Option<String>,
    pub params: Option<Vec<Option<String>>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Error {
    code: Option<i64>,
    message: String,
}

#[derive(Debug, Serialize)]
pub struct Attempt {
    provider: Arc<str>,
    method: &'static str,
    calls: usize,
    verdict: &'static str,
    /// From the start of the request.
    started_ms: f64,
    duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
}

impl Outcome {
    /// A batch's is that of its worst call.
    pub fn of(answers: Option<&Answers>) -> Self {
        match answers.map(worst_error) {
            None => Self::Abandoned,
            Some(None) => Self::Result,
            Some(Some(reply)) if reply.unavailable => Self::Unavailable,
            Some(Some(_)) => Self::Error,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Result => "result",
            Self::Error => "error",
            Self::Unavailable => "unavailable",
            Self::Abandoned => "abandoned",
        }
    }
}

impl Notable {
    pub const COUNT: usize = 4;

    fn as_str(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::FailedOver => "failed_over",
            Self::Slow => "slow",
            Self::Error => "error",
        }
    }
}

impl Entry {
    pub fn of(request: &Subject, answers: Option<&Answers>, duration: Duration, with_params: bool) -> Self {
        let calls = || request.message.items.iter().filter_map(|item| item.call.as_ref().ok());
        let replies = answers.iter().flat_map(|answers| &answers.items).map(|(_, reply)| reply);
        let steps = request.trail.steps();
        let lasted = |step: &Step| step.ended.unwrap_or(request.began + duration) - step.began;
        let attempt = |step: &Step| {
            let Work::Attempt { provider, method, calls } = step.work.clone() else { return None };
            let cause = step.outcome.as_ref().and_then(|outcome| outcome.cause.as_deref()).map(clean);
            let (started_ms, duration_ms) = (millis(step.began - request.began), millis(lasted(step)));
            Some(Attempt { provider, method, calls, verdict: step.verdict(), started_ms, duration_ms, cause })
        };
        let in_store = steps.kept.iter().filter(|step| matches!(step.work, Work::Store(_)));
        let name = |name: &str| one_line(shorten(name, LONGEST_NAME));
        Self {
            id: request.id(),
            at: Timestamp::now(),
            client: request.client.clone(),
            chain: request.chain.clone(),
            methods: first_few(request.message.items.iter().filter_map(|item| Some(item.method()?.name())))
                .into_iter()
                .map(name)
                .collect(),
            calls: request.message.items.len(),
            duration_ms: millis(duration),
            outcome: Outcome::of(answers),
            notable: None,
            providers: first_few(replies.filter_map(|reply| reply.provider.as_ref())).into_iter().cloned().collect(),
            error: answers.and_then(worst_error).and_then(Error::of),
            attempts: steps.kept.iter().filter_map(attempt).collect(),
            attempts_omitted: steps.omitted,
            store_ms: millis(in_store.map(lasted).sum()),
            trace_id: None,
            params: with_params.then(|| calls().take(MOST_LISTED).map(params).collect()),
        }
    }

    /// One that the config does not ask for is a debug line. `left_out` counts those like it that got no line.
    pub fn print(&self, is_wanted: bool, left_out: u64) {
        macro_rules! line {
            ($level:ident, $message:literal) => {
                tracing::$level!(
                    request_id = self.id,
                    client = self.client.as_deref(),
                    chain = &*self.chain,
                    methods = self.methods.join(","),
                    calls = self.calls,
                    duration_ms = self.duration_ms,
                    outcome = self.outcome.as_str(),
                    notable = self.notable.map(Notable::as_str),
                    provider = (!self.providers.is_empty()).then(|| self.providers.join(",")),
                    error = self.error.as_ref().map(|error| error.message.as_str()),
                    attempts = %json(&self.attempts),
                    trace_id = self.trace_id,
                    params = self.params.as_ref().map(|params| tracing::field::display(json(params))),
                    left_out = (left_out > 0).then_some(left_out),
                    $message
                )
            };
        }
        match self.outcome {
            _ if !is_wanted => line!(debug, "answered"),
            Outcome::Unavailable => line!(warn, "call not answered"),
            Outcome::Abandoned => line!(info, "caller hung up"),
            Outcome::Result | Outcome::Error => line!(info, "answered"),
        }
    }
}

impl Error {
    fn of(reply: &Reply) -> Option<Self> {
        let Payload::Error(error) = &reply.payload else { return None };
        let read = if error.as_bytes().len() <= LONGEST_ERROR { error.parse().ok() } else { None };
        let Self { code, message } = read.unwrap_or_default();
        Some(Self { code, message: clean(&message) })
    }
}

fn worst_error(answers: &Answers) -> Option<&Reply> {
    let errors = answers.items.iter().map(|(_, reply)| reply).filter(|reply| reply.payload.result().is_none());
    errors.min_by_key(|reply| !reply.unavailable)
}

/// Only of reads that are known to take no signed transaction and no password.
fn params(call: &Call) -> Option<String> {
    let is_plain = call.kind() == Kind::Read && call.method.is_listed() && call.name() != "debug_traceBlock";
    if !is_plain {
        return None;
    }
    let written = call.params.as_ref()?.as_bytes();
    let start = String::from_utf8_lossy(&written[..written.len().min(LONGEST_TEXT)]);
    Some(one_line(&without_signed_bytes(&start, |run| SIGNED.is_match(run))))
}

fn clean(text: &str) -> String {
    one_line(shorten(&without_signed_bytes(text, |_| true), LONGEST_TEXT))
}

fn first_few<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut few = Vec::new();
    for item in items {
        if few.len() < MOST_LISTED && !few.contains(&item) {
            few.push(item);
        }
    }
    few
}

fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
