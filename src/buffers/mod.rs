//! The cap on buffered bytes. A body holds its share for as long as any slice of it is alive.
//!
//! Large bodies must not starve ordinary ones (R4). So a little room is kept for those alone, and a large reply that has
//! to wait, for room or for its caller, waits in a temporary file.

mod chunks;
mod parking;
mod spill;
mod turns;

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
};

pub use self::{
    chunks::{Chunk, Chunks},
    spill::Spilled,
};

use self::{
    spill::SpillSpace,
    turns::{Turn, Turns},
};

/// Shares are counted in these, so that any cap fits the semaphore.
const PAGE: usize = 4 * 1024;

/// Bodies up to this size are bounded by the number of calls in flight, and never wait behind large ones.
const UNCOUNTED: usize = 16 * 1024;

/// The largest body that may use the spare room.
const ORDINARY: usize = 1 << 20;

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
    /// A sixteenth more, for ordinary bodies that find no other room.
    spare: Arc<Semaphore>,
    /// The quarter that large replies may hold while they wait for their callers.
    parked: Arc<Semaphore>,
    /// As much as can be parked, so that replies whose callers keep up never go to a file.
    turns: Turns,
    disk: SpillSpace,
}

impl Buffers {
    /// With the caps on memory and on temporary files.
    pub fn new(total: u64, spilled: u64) -> Self {
        let total = total.min(u64::from(u32::MAX) * PAGE as u64 / 2) as usize;
        let pages = |bytes: usize| Arc::new(Semaphore::new(bytes.div_ceil(PAGE)));
        Self {
            pages: pages(total),
            total,
            spare: pages(total / 16),
            parked: pages(total / 4),
            turns: Turns::new(total / 4),
            disk: SpillSpace::new(spilled),
        }
    }

    /// Whether large bodies are waiting for room, or soon will be.
    pub fn are_scarce(&self) -> bool {
        self.pages.available_permits() * PAGE < self.total / 8 || self.turns.are_all_taken()
    }

    /// An empty buffer for a body of at most `limit` bytes.
    pub fn start(&self, limit: u64) -> Buffer<'_> {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        Buffer { buffers: self, limit, held: Held::default(), may_spill: false, spilled: None }
    }

    /// Like [`Self::start`], but the body goes on in a file if memory runs out. It is read with [`Buffer::finish`].
    pub fn start_reply(&self, limit: u64) -> Buffer<'_> {
        Buffer { may_spill: true, ..self.start(limit) }
    }

    /// Room for copies of `size` bytes that are made outside any buffer, if there is some now.
    pub fn hold(&self, size: usize) -> Option<OwnedSemaphorePermit> {
        let size = size.min(self.total / 4);
        self.try_take(u32::try_from(size / PAGE).ok()?, size)
    }

    /// Room for a body that will then have `size` bytes, if there is some now.
    fn try_take(&self, pages: u32, size: usize) -> Option<OwnedSemaphorePermit> {
        let take = |from: &Arc<Semaphore>| from.clone().try_acquire_many_owned(pages).ok();
        take(&self.pages).or_else(|| if size <= ORDINARY { take(&self.spare) } else { None })
    }
}

pub struct Buffer<'a> {
    buffers: &'a Buffers,
    limit: usize,
    held: Held<Vec<u8>>,
    may_spill: bool,
    /// All of the body so far, once memory has run out.
    spilled: Option<Box<Spilled>>,
}

#[derive(Default)]
struct Held<B> {
    bytes: B,
    shares: Vec<OwnedSemaphorePermit>,
    turn: Option<Turn>,
}

impl<B: AsRef<[u8]>> AsRef<[u8]> for Held<B> {
    fn as_ref(&self) -> &[u8] {
        self.bytes.as_ref()
    }
}

