//! Whether the store takes writes. Only the probe decides: a failed call merely brings the next
//! probe forward, so one bad statement or one dropped connection is not an outage.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{StoreError, TIMEOUT, backend::Backend, call, now_ms, pool::Pool, schema, timed_out};
use crate::telemetry::metrics::STORE_UP;

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_PAUSE: Duration = Duration::from_millis(500);

/// What a probe writes after a failure. A full disk often has room for one small row, and no more.
const BALLAST: usize = 256 * 1024;

/// After this long, a probe's row is taken to be a dead process's.
const PROBE_RETENTION_MS: i64 = 60_000;

#[derive(Clone)]
pub(super) struct Outage {
    pub cause: String,
    /// A full store still answers reads. A hung one, or one with an unchecked schema, must not be asked.
    pub readable: bool,
}

#[derive(Default)]
pub(super) struct Health {
    outage: Mutex<Option<Outage>>,
    outages: AtomicU64,
    doubted: Notify,
}

impl Health {
    pub fn outage(&self) -> Option<Outage> {
        self.outage.lock().clone()
    }

    /// Grows with every failed probe.
    pub fn outages(&self) -> u64 {
        self.outages.load(Ordering::Relaxed)
    }

    pub fn probe_soon(&self) {
        self.doubted.notify_one();
    }

    pub fn fail(&self, error: &StoreError, readable: bool) {
        let cause = error.cause();
        metrics::gauge!(STORE_UP).set(0);
        self.outages.fetch_add(1, Ordering::Relaxed);
        let before = self.outage.lock().replace(Outage { cause: cause.clone(), readable });
        if before.is_none_or(|before| before.cause != cause) {
            tracing::error!(cause, "the store is down; no transaction is sent until it is back");
        }
    }

    pub fn pass(&self) {
        metrics::gauge!(STORE_UP).set(1);
        if self.outage.lock().take().is_some() {
            tracing::info!("the store is back");
        }
    }
}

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
                self.health.outage().is_some() || timeout(PROBE_INTERVAL, self.health.doubted.notified()).await.is_ok();
            match self.write(if suspect { BALLAST } else { 0 }).await {
                Ok(()) => self.health.pass(),
                Err(error) => self.health.fail(&error, error.cause() != timed_out().cause()),
            }
            sleep(PROBE_PAUSE).await;
        }
    }

    async fn write(&self, ballast: usize) -> Result<(), StoreError> {
        let replica = self.replica.clone();
        // Random, so that neither compression nor an unchanged page spares the disk.
        let mut ballast = vec![0; ballast];
        fastrand::fill(&mut ballast);
        let (call, ticket) = call::new(move |conn| {
            Box::pin(async move {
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
