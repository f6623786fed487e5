//! A provider's WebSocket, for calls or for its notifications.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, StreamExt};
use http::{
    HeaderMap, HeaderValue, Response,
    header::{AUTHORIZATION, USER_AGENT},
};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio_tungstenite::{
    Connector, MaybeTlsStream, WebSocketStream, client_async_tls_with_config,
    tungstenite::{Error, Message, client::IntoClientRequest, protocol::WebSocketConfig},
};
use tower::ServiceExt;
use url::Url;

pub use super::sockets::Protocol;
use super::{Failure, dial::Dialer, http::unreachable, secret_headers};
use crate::{
    buffers::{Buffer, Overflow},
    config::{self, Invalid, SecretUrl},
    outbound,
};

const READ_BUFFER: usize = 16 * 1024;

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub struct WebSocket {
    url: Url,
    headers: HeaderMap,
    tls: Arc<ClientConfig>,
    limits: WebSocketConfig,
}

impl WebSocket {
    /// `url` is one of the provider's, and `max_size` the limit on a message from it.
    pub fn new(config: &config::Provider, url: &SecretUrl, max_size: u64) -> Result<Self, Invalid> {
        let tls = outbound::tls(config.ca_file.as_deref()).map_err(|why| Invalid::new("ca_file", why))?;
        let mut headers = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(outbound::USER_AGENT))]);
        headers.extend(secret_headers(config)?);
        if let Some(credentials) = url.basic_auth() {
            // In place of the HTTP URL's: servers refuse two, or read the first.
            headers.insert(AUTHORIZATION, credentials);
        }
        let max_size = usize::try_from(max_size).ok();
        let limits = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER)
            .max_message_size(max_size)
            .max_frame_size(max_size);
        Ok(Self { url: url.expose().clone(), headers, tls: tls.into(), limits })
    }
}

impl Protocol for WebSocket {
    type Socket = Socket;

    async fn open(&self) -> Result<Result<Socket, Response<Bytes>>, Failure> {
        let mut request =
            self.url.as_str().into_client_request().map_err(|error| Failure::Unreachable(describe(&error)))?;
        request.headers_mut().extend(self.headers.clone());
        let origin = outbound::origin(&self.url).parse().map_err(|error| unreachable(&error))?;
        let stream = Dialer::to(&self.url).oneshot(origin).await.map_err(|error| unreachable(&*error))?.into_inner();
        let tls = Connector::Rustls(self.tls.clone());
        match client_async_tls_with_config(request, stream, Some(self.limits), Some(tls)).await {
            Ok((socket, _)) => Ok(Ok(socket)),
            // These tell of its key or its limits, as they would over HTTP.
            Err(Error::Http(refusal)) if matches!(refusal.status().as_u16(), 401..=403 | 429) => {
                Ok(Err(refusal.map(|body| body.unwrap_or_default().into())))
            }
            Err(error) => Err(Failure::Unreachable(describe(&error))),
        }
    }

    fn is_quiet(socket: &mut Socket) -> bool {
        loop {
            match socket.next().now_or_never() {
                None => return true,
                Some(Some(Ok(Message::Ping(_) | Message::Pong(_)))) => {}
                Some(_) => return false,
            }
        }
    }

    async fn exchange(socket: &mut Socket, body: Bytes, reply: &mut Buffer<'_>) -> Result<(), Failure> {
        // A caller's params are passed on as they came. Where they are not UTF-8, it is for the node to say so.
        let message = body.clone().try_into().map_or(Message::Binary(body), Message::Text);
        socket.send(message).await?;
        loop {
            let message = next(socket).await?;
            if !message.is_ping() && !message.is_pong() {
                return reply.push(&message.into_data()).map_err(Failure::Overflow);
            }
        }
    }
}

/// The end of the socket is a failure.
pub async fn next(socket: &mut Socket) -> Result<Message, Failure> {
    match socket.next().await.transpose()? {
        Some(Message::Close(Some(last))) if !last.reason.is_empty() => {
            Err(Failure::Broken(format!("it closed the connection: {}", last.reason)))
        }
        None | Some(Message::Close(_)) => Err(Failure::Broken("it closed the connection".into())),
        Some(message) => Ok(message),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Capacity(_) => Self::Overflow(Overflow::Body),
            error => Self::Broken(describe(&error)),
        }
    }
}

/// Says nothing that could hold the URL.
fn describe(error: &Error) -> String {
    match error {
        Error::Io(error) if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => error.to_string(),
        Error::Io(error) => error.kind().to_string(),
        Error::Http(response) => format!("HTTP {}", response.status()),
        Error::Protocol(error) => error.to_string(),
        _ => "the connection failed".into(),
    }
}
