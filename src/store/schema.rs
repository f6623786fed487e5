//! Migrations. A store that has one unknown to this version is refused before anything is written.
//!
//! They are written for PostgreSQL, with the types BIGINT, TEXT and BYTEA, and respelled for SQLite.

use std::time::Duration;

use sqlx::{
    AssertSqlSafe, Connection, Executor, SqlSafeStr,
    migrate::{MigrateError, Migration, Migrator},
};

use super::{StoreError, backend::Backend};

static MIGRATIONS: Migrator = sqlx::migrate!("src/store/migrations");

/// Long enough to index a large table, or to wait for a replica that does.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);

/// Brings the store's tables up to this version.
pub(super) async fn prepare(backend: &Backend) -> Result<(), StoreError> {
    let mut conn = backend.connect().await?;
    let migrator = migrator(backend.shared);
    let migrate = async {
        migrator.run_direct(None, &mut conn, false).await?;
        if !backend.shared {
            conn.execute("PRAGMA journal_mode = WAL").await?;
        }
        Ok(())
    };
    let outcome = tokio::time::timeout(MIGRATION_TIMEOUT, migrate)
        .await
        .map_err(|_| StoreError::Down("migrations did not finish in 10 minutes".into()))?;
    let _ = conn.close().await;
    outcome.map_err(|error| match error {
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => backend.classify(&error),
        MigrateError::VersionMissing(version) => StoreError::Unusable(format!(
            "it was written by a newer Backstop (schema {version}) and is left untouched; \
             run that version or a later one"
        )),
        other => StoreError::Unusable(other.to_string()),
    })
}

fn migrator(postgres: bool) -> Migrator {
    let respell = |migration: &Migration| {
        let mut migration = migration.clone();
        if !postgres {
            let sql = (migration.sql.as_str())
                .replace("BYTEA", "BLOB")
                .replace("BIGSERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT");
            migration.sql = AssertSqlSafe(sql).into_sql_str();
        }
        migration
    };
    let mut migrator = Migrator::with_migrations(MIGRATIONS.iter().map(respell).collect());
    migrator.dangerous_set_table_name("backstop_migrations");
    migrator
}
