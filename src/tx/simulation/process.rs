//! The `World` of one call or one watcher: the shared store, with its faults, and the clock.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use alloy::primitives::{Address, B256, Bytes};

use super::{chain::index, schedule::Model};
use crate::{
    store::transactions::{Book, Entry, Lane, Millis, Query, Record},
    tx::{
        admission::{self, Admission, Application},
        lifecycle::{self, Change, Rules},
        world::{Clock, Failed, Ledger, Updated, World},
    },
};

/// A safeguard taken out, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mutation {
    /// No provider is asked before a resend.
    SkipLookup,
    /// An attempt is made without being stored.
    UnstoredAttempt,
    /// An attempt with no reply counts as not delivered.
    UnknownAsUndelivered,
}

#[derive(Clone)]
pub struct Process {
    pub world: Rc<Model>,
    pub rules: Rules,
    pub notes: Rc<RefCell<Notes>>,
    /// The checks' own view of the store: no faults, and no time passes.
    pub observer: bool,
}

/// What the checks need to know of this call or watcher.
#[derive(Default)]
pub struct Notes {
    /// Sends that are a transaction's first attempt.
    pub first_sends: usize,
    /// Transactions with a lookup answered since their last send.
    pub looked_up: BTreeSet<usize>,
    pub store_let_it_down: bool,
}

impl Process {
    pub fn new(world: &Rc<Model>, rules: Rules) -> Self {
        Self { world: world.clone(), rules, notes: Rc::default(), observer: false }
    }

    pub fn mutated(&self, mutation: Mutation) -> bool {
        self.world.options.mutation == Some(mutation)
    }

    fn store_fault(&self, name: &'static str) -> bool {
        let struck = self.world.chance(0.3) && self.world.fault(name);
        self.notes.borrow_mut().store_let_it_down |= struck;
        struck
    }

    async fn write<T>(&self, hash: B256, edit: impl FnOnce(&mut Book) -> Option<T>) -> Result<T, Failed> {
        let world = &self.world;
        self.sleep(if self.store_fault("slow store") { world.between(500, 9_000) } else { world.between(1, 20) }).await;
        if self.store_fault("store failure") {
            return Err(Failed);
        }
        let value = edit(&mut world.book.borrow_mut());
        world.check_write(hash);
        self.sleep(world.between(1, 20)).await;
        if self.store_fault("unconfirmed write") { Err(Failed) } else { value.ok_or(Failed) }
    }

    async fn select<T>(&self, keep: impl Fn(&Record) -> Option<T>) -> Result<Vec<T>, Failed> {
        let kept = self.world.book.borrow().records().filter_map(keep).collect();
        if !self.observer {
            self.sleep(self.world.between(1, 20)).await;
            if self.store_fault("store failure") {
                return Err(Failed);
            }
        }
        Ok(kept)
    }

    async fn distinct<T: Ord>(&self, limit: usize, keep: impl Fn(&Record) -> Option<T>) -> Result<Vec<T>, Failed> {
        Ok(BTreeSet::from_iter(self.select(keep).await?).into_iter().take(limit).collect())
    }
}

impl Ledger for Process {
    async fn admit(&self, application: &Application) -> Result<Admission, Failed> {
        let hash = application.request.signed.hash;
        let admit = |book: &mut Book| {
            let admission = admission::admit(book, application, &self.rules, self.now());
            self.check_admission(application, &admission);
            Some(admission)
        };
        self.write(hash, admit).await
    }

    async fn update(&self, hash: B256, change: Change, notes: Vec<Entry>) -> Result<Updated, Failed> {
        if matches!(change, Change::Open(_)) && self.mutated(Mutation::UnstoredAttempt) {
            return Ok(Updated { record: self.world.book.borrow().get(hash).unwrap().clone(), applied: true });
        }
        let update = |book: &mut Book| {
            let updated = lifecycle::update(book, hash, &change, notes, &self.rules, self.now())?;
            self.world.trace(format_args!("{change:?} of {}: applied {}", index(hash), updated.applied));
            Some(updated)
        };
        self.write(hash, update).await
    }

    async fn records(&self, query: Query<'_>) -> Result<Vec<Record>, Failed> {
        let wanted = |record: &Record| match query {
            Query::Hashes(hashes) => hashes.contains(&record.hash),
            Query::Due { now, .. } => record.is_waiting() && record.due_at <= now,
            Query::Queue { lane, .. } => record.is_queued() && record.lane() == lane,
            Query::Siblings { from, nonce } => {
                record.is_waiting() && record.lane() == Lane::Sender(from) && record.nonce() == Some(nonce)
            }
            Query::SpentAt(height) => record.settles_at() == Some(height),
        };
        let mut records = self.select(|record| wanted(record).then(|| record.clone())).await?;
        records.sort_by_key(Record::nonce);
        Ok(records)
    }

    async fn raw(&self, hash: B256) -> Result<Bytes, Failed> {
        self.select(|record| (record.hash == hash && !record.status.is_final()).then_some(()))
            .await?
            .pop()
            .ok_or(Failed)?;
        self.world.book.borrow().bytes(hash).cloned().ok_or(Failed)
    }

    async fn lanes(&self, after: Option<Lane>, limit: usize) -> Result<Vec<Lane>, Failed> {
        self.distinct(limit, |record| Some(record.lane()).filter(|lane| record.is_queued() && Some(*lane) > after))
            .await
    }

    async fn heights(&self, from: u64, limit: usize) -> Result<Vec<u64>, Failed> {
        self.distinct(limit, |record| record.settles_at().filter(|height| *height >= from)).await
    }

    async fn own_nonces(&self, from: Address, lowest: u64, limit: usize) -> Result<Vec<u64>, Failed> {
        let own = |record: &Record| record.is_own_write() && record.lane() == Lane::Sender(from);
        self.distinct(limit, |record| record.nonce().filter(|nonce| *nonce >= lowest && own(record))).await
    }
}

impl Clock for Process {
    fn now(&self) -> Millis {
        self.world.executor.now()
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
        if record.mined_late.is_some() {
            truth.alerted_as_mined = true;
        } else {
            truth.alerted_as_dead = true;
        }
    }
}
