//! The alerts that are firing, and who says so.
//!
//! An incident has one row however many replicas see it, so opening or closing it succeeds once.
//! A replica that sees a fault keeps a hold on it, which expires if the replica dies.

use std::time::Duration;

use super::{Connection, leases::shared_now_ms, time::millis};

/// The stored alerts, locked against other replicas until the write ends.
pub struct LockedAlerts<'c> {
    pub conn: &'c mut Connection,
    now: i64,
}

/// Changes whenever an alert opens or closes.
pub type Version = (i64, i64);

impl<'c> LockedAlerts<'c> {
    /// Waits for any other replica's lock, so that notices are queued in the order of their causes.
    pub async fn lock(conn: &'c mut Connection) -> sqlx::Result<Self> {
        // On PostgreSQL this locks the row although it changes nothing. SQLite has one writer anyway.
        let lock = "INSERT INTO leases (name, holder, expires_at) VALUES ('alerts', '', 0)
                    ON CONFLICT (name) DO UPDATE SET holder = '' WHERE false";
        sqlx::query(lock).execute(&mut *conn).await?;
        let now = shared_now_ms(conn).await?;
        Ok(Self { conn, now })
    }

    /// False if the incident was open already.
    pub async fn open(&mut self, incident: &str, alert: &str, needs_hold: bool) -> sqlx::Result<bool> {
        let insert = sqlx::query(
            "INSERT INTO alerts (incident, alert, needs_hold) SELECT $1, $2, $3
             WHERE NOT EXISTS (SELECT 1 FROM alerts WHERE incident = $1)",
        );
        let insert = insert.bind(incident).bind(alert).bind(i64::from(needs_hold));
        Ok(insert.execute(&mut *self.conn).await?.rows_affected() == 1)
    }

    /// Returns the alert if the incident was open.
    pub async fn close(&mut self, incident: &str) -> sqlx::Result<Option<String>> {
        sqlx::query("DELETE FROM alert_holds WHERE incident = $1").bind(incident).execute(&mut *self.conn).await?;
        let delete = sqlx::query_scalar("DELETE FROM alerts WHERE incident = $1 RETURNING alert");
        delete.bind(incident).fetch_optional(&mut *self.conn).await
    }

    pub async fn hold(&mut self, incident: &str, holder: &str, ttl: Duration) -> sqlx::Result<()> {
        let insert = sqlx::query("INSERT INTO alert_holds (incident, holder, expires_at) VALUES ($1, $2, $3)");
        let insert = insert.bind(incident).bind(holder).bind(self.now.saturating_add(millis(ttl)));
        insert.execute(&mut *self.conn).await.map(drop)
    }

    pub async fn release_all(&mut self, holder: &str) -> sqlx::Result<()> {
        let delete = sqlx::query("DELETE FROM alert_holds WHERE holder = $1").bind(holder);
        delete.execute(&mut *self.conn).await.map(drop)
    }

    /// The incidents that need a hold and have none. Expired holds count unless `drop_expired`.
    pub async fn unheld(&mut self, drop_expired: bool) -> sqlx::Result<Vec<String>> {
        let select = sqlx::query_scalar(
            "SELECT incident FROM alerts WHERE needs_hold = 1 AND NOT EXISTS
             (SELECT 1 FROM alert_holds WHERE alert_holds.incident = alerts.incident AND expires_at > $1)
             ORDER BY id",
        );
        select.bind(if drop_expired { self.now } else { 0 }).fetch_all(&mut *self.conn).await
    }

    /// Replaces the list of receivers' queues, and returns the one before.
    pub async fn swap_queues(&mut self, queues: &[String]) -> sqlx::Result<Vec<String>> {
        let before = sqlx::query_scalar("DELETE FROM alert_queues RETURNING queue").fetch_all(&mut *self.conn).await?;
        for queue in queues {
            sqlx::query("INSERT INTO alert_queues (queue) VALUES ($1)").bind(queue).execute(&mut *self.conn).await?;
        }
        Ok(before)
    }

    pub async fn version(&mut self) -> sqlx::Result<Version> {
        sqlx::query_as("SELECT COUNT(*), COALESCE(MAX(id), 0) FROM alerts").fetch_one(&mut *self.conn).await
    }

    /// Every firing alert, oldest first.
    pub async fn all(&mut self) -> sqlx::Result<Vec<String>> {
        sqlx::query_scalar("SELECT alert FROM alerts ORDER BY id").fetch_all(&mut *self.conn).await
    }
}
