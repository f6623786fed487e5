//! Results that cannot change: those at or below a finalized block, asked for by number or hash.
//!
//! Even a finalized block goes when a development chain is reset. So entries hang on a checkpoint, whose hash is
//! checked again every few seconds of use and after any sign of a rewind. While it is in doubt, nothing is served.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use arc_swap::ArcSwapOption;
use metrics::{Counter, counter};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{
    chain::{BlockLink, Chain, finality::Rule},
    jsonrpc::{Anchor, Call, Json, Payload, Quantity, Reply},
    tasks::Tasks,
    telemetry::metrics::CACHE_HITS,
};

/// A checkpoint in use is renewed at the first age, and not trusted past the second.
const CHECKPOINT_AGES: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(40));
const RENEWAL_SPACING: Duration = Duration::from_secs(1);

/// What counts as final on a chain with no `finalized` block.
const FINAL_DEPTH: u64 = 1_024;

/// The bookkeeping of one entry, roughly.
const ENTRY_OVERHEAD: usize = 320;

/// One entry may take this part of the cache.
const LARGEST_PART: u64 = 16;

type Entries = moka::sync::Cache<Call, (Json, Arc<str>), foldhash::fast::RandomState>;

pub(super) struct Checkpoint {
    block: BlockLink,
    checked: Instant,
    epoch: u64,
    entries: Entries,
}

pub(super) struct Cache {
    chain: Arc<Chain>,
    state: Arc<State>,
    hits: Counter,
}

#[derive(Default)]
struct State {
    checkpoint: ArcSwapOption<Checkpoint>,
    renewal_wanted: Arc<Notify>,
}

#[derive(Default)]
pub(super) struct Lookup {
    pub hit: Option<Reply>,
    /// The one in force before the call was made. An answer fetched earlier than that could be from a lost fork.
    pub checkpoint: Option<Arc<Checkpoint>>,
}

impl Cache {
    pub fn new(chain: &Arc<Chain>, tasks: &Tasks) -> Self {
        let state = Arc::<State>::default();
        tasks.background(renew_on_demand(chain.clone(), Arc::downgrade(&state), state.renewal_wanted.clone()));
        Self { chain: chain.clone(), state, hits: counter!(CACHE_HITS, "chain" => chain.name().clone()) }
    }

    pub fn look_up(&self, call: &Call, anchor: Anchor) -> Lookup {
        if anchor != Anchor::Hash && named_block(anchor).is_none() {
            return Lookup::default();
        }
        let now = Instant::now();
        let checkpoint = self.state.checkpoint.load();
        let trusted = |checkpoint: &&Arc<Checkpoint>| {
            checkpoint.epoch == self.chain.epoch() && now < checkpoint.checked + CHECKPOINT_AGES.1
        };
        let Some(checkpoint) = checkpoint.as_ref().filter(trusted) else { return Lookup::default() };
        let Some((result, provider)) = checkpoint.entries.get(call) else {
            return Lookup { hit: None, checkpoint: Some(checkpoint.clone()) };
        };
        if now >= checkpoint.checked + CHECKPOINT_AGES.0 {
            self.state.renewal_wanted.notify_one();
        }
        self.hits.increment(1);
        Lookup { hit: Some(Reply::from_provider(provider, Payload::Result(result))), checkpoint: None }
    }

    pub fn offer(&self, call: &Call, anchor: Anchor, reply: &Reply, checkpoint: Option<Arc<Checkpoint>>) {
        let (Payload::Result(result), Some(provider)) = (&reply.payload, &reply.provider) else { return };
        let block = if anchor == Anchor::Hash { reply.block } else { named_block(anchor) };
        let Some(block) = block.filter(|_| !result.is_null() && !reply.stale) else { return };
        let Some(checkpoint) = checkpoint else {
            // A checkpoint costs calls, which only a block well below the head can repay.
            if block < self.chain.head().unwrap_or(0) || block == 0 {
                self.state.renewal_wanted.notify_one();
            }
            return;
        };
        let room = checkpoint.entries.policy().max_capacity().unwrap_or(0) / LARGEST_PART;
        if block <= checkpoint.block.number.0 && weight(call, result) as u64 <= room {
            let key = Call { method: call.method.clone(), params: call.params.as_ref().map(Json::detached) };
            checkpoint.entries.insert(key, (result.detached(), provider.clone()));
        }
    }
}

fn named_block(anchor: Anchor) -> Option<u64> {
    match anchor {
        Anchor::Number(number) => Some(number),
        Anchor::Range(range) => Some(range.from.number()?.max(range.to.number()?)),
        _ => None,
    }
}

fn weight(call: &Call, result: &Json) -> usize {
    ENTRY_OVERHEAD + call.size() + result.as_bytes().len()
}

async fn renew_on_demand(chain: Arc<Chain>, state: Weak<State>, wanted: Arc<Notify>) {
    loop {
        wanted.notified().await;
        let Some(state) = state.upgrade() else { return };
        let last = state.checkpoint.load_full();
        let fresh = |last: &Arc<Checkpoint>| last.epoch == chain.epoch() && last.checked.elapsed() < CHECKPOINT_AGES.0;
        if last.as_ref().is_some_and(fresh) || chain.config().cache_size.0 == 0 {
            continue;
        }
        match renew(&chain, last.as_deref()).await {
            Some(next) => state.checkpoint.store(Some(Arc::new(next))),
            None if chain.finality.is_undecided() => {}
            None => sleep(CHECKPOINT_AGES.0 / 2).await,
        }
        sleep(RENEWAL_SPACING).await;
    }
}

async fn renew(shared: &Arc<Chain>, last: Option<&Checkpoint>) -> Option<Checkpoint> {
    let chain = &**shared;
    let (checked, epoch, size) = (Instant::now(), chain.epoch(), chain.config().cache_size.0);
    let claims = chain.finality.claims(chain, Rule::TagOrDepth(FINAL_DEPTH + 1)).await;
    let number = claims.height()?;
    let (hash, parent_hash) = claims.final_block(chain, number, |block| block.parent).await?;
    let block = BlockLink { number: Quantity(number), hash, parent_hash };
    let mut kept = last.filter(|last| last.entries.policy().max_capacity() == Some(size));
    if let Some(last) = kept.filter(|last| last.block != block) {
        match shared.fetch_fresh::<BlockLink>(&Call::block(last.block.number)).await {
            Ok(now) if now == last.block => {}
            Err(reply) if reply.unavailable => return None,
            _ => kept = None,
        }
    }
    let entries = kept.map(|last| last.entries.clone()).unwrap_or_else(|| {
        let weigher =
            |call: &Call, (result, _): &(Json, Arc<str>)| u32::try_from(weight(call, result)).unwrap_or(u32::MAX);
        moka::sync::Cache::builder().max_capacity(size).weigher(weigher).build_with_hasher(Default::default())
    });
    // Entries above a checkpoint would escape the next check, so it never moves back under them.
    let block = kept.map(|last| last.block).filter(|last| last.number > block.number).unwrap_or(block);
    Some(Checkpoint { block, checked, epoch, entries })
}
