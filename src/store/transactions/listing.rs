//! What an operator asks, across all chains. A page costs the same however many records are stored.

use std::{cmp::Reverse, fmt, str::FromStr};

use alloy::primitives::{Address, B256};
use clap::ValueEnum;
use sqlx::{AssertSqlSafe, Row, any::AnyRow};

use super::{
    History, Lane, Millis, Record, Status,
    edit::KEYS,
    sql::{self, integer},
};
use crate::store::{Connection, Store, StoreError, rows};

pub(super) const FIND: &str = "SELECT record, history, chain FROM transactions WHERE hash = $1
    UNION ALL SELECT record, history, chain FROM transactions WHERE alias = $1";
pub(super) const CHAINS: &str = "SELECT chain FROM transaction_counts WHERE sender = $1";
const NEWEST: &str = "SELECT created_at, hash FROM transactions WHERE chain = $1 AND (created_at, hash) <= ($2, $3)";
pub(super) const PAGE: &str = "SELECT record, history, chain FROM transactions WHERE chain = $1 AND hash IN {}";

#[derive(Debug)]
pub struct Stored {
    pub chain: String,
    pub record: Record,
    pub history: History,
}

impl Stored {
    fn read(row: &AnyRow) -> sqlx::Result<Self> {
        Ok(Self { record: sql::json(row, 0)?, history: sql::json(row, 1)?, chain: row.try_get(2)? })
    }

    pub fn position(&self) -> Position {
        Position { created_at: self.record.created_at, hash: self.record.hash, chain: self.chain.clone() }
    }
}

/// A place in the list, which is ordered by this, falling.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    created_at: Millis,
    hash: B256,
    chain: String,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.created_at, self.hash, self.chain)
    }
}

impl FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.splitn(3, '-');
        let mut parse = || {
            let (created_at, hash) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            Some(Self { created_at, hash, chain: parts.next()?.to_owned() })
        };
        parse().ok_or(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub chain: Option<String>,
    pub status: Option<Status>,
    pub from: Option<Address>,
    pub nonce: Option<u64>,
    pub client: Option<String>,
    /// Those sent under any of these idempotency keys, by their digests.
    pub keys: Option<Vec<B256>>,
    pub after: Option<Position>,
}

impl Filter {
    fn admits(&self, stored: &Stored) -> bool {
        let record = &stored.record;
        self.status.is_none_or(|status| status == record.status)
            && self.from.is_none_or(|from| record.lane() == Lane::Sender(from))
            && self.nonce.is_none_or(|nonce| record.nonce() == Some(nonce))
            && self.client.as_deref().is_none_or(|client| record.client.as_deref() == Some(client))
            && self.after.as_ref().is_none_or(|after| stored.position() < *after)
    }

    /// The statement for one range of an index. Its conditions are numbered from 5, in the order of the fields.
    pub(super) fn statement(&self) -> String {
        // Few records share a nonce. The empty string keeps the planner off the indexes that begin with the status.
        let status = if self.nonce.is_some() { "status || ''" } else { "status" };
        let conditions = [
            (status, self.status.is_some()),
            ("lane", self.from.is_some()),
            // A transaction that could not be decoded has a hash for its lane, and a zero for its nonce.
            ("length(lane) = 20 AND nonce", self.nonce.is_some()),
            ("client", self.client.is_some()),
        ];
        let given = conditions.into_iter().filter(|(_, is_given)| *is_given).zip(5..);
        let conditions: String = given.map(|((column, _), place)| format!(" AND {column} = ${place}")).collect();
        format!("{NEWEST}{conditions} ORDER BY created_at DESC, hash DESC LIMIT $4")
    }
}

/// The transaction with this hash, on each chain that has it.
pub async fn find(store: &Store, hash: B256) -> Result<Vec<Stored>, StoreError> {
    let find = sqlx::query(FIND).bind(hash.to_vec());
    store.read(|conn| Box::pin(async move { find.fetch_all(conn).await?.iter().map(Stored::read).collect() })).await
}

