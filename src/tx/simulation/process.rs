//! The `World` of one call or one watcher: the shared store, with its faults, and the clock.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use alloy::primitives::{Address, B256, Bytes};

use super::{chain::index, model::Model};
use crate::{
    chain::finality::Finality,
    store::transactions::{Book, Entry, Lane, Millis, Query, Record, Status},
    tx::{
        admission::{self, Admission, RoutedRequest},
        decode::Signed,
        lifecycle::{self, Change, Updated},
        rules::Rules,
        world::{Clock, Failed, Ledger, Receipt, World},
    },
};

#[derive(Clone)]
pub struct Process {
    pub world: Rc<Model>,
    pub replica: usize,
    pub rules: Rules,
    pub finality: Rc<Finality>,
    pub notes: Rc<RefCell<Notes>>,
    /// The view of the checks and the operator: the store has no faults, and no time passes.
    is_observer: bool,
}

/// What the checks need to know of this call or watcher.
#[derive(Default)]
pub struct Notes {
    /// By transaction, the sends that are its first attempt.
    pub first_sends: BTreeMap<usize, usize>,
    /// Transactions with a lookup answered since their last send.
    pub looked_up: BTreeSet<usize>,
    /// The receipts that it has been given, by provider and hash.
    pub receipts: BTreeMap<(Arc<str>, B256), Receipt>,
    pub store_let_it_down: bool,
    /// When a watcher began its present review. It is zero for a call.
    pub review_began: Millis,
}

impl Process {
    /// `None` while the replica is down.
    pub fn of(world: &Rc<Model>, replica: usize) -> Option<Self> {
        let (rules, finality) = world.replicas.borrow()[replica].running.clone()?;
        Some(Self { world: world.clone(), replica, rules, finality, notes: Rc::default(), is_observer: false })
    }

    pub fn observer(world: &Rc<Model>) -> Self {
        let finality = Rc::default();
        let notes = Rc::default();
        Self { world: world.clone(), replica: 0, rules: world.rules, finality, notes, is_observer: true }
    }

    pub fn is_cut_off(&self) -> bool {
        self.world.replicas.borrow()[self.replica].cut_off_since.is_some()
    }

    fn store_fault(&self, name: &'static str) -> bool {
        let struck = !self.is_observer && self.world.rare_fault(name, 0.2);
        if struck {
            self.notes.borrow_mut().store_let_it_down = true;
        }
        struck
    }

    async fn store_latency(&self) {
        if !self.is_observer {
            self.world.latency(20).await;
        }
    }

    async fn write<T>(&self, edit: impl FnOnce() -> Option<T>) -> Result<T, Failed> {
        if self.store_fault("slow store") {
            self.sleep(self.world.between(500, 9_000)).await;
        }
        self.store_latency().await;
        if self.store_fault("store failure") {
            return Err(Failed);
        }
        let value = edit();
        self.store_latency().await;
        if self.store_fault("unconfirmed write") { Err(Failed) } else { value.ok_or(Failed) }
    }

    async fn edit<T>(&self, hash: B256, edit: impl FnOnce(&mut Book) -> Option<T>) -> Result<T, Failed> {
        let checked = || {
            let value = edit(&mut self.world.book.borrow_mut());
            self.check_write(hash);
            value
        };
        self.write(checked).await
    }

    async fn select<T>(&self, keep: impl Fn(&Record) -> Option<T>) -> Result<Vec<T>, Failed> {
        let kept = self.world.book.borrow().records().filter_map(keep).collect();
        self.store_latency().await;
        if self.store_fault("store failure") { Err(Failed) } else { Ok(kept) }
    }

    async fn distinct<T: Ord>(&self, limit: usize, keep: impl Fn(&Record) -> Option<T>) -> Result<Vec<T>, Failed> {
        let mut kept = self.select(keep).await?;
        kept.sort_unstable();
        kept.dedup();
        kept.truncate(limit);
        Ok(kept)
    }
}

impl Ledger for Process {
    async fn admit(&self, routed: &RoutedRequest) -> Result<Admission, Failed> {
        let admit = |book: &mut Book| {
            let admission = admission::admit(book, routed, &self.rules, self.now());
            self.check_admission(book, routed, &admission);
            Some(admission)
        };
        self.edit(routed.request.signed.hash, admit).await
    }

