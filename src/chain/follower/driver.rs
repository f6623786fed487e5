//! Fetches the blocks that the window lacks. A failure leaves the line as it was, to be tried again.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::{Notify, broadcast, watch},
    time::{Instant, sleep},
};

use super::{
    Block, Event, FIRST_HISTORY, Lost, REORG_DEPTH, push,
    window::{Fit, Window, is_parent},
};
use crate::{
    chain::{Chain, Head},
    config::feed::Feed,
    jsonrpc::{Call, Quantity, Reason, Reply},
    telemetry::metrics::REORGS,
};

/// Blocks fetched at a time.
const AT_ONCE: usize = FIRST_HISTORY as usize;
/// Events that a cursor may leave untaken: the largest gap, with a reorg on top.
const BACKLOG: usize = (Feed::LARGEST_GAP + REORG_DEPTH) as usize;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(5);

pub(super) struct Driver {
    pub chain: Arc<Chain>,
    pub line: Mutex<Line>,
    pub events: broadcast::Sender<(u64, Result<Event, Lost>)>,
    wake: Notify,
    looks: watch::Sender<Looks>,
    /// Held while older blocks are fetched, so that callers share the work.
    reaching: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(super) struct Line {
    pub window: Window,
    pub published: u64,
    pub was_reset: bool,
}

#[derive(Default)]
struct Looks {
    begun: u64,
    ended: u64,
    failure: Option<Reply>,
}

impl Driver {
    pub fn new(chain: Arc<Chain>) -> Self {
        Self {
            chain,
            line: Mutex::default(),
            events: broadcast::Sender::new(BACKLOG),
            wake: Notify::new(),
            looks: watch::Sender::default(),
            reaching: tokio::sync::Mutex::default(),
        }
    }

    pub async fn run(self: Arc<Self>) {
        let _polling = self.chain.keep_polling();
        tokio::join!(self.keep_up(), push::listen(&self.chain, json!(["newHeads"]), |_| self.wake.notify_one()));
    }

    /// Waits for a look at the chain that begins after this call.
    pub async fn look(&self) {
        let mut looks = self.looks.subscribe();
        let begun = looks.borrow().begun;
        self.wake.notify_one();
        let _ = looks.wait_for(|looks| looks.ended > begun).await;
    }

    /// Why there is no block.
    pub fn failure(&self) -> Reply {
        self.looks.borrow().failure.clone().filter(|reply| reply.unavailable).unwrap_or_else(no_block)
    }

    async fn keep_up(&self) {
        let mut heads = self.chain.heads();
        let mut retry = FIRST_RETRY;
        loop {
            self.looks.send_modify(|looks| looks.begun += 1);
            let failure = self.advance().await.err();
            let failed = failure.is_some();
            self.looks.send_modify(|looks| (looks.ended, looks.failure) = (looks.begun, failure));
            if failed {
                // Callers and pushes can wake this loop at any rate.
                sleep(FIRST_RETRY).await;
            }
            loop {
                // A polled head is announced once, though the provider that served us may not have had it yet.
                let owed =
                    failed || heads.borrow().is_some_and(|head| self.lacks(head) && head.number >= self.height());
                if !owed {
                    retry = FIRST_RETRY;
                }
                tokio::select! {
                    () = self.wake.notified() => break,
                    () = sleep(retry), if owed => {
                        retry = (retry * 2).min(LAST_RETRY);
                        break;
                    }
                    Ok(()) = heads.changed() => {
                        if heads.borrow().is_some_and(|head| self.lacks(head)) {
                            break;
                        }
                    }
                }
            }
        }
    }

    fn lacks(&self, head: Head) -> bool {
        self.line.lock().window.block(head.number).is_none_or(|block| block.hash != head.hash)
    }

    fn height(&self) -> u64 {
        self.line.lock().window.head().map_or(0, |head| head.number)
    }

