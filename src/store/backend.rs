//! All that differs between SQLite and PostgreSQL: how to connect, and how to frame a transaction.

use std::{
    ops::RangeInclusive,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Executor, PgConnection, Row, postgres::PgConnectOptions,
    sqlite::SqliteConnectOptions,
};

use super::{
    Connection, StoreError,
    error::cause,
    file::{FileLock, StoreFile},
    time::{TIMEOUT, timed_out},
};
use crate::config::store::StoreUrl;

/// How one kind of call, read or write, is run.
pub(super) struct Framing {
    pub writes: bool,
    pub connections: usize,
    pub begin: &'static str,
    pub commit: &'static str,
    /// How many calls may share one commit.
    pub group: usize,
}

const SQLITE_WRITES: Framing =
    Framing { writes: true, connections: 1, begin: "BEGIN IMMEDIATE", commit: "COMMIT", group: 256 };

const SQLITE_READS: Framing = Framing { writes: false, connections: 4, begin: "BEGIN", commit: "COMMIT", group: 1 };

/// The server groups commits by itself. Settings are local to the transaction, so that they hold behind a pooler.
///
/// Each statement is planned anew: a plan that was cached while a table was tiny goes on scanning all of it.
const POSTGRES_WRITES: Framing = Framing {
    writes: true,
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
    writes: false,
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
/// pages cut what that costs. The page size holds for a new file.
const SQLITE_SETTINGS: &str =
    "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA page_size = 2048; PRAGMA temp_store = MEMORY";

/// The pages in SQLite's log between checkpoints. The more there are, the less a send costs.
const LOG_PAGES: RangeInclusive<u64> = 16..=16_000;
/// The largest page size, in bytes, of a SQLite file that any release made.
const LARGEST_PAGE: u64 = 4096;

/// A start-up parameter with a value other than its default. A server takes it, and a pooler refuses it or drops it.
const POOLER_TEST: i8 = 2;

/// The most connections for reads, and for writes, behind a pooler.
/// Two replicas then fit PgBouncer's default of 20 sessions.
const POOLED_CONNECTIONS: usize = 4;

pub(super) struct Backend {
    place: Place,
    /// True for PostgreSQL.
    pub shared: bool,
}

enum Place {
    File(StoreFile),
    Server { options: Box<PgConnectOptions>, is_pooled: AtomicBool },
}

impl Backend {
    /// For SQLite, creates the file if need be and claims it for this process.
    pub fn new(url: &StoreUrl) -> Result<(Self, Option<FileLock>), StoreError> {
        let StoreUrl::Sqlite(path) = url else { return Ok((Self::unclaimed(url)?, None)) };
        let (file, lock) = StoreFile::claim(path).map_err(|error| StoreError::Unusable(error.to_string()))?;
        Ok((Self { place: Place::File(file), shared: false }, Some(lock)))
    }

    /// For a look at a store that exists, and that a gateway may be using.
    pub fn unclaimed(url: &StoreUrl) -> Result<Self, StoreError> {
        let place = match url {
            StoreUrl::Sqlite(path) => StoreFile::existing(path).map(Place::File).map_err(|error| error.to_string()),
            StoreUrl::Postgres(url) => PgConnectOptions::from_url(url)
                .map(|options| Place::Server { options: options.into(), is_pooled: AtomicBool::new(false) })
                .map_err(|error| cause(&error)),
        };
        Ok(Self { place: place.map_err(StoreError::Unusable)?, shared: matches!(url, StoreUrl::Postgres(_)) })
    }

    pub fn writes(&self) -> &'static Framing {
        if self.shared { &POSTGRES_WRITES } else { &SQLITE_WRITES }
    }

    pub fn reads(&self) -> &'static Framing {
        if self.shared { &POSTGRES_READS } else { &SQLITE_READS }
    }

    pub fn connections(&self, framing: &Framing) -> usize {
        match &self.place {
            Place::Server { is_pooled, .. } if is_pooled.load(Relaxed) => framing.connections.min(POOLED_CONNECTIONS),
            _ => framing.connections,
        }
    }

    /// When to give a silent connection up. SQLite's is a thread, which a new one could not overtake.
    pub fn timeout(&self) -> Duration {
        if self.shared { TIMEOUT } else { Duration::MAX }
    }

    pub async fn connect(&self) -> Result<Connection, StoreError> {
        if let Place::File(file) = &self.place {
            file.check_in_place()?;
        }
        let connect = async {
            match &self.place {
                Place::Server { options, is_pooled } => {
                    connect_to_server(options, is_pooled).await.map(Connection::Postgres)
                }
                Place::File(file) => {
                    let mut conn = SqliteConnectOptions::new().filename(&file.path).connect().await?;
                    conn.execute(SQLITE_SETTINGS).await?;
                    let mut conn = Connection::Sqlite(conn);
                    self.fit_log(&mut conn).await?;
                    Ok(conn)
                }
            }
        };
        match tokio::time::timeout(self.timeout(), connect).await {
            Ok(connected) => connected.map_err(|error| self.classify(&error)),
            Err(_) => Err(timed_out()),
        }
    }

    /// Keeps SQLite's log to a quarter of the room on its volume. A log that fills the volume leaves no room for the
    /// checkpoint that would empty it.
    pub async fn fit_log(&self, conn: &mut Connection) -> sqlx::Result<()> {
        let Place::File(file) = &self.place else { return Ok(()) };
        let room = file.room_for_log().unwrap_or(u64::MAX);
        let pages = (room / 4 / LARGEST_PAGE).clamp(*LOG_PAGES.start(), *LOG_PAGES.end());
        let limits =
            format!("PRAGMA wal_autocheckpoint = {pages}; PRAGMA journal_size_limit = {}", pages * LARGEST_PAGE);
        conn.execute(AssertSqlSafe(limits)).await.map(drop)
    }

    /// Fails if what was just committed would not be there after a restart.
    pub fn check_commit(&self) -> Result<(), StoreError> {
        match &self.place {
            Place::File(file) => file.check_commit(),
            Place::Server { .. } => Ok(()),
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

/// A pooler may give each transaction another of the server's sessions, so behind one no prepared statement is kept.
async fn connect_to_server(options: &PgConnectOptions, is_pooled: &AtomicBool) -> sqlx::Result<PgConnection> {
    if !is_pooled.load(Relaxed) {
        match options.clone().extra_float_digits(POOLER_TEST).connect().await {
            Ok(mut conn) => {
                let shown: String = conn.fetch_one("SHOW extra_float_digits").await?.try_get(0)?;
                if shown == POOLER_TEST.to_string() {
                    return Ok(conn);
                }
            }
            Err(sqlx::Error::Database(refusal)) if refusal.message().contains("extra_float_digits") => {}
            Err(error) => return Err(error),
        }
        is_pooled.store(true, Relaxed);
    }
    options.clone().extra_float_digits(None).statement_cache_capacity(0).connect().await
}
