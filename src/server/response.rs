//! JSON-RPC answers as HTTP responses.

use axum::{body::Body, response::Response};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use super::{body::Outgoing, wishes::AGREEMENT};
use crate::{
    buffers::Chunks,
    jsonrpc::{Answers, Payload, Reason, Reply},
    telemetry::metrics::REFUSALS,
};

const PROVIDER: HeaderName = HeaderName::from_static("x-backstop-provider");
const STALE: HeaderName = HeaderName::from_static("x-backstop-stale");
const OUTVOTED: HeaderName = HeaderName::from_static("x-backstop-outvoted");

/// viem obeys it on each of its three retries, so it stays short.
const RETRY_AFTER: HeaderValue = HeaderValue::from_static("1");

/// A batch's header lists at most this many different values.
const MOST_LISTED: usize = 8;

fn respond(answers: &Answers) -> Response {
    respond_with(answers, answers.to_chunks())
}

pub fn respond_with(answers: &Answers, text: Chunks) -> Response {
    let mut response = Response::new(Body::new(Outgoing(text)));
    if answers.items.is_empty() {
        *response.status_mut() = StatusCode::NO_CONTENT;
        return response;
    }
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    list(headers, PROVIDER, answers.items.iter().filter_map(|(_, reply)| reply.provider.as_deref()), ", ");
    if answers.items.iter().any(|(_, reply)| reply.stale) {
        headers.insert(STALE, HeaderValue::from_static("true"));
    }
    let agreements = || answers.items.iter().filter_map(|(_, reply)| reply.agreed.as_deref());
    if let Some(fewest) = agreements().map(|agreed| agreed.count).min() {
        headers.insert(AGREEMENT, fewest.into());
        list(headers, OUTVOTED, agreements().flat_map(|agreed| &agreed.outvoted).map(|name| &**name), ", ");
    }
    if answers.is_outage() {
        headers.insert(header::RETRY_AFTER, RETRY_AFTER);
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    response
}

/// Sets a header to the different ones of `values`, if there are any.
pub fn list<'a>(headers: &mut HeaderMap, name: HeaderName, mut values: impl Iterator<Item = &'a str>, separator: &str) {
    let Some(first) = values.next() else { return };
    let mut others = Vec::new();
    for value in values {
        if value != first && others.len() + 1 < MOST_LISTED && !others.contains(&value) {
            others.push(value);
        }
    }
    let value =
        if others.is_empty() { first.try_into() } else { [first, &others.join(separator)].join(separator).try_into() };
    if let Ok(value) = value {
        headers.insert(name, value);
    }
}

pub fn refuse(status: StatusCode, error: Payload) -> Response {
    let mut response = respond(&Answers::anonymous(Reply::local(error)));
    *response.status_mut() = status;
    response
}

/// The refusal of a request that was not read, for being past the limit that the config key `limit` sets.
pub fn past_limit(status: StatusCode, limit: Reason, message: &str) -> Response {
    metrics::counter!(REFUSALS, "reason" => limit.to_string()).increment(1);
    if status == StatusCode::SERVICE_UNAVAILABLE {
        return respond(&Answers::anonymous(Reply::unavailable(limit, format!("{message} ({limit})"))));
    }
    refuse(status, Payload::past_limit(limit, message))
}
