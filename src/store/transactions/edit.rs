//! Writes. Each takes the chain's lock before it reads anything, and has a fixed number of statements, so that a distant
//! server holds the lock no longer for a large one.

use std::collections::{BTreeMap, BTreeSet};

use alloy::{
    hex,
    primitives::{Address, B256},
};
use sqlx::Row as _;

use super::{
    Book, Millis, Owner, Record, Transactions,
    book::Row,
    query::siblings,
    sql::{self, NEVER_PRUNED, integer},
};
use crate::store::{
    Connection, StoreError, outbox,
    rows::{self, Cell},
};

const LOCK: &str = "INSERT INTO transaction_counts (sender, chain, live) VALUES ($2, $1, 0)
    ON CONFLICT (sender, chain) DO UPDATE SET live = transaction_counts.live RETURNING live";
pub(super) const KEYS: &str = "SELECT digest, hash FROM transaction_keys WHERE chain = $1 AND digest IN {}";
pub(super) const COUNTS: &str = "SELECT sender, live FROM transaction_counts WHERE chain = $1 AND sender IN {}";
pub(super) const ROWS: &str = "SELECT record, history FROM transactions WHERE chain = $1 AND hash IN {}";
/// The first in each sender's queue.
pub(super) const LOWEST: &str = "SELECT (SELECT hash FROM transactions
    WHERE chain = $1 AND lane = sender AND nonce >= 0 AND due_at IS NOT NULL AND status <> 'discarded'
    ORDER BY nonce LIMIT 1) FROM transaction_counts WHERE chain = $1 AND sender IN {}";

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

pub(super) const DROP_BYTES: &str =
    "DELETE FROM transaction_bytes WHERE (created_at, hash, chain) IN (SELECT * FROM (VALUES {}) AS finished)";
pub(super) const DROP_RUNGS: &str = "DELETE FROM transaction_rungs WHERE chain = $1 AND ladder IN {}";
pub(super) const DROP_COUNTS: &str = "DELETE FROM transaction_counts WHERE chain = $1 AND live = 0 AND sender IN {}";
pub(super) const EXPIRED: &str =
    "SELECT hash FROM transactions WHERE chain = $1 AND finished_at < $2 ORDER BY finished_at LIMIT $3";
pub(super) const DROP_KEYS: &str = "DELETE FROM transaction_keys WHERE chain = $1 AND hash IN {}";
pub(super) const DROP_ROWS: &str = "DELETE FROM transactions WHERE chain = $1 AND hash IN {}";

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
                rows::among(conn, DROP_KEYS, &chain, hashes.clone()).await?;
                rows::among(conn, DROP_ROWS, &chain, hashes.clone()).await?;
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
    for row in rows::among(conn, KEYS, chain, as_values(&wanted.keys)).await? {
        let (key, hash) = (sql::bytes(&row, 0)?, sql::bytes(&row, 1)?);
        book.keys.insert((key, hash), false);
        wanted.hashes.insert(hash);
    }
    let others = wanted.owners.keys().filter(|owner| **owner != Owner::Chain);
    for row in rows::among(conn, COUNTS, chain, others.map(|owner| owner.column()).collect()).await? {
        let owner = sql::bytes(&row, 0).map(Owner::Sender).or_else(|_| sql::bytes(&row, 0).map(Owner::Client))?;
        book.counts.entry(owner).or_default().loaded = row.try_get(1)?;
    }
    let crowded: Vec<_> = wanted.owners.iter().filter(|(owner, close)| book.live(**owner) >= **close).collect();
    let all_are_crowded = crowded.iter().any(|(owner, _)| !matches!(owner, Owner::Sender(_)));
    let is_crowded = |owner: &&Owner| all_are_crowded || crowded.iter().any(|(other, _)| other == owner);
    let senders = wanted.owners.keys().filter(|owner| matches!(owner, Owner::Sender(_))).filter(is_crowded);
    for row in rows::among(conn, LOWEST, chain, senders.map(|sender| sender.column()).collect()).await? {
        let lowest: Option<Vec<u8>> = row.try_get(0)?;
        wanted.hashes.extend(lowest.and_then(|hash| B256::try_from(&hash[..]).ok()));
    }
    let slots: Vec<_> = wanted.siblings.into_iter().collect();
    wanted.hashes.extend(siblings(conn, chain, &slots).await?.iter().map(|record| record.hash));
    for row in rows::among(conn, ROWS, chain, as_values(&wanted.hashes)).await? {
        let row = Row { record: sql::json(&row, 0)?, history: sql::json(&row, 1)?, raw: None, changed: false };
        book.rows.insert(row.record.hash, row);
    }
    Ok(book)
}

