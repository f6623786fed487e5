//! JSON-RPC over WebSocket: every call that HTTP serves, and subscriptions.
//!
//! What a socket is sent is always a prefix of what it is owed. Rather than leave something out, the
//! gateway closes the socket and says why.

mod close;
mod intake;
mod outbox;
mod session;
mod socket;

use std::sync::Arc;

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{Request, StatusCode};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::io::{join, split};
use tokio_tungstenite::tungstenite::{
    handshake::server::create_response_with_body,
    protocol::{Role, WebSocketConfig},
};

pub use self::socket::Sockets;
use self::{
    intake::Intake,
    socket::{Connection, Socket},
};
use super::{App, access::Client, response::past_limit, wishes::idempotency_key};
use crate::{
    gateway::{Endpoint, Wishes},
    jsonrpc::Reason,
};

/// Each socket keeps one to read and one to write. The library's default is 32 times this.
const BUFFER: usize = 4 << 10;

/// Answers the handshake of a client that has been admitted, and serves its socket in a task.
pub fn upgrade(
    app: Arc<App>,
    endpoint: Arc<Endpoint>,
    client: Client,
    wishes: Wishes,
    request: Request<Incoming>,
) -> Response {
    let response = match create_response_with_body(&request, Body::empty) {
        Ok(response) => response,
        Err(error) => return (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    };
    let max = app.gateway.config().websocket.max_sockets;
    let Some(permit) = app.sockets.try_acquire(max) else {
        let message = format!("the gateway is at its limit of {max} sockets");
        return past_limit(StatusCode::SERVICE_UNAVAILABLE, Reason::MaxSockets, &message);
    };
    let key = idempotency_key(request.headers());
    let upgraded = hyper::upgrade::on(request);
    app.callers.clone().critical(async move {
        if let Some(socket) = Box::pin(open(&app, upgraded)).await {
            session::serve(socket, app, endpoint, client, key, wishes, permit).await;
        }
    });
    response
}

async fn open(app: &App, upgraded: OnUpgrade) -> Option<Socket> {
    let parts = upgraded.await.ok()?.downcast::<TokioIo<Connection>>().ok()?;
    let mut connection = parts.io.into_inner();
    // The listener's timeout would cut off a stalled reader before it could be told why.
    connection.as_mut().set_write_timeout_pinned(None);
    let (reader, writer) = split(connection);

    let server = app.gateway.config().server.clone();
    let stream = join(Intake::new(reader, &app.sockets.buffered, server.max_buffered.as_u64()), writer);
    let max_size = usize::try_from(server.max_request_size.as_u64()).ok();
    let limits = WebSocketConfig::default()
        .read_buffer_size(BUFFER)
        .write_buffer_size(BUFFER)
        .max_message_size(max_size)
        .max_frame_size(max_size);
    Some(Socket::from_partially_read(stream, parts.read_buf.to_vec(), Role::Server, Some(limits)).await)
}
