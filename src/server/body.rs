//! HTTP bodies on the RPC listener: a request read within its limits, and a reply sent without being copied.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::StreamExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::{sleep, timeout};

use crate::{
    buffers::{Buffers, Chunks, Overflow},
    config,
};

/// A client that is cut off while it writes never reads its refusal. So a body past the limit is read and thrown
/// away, up to this many times the limit.
const DISCARDED: u64 = 4;

pub(super) enum Unread {
    Overflow(Overflow),
    Slow,
    Broken,
}

pub(super) async fn read(mut body: Incoming, buffers: &Buffers, config: &config::Server) -> Result<Bytes, Unread> {
    let limit = config.max_request_size.0;
    let mut buffer = buffers.start(limit);
    let read = async {
        if body.size_hint().lower() > limit {
            return Err(Unread::Overflow(Overflow::Body));
        }
        buffer.expect(body.size_hint().exact());
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let frame = frame.map_err(|_| Unread::Broken)?;
            buffer.push(frame.data_ref().map_or(&[], |data| data)).map_err(Unread::Overflow)?;
        }
        Ok(())
    };
    let outcome = tokio::select! {
        biased;
        outcome = read => outcome,
        // Most bodies are there at once, and so need no timer.
        () = async { sleep(config.client_timeout).await } => Err(Unread::Slow),
    };
    match outcome {
        Ok(()) => Ok(buffer.into_bytes()),
        Err(Unread::Overflow(overflow)) => {
            tokio::spawn(timeout(config.client_timeout, discard(body, limit.saturating_mul(DISCARDED))));
            Err(Unread::Overflow(overflow))
        }
        Err(unread) => Err(unread),
    }
}

async fn discard(mut body: Incoming, mut most: u64) -> Option<()> {
    loop {
        most = most.checked_sub(body.frame().await?.ok()?.data_ref()?.len() as u64)?;
    }
}

pub(super) struct Outgoing(pub Chunks);

impl Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_next_unpin(context).map_ok(Frame::data)
    }

    fn is_end_stream(&self) -> bool {
        self.0.left() == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.left() as u64)
    }
}
