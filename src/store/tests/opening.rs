//! A store opens only where it is safe to use, and otherwise says why not.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::{execute, push, pushed};
use crate::store::testing::{Database, PASSWORD, open, until};

const FROM_THE_FUTURE: &str = "
    INSERT INTO backstop_migrations (version, description, success, checksum, execution_time)
    SELECT 9999, 'future', success, checksum, 0 FROM backstop_migrations WHERE version = 1";

async fn refusal(url: &str) -> String {
    open(url).await.err().expect("the store opened").to_string()
}

#[tokio::test]
async fn a_sqlite_file_has_one_user_at_a_time_under_any_name() {
    let dir = tempfile::tempdir().unwrap();
    let (file, link) = (dir.path().join("my #1 störe.db"), dir.path().join("link.db"));
    let url = |path: &std::path::Path| format!("sqlite://{}", path.display());
    let first = open(&url(&file)).await.unwrap();
    push(&first, "kept").await.unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    symlink(&file, &link).unwrap();
    for path in [&file, &link] {
        let refusal = refusal(&url(path)).await;
        assert!(refusal.contains("another Backstop process"), "{refusal}");
    }
    drop(first);
    assert_eq!(pushed(&open(&url(&link)).await.unwrap()).await, ["kept"]);
}

#[tokio::test]
async fn a_newer_sqlite_file_is_refused_and_keeps_every_byte() {
    let database = Database::sqlite();
    execute(&database.open().await, FROM_THE_FUTURE).await.unwrap();
    let file = database.url.trim_start_matches("sqlite://");
    until(async || !std::fs::exists(format!("{file}-wal")).unwrap()).await;
    let before = std::fs::read(file).unwrap();

    let refusal = refusal(&database.url).await;
    assert!(refusal.contains("newer Backstop"), "{refusal}");
    assert!(std::fs::read(file).unwrap() == before);
}

#[tokio::test]
async fn a_newer_postgres_database_is_refused() {
    let database = Database::postgres().await;
    execute(&database.open().await, FROM_THE_FUTURE).await.unwrap();
    let refusal = refusal(&database.url).await;
    assert!(refusal.contains("newer Backstop"), "{refusal}");
}

#[tokio::test]
async fn replicas_can_migrate_an_empty_database_at_once() {
    let database = Database::postgres().await;
    let (one, other) = tokio::join!(database.open(), database.open());
    push(&one, "shared").await.unwrap();
    assert_eq!(pushed(&other).await, ["shared"]);
}

#[tokio::test]
async fn a_mistake_in_the_url_is_named_without_the_password() {
    let database = Database::postgres().await;
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("notes"), "not a database, and long enough to tell").unwrap();
    for (url, cause) in [
        (database.url.replace('@', "x@"), "password authentication failed"),
        (format!("{}x", database.url), "does not exist"),
        (format!("{}?sslmode=require", database.url), "TLS"),
        (format!("sqlite://{}/missing/a.db", dir.path().display()), "a directory that exists"),
        (format!("sqlite://{}/notes", dir.path().display()), "not a database"),
    ] {
        let refusal = refusal(&url).await;
        assert!(refusal.contains(cause) && !refusal.contains(PASSWORD), "{refusal}");
    }
}
