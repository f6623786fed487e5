//! JSON-RPC 2.0. Only envelopes are parsed: ids, params, results and errors stay the bytes that were written.

mod anchor;
mod answers;
mod bounded;
mod call;
mod criteria;
mod json;
mod logs;
mod message;
mod methods;
mod reason;
mod reply;
mod scan;

pub use self::{
    anchor::{Anchor, Bound, LogRange},
    answers::Answers,
    bounded::{First, Listed, Object, tree},
    call::Call,
    criteria::Criteria,
    json::{Json, Quantity},
    logs::{LogGroup, LogList},
    message::{Item, Message},
    methods::{Kind, Method, Shows, Weight},
    reason::Reason,
    reply::{Agreed, Payload, Reply, Soundness},
    scan::{Scanner, unquoted},
};

/// Error codes that the gateway writes.
pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const SERVER: i64 = -32000;
    pub const UNAVAILABLE: i64 = -32002;
    pub const LIMIT: i64 = -32005;
}
