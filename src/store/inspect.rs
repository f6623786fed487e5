//! A look at a store that changes nothing, so that it is safe beside a running gateway.

use std::fs;

use sqlx::Executor;

use super::{
    Connection, StoreError,
    backend::Backend,
    file, schema,
    time::{TIMEOUT, timed_out},
};
use crate::config::store::StoreUrl;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contents {
    /// A gateway would make its file or its tables.
    Nothing,
    NoTransactions,
    Transactions,
}

/// Fails if a gateway could not use it.
pub async fn inspect(url: &StoreUrl) -> Result<Contents, StoreError> {
    if let StoreUrl::Sqlite(path) = url
        && !path.exists()
    {
        let trial = path.with_added_extension("trial");
        let is_writable = file::create(&trial).and_then(|_| fs::remove_file(&trial));
        return is_writable.map(|()| Contents::Nothing).map_err(|error| StoreError::Unusable(error.to_string()));
    }
    let backend = Backend::unclaimed(url)?;
    let mut conn = backend.connect().await?;
    let found = tokio::time::timeout(TIMEOUT, contents(&backend, &mut conn)).await.map_err(|_| timed_out())?;
    conn.close().await;
    found
}

async fn contents(backend: &Backend, conn: &mut Connection) -> Result<Contents, StoreError> {
    let is_present = schema::is_present(backend, conn).await?;
    let mut has_rows = async |sql: &'static str| {
        conn.fetch_all(sql).await.map(|rows| !rows.is_empty()).map_err(|error| backend.classify(&error))
    };
    if backend.shared && has_rows("SELECT 1 WHERE current_setting('transaction_read_only') = 'on'").await? {
        return Err(StoreError::Unusable("it is read-only; name the primary server".into()));
    }
    if is_present {
        let has_transactions = has_rows("SELECT 1 FROM transactions LIMIT 1").await?;
        return Ok(if has_transactions { Contents::Transactions } else { Contents::NoTransactions });
    }
    if backend.shared && !has_rows("SELECT 1 WHERE has_schema_privilege(current_schema(), 'CREATE')").await? {
        return Err(StoreError::Unusable("its user may not create tables; grant CREATE on the schema".into()));
    }
    Ok(Contents::Nothing)
}
