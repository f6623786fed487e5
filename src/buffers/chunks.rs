//! A text whose pieces lie in memory or in files, read from start to end.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{FutureExt, Stream};
use tokio::task::{JoinHandle, spawn_blocking};

use super::Spilled;

/// How much of a file is read at a time.
const PIECE: usize = 256 * 1024;

#[derive(Clone, Debug)]
pub enum Chunk {
    Memory(Bytes),
    /// In memory, and counted among the answers that wait.
    Parked(Bytes),
    File(Arc<Spilled>),
}

#[derive(Default)]
pub struct Chunks {
    chunks: VecDeque<Chunk>,
    /// The bytes that are still to come.
    left: usize,
    /// How much of the first chunk has been asked for, if that is a file.
    offset: usize,
    reading: Option<JoinHandle<io::Result<Bytes>>>,
}

impl Chunks {
    pub fn push(&mut self, chunk: Chunk) {
        self.left += match &chunk {
            Chunk::Memory(bytes) | Chunk::Parked(bytes) => bytes.len(),
            Chunk::File(spilled) => spilled.size(),
        };
        self.chunks.push_back(chunk);
    }

    pub fn left(&self) -> usize {
        self.left
    }

    /// The chunks of a text that nobody has begun to read.
    pub(super) fn into_list(self) -> VecDeque<Chunk> {
        self.chunks
    }

    fn read_next_piece(&mut self, spilled: Arc<Spilled>) {
        let (start, size) = (self.offset, PIECE.min(spilled.size() - self.offset));
        self.offset = 0;
        if start + size < spilled.size() {
            self.offset = start + size;
            self.chunks.push_front(Chunk::File(spilled.clone()));
        }
        self.reading = Some(spawn_blocking(move || {
            let mut piece = vec![0; size];
            spilled.read(start, &mut piece).map(|()| piece.into())
        }));
    }
}

impl FromIterator<Chunk> for Chunks {
    fn from_iter<I: IntoIterator<Item = Chunk>>(list: I) -> Self {
        let mut chunks = Self::default();
        list.into_iter().for_each(|chunk| chunks.push(chunk));
        chunks
    }
}

impl Stream for Chunks {
    type Item = io::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let piece = loop {
            if let Some(reading) = &mut self.reading {
                let read = ready!(reading.poll_unpin(context));
                self.reading = None;
                break read??;
            }
            match self.chunks.pop_front() {
                None => return Poll::Ready(None),
                Some(Chunk::Memory(bytes) | Chunk::Parked(bytes)) => break bytes,
                Some(Chunk::File(spilled)) => self.read_next_piece(spilled),
            }
        };
        self.left -= piece.len();
        Poll::Ready(Some(Ok(piece)))
    }
}
