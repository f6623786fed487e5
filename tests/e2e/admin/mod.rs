//! The admin listener, the status page, access control and reloads.

mod keys;
mod limits;
mod listener;
mod origins;
mod page;
mod reload;
mod terminal;

use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::{net::TcpStream, time::timeout};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async,
    tungstenite::{Error, Message, client::IntoClientRequest},
};

use crate::support::{
    PATIENCE, Response, Rpc, Stack, request,
    traffic::{Echo, READ},
};

const KEY: &str = "first-key-0123456789";
const OTHER_KEY: &str = "other-key-0123456789";
const TOKEN: &str = "admin-token-0123456789";
const READ_TOKEN: &str = "read-token-0123456789";

/// Alerts that hardly wait to fire or resolve.
const PROMPT_ALERTS: &str = "[alerts]\nfire_after = \"100ms\"\nresolve_after = \"100ms\"";

/// A stack with these settings under `[access]`.
async fn guarded(access: &str) -> Stack {
    Stack::start_with(&format!("[access]\n{access}"), "", "").await
}

fn key_toml(name: &str, key: &str, settings: &str) -> String {
    format!("[[access.keys]]\nname = \"{name}\"\nkey = \"{key}\"\n{settings}\n")
}

/// One read with these headers. HTTP 200 must come with the right answer.
async fn knock(rpc: &Rpc, headers: &[(&str, &str)]) -> Response {
    let echo = Echo::next();
    let response = rpc.ask_with(headers, READ, echo.params()).await;
    if response.status == 200 {
        assert_eq!(response.result(), echo.answer());
    }
    response
}

struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Socket {
    /// `Err` is the HTTP status of a refused handshake.
    async fn open(rpc: &Rpc, headers: &[(&'static str, &str)]) -> Result<Self, u16> {
        let mut handshake = rpc.ws_url().into_client_request().unwrap();
        for (name, value) in headers {
            handshake.headers_mut().insert(*name, value.parse().unwrap());
        }
        match connect_async(handshake).await {
            Ok((stream, _)) => Ok(Self(stream)),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(error) => panic!("no handshake: {error}"),
        }
    }

    /// The whole reply. No subscription may have an event to deliver meanwhile.
    async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.0.send(Message::text(request(1, method, params).to_string())).await.unwrap();
        self.next().await.expect("the socket stays open")
    }

    async fn read(&mut self) {
        let echo = Echo::next();
        let reply = self.ask(READ, echo.params()).await;
        assert_eq!(reply["result"], echo.answer(), "{reply}");
    }

    /// `Err` is the code that the gateway closed it with.
    async fn next(&mut self) -> Result<Value, u16> {
        loop {
            match timeout(PATIENCE, self.0.next()).await.unwrap().unwrap().unwrap() {
                Message::Text(text) => return Ok(serde_json::from_str(&text).unwrap()),
                Message::Close(frame) => return Err(frame.unwrap().code.into()),
                _ => {}
            }
        }
    }
}
