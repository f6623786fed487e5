//! All that submission and the watcher may touch. The gateway and the simulation each supply a
//! `World`, so the code that is simulated is the code that ships.

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use alloy::primitives::{Address, B256, Bytes, U256};
use futures_util::future::{Either, select};

use super::{
    admission::{Admission, RoutedRequest},
    decode::Signed,
    diagnosis::Prices,
    lifecycle::{Change, Updated},
    outcome::{Lookup, Outcome},
    rules::Rules,
};
use crate::{
    chain::finality::{Finality, Testimony, Witnesses},
    store::transactions::{BlockId, Entry, Lane, Millis, Payment, Query, Record},
};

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

/// Whether each of a block's transactions reverted.
pub type Statuses = BTreeMap<B256, bool>;

/// A transaction in a block, which has used a nonce of interest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rival {
    pub hash: B256,
    /// `None` if the provider's account of it could not be read.
    pub payment: Option<Payment>,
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

/// Reads of the chain. Those named `_at` ask one provider, and the others whichever is serving.
pub trait Reads: Witnesses {
    /// A recent block, from memory.
    fn known_head(&self) -> Option<BlockId>;
    fn finality(&self) -> &Finality;
    /// The block at this height on the way down from `top`, if headers in memory prove it.
    fn proven_ancestor(&self, top: BlockId, height: u64) -> Option<BlockId>;
    async fn head(&self) -> Result<u64, Failed>;
    /// The canonical block at a height, or the one before if the chain skipped it. One that no provider has is a failure.
    async fn block(&self, number: u64) -> Result<Block, Failed>;
    async fn receipt(&self, hash: B256) -> Result<Option<Receipt>, Failed>;
    /// The last that [`Self::receipt`] gave, if that came from this provider and has not been taken yet.
    fn take_earlier_receipt(&self, provider: &str, hash: B256) -> Option<Receipt>;
    async fn count(&self, from: Address, at: At) -> Result<u64, Failed>;
    async fn balance(&self, from: Address) -> Result<U256, Failed>;
    async fn prices(&self, for_blobs: bool) -> Result<Prices, Failed>;
    async fn receipt_at(&self, provider: &str, hash: B256) -> Testimony<Receipt>;
    /// From a block's receipts, which need no index of transactions.
    async fn statuses_at(&self, provider: &str, block: BlockId) -> Testimony<Statuses>;
    async fn count_at(&self, provider: &str, from: Address, block: B256) -> Testimony<u64>;
    /// The transaction in a block that has this sender and nonce.
    async fn find_in_block_at(
        &self,
        provider: &str,
        block: B256,
        from: Address,
        nonce: u64,
    ) -> Testimony<Option<Rival>>;
}

/// One chain's records. Writes are atomic, and durable when they return `Ok`.
pub trait Ledger {
    /// Runs `admission::admit` as one write.
    async fn admit(&self, routed: &RoutedRequest) -> Result<Admission, Failed>;
    /// Runs `lifecycle::update` as one write. Fails if there is no such record.
    async fn update(&self, hash: B256, change: Change, notes: Vec<Entry>) -> Result<Updated, Failed>;
    async fn records(&self, query: Query<'_>) -> Result<Vec<Record>, Failed>;
    async fn raw(&self, hash: B256) -> Result<Bytes, Failed>;
    /// A higher rung of the ladder whose first is `ladder`.
    async fn rung(&self, ladder: B256, hash: B256) -> Result<Signed, Failed>;
    /// Lanes that have a queued record, in order.
    async fn lanes(&self, after: Option<Lane>, limit: usize) -> Result<Vec<Lane>, Failed>;
    /// Heights at which unfinished records were spent, in order.
    async fn heights(&self, from: u64, limit: usize) -> Result<Vec<u64>, Failed>;
    /// The nonces that a sender's records hold, in order.
    async fn held_nonces(&self, from: Address, lowest: u64, limit: usize) -> Result<Vec<u64>, Failed>;

    /// A provider's count, advanced over the sender's consecutive held nonces (W4).
    async fn pending_nonce(&self, from: Address, mut count: u64) -> Result<u64, Failed> {
        // The provider seldom lacks more than a few, however many are live.
        let mut page = 4;
        loop {
            let own = self.held_nonces(from, count, page).await?.into_iter();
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
    /// Fires whichever alert the record calls for, if any. Repeats are harmless.
    fn raise(&self, record: &Record);
    /// Fires the one alert that a sender gets for its stuck transactions, with this record's diagnosis.
    fn raise_stuck(&self, record: &Record);
    /// Alerts that mined transactions are not becoming final, and why. `None` ends that alert.
    fn report_stall(&self, why: Option<String>);
    /// Whether other processes may share the store.
    fn has_replicas(&self) -> bool;
    /// Takes or renews the right to watch the chain, for this long.
    async fn lease(&self, time: Millis) -> Result<bool, Failed>;
}
