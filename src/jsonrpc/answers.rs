//! The replies to one message, written out under their callers' ids.

use std::mem::take;

use bytes::Bytes;

use super::{Json, Payload, Reply};
use crate::buffers::{Buffers, Chunk, Chunks};

/// A payload at least this large is handed on where it lies.
const COPY_BELOW: usize = 16 * 1024;

#[derive(Debug)]
pub struct Answers {
    pub batch: bool,
    /// Notifications have no item.
    pub items: Vec<(Json, Reply)>,
}

impl Answers {
    /// The answer to a message that was not read.
    pub fn anonymous(reply: Reply) -> Self {
        Self { batch: false, items: vec![(Json::NULL, reply)] }
    }

    pub fn is_outage(&self) -> bool {
        !self.items.is_empty() && self.items.iter().all(|(_, reply)| reply.unavailable)
    }

    /// The text, in a place where it can wait for a slow caller.
    pub async fn to_parked_chunks(&self, buffers: &Buffers) -> Chunks {
        let text = self.to_chunks();
        if Buffers::parks(text.left()) { Box::pin(buffers.park_all(text)).await } else { text }
    }

    /// The text, in pieces. There are none if there is nothing to answer.
    pub fn to_chunks(&self) -> Chunks {
        if self.items.is_empty() {
            return Chunks::default();
        }
        let copied = |(id, reply): &(Json, Reply)| 40 + id.as_bytes().len() + member(reply).1.len() % COPY_BELOW;
        let mut chunks = Chunks::default();
        let mut text = Vec::with_capacity(self.items.iter().map(copied).sum());
        for (index, (id, reply)) in self.items.iter().enumerate() {
            if self.batch {
                text.push(if index == 0 { b'[' } else { b',' });
            }
            let (name, value) = member(reply);
            text.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
            text.extend_from_slice(id.as_bytes());
            text.extend_from_slice(name.as_bytes());
            if reply.parked.is_none() && value.len() < COPY_BELOW {
                text.extend_from_slice(value);
            } else {
                chunks.push(Chunk::Memory(take(&mut text).into()));
                chunks.push(reply.parked.as_deref().cloned().unwrap_or_else(|| Chunk::Memory(value.clone())));
            }
            text.push(b'}');
        }
        if self.batch {
            text.push(b']');
        }
        chunks.push(Chunk::Memory(text.into()));
        chunks
    }
}

fn member(reply: &Reply) -> (&'static str, &Bytes) {
    match &reply.payload {
        Payload::Result(result) => (r#","result":"#, result.as_bytes()),
        Payload::Error(error) => (r#","error":"#, error.as_bytes()),
    }
}
