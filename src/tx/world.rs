//! All that submission and the watcher may touch. The gateway and the simulation each supply a
//! `World`, so the code that is simulated is the code that ships.

use std::{pin::pin, sync::Arc};

use alloy::primitives::{Address, B256, Bytes};
use futures_util::future::{Either, select};

use super::{
    admission::{Admission, Application},
    lifecycle::{Change, Rules},
};
use crate::store::transactions::{BlockId, Entry, Lane, Millis, Query, Record, Refusal};

/// The store or the providers gave no answer. A write that fails so may still have happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failed;

/// A provider, as it stands now.
#[derive(Clone, Debug)]
pub struct Peer {
    pub name: Arc<str>,
    /// Whether transactions may go to it; on a chain with relays, only they are writers.
    pub writer: bool,
    pub private: bool,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Usable,
    /// Throttled for this much longer.
    Paused(Millis),
    Down,
}

impl Peer {
    /// W5 holds even if the relays have left the config since the transaction came.
    pub fn may_carry(&self, private: bool) -> bool {
        self.writer && (self.private || !private)
    }

    pub fn is_usable(&self) -> bool {
        self.standing == Standing::Usable
    }
}

/// How an attempt to send ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the hash that the provider gave it, if it gave one.
    Accepted(Option<B256>),
    /// No provider would take it.
    Invalid(Refusal),
    NonceLow(Refusal),
    /// This provider will not take it; another may.
    Declined(Refusal),
    /// The provider was unreachable, or turned the call away unread.
    NotTaken(Arc<str>),
    /// It may be in a pool.
    Unknown(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Pooled,
    Mined,
    Missing,
    /// The provider takes transactions but has no lookup, like a bare sequencer.
    Unsupported,
    Failed,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub id: BlockId,
    pub parent: B256,
    pub transactions: Vec<B256>,
}

#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub block: BlockId,
    pub reverted: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum At {
    Latest,
    Number(u64),
    Hash(B256),
}

pub trait Providers {
    fn peers(&self) -> Vec<Peer>;
    async fn send(&self, to: &Peer, raw: &Bytes) -> Outcome;
    async fn lookup(&self, at: &Peer, hash: B256) -> Lookup;
}

/// Reads of the chain, from whichever provider serves.
pub trait Reads {
    async fn head(&self) -> Result<u64, Failed>;
    /// `None` on a chain that has no `finalized` block.
    async fn finalized(&self) -> Result<Option<u64>, Failed>;
    /// The canonical block at a height. One that no provider has is a failure.
    async fn block(&self, number: u64) -> Result<Block, Failed>;
    async fn receipt(&self, hash: B256) -> Result<Option<Receipt>, Failed>;
    async fn count(&self, from: Address, at: At) -> Result<u64, Failed>;
    /// The transaction in a block that has this sender and nonce.
    async fn find_in_block(&self, block: B256, from: Address, nonce: u64) -> Result<Option<B256>, Failed>;
}

/// A record after a change was offered to it.
#[derive(Clone, Debug)]
pub struct Updated {
    pub record: Record,
    pub applied: bool,
}

/// One chain's records. Writes are atomic, and durable when they return `Ok`.
pub trait Ledger {
    /// Runs `admission::admit` as one write.
    async fn admit(&self, application: &Application) -> Result<Admission, Failed>;
    /// Runs `lifecycle::update` as one write. Fails if there is no such record.
    async fn update(&self, hash: B256, change: Change, notes: Vec<Entry>) -> Result<Updated, Failed>;
    async fn records(&self, query: Query<'_>) -> Result<Vec<Record>, Failed>;
    async fn raw(&self, hash: B256) -> Result<Bytes, Failed>;
    /// Lanes that have a queued record, in order.
    async fn lanes(&self, after: Option<Lane>, limit: usize) -> Result<Vec<Lane>, Failed>;
    /// Heights at which unfinished records were spent, in order.
    async fn heights(&self, from: u64, limit: usize) -> Result<Vec<u64>, Failed>;
    /// Nonces of a sender's own writes, in order.
    async fn own_nonces(&self, from: Address, lowest: u64, limit: usize) -> Result<Vec<u64>, Failed>;

    /// A provider's count, advanced over the sender's consecutive live transactions (W4).
    async fn pending_nonce(&self, from: Address, mut count: u64) -> Result<u64, Failed> {
        // The provider seldom lacks more than a few, however many are live.
        let mut page = 4;
        loop {
            let own = self.own_nonces(from, count, page).await?.into_iter();
            let consecutive = own.zip(count..u64::MAX).take_while(|(nonce, next)| nonce == next).count();
            count += consecutive as u64;
            if consecutive < page {
                return Ok(count);
            }
            page *= 8;
        }
    }
}

pub trait Clock {
    fn now(&self) -> Millis;
    async fn sleep(&self, time: Millis);

    async fn within<T>(&self, time: Millis, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), pin!(self.sleep(time))).await {
            Either::Left((value, _)) => Some(value),
            Either::Right(_) => None,
        }
    }
}

pub trait World: Providers + Reads + Ledger + Clock {
    fn rules(&self) -> Rules;
    /// Alerts that a record is a dead letter, or was mined after it was given up. Repeats are harmless.
    fn raise(&self, record: &Record);
}
