//! What there is to do on every chain, in one query, so that idle chains cost the store nothing.

use std::collections::HashMap;

use super::{Millis, sql::NEVER_PRUNED};
use crate::store::{Store, StoreError};

/// Each chain that has ever had a transaction has a row with an empty sender. Every subquery is one look in an index.
const SURVEY: &str = "SELECT chain, live,
    (SELECT COUNT(*) FROM transactions WHERE chain = counts.chain AND status = 'dead_letter'),
    COALESCE(
        (SELECT MIN(due_at) FROM transactions WHERE chain = counts.chain AND due_at IS NOT NULL),
        (SELECT MIN(settles_at) FROM transactions WHERE chain = counts.chain AND settles_at IS NOT NULL),
        (SELECT finished_at FROM transactions WHERE chain = counts.chain AND finished_at = $2 LIMIT 1), -1),
    COALESCE((SELECT MIN(recheck_at) FROM transactions WHERE chain = counts.chain AND recheck_at IS NOT NULL), $2),
    COALESCE((SELECT MIN(finished_at) FROM transactions WHERE chain = counts.chain AND finished_at IS NOT NULL), $2),
    COALESCE((SELECT id FROM outbox WHERE queue = 'transactions:' || counts.chain ORDER BY part, id LIMIT 1), -1)
    FROM transaction_counts AS counts WHERE sender = $1";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backlog {
    pub live: i64,
    pub dead_letters: i64,
    /// A record is unfinished, or waits for an operator.
    pub has_open: bool,
    /// When a refused transaction is next looked for, and when the oldest finished one ended. Far off if there is none.
    pub recheck_at: Millis,
    pub oldest_finished: Millis,
    /// Status changes wait for delivery.
    pub has_messages: bool,
}

/// By the chain's name.
pub async fn survey(store: &Store) -> Result<HashMap<String, Backlog>, StoreError> {
    let query = sqlx::query_as(SURVEY).bind(Vec::<u8>::new()).bind(NEVER_PRUNED);
    let rows: Vec<(String, i64, i64, i64, i64, i64, i64)> = store.read(|conn| Box::pin(query.fetch_all(conn))).await?;
    let read = |(chain, live, dead_letters, open, recheck_at, finished_at, message): (_, _, _, i64, i64, i64, i64)| {
        let (recheck_at, oldest_finished) = (recheck_at.cast_unsigned(), finished_at.cast_unsigned());
        (
            chain,
            Backlog {
                live,
                dead_letters,
                has_open: open >= 0,
                recheck_at,
                oldest_finished,
                has_messages: message >= 0,
            },
        )
    };
    Ok(rows.into_iter().map(read).collect())
}
