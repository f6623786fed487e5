//! What must outlive the process, in SQLite or PostgreSQL behind one SQL text.
//!
//! A write is atomic, and durable once it returns `Ok`. Every call ends within [`time::TIMEOUT`], and at
//! once while the store is known to be down. Recovery needs no restart.

pub mod alerts;
mod backend;
mod batcher;
mod call;
mod chains;
mod connection;
pub mod copy;
mod error;
mod file;
pub mod filters;
mod health;
mod inspect;
mod leases;
pub mod outbox;
mod pool;
mod probe;
mod rows;
mod runtime;
mod schema;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod time;
pub mod transactions;
mod usage;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::{backend::Backend, file::FileLock, health::Health, pool::Pool, probe::Probe};
pub use self::{
    connection::Connection,
    error::StoreError,
    inspect::{Contents, inspect},
    runtime::spawn,
    time::now_ms,
    usage::BudgetKey,
};
use crate::{config, tasks::Tasks};

#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    writes: Pool,
    reads: Pool,
    health: Arc<Health>,
    shared: bool,
    replica: String,
    _stops_probe: DropGuard,
    _lock: Option<FileLock>,
}

impl Store {
    /// Opens the store and migrates it. One that is merely down opens too, since reads of a chain
    /// do not need it; its calls fail until it is back.
    pub async fn open(config: &config::store::Store, tasks: &Tasks) -> Result<Self, StoreError> {
        let refuse = |error| StoreError::Unusable(format!("cannot use the store {}: {error}", config.url));
        let (backend, lock) = Backend::new(&config.url).map_err(refuse)?;
        let backend = Arc::new(backend);
        let health = Arc::new(Health::default());
        match schema::prepare(&backend).await {
            Ok(()) => health.pass(),
            Err(error @ StoreError::Unusable(_)) => return Err(refuse(error)),
            Err(error) => health.fail(&error, false),
        }

        let closed = CancellationToken::new();
        let store = Inner {
            writes: Pool::start(&backend, backend.writes(), &health),
            reads: Pool::start(&backend, backend.reads(), &health),
            health: health.clone(),
            shared: backend.shared,
            replica: format!("{:016x}", fastrand::u64(..)),
            _stops_probe: closed.clone().drop_guard(),
            _lock: lock,
        };
        let probe = Probe { backend, health, writes: store.writes.clone(), replica: store.replica.clone() };
        tasks.background(async move {
            closed.run_until_cancelled(probe.run()).await;
        });
        Ok(Self(Arc::new(store)))
    }

    /// Runs `statements` as one atomic write. They must pass on every SQL error, and await nothing else.
    ///
    /// On PostgreSQL writes run concurrently at READ COMMITTED, so a change that depends on what
    /// it read must be a compare-and-set. If this future is dropped before the statements have
    /// run, they never take effect.
    pub async fn write<T, F>(&self, statements: F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, sqlx::Result<T>> + Send + 'static,
    {
        if let Some(outage) = self.0.health.outage() {
            return Err(StoreError::Down(outage.cause));
        }
        let (call, ticket) = call::new(statements);
        self.0.writes.submit(call)?;
        ticket.wait().await
    }

    /// Runs `statements` on one snapshot, which has every write that has returned `Ok`.
    pub async fn read<T, F>(&self, statements: F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, sqlx::Result<T>> + Send + 'static,
    {
        if let Some(outage) = self.0.health.outage().filter(|outage| !outage.readable) {
            return Err(StoreError::Down(outage.cause));
        }
        let (call, ticket) = call::new(statements);
        self.0.reads.submit(call)?;
        ticket.wait().await
    }

    /// Whether the store takes writes.
    pub fn is_up(&self) -> bool {
        self.outage().is_none()
    }

    /// Whether the store answers reads. A full one still does.
    pub fn is_readable(&self) -> bool {
        self.0.health.outage().is_none_or(|outage| outage.readable)
    }

    /// Why the store is down, if it is.
    pub fn outage(&self) -> Option<String> {
        self.0.health.outage().map(|outage| outage.cause)
    }

    /// Whether other replicas may be using it too.
    pub fn is_shared(&self) -> bool {
        self.0.shared
    }

    /// This process's name among the replicas. It is new after a restart.
    pub fn replica(&self) -> &str {
        &self.0.replica
    }
}
