//! Exchanges with a provider over WebSocket or IPC.
//!
//! A connection carries one request at a time, as in HTTP/1.1. A large or slow reply then holds up no other call, a
//! timeout closes no connection but its own, and an error that has no id still reaches the right caller.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Response;
use memchr::memmem;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Failure, ReplyLimits, Request, Transport};
use crate::{
    buffers::{Buffer, Overflow},
    config,
};

/// Nobody answers the pings on an idle connection, and geth gives one up after 30 s of that.
const LONGEST_IDLE: Duration = Duration::from_secs(25);

/// A connection is closed after a larger reply.
const LARGEST_KEPT: usize = 1 << 20;

/// One kind of socket, and where to open it.
pub trait Protocol: Send + Sync {
    type Socket: Send;

    /// The inner error is the reply of a server that turned the handshake down.
    fn open(&self) -> impl Future<Output = Result<Result<Self::Socket, Response<Bytes>>, Failure>> + Send;

    /// Whether an idle socket is open, with nothing to read but pings.
    fn is_quiet(socket: &mut Self::Socket) -> bool;

    /// Writes one message, and reads the next into `reply`.
    fn exchange(
        socket: &mut Self::Socket,
        body: Bytes,
        reply: &mut Buffer<'_>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

pub struct Sockets<P: Protocol> {
    protocol: P,
    connect_timeout: Duration,
    limits: ReplyLimits,
    /// With the time of its last use, newest last.
    idle: Mutex<VecDeque<(P::Socket, Instant)>>,
}

impl<P: Protocol> Transport for Sockets<P> {
    fn post(&self, request: Request) -> BoxFuture<'_, Result<Response<Bytes>, Failure>> {
        Box::pin(self.exchange(request))
    }

    fn close_idle_connections(&self) {
        let mut idle = self.idle.lock();
        let now = Instant::now();
        while idle.pop_front_if(|(_, used)| now > *used + LONGEST_IDLE).is_some() {}
    }
}

impl<P: Protocol> Sockets<P> {
    pub fn new(protocol: P, config: &config::Provider, limits: ReplyLimits) -> Self {
        Self { protocol, connect_timeout: config.connect_timeout.min(config.timeout), limits, idle: Mutex::default() }
    }

    async fn exchange(&self, request: Request) -> Result<Response<Bytes>, Failure> {
        let mut left = request.timeout;
        if let Some(socket) = self.take_idle() {
            let deadline = Instant::now() + left;
            match self.send(socket, &request, deadline).await {
                // It may have been closing as the request left.
                Err(Failure::Broken(_)) if request.repeatable => left = deadline - Instant::now(),
                outcome => return outcome,
            }
        }
        let limit = self.connect_timeout;
        let opened = timeout(limit, self.protocol.open()).await;
        match opened.map_err(|_| Failure::Unreachable(format!("no connection within {limit:?}")))?? {
            Ok(socket) => self.send(socket, &request, Instant::now() + left).await,
            Err(refusal) => Ok(refusal),
        }
    }

    fn take_idle(&self) -> Option<P::Socket> {
        self.close_idle_connections();
        loop {
            let (mut socket, _) = self.idle.lock().pop_back()?;
            if P::is_quiet(&mut socket) {
                return Some(socket);
            }
        }
    }

    async fn send(
        &self,
        mut socket: P::Socket,
        request: &Request,
        deadline: Instant,
    ) -> Result<Response<Bytes>, Failure> {
        let mut message = self.limits.buffers.start(u64::MAX);
        request.body.pieces().try_for_each(|piece| message.push(piece)).map_err(Failure::Overflow)?;
        let message = message.into_bytes();
        let mut reply = self.limits.buffers.start_reply(self.limits.max_size);
        let exchanged = timeout_at(deadline, P::exchange(&mut socket, message.clone(), &mut reply)).await;
        if let Err(failure) = exchanged.unwrap_or(Err(Failure::Timeout(request.timeout))) {
            if matches!(failure, Failure::Timeout(_) | Failure::Broken(_)) {
                // What silenced or broke this socket, such as a balancer that lost its state, may have hit the others.
                self.idle.lock().clear();
            }
            return Err(failure);
        }
        let reply =
            timeout_at(deadline, reply.finish()).await.unwrap_or(Err(Overflow::Total)).map_err(Failure::Overflow)?;
        // A method that is not in the table can open a subscription, whose events would pass for later replies. The
        // buffer that a large reply has grown would be kept, and not counted.
        if memmem::find(&message, b"ubscribe").is_none() && reply.len() <= LARGEST_KEPT {
            self.idle.lock().push_back((socket, Instant::now()));
        }
        Ok(Response::new(reply))
    }
}
