//! Results that cannot change, and that have evidence: those at or below a finalized block, asked for by number or hash,
//! that have been given twice.
//!
//! The first answer to a call is only a *claim*, which is never served. The next request for it checks the claim.

mod checkpoint;
mod claim;
mod disk;
mod intervals;
mod keeper;
mod logs;
mod recent;
mod shelf;

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use self::{
    checkpoint::Renewer,
    intervals::Interval,
    keeper::weight,
    shelf::{Basis, Entry, Shelf},
};
pub use self::{
    claim::Claim,
    disk::Disk,
    recent::{Asked, Recent, max_age_of},
};
use crate::{
    chain::{Bar, Chain, Context},
    check::Fingerprint,
    jsonrpc::{Agreed, Anchor, Call, Json, Payload, Reply, Soundness},
    tasks::Tasks,
};

pub struct Cache {
    chain: Arc<Chain>,
    disk: Option<Arc<Disk>>,
    shelf: ArcSwap<Shelf>,
    /// Held while the shelf and its manifest change.
    replacing: Mutex<()>,
    renewal_wanted: Notify,
    renewer: watch::Sender<Renewer>,
}

pub enum Lookup {
    Hit(Reply),
    /// With the claim that is due to be checked, if there is one.
    Miss(Slot, Option<Claim>),
}

/// Where the answer to a call can be kept.
pub struct Slot {
    shelf: Arc<Shelf>,
    /// The call that it is kept under. For logs that is one spelling of the caller's.
    key: Call,
    interval: Option<Interval>,
    /// The highest block that was final before the call was made. An earlier answer could be from a lost fork.
    final_block: Option<u64>,
}

/// Whether a call about this can have a result that never changes.
pub fn may_keep(anchor: Anchor) -> bool {
    anchor == Anchor::Hash || anchor.highest_block().is_some()
}

impl Cache {
    pub fn start(chain: &Arc<Chain>, disk: Option<&Arc<Disk>>, tasks: &Tasks) -> Arc<Self> {
        let config = chain.config();
        let shelf = disk.and_then(|disk| Shelf::restored(&config, disk)).unwrap_or_else(|| Shelf::empty(&config, disk));
        let cache = Arc::new(Self {
            chain: chain.clone(),
            disk: disk.cloned(),
            shelf: ArcSwap::from_pointee(shelf),
            replacing: Mutex::default(),
            renewal_wanted: Notify::new(),
            renewer: watch::Sender::default(),
        });
        cache.replace(None, Shelf::clone(&cache.shelf.load()));
        tasks.background(cache.clone().renew_on_demand());
        cache
    }

    /// Returns how many results it held in memory.
    pub fn purge(&self) -> u64 {
        let before = self.shelf.load_full();
        self.replace(None, self.empty_shelf());
        before.entries.memory.run_pending_tasks();
        before.entries.memory.entry_count()
    }

    /// Whether a reload has changed its size, or removed a provider whose word it may hold, or changed what is checked.
    pub fn is_outdated(&self) -> bool {
        let config = self.chain.config();
        loop {
            let shelf = self.shelf.load_full();
            let basis = Basis::of(&config);
            if shelf.size != config.cache_size.0 || !shelf.basis.holds_under(&basis) {
                return true;
            }
            if shelf.basis == basis {
                return false;
            }
            self.replace(Some(&shelf), Shelf { basis, ..Shelf::clone(&shelf) });
        }
    }

    fn empty_shelf(&self) -> Shelf {
        Shelf::empty(&self.chain.config(), self.disk.as_ref())
    }

    /// It does nothing if the shelf is no longer the `expected` one. The manifest goes first, so that no entry on disk is
    /// above the checkpoint there.
    fn replace(&self, expected: Option<&Arc<Shelf>>, next: Shelf) {
        let _turn = self.replacing.lock();
        if expected.is_some_and(|expected| !Arc::ptr_eq(expected, &self.shelf.load())) {
            return;
        }
        let chain = self.chain.name();
        let manifest = next.manifest();
        if let Some(disk) = self.disk.as_ref().filter(|disk| disk.manifest(chain) != manifest) {
            disk.set_manifest(chain, manifest.as_deref());
        }
        self.shelf.store(Arc::new(next));
    }

    /// Brings what is kept for a call within reach of [`Self::look_up`]. Returns whether there is anything.
    pub async fn recall(&self, key: &Call) -> bool {
        let shelf = self.shelf.load_full();
        let block = match shelf.entries.recall(key).await {
            Some(_) => Some(0),
            None => shelf.claims.recall(key).await.map(|claim| claim.block),
        };
        let Some(block) = block else { return false };
        self.await_trust(block).await;
        true
    }