/// Newest first.
pub async fn list(store: &Store, filter: Filter, limit: usize) -> Result<Vec<Stored>, StoreError> {
    store.read(move |conn| Box::pin(async move { page(conn, &filter, limit).await })).await
}

/// Merges one index range for each chain and status, which spares every send an index for each mix of filters.
async fn page(conn: &mut Connection, filter: &Filter, limit: usize) -> sqlx::Result<Vec<Stored>> {
    let mut chains: Vec<String> = sqlx::query_scalar(CHAINS).bind(Vec::<u8>::new()).fetch_all(&mut *conn).await?;
    chains.retain(|chain| filter.chain.as_ref().is_none_or(|wanted| wanted == chain));
    if let Some(keys) = &filter.keys {
        return keyed(conn, &chains, keys, filter, limit).await;
    }
    let statuses = match (filter.status, filter.nonce) {
        (None, None) => Status::value_variants().iter().copied().map(Some).collect(),
        (status, _) => vec![status],
    };
    let mut positions = Vec::new();
    for chain in &chains {
        for &status in &statuses {
            positions.extend(newest(conn, chain, &Filter { status, ..filter.clone() }, limit).await?);
        }
    }
    positions.sort_unstable_by(|a, b| b.cmp(a));
    positions.truncate(limit);

    let mut page = Vec::new();
    for chain in &chains {
        let hashes: Vec<_> = positions.iter().filter(|at| at.chain == *chain).map(|at| at.hash.to_vec()).collect();
        for row in rows::among(conn, PAGE, chain, hashes).await? {
            page.push(Stored::read(&row)?);
        }
    }
    page.sort_by_cached_key(|stored| Reverse(stored.position()));
    Ok(page)
}

/// A key has few transactions, so they are all read.
async fn keyed(
    conn: &mut Connection,
    chains: &[String],
    keys: &[B256],
    filter: &Filter,
    limit: usize,
) -> sqlx::Result<Vec<Stored>> {
    let mut page = Vec::new();
    for chain in chains {
        let bound = rows::among(conn, KEYS, chain, keys.iter().map(|key| key.to_vec()).collect()).await?;
        let hashes = bound.iter().map(|row| row.try_get(1)).collect::<sqlx::Result<_>>()?;
        for row in rows::among(conn, PAGE, chain, hashes).await? {
            page.push(Stored::read(&row)?);
        }
    }
    page.retain(|stored| filter.admits(stored));
    page.sort_by_cached_key(|stored| Reverse(stored.position()));
    page.truncate(limit);
    Ok(page)
}

async fn newest(conn: &mut Connection, chain: &str, filter: &Filter, limit: usize) -> sqlx::Result<Vec<Position>> {
    let (time, hash) = filter.after.as_ref().map_or((u64::MAX, B256::ZERO), |after| (after.created_at, after.hash));
    let statement = sqlx::query(AssertSqlSafe(filter.statement())).bind(chain);
    let mut statement = statement.bind(integer(time)).bind(hash.to_vec()).bind(integer(limit + 1));
    if let Some(status) = filter.status {
        statement = statement.bind(status.as_str());
    }
    if let Some(from) = filter.from {
        statement = statement.bind(from.to_vec());
    }
    if let Some(nonce) = filter.nonce {
        statement = statement.bind(integer(nonce));
    }
    if let Some(client) = &filter.client {
        statement = statement.bind(client.clone());
    }
    let mut positions = Vec::new();
    for row in statement.fetch_all(conn).await? {
        let created_at = row.try_get::<i64, _>(0)?.cast_unsigned();
        positions.push(Position { created_at, hash: sql::bytes(&row, 1)?, chain: chain.to_owned() });
    }
    positions.retain(|position| filter.after.as_ref().is_none_or(|after| position < after));
    Ok(positions)
}
