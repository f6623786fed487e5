//! Migrations. A store that has one unknown to this version is refused before anything is written.
//!
//! They are written for PostgreSQL, with the types BIGINT, TEXT and BYTEA, and respelled for SQLite.

use std::time::Duration;

use sqlx::{
    AssertSqlSafe, Connection as _, Executor, Row, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use super::{Connection, StoreError, backend::Backend};

/// Each one's version, name and text. sqlx's macro for this list would compile SQLite and both drivers a second time.
const MIGRATIONS: [(i64, &str, &str); 5] = [
    (1, "core", include_str!("migrations/0001_core.sql")),
    (2, "transactions", include_str!("migrations/0002_transactions.sql")),
    (3, "filters", include_str!("migrations/0003_filters.sql")),
    (4, "payments", include_str!("migrations/0004_payments.sql")),
    (5, "mending", include_str!("migrations/0005_mending.sql")),
];

/// Long enough to index a large table, or to wait for a replica that does.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);

/// Replicas migrate one at a time. The lock is a transaction's, since behind a pooler a session's could not be released.
const TAKE_TURNS: &str = "SELECT pg_advisory_xact_lock(hashtext('backstop_migrations'))";

/// Brings the store's tables up to this version.
pub(super) async fn prepare(backend: &Backend) -> Result<(), StoreError> {
    let mut conn = backend.connect().await?;
    let migrator = migrator(backend.shared);
    let migrate = async {
        match &mut conn {
            Connection::Sqlite(conn) => {
                migrator.run_direct(None, conn, false).await?;
                conn.execute("PRAGMA journal_mode = WAL").await?;
            }
            Connection::Postgres(conn) => {
                let mut transaction = conn.begin().await?;
                transaction.execute(TAKE_TURNS).await?;
                migrator.run_direct(None, &mut *transaction, false).await?;
                transaction.commit().await?;
            }
        }
        Ok(())
    };
    let outcome = tokio::time::timeout(MIGRATION_TIMEOUT, migrate)
        .await
        .map_err(|_| StoreError::Down("migrations did not finish in 10 minutes".into()))?;
    conn.close().await;
    outcome.map_err(|error| match error {
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => backend.classify(&error),
        MigrateError::VersionMissing(version) => too_new(version),
        other => StoreError::Unusable(other.to_string()),
    })
}

/// Whether the database has Backstop's tables. One that a newer version wrote is refused.
pub(super) async fn is_present(backend: &Backend, conn: &mut Connection) -> Result<bool, StoreError> {
    let table = match conn {
        Connection::Sqlite(_) => "SELECT 1 FROM sqlite_master WHERE name = 'backstop_migrations'",
        Connection::Postgres(_) => "SELECT 1 WHERE to_regclass('backstop_migrations') IS NOT NULL",
    };
    let newest = async {
        if conn.fetch_all(table).await?.is_empty() {
            return Ok(0);
        }
        conn.fetch_one("SELECT COALESCE(MAX(version), 0) FROM backstop_migrations").await?.try_get(0)
    };
    match newest.await.map_err(|error| backend.classify(&error))? {
        0 => Ok(false),
        version if MIGRATIONS.iter().any(|(known, ..)| *known == version) => Ok(true),
        version => Err(too_new(version)),
    }
}

fn too_new(version: i64) -> StoreError {
    StoreError::Unusable(format!(
        "it was written by a newer Backstop (schema {version}) and is left untouched; run that version or a later one"
    ))
}

fn migrator(postgres: bool) -> Migrator {
    let respell = |(version, name, sql): (i64, &'static str, &'static str)| {
        // Its checksum is that of the text as written, for either database.
        let mut migration = Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false);
        if !postgres {
            let sql =
                sql.replace("BYTEA", "BLOB").replace("BIGSERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT");
            migration.sql = AssertSqlSafe(sql).into_sql_str();
        }
        migration
    };
    let mut migrator = Migrator::with_migrations(MIGRATIONS.map(respell).into());
    migrator.dangerous_set_table_name("backstop_migrations");
    migrator.set_locking(false);
    migrator
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_list_has_each_migration_in_the_folder() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/migrations");
        let summary = |migrator: Migrator| -> Vec<_> {
            migrator.iter().map(|one| (one.version, one.description.clone(), one.checksum.clone())).collect()
        };
        assert_eq!(summary(migrator(false)), summary(Migrator::new(folder).await.unwrap()));
    }
}
