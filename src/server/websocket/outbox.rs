//! A socket's one queue of replies and events. Whoever fills it never waits for the socket's reader.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{SinkExt, TryStreamExt, stream::SplitSink};
use tokio::{
    sync::{SetOnce, mpsc},
    time::{Instant, interval_at, sleep},
};
use tokio_tungstenite::tungstenite::{
    self, Message,
    protocol::frame::{
        Frame,
        coding::{Data, OpCode},
    },
};

use super::{close::Close, socket::Socket};
use crate::{
    buffers::{Chunk, Chunks},
    chain::follower::Lost,
    config::Config,
    feed::{Id, Sink},
    jsonrpc::Json,
    tasks::Tasks,
};

/// A socket's write buffer grows to its largest frame and stays so, hence long messages go in pieces.
const FRAGMENT: usize = 16 << 10;
/// What an event costs the queue on top of its text.
const EVENT_OVERHEAD: usize = 128;
/// How long a client may hold up a shutdown.
const LAST_CHANCE: Duration = Duration::from_secs(1);

enum Outgoing {
    Event(Id, Json),
    /// The text, and the permits that are held until it is written.
    Reply(Chunks, Box<dyn Any + Send + Sync>),
    End,
}

pub(super) struct Outbox {
    queue: mpsc::UnboundedSender<Outgoing>,
    /// The bytes of the events in the queue. Replies are bounded by their permits.
    queued: AtomicUsize,
    max_queue: usize,
    closing: SetOnce<Close>,
}

pub(super) struct Writer {
    queue: mpsc::UnboundedReceiver<Outgoing>,
    outbox: Arc<Outbox>,
    ping_interval: Duration,
    write_timeout: WriteTimeout,
}

/// How long a client that takes nothing is waited for.
pub(super) struct WriteTimeout {
    timeout: Duration,
    tasks: Tasks,
}

pub(super) fn new(config: &Config, tasks: &Tasks) -> (Arc<Outbox>, Writer) {
    let (sender, queue) = mpsc::unbounded_channel();
    let max_queue = config.websocket.max_queue.as_u64().try_into().unwrap_or(usize::MAX);
    let outbox = Arc::new(Outbox { queue: sender, queued: AtomicUsize::new(0), max_queue, closing: SetOnce::new() });
    let write_timeout = WriteTimeout { timeout: config.server.client_timeout, tasks: tasks.clone() };
    (Arc::clone(&outbox), Writer { queue, outbox, ping_interval: config.websocket.ping_interval, write_timeout })
}

impl Outbox {
    pub fn reply(&self, text: Chunks, permits: impl Any + Send + Sync) {
        let _ = self.queue.send(Outgoing::Reply(text, Box::new(permits)));
    }

    /// Takes no more events. The first reason stands.
    pub fn close(&self, reason: Close) {
        let _ = self.closing.set(reason);
    }

    pub async fn closing(&self) -> Close {
        *self.closing.wait().await
    }

    /// Stops the writer once it has written what is queued.
    pub fn end(&self) {
        let _ = self.queue.send(Outgoing::End);
    }
}

impl Sink for Outbox {
    fn event(&self, subscription: Id, event: Json) {
        if self.closing.initialized() {
            return;
        }
        if self.queued.fetch_add(weight(&event), Ordering::Relaxed) >= self.max_queue {
            self.close(Close::QueueFull);
        } else {
            let _ = self.queue.send(Outgoing::Event(subscription, event));
        }
    }

    fn lost(&self, lost: Lost) {
        self.close(Close::Lost(lost));
    }
}

fn weight(event: &Json) -> usize {
    EVENT_OVERHEAD + event.as_bytes().len()
}

impl Writer {
    /// Writes until the end, and returns why the socket is to be closed; `None` if the client is gone.
    pub async fn run(&mut self, sink: &mut SplitSink<Socket, Message>) -> Option<Close> {
        match self.write_all(sink).await {
            Ok(()) => {}
            Err(Halt::Stalled) => self.outbox.close(Close::Stalled),
            Err(Halt::Gone) => return None,
        }
        Some(self.outbox.closing().await)
    }

    /// Frees what is still queued.
    pub fn finish(self) -> WriteTimeout {
        self.write_timeout
    }

    async fn write_all(&mut self, sink: &mut SplitSink<Socket, Message>) -> Result<(), Halt> {
        let mut ping = interval_at(Instant::now() + self.ping_interval, self.ping_interval);
        loop {
            tokio::select! {
                outgoing = self.queue.recv() => match outgoing {
                    Some(Outgoing::Event(id, event)) => {
                        self.outbox.queued.fetch_sub(weight(&event), Ordering::Relaxed);
                        self.write(sink, Chunks::from_iter([Chunk::Memory(notification(id, &event))])).await?;
                    }
                    Some(Outgoing::Reply(text, _permits)) => self.write(sink, text).await?,
                    Some(Outgoing::End) | None => return self.write_timeout.run(sink.flush()).await,
                },
                _ = ping.tick() => self.write_timeout.run(sink.feed(Message::Ping(Bytes::new()))).await?,
            }
            if self.queue.is_empty() {
                self.write_timeout.run(sink.flush()).await?;
            }
        }
    }

    async fn write(&self, sink: &mut SplitSink<Socket, Message>, mut text: Chunks) -> Result<(), Halt> {
        let mut left = text.left();
        let mut kind = Data::Text;
        while let Some(mut chunk) = text.try_next().await.map_err(|_| Halt::Gone)? {
            while !chunk.is_empty() {
                let piece = chunk.split_to(chunk.len().min(FRAGMENT));
                left -= piece.len();
                let frame = Frame::message(piece, OpCode::Data(kind), left == 0);
                self.write_timeout.run(sink.feed(Message::Frame(frame))).await?;
                kind = Data::Continue;
            }
        }
        Ok(())
    }
}

pub(super) enum Halt {
    Stalled,
    Gone,
}

impl WriteTimeout {
    pub async fn run(&self, write: impl Future<Output = tungstenite::Result<()>>) -> Result<(), Halt> {
        let stopped = async {
            self.tasks.stopping().await;
            sleep(LAST_CHANCE).await;
        };
        tokio::select! {
            biased;
            written = write => written.map_err(|_| Halt::Gone),
            () = sleep(self.timeout) => Err(Halt::Stalled),
            () = stopped => Err(Halt::Stalled),
        }
    }
}

fn notification(id: Id, event: &Json) -> Bytes {
    let start = format!(r#"{{"jsonrpc":"2.0","method":"eth_subscription","params":{{"subscription":"{id}","result":"#);
    [start.as_bytes(), event.as_bytes(), b"}}"].concat().into()
}
