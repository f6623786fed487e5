//! One socket's messages. They are answered concurrently, and each one read is answered before the socket closes.

use std::{collections::HashMap, future::pending, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream::SplitStream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_tungstenite::tungstenite::{self, Error, error::ProtocolError};

use super::{
    Seat, Socket,
    close::Close,
    outbox::{self, Outbox},
};
use crate::{
    feed::{Id, Subscription},
    gateway::{Caller, Endpoint},
    jsonrpc::{Answers, Call, Item, Kind, Message, Payload, Reply, code},
    server::{App, access::Client},
    tx::Sender,
};

struct Session {
    app: Arc<App>,
    endpoint: Arc<Endpoint>,
    client: Client,
    outbox: Arc<Outbox>,
    subscriptions: Mutex<HashMap<Id, Subscription>>,
    max_subscriptions: usize,
    /// Held by the calls too, so that hanging up and coming back does not get around the limits.
    _seat: Seat,
}

pub(super) async fn serve(socket: Socket, app: Arc<App>, endpoint: Arc<Endpoint>, client: Client, seat: Seat) {
    let config = app.gateway.config();
    let (outbox, mut writer) = outbox::new(&config, &endpoint.tasks);
    let (max_subscriptions, max_in_flight) = (config.websocket.max_subscriptions, config.websocket.max_in_flight);
    drop(config);
    let subscriptions = Mutex::default();
    let session = Arc::new(Session { app, endpoint, client, outbox, subscriptions, max_subscriptions, _seat: seat });

    let (mut sink, mut stream) = socket.split();
    let close = tokio::select! {
        close = writer.run(&mut sink) => close,
        () = session.attend(&mut stream, max_in_flight) => None,
    };
    session.subscriptions.lock().clear();
    let patience = writer.finish();
    if let (Some(close), Ok(mut socket)) = (close, sink.reunite(stream)) {
        let _ = patience.bear(Box::pin(close.announce(&mut socket))).await;
    }
}

impl Session {
    /// Returns when the client has gone. If the gateway is the one to close, the writer has the last word.
    async fn attend(self: &Arc<Self>, stream: &mut SplitStream<Socket>, max_in_flight: u16) {
        let turns = Arc::new(Semaphore::new(max_in_flight.into()));
        let reason = tokio::select! {
            reason = self.read(stream, &turns) => reason,
            reason = self.outbox.closing() => Some(reason),
            () = self.endpoint.tasks.stopping() => Some(Close::Stopping),
            () = self.app.access.revoked(&self.client) => Some(Close::Revoked),
        };
        let Some(reason) = reason else { return };
        self.outbox.close(reason);
        self.subscriptions.lock().clear();
        let _all_answered = turns.acquire_many(max_in_flight.into()).await;
        self.outbox.end();
        pending().await
    }

    /// Past `turns` it stops reading, so a client that sends too fast is slowed and loses nothing.
    async fn read(self: &Arc<Self>, stream: &mut SplitStream<Socket>, turns: &Arc<Semaphore>) -> Option<Close> {
        loop {
            let turn = Arc::clone(turns).acquire_owned().await.ok()?;
            let received = stream.next().await?;
            let max_size = self.app.gateway.config().server.max_request_size;
            match received {
                Ok(message @ (tungstenite::Message::Text(_) | tungstenite::Message::Binary(_)))
                    if message.len() as u64 <= max_size.as_u64() =>
                {
                    // A task of its own, so that a send goes on if its caller hangs up.
                    self.endpoint.tasks.critical(Arc::clone(self).answer(message.into_data(), turn));
                }
                Ok(tungstenite::Message::Text(_) | tungstenite::Message::Binary(_)) | Err(Error::Capacity(_)) => {
                    let refusal = Payload::past_limit("max_request_size", format!("the message is larger than {max_size}"));
                    self.outbox.reply(Answers::anonymous(Reply::local(refusal)).to_chunks(), turn);
                    return Some(Close::TooLarge);
                }
                Ok(_) => {}
                Err(Error::Protocol(ProtocolError::ResetWithoutClosingHandshake)) => return None,
                Err(Error::Protocol(_) | Error::Utf8(_)) => return Some(Close::Protocol),
                Err(_) => return None,
            }
        }
    }

    async fn answer(self: Arc<Self>, text: Bytes, turn: OwnedSemaphorePermit) {
        let mut message = Message::parse(text, self.app.gateway.config().server.max_batch);
        self.app.access.screen(&self.client, &mut message);
        let own = message.items.iter_mut().filter(|item| item.call.as_ref().is_ok_and(|call| call.kind() == Kind::Subscription));
        let opened = join_all(own.map(|item| self.answer_own(item)).collect::<Vec<_>>()).await;

        let caller = Caller { sender: Sender { client: self.client.name(), idempotency_key: None }, explain: false };
        let answers = self.endpoint.answer(message, &caller).await;
        self.outbox.reply(answers.to_chunks(), turn);
        let subscriptions = self.subscriptions.lock();
        opened.iter().flatten().filter_map(|id| subscriptions.get(id)).for_each(Subscription::start);
    }

    /// Answers `eth_subscribe` or `eth_unsubscribe` in place, and returns the id of a new subscription.
    async fn answer_own(&self, item: &mut Item) -> Option<Id> {
        let call = item.call.as_ref().ok()?;
        let (reply, opened) = if call.name() == "eth_unsubscribe" {
            (Reply::local(self.unsubscribe(call)), None)
        } else if item.id.is_none() {
            // Nobody would learn its id.
            (Reply::local(Payload::of(&())), None)
        } else {
            match self.subscribe(call).await {
                Ok(id) => (Reply::local(Payload::of(&id)), Some(id)),
                Err(refusal) => (refusal, None),
            }
        };
        item.call = Err(reply);
        opened
    }

    async fn subscribe(&self, call: &Call) -> Result<Id, Reply> {
        let subscription = self.endpoint.feed.subscribe(call, self.outbox.clone()).await?;
        let (mut subscriptions, max) = (self.subscriptions.lock(), self.max_subscriptions);
        if subscriptions.len() >= max {
            let message = format!("this socket has its limit of {max} subscriptions");
            return Err(Reply::local(Payload::past_limit("websocket.max_subscriptions", message)));
        }
        let id = subscription.id();
        subscriptions.insert(id, subscription);
        Ok(id)
    }

    fn unsubscribe(&self, call: &Call) -> Payload {
        match call.param::<String>(0) {
            Some(id) => Payload::of(&id.parse().is_ok_and(|id: Id| self.subscriptions.lock().remove(&id).is_some())),
            None => Payload::error(code::INVALID_PARAMS, "the first parameter must be a subscription id"),
        }
    }
}