fn as_values(set: &BTreeSet<impl AsRef<[u8]>>) -> Vec<Vec<u8>> {
    set.iter().map(|value| value.as_ref().to_vec()).collect()
}

async fn save(conn: &mut Connection, chain: &str, book: Book) -> sqlx::Result<()> {
    let changed: Vec<Row> = book.rows.into_values().filter(|row| row.changed).collect();
    rows::with_values(conn, PUT_ROWS, changed.iter().map(|row| cells(chain, row)).collect()).await?;

    // A ladder that comes again with other rungs replaces those that it had.
    let ladders: BTreeSet<_> = book.rungs.keys().map(|(ladder, _)| *ladder).collect();
    rows::among(conn, DROP_RUNGS, chain, as_values(&ladders)).await?;
    let rung =
        |((ladder, hash), raw)| vec![Cell::bytes(ladder), Cell::text(chain), Cell::bytes(hash), Cell::bytes(raw)];
    rows::with_values(conn, PUT_RUNGS, book.rungs.into_iter().map(rung).collect()).await?;

    let (finished, unfinished): (Vec<_>, Vec<_>) = changed.iter().partition(|row| row.record.status.is_final());
    let place =
        |record: &Record| vec![Cell::integer(integer(record.created_at)), Cell::bytes(record.hash), Cell::text(chain)];
    rows::with_values(conn, DROP_BYTES, finished.iter().map(|row| place(&row.record)).collect()).await?;
    let finished_ladders = finished.iter().filter(|row| row.record.ladder.is_some());
    rows::among(conn, DROP_RUNGS, chain, finished_ladders.map(|row| row.record.hash.to_vec()).collect()).await?;
    let bytes = unfinished.iter().filter_map(|Row { record, raw, .. }| {
        let raw = Cell::bytes(raw.as_ref()?);
        Some(place(record).into_iter().chain([raw]).collect())
    });
    rows::with_values(conn, PUT_BYTES, bytes.collect()).await?;

    let keys = book.keys.into_iter().filter(|(_, is_new)| *is_new);
    let keys = keys.map(|((key, hash), _)| vec![Cell::bytes(key), Cell::text(chain), Cell::bytes(hash)]);
    rows::with_values(conn, PUT_KEYS, keys.collect()).await?;

    let counts: Vec<_> = book.counts.into_iter().filter(|(_, count)| count.added != 0).collect();
    let added = counts
        .iter()
        .map(|(owner, count)| vec![Cell::bytes(owner.column()), Cell::text(chain), Cell::integer(count.added)]);
    rows::with_values(conn, ADD_COUNTS, added.collect()).await?;
    let fallen = counts.iter().filter(|(owner, count)| *owner != Owner::Chain && count.added < 0);
    rows::among(conn, DROP_COUNTS, chain, fallen.map(|(owner, _)| owner.column()).collect()).await?;

    let messages: Vec<_> = book.messages.into_iter().map(|(lane, body)| (hex::encode(sql::lane(lane)), body)).collect();
    outbox::push_to_parts(conn, &sql::outbox_queue(chain), messages).await
}

fn finished_at(record: &Record) -> Option<i64> {
    if record.displaced { Some(NEVER_PRUNED) } else { record.status.is_final().then(|| integer(record.updated_at)) }
}

fn cells(chain: &str, Row { record, history, .. }: &Row) -> Vec<Cell> {
    vec![
        Cell::text(chain),
        Cell::bytes(record.hash),
        Cell::Bytes(record.alias.map(|alias| alias.to_vec())),
        Cell::bytes(sql::lane(record.lane())),
        Cell::integer(integer(record.nonce().unwrap_or(0))),
        Cell::text(record.status.as_str()),
        Cell::integer(record.holds_nonce().into()),
        Cell::integer(integer(record.created_at)),
        Cell::Integer(record.is_waiting().then(|| integer(record.due_at))),
        Cell::Integer(record.settles_at().map(integer)),
        Cell::Integer(finished_at(record)),
        Cell::Integer(record.refusal_checked_at().map(integer)),
        Cell::Integer(record.waiting_since().map(integer)),
        Cell::Text(record.client.as_deref().map(str::to_owned)),
        // Should serialising ever fail, the null fails the statement.
        Cell::Text(serde_json::to_string(record).ok()),
        Cell::Text(serde_json::to_string(history).ok()),
    ]
}
