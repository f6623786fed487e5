//! All that differs between SQLite and PostgreSQL: how to connect, and how to frame a transaction.

use std::{
    fs::{File, OpenOptions, TryLockError},
    io,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::Duration,
};

use sqlx::{AnyConnection, Connection, Executor};
use url::Url;

use super::{StoreError, TIMEOUT, error::cause};
use crate::config::store::StoreUrl;

/// How one kind of call, read or write, is run.
pub(super) struct Framing {
    pub connections: usize,
    pub begin: &'static str,
    pub commit: &'static str,
    /// How many calls may share one commit. Above one, `begin` opens the savepoint `call`.
    pub group: usize,
}

const SQLITE_WRITES: Framing =
    Framing { connections: 1, begin: "BEGIN IMMEDIATE; SAVEPOINT call", commit: "COMMIT", group: 256 };

const SQLITE_READS: Framing = Framing { connections: 4, begin: "BEGIN", commit: "COMMIT", group: 1 };

/// The server groups commits by itself. Settings are local to the transaction, so that they hold behind a pooler.
///
/// Each statement is planned anew: a plan that was cached while a table was tiny goes on scanning all of it.
const POSTGRES_WRITES: Framing = Framing {
    connections: 8,
    // The timeouts keep a frozen replica's locks from stalling the others.
    begin: "BEGIN ISOLATION LEVEL READ COMMITTED; \
            SET LOCAL plan_cache_mode = force_custom_plan; \
            SET LOCAL statement_timeout = '5s'; \
            SET LOCAL idle_in_transaction_session_timeout = '5s'",
    // Makes the commit durable whatever the server's default. It also fails in an aborted
    // transaction, where a bare COMMIT would roll back and report success.
    commit: "SELECT set_config('synchronous_commit', 'on', true) \
             WHERE current_setting('synchronous_commit') = 'off'; \
             COMMIT",
    group: 1,
};

const POSTGRES_READS: Framing = Framing {
    connections: 4,
    begin: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; \
            SET LOCAL plan_cache_mode = force_custom_plan; \
            SET LOCAL statement_timeout = '5s'",
    commit: "COMMIT",
    group: 1,
};

/// `fullfsync` matters on macOS only, where a plain fsync stops at the drive's cache.
///
/// A send changes a row in each of several indexes that are keyed by a hash, and so rewrites a page of each. Small
/// pages, and a log that grows to 32 MB between checkpoints, cut what that costs. The page size holds for a new file.
const SQLITE_SETTINGS: &str = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; \
                               PRAGMA page_size = 2048; PRAGMA wal_autocheckpoint = 16000; \
                               PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 67108864";

pub(super) struct Backend {
    url: Url,
    /// True for PostgreSQL.
    pub shared: bool,
}

impl Backend {
    /// For SQLite, creates the file if need be and claims it for this process.
    pub fn new(url: &StoreUrl) -> Result<(Self, Option<FileLock>), StoreError> {
        sqlx::any::install_default_drivers();
        let (url, lock) = match url {
            StoreUrl::Postgres(url) => (url.clone(), None),
            StoreUrl::Sqlite(path) => {
                let (url, lock) = claim(path).map_err(|e| StoreError::Unusable(e.to_string()))?;
                (url, Some(lock))
            }
        };
        let shared = lock.is_none();
        Ok((Self { url, shared }, lock))
    }

    pub fn writes(&self) -> &'static Framing {
        if self.shared { &POSTGRES_WRITES } else { &SQLITE_WRITES }
    }

    pub fn reads(&self) -> &'static Framing {
        if self.shared { &POSTGRES_READS } else { &SQLITE_READS }
    }

    /// When to give a silent connection up. SQLite's is a thread, which a new one could not overtake.
    pub fn timeout(&self) -> Duration {
        if self.shared { TIMEOUT } else { Duration::MAX }
    }

    pub async fn connect(&self) -> Result<AnyConnection, StoreError> {
        let connect = async {
            let mut conn = AnyConnection::connect(self.url.as_str()).await?;
            if !self.shared {
                conn.execute(SQLITE_SETTINGS).await?;
            }
            Ok(conn)
        };
        match tokio::time::timeout(self.timeout(), connect).await {
            Ok(connected) => connected.map_err(|error| self.classify(&error)),
            Err(_) => Err(super::timed_out()),
        }
    }

    /// Tells an outage, which passes, from a mistake in the set-up.
    pub fn classify(&self, error: &sqlx::Error) -> StoreError {
        let mistake = match error {
            // SQLSTATE classes: bad credentials, no such database, no such schema, no privilege.
            sqlx::Error::Database(error) if self.shared => {
                error.code().is_some_and(|code| ["28", "3D", "3F", "42"].iter().any(|class| code.starts_with(class)))
            }
            // Result codes: busy, I/O error, full.
            sqlx::Error::Database(error) => error
                .code()
                .and_then(|code| code.parse::<u32>().ok())
                .is_none_or(|code| ![5, 10, 13].contains(&(code & 0xff))),
            sqlx::Error::Configuration(_) | sqlx::Error::Tls(_) => true,
            _ => false,
        };
        if mistake { StoreError::Unusable(cause(error)) } else { StoreError::Down(cause(error)) }
    }
}

/// Keeps other processes off a SQLite file. The system lets go of it when this one dies.
pub(super) struct FileLock(File);

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing alone would leave it held by a child that is between fork and exec.
        let _ = self.0.unlock();
    }
}

fn claim(path: &Path) -> io::Result<(Url, FileLock)> {
    // The owner's alone: whoever reads a private transaction can publish it.
    let mut options = OpenOptions::new();
    options.append(true).create(true).mode(0o600);
    if !path.is_file() {
        options.open(path).map_err(|error| {
            io::Error::other(format!("{error}; name a file in a directory that exists and is writable"))
        })?;
    }
    let path = path.canonicalize()?;

    // A file of its own, since on some systems a lock on the database would block SQLite's.
    let lock = options.open(path.with_added_extension("lock"))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other(
            "another Backstop process is using this file; stop it, give this one \
             its own file, or use PostgreSQL to run replicas",
        ),
        TryLockError::Error(error) => error,
    })?;

    let file = Url::from_file_path(&path).map_err(|()| io::ErrorKind::InvalidFilename)?;
    let url = Url::parse(&format!("sqlite://{}", file.path())).map_err(io::Error::other)?;
    Ok((url, FileLock(lock)))
}
