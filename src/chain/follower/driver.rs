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
    chain::{Chain, Context, Demand, Head, links::MOST_SKIPPED},
    config::feed::Feed,
    jsonrpc::{Call, Quantity, Reason, Reply},
    single_flight::SingleFlight,
    spending::{Payer, Right},
    telemetry::metrics::REORGS,
};

/// New blocks that are fetched at a time: many more than the fastest chain makes while a distant provider answers.
const AHEAD: usize = 32;
/// Older blocks that are fetched at a time.
const AT_ONCE: usize = FIRST_HISTORY as usize;
/// Events that a cursor may leave untaken: the largest gap, with a reorg on top.
const BACKLOG: usize = (Feed::LARGEST_GAP + REORG_DEPTH) as usize;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(5);
const WARNING_SPACING: Duration = Duration::from_secs(60);

pub(super) struct Driver {
    pub chain: Arc<Chain>,
    demand: Demand,
    pub line: Mutex<Line>,
    pub events: broadcast::Sender<(u64, Result<Event, Lost>)>,
    wake: Notify,
    looks: watch::Sender<Looks>,
    /// Callers share the fetching of older blocks.
    reaching: SingleFlight<(), Result<(), Reply>>,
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
    pub fn new(chain: Arc<Chain>, demand: Demand) -> Self {
        Self {
            chain,
            demand,
            line: Mutex::default(),
            events: broadcast::Sender::new(BACKLOG),
            wake: Notify::new(),
            looks: watch::Sender::default(),
            reaching: SingleFlight::default(),
        }
    }

    pub fn context(&self) -> Context {
        Context::of(&self.chain.sources(&self.demand))
    }

    /// The blocks themselves may be wanted by the transaction watcher, and are then paid for from the reserve.
    fn context_of_blocks(&self) -> Context {
        let is_payment = self.demand == Demand::default() && self.chain.shared.right_of_polls() != Right::Share;
        Context { payer: Payer { is_payment, ..Payer::default() }, ..self.context() }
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
        let mut heads = self.chain.polled_heads();
        let mut retry = FIRST_RETRY;
        let mut next_warning = Instant::now();
        loop {
            self.looks.send_modify(|looks| looks.begun += 1);
            let failure = self.advance().await.err();
            let failed = failure.is_some();
            if let Some(failure) = &failure
                && retry == LAST_RETRY
                && Instant::now() >= next_warning
            {
                tracing::warn!(chain = %self.chain.name(), block = self.height(), cause = ?failure.payload, "cannot follow the chain");
                next_warning = Instant::now() + WARNING_SPACING;
            }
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
                        if !failed {
                            self.attach_polled();
                        }
                        if heads.borrow().is_some_and(|head| self.lacks(head)) {
                            break;
                        }
                    }
                }
            }
        }
    }

    /// A polled block that simply follows the line need not be fetched again.
    fn attach_polled(&self) {
        let polled = self.chain.polled_for(&self.context());
        let Some(block) = polled.and_then(|polled| Block::parse(polled.block.parse().ok()?)) else { return };
        let mut line = self.line.lock();
        if line.window.head().is_some_and(|head| is_parent(head, &block) && block.number == head.number + 1) {
            self.attach(&mut line, Arc::new(block));
        }
    }

    fn lacks(&self, head: Head) -> bool {
        self.line.lock().window.block(head.number).is_none_or(|block| block.hash != head.hash)
    }

    fn height(&self) -> u64 {
        self.line.lock().window.head().map_or(0, |head| head.number)
    }

    async fn advance(&self) -> Result<(), Reply> {
        let reply = self.chain.fetch_in(&Call::block("latest"), &self.context_of_blocks()).await;
        let stale = reply.stale;
        let latest = block_in(reply)?;
        let head = self.line.lock().window.head().map(|head| head.number);
        let Some(head) = head else { return self.adopt(latest).await };
        if stale && latest.number <= head {
            // A provider that is behind proves no reorg.
            return Err(no_block());
        }
        let is_too_far = latest.number > head.saturating_add(self.chain.config().feed.max_gap);
        if is_too_far && self.confirm(&latest).await.is_ok() {
            self.restart(Lost::Gap, latest);
            return Ok(());
        }
        // Numbers only make the fetching quick. A block that they miss is found as the parent of a later one.
        let mut gap = stream::iter(head + 1..latest.number).map(|number| self.by_number(number)).buffered(AHEAD);
        let mut missed = 0;
        let mut is_confirmed = false;
        while let Some(block) = gap.next().await
            && missed < MOST_SKIPPED
        {
            missed = if block.is_ok() { 0 } else { missed + 1 };
            match block {
                Ok(block) => self.adopt(block).await?,
                Err(_) if is_confirmed => {}
                Err(_) => {
                    self.confirm(&latest).await?;
                    is_confirmed = true;
                }
            }
        }
        let follows = self
            .line
            .lock()
            .window
            .block(latest.number.saturating_sub(1))
            .is_some_and(|block| is_parent(block, &latest));
        if !follows && !is_confirmed && self.lacks(Head { number: latest.number, hash: latest.hash }) {
            self.confirm(&latest).await?;
        }
        self.adopt(latest).await
    }

    /// A false head names a height at which nobody serves its block. It would pass for one that skips heights.
    async fn confirm(&self, head: &Block) -> Result<(), Reply> {
        if self.by_number(head.number).await?.hash == head.hash { Ok(()) } else { Err(no_block()) }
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
        if self.line.lock().window.head().is_some_and(|head| head.hash != oldest.parent) {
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
        if lost == Lost::Reorg {
            line.was_reset = true;
        }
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
        while let Some(oldest) = too_young() {
            self.reaching.run((), self.prepend_some(&oldest, number)).await?;
            if Instant::now() > deadline && too_young().is_some() {
                return Err(no_block());
            }
        }
        Ok(())
    }

    /// Adds the next few blocks before `oldest`, toward the height `number`.
    async fn prepend_some(&self, oldest: &Block, number: u64) -> Result<(), Reply> {
        let heights = (number..oldest.number).rev().take(AT_ONCE);
        let blocks: Vec<_> =
            stream::iter(heights).map(|number| self.by_number(number)).buffered(AT_ONCE).collect().await;
        let mut has_grown = false;
        for block in blocks.into_iter().flatten() {
            let was_added = self.line.lock().window.prepend(block);
            if was_added {
                has_grown = true;
            }
        }
        if !has_grown {
            let parent = self.parent_of(oldest).await?;
            self.line.lock().window.prepend(parent);
        }
        Ok(())
    }

    async fn by_number(&self, number: u64) -> Result<Arc<Block>, Reply> {
        let block = block_in(self.chain.fetch_in(&Call::block(Quantity(number)), &self.context_of_blocks()).await)?;
        if block.number == number { Ok(block) } else { Err(no_block()) }
    }

    async fn parent_of(&self, child: &Block) -> Result<Arc<Block>, Reply> {
        let block = block_in(self.chain.fetch_parent(child.number, child.parent, &self.context_of_blocks()).await)?;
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
