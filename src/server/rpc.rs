//! JSON-RPC over HTTP. This is the hot path, so it is a plain function and not a router.

use std::{convert::Infallible, net::IpAddr, sync::Arc};

use axum::response::Response;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, header, request::Parts};
use hyper::body::Incoming;

use super::{
    App,
    access::Client,
    body::{self, Unread},
    gzip, probes, requests,
    response::{list, past_limit, refuse, respond_with},
    websocket,
    wishes::{self, idempotency_key},
};
use crate::{
    buffers::Overflow,
    gateway::{Caller, Endpoint, Wishes},
    jsonrpc::{Message, Payload, Reason, code},
    tasks::let_others_run,
    telemetry::traces::Parent,
    tx::{self, Sender},
};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const ROUTE: HeaderName = HeaderName::from_static("x-backstop-route");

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
                    let parent = Parent::of(&request.headers);
                    let takes_gzip = gzip::is_accepted(&request.headers);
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
    let mut request = requests::Request::new(app, endpoint, &caller, id, parent, message);
    // Requests that came together are all read before any is sent on, and their replies before any is written. Writes
    // that follow each other cost the kernel fewer wake-ups.
    let_others_run().await;
    let answers = request.answer(&mut caller).await;
    drop(request);
    let mut response = respond_with(&answers, answers.to_parked_chunks(&app.gateway.limits.buffers).await);
    if caller.wishes.explain {
        list(
            response.headers_mut(),
            ROUTE,
            answers.items.iter().map(|(_, reply)| reply.route.as_deref().map_or("gateway", String::as_str)),
            " | ",
        );
    }
    if let Some(throttled) = throttled {
        throttled.mark(&mut response);
    }
    drop(answers);
    let_others_run().await;
    response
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
