//! A WebSocket client that never reconnects, and reads only when it is asked to.

use std::collections::VecDeque;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{net::TcpStream, time::timeout};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async,
    tungstenite::{Error, Message, client::IntoClientRequest},
};

use super::{
    PATIENCE, Rpc, request,
    traffic::{Echo, READ},
};

pub struct Socket {
    pub stream: WebSocketStream<MaybeTlsStream<TcpStream>>,
    /// Notifications that arrived while something else was awaited.
    pub events: VecDeque<Value>,
}

impl Socket {
    pub async fn open(server: &Rpc) -> Self {
        Self::try_open(server, &[]).await.expect("the handshake is accepted")
    }

    /// `Err` is the HTTP status of a refused handshake.
    pub async fn try_open(server: &Rpc, headers: &[(&'static str, &str)]) -> Result<Self, u16> {
        let mut handshake = server.ws_url().into_client_request().unwrap();
        for (name, value) in headers {
            handshake.headers_mut().insert(*name, value.parse().unwrap());
        }
        match connect_async(handshake).await {
            Ok((stream, _)) => Ok(Self { stream, events: VecDeque::new() }),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(error) => panic!("no handshake: {error}"),
        }
    }

    pub async fn send(&mut self, message: impl ToString) {
        self.stream.send(Message::text(message.to_string())).await.unwrap();
    }

    pub async fn frame(&mut self) -> Message {
        timeout(PATIENCE, self.stream.next()).await.expect("a frame in time").expect("an open socket").unwrap()
    }

    /// The next message, or the code and reason with which the socket was closed.
    pub async fn receive(&mut self) -> Result<Value, (u16, String)> {
        loop {
            match self.frame().await {
                Message::Text(text) => return Ok(serde_json::from_str(&text).unwrap()),
                Message::Close(Some(close)) => return Err((close.code.into(), close.reason.to_string())),
                frame => assert!(frame.is_ping(), "{frame:?}"),
            }
        }
    }

    /// The next message that is not a notification.
    pub async fn reply(&mut self) -> Value {
        loop {
            let message = self.receive().await.unwrap();
            if message["method"] != "eth_subscription" {
                return message;
            }
            self.events.push_back(message["params"].clone());
        }
    }

    pub async fn exchange(&mut self, message: impl ToString) -> Value {
        self.send(message).await;
        self.reply().await
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.exchange(request(1, method, params)).await
    }

    /// One read that must get its answer.
    pub async fn read(&mut self) {
        let echo = Echo::next();
        let reply = self.ask(READ, echo.params()).await;
        assert_eq!(reply["result"], echo.answer(), "{reply}");
    }

    pub async fn subscribe(&mut self, params: Value) -> Value {
        let reply = self.ask("eth_subscribe", params).await;
        assert!(reply["result"].is_string(), "{reply}");
        reply["result"].clone()
    }

    pub async fn heads(&mut self) -> Value {
        self.subscribe(json!(["newHeads"])).await
    }

    /// The subscription's next event.
    pub async fn event(&mut self, id: &Value) -> Value {
        // Pings would keep a wait for each frame going for ever.
        timeout(PATIENCE, self.next_event(id)).await.expect("an event in time")
    }

    async fn next_event(&mut self, id: &Value) -> Value {
        loop {
            if let Some(index) = self.events.iter().position(|event| event["subscription"] == *id) {
                return self.events.remove(index).unwrap()["result"].take();
            }
            let message = self.receive().await.unwrap();
            assert_eq!(message["method"], "eth_subscription", "{message}");
            self.events.push_back(message["params"].clone());
        }
    }

    /// Reads up to the close, and returns its code and reason.
    pub async fn closed(&mut self) -> (u16, String) {
        loop {
            match self.receive().await {
                Ok(message) => self.events.push_back(message["params"].clone()),
                Err(close) => return close,
            }
        }
    }
}
