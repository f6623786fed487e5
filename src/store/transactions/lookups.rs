//! The questions that come at the rate of callers' reads or of mined transactions, and so are batched.

use std::collections::BTreeMap;

use alloy::primitives::{Address, B256, Bytes};
use sqlx::{AssertSqlSafe, Row};

use super::{Query, Record, Transactions, sql::integer};
use crate::store::{StoreError, batcher::Batcher};

const RECORDS_AT_ONCE: usize = 512;
/// A blob transaction can take a megabyte.
const BYTES_AT_ONCE: usize = 32;
/// A statement asks for this many ranges of nonces, so that each size is prepared only once.
const RANGE_COUNTS: [usize; 3] = [1, 8, 64];

/// A sender, the lowest nonce that is wanted, and how many are.
type NonceRange = (Address, u64, usize);

pub struct Lookups {
    records: Batcher<B256, Record>,
    bytes: Batcher<B256, Bytes>,
    nonces: Batcher<NonceRange, Vec<u64>>,
    siblings: Batcher<(Address, u64), Vec<Record>>,
}

impl Lookups {
    pub fn start(transactions: &Transactions) -> Self {
        let [for_records, for_bytes, for_nonces, for_siblings] = [(); 4].map(|()| transactions.clone());
        Self {
            records: Batcher::start(RECORDS_AT_ONCE, move |hashes| for_records.clone().records_by_hash(hashes)),
            bytes: Batcher::start(BYTES_AT_ONCE, move |hashes| {
                let transactions = for_bytes.clone();
                async move { transactions.bytes(hashes).await }
            }),
            nonces: Batcher::start(RANGE_COUNTS[2], move |ranges| for_nonces.clone().held_nonces(ranges)),
            siblings: Batcher::start(RECORDS_AT_ONCE, move |slots| for_siblings.clone().siblings_by_slot(slots)),
        }
    }

    /// The record that the chain knows by this hash.
    pub async fn record(&self, hash: B256) -> Result<Option<Record>, StoreError> {
        self.records.ask(hash).await
    }

    /// The signed bytes of an unfinished transaction.
    pub async fn bytes(&self, hash: B256) -> Result<Option<Bytes>, StoreError> {
        self.bytes.ask(hash).await
    }

    /// The unfinished records with this sender and nonce.
    pub async fn siblings(&self, from: Address, nonce: u64) -> Result<Vec<Record>, StoreError> {
        Ok(self.siblings.ask((from, nonce)).await?.unwrap_or_default())
    }

    /// The nonces that a sender's records hold, in order.
    pub async fn held_nonces(&self, from: Address, lowest: u64, limit: usize) -> Result<Vec<u64>, StoreError> {
        Ok(self.nonces.ask((from, lowest, limit)).await?.unwrap_or_default())
    }
}

impl Transactions {
    async fn records_by_hash(self, hashes: Vec<B256>) -> Result<BTreeMap<B256, Record>, StoreError> {
        let records = self.records(Query::Hashes(&hashes)).await?;
        Ok(records.into_iter().map(|record| (record.chain_hash(), record)).collect())
    }

    async fn siblings_by_slot(
        self,
        slots: Vec<(Address, u64)>,
    ) -> Result<BTreeMap<(Address, u64), Vec<Record>>, StoreError> {
        let mut by_slot = BTreeMap::<_, Vec<_>>::new();
        for record in self.siblings(slots).await? {
            if let Some(origin) = record.origin {
                by_slot.entry((origin.from, origin.nonce)).or_default().push(record);
            }
        }
        Ok(by_slot)
    }

    async fn held_nonces(self, ranges: Vec<NonceRange>) -> Result<BTreeMap<NonceRange, Vec<u64>>, StoreError> {
        let size = RANGE_COUNTS.into_iter().find(|size| *size >= ranges.len()).unwrap_or(ranges.len());
        let mut statement = sqlx::query(AssertSqlSafe(held_nonces_sql(size))).bind(self.chain.to_string());
        for index in 0..size {
            let (from, lowest, limit) = ranges.get(index).copied().unwrap_or_default();
            statement = statement.bind(from.to_vec()).bind(integer(lowest)).bind(integer(limit));
        }
        let read = self.store.read(move |conn| {
            Box::pin(async move {
                let mut held: BTreeMap<NonceRange, Vec<u64>> = BTreeMap::new();
                for row in statement.fetch_all(conn).await? {
                    let (index, nonce): (i64, i64) = (row.try_get(0)?, row.try_get(1)?);
                    if let Some(range) = ranges.get(index as usize) {
                        held.entry(*range).or_default().push(nonce.cast_unsigned());
                    }
                }
                for nonces in held.values_mut() {
                    nonces.sort_unstable();
                }
                Ok(held)
            })
        });
        read.await
    }
}

/// Selects each range's place in the list, and its nonces. `$1` is the chain, and each range takes three more values.
pub(super) fn held_nonces_sql(ranges: usize) -> String {
    let range = |index: usize| {
        let [from, lowest, limit] = [2, 3, 4].map(|first| first + 3 * index);
        let held = format!(
            "SELECT nonce FROM transactions WHERE chain = $1 AND lane = ${from} AND nonce >= ${lowest} AND own = 1"
        );
        format!(
            "SELECT CAST({index} AS BIGINT), nonce FROM ({held} AND due_at IS NOT NULL
             UNION {held} AND settles_at IS NOT NULL ORDER BY nonce LIMIT ${limit}) AS range_{index}"
        )
    };
    (0..ranges).map(range).collect::<Vec<_>>().join(" UNION ALL ")
}
