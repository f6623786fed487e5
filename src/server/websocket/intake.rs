//! The cap on what all sockets hold of incoming messages, whole or in part.
//!
//! A socket's read buffer never shrinks, so a socket is charged for its largest message until it ends.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};
use tokio_tungstenite::tungstenite::Message;

/// Messages up to this size are bounded by the number of sockets, and are never refused.
const UNCHARGED: u64 = 32 << 10;
/// Before the payload of a ping or a pong.
const CONTROL_HEADER: u64 = 6;

/// A connection's reading side. It fails with [`io::ErrorKind::OutOfMemory`] past the cap.
pub(super) struct Intake<R> {
    pub stream: R,
    arriving: Arriving,
    charged: u64,
    /// Over all sockets.
    total: Arc<AtomicU64>,
    max_total: u64,
}

/// The bytes read of the message that is on its way.
#[derive(Clone, Default)]
pub(super) struct Arriving(Arc<AtomicU64>);

impl Arriving {
    pub fn took(&self, message: &Message) {
        // A ping can come between the frames of a message.
        let taken =
            if message.is_ping() || message.is_pong() { CONTROL_HEADER + message.len() as u64 } else { u64::MAX };
        self.0.store(self.0.load(Relaxed).saturating_sub(taken), Relaxed);
    }
}

impl<R> Intake<R> {
    pub fn new(stream: R, total: &Arc<AtomicU64>, max_total: u64) -> Self {
        Self { stream, arriving: Arriving::default(), charged: 0, total: Arc::clone(total), max_total }
    }

    pub fn arriving(&self) -> Arriving {
        self.arriving.clone()
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Intake<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let more = self.arriving.0.load(Relaxed).saturating_sub(UNCHARGED + self.charged);
        if more > 0 {
            self.charged += more;
            if self.total.fetch_add(more, Relaxed) + more > self.max_total {
                return Poll::Ready(Err(io::ErrorKind::OutOfMemory.into()));
            }
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.arriving.0.fetch_add((buffer.filled().len() - before) as u64, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<R> Drop for Intake<R> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.charged, Relaxed);
    }
}
