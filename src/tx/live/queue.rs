//! The writes that wait for a chain's writer. Those of transactions that are stored go before new sends, so that an
//! overloaded gateway finishes what it has begun.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::mpsc, time::Instant};

use crate::tx::world::Failed;

/// The most new sends, and the most other writes, that are queued. Past it sends are shed, and other writes wait.
const CAPACITY: usize = 8192;
/// A write to a distant store takes about as long for this many as for one.
const BATCH: usize = 1024;

/// One write stores the transaction, and one stores its provider's reply.
const WRITES_PER_SEND: usize = 2;

pub struct Queue<T> {
    new: mpsc::Sender<T>,
    stored: mpsc::Sender<T>,
    /// How long the last batch took to write.
    pace: Arc<Mutex<Duration>>,
}

pub struct Batches<T> {
    new: mpsc::Receiver<T>,
    stored: mpsc::Receiver<T>,
    pace: Arc<Mutex<Duration>>,
    handed_out: Instant,
}

pub fn new<T>() -> (Queue<T>, Batches<T>) {
    let (new_sender, new_receiver) = mpsc::channel(CAPACITY);
    let (stored_sender, stored_receiver) = mpsc::channel(CAPACITY);
    let pace = Arc::default();
    let queue = Queue { new: new_sender, stored: stored_sender, pace: Arc::clone(&pace) };
    (queue, Batches { new: new_receiver, stored: stored_receiver, pace, handed_out: Instant::now() })
}

impl<T> Queue<T> {
    /// Queues a new send, if there is room.
    pub fn offer(&self, write: T) -> Result<(), Failed> {
        self.new.try_send(write).map_err(|_| Failed)
    }

    /// Queues a write to a stored transaction.
    pub async fn push(&self, write: T) -> Result<(), Failed> {
        self.stored.send(write).await.map_err(|_| Failed)
    }

    /// How long a new send would wait. Only whole batches count, so one slow write is no reason to shed.
    pub fn expected_wait(&self) -> Duration {
        let batches = (CAPACITY - self.new.capacity()) * WRITES_PER_SEND / BATCH;
        *self.pace.lock() * batches as u32
    }
}

impl<T> Batches<T> {
    /// To be called when the batch before has been written. `None` once the queue is dropped and empty.
    pub async fn next(&mut self) -> Option<Vec<T>> {
        *self.pace.lock() = self.handed_out.elapsed();
        let mut batch = Vec::new();
        tokio::select! {
            biased;
            1.. = self.stored.recv_many(&mut batch, BATCH) => {}
            write = self.new.recv() => batch.push(write?),
        }
        while batch.len() < BATCH
            && let Ok(write) = self.new.try_recv()
        {
            batch.push(write);
        }
        self.handed_out = Instant::now();
        Some(batch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_stored_transactions_write_overtakes_a_full_queue_of_new_sends() {
        let (queue, mut batches) = new();
        while queue.offer("new").is_ok() {}

        queue.push("stored").await.unwrap();

        let batch = batches.next().await.unwrap();
        assert_eq!((batch[0], batch[1], batch.len()), ("stored", "new", BATCH));
        drop(queue);
        let mut written = batch.len();
        while let Some(batch) = batches.next().await {
            written += batch.len();
        }
        assert_eq!(written, CAPACITY + 1);
    }

    #[tokio::test(start_paused = true)]
    async fn the_expected_wait_follows_the_backlog_and_the_last_writes_time() {
        let (queue, mut batches) = new();
        (0..4 * BATCH + 10).for_each(|_| queue.offer(()).unwrap());
        batches.next().await;
        let mut waits = Vec::new();

        for seconds in [1, 3, 5] {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            batches.next().await;
            waits.push(queue.expected_wait().as_secs());
        }

        assert_eq!(waits, [4, 6, 0]);
    }
}
