//! Writes. Each takes the chain's lock before it reads anything.

use std::collections::{BTreeMap, BTreeSet};

use alloy::{
    hex,
    primitives::{Address, B256},
};
use sqlx::Row as _;

use super::{
    Book, Lane, Millis, Owner, Record, Transactions,
    book::Row,
    query::{QUEUE, SIBLINGS},
    sql::{self, Statement, integer},
};
use crate::store::{Connection, StoreError, outbox};

const LOCK: &str = "INSERT INTO transaction_counts (sender, chain, live) VALUES ($2, $1, 0)
    ON CONFLICT (sender, chain) DO UPDATE SET live = transaction_counts.live RETURNING live";
pub(super) const KEYS: &str = "SELECT digest, hash FROM transaction_keys WHERE chain = $1 AND digest IN {}";
pub(super) const COUNTS: &str = "SELECT sender, live FROM transaction_counts WHERE chain = $1 AND sender IN {}";
pub(super) const ROWS: &str = "SELECT record, history FROM transactions WHERE chain = $1 AND hash IN {}";

const PUT_ROWS: &str = "INSERT INTO transactions
    (chain, hash, alias, lane, nonce, status, own, created_at, due_at, settles_at, finished_at, recheck_at,
    waiting_since, client, record, history)
    VALUES {} ON CONFLICT (hash, chain) DO UPDATE SET
    alias = excluded.alias, status = excluded.status, own = excluded.own, due_at = excluded.due_at,
    settles_at = excluded.settles_at, finished_at = excluded.finished_at, recheck_at = excluded.recheck_at,
    waiting_since = excluded.waiting_since, client = excluded.client, record = excluded.record, history = excluded.history";
/// A blob transaction may come again with a newer form of sidecar, but must not lose the one that it has.
const PUT_BYTES: &str = "INSERT INTO transaction_bytes (created_at, hash, chain, raw) VALUES {}
    ON CONFLICT (created_at, hash, chain) DO UPDATE SET raw = excluded.raw
    WHERE length(excluded.raw) > length(transaction_bytes.raw)";
const PUT_RUNGS: &str = "INSERT INTO transaction_rungs (ladder, chain, hash, raw) VALUES {} ON CONFLICT DO NOTHING";
const PUT_KEYS: &str = "INSERT INTO transaction_keys (digest, chain, hash) VALUES {} ON CONFLICT DO NOTHING";
const ADD_COUNTS: &str = "INSERT INTO transaction_counts (sender, chain, live) VALUES {}
    ON CONFLICT (sender, chain) DO UPDATE SET live = transaction_counts.live + excluded.live";

pub(super) const DROP_BYTES: &str = "DELETE FROM transaction_bytes WHERE created_at = $3 AND hash = $2 AND chain = $1";
pub(super) const DROP_RUNGS: &str = "DELETE FROM transaction_rungs WHERE chain = $1 AND ladder IN {}";
pub(super) const DROP_COUNTS: &str = "DELETE FROM transaction_counts WHERE chain = $1 AND live = 0 AND sender IN {}";
pub(super) const EXPIRED: &str =
    "SELECT hash FROM transactions WHERE chain = $1 AND finished_at < $2 ORDER BY finished_at LIMIT $3";
pub(super) const DROP_KEYS: &str = "DELETE FROM transaction_keys WHERE chain = $1 AND hash IN {}";
pub(super) const DROP_ROWS: &str = "DELETE FROM transactions WHERE chain = $1 AND hash IN {}";

/// The `finished_at` of a displaced record. It keeps the record from being pruned while its alert fires.
pub(super) const NEVER_PRUNED: i64 = i64::MAX;

/// What to load into a [`Book`].
#[derive(Debug, Default)]
pub struct Wanted {
    pub hashes: BTreeSet<B256>,
    /// With the transactions that were sent under them.
    pub keys: BTreeSet<B256>,
    /// The unfinished records with each sender and nonce.
    pub siblings: BTreeSet<(Address, u64)>,
    /// Their counts, each with the count from which it is close to its cap. While the chain or a client is, the lowest
    /// waiting record of each sender here is loaded too; while a sender is, that sender's.
    pub owners: BTreeMap<Owner, u64>,
}

