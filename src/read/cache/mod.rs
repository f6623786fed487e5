//! Results that cannot change, and that have evidence: those at or below a finalized block, asked for by number or hash,
//! that have been given twice.
//!
//! The first answer to a call is only a *claim*, which is never served. The next request for it checks the claim.

mod checkpoint;
mod claim;

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use metrics::{Counter, counter};
use tokio::sync::Notify;

use self::checkpoint::Checkpoint;
pub use self::claim::Claim;
use crate::{
    chain::{Chain, Context},
    check::Fingerprint,
    config,
    jsonrpc::{Agreed, Anchor, Call, Json, Payload, Reply, Soundness},
    tasks::Tasks,
    telemetry::metrics::CACHE_HITS,
};

/// The bookkeeping of one entry, roughly.
const ENTRY_OVERHEAD: usize = 320;

/// The parts of `cache_size` that one result may take, and that all claims do.
const LARGEST_PART: u64 = 16;
const CLAIMS_PART: u64 = 4;

type ByCall<T> = moka::sync::Cache<Call, T, foldhash::fast::RandomState>;

#[derive(Clone)]
struct Entry {
    result: Json,
    /// The providers that gave it, from the one whose bytes these are.
    witnesses: Arc<[Arc<str>]>,
}

/// All that is kept. A purge replaces it whole, so that an answer that was on its way lands in the old one.
#[derive(Clone)]
pub struct Shelf {
    /// The config that it was filled under.
    config: Arc<config::Chain>,
    checkpoint: Option<Checkpoint>,
    entries: ByCall<Entry>,
    claims: ByCall<Claim>,
}

pub struct Cache {
    chain: Arc<Chain>,
    shelf: Arc<ArcSwap<Shelf>>,
    renewal_wanted: Arc<Notify>,
    hits: Counter,
}

pub enum Lookup {
    /// The call is of a kind that is never kept.
    Uncacheable,
    Hit(Reply),
    /// With the claim that is due to be checked, if there is one.
    Miss(Slot, Option<Claim>),
}

/// Where the answer to a call can be kept.
pub struct Slot {
    shelf: Arc<Shelf>,
    /// The highest block that was final before the call was made. An earlier answer could be from a lost fork.
    final_block: Option<u64>,
}

impl Shelf {
    fn new(config: Arc<config::Chain>) -> Self {
        fn holding<T: Clone + Send + Sync + 'static>(size: u64, result: fn(&T) -> &Json) -> ByCall<T> {
            let weigher = move |call: &Call, kept: &T| u32::try_from(weight(call, result(kept))).unwrap_or(u32::MAX);
            moka::sync::Cache::builder().max_capacity(size).weigher(weigher).build_with_hasher(Default::default())
        }

        let size = config.cache_size.0;
        let entries = holding(size - size / CLAIMS_PART, |entry: &Entry| &entry.result);
        Self { config, checkpoint: None, entries, claims: holding(size / CLAIMS_PART, |claim: &Claim| &claim.result) }
    }
}

impl Cache {
    pub fn new(chain: &Arc<Chain>, tasks: &Tasks) -> Self {
        let (shelf, renewal_wanted) =
            (Arc::new(ArcSwap::from_pointee(Shelf::new(chain.config()))), Arc::<Notify>::default());
        tasks.background(checkpoint::renew_on_demand(chain.clone(), Arc::downgrade(&shelf), renewal_wanted.clone()));
        Self {
            chain: chain.clone(),
            shelf,
            renewal_wanted,
            hits: counter!(CACHE_HITS, "chain" => chain.name().clone()),
        }
    }

    /// Returns how many results it held.
    pub fn purge(&self) -> u64 {
        let before = self.shelf.swap(Arc::new(Shelf::new(self.chain.config())));
        before.entries.run_pending_tasks();
        before.entries.entry_count()
    }

    /// Whether a reload has changed its size, or removed a provider whose word it may hold, or changed what is checked.
    pub fn is_outdated(&self) -> bool {
        let (old, new) = (self.shelf.load().config.clone(), self.chain.config());
        let is_kept = |former: &config::Provider| {
            new.providers.iter().any(|other| other.name == former.name && other.url == former.url)
        };
        let settings = |config: &config::Chain| (config.cache_size, config.checks, config.complete_logs);
        let is_outdated = settings(&old) != settings(&new) || !old.providers.iter().all(is_kept);
        if !is_outdated {
            self.shelf.rcu(|shelf| Shelf { config: new.clone(), ..Shelf::clone(shelf) });
        }
        is_outdated
    }

