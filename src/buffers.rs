//! The cap on buffered bytes. A body holds its share for as long as any slice of it is alive.

use std::{io, sync::Arc};

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Shares are counted in these, so that any cap fits the semaphore.
const PAGE: usize = 4 * 1024;

/// Bodies up to this size are bounded by the number of calls in flight, and never wait behind large ones.
const UNCOUNTED: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Overflow {
    #[error("the body is past its limit")]
    Body,
    #[error("all buffers are in use")]
    Total,
}

#[derive(Clone)]
pub struct Buffers {
    pages: Arc<Semaphore>,
    total: usize,
}

impl Buffers {
    pub fn new(total: u64) -> Self {
        let total = total.min(u64::from(u32::MAX) * PAGE as u64 / 2) as usize;
        Self { pages: Arc::new(Semaphore::new(total.div_ceil(PAGE))), total }
    }

    /// Whether large bodies are waiting for room, or soon will be.
    pub fn are_scarce(&self) -> bool {
        self.pages.available_permits() * PAGE < self.total / 8
    }

    /// An empty buffer for a body of at most `limit` bytes.
    pub fn start(&self, limit: u64) -> Buffer<'_> {
        Buffer { buffers: self, limit: usize::try_from(limit).unwrap_or(usize::MAX), held: Held::default() }
    }
}

pub struct Buffer<'a> {
    buffers: &'a Buffers,
    limit: usize,
    held: Held,
}

#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    share: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Buffer<'_> {
    /// Whether [`Self::reserve`] can have to wait.
    pub fn counts(size: u64) -> bool {
        size > UNCOUNTED as u64
    }

    /// Waits for room for a whole body. Waiting with no share in hand cannot deadlock.
    pub async fn reserve(&mut self, size: u64) -> Result<(), Overflow> {
        let size = usize::try_from(size).ok().filter(|size| *size <= self.limit).ok_or(Overflow::Body)?;
        let share = self.buffers.pages.clone().acquire_many_owned(self.pages_lacking(size)?).await;
        self.grow(size, share.map_err(|_| Overflow::Total)?);
        Ok(())
    }

    pub fn push(&mut self, more: &[u8]) -> Result<(), Overflow> {
        let (needed, capacity) = (self.held.bytes.len() + more.len(), self.held.bytes.capacity());
        if needed > self.limit {
            return Err(Overflow::Body);
        }
        if needed > capacity && needed > UNCOUNTED {
            let size = (capacity + capacity / 2).min(self.limit).min(self.buffers.total).max(needed);
            let share = self.buffers.pages.clone().try_acquire_many_owned(self.pages_lacking(size)?);
            self.grow(size, share.map_err(|_| Overflow::Total)?);
        }
        self.held.bytes.extend_from_slice(more);
        Ok(())
    }

    pub fn into_bytes(self) -> Bytes {
        if self.held.share.is_some() { Bytes::from_owner(self.held) } else { self.held.bytes.into() }
    }

    fn pages_lacking(&self, size: usize) -> Result<u32, Overflow> {
        let held = self.held.share.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let lacking = u32::try_from(size.div_ceil(PAGE).saturating_sub(held));
        lacking.ok().filter(|_| size <= self.buffers.total).ok_or(Overflow::Total)
    }

    fn grow(&mut self, size: usize, more: OwnedSemaphorePermit) {
        match &mut self.held.share {
            Some(share) => share.merge(more),
            none => *none = Some(more),
        }
        self.held.bytes.reserve_exact(size.saturating_sub(self.held.bytes.len()));
    }
}

impl io::Write for Buffer<'_> {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        self.push(more).map(|()| more.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_held_until_the_last_slice_is_dropped() {
        let (buffers, body) = (Buffers::new(100_000), vec![0; 60_000]);
        let mut first = buffers.start(60_000);
        first.push(&body).unwrap();
        assert_eq!(first.push(b"x"), Err(Overflow::Body));
        let slice = first.into_bytes().slice(..10);

        assert!(!buffers.are_scarce());
        assert_eq!(buffers.start(60_000).push(&body), Err(Overflow::Total));
        assert_eq!(buffers.start(60_000).push(b"a small body"), Ok(()));
        drop(slice);
        assert_eq!(buffers.start(60_000).push(&body), Ok(()));
    }
}
