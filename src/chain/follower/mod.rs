//! One linked line of blocks for a chain, shared by subscriptions, filters and the transaction watcher.
//!
//! Each `Added` block is the child of the block before it, and each `Removed` block was the head. Where
//! that cannot be kept up, a cursor gets [`Lost`]. Nothing is fetched unless a [`View`] is alive.

mod block;
mod driver;
pub mod push;
mod window;

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::broadcast,
    time::{Instant, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::block::Block;
use self::driver::Driver;
use super::{Chain, Context, Demand};
use crate::jsonrpc::Reply;

/// The deepest reorg that subscriptions and filters can undo.
pub const REORG_DEPTH: u64 = 128;
/// Blocks fetched as history when a feed starts, so that a reorg just then can still be placed.
const FIRST_HISTORY: u64 = 8;
/// How long a caller waits for the follower before it makes do with the blocks at hand.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub enum Event {
    Added(Arc<Block>),
    Removed(Arc<Block>),
}

/// Events were left out. The cursor goes on from the present head.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Lost {
    #[error("the chain moved on by more than chains.feed.max_gap blocks")]
    Gap,
    #[error("the chain was reset, or reorganised too deeply to follow")]
    Reorg,
    #[error("providers did not serve the chain's events in time")]
    Behind,
}

/// Callers that ask for more agreement than the chain does have a line of their own.
#[derive(Default)]
pub struct Follower(Mutex<HashMap<Demand, Weak<Running>>>);

struct Running {
    driver: Arc<Driver>,
    _stop: DropGuard,
}

impl Chain {
    /// The events from now on. If this starts the follower, the first one adds the present head.
    pub fn follow(self: &Arc<Self>, demand: &Demand) -> Cursor {
        let mut lines = self.follower.0.lock();
        lines.retain(|_, line| line.strong_count() > 0);
        let slot = lines.entry(demand.clone()).or_default();
        let (running, events) = if let Some(running) = slot.upgrade() {
            let events = running.driver.events.subscribe();
            (running, events)
        } else {
            let driver = Arc::new(Driver::new(Arc::clone(self), demand.clone()));
            let stop = CancellationToken::new();
            let events = driver.events.subscribe();
            tokio::spawn(stop.clone().run_until_cancelled_owned(Arc::clone(&driver).run()));
            (Arc::new(Running { driver, _stop: stop.drop_guard() }), events)
        };
        *slot = Arc::downgrade(&running);
        Cursor { view: View(running), events, position: 0 }
    }
}

/// The recent canonical blocks. They can be ahead of the events that a cursor has taken.
#[derive(Clone)]
pub struct View(Arc<Running>);

impl View {
    /// For reads that must be as well agreed on as these blocks are.
    pub fn context(&self) -> Context {
        self.0.driver.context()
    }

    pub fn head(&self) -> Option<Arc<Block>> {
        self.0.driver.line.lock().window.head().cloned()
    }

    pub fn block(&self, number: u64) -> Option<Arc<Block>> {
        self.0.driver.line.lock().window.block(number).cloned()
    }

    /// The blocks at hand from `number` to the head, all of one fork.
    pub fn since(&self, number: u64) -> Vec<Arc<Block>> {
        self.0.driver.line.lock().window.since(number)
    }

    /// Whether `block` is canonical; `None` if it is too old to tell.
    pub fn is_canonical(&self, block: &Block) -> Option<bool> {
        let line = self.0.driver.line.lock();
        let known = line.window.oldest()?.number <= block.number;
        known.then(|| line.window.block(block.number).is_some_and(|canonical| canonical.hash == block.hash))
    }

    /// Whether this follower has seen the chain leave all the blocks that it knew.
    pub fn was_reset(&self) -> bool {
        self.0.driver.line.lock().was_reset
    }

    /// How many events there have been.
    pub fn published(&self) -> u64 {
        self.0.driver.line.lock().published
    }

    /// The head, after a short wait for any newer block that the gateway has already shown to a caller.
    pub async fn catch_up(&self) -> Result<Arc<Block>, Reply> {
        match self.head() {
            Some(head) if self.0.driver.chain.head() <= Some(head.number) => Ok(head),
            _ => self.refresh().await,
        }
    }

    /// The head, after asking a provider. It fails only if no block was ever seen.
    pub async fn refresh(&self) -> Result<Arc<Block>, Reply> {
        let driver = &self.0.driver;
        let patience = if self.head().is_some() { PATIENCE } else { driver.chain.config().request_timeout };
        let _ = timeout(patience, driver.look()).await;
        let head = self.head().ok_or_else(|| driver.failure())?;
        let _ = timeout(PATIENCE, self.reach(head.number.saturating_sub(FIRST_HISTORY), Instant::now())).await;
        Ok(head)
    }

    /// Fetches older blocks, back to `number`. What arrived is kept, even if it fails or passes `deadline`.
    pub async fn reach(&self, number: u64, deadline: Instant) -> Result<(), Reply> {
        self.0.driver.reach(number, deadline).await
    }
}

pub struct Cursor {
    view: View,
    events: broadcast::Receiver<(u64, Result<Event, Lost>)>,
    position: u64,
}

impl Cursor {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<Event, Lost> {
        let (position, event) = self.events.recv().await.unwrap_or_else(|_| {
            self.events = self.events.resubscribe();
            (self.view.published() + 1, Err(Lost::Behind))
        });
        self.position = position;
        event
    }

    /// The last event's place in the count of [`View::published`].
    pub fn position(&self) -> u64 {
        self.position
    }
}

impl Deref for Cursor {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}
