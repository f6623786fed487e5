//! What an operator asks, across all chains. A page costs the same however many records are stored.

use std::{cmp::Reverse, fmt, str::FromStr};

use alloy::primitives::{Address, B256};
use clap::ValueEnum;
use sqlx::{AnyConnection, Row, any::AnyRow};

use super::{
    History, Millis, Record, Status,
    sql::{self, integer},
};
use crate::store::{Store, StoreError};

pub(super) const FIND: &str = "SELECT record, history, chain FROM transactions WHERE hash = $1
    UNION ALL SELECT record, history, chain FROM transactions WHERE alias = $1";
pub(super) const CHAINS: &str = "SELECT chain FROM transaction_counts WHERE sender = $1";
pub(super) const NEWEST: &str = "SELECT created_at, hash FROM transactions
    WHERE chain = $1 AND status = $2 AND (created_at, hash) <= ($3, $4) ORDER BY created_at DESC, hash DESC LIMIT $5";
pub(super) const NEWEST_FROM: &str = "SELECT created_at, hash FROM transactions WHERE chain = $1 AND status = $2
    AND lane = $6 AND (created_at, hash) <= ($3, $4) ORDER BY created_at DESC, hash DESC LIMIT $5";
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
    pub after: Option<Position>,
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
async fn page(conn: &mut AnyConnection, filter: &Filter, limit: usize) -> sqlx::Result<Vec<Stored>> {
    let mut chains: Vec<String> = sqlx::query_scalar(CHAINS).bind(Vec::<u8>::new()).fetch_all(&mut *conn).await?;
    chains.retain(|chain| filter.chain.as_ref().is_none_or(|wanted| wanted == chain));
    let mut positions = Vec::new();
    for chain in &chains {
        for status in filter.status.as_ref().map_or(Status::value_variants(), std::slice::from_ref) {
            positions.extend(newest(conn, chain, *status, filter, limit).await?);
        }
    }
    positions.sort_unstable_by(|a, b| b.cmp(a));
    positions.truncate(limit);

    let mut page = Vec::new();
    for chain in &chains {
        let hashes: Vec<_> = positions.iter().filter(|at| at.chain == *chain).map(|at| at.hash.to_vec()).collect();
        for row in sql::among(conn, PAGE, chain, hashes).await? {
            page.push(Stored::read(&row)?);
        }
    }
    page.sort_by_cached_key(|stored| Reverse(stored.position()));
    Ok(page)
}

async fn newest(
    conn: &mut AnyConnection,
    chain: &str,
    status: Status,
    filter: &Filter,
    limit: usize,
) -> sqlx::Result<Vec<Position>> {
    let (time, hash) = filter.after.as_ref().map_or((u64::MAX, B256::ZERO), |after| (after.created_at, after.hash));
    let statement = sqlx::query(if filter.from.is_some() { NEWEST_FROM } else { NEWEST });
    let mut statement =
        statement.bind(chain).bind(status.as_str()).bind(integer(time)).bind(hash.to_vec()).bind(integer(limit + 1));
    if let Some(from) = filter.from {
        statement = statement.bind(from.to_vec());
    }
    let mut positions = Vec::new();
    for row in statement.fetch_all(conn).await? {
        let created_at = row.try_get::<i64, _>(0)?.cast_unsigned();
        positions.push(Position { created_at, hash: sql::bytes(&row, 1)?, chain: chain.to_owned() });
    }
    positions.retain(|position| filter.after.as_ref().is_none_or(|after| position < after));
    Ok(positions)
}
