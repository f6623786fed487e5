//! What the watcher asks. Each question has an index that leaves finished
//! transactions out, or goes straight to its rows, so history does not slow it.

use std::collections::BTreeMap;

use alloy::primitives::{Address, B256, Bytes};
use sqlx::{Row, any::AnyRow};

use super::{
    Lane, Millis, Record, Transactions,
    sql::{self, NEVER_PRUNED, Statement, integer},
};
use crate::store::{
    Connection, StoreError,
    rows::{self, Cell},
};

pub(super) const HASHES: &str = "SELECT record FROM transactions WHERE chain = $1 AND hash IN {}
    UNION ALL SELECT record FROM transactions WHERE chain = $1 AND alias IN {} AND alias IS NOT NULL";
pub(super) const DUE: &str = "SELECT record FROM
    (SELECT record FROM transactions WHERE chain = $1 AND due_at <= $2 ORDER BY due_at LIMIT $4) AS due
    UNION ALL SELECT record FROM
    (SELECT record FROM transactions WHERE chain = $1 AND due_at > $3 ORDER BY due_at LIMIT $4) AS ahead";
pub(super) const STUCK: &str = "SELECT record FROM
    (SELECT record FROM transactions WHERE chain = $1 AND waiting_since <= $2 ORDER BY waiting_since LIMIT $4) AS stuck
    UNION ALL SELECT record FROM
    (SELECT record FROM transactions WHERE chain = $1 AND waiting_since > $3 ORDER BY waiting_since LIMIT $4) AS ahead";
pub(super) const RUNG: &str = "SELECT raw FROM transaction_rungs WHERE chain = $1 AND ladder = $2 AND hash = $3";
pub(super) const QUEUE: &str = "SELECT record FROM transactions
    WHERE chain = $1 AND lane = $2 AND nonce >= $3 AND due_at IS NOT NULL AND status <> 'discarded'
    ORDER BY nonce LIMIT $4";
pub(super) const SIBLINGS: &str = "WITH slots (name, sender, number) AS (VALUES {})
    SELECT record FROM slots CROSS JOIN transactions
    WHERE chain = name AND lane = sender AND nonce = number AND due_at IS NOT NULL
    UNION ALL SELECT record FROM slots CROSS JOIN transactions
    WHERE chain = name AND lane = sender AND nonce = number AND settles_at IS NOT NULL";
pub(super) const SPENT_AT: &str = "SELECT record FROM transactions WHERE chain = $1 AND settles_at = $2";
pub(super) const LANES: &str = "SELECT DISTINCT lane FROM transactions
    WHERE chain = $1 AND lane > $2 AND due_at IS NOT NULL AND status <> 'discarded' ORDER BY lane LIMIT $3";
pub(super) const HEIGHTS: &str =
    "SELECT DISTINCT settles_at FROM transactions WHERE chain = $1 AND settles_at >= $2 ORDER BY settles_at LIMIT $3";
pub(super) const REFUSED: &str =
    "SELECT record FROM transactions WHERE chain = $1 AND recheck_at <= $2 ORDER BY recheck_at LIMIT $3";
pub(super) const DISPLACED: &str = "SELECT record FROM transactions WHERE chain = $1 AND finished_at = $2";
pub(super) const BYTES: &str = "SELECT transactions.hash, raw FROM transactions CROSS JOIN transaction_bytes
    WHERE transactions.chain = $1 AND transactions.hash IN {} AND finished_at IS NULL
    AND transaction_bytes.created_at = transactions.created_at
    AND transaction_bytes.hash = transactions.hash AND transaction_bytes.chain = $1";
pub(super) const NEEDS_BLOCKS: &str = "SELECT 1 FROM transactions
    WHERE chain = $1 AND status IN ('submitting', 'pending', 'dead_letter') AND settles_at IS NULL LIMIT 1";
pub(super) const TOTALS: &str = "SELECT
    COALESCE((SELECT live FROM transaction_counts WHERE chain = $1 AND sender = $2), 0),
    (SELECT COUNT(*) FROM transactions WHERE chain = $1 AND status = 'dead_letter')";

#[derive(Clone, Copy, Debug)]
pub enum Query<'a> {
    /// By their own hash or their alias.
    Hashes(&'a [B256]),
    /// Waiting records whose time has come, earliest first; then those due past `horizon`, as after a clock went back.
    /// `limit` holds for each of the two.
    Due { now: Millis, horizon: Millis, limit: usize },
    /// Records that have waited for a diagnosis since `before`. `horizon` and `limit` are as for `Due`.
    Stuck { before: Millis, horizon: Millis, limit: usize },
    /// A lane's queued records from the nonce `lowest` on, in order.
    Queue { lane: Lane, lowest: u64, limit: usize },
    /// Unfinished records with this sender and nonce.
    Siblings { from: Address, nonce: u64 },
    /// Unfinished records whose nonce was spent at this height.
    SpentAt(u64),
    /// Rejected records that are due to be looked for on the chain.
    Refused { now: Millis, limit: usize },
    /// Records that an unrelated transaction replaced, and that no operator has discarded.
    Displaced,
}

