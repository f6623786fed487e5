//! JSON-RPC over HTTP. This is the hot path, so it is a plain function and not a router.

use std::{convert::Infallible, net::IpAddr, sync::Arc};

use axum::{body::Body, response::Response};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, header, request::Parts};
use hyper::body::Incoming;
use tokio::task::yield_now;

use super::{
    App,
    access::Client,
    body::{self, Chunks, Unread},
    gzip, probes, requests, websocket,
    wishes::{self, AGREEMENT},
};
use crate::{
    buffers::Overflow,
    gateway::{Caller, Endpoint, Wishes},
    jsonrpc::{Answers, Message, Payload, Reason, Reply, code},
    telemetry::{metrics::REFUSALS, traces::Parent},
    tx::{self, Sender},
};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const PROVIDER: HeaderName = HeaderName::from_static("x-backstop-provider");
const STALE: HeaderName = HeaderName::from_static("x-backstop-stale");
const OUTVOTED: HeaderName = HeaderName::from_static("x-backstop-outvoted");
const ROUTE: HeaderName = HeaderName::from_static("x-backstop-route");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// viem obeys it on each of its three retries, so it stays short.
const RETRY_AFTER: HeaderValue = HeaderValue::from_static("1");

/// A batch's header lists at most this many different values.
const MOST_LISTED: usize = 8;

pub(super) async fn handle(app: Arc<App>, request: Request<Incoming>, peer: IpAddr) -> Result<Response, Infallible> {
    let (request, body) = request.into_parts();
    if request.method != Method::POST
        && let Some(response) = probes::answer(&app, &request.uri)
    {
        return Ok(response);
    }
    let id = request_id(&request.headers);
    let mut response = match app.access.admit(&request, peer) {
        Ok(mut client) => {
            let mut response = match enter(&app, &mut client, &request.headers) {
                Err(refusal) => *refusal,
                Ok((endpoint, wishes)) if request.method == Method::POST => {
                    let (parent, takes_gzip) = (Parent::of(&request.headers), gzip::is_accepted(&request.headers));
                    let caller = caller(&app, &client, request, wishes);
                    let response = post(&app, &endpoint, &client, caller, body, &id, parent).await;
                    if takes_gzip {
                        gzip::compress(response, app.gateway.config().server.compress_above.0)
                    } else {
                        response
                    }
                }
                Ok((endpoint, wishes)) if request.headers.contains_key(header::UPGRADE) => websocket::upgrade(
                    app.clone(),
                    endpoint,
                    client.clone(),
                    wishes,
                    Request::from_parts(request, body),
                ),
                Ok(_) => wrong_method(),
            };
            client.decorate(response.headers_mut());
            response
        }
        Err(response) => response,
    };
    response.headers_mut().insert(REQUEST_ID, id);
    Ok(response)
}

/// The chain that the request is for, if its client may use that.
fn enter(app: &App, client: &mut Client, headers: &HeaderMap) -> Result<(Arc<Endpoint>, Wishes), Box<Response>> {
    let endpoint = app.gateway.endpoint(client.chain()).map_err(|unknown| refuse(StatusCode::NOT_FOUND, unknown))?;
    app.access.bind(client, endpoint.chain.name())?;
    let wishes =
        wishes::read(headers, &endpoint.chain).map_err(|unreadable| refuse(StatusCode::BAD_REQUEST, unreadable))?;
    Ok((endpoint, wishes))
}

/// Takes the head, which would keep the connection's buffer in use for as long as the call runs.
fn caller(app: &App, client: &Client, request: Parts, wishes: Wishes) -> Caller {
    let sender = Sender { idempotency_key: idempotency_key(&request.headers), ..app.access.sender(client) };
    Caller { sender, wishes, trail: Arc::default() }
}

pub(super) fn idempotency_key(headers: &HeaderMap) -> Option<String> {
    headers.get(IDEMPOTENCY_KEY).map(|key| key.as_bytes().escape_ascii().to_string())
}

