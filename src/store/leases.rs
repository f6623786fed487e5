//! Jobs that one replica does at a time. Expiry is by the database's clock, so replicas' clocks may differ.

use std::time::Duration;

use super::{
    Connection, Store, StoreError,
    time::{millis, now_ms},
};

impl Store {
    /// Takes the lease if it is free, or renews it if it is ours. True: no other replica gets it
    /// until `ttl` after this call began.
    pub async fn lease(&self, name: &str, ttl: Duration) -> Result<bool, StoreError> {
        if !self.is_shared() {
            // The lock on the file already keeps every other process out.
            return Ok(true);
        }
        let name = name.to_owned();
        let holder = self.replica().to_owned();
        self.write(move |conn| {
            Box::pin(async move {
                let now = shared_now_ms(conn).await?;
                let taken = sqlx::query(
                    "INSERT INTO leases (name, holder, expires_at) VALUES ($1, $2, $3)
                     ON CONFLICT (name) DO UPDATE SET holder = $2, expires_at = $3
                     WHERE leases.holder = $2 OR leases.expires_at <= $4",
                )
                .bind(name)
                .bind(holder)
                .bind(now.saturating_add(millis(ttl)))
                .bind(now)
                .execute(conn)
                .await?;
                Ok(taken.rows_affected() == 1)
            })
        })
        .await
    }
}

/// The time that all replicas agree on.
pub(super) async fn shared_now_ms(conn: &mut Connection) -> sqlx::Result<i64> {
    if let Connection::Sqlite(_) = conn {
        return Ok(now_ms());
    }
    sqlx::query_scalar("SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)").fetch_one(conn).await
}
