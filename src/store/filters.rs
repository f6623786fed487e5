//! Filters, and how far each has been read. A filter moves by compare-and-set, so one poll gets each change.

use std::time::Duration;

use alloy::primitives::B256;

use super::{Store, StoreError, leases::shared_now_ms, time::millis};

#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    /// The JSON of a log filter. A block filter has none.
    pub criteria: Option<String>,
    pub trail: Trail,
    pub version: i64,
    pub expires_in: Duration,
}

/// The hashes of the last blocks that a filter passed, oldest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Trail {
    pub start: u64,
    pub hashes: Vec<B256>,
}

/// What one poll hands out.
#[derive(Clone)]
pub struct Step {
    pub from_version: i64,
    /// The last height that the old trail and the new one share.
    pub fork: u64,
    pub trail: Trail,
    /// A JSON array for each height above the fork that has logs.
    pub logs: Vec<(u64, String)>,
}

/// False if the chain has `max` filters already.
pub async fn install(store: &Store, chain: &str, id: &str, filter: Filter, max: u32) -> Result<bool, StoreError> {
    let query = sqlx::query(
        "INSERT INTO filters (chain, id, criteria, trail_start, trail, version, expires_at)
         SELECT $1, $2, $3, $4, $5, $6, $7 + $9
         WHERE (SELECT COUNT(*) FROM filters WHERE chain = $1 AND expires_at > $9) < $8",
    )
    .bind(chain.to_owned())
    .bind(id.to_owned())
    .bind(filter.criteria)
    .bind(filter.trail.start.cast_signed())
    .bind(filter.trail.bytes())
    .bind(filter.version)
    .bind(millis(filter.expires_in))
    .bind(i64::from(max));
    Ok(change(store, query).await? == 1)
}

pub async fn get(store: &Store, chain: &str, id: &str) -> Result<Option<Filter>, StoreError> {
    let query = sqlx::query_as::<_, (Option<String>, i64, Vec<u8>, i64, i64)>(
        "SELECT criteria, trail_start, trail, version, expires_at - $3 FROM filters
         WHERE chain = $1 AND id = $2 AND expires_at > $3",
    )
    .bind(chain.to_owned())
    .bind(id.to_owned());
    let row =
        store.read(|conn| Box::pin(async move { query.bind(shared_now_ms(conn).await?).fetch_optional(conn).await }));
    Ok(row.await?.map(|(criteria, start, hashes, version, left)| Filter {
        criteria,
        trail: Trail { start: start.cast_unsigned(), hashes: hashes.as_chunks().0.iter().map(B256::from).collect() },
        version,
        expires_in: Duration::from_millis(left.cast_unsigned()),
    }))
}

/// The logs handed out for blocks above `fork`, newest block first.
pub async fn logs_above(store: &Store, id: &str, fork: u64) -> Result<Vec<String>, StoreError> {
    let query = sqlx::query_scalar(
        "SELECT logs FROM filter_logs WHERE filter_id = $1 AND block_number > $2 ORDER BY block_number DESC",
    )
    .bind(id.to_owned())
    .bind(fork.cast_signed());
    store.read(|conn| Box::pin(query.fetch_all(conn))).await
}

/// False if another poll has moved the filter since it was read, or it is gone.
pub async fn advance(store: &Store, id: &str, step: Step) -> Result<bool, StoreError> {
    let id = id.to_owned();
    let start = step.trail.start.cast_signed();
    let moved = store.write(move |conn| {
        Box::pin(async move {
            let moved = sqlx::query(
                "UPDATE filters SET trail_start = $3, trail = $4, version = version + 1 WHERE id = $1 AND version = $2",
            );
            let moved = moved.bind(&id).bind(step.from_version).bind(start).bind(step.trail.bytes());
            if moved.execute(&mut *conn).await?.rows_affected() == 0 {
                return Ok(false);
            }
            let stale = sqlx::query(
                "DELETE FROM filter_logs WHERE filter_id = $1 AND (block_number < $2 OR block_number > $3)",
            );
            stale.bind(&id).bind(start).bind(step.fork.cast_signed()).execute(&mut *conn).await?;
            for (number, logs) in step.logs.into_iter().filter(|(number, _)| *number >= step.trail.start) {
                let insert = sqlx::query("INSERT INTO filter_logs (filter_id, block_number, logs) VALUES ($1, $2, $3)");
                insert.bind(&id).bind(number.cast_signed()).bind(logs).execute(&mut *conn).await?;
            }
            Ok(true)
        })
    });
    moved.await
}

