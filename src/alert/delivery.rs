//! Delivers one queue: in order, at least once, by one replica at a time.
//!
//! A message that fails holds back the rest, whatever the status. Receivers answer 4xx for a wrong
//! key or chat, which a reload mends, and a later message often undoes an earlier one.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    post::{self, Client, Post},
    spool::Spool,
};
use crate::{
    store::{
        Store, StoreError,
        outbox::{self, Message},
    },
    telemetry::metrics::ALERT_DELIVERIES,
};

pub(super) const POLL: Duration = Duration::from_millis(500);
pub(super) const BATCH: u16 = 256;

/// A request starts only this soon after the lease was taken, so that it ends within the lease.
pub(super) const ROUND: Duration = Duration::from_secs(2);
pub(super) const LEASE: Duration = ROUND.saturating_add(post::TIMEOUT);

pub(super) const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(900);

pub(super) enum Unsendable {
    /// The message waits until the config names a receiver again.
    NoTarget,
    /// The message is dropped.
    Unreadable,
}

pub(super) struct DeliveryWorker<F> {
    store: Store,
    queue: String,
    spool: Spool,
    prepare: F,
    client: Client,
    failures: u32,
    /// Delivered, but perhaps still in the store.
    delivered: Vec<i64>,
}

impl<F: Fn(&Message) -> Result<Post, Unsendable>> DeliveryWorker<F> {
    pub fn new(store: Store, queue: String, spool: Spool, prepare: F) -> Self {
        Self { store, queue, spool, prepare, client: Client::default(), failures: 0, delivered: Vec::new() }
    }

    pub async fn run(mut self) {
        loop {
            // The store reports its own failures.
            let pause =
                if self.store.is_up() { self.drain_store().await.unwrap_or(POLL) } else { self.drain_spool().await };
            sleep(pause).await;
        }
    }

    /// Returns how long to wait before the next round.
    async fn drain_store(&mut self) -> Result<Duration, StoreError> {
        self.forget_delivered().await?;
        let began = Instant::now();
        if outbox::peek(&self.store, &self.queue, 1).await?.is_empty() || !self.lease(LEASE).await? {
            return Ok(POLL);
        }
        let mut pause = Duration::ZERO;
        for message in outbox::peek(&self.store, &self.queue, BATCH).await? {
            if began.elapsed() > ROUND || !pause.is_zero() {
                break;
            }
            pause = match self.deliver(&message).await {
                Ok(pace) => {
                    self.delivered.push(message.id);
                    pace
                }
                Err(wait) => wait,
            };
        }
        // A failure of either must not cut the pause short. The next round repeats both.
        let _ = self.forget_delivered().await;
        if pause > ROUND {
            // The other replicas owe the receiver this pause too.
            let _ = self.lease(pause).await;
        }
        Ok(pause)
    }

    async fn drain_spool(&mut self) -> Duration {
        let Some(message) = self.spool.first(&self.queue) else { return POLL };
        match self.deliver(&message).await {
            Ok(pace) => {
                self.spool.remove(&[message.id]);
                pace
            }
            Err(wait) => wait,
        }
    }

    async fn lease(&mut self, ttl: Duration) -> Result<bool, StoreError> {
        lease(&self.store, &self.queue, ttl).await
    }

    async fn forget_delivered(&mut self) -> Result<(), StoreError> {
        if !self.delivered.is_empty() {
            outbox::remove(&self.store, self.delivered.clone()).await?;
            self.delivered.clear();
        }
        Ok(())
    }

    /// `Ok`: the message is done with. Either way, how long to wait before the next request.
    async fn deliver(&mut self, message: &Message) -> Result<Duration, Duration> {
        let queue = self.queue.as_str();
        let post = match (self.prepare)(message) {
            Ok(post) => post,
            Err(Unsendable::NoTarget) => return Err(POLL),
            Err(Unsendable::Unreadable) => {
                tracing::error!(queue, body = message.body, "dropped a queued message that this version cannot read");
                count(queue, "dropped");
                return Ok(Duration::ZERO);
            }
        };
        let sent = self.client.send(&post).await;
        count(queue, if sent.is_ok() { "delivered" } else { "failed" });
        let Err(failure) = sent else {
            self.failures = 0;
            return Ok(post.pace);
        };
        let wait = backoff(self.failures, failure.retry_after);
        self.failures = self.failures.saturating_add(1);
        tracing::warn!(queue, cause = failure.cause, retry_in = ?wait, "a receiver did not take a message");
        Err(wait)
    }
}

/// The right to deliver the queue, among replicas.
pub(super) async fn lease(store: &Store, queue: &str, ttl: Duration) -> Result<bool, StoreError> {
    store.lease(&format!("outbox:{queue}"), ttl).await
}

pub(super) fn count(queue: &str, outcome: &'static str) {
    let receiver = queue.strip_prefix("alerts:").unwrap_or(queue).to_owned();
    metrics::counter!(ALERT_DELIVERIES, "receiver" => receiver, "outcome" => outcome).increment(1);
}

pub(super) fn backoff(earlier_failures: u32, asked: Option<Duration>) -> Duration {
    let own = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(earlier_failures)).min(MAX_RETRY);
    own.max(asked.unwrap_or_default().min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_slow_down_to_a_cap_or_wait_as_long_as_asked() {
        let waits = [0, 1, 2, 5, u32::MAX].map(|failures| backoff(failures, None).as_secs());
        assert_eq!(waits, [1, 2, 4, 30, 30]);
        assert_eq!(backoff(0, Some(Duration::from_secs(120))).as_secs(), 120);
        assert_eq!(backoff(0, Some(Duration::MAX)), MAX_RETRY_AFTER);
    }
}