impl Transactions {
    /// Runs `edit` on what is `wanted`, and stores what it changed, as one write.
    pub async fn edit<T: Send + 'static>(
        &self,
        wanted: Wanted,
        edit: impl FnOnce(&mut Book) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        let chain = self.chain.clone();
        let write = self.store.write(move |conn| {
            Box::pin(async move {
                let mut book = load(conn, &chain, wanted).await?;
                let value = edit(&mut book);
                save(conn, &chain, book).await.map(|()| value)
            })
        });
        write.await
    }

    /// Forgets up to `limit` transactions that finished before a time, with their keys, and says how many.
    pub async fn prune(&self, before: Millis, limit: usize) -> Result<usize, StoreError> {
        let chain = self.chain.clone();
        let write = self.store.write(move |conn| {
            Box::pin(async move {
                lock(conn, &chain).await?;
                let expired = sqlx::query_scalar(EXPIRED).bind(&*chain).bind(integer(before)).bind(integer(limit));
                let hashes: Vec<Vec<u8>> = expired.fetch_all(&mut *conn).await?;
                sql::among(conn, DROP_KEYS, &chain, hashes.clone()).await?;
                sql::among(conn, DROP_ROWS, &chain, hashes.clone()).await?;
                Ok(hashes.len())
            })
        });
        write.await
    }
}

/// Returns how many of the chain's transactions are live.
async fn lock(conn: &mut Connection, chain: &str) -> sqlx::Result<i64> {
    sqlx::query_scalar(LOCK).bind(chain).bind(Vec::<u8>::new()).fetch_one(conn).await
}

async fn load(conn: &mut Connection, chain: &str, mut wanted: Wanted) -> sqlx::Result<Book> {
    let mut book = Book::default();
    book.counts.entry(Owner::Chain).or_default().loaded = lock(conn, chain).await?;
    for row in sql::among(conn, KEYS, chain, as_values(&wanted.keys)).await? {
        let (key, hash) = (sql::bytes(&row, 0)?, sql::bytes(&row, 1)?);
        book.keys.insert((key, hash), false);
        wanted.hashes.insert(hash);
    }
    let others = wanted.owners.keys().filter(|owner| **owner != Owner::Chain);
    for row in sql::among(conn, COUNTS, chain, others.map(|owner| owner.column()).collect()).await? {
        let owner = sql::bytes(&row, 0).map(Owner::Sender).or_else(|_| sql::bytes(&row, 0).map(Owner::Client))?;
        book.counts.entry(owner).or_default().loaded = row.try_get(1)?;
    }
    let crowded: Vec<_> = wanted.owners.iter().filter(|(owner, close)| book.live(**owner) >= **close).collect();
    let all_are_crowded = crowded.iter().any(|(owner, _)| !matches!(owner, Owner::Sender(_)));
    for owner in wanted.owners.keys() {
        if let Owner::Sender(sender) = owner
            && book.live(*owner) > 0
            && (all_are_crowded || crowded.iter().any(|(other, _)| *other == owner))
        {
            let lowest = sqlx::query(QUEUE).bind(chain).bind(sql::lane(Lane::Sender(*sender))).bind(0i64).bind(1i64);
            for record in sql::records(&lowest.fetch_all(&mut *conn).await?)? {
                wanted.hashes.insert(record.hash);
            }
        }
    }
    for (from, nonce) in &wanted.siblings {
        let siblings = sqlx::query(SIBLINGS).bind(chain).bind(from.to_vec()).bind(integer(*nonce));
        wanted.hashes.extend(sql::records(&siblings.fetch_all(&mut *conn).await?)?.iter().map(|record| record.hash));
    }
    for row in sql::among(conn, ROWS, chain, as_values(&wanted.hashes)).await? {
        let row = Row { record: sql::json(&row, 0)?, history: sql::json(&row, 1)?, raw: None, changed: false };
        book.rows.insert(row.record.hash, row);
    }
    Ok(book)
}

fn as_values(set: &BTreeSet<impl AsRef<[u8]>>) -> Vec<Vec<u8>> {
    set.iter().map(|value| value.as_ref().to_vec()).collect()
}

