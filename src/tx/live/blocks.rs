//! Keeps the watcher up with the chain, at no more cost than its records call for.
//!
//! While a transaction is unmined, every block is fetched. While all only wait to become final, one block is checked
//! now and then for a reorg. With nothing to watch, nothing is asked.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::Live;
use crate::{
    chain::{
        Demand,
        follower::{self, Event},
    },
    store::transactions::BlockId,
    tx::{
        watcher::Watcher,
        world::{Block, Ledger, Reads, World},
    },
};

/// How often the store is asked for work that another replica has brought.
const TICK: Duration = Duration::from_secs(1);

/// The most blocks that are handed to the watcher together, of those that arrived while it was busy.
const BLOCKS_AT_ONCE: usize = 128;

/// The pause between checks for a reorg grows with the wait, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// `wake` is told when there is something new to settle or review.
pub async fn run(live: &Live, watcher: &Watcher<'_, Live>, wake: &Notify) {
    let until_all_are_mined = async || {
        // A worker that pays in turn has a moment with none unmined, and starting again costs more than going on.
        let mut idle_ticks = 0;
        while idle_ticks < 2 {
            sleep(TICK).await;
            idle_ticks = if live.transactions.needs_blocks().await == Ok(false) { idle_ticks + 1 } else { 0 };
        }
    };
    let until_one_is_unmined = async || {
        while live.transactions.needs_blocks().await != Ok(true) {
            let _ = timeout(TICK, live.work.notified()).await;
        }
    };
    loop {
        tokio::select! {
            () = check_for_reorgs(live, watcher, wake) => {}
            () = until_one_is_unmined() => {}
        }
        tokio::select! {
            () = take_blocks(live, watcher, wake) => {}
            () = until_all_are_mined() => {}
        }
    }
}

async fn take_blocks(live: &Live, watcher: &Watcher<'_, Live>, wake: &Notify) {
    let mut cursor = live.chain.follow(&Demand::default());
    let mut missed = true;
    loop {
        if missed && let Some(head) = cursor.head() {
            watcher.catch_up(head.number);
            missed = false;
        }
        wake.notify_waiters();
        let mut event = Some(cursor.next().await);
        let mut added = Vec::new();
        while let Some(Ok(Event::Added(block))) = &event {
            added.push(Block::from(&**block));
            event = if added.len() < BLOCKS_AT_ONCE { cursor.next().now_or_never() } else { None };
        }
        watcher.add_blocks(&added).await;
        match event {
            Some(Ok(Event::Removed(block))) => watcher.remove_block(block.number),
            Some(Err(_)) => missed = true,
            Some(Ok(Event::Added(_))) | None => {}
        }
    }
}

async fn check_for_reorgs(live: &Live, watcher: &Watcher<'_, Live>, wake: &Notify) {
    let began = Instant::now();
    let mut epoch = live.chain.epoch();
    let mut due = began;
    let mut last_head = None;
    loop {
        sleep(TICK).await;
        let Some(lowest) = live.heights(0, 1).await.ok().and_then(|mut heights| heights.pop()) else { continue };
        let now = Instant::now();
        if now >= due || epoch != live.chain.epoch() {
            epoch = live.chain.epoch();
            let mut pause = ((now - began) * 2).min(LONGEST_PAUSE);
            // A depth is counted from the head, which idle polls bring too seldom.
            if let Some(depth) = live.rules().confirmations
                && let Ok(head) = live.head().await
                && last_head.replace(head) != Some(head)
                && let Some(block_time) = live.chain.block_time()
            {
                let blocks_left = lowest.saturating_add(depth - 1).saturating_sub(head);
                if blocks_left > 0 {
                    pause = pause.min(block_time.saturating_mul(blocks_left.try_into().unwrap_or(u32::MAX)));
                }
            }
            due = now + pause;
            watcher.doubt_blocks();
        }
        if let Some(head) = live.chain.head() {
            watcher.note_head(head);
        }
        wake.notify_waiters();
    }
}

impl From<&follower::Block> for Block {
    fn from(block: &follower::Block) -> Self {
        let id = BlockId { number: block.number, hash: block.hash };
        Self { id, parent: block.parent, transactions: block.transactions.clone() }
    }
}