    async fn advance(&self) -> Result<(), Reply> {
        let reply = self.chain.fetch(&Call::block("latest")).await;
        let stale = reply.stale;
        let latest = block_in(reply)?;
        let head = self.line.lock().window.head().map(|head| head.number);
        let Some(head) = head else { return self.adopt(latest).await };
        if stale && latest.number <= head {
            // A provider that is behind proves no reorg.
            return Err(no_block());
        }
        let furthest = head.saturating_add(self.chain.config().feed.max_gap);
        // A false head names a block that nobody can serve.
        if latest.number > furthest && self.by_number(latest.number).await.is_ok() {
            self.restart(Lost::Gap, latest);
            return Ok(());
        }
        let mut gap = stream::iter(head + 1..latest.number).map(|number| self.by_number(number)).buffered(AT_ONCE);
        while let Some(block) = gap.next().await {
            self.adopt(block?).await?;
        }
        self.adopt(latest).await
    }

    /// Makes `tip` the head, with as many of its ancestors as it takes to join the line.
    async fn adopt(&self, tip: Arc<Block>) -> Result<(), Reply> {
        let mut branch = Vec::new();
        let mut oldest = Arc::clone(&tip);
        loop {
            let fit = self.line.lock().window.fit(&oldest);
            match fit {
                Fit::Known => return Ok(()),
                Fit::Attaches => break,
                Fit::Detached => {
                    let parent = self.parent_of(&oldest).await?;
                    branch.push(std::mem::replace(&mut oldest, parent));
                }
                Fit::Beneath => {
                    self.chain.saw_reorg(0);
                    self.restart(Lost::Reorg, tip);
                    return Ok(());
                }
            }
        }
        if self.line.lock().window.block(oldest.number).is_some() {
            // Before the events, so that no reader of them is served the old fork from the cache.
            self.chain.saw_reorg(oldest.number);
            metrics::counter!(REORGS, "chain" => Arc::clone(self.chain.name())).increment(1);
        }
        branch.push(oldest);
        let mut line = self.line.lock();
        branch.into_iter().rev().for_each(|block| self.attach(&mut line, block));
        Ok(())
    }

    fn restart(&self, lost: Lost, head: Arc<Block>) {
        tracing::warn!(chain = %self.chain.name(), head = head.number, cause = %lost, "following from a new head");
        let mut line = self.line.lock();
        line.window = Window::default();
        line.was_reset |= lost == Lost::Reorg;
        self.publish(&mut line, Err(lost));
        self.attach(&mut line, head);
    }

    fn attach(&self, line: &mut Line, block: Arc<Block>) {
        let capacity = (self.chain.config().feed.max_gap + REORG_DEPTH) as usize + 1;
        line.window.attach(block, capacity).into_iter().for_each(|event| self.publish(line, Ok(event)));
    }

    fn publish(&self, line: &mut Line, event: Result<Event, Lost>) {
        line.published += 1;
        // Filters use the window alone, so there may be no cursor.
        let _ = self.events.send((line.published, event));
    }

    pub async fn reach(&self, number: u64, deadline: Instant) -> Result<(), Reply> {
        let too_young = || self.line.lock().window.oldest().filter(|oldest| oldest.number > number).cloned();
        if too_young().is_none() {
            return Ok(());
        }
        let _alone = self.reaching.lock().await;
        while let Some(oldest) = too_young() {
            let heights = (number..oldest.number).rev().take(AT_ONCE);
            let mut blocks = stream::iter(heights).map(|number| self.by_number(number)).buffered(AT_ONCE);
            while let Some(block) = blocks.next().await {
                if !self.line.lock().window.prepend(block?) {
                    return Err(no_block());
                }
            }
            if Instant::now() > deadline && too_young().is_some() {
                return Err(no_block());
            }
        }
        Ok(())
    }

    async fn by_number(&self, number: u64) -> Result<Arc<Block>, Reply> {
        let block = block_in(self.chain.fetch(&Call::block(Quantity(number))).await)?;
        if block.number == number { Ok(block) } else { Err(no_block()) }
    }

    async fn parent_of(&self, child: &Block) -> Result<Arc<Block>, Reply> {
        let block = block_in(self.chain.fetch(&Call::new("eth_getBlockByHash", (child.parent, false))).await)?;
        if is_parent(&block, child) { Ok(block) } else { Err(no_block()) }
    }
}

fn block_in(reply: Reply) -> Result<Arc<Block>, Reply> {
    match reply.payload.value().and_then(Block::parse) {
        Some(block) => Ok(Arc::new(block)),
        None if reply.unavailable => Err(reply),
        None => Err(no_block()),
    }
}

fn no_block() -> Reply {
    Reply::unavailable(Reason::BlocksUnavailable, "no provider has served the blocks yet; try again")
}
