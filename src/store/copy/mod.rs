//! Copies one store to another, of either kind.
//!
//! The target gets all of it in one transaction, which is committed only once both sides have been read again and
//! found alike. So a copy that fails or is interrupted leaves no part behind.

mod table;

use std::time::Duration;

use sqlx::{AssertSqlSafe, Executor, Row};
use tokio::time::sleep;

use self::table::Table;
use super::{Connection, Contents, StoreError, backend::Backend, error::cause, inspect, schema};
use crate::config::store::StoreUrl;

/// Every table that outlives a process, each after those that it refers to.
pub(super) const TABLES: [&str; 14] = [
    "chains",
    "provider_usage",
    "transactions",
    "transaction_bytes",
    "transaction_keys",
    "transaction_counts",
    "transaction_rungs",
    "transactions_to_upgrade",
    "filters",
    "filter_logs",
    "outbox",
    "alerts",
    "alert_queues",
    "alert_holds",
];

/// Those whose `id` PostgreSQL takes from a sequence.
const NUMBERED: [&str; 2] = ["outbox", "alerts"];

/// A running gateway, even one that has just started, writes its probe at least twice in this time.
const SILENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug)]
pub enum Progress {
    Copying { table: &'static str, done: u64, total: u64 },
    Verified { table: &'static str, rows: u64 },
}

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("cannot use the store {0}: {1}")]
    Store(StoreUrl, StoreError),
    #[error("there is no Backstop store at {0}")]
    NoSource(StoreUrl),
    #[error("a gateway is using {0}; stop every replica first")]
    InUse(StoreUrl),
    #[error("{0} has transactions already, and stores cannot be merged; name a new file or an empty database")]
    NotEmpty(StoreUrl),
    #[error("the table {0} differs between the two stores, so the copy was taken back. Is a gateway running?")]
    Differs(&'static str),
    #[error("the copy failed, and was taken back: {}", cause(.0))]
    Failed(#[from] sqlx::Error),
    #[error("the target did not confirm the copy: {}. Run this again, which refuses a target that has it", cause(.0))]
    Unconfirmed(sqlx::Error),
}

/// A source in an older format is first brought up to this version's.
pub async fn copy(from: &StoreUrl, to: &StoreUrl, mut report: impl FnMut(Progress)) -> Result<(), CopyError> {
    let in_source = |error| CopyError::Store(from.clone(), error);
    let in_target = |error| CopyError::Store(to.clone(), error);
    if inspect(from).await.map_err(in_source)? == Contents::Nothing {
        return Err(CopyError::NoSource(from.clone()));
    }
    let (source, _source_lock) = Backend::new(from).map_err(in_source)?;
    refuse_if_in_use(&source, from).await?;
    let found = inspect(to).await.map_err(in_target)?;
    if found == Contents::Transactions {
        return Err(CopyError::NotEmpty(to.clone()));
    }
    let (target, _target_lock) = Backend::new(to).map_err(in_target)?;
    if found != Contents::Nothing {
        refuse_if_in_use(&target, to).await?;
    }
    schema::prepare(&source).await.map_err(in_source)?;
    schema::prepare(&target).await.map_err(in_target)?;

    let mut reader = source.connect().await.map_err(in_source)?;
    let mut writer = target.connect().await.map_err(in_target)?;
    writer.execute("BEGIN").await?;
    if target.shared {
        // A gateway that starts meanwhile finds the store down, and another copy waits and then finds it full.
        writer.execute(AssertSqlSafe(format!("LOCK TABLE probes, {}", TABLES.join(", ")))).await?;
    }
    if !writer.fetch_all("SELECT 1 FROM transactions LIMIT 1").await?.is_empty() {
        return Err(CopyError::NotEmpty(to.clone()));
    }
    let probes_before = probes(&mut reader).await?;
    transfer(&mut reader, &mut writer, &mut report).await?;
    if probes(&mut reader).await? != probes_before {
        return Err(CopyError::InUse(from.clone()));
    }
    writer.execute(target.writes().commit).await.map_err(CopyError::Unconfirmed)?;
    tokio::join!(reader.close(), writer.close());
    Ok(())
}

async fn transfer(
    reader: &mut Connection,
    writer: &mut Connection,
    report: &mut impl FnMut(Progress),
) -> Result<(), CopyError> {
    // What a gateway that was only tried on the target has left there.
    for name in TABLES.iter().rev() {
        writer.execute(AssertSqlSafe(format!("DELETE FROM {name}"))).await?;
    }
    let mut tables = Vec::new();
    reader.execute("BEGIN").await?;
    for name in TABLES {
        let table = Table::describe(writer, name).await?;
        table.copy(reader, writer, |done, total| report(Progress::Copying { table: name, done, total })).await?;
        tables.push(table);
    }
    for table in tables {
        let (original, copied) = tokio::try_join!(table.digest(reader), table.digest(writer))?;
        if original != copied {
            return Err(CopyError::Differs(table.name));
        }
        report(Progress::Verified { table: table.name, rows: copied.rows });
    }
    reader.execute("COMMIT").await?;
    if let Connection::Postgres(_) = writer {
        for name in NUMBERED {
            let sql = format!("SELECT setval(pg_get_serial_sequence('{name}', 'id'), MAX(id)) FROM {name}");
            writer.execute(AssertSqlSafe(sql)).await?;
        }
    }
    Ok(())
}

/// A SQLite file's lock has already shown that no gateway uses it. On a server the gateways' probe writes are watched
/// for a change, since their clocks may differ from this one.
async fn refuse_if_in_use(backend: &Backend, url: &StoreUrl) -> Result<(), CopyError> {
    if !backend.shared {
        return Ok(());
    }
    let mut conn = backend.connect().await.map_err(|error| CopyError::Store(url.clone(), error))?;
    let before = probes(&mut conn).await?;
    sleep(SILENCE).await;
    let after = probes(&mut conn).await?;
    conn.close().await;
    if after == before { Ok(()) } else { Err(CopyError::InUse(url.clone())) }
}

async fn probes(conn: &mut Connection) -> sqlx::Result<Vec<i64>> {
    conn.fetch_all("SELECT probed_at FROM probes ORDER BY replica").await?.iter().map(|row| row.try_get(0)).collect()
}
