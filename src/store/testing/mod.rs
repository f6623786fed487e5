//! Real, empty stores for unit tests. Not for use with a paused clock, which would time them out.

mod postgres;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;

pub use self::postgres::{PASSWORD, Postgres};
use super::Store;
use crate::{config, tasks::Tasks};

/// Runs one test against SQLite, then against PostgreSQL.
pub async fn on_both<F: Future<Output = ()>>(test: impl Fn(Store) -> F) {
    eprintln!("on SQLite");
    let database = Database::sqlite();
    test(database.open().await).await;
    eprintln!("on PostgreSQL");
    let database = Database::postgres().await;
    test(database.open().await).await;
}

/// Deleted when dropped.
pub struct Database {
    pub url: String,
    _dir: Option<TempDir>,
    _server: Option<Arc<Postgres>>,
}

impl Database {
    pub fn sqlite() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { url: format!("sqlite://{}/backstop.db", dir.path().display()), _dir: Some(dir), _server: None }
    }

    /// Tests that overlap share a server, since starting one is slow.
    pub async fn postgres() -> Self {
        static RUNNING: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
        let server = {
            let mut running = RUNNING.lock();
            let server = running.upgrade().unwrap_or_else(|| Arc::new(Postgres::start()));
            *running = Arc::downgrade(&server);
            server
        };
        let name = format!("test_{:x}", fastrand::u64(..));
        let mut conn = PgConnection::connect(&server.url("postgres")).await.unwrap();
        conn.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
        Self { url: server.url(&name), _dir: None, _server: Some(server) }
    }

    /// Opening again gives another replica on PostgreSQL, and a restart on SQLite.
    pub async fn open(&self) -> Store {
        open(&self.url).await.unwrap()
    }
}

pub async fn open(url: &str) -> Result<Store, super::StoreError> {
    Store::open(&config::store::Store::from_url(url).unwrap(), &Tasks::default()).await
}

/// Waits until `condition` holds.
pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("the condition never held");
}
