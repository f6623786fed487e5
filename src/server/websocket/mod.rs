//! JSON-RPC over WebSocket: every call that HTTP serves, and subscriptions.
//!
//! What a socket is sent is always a prefix of what it is owed. Rather than leave something out, the
//! gateway closes the socket and says why.

mod close;
mod outbox;
mod session;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{
    Request, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use hyper::{body::Incoming, upgrade::Upgraded};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::server::create_response_with_body,
        protocol::{Role, WebSocketConfig},
    },
};

use super::{App, access::Client};
use crate::{
    gateway::Endpoint,
    jsonrpc::{Answers, Payload, Reply, code},
    telemetry::metrics::{REFUSALS, SOCKETS},
};

/// Each socket keeps one to read and one to write. The library's default is 32 times this.
const BUFFER: usize = 4 << 10;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

/// Counts the open sockets.
#[derive(Default)]
pub struct Sockets(Arc<AtomicUsize>);

/// One socket's place among them.
struct Seat(Arc<AtomicUsize>);

impl Sockets {
    fn seat(&self, max: usize) -> Option<Seat> {
        self.0.try_update(Ordering::Relaxed, Ordering::Relaxed, |open| (open < max).then_some(open + 1)).ok()?;
        metrics::gauge!(SOCKETS).increment(1);
        Some(Seat(Arc::clone(&self.0)))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
        metrics::gauge!(SOCKETS).decrement(1);
    }
}

/// Answers the handshake of a client that has been admitted, and serves its socket in a task.
pub fn upgrade(app: Arc<App>, endpoint: Arc<Endpoint>, client: Client, request: Request<Incoming>) -> Response {
    let response = match create_response_with_body(&request, Body::empty) {
        Ok(response) => response,
        Err(error) => return refuse(StatusCode::BAD_REQUEST, Payload::error(code::INVALID_REQUEST, error.to_string())),
    };
    let config = app.gateway.config();
    let max = config.websocket.max_sockets;
    let Some(seat) = app.sockets.seat(max) else {
        metrics::counter!(REFUSALS, "reason" => "max_sockets").increment(1);
        let refusal = Payload::past_limit("websocket.max_sockets", format!("the gateway has its limit of {max} sockets"));
        return ([(RETRY_AFTER, "1")], refuse(StatusCode::SERVICE_UNAVAILABLE, refusal)).into_response();
    };
    let max_size = usize::try_from(config.server.max_request_size.as_u64()).ok();
    let limits = WebSocketConfig::default()
        .read_buffer_size(BUFFER)
        .write_buffer_size(BUFFER)
        .max_message_size(max_size)
        .max_frame_size(max_size);
    let upgraded = hyper::upgrade::on(request);
    endpoint.tasks.clone().critical(async move {
        if let Ok(stream) = upgraded.await {
            let socket = Socket::from_raw_socket(TokioIo::new(stream), Role::Server, Some(limits)).await;
            session::serve(socket, app, endpoint, client, seat).await;
        }
    });
    response
}

fn refuse(status: StatusCode, error: Payload) -> Response {
    let body = Answers::anonymous(Reply::local(error)).to_bytes().unwrap_or_default();
    (status, [(CONTENT_TYPE, "application/json")], body).into_response()
}
