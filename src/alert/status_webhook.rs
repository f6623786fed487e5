//! Delivers a queue that has a part for each sender: at least once, in order within a part, by one replica at a time.
//!
//! Parts take turns, and several are delivered side by side. A message that fails holds back only its own part, so a
//! sender whose messages are many, slow or refused delays no other.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{
    delivery::{BATCH, FIRST_RETRY, LEASE, POLL, ROUND, backoff, count, lease},
    post::{Client, Failure, Post, digest},
};
use crate::{
    config::{Secret, SecretUrl},
    store::{Store, StoreError, outbox},
};

/// Requests that the receiver can have open at once.
const PARTS_AT_ONCE: usize = 32;
/// The places that parts which have failed may take. One that fails again keeps its place for a while, which bounds the
/// rate of requests to a receiver that is down.
const RETRIES_AT_ONCE: usize = 8;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3_600);

/// The URL, and the secret that signs requests to it.
type Target = (SecretUrl, Option<Secret>);

/// Posts each message of an outbox queue as it is, to wherever `target` says at that moment.
pub async fn deliver_queue(store: Store, queue: String, target: impl Fn() -> Option<Target>) {
    let mut dispatcher = Dispatcher {
        queue: Arc::new(Queue { store, name: queue, client: Client::default() }),
        turns: JoinSet::new(),
        running: HashMap::new(),
        failing: HashMap::new(),
        last_part: String::new(),
        has_unsorted: true,
        leased_at: None,
        paused_until: Instant::now(),
    };
    loop {
        if let Some(target) = target()
            && dispatcher.queue.store.is_up()
        {
            // The store reports its own failures.
            let _ = dispatcher.start_turns(&target).await;
        }
        dispatcher.wait_for_a_turn_to_end().await;
    }
}

struct Queue {
    store: Store,
    name: String,
    client: Client,
}

struct Dispatcher {
    queue: Arc<Queue>,
    /// Each gives its part, and how its last message went.
    turns: JoinSet<(String, Result<(), Failure>)>,
    /// The parts that have a turn, and whether it is a retry.
    running: HashMap<String, bool>,
    /// By part: its failures in a row, and when to try it again.
    failing: HashMap<String, (u32, Instant)>,
    /// The next turn goes to the part after this one.
    last_part: String,
    /// Store format 1 queued messages without a part. They are older than all others, so they go first.
    has_unsorted: bool,
    leased_at: Option<Instant>,
    /// The end of a pause that the receiver asked for.
    paused_until: Instant,
}

impl Dispatcher {
    /// Goes on round the parts, until every place is taken or each part has been offered one.
    async fn start_turns(&mut self, target: &Target) -> Result<(), StoreError> {
        if Instant::now() < self.paused_until {
            return Ok(());
        }
        let queue = self.queue.clone();
        self.has_unsorted = self.has_unsorted && !outbox::peek(&queue.store, &queue.name, 1).await?.is_empty();
        if self.has_unsorted {
            return self.offer_turn("", target).await.map(drop);
        }
        let mut has_wrapped = self.last_part.is_empty();
        while self.running.len() < PARTS_AT_ONCE {
            let parts = outbox::parts(&queue.store, &queue.name, &self.last_part, BATCH).await?;
            let is_last_page = parts.len() < usize::from(BATCH);
            for part in parts {
                if !self.offer_turn(&part, target).await? {
                    return Ok(());
                }
                self.last_part = part;
            }
            if is_last_page {
                self.last_part.clear();
                // A part that is long past its retry has been emptied, by another replica or by age.
                self.failing.retain(|_, (_, retry_at)| retry_at.elapsed() < FORGOTTEN_AFTER);
                if has_wrapped {
                    break;
                }
                has_wrapped = true;
            }
        }
        Ok(())
    }

    /// Starts a turn of the part, unless it has one or must wait. False if no part can start one now.
    async fn offer_turn(&mut self, part: &str, target: &Target) -> Result<bool, StoreError> {
        let now = Instant::now();
        let retry_at = self.failing.get(part).map(|(_, retry_at)| *retry_at);
        let retries = || self.running.values().filter(|is_retry| **is_retry).count();
        if self.running.contains_key(part) || retry_at.is_some_and(|at| now < at || retries() == RETRIES_AT_ONCE) {
            return Ok(true);
        }
        if self.running.len() == PARTS_AT_ONCE {
            return Ok(false);
        }
        if self.leased_at.is_none_or(|at| now > at + ROUND / 2) {
            self.leased_at = lease(&self.queue.store, &self.queue.name, LEASE).await?.then_some(now);
        }
        let Some(leased_at) = self.leased_at else { return Ok(false) };
        let queue = self.queue.clone();
        let part = part.to_owned();
        let target = target.clone();
        self.running.insert(part.clone(), retry_at.is_some());
        self.turns.spawn(async move {
            let outcome = queue.deliver_part(&part, &target, leased_at + ROUND).await;
            if retry_at.is_some() && outcome.as_ref().is_err_and(|failure| failure.retry_after.is_none()) {
                sleep(FIRST_RETRY).await;
            }
            (part, outcome)
        });
        Ok(true)
    }

    async fn wait_for_a_turn_to_end(&mut self) {
        if self.turns.is_empty() {
            self.running.clear();
            return sleep(POLL).await;
        }
        let mut ended = timeout(POLL, self.turns.join_next()).await.ok().flatten();
        while let Some(Ok((part, outcome))) = ended {
            self.running.remove(&part);
            let failures = self.failing.remove(&part).map_or(0, |(failures, _)| failures);
            if let Err(failure) = outcome {
                self.back_off(part, failures, failure).await;
            }
            ended = self.turns.try_join_next();
        }
    }

    async fn back_off(&mut self, part: String, earlier_failures: u32, failure: Failure) {
        let now = Instant::now();
        let queue = self.queue.name.as_str();
        let wait = backoff(earlier_failures, failure.retry_after);
        tracing::warn!(queue, cause = failure.cause, retry_in = ?wait, "a receiver did not take a message");
        self.failing.insert(part, (earlier_failures.saturating_add(1), now + wait));
        if failure.retry_after.is_some() {
            self.paused_until = now + wait;
            // The other replicas owe the receiver this pause too.
            let _ = lease(&self.queue.store, queue, wait.max(LEASE)).await;
        }
    }
}

impl Queue {
    /// Delivers the part's oldest messages. No request starts after `last_start`, so each ends within the lease.
    async fn deliver_part(&self, part: &str, target: &Target, last_start: Instant) -> Result<(), Failure> {
        let Ok(messages) = outbox::peek_part(&self.store, &self.name, part, BATCH).await else {
            sleep(POLL).await;
            return Ok(());
        };
        let mut delivered = Vec::new();
        let mut outcome = Ok(());
        for message in messages {
            if outcome.is_err() || Instant::now() > last_start {
                break;
            }
            let post = Post {
                url: target.0.expose().clone(),
                id: digest(&format!("{} {}", message.id, message.body)),
                body: message.body,
                headers: BTreeMap::new(),
                signed_with: target.1.clone(),
                secret_in_body: None,
                pace: Duration::ZERO,
            };
            outcome = self.client.send(&post).await;
            count(&self.name, if outcome.is_ok() { "delivered" } else { "failed" });
            if outcome.is_ok() {
                delivered.push(message.id);
            }
        }
        while !delivered.is_empty() && outbox::remove(&self.store, delivered.clone()).await.is_err() {
            sleep(POLL).await;
        }
        outcome
    }
}