async fn save(conn: &mut Connection, chain: &str, book: Book) -> sqlx::Result<()> {
    let mut rows: Vec<Row> = book.rows.into_values().filter(|row| row.changed).collect();
    sql::insert(conn, PUT_ROWS, 16, &rows, |statement, row| bind_row(statement, chain, row)).await?;

    for Row { record, .. } in &rows {
        if record.status.is_final() {
            let drop_bytes = sqlx::query(DROP_BYTES).bind(chain).bind(record.hash.to_vec());
            drop_bytes.bind(integer(record.created_at)).execute(&mut *conn).await?;
        }
    }
    // A ladder that comes again with other rungs replaces those that it had.
    let ladders: BTreeSet<_> = book.rungs.keys().map(|(ladder, _)| *ladder).collect();
    sql::among(conn, DROP_RUNGS, chain, as_values(&ladders)).await?;
    let rungs: Vec<_> = book.rungs.into_iter().collect();
    sql::insert(conn, PUT_RUNGS, 4, &rungs, |statement, ((ladder, hash), raw)| {
        statement.bind(ladder.to_vec()).bind(chain).bind(hash.to_vec()).bind(raw.to_vec())
    })
    .await?;
    let ended = rows.iter().map(|row| &row.record).filter(|record| record.status.is_final() && record.ladder.is_some());
    let ended = ended.map(|record| record.hash.to_vec()).collect();
    sql::among(conn, DROP_RUNGS, chain, ended).await?;

    rows.retain(|row| row.raw.is_some() && !row.record.status.is_final());
    sql::insert(conn, PUT_BYTES, 4, &rows, |statement, Row { record, raw, .. }| {
        let raw = raw.as_ref().map(|raw| raw.to_vec());
        statement.bind(integer(record.created_at)).bind(record.hash.to_vec()).bind(chain).bind(raw)
    })
    .await?;

    let keys: Vec<_> = book.keys.into_iter().filter(|(_, new)| *new).collect();
    sql::insert(conn, PUT_KEYS, 3, &keys, |statement, ((key, hash), _)| {
        statement.bind(key.to_vec()).bind(chain).bind(hash.to_vec())
    })
    .await?;

    let counts: Vec<_> = book.counts.into_iter().filter(|(_, count)| count.added != 0).collect();
    sql::insert(conn, ADD_COUNTS, 3, &counts, |statement, (owner, count)| {
        statement.bind(owner.column()).bind(chain).bind(count.added)
    })
    .await?;
    let fallen = counts.iter().filter(|(owner, count)| *owner != Owner::Chain && count.added < 0);
    sql::among(conn, DROP_COUNTS, chain, fallen.map(|(owner, _)| owner.column()).collect()).await?;

    for (lane, message) in &book.messages {
        outbox::push_to_part(conn, &super::queue(chain), &hex::encode(sql::lane(*lane)), message).await?;
    }
    Ok(())
}

fn finished_at(record: &Record) -> Option<i64> {
    if record.displaced { Some(NEVER_PRUNED) } else { record.status.is_final().then(|| integer(record.updated_at)) }
}

fn bind_row(statement: Statement, chain: &str, Row { record, history, .. }: &Row) -> Statement {
    // Should serialising ever fail, the null fails the statement.
    statement
        .bind(chain)
        .bind(record.hash.to_vec())
        .bind(record.alias.map(|alias| alias.to_vec()))
        .bind(sql::lane(record.lane()))
        .bind(integer(record.nonce().unwrap_or(0)))
        .bind(record.status.as_str())
        .bind(i64::from(record.holds_nonce()))
        .bind(integer(record.created_at))
        .bind(record.is_waiting().then(|| integer(record.due_at)))
        .bind(record.settles_at().map(integer))
        .bind(finished_at(record))
        .bind(record.refusal_checked_at().map(integer))
        .bind(record.waiting_since().map(integer))
        .bind(record.client.as_deref().map(str::to_owned))
        .bind(serde_json::to_string(record).ok())
        .bind(serde_json::to_string(history).ok())
}