    pub fn look_up(&self, call: &Call, anchor: Anchor, context: &Context) -> Lookup {
        if anchor != Anchor::Hash && anchor.highest_block().is_none() {
            return Lookup::Uncacheable;
        }
        let shelf = self.shelf.load_full();
        let checkpoint = shelf.checkpoint.filter(|checkpoint| checkpoint.is_trusted(&self.chain));
        let final_block = checkpoint.map(|checkpoint| checkpoint.block.number.0);
        let Some(checkpoint) = checkpoint.filter(|_| !context.no_cache) else {
            return Lookup::Miss(Slot { shelf, final_block }, None);
        };
        let bar = context.bar_for(call);
        let Some(Entry { result, witnesses }) =
            shelf.entries.get(call).filter(|entry| bar.is_none_or(|bar| bar.is_met_by(&entry.witnesses)))
        else {
            let claim = shelf.claims.get(call).filter(|claim| bar.is_none() && Some(claim.block) <= final_block);
            return Lookup::Miss(Slot { shelf, final_block }, claim);
        };
        if checkpoint.is_due() {
            self.renewal_wanted.notify_one();
        }
        self.hits.increment(1);
        let agreed = bar.map(|bar| {
            Arc::new(Agreed { count: bar.count(&witnesses), providers: witnesses.to_vec(), outvoted: Vec::new() })
        });
        let route = context.explain.then(|| "cache".into());
        Lookup::Hit(Reply {
            agreed,
            route,
            provider: witnesses.first().cloned(),
            ..Reply::local(Payload::Result(result))
        })
    }

    /// Takes in an answer that `took` so long.
    pub fn offer(&self, slot: &Slot, call: &Call, anchor: Anchor, reply: &Reply, took: Duration) {
        let (Some(result), Some(provider)) = (slot.keepable(call, reply), &reply.provider) else { return };
        let Some(block) = (if anchor == Anchor::Hash { reply.block } else { anchor.highest_block() }) else { return };
        // A checkpoint costs calls, which only a block below the head can repay.
        let may_be_final =
            slot.final_block.map_or(block < self.chain.head().unwrap_or(0) || block == 0, |last| block <= last);
        if !may_be_final {
            return;
        }
        if slot.final_block.is_none() {
            self.renewal_wanted.notify_one();
        }
        if let Some(agreed) = reply.agreed.as_ref().filter(|agreed| agreed.count > 1 && slot.final_block.is_some()) {
            return slot.enter(call, reply, &agreed.providers);
        }
        let entry = slot.shelf.entries.get(call);
        if entry.is_some_and(|entry| Fingerprint::are_alike(call, &Payload::Result(entry.result), &reply.payload)) {
            return;
        }
        slot.shelf.entries.invalidate(call);
        if reply.soundness != Soundness::Mixed {
            slot.keep_claim(call, Claim::new(provider.clone(), result.detached(), block, took));
        }
    }
}

impl Slot {
    fn keepable<'a>(&self, call: &Call, reply: &'a Reply) -> Option<&'a Json> {
        let room = self.shelf.config.cache_size.0 / LARGEST_PART;
        reply.payload.result().filter(|result| !result.is_null() && !reply.stale && weight(call, result) as u64 <= room)
    }

    /// Keeps a final result that the `others` gave too.
    fn enter(&self, call: &Call, reply: &Reply, others: &[Arc<str>]) {
        let Some(result) = self.keepable(call, reply) else { return };
        let others = others.iter().filter(|other| Some(*other) != reply.provider.as_ref());
        let witnesses = reply.provider.iter().chain(others).cloned().collect();
        self.shelf.entries.insert(detached(call), Entry { result: result.detached(), witnesses });
        self.shelf.claims.invalidate(call);
    }

    fn keep_claim(&self, call: &Call, claim: Claim) {
        self.shelf.claims.insert(detached(call), claim);
    }
}

fn detached(call: &Call) -> Call {
    Call { method: call.method.clone(), params: call.params.as_ref().map(Json::detached) }
}

fn weight(call: &Call, result: &Json) -> usize {
    ENTRY_OVERHEAD + call.size() + result.as_bytes().len()
}
