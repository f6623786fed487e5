//! A socket's type, and the caps that all sockets share.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use tokio::io::{Join, ReadHalf, WriteHalf};
use tokio_io_timeout::TimeoutStream;
use tokio_tungstenite::WebSocketStream;

use super::intake::Intake;
use crate::{server::stream::Stream, telemetry::metrics::SOCKETS};

/// As the listener makes it.
pub(super) type Connection = Pin<Box<TimeoutStream<Stream>>>;
pub(super) type Socket = WebSocketStream<Join<Intake<ReadHalf<Connection>>, WriteHalf<Connection>>>;

/// What all sockets share.
#[derive(Default)]
pub struct Sockets {
    open: Arc<AtomicUsize>,
    pub(super) buffered: Arc<AtomicU64>,
}

/// Counts one socket against `max_sockets` until it is dropped.
pub(super) struct SocketPermit(Arc<AtomicUsize>);

impl Sockets {
    pub(super) fn try_acquire(&self, max: usize) -> Option<SocketPermit> {
        self.open.try_update(Ordering::Relaxed, Ordering::Relaxed, |open| (open < max).then_some(open + 1)).ok()?;
        metrics::gauge!(SOCKETS).increment(1);
        Some(SocketPermit(Arc::clone(&self.open)))
    }
}

impl Drop for SocketPermit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
        metrics::gauge!(SOCKETS).decrement(1);
    }
}