    fn slot(&self, key: &Call) -> Slot {
        let shelf = self.shelf.load_full();
        let checkpoint = shelf.checkpoint.filter(|checkpoint| checkpoint.is_trusted(&self.chain));
        Slot {
            shelf,
            key: key.clone(),
            interval: None,
            final_block: checkpoint.map(|checkpoint| checkpoint.block.number.0),
        }
    }

    /// Looks in memory alone.
    pub fn look_up(&self, key: &Call, context: &Context) -> Lookup {
        let slot = self.slot(key);
        if context.no_cache || slot.final_block.is_none() {
            return Lookup::Miss(slot, None);
        }
        let bar = context.bar_for(key);
        let entry = slot.shelf.entries.memory.get(key);
        let entry_as_claim = entry.as_ref().and_then(|entry| entry.as_claim_for(&context.payer));
        if let Some(entry) = entry
            && entry_as_claim.is_none()
            && let Some(reply) = self.serve(&slot.shelf, entry, bar, context)
        {
            return Lookup::Hit(reply);
        }
        let claim = slot.shelf.claims.memory.get(key).or(entry_as_claim);
        let claim = claim.filter(|claim| bar.is_none() && Some(claim.block) <= slot.final_block);
        Lookup::Miss(slot, claim)
    }

    /// `None` if its witnesses fall short of the bar.
    fn serve(
        &self,
        shelf: &Shelf,
        Entry { result, witnesses, .. }: Entry,
        bar: Option<&Arc<Bar>>,
        context: &Context,
    ) -> Option<Reply> {
        if bar.is_some_and(|bar| !bar.is_met_by(&witnesses)) {
            return None;
        }
        if shelf.checkpoint.is_some_and(|checkpoint| checkpoint.is_due()) {
            self.renewal_wanted.notify_one();
        }
        let agreed = bar.map(|bar| {
            Arc::new(Agreed { count: bar.count(&witnesses), providers: witnesses.to_vec(), outvoted: Vec::new() })
        });
        let route = context.explain.then(|| Arc::new("cache".into()));
        Some(Reply { agreed, route, provider: witnesses.first().cloned(), ..Reply::local(Payload::Result(result)) })
    }

    /// Takes in an answer that `took` so long.
    pub fn offer(&self, slot: &Slot, anchor: Anchor, reply: &Reply, took: Duration) {
        let (Some(result), Some(provider)) = (slot.keepable(reply), &reply.provider) else { return };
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
            return slot.enter(reply, &agreed.providers);
        }
        match slot.shelf.entries.memory.get(&slot.key) {
            Some(entry)
                if Fingerprint::are_alike(&slot.key, &Payload::Result(entry.result.clone()), &reply.payload) =>
            {
                return;
            }
            Some(_) => slot.shelf.entries.forget(&slot.key),
            None => {}
        }
        if reply.soundness != Soundness::Mixed {
            slot.keep_claim(Claim::new(provider.clone(), result.detached(), block, took));
        }
    }
}

impl Slot {
    /// Whether [`Cache::recall`] could find what [`Cache::look_up`] did not.
    pub fn may_hold_more(&self) -> bool {
        self.shelf.checkpoint.is_some() && (self.final_block.is_none() || self.shelf.entries.disk.is_some())
    }

    fn keepable<'a>(&self, reply: &'a Reply) -> Option<&'a Json> {
        let fits = |result: &Json| weight(&self.key, result.as_bytes().len()) as u64 <= self.shelf.largest;
        reply.payload.result().filter(|result| !result.is_null() && !reply.stale && fits(result))
    }

    /// Keeps a final result that the `others` gave too.
    fn enter(&self, reply: &Reply, others: &[Arc<str>]) {
        self.enter_for(None, reply, others);
    }

    fn enter_for(&self, only_for: Option<Arc<[String]>>, reply: &Reply, others: &[Arc<str>]) {
        let Some(result) = self.keepable(reply) else { return };
        let others = others.iter().filter(|other| Some(*other) != reply.provider.as_ref());
        let witnesses = reply.provider.iter().chain(others).cloned().collect();
        self.shelf.entries.keep(&self.key, Entry { result: result.detached(), witnesses, only_for });
        self.shelf.claims.memory.invalidate(&self.key);
        if let Some(interval) = &self.interval {
            interval.note(&self.shelf, true);
        }
    }

    fn keep_claim(&self, claim: Claim) {
        self.shelf.claims.keep(&self.key, claim);
        if let Some(interval) = &self.interval {
            interval.note(&self.shelf, false);
        }
    }
}
