//! The final block that the cache's entries hang on.
//!
//! Even a finalized block goes when a development chain is reset. So its hash is checked again every few seconds of use,
//! after any sign of a rewind, and after a restart. While it is in doubt, nothing is served.

use std::{sync::Arc, time::Duration};

use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};

use super::{Cache, Shelf};
use crate::{
    chain::{BlockLink, Chain, Context, finality::Rule},
    jsonrpc::{Call, Quantity},
};

/// A checkpoint in use is renewed at the first age, and not trusted past the second.
const AGES: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(40));
const RENEWAL_SPACING: Duration = Duration::from_secs(1);

/// How long a read waits for a renewal that would let it use what is kept.
const PATIENCE: Duration = Duration::from_secs(1);

/// What counts as final on a chain with no `finalized` block.
const FINAL_DEPTH: u64 = 1_024;

#[derive(Clone, Copy)]
pub struct Checkpoint {
    pub block: BlockLink,
    /// When its hash was last checked, and in which of the chain's epochs.
    checked: Option<(Instant, u64)>,
}

impl Checkpoint {
    pub fn unchecked(block: BlockLink) -> Self {
        Self { block, checked: None }
    }

    pub fn is_trusted(&self, chain: &Chain) -> bool {
        self.checked.is_some_and(|(at, epoch)| epoch == chain.epoch() && at.elapsed() < AGES.1)
    }

    pub fn is_due(&self) -> bool {
        self.checked.is_none_or(|(at, _)| at.elapsed() >= AGES.0)
    }
}

/// Until when a read may wait for the next renewal to end.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Renewer {
    #[default]
    Ready,
    Busy(Instant),
    Pausing,
}

impl Cache {
    pub(super) async fn renew_on_demand(self: Arc<Self>) {
        loop {
            self.renewer.send_replace(Renewer::Ready);
            self.renewal_wanted.notified().await;
            let last = self.shelf.load_full();
            if last.checkpoint.is_some_and(|last| last.is_trusted(&self.chain) && !last.is_due()) {
                continue;
            }
            self.renewer.send_replace(Renewer::Busy(Instant::now() + PATIENCE));
            let pause = match self.renew(&last).await {
                Some(next) if self.disk.is_some() => {
                    let cache = self.clone();
                    let _ = spawn_blocking(move || cache.replace(Some(&last), next)).await;
                    RENEWAL_SPACING
                }
                Some(next) => {
                    self.replace(Some(&last), next);
                    RENEWAL_SPACING
                }
                None if self.chain.finality.is_undecided() => RENEWAL_SPACING,
                None => AGES.0 / 2,
            };
            self.renewer.send_replace(Renewer::Pausing);
            sleep(pause).await;
        }
    }

    /// Waits a moment for the checkpoint to be trusted again, if it had reached this block.
    pub(super) async fn await_trust(&self, block: u64) {
        let is_in_doubt = || {
            let checkpoint = self.shelf.load().checkpoint;
            checkpoint.is_some_and(|last| block <= last.block.number.0 && !last.is_trusted(&self.chain))
        };
        if is_in_doubt() {
            self.renewal_wanted.notify_one();
            let mut renewer = self.renewer.subscribe();
            let left = if let Renewer::Busy(until) = *renewer.borrow() { until - Instant::now() } else { PATIENCE };
            let _ = timeout(left, renewer.wait_for(|renewer| *renewer == Renewer::Pausing || !is_in_doubt())).await;
        }
    }

    async fn renew(&self, shelf: &Shelf) -> Option<Shelf> {
        let chain = &*self.chain;
        chain.identify().await?;
        let checked = Some((Instant::now(), chain.epoch()));
        let claims = chain.finality.claims(chain, Rule::TagOrDepth(FINAL_DEPTH + 1)).await;
        let last = shelf.checkpoint.map(|last| last.block);
        let newest = match claims.height() {
            Some(number) => {
                let (hash, parent_hash) = claims.final_block(chain, number, |block| block.parent).await?;
                Some(BlockLink { number: Quantity(number), hash, parent_hash })
            }
            // It takes several looks to learn that a chain has no such tag. What was final before still is.
            None if chain.finality.is_undecided() => None,
            None => return None,
        };
        let at = |block| Some(Checkpoint { block, checked });
        let Some(last) = last.filter(|last| Some(*last) != newest) else {
            return Some(Shelf { checkpoint: at(newest?), ..shelf.clone() });
        };
        match self.chain.fetch_fresh::<BlockLink>(&Call::block(last.number), &Context::default()).await {
            // Entries above a checkpoint would escape the next check, so it never moves back under them.
            Ok(now) if now == last => {
                let highest = newest.filter(|newest| newest.number > last.number).unwrap_or(last);
                Some(Shelf { checkpoint: at(highest), ..shelf.clone() })
            }
            Err(reply) if reply.unavailable => None,
            _ => Some(Shelf { checkpoint: newest.and_then(at), ..self.empty_shelf() }),
        }
    }
}