impl Buffer<'_> {
    /// Whether [`Self::reserve`] can have to wait.
    pub fn counts(size: u64) -> bool {
        size > UNCOUNTED as u64
    }

    /// Takes no more room than a body of this size needs. Room is still taken only as the body arrives.
    pub fn expect(&mut self, size: Option<u64>) {
        self.limit = size.and_then(|size| usize::try_from(size).ok()).map_or(self.limit, |size| size.min(self.limit));
    }

    /// Lets the huge replies that came before a body of this size go first, for at most `patience`.
    pub async fn wait_for_turn(&mut self, size: u64, patience: Duration) {
        // A body that is past its limit is about to be refused.
        if let Ok(size) = usize::try_from(size)
            && size <= self.limit
        {
            self.held.turn = self.buffers.turns.take(size, patience).await;
        }
    }

    /// Waits for room for a whole body. Waiting with no share in hand cannot deadlock.
    pub async fn reserve(&mut self, size: u64) -> Result<(), Overflow> {
        let size = usize::try_from(size).ok().filter(|size| *size <= self.limit).ok_or(Overflow::Body)?;
        let pages = self.pages_lacking(size)?;
        let share = match self.buffers.try_take(pages, size) {
            Some(share) => share,
            None => self.buffers.pages.clone().acquire_many_owned(pages).await.map_err(|_| Overflow::Total)?,
        };
        self.grow(size, share);
        Ok(())
    }

    pub fn push(&mut self, more: &[u8]) -> Result<(), Overflow> {
        let needed = self.spilled.as_ref().map_or(self.held.bytes.len(), |spilled| spilled.size()) + more.len();
        if needed > self.limit {
            return Err(Overflow::Body);
        }
        if self.spilled.is_none() && needed > self.held.bytes.capacity().max(UNCOUNTED) {
            self.make_room(needed)?;
        }
        match &mut self.spilled {
            Some(spilled) => spilled.append(more)?,
            None => self.held.bytes.extend_from_slice(more),
        }
        Ok(())
    }

    fn make_room(&mut self, needed: usize) -> Result<(), Overflow> {
        let capacity = self.held.bytes.capacity();
        let size = (capacity + capacity / 2).min(self.limit).min(self.buffers.total).max(needed);
        let pages = self.pages_lacking(size)?;
        // Growing leaves freed blocks behind, which the allocator keeps for a while. Many at once would double the cap.
        let is_crowded = self.buffers.pages.available_permits() * PAGE < self.buffers.total / 4 * 3;
        if size > ORDINARY && is_crowded && self.spill().is_ok() {
            return Ok(());
        }
        match self.buffers.try_take(pages, size) {
            Some(share) => self.grow(size, share),
            None => self.spill()?,
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<(), Overflow> {
        if !self.may_spill {
            return Err(Overflow::Total);
        }
        self.spilled = Some(self.buffers.disk.spill([&self.held.bytes])?.into());
        self.held = Held::default();
        Ok(())
    }

    /// The body of a reply. One that went to a file waits for room in memory, now that its size is known.
    pub async fn finish(mut self) -> Result<Bytes, Overflow> {
        let Some(spilled) = self.spilled.take() else { return Ok(self.into_bytes()) };
        Box::pin(self.reserve(spilled.size() as u64)).await?;
        let mut held = self.held;
        let load = spawn_blocking(move || {
            held.bytes.resize(spilled.size(), 0);
            spilled.read(0, &mut held.bytes).map(|()| Bytes::from_owner(held))
        });
        load.await.ok().and_then(Result::ok).ok_or(Overflow::Total)
    }

    /// The body of a buffer from [`Buffers::start`].
    pub fn into_bytes(self) -> Bytes {
        if self.held.shares.is_empty() { self.held.bytes.into() } else { Bytes::from_owner(self.held) }
    }

    fn pages_lacking(&self, size: usize) -> Result<u32, Overflow> {
        if size > self.buffers.total {
            return Err(Overflow::Total);
        }
        let held = self.held.shares.iter().map(OwnedSemaphorePermit::num_permits).sum();
        let lacking = u32::try_from(size.div_ceil(PAGE).saturating_sub(held));
        lacking.map_err(|_| Overflow::Total)
    }

    fn grow(&mut self, size: usize, more: OwnedSemaphorePermit) {
        self.held.shares.push(more);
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
        let buffers = Buffers::new(100_000, 0);
        let body = vec![0; 60_000];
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

    const MIB: usize = 1 << 20;

    fn filled(buffers: &Buffers, size: usize) -> Result<Bytes, Overflow> {
        let mut buffer = buffers.start(u64::MAX);
        buffer.push(&vec![7; size]).map(|()| buffer.into_bytes())
    }

    #[test]
    fn an_ordinary_body_has_room_when_large_ones_have_taken_it_all() {
        let buffers = Buffers::new(32 * MIB as u64, 0);
        let _all = filled(&buffers, 32 * MIB).unwrap();
        assert_eq!(filled(&buffers, ORDINARY + 1).err(), Some(Overflow::Total));
        assert!(filled(&buffers, ORDINARY).is_ok());
    }

    #[tokio::test]
    async fn a_reply_that_finds_no_room_waits_in_a_file_within_the_cap_on_those() {
        let buffers = Buffers::new(8 * MIB as u64, 3 * MIB as u64);
        let other = filled(&buffers, 7 * MIB).unwrap();
        let mut reply = buffers.start_reply(u64::MAX);
        (1..=3).for_each(|byte| reply.push(&vec![byte; MIB]).unwrap());
        assert_eq!(buffers.start_reply(u64::MAX).push(&vec![0; 2 * MIB]), Err(Overflow::Total));

        drop(other);
        let whole = reply.finish().await.unwrap();
        assert!(whole == [1, 2, 3].map(|byte| vec![byte; MIB]).concat());
    }
}
