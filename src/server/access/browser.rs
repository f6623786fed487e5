//! What a browser says about the page behind a request.
//!
//! A page can send a request to any address, but it cannot choose `Origin`, `Host` or `Sec-Fetch-*`. `Origin` gives a
//! foreign page away. A page whose own name has been pointed at this machine (DNS rebinding) is not foreign, and
//! `Host` gives it away.

use std::net::IpAddr;

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts, uri::Authority};

use crate::config::access::{HostPattern, OriginPattern};

pub fn is_listed(origin: &HeaderValue, patterns: &[OriginPattern]) -> bool {
    origin.to_str().is_ok_and(|origin| patterns.iter().any(|pattern| pattern.matches(origin)))
}

/// Whether the request is addressed to a name that a stranger cannot point here.
pub fn host_is_expected(request: &Parts, patterns: &[HostPattern]) -> bool {
    // Every browser sends a host.
    let Some(host) = host(request) else { return true };
    let Ok(name) = str::from_utf8(host).map(without_port) else { return false };
    is_fixed(name) || {
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        is_fixed(&name) || patterns.iter().any(|pattern| pattern.matches(&name))
    }
}

/// Whether `origin` is the very host and port that the request is addressed to.
pub fn is_same_origin(origin: &HeaderValue, request: &Parts) -> bool {
    let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    authority.zip(host(request)).is_some_and(|((_, authority), host)| authority.as_bytes().eq_ignore_ascii_case(host))
}

/// Some WebSocket libraries name the server as their origin. The RPC listener serves no page, so no page has it.
pub fn is_own_address(origin: &HeaderValue, request: &Parts) -> bool {
    is_same_origin(origin, request) && host_is_expected(request, &[])
}

fn host(request: &Parts) -> Option<&[u8]> {
    let in_uri = || request.uri.authority().map(Authority::as_str).map(str::as_bytes);
    request.headers.get(header::HOST).map(HeaderValue::as_bytes).or_else(in_uri)
}

fn without_port(host: &str) -> &str {
    match host.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').map_or(host, |(address, _)| address),
        None => host.split_once(':').map_or(host, |(name, _)| name),
    }
}

/// Browsers resolve these without asking DNS.
fn is_fixed(name: &str) -> bool {
    name.parse::<IpAddr>().is_ok() || name == "localhost" || name.ends_with(".localhost")
}

pub fn is_preflight(request: &Parts) -> bool {
    request.method == Method::OPTIONS
}

pub fn preflight(origin: &HeaderValue, request: &Parts) -> Response {
    let allowances = [
        ("access-control-allow-methods", "GET, POST"),
        ("access-control-allow-private-network", "true"),
        // The longest that Chromium keeps one. The request itself is judged anew each time.
        ("access-control-max-age", "7200"),
    ];
    let mut response = (StatusCode::NO_CONTENT, allowances).into_response();
    if let Some(wanted) = request.headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
    share(origin, response.headers_mut());
    response
}

/// Lets pages of `origin` read a response.
pub fn share(origin: &HeaderValue, headers: &mut HeaderMap) {
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    headers.append(header::VARY, HeaderValue::from_static("origin"));
}