    async fn update(&self, hash: B256, change: Change, notes: Vec<Entry>) -> Result<Updated, Failed> {
        let update = |book: &mut Book| {
            let updated = lifecycle::update(book, hash, &change, notes, &self.rules, self.now())?;
            self.world.trace(format_args!("{change:?} of {}: applied {}", index(hash), updated.applied));
            if updated.applied && matches!(change, Change::Replay) {
                self.world.truth.borrow_mut()[index(hash)].asked_at = self.world.executor.now();
            }
            Some(updated)
        };
        self.edit(hash, update).await
    }

    async fn records(&self, query: Query<'_>) -> Result<Vec<Record>, Failed> {
        let wanted = |record: &Record| match query {
            Query::Hashes(hashes) => hashes.contains(&record.hash),
            Query::Due { now, horizon, .. } => record.is_waiting() && (record.due_at <= now || record.due_at > horizon),
            Query::Stuck { before, horizon, .. } => {
                record.waiting_since().is_some_and(|since| since <= before || since > horizon)
            }
            Query::Queue { lane, lowest, .. } => {
                record.is_queued() && record.lane() == lane && record.nonce().unwrap_or(0) >= lowest
            }
            Query::Siblings { from, nonce } => {
                !record.status.is_final() && record.nonce() == Some(nonce) && record.lane() == Lane::Sender(from)
            }
            Query::SpentAt(height) => record.settles_at() == Some(height),
            Query::Refused { now, .. } => record.refusal_checked_at().is_some_and(|at| at <= now),
            Query::Displaced => record.displaced,
        };
        let mut records = self.select(|record| wanted(record).then(|| record.clone())).await?;
        records.sort_by_key(Record::nonce);
        Ok(records)
    }

    async fn raw(&self, hash: B256) -> Result<Bytes, Failed> {
        let kept = self.select(|record| (record.hash == hash && lifecycle::has_bytes(record)).then_some(())).await?;
        if kept.is_empty() {
            return Err(Failed);
        }
        self.world.book.borrow().bytes(hash).cloned().ok_or(Failed)
    }

    async fn rung(&self, ladder: B256, hash: B256) -> Result<Signed, Failed> {
        let kept = self.select(|record| (record.hash == ladder && !record.status.is_final()).then_some(())).await?;
        let is_stored = !kept.is_empty() && self.world.book.borrow().rung(ladder, hash).is_some();
        is_stored.then(|| self.world.transaction(index(hash)).signed()).ok_or(Failed)
    }

    async fn lanes(&self, after: Option<Lane>, limit: usize) -> Result<Vec<Lane>, Failed> {
        self.distinct(limit, |record| Some(record.lane()).filter(|lane| record.is_queued() && Some(*lane) > after))
            .await
    }

    async fn heights(&self, from: u64, limit: usize) -> Result<Vec<u64>, Failed> {
        self.distinct(limit, |record| record.settles_at().filter(|height| *height >= from)).await
    }

    async fn held_nonces(&self, from: Address, lowest: u64, limit: usize) -> Result<Vec<u64>, Failed> {
        let held = |record: &Record| record.holds_nonce() && record.lane() == Lane::Sender(from);
        self.distinct(limit, |record| record.nonce().filter(|nonce| *nonce >= lowest && held(record))).await
    }
}

impl Clock for Process {
    fn now(&self) -> Millis {
        self.world.epoch.get() + self.world.executor.now()
    }

    async fn sleep(&self, time: Millis) {
        self.world.executor.sleep(time).await;
    }
}

impl World for Process {
    fn rules(&self) -> Rules {
        self.rules
    }

    fn raise(&self, record: &Record) {
        let truth = &mut self.world.truth.borrow_mut()[index(record.hash)];
        if record.mined_late.is_some() && record.mined_in().is_some() {
            truth.alerted_as_mined = true;
        }
        if record.status == Status::DeadLetter && !record.quiet {
            truth.alerted_as_dead = true;
        }
    }

    fn raise_stuck(&self, _: &Record) {
        self.world.saw("stuck");
    }

    fn report_stall(&self, why: Option<String>) {
        if why.is_some() {
            self.world.saw("finality stalled");
        }
    }

    fn has_replicas(&self) -> bool {
        self.world.replicas.borrow().len() > 1
    }

    /// Expiry is by the store's own clock, which does not jump.
    async fn lease(&self, time: Millis) -> Result<bool, Failed> {
        if !self.has_replicas() {
            return Ok(true);
        }
        let take = || {
            let (holder, until) = self.world.lease.get();
            let now = self.world.executor.now();
            let is_ours = holder == self.replica || until <= now;
            if is_ours {
                self.world.lease.set((self.replica, now + time));
            }
            if is_ours && holder != self.replica && until > 0 {
                self.world.saw("lease taken over");
            }
            Some(is_ours)
        };
        self.write(take).await
    }
}
