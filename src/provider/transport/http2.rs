//! An HTTP/2 connection that many calls share.
//!
//! It is never given more calls than the provider allows streams. The rest would wait inside it, and that wait would
//! pass for the provider's.

use std::{
    error::Error,
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use hyper::{
    client::conn::http2::{Builder, SendRequest},
    rt::{Read, Write},
};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::{
    sync::oneshot,
    time::{Instant, interval},
};
use tower::BoxError;

use super::Body;

/// A connection that has calls on it, and has brought nothing for this long, is pinged.
const PING_AFTER: Duration = Duration::from_secs(1);

/// How often a connection's limit is read until the provider has stated it, and afterwards.
const LIMIT_CHECKS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_secs(1));

pub struct Http2 {
    sender: SendRequest<Body>,
    most_streams: Arc<AtomicUsize>,
    /// Each clone is a stream.
    streams: Arc<()>,
    pub used_at: Instant,
}

/// The use of one stream.
pub struct Stream {
    pub sender: SendRequest<Body>,
    counted: Arc<()>,
}

impl Http2 {
    /// Returns once the provider has said how many streams it allows. A ping that goes unanswered for `ping_timeout`
    /// closes the connection.
    pub async fn open(
        socket: impl Read + Write + Unpin + Send + 'static,
        ping_timeout: Duration,
    ) -> Result<Self, BoxError> {
        let mut builder = Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).adaptive_window(true).initial_max_send_streams(0);
        builder.keep_alive_interval(PING_AFTER).keep_alive_timeout(ping_timeout);
        let (sender, mut driver) = builder.handshake(socket).await?;
        let most_streams = Arc::new(AtomicUsize::new(0));
        let limit = most_streams.clone();
        let (stated, is_stated) = oneshot::channel();
        // hyper shows the limit only on the driver, and does not wake it when the limit changes.
        let mut stated = Some(stated);
        let mut checks = interval(LIMIT_CHECKS.0);
        tokio::spawn(poll_fn(move |context| {
            limit.store(driver.current_max_send_streams(), Relaxed);
            if let Some(stated) = stated.take_if(|_| limit.load(Relaxed) > 0) {
                checks = interval(LIMIT_CHECKS.1);
                let _ = stated.send(());
            }
            while checks.poll_tick(context).is_ready() {}
            Pin::new(&mut driver).poll(context)
        }));
        is_stated.await.map_err(|_| "the connection closed before its settings came")?;
        Ok(Self { sender, most_streams, streams: Arc::default(), used_at: Instant::now() })
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.streams) == 1
    }

    pub fn take_stream(&mut self, now: Instant) -> Option<Stream> {
        if Arc::strong_count(&self.streams) > self.most_streams.load(Relaxed) {
            return None;
        }
        self.used_at = now;
        Some(Stream { sender: self.sender.clone(), counted: self.streams.clone() })
    }

    pub fn carries(&self, stream: &Stream) -> bool {
        Arc::ptr_eq(&self.streams, &stream.counted)
    }
}

/// The two ways in which HTTP/2 says that a stream was not processed.
pub fn is_declined(error: &hyper::Error) -> bool {
    cause(error).filter(|cause| cause.is_remote()).is_some_and(|cause| match cause.reason() {
        Some(h2::Reason::NO_ERROR) => cause.is_go_away(),
        reason => reason == Some(h2::Reason::REFUSED_STREAM),
    })
}

/// Whether the whole connection ended, as opposed to the provider's resetting one stream.
pub fn is_lost(error: &hyper::Error) -> bool {
    cause(error).is_none_or(|cause| !cause.is_reset())
}

fn cause(error: &hyper::Error) -> Option<&h2::Error> {
    error.source()?.downcast_ref()
}
