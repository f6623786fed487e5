//! The final block that the cache's entries hang on.
//!
//! Even a finalized block goes when a development chain is reset. So its hash is checked again every few seconds of use
//! and after any sign of a rewind. While it is in doubt, nothing is served.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use arc_swap::ArcSwap;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::Shelf;
use crate::{
    chain::{BlockLink, Chain, Context, finality::Rule},
    jsonrpc::{Call, Quantity},
};

/// A checkpoint in use is renewed at the first age, and not trusted past the second.
const AGES: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(40));
const RENEWAL_SPACING: Duration = Duration::from_secs(1);

/// What counts as final on a chain with no `finalized` block.
const FINAL_DEPTH: u64 = 1_024;

#[derive(Clone, Copy)]
pub struct Checkpoint {
    pub block: BlockLink,
    checked: Instant,
    epoch: u64,
}

impl Checkpoint {
    pub fn is_trusted(&self, chain: &Chain) -> bool {
        self.epoch == chain.epoch() && self.checked.elapsed() < AGES.1
    }

    pub fn is_due(&self) -> bool {
        self.checked.elapsed() >= AGES.0
    }
}

pub async fn renew_on_demand(chain: Arc<Chain>, shelf: Weak<ArcSwap<Shelf>>, wanted: Arc<Notify>) {
    loop {
        wanted.notified().await;
        let Some(shelf) = shelf.upgrade() else { return };
        let last = shelf.load_full();
        if last.checkpoint.is_some_and(|last| last.is_trusted(&chain) && !last.is_due()) {
            continue;
        }
        match renew(&chain, &last).await {
            // A purge meanwhile wins.
            Some(next) => drop(shelf.compare_and_swap(&last, Arc::new(next))),
            None if chain.finality.is_undecided() => {}
            None => sleep(AGES.0 / 2).await,
        }
        sleep(RENEWAL_SPACING).await;
    }
}

async fn renew(shared: &Arc<Chain>, shelf: &Shelf) -> Option<Shelf> {
    let chain = &**shared;
    let (checked, epoch) = (Instant::now(), chain.epoch());
    let claims = chain.finality.claims(chain, Rule::TagOrDepth(FINAL_DEPTH + 1)).await;
    let number = claims.height()?;
    let (hash, parent_hash) = claims.final_block(chain, number, |block| block.parent).await?;
    let block = BlockLink { number: Quantity(number), hash, parent_hash };
    let checkpoint = |block| Some(Checkpoint { block, checked, epoch });
    let Some(last) = shelf.checkpoint.map(|last| last.block).filter(|last| *last != block) else {
        return Some(Shelf { checkpoint: checkpoint(block), ..shelf.clone() });
    };
    match shared.fetch_fresh::<BlockLink>(&Call::block(last.number), &Context::default()).await {
        // Entries above a checkpoint would escape the next check, so it never moves back under them.
        Ok(now) if now == last => Some(Shelf {
            checkpoint: checkpoint(if last.number > block.number { last } else { block }),
            ..shelf.clone()
        }),
        Err(reply) if reply.unavailable => None,
        _ => Some(Shelf { checkpoint: checkpoint(block), ..Shelf::new(shelf.config.clone()) }),
    }
}
