//! Messages that wait for delivery. One is queued in the write that causes it, and leaves only
//! once it is delivered or too old.
//!
//! A queue can have parts, each with an order of its own. Most queues have only the part with the empty name.

use std::time::Duration;

use super::{
    Connection, Store, StoreError,
    rows::{Cell, with_values},
    time::{millis, now_ms},
};

#[derive(Debug, PartialEq)]
pub struct Message {
    pub id: i64,
    pub body: String,
}

/// Queues a message as part of the caller's write.
pub async fn push(conn: &mut Connection, queue: &str, body: &str) -> sqlx::Result<()> {
    push_to_parts(conn, queue, [(String::new(), body.to_owned())]).await
}

/// Queues each message, in order, in the part that is named before it.
pub async fn push_to_parts(
    conn: &mut Connection,
    queue: &str,
    messages: impl IntoIterator<Item = (String, String)>,
) -> sqlx::Result<()> {
    let row = |(part, body)| vec![Cell::text(queue), Cell::text(part), Cell::text(body), Cell::integer(now_ms())];
    let rows = messages.into_iter().map(row).collect();
    with_values(conn, "INSERT INTO outbox (queue, part, body, queued_at) VALUES {}", rows).await.map(drop)
}

pub async fn is_empty(conn: &mut Connection, queue: &str) -> sqlx::Result<bool> {
    let any = sqlx::query("SELECT id FROM outbox WHERE queue = $1 LIMIT 1").bind(queue);
    Ok(any.fetch_optional(conn).await?.is_none())
}

/// The names of a queue's parts that have messages, from the first one after `after`, in order.
///
/// It steps from one part to the next in the index, so a long backlog does not slow it.
pub async fn parts(store: &Store, queue: &str, after: &str, limit: u16) -> Result<Vec<String>, StoreError> {
    const PARTS: &str = "WITH RECURSIVE parts (name) AS (
        SELECT (SELECT part FROM outbox WHERE queue = $1 AND part > $2 ORDER BY part LIMIT 1)
        UNION ALL SELECT (SELECT part FROM outbox WHERE queue = $1 AND part > name ORDER BY part LIMIT 1)
        FROM parts WHERE name IS NOT NULL
    ) SELECT name FROM parts WHERE name IS NOT NULL LIMIT $3";
    let query = sqlx::query_scalar(PARTS).bind(queue.to_owned()).bind(after.to_owned()).bind(i64::from(limit));
    store.read(|conn| Box::pin(query.fetch_all(conn))).await
}

/// The oldest messages of a queue that has no parts.
pub async fn peek(store: &Store, queue: &str, limit: u16) -> Result<Vec<Message>, StoreError> {
    peek_part(store, queue, "", limit).await
}

pub async fn peek_part(store: &Store, queue: &str, part: &str, limit: u16) -> Result<Vec<Message>, StoreError> {
    let query = sqlx::query_as("SELECT id, body FROM outbox WHERE queue = $1 AND part = $2 ORDER BY id LIMIT $3")
        .bind(queue.to_owned())
        .bind(part.to_owned())
        .bind(i64::from(limit));
    let rows = store.read(|conn| Box::pin(query.fetch_all(conn))).await?;
    Ok(rows.into_iter().map(|(id, body)| Message { id, body }).collect())
}

/// Removes by id, not by range: on PostgreSQL a lower id can be committed later.
pub async fn remove(store: &Store, ids: Vec<i64>) -> Result<(), StoreError> {
    let ids = ids.into_iter().map(|id| vec![Cell::integer(id)]).collect();
    store.write(|conn| Box::pin(with_values(conn, "DELETE FROM outbox WHERE id IN (VALUES {})", ids))).await.map(drop)
}

/// Drops up to 10,000 messages older than `age`, of any queue, and says how many.
pub async fn expire(store: &Store, age: Duration) -> Result<u64, StoreError> {
    let query = sqlx::query("DELETE FROM outbox WHERE id IN (SELECT id FROM outbox WHERE queued_at < $1 LIMIT 10000)")
        .bind(now_ms() - millis(age));
    let dropped = store.write(|conn| Box::pin(query.execute(conn))).await?;
    Ok(dropped.rows_affected())
}
