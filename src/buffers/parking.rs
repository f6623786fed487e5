//! Where a large answer waits, for its caller or for the rest of its batch: in memory up to a share of it, else in a file.

use std::{mem::take, sync::Arc};

use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::{Buffers, Chunk, Chunks, Held, PAGE};

/// A smaller text is not worth a file. The kernel's buffers take most of it at once.
const PARKED_ABOVE: usize = 256 * 1024;

impl Buffers {
    /// Whether a text of this size is worth parking.
    pub fn parks(size: usize) -> bool {
        size > PARKED_ABOVE
    }

    pub async fn park_all(&self, text: Chunks) -> Chunks {
        let mut parked = Vec::new();
        let mut run = Vec::new();
        for chunk in text.into_list() {
            if let Chunk::Memory(piece) = chunk {
                run.push(piece);
            } else {
                parked.extend(self.park(take(&mut run)).await);
                parked.push(chunk);
            }
        }
        parked.extend(self.park(run).await);
        parked.into_iter().collect()
    }

    /// Gives the same pieces, or one file with all of them. With room for neither, the pieces stay as they are.
    pub async fn park(&self, pieces: Vec<Bytes>) -> Vec<Chunk> {
        let size: usize = pieces.iter().map(Bytes::len).sum();
        if !Self::parks(size) {
            return pieces.into_iter().map(Chunk::Memory).collect();
        }
        let pages = u32::try_from(size.div_ceil(PAGE)).unwrap_or(u32::MAX);
        if let Ok(mut share) = self.parked.clone().try_acquire_many_owned(pages) {
            let hold = |bytes: Bytes| {
                let shares = share.split(bytes.len() / PAGE).into_iter().collect();
                Chunk::Parked(Bytes::from_owner(Held { bytes, shares, turn: None }))
            };
            return pieces.into_iter().map(hold).collect();
        }
        let disk = self.disk.clone();
        let written = pieces.clone();
        match spawn_blocking(move || disk.spill(written)).await {
            Ok(Ok(spilled)) => vec![Chunk::File(Arc::new(spilled))],
            Ok(Err(_)) | Err(_) => pieces.into_iter().map(Chunk::Memory).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_result_that_waited_for_its_batch_takes_no_second_share_to_wait_for_its_caller() {
        let buffers = Buffers::new(4 << 20, 1 << 30);
        let result = buffers.park(vec![vec![0; 1 << 20].into()]).await;

        let text = buffers.park_all(result.into_iter().collect()).await.into_list();

        assert!(matches!(text.front(), Some(Chunk::Parked(_))));
    }
}