impl Transactions {
    pub async fn records(&self, query: Query<'_>) -> Result<Vec<Record>, StoreError> {
        let statement = match query {
            Query::Hashes([]) => return Ok(Vec::new()),
            Query::Hashes(hashes) => {
                let chain = self.chain.clone();
                let hashes = hashes.iter().map(|hash| hash.to_vec()).collect();
                let read = self.store.read(move |conn| {
                    Box::pin(async move { sql::records(&rows::among(conn, HASHES, &chain, hashes).await?) })
                });
                return read.await;
            }
            Query::Due { now, horizon, limit } => {
                self.statement(DUE).bind(integer(now)).bind(integer(horizon)).bind(integer(limit))
            }
            Query::Stuck { before, horizon, limit } => {
                self.statement(STUCK).bind(integer(before)).bind(integer(horizon)).bind(integer(limit))
            }
            Query::Queue { lane, lowest, limit } => {
                self.statement(QUEUE).bind(sql::lane(lane)).bind(integer(lowest)).bind(integer(limit))
            }
            Query::Refused { now, limit } => self.statement(REFUSED).bind(integer(now)).bind(integer(limit)),
            Query::Displaced => self.statement(DISPLACED).bind(NEVER_PRUNED),
            Query::Siblings { from, nonce } => return self.siblings(vec![(from, nonce)]).await,
            Query::SpentAt(height) => self.statement(SPENT_AT).bind(integer(height)),
        };
        self.fetch(statement, |row| sql::json(row, 0)).await
    }

    /// The unfinished records with each sender and nonce.
    pub(super) async fn siblings(&self, slots: Vec<(Address, u64)>) -> Result<Vec<Record>, StoreError> {
        let chain = self.chain.clone();
        self.store.read(move |conn| Box::pin(async move { siblings(conn, &chain, &slots).await })).await
    }

    /// The signed bytes of those of these transactions that are unfinished.
    pub async fn bytes(&self, hashes: Vec<B256>) -> Result<BTreeMap<B256, Bytes>, StoreError> {
        let chain = self.chain.clone();
        let hashes = hashes.iter().map(|hash| hash.to_vec()).collect();
        let pair = |row: &AnyRow| Ok((sql::bytes(row, 0)?, row.try_get::<Vec<u8>, _>(1)?.into()));
        let read = self.store.read(move |conn| {
            Box::pin(async move { rows::among(conn, BYTES, &chain, hashes).await?.iter().map(pair).collect() })
        });
        read.await
    }

    /// The signed bytes of a higher rung, while its ladder is unfinished.
    pub async fn rung(&self, ladder: B256, hash: B256) -> Result<Option<Bytes>, StoreError> {
        let statement = self.statement(RUNG).bind(ladder.to_vec()).bind(hash.to_vec());
        Ok(self.fetch(statement, |row| row.try_get::<Vec<u8>, _>(0)).await?.pop().map(Bytes::from))
    }

    /// Lanes that have a queued record, a page at a time.
    pub async fn lanes(&self, after: Option<Lane>, limit: usize) -> Result<Vec<Lane>, StoreError> {
        let statement = self.statement(LANES).bind(after.map(sql::lane).unwrap_or_default()).bind(integer(limit));
        self.fetch(statement, |row| {
            sql::bytes(row, 0).map(Lane::Sender).or_else(|_| sql::bytes(row, 0).map(Lane::Alone))
        })
        .await
    }

    /// Heights at which unfinished records were spent, in order.
    pub async fn heights(&self, from: u64, limit: usize) -> Result<Vec<u64>, StoreError> {
        self.fetch(self.statement(HEIGHTS).bind(integer(from)).bind(integer(limit)), number).await
    }

    /// Whether any transaction waits for a block. A discarded one does not.
    pub async fn needs_blocks(&self) -> Result<bool, StoreError> {
        let any = self.fetch(self.statement(NEEDS_BLOCKS), |_| Ok(())).await?;
        Ok(!any.is_empty())
    }

    /// How many transactions are live, and how many are dead letters.
    pub async fn totals(&self) -> Result<(i64, i64), StoreError> {
        let statement = self.statement(TOTALS).bind(Vec::<u8>::new());
        Ok(self.fetch(statement, |row| Ok((row.try_get(0)?, row.try_get(1)?))).await?.pop().unwrap_or_default())
    }

    pub(super) fn statement(&self, sql: &'static str) -> Statement {
        sqlx::query(sql).bind(&*self.chain)
    }

    pub(super) async fn fetch<T: Send + 'static>(
        &self,
        statement: Statement,
        read: fn(&AnyRow) -> sqlx::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        self.store
            .read(move |conn| Box::pin(async move { statement.fetch_all(conn).await?.iter().map(read).collect() }))
            .await
    }
}

pub(super) async fn siblings(
    conn: &mut Connection,
    chain: &str,
    slots: &[(Address, u64)],
) -> sqlx::Result<Vec<Record>> {
    let row =
        |(from, nonce): &(Address, u64)| vec![Cell::text(chain), Cell::bytes(from), Cell::integer(integer(*nonce))];
    sql::records(&rows::with_values(conn, SIBLINGS, slots.iter().map(row).collect()).await?)
}

fn number(row: &AnyRow) -> sqlx::Result<u64> {
    row.try_get(0).map(i64::cast_unsigned)
}
