//! What a provider can do wrong, and to which calls.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};

use super::Call;
use crate::support::{Gate, SEND, Signed, rpc::try_quantity};

type Chooser = dyn Fn(&Call) -> Option<Fault> + Send + Sync;
type Rewriter = dyn Fn(&Call, &mut Value) + Send + Sync;

/// Variants from `Result` on touch one call and leave the rest of its batch alone.
/// The others strike the whole HTTP request that carries the call.
#[derive(Clone)]
pub enum Fault {
    /// Never delivers the request and never answers.
    Hang,
    /// Waits, then delivers the request, even if the caller has left.
    Delay(Duration),
    /// Waits for the gate, then delivers the request, even if the caller has left.
    Hold(Gate),
    /// Delivers the request at once, and holds the reply until the gate opens.
    HoldReply(Gate),
    /// Waits for the gate, then commits the other fault.
    After(Gate, Box<Fault>),
    /// Closes the connection; the node never sees the request.
    DropBeforeDelivery,
    /// Closes the connection after the node has answered.
    DropAfterDelivery,
    /// Delivers the request, and closes the connection halfway through the reply's body.
    CutOff,
    /// Compresses the true reply.
    Gzip,
    /// Answers a batch's items last to first.
    Reverse,
    /// Answers by itself. `$ID` in the body becomes the call's id.
    Http { status: u16, headers: Vec<(&'static str, String)>, body: String },

    /// Answers with this `result`; the node never sees the call.
    Result(Value),
    /// Answers with this `error`; the node never sees the call.
    Error(Value),
    /// Answers with exactly this text. `$ID` becomes the call's id.
    Text(String),
    /// Answers a send with the hash of its bytes, and does not relay it. Not for blob transactions.
    Swallow,
    /// See [`Fault::rewrite`].
    Rewrite(Arc<Rewriter>),
}

impl Fault {
    pub fn http(status: u16, body: impl Into<String>) -> Self {
        Self::Http { status, headers: Vec::new(), body: body.into() }
    }

    pub fn error(code: i64, message: &str) -> Self {
        Self::Error(json!({"code": code, "message": message}))
    }

    /// Delivers the call, and answers with this error whatever the node said.
    pub fn error_after_delivery(code: i64, message: &str) -> Self {
        let error = json!({"code": code, "message": message});
        Self::rewrite(move |call, reply| *reply = json!({"jsonrpc": "2.0", "id": call.id, "error": error}))
    }

    /// HTTP 503.
    pub fn unavailable() -> Self {
        Self::http(503, "Service Unavailable")
    }

    /// A web page, under HTTP 200.
    pub fn html() -> Self {
        let headers = vec![("content-type", "text/html".into())];
        Self::Http { status: 200, headers, body: "<html><body><h1>Down for maintenance</h1></body></html>".into() }
    }

    /// HTTP 401.
    pub fn bad_key() -> Self {
        Self::http(401, r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32600,"message":"Must be authenticated!"}}"#)
    }

    /// HTTP 429, with `Retry-After` if seconds are given.
    pub fn throttle(retry_after: Option<u64>) -> Self {
        let headers = retry_after.map(|seconds| ("retry-after", seconds.to_string())).into_iter().collect();
        let body = r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":429,"message":"Too Many Requests"}}"#.into();
        Self::Http { status: 429, headers, body }
    }

    /// A rate-limit error under HTTP 200, for just this item if it is in a batch.
    pub fn throttle_inside_200() -> Self {
        Self::error(-32005, "request rate exceeded")
    }

    /// Delivers the call, then lets `change` edit the node's whole reply object.
    pub fn rewrite(change: impl Fn(&Call, &mut Value) + Send + Sync + 'static) -> Self {
        Self::Rewrite(Arc::new(change))
    }

    /// Only for calls of `method`.
    pub fn on(self, method: &str) -> Rule {
        let method = method.to_owned();
        self.when(move |call| call.method == method)
    }

    /// Only for sends of these very bytes.
    pub fn on_send_of(self, transaction: &Signed) -> Rule {
        let raw = json!(transaction.raw);
        self.when(move |call| call.method == SEND && call.params[0] == raw)
    }

    /// Only for calls that pass `test`.
    pub fn when(self, test: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Rule {
        Rule::hook(move |call| test(call).then(|| self.clone()))
    }

    /// Only for the next `count` calls, of any method.
    pub fn times(self, count: usize) -> Rule {
        Rule::from(self).times(count)
    }
}

/// A fault and the calls it applies to. A bare [`Fault`] applies to all, until the provider recovers.
pub struct Rule {
    choose: Box<Chooser>,
    left: usize,
}

impl Rule {
    /// The general case: `choose` picks each call's fault, or `None` to pass it to older rules.
    ///
    /// It may not call back into its own provider's `inject` or `recover`.
    pub fn hook(choose: impl Fn(&Call) -> Option<Fault> + Send + Sync + 'static) -> Self {
        Self { choose: Box::new(choose), left: usize::MAX }
    }

    /// A full node's error for a transaction count at any block number below `oldest`.
    pub fn pruned_below(oldest: u64) -> Self {
        Fault::error(-32000, "missing trie node").when(move |call| {
            call.method == "eth_getTransactionCount"
                && try_quantity(&call.params[1]).is_some_and(|block| block < oldest)
        })
    }

    /// Ends after `count` faults.
    pub fn times(self, count: usize) -> Self {
        Self { left: count, ..self }
    }

    /// Strikes every other matching call, starting with the first.
    pub fn half(self) -> Self {
        let (choose, spare) = (self.choose, AtomicBool::new(false));
        Self::hook(move |call| choose(call).filter(|_| !spare.fetch_not(Ordering::Relaxed))).times(self.left)
    }

    pub(super) fn strike(&mut self, call: &Call) -> Option<Fault> {
        let left = self.left.checked_sub(1)?;
        let fault = (self.choose)(call)?;
        self.left = left;
        Some(fault)
    }
}

impl From<Fault> for Rule {
    fn from(fault: Fault) -> Self {
        fault.when(|_| true)
    }
}