pub async fn renew(store: &Store, id: &str, expires_in: Duration) -> Result<(), StoreError> {
    let query = sqlx::query("UPDATE filters SET expires_at = $2 + $3 WHERE id = $1")
        .bind(id.to_owned())
        .bind(millis(expires_in));
    change(store, query).await.map(drop)
}

/// False if there was no such filter.
pub async fn uninstall(store: &Store, chain: &str, id: &str) -> Result<bool, StoreError> {
    let query = sqlx::query("DELETE FROM filters WHERE chain = $1 AND id = $2 AND expires_at > $3")
        .bind(chain.to_owned())
        .bind(id.to_owned());
    Ok(change(store, query).await? == 1)
}

/// Frees the space of expired filters, and returns their number.
pub async fn sweep(store: &Store, chain: &str) -> Result<u64, StoreError> {
    change(store, sqlx::query("DELETE FROM filters WHERE chain = $1 AND expires_at <= $2").bind(chain.to_owned())).await
}

type Query = sqlx::query::Query<'static, sqlx::Any, sqlx::any::AnyArguments>;

/// Runs a statement whose last parameter is the store's time, and returns how many rows it changed.
async fn change(store: &Store, query: Query) -> Result<u64, StoreError> {
    let done = store.write(|conn| Box::pin(async move { query.bind(shared_now_ms(conn).await?).execute(conn).await }));
    Ok(done.await?.rows_affected())
}

impl Trail {
    fn bytes(&self) -> Vec<u8> {
        self.hashes.iter().flat_map(|hash| hash.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;
    use crate::store::testing::on_both;

    const HOUR: Duration = Duration::from_secs(3600);

    fn trail(start: u64, length: u8) -> Trail {
        Trail { start, hashes: (0..length).map(B256::repeat_byte).collect() }
    }

    fn filter() -> Filter {
        Filter { criteria: None, trail: trail(5, 1), version: 0, expires_in: HOUR }
    }

    fn step(from_version: i64, fork: u64, trail: Trail, logs: &[(u64, &str)]) -> Step {
        Step { from_version, fork, trail, logs: logs.iter().map(|(number, logs)| (*number, (*logs).into())).collect() }
    }

    #[tokio::test]
    async fn one_of_many_polls_moves_a_filter_and_only_its_trails_logs_are_kept() {
        on_both(|store| async move {
            assert_eq!(install(&store, "main", "0x1", filter(), 9).await, Ok(true));
            let first = step(0, 5, trail(5, 4), &[(6, "a"), (7, "b"), (8, "c")]);
            let moved = join_all((0..8).map(|_| advance(&store, "0x1", first.clone()))).await;
            assert_eq!(moved.into_iter().filter(|moved| moved.clone().unwrap()).count(), 1);
            assert_eq!(logs_above(&store, "0x1", 6).await.unwrap(), ["c", "b"]);

            assert_eq!(advance(&store, "0x1", step(1, 7, trail(7, 3), &[(9, "d")])).await, Ok(true));
            assert_eq!(logs_above(&store, "0x1", 0).await.unwrap(), ["d", "b"]);
            assert_eq!(get(&store, "main", "0x1").await.unwrap().unwrap().trail, trail(7, 3));
            assert_eq!(get(&store, "other", "0x1").await, Ok(None));

            assert_eq!(uninstall(&store, "main", "0x1").await, Ok(true));
            assert_eq!(logs_above(&store, "0x1", 0).await, Ok(vec![]));
        })
        .await;
    }

    #[tokio::test]
    async fn an_expired_filter_is_gone_and_frees_its_place() {
        on_both(|store| async move {
            let logs = Filter { criteria: Some("{}".into()), ..filter() };
            assert_eq!(install(&store, "main", "0x1", filter(), 1).await, Ok(true));
            assert_eq!(install(&store, "main", "0x2", logs.clone(), 1).await, Ok(false));
            renew(&store, "0x1", Duration::ZERO).await.unwrap();
            assert_eq!(get(&store, "main", "0x1").await, Ok(None));
            assert_eq!(uninstall(&store, "main", "0x1").await, Ok(false));
            assert_eq!(install(&store, "main", "0x2", logs, 1).await, Ok(true));
            assert_eq!(sweep(&store, "main").await, Ok(1));
            assert_eq!(get(&store, "main", "0x2").await.unwrap().unwrap().criteria.unwrap(), "{}");
        })
        .await;
    }
}
