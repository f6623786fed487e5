//! Temporary files for bodies, within a cap. They have no names, so none outlives the process.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    sync::{Arc, Once},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Overflow;

/// The cap is divided into this many shares, and each file takes at least one. That bounds the open files too.
const SHARES: usize = 512;

static FIRST_FAILURE: Once = Once::new();

#[derive(Clone, Debug)]
pub(super) struct SpillSpace {
    shares: Arc<Semaphore>,
    share_size: usize,
}

impl SpillSpace {
    pub fn new(cap: u64) -> Self {
        let share_size = usize::try_from(cap).unwrap_or(usize::MAX) / SHARES;
        Self { shares: Arc::new(Semaphore::new(if share_size == 0 { 0 } else { SHARES })), share_size }
    }

    pub fn spill(&self, pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Spilled, Overflow> {
        let share = self.take(1)?;
        let mut spilled = Spilled { disk: self.clone(), share, file: tempfile::tempfile().map_err(failed)?, size: 0 };
        pieces.into_iter().try_for_each(|piece| spilled.append(piece.as_ref()))?;
        Ok(spilled)
    }

    fn take(&self, shares: usize) -> Result<OwnedSemaphorePermit, Overflow> {
        let shares = u32::try_from(shares).map_err(|_| Overflow::Total)?;
        self.shares.clone().try_acquire_many_owned(shares).map_err(|_| Overflow::Total)
    }
}

#[derive(Debug)]
pub struct Spilled {
    disk: SpillSpace,
    share: OwnedSemaphorePermit,
    file: File,
    size: usize,
}

impl Spilled {
    pub fn size(&self) -> usize {
        self.size
    }

    pub(super) fn append(&mut self, more: &[u8]) -> Result<(), Overflow> {
        let shares = (self.size + more.len()).div_ceil(self.disk.share_size);
        self.share.merge(self.disk.take(shares.saturating_sub(self.share.num_permits()))?);
        self.file.write_all(more).map_err(failed)?;
        self.size += more.len();
        Ok(())
    }

    pub(super) fn read(&self, start: usize, output: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(output, start as u64)
    }
}

fn failed(error: io::Error) -> Overflow {
    FIRST_FAILURE.call_once(|| tracing::warn!(%error, "cannot put a large reply in a temporary file; check TMPDIR"));
    Overflow::Total
}
