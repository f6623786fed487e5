//! The part of a chain's transactions that one write works on, in memory.
//!
//! [`Book::put`] is the only way to change a record, so counts and status changes cannot drift from it.

use std::collections::BTreeMap;

use alloy::primitives::{Address, B256, Bytes, keccak256};

use super::{Entry, History, Lane, Record, Status};

#[derive(Clone, Debug, Default)]
pub struct Book {
    pub(super) rows: BTreeMap<B256, Row>,
    /// Pairs of an idempotency key and a transaction, and whether the pair is new.
    pub(super) keys: BTreeMap<(B256, B256), bool>,
    /// Bytes to store, by the hashes of their ladder and their own.
    pub(super) rungs: BTreeMap<(B256, B256), Bytes>,
    pub(super) counts: BTreeMap<Owner, Count>,
    /// Each with the lane within which its order is kept.
    pub(super) messages: Vec<(Lane, String)>,
    changes: Vec<(Option<Status>, Record)>,
}

/// Whose live transactions are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Chain,
    Sender(Address),
    /// By the hash of its name, which cannot be taken for an address.
    Client(B256),
}

impl Owner {
    pub fn client(name: &str) -> Self {
        Self::Client(keccak256(name))
    }

    /// All who count this record while it is live.
    fn of(record: &Record) -> impl Iterator<Item = Self> {
        let sender = record.origin.map(|origin| Self::Sender(origin.from));
        [Some(Self::Chain), sender, record.client.as_deref().map(Self::client)].into_iter().flatten()
    }

    /// Its value in the column `sender`.
    pub(super) fn column(self) -> Vec<u8> {
        match self {
            Self::Chain => Vec::new(),
            Self::Sender(address) => address.to_vec(),
            Self::Client(digest) => digest.to_vec(),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub record: Record,
    pub history: History,
    /// Bytes to store; stored ones are not loaded.
    pub raw: Option<Bytes>,
    pub changed: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub loaded: i64,
    pub added: i64,
}

impl Book {
    pub fn get(&self, hash: B256) -> Option<&Record> {
        self.rows.get(&hash).map(|row| &row.record)
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.rows.values().map(|row| &row.record)
    }

    /// The transactions sent with an idempotency key.
    pub fn keyed(&self, key: B256) -> impl Iterator<Item = &Record> {
        let pairs = self.keys.range((key, B256::ZERO)..=(key, B256::repeat_byte(0xff)));
        pairs.filter_map(|((_, hash), _)| self.get(*hash))
    }

    /// How many of the owner's transactions are live.
    pub fn live(&self, owner: Owner) -> u64 {
        self.counts.get(&owner).map_or(0, |count| (count.loaded + count.added).max(0).cast_unsigned())
    }

    pub fn lowest_waiting(&self, sender: Address) -> Option<u64> {
        let waiting = self.records().filter(|record| record.is_queued() && record.lane() == Lane::Sender(sender));
        waiting.filter_map(Record::nonce).min()
    }

    /// Stores a record, and adds `notes` to its history.
    pub fn put(&mut self, mut record: Record, notes: Vec<Entry>) {
        record.version += 1;
        let (before, mut history, raw) = match self.rows.remove(&record.hash) {
            Some(row) => (Some(row.record), row.history, row.raw),
            None => (None, History::default(), None),
        };
        history.extend(notes);
        if let Some(before) = &before {
            self.count(before, -1);
        }
        self.count(&record, 1);
        let cause = |record: &Record| record.diagnosis.as_ref().map(|diagnosis| diagnosis.cause);
        let has_new_cause =
            record.status.is_live() && cause(&record).is_some() && cause(&record) != before.as_ref().and_then(cause);
        let before = before.map(|before| before.status);
        if before != Some(record.status) || has_new_cause {
            self.changes.push((before, record.clone()));
        }
        self.rows.insert(record.hash, Row { record, history, raw, changed: true });
    }

    fn count(&mut self, record: &Record, added: i64) {
        if record.status.is_live() {
            for owner in Owner::of(record) {
                self.counts.entry(owner).or_default().added += added;
            }
        }
    }

    /// Stores the signed bytes of a record that has been put.
    pub fn put_bytes(&mut self, hash: B256, raw: Bytes) {
        if let Some(row) = self.rows.get_mut(&hash) {
            row.raw = Some(raw);
        }
    }

    /// Stores the signed bytes of a higher rung, for as long as the record `ladder` is unfinished.
    pub fn put_rung(&mut self, ladder: B256, hash: B256, raw: Bytes) {
        self.rungs.insert((ladder, hash), raw);
    }

    pub fn bind_key(&mut self, key: B256, hash: B256) {
        self.keys.entry((key, hash)).or_insert(true);
    }

    /// Each change of status, or of why a record is stuck, since the last call: the old status, and the record as it became.
    pub fn take_changes(&mut self) -> Vec<(Option<Status>, Record)> {
        std::mem::take(&mut self.changes)
    }

    /// Queues a message for the chain's webhook, in the same write.
    pub fn post(&mut self, lane: Lane, message: String) {
        self.messages.push((lane, message));
    }
}

/// A book that is never saved is the simulation's whole store.
#[cfg(test)]
impl Book {
    pub fn history(&self, hash: B256) -> &History {
        &self.rows[&hash].history
    }

    pub fn rung(&self, ladder: B256, hash: B256) -> Option<&Bytes> {
        self.rungs.get(&(ladder, hash))
    }

    pub fn bytes(&self, hash: B256) -> Option<&Bytes> {
        self.rows.get(&hash)?.raw.as_ref()
    }
}
