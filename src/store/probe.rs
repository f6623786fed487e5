//! Writes to the store all the time, to find out whether it takes writes.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use super::{
    StoreError,
    backend::Backend,
    call,
    health::Health,
    pool::Pool,
    schema,
    time::{TIMEOUT, now_ms, timed_out},
};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_PAUSE: Duration = Duration::from_millis(500);

/// What a probe writes after a failure. A full disk often has room for one small row, and no more.
const BALLAST: usize = 256 * 1024;

/// After this long, a probe's row is taken to be a dead process's.
const PROBE_RETENTION_MS: i64 = 60_000;

pub(super) struct Probe {
    pub backend: Arc<Backend>,
    pub health: Arc<Health>,
    pub writes: Pool,
    pub replica: String,
}

impl Probe {
    pub async fn run(self) {
        // A store that was down at start-up has not had its schema checked.
        if self.health.outage().is_some() {
            while let Err(error) = schema::prepare(&self.backend).await {
                self.health.fail(&error, false);
                sleep(PROBE_INTERVAL).await;
            }
        }
        loop {
            let suspect =
                self.health.outage().is_some() || timeout(PROBE_INTERVAL, self.health.doubted()).await.is_ok();
            match self.write(if suspect { BALLAST } else { 0 }).await {
                Ok(()) => self.health.pass(),
                Err(error) => self.health.fail(&error, error.cause() != timed_out().cause()),
            }
            sleep(PROBE_PAUSE).await;
        }
    }

    async fn write(&self, ballast: usize) -> Result<(), StoreError> {
        let replica = self.replica.clone();
        let backend = self.backend.clone();
        // Random, so that neither compression nor an unchanged page spares the disk.
        let mut ballast = vec![0; ballast];
        fastrand::fill(&mut ballast);
        let (call, ticket) = call::new(move |conn| {
            Box::pin(async move {
                backend.fit_log(conn).await?;
                sqlx::query("DELETE FROM probes WHERE replica = $1 OR probed_at < $2")
                    .bind(&replica)
                    .bind(now_ms() - PROBE_RETENTION_MS)
                    .execute(&mut *conn)
                    .await?;
                sqlx::query("INSERT INTO probes (replica, probed_at, ballast) VALUES ($1, $2, $3)")
                    .bind(&replica)
                    .bind(now_ms())
                    .bind(ballast)
                    .execute(conn)
                    .await?;
                Ok(())
            })
        });
        // A full queue is an outage only if it has also stopped moving.
        timeout(TIMEOUT, self.writes.wait_to_submit(call)).await.map_err(|_| timed_out())?;
        ticket.wait().await
    }
}
