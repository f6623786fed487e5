//! A copy takes every table, and commits nothing unless it is alike.

use super::{execute, push, pushed};
use crate::{
    config::store::StoreUrl,
    store::{
        copy::{CopyError, TABLES, copy},
        testing::{Database, open},
    },
};

#[tokio::test]
async fn every_table_is_copied_but_those_of_running_processes() {
    let database = Database::sqlite();
    let tables = sqlx::query_scalar("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'");
    let mut tables: Vec<String> = database.open().await.read(|conn| Box::pin(tables.fetch_all(conn))).await.unwrap();
    tables.retain(|table| !TABLES.contains(&table.as_str()));
    tables.sort();
    assert_eq!(tables, ["backstop_migrations", "leases", "probes"]);
}

#[tokio::test]
async fn a_copy_that_comes_out_different_is_taken_back() {
    let (source, target) = (Database::sqlite(), Database::sqlite());
    push(&source.open().await, "message").await.unwrap();
    let meddle = "CREATE TRIGGER meddle AFTER INSERT ON outbox BEGIN UPDATE outbox SET body = 'massage'; END";
    execute(&target.open().await, meddle).await.unwrap();
    let [from, to] = [&source, &target].map(|database| StoreUrl::try_from(database.url.clone()).unwrap());

    let outcome = copy(&from, &to, drop).await;

    assert!(matches!(outcome, Err(CopyError::Differs("outbox"))), "{outcome:?}");
    assert_eq!(pushed(&open(&target.url).await.unwrap()).await.len(), 0);
}
