//! One socket's messages. They are answered concurrently, and each one read is answered before the socket closes.

use std::{collections::HashMap, future::pending, io::ErrorKind, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream::SplitStream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_tungstenite::tungstenite::{Error, error::ProtocolError};

use super::{
    close::Close,
    intake::Arriving,
    outbox::{self, Outbox},
    socket::{Socket, SocketPermit},
};
use crate::{
    buffers::Overflow,
    feed::{Id, Subscription},
    gateway::{Caller, Endpoint, Wishes},
    jsonrpc::{Answers, Call, Item, Kind, Message, Payload, Reason, Reply, code},
    server::{App, access::Client, requests::Request},
    telemetry::traces::Parent,
    tx::{KeyMisuse, Sender, shed},
};

struct Session {
    app: Arc<App>,
    endpoint: Arc<Endpoint>,
    client: Client,
    /// From the handshake. It cannot be honoured, so the socket's sends are refused.
    idempotency_key: Option<String>,
    /// From the handshake too.
    wishes: Wishes,
    arriving: Arriving,
    outbox: Arc<Outbox>,
    subscriptions: Mutex<HashMap<Id, Subscription>>,
    max_subscriptions: usize,
    /// Held by the calls too, so that hanging up and coming back does not get around the limits.
    _permit: SocketPermit,
}

pub(super) async fn serve(
    socket: Socket,
    app: Arc<App>,
    endpoint: Arc<Endpoint>,
    client: Client,
    idempotency_key: Option<String>,
    wishes: Wishes,
    permit: SocketPermit,
) {
    let config = app.gateway.config();
    let (outbox, mut writer) = outbox::new(&config, &app.callers);
    let max_subscriptions = config.websocket.max_subscriptions;
    let max_in_flight = config.websocket.max_in_flight;
    drop(config);
    let arriving = socket.get_ref().reader().arriving();
    let subscriptions = Mutex::default();
    let session = Arc::new(Session {
        app,
        endpoint,
        client,
        idempotency_key,
        wishes: Wishes { explain: false, ..wishes },
        arriving,
        outbox,
        subscriptions,
        max_subscriptions,
        _permit: permit,
    });

    let (mut sink, mut stream) = socket.split();
    let close = tokio::select! {
        close = writer.run(&mut sink) => close,
        () = session.attend(&mut stream, max_in_flight) => None,
    };
    session.subscriptions.lock().clear();
    let write_timeout = writer.finish();
    if let (Some(close), Ok(mut socket)) = (close, sink.reunite(stream)) {
        let _ = write_timeout.run(Box::pin(close.announce(&mut socket))).await;
    }
}

impl Session {
    /// Returns when the client has gone. If the gateway is the one to close, the writer has the last word.
    async fn attend(self: &Arc<Self>, stream: &mut SplitStream<Socket>, max_in_flight: u16) {
        let turns = Arc::new(Semaphore::new(max_in_flight.into()));
        // Tokens of its own, since a shared one is a lock that every event on every socket would take.
        let callers = self.app.callers.child();
        let chain = self.endpoint.tasks.child();
        let reason = tokio::select! {
            reason = self.read(stream, &turns) => reason,
            reason = self.outbox.closing() => Some(reason),
            () = callers.stopping() => Some(Close::Stopping),
            () = chain.stopping() => Some(Close::Stopping),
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
            let received = stream.next().await?.inspect(|message| self.arriving.took(message));
            let message = match received {
                Ok(message) if message.is_text() || message.is_binary() => self.parse(message.into_data()),
                Ok(_) => continue,
                Err(Error::Capacity(_)) => None,
                Err(Error::Io(error)) if error.kind() == ErrorKind::OutOfMemory => return Some(Close::NoBuffer),
                Err(Error::Protocol(ProtocolError::ResetWithoutClosingHandshake)) => return None,
                Err(Error::Protocol(_) | Error::Utf8(_)) => return Some(Close::Protocol),
                Err(_) => return None,
            };
            let Some(message) = message else {
                let limit = self.app.gateway.config().server.max_request_size;
                let refusal =
                    Payload::past_limit(Reason::MaxRequestSize, format!("the message is past the limit of {limit}"));
                self.outbox.reply(Answers::anonymous(Reply::local(refusal)).to_chunks(), turn);
                return Some(Close::TooLarge);
            };
            // A task of its own, so that a send goes on if its caller hangs up.
            self.app.callers.critical(Arc::clone(self).answer(message, turn));
        }
    }

    /// Counts the text against the buffers, as for HTTP. `None` if it is too large.
    fn parse(&self, text: Bytes) -> Option<Message> {
        let server = &self.app.gateway.config().server;
        let mut buffer = self.app.gateway.limits.buffers.start(server.max_request_size.as_u64());
        match buffer.push(&text) {
            Ok(()) => Some(Message::parse(buffer.into_bytes(), server.max_batch, shed)),
            Err(Overflow::Body) => None,
            Err(Overflow::Total) => {
                let why = "the gateway has no buffer free for the request (max_buffered)";
                let mut message = Message::parse(text, server.max_batch, shed);
                message
                    .turn_away(|call| shed(call, why).unwrap_or_else(|| Reply::unavailable(Reason::MaxBuffered, why)));
                Some(message)
            }
        }
    }

    async fn answer(self: Arc<Self>, mut message: Message, turn: OwnedSemaphorePermit) {
        self.app.access.screen(&self.client, &mut message);
        let own = message
            .items
            .iter_mut()
            .filter(|item| item.call.as_ref().is_ok_and(|call| call.kind() == Kind::Subscription));
        let opened = join_all(own.map(|item| self.answer_own(item)).collect::<Vec<_>>()).await;

        let key = self.idempotency_key.clone().filter(|key| !key.is_empty());
        let misused_key = key.as_ref().map(|_| KeyMisuse::OnSocket);
        let sender = Sender { idempotency_key: key, misused_key, ..self.app.access.sender(&self.client) };
        let mut caller = Caller { sender, wishes: self.wishes.clone(), trail: Arc::default() };
        let id = fastrand::u64(..).into();
        let answers =
            Request::new(&self.app, &self.endpoint, &caller, &id, Parent::default(), message).answer(&mut caller).await;
        self.outbox.reply(answers.to_parked_chunks(&self.app.gateway.limits.buffers).await, turn);
        let subscriptions = self.subscriptions.lock();
        for subscription in opened.iter().flatten().filter_map(|id| subscriptions.get(id)) {
            subscription.start();
        }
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
        self.endpoint.count(call, &reply);
        item.answer(reply);
        opened
    }

    async fn subscribe(&self, call: &Call) -> Result<Id, Reply> {
        let demand = self.endpoint.chain.demand(self.client.name().as_ref(), self.wishes.agreement);
        let subscription = self.endpoint.feed.subscribe(call, demand, self.outbox.clone()).await?;
        let mut subscriptions = self.subscriptions.lock();
        let max = self.max_subscriptions;
        if subscriptions.len() >= max {
            let message = format!("this socket has its limit of {max} subscriptions");
            return Err(Reply::local(Payload::past_limit(Reason::MaxSubscriptionsOfSocket, message)));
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