async fn post(
    app: &App,
    endpoint: &Endpoint,
    client: &Client,
    mut caller: Caller,
    body: Incoming,
    id: &HeaderValue,
    parent: Parent,
) -> Response {
    let config = app.gateway.config();
    let limits = &config.server;
    let mut message = match body::read(body, &app.gateway.limits.buffers, limits).await {
        Ok(body) => Message::parse(body, limits.max_batch, tx::shed),
        Err(Unread::Overflow(Overflow::Body)) => {
            let message = format!("the request is past the limit of {}", limits.max_request_size);
            return past_limit(StatusCode::PAYLOAD_TOO_LARGE, Reason::MaxRequestSize, &message);
        }
        Err(Unread::Overflow(Overflow::Total)) => {
            return past_limit(
                StatusCode::SERVICE_UNAVAILABLE,
                Reason::MaxBuffered,
                "the gateway has no buffer free for the request",
            );
        }
        Err(Unread::Slow) => {
            let message = format!("the request took more than {:?} to arrive", limits.client_timeout);
            return past_limit(StatusCode::REQUEST_TIMEOUT, Reason::ClientTimeout, &message);
        }
        Err(Unread::Broken) => {
            return refuse(StatusCode::BAD_REQUEST, Payload::error(code::PARSE, "the request was cut off"));
        }
    };
    let throttled = app.access.screen(client, &mut message);
    let answers = requests::Request::new(app, endpoint, &caller, id, parent, message).answer(&mut caller).await;
    let mut response = respond(&answers);
    if caller.wishes.explain {
        list(
            response.headers_mut(),
            ROUTE,
            answers.items.iter().map(|(_, reply)| reply.route.as_deref().unwrap_or("gateway")),
            " | ",
        );
    }
    throttled.inspect(|throttled| throttled.mark(&mut response));
    drop(answers);
    // Replies that are ready together are then written back to back, which costs the kernel fewer wake-ups.
    yield_now().await;
    response
}

fn respond(answers: &Answers) -> Response {
    let mut response = Response::new(Body::new(Chunks(answers.to_chunks().into_iter())));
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
fn list<'a>(headers: &mut HeaderMap, name: HeaderName, mut values: impl Iterator<Item = &'a str>, separator: &str) {
    let Some(first) = values.next() else { return };
    let mut others = Vec::new();
    for value in values {
        if value != first && others.len() + 1 < MOST_LISTED && !others.contains(&value) {
            others.push(value);
        }
    }
    let value =
        if others.is_empty() { first.try_into() } else { [first, &others.join(separator)].join(separator).try_into() };
    headers.extend(value.ok().map(|value: HeaderValue| (name, value)));
}

fn refuse(status: StatusCode, error: Payload) -> Response {
    let mut response = respond(&Answers::anonymous(Reply::local(error)));
    *response.status_mut() = status;
    response
}

/// The refusal of a request that was not read, for being past the limit that the config key `limit` sets.
pub(super) fn past_limit(status: StatusCode, limit: Reason, message: &str) -> Response {
    metrics::counter!(REFUSALS, "reason" => limit.to_string()).increment(1);
    if status == StatusCode::SERVICE_UNAVAILABLE {
        return respond(&Answers::anonymous(Reply::unavailable(limit, format!("{message} ({limit})"))));
    }
    refuse(status, Payload::past_limit(limit, message))
}

fn wrong_method() -> Response {
    let error = Payload::error(code::INVALID_REQUEST, "send JSON-RPC here with POST, or open a WebSocket");
    let mut response = refuse(StatusCode::METHOD_NOT_ALLOWED, error);
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST"));
    response
}

/// The caller's own id is kept if it is short and plain, so that one id can run through several services' logs.
fn request_id(headers: &HeaderMap) -> HeaderValue {
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(byte);
    let given = headers.get(REQUEST_ID).filter(|id| (1..=128).contains(&id.len()) && id.as_bytes().iter().all(plain));
    given.cloned().unwrap_or_else(|| fastrand::u64(..).into())
}
