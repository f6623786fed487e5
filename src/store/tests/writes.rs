//! A write is committed whole or not at all, and its caller is told which, or that it is in doubt.

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use tokio::sync::oneshot;

use super::{execute, push, pushed};
use crate::store::{
    Connection, Store, StoreError, outbox,
    pool::QUEUE,
    testing::{Database, on_both, until},
};

/// Starts a write that stalls until the returned sender is dropped.
async fn stall(store: &Store) -> (oneshot::Sender<()>, tokio::task::JoinHandle<Result<(), StoreError>>) {
    let (release, released) = oneshot::channel();
    let (begin, begun) = oneshot::channel();
    let store = store.clone();
    let write = tokio::spawn(async move {
        let stalled = store.write(|conn| {
            Box::pin(async move {
                outbox::push(conn, "test", "stalled").await?;
                begin.send(()).unwrap();
                let _ = released.await;
                Ok(())
            })
        });
        stalled.await
    });
    begun.await.unwrap();
    (release, write)
}

#[tokio::test]
async fn a_failed_write_is_undone_and_its_neighbours_are_kept() {
    on_both(|store| async move {
        let writes = (0..30).map(|n| {
            store.write(move |conn| {
                Box::pin(async move {
                    outbox::push(conn, "test", &n.to_string()).await?;
                    match n % 3 {
                        0 => Ok(n),
                        1 => sqlx::query("SELECT * FROM missing").execute(conn).await.map(|_| n),
                        _ => panic!("a bug in one caller"),
                    }
                })
            })
        });
        for (n, outcome) in join_all(writes).await.into_iter().enumerate() {
            match n % 3 {
                0 => assert_eq!(outcome, Ok(n)),
                _ => assert!(matches!(outcome, Err(StoreError::Statement(_))), "{outcome:?}"),
            }
        }
        let mut kept: Vec<usize> = pushed(&store).await.iter().map(|n| n.parse().unwrap()).collect();
        kept.sort_unstable();
        assert_eq!(kept, [0, 3, 6, 9, 12, 15, 18, 21, 24, 27]);
        assert!(store.is_up());
    })
    .await;
}

#[tokio::test]
async fn sqlite_syncs_every_commit_to_a_write_ahead_log() {
    let database = Database::sqlite();
    let query = sqlx::query_as("SELECT * FROM pragma_journal_mode, pragma_synchronous");
    let settings = database.open().await.write(|conn| Box::pin(query.fetch_one(conn))).await;
    assert_eq!(settings, Ok(("wal".to_owned(), 2_i64)));
}

#[tokio::test]
async fn postgres_keeps_no_plan_for_a_table_that_may_have_grown() {
    fn generic_plans(conn: &mut Connection) -> BoxFuture<'_, sqlx::Result<i64>> {
        Box::pin(async move {
            // By default the server considers a lasting plan at a statement's sixth run.
            for _ in 0..20 {
                outbox::is_empty(conn, "test").await?;
            }
            let count =
                "SELECT generic_plans FROM pg_prepared_statements WHERE statement LIKE 'SELECT id FROM outbox%'";
            sqlx::query_scalar(count).fetch_one(conn).await
        })
    }
    let database = Database::postgres().await;
    let store = database.open().await;
    assert_eq!([store.write(generic_plans).await, store.read(generic_plans).await], [Ok(0), Ok(0)]);
}

#[tokio::test]
async fn writes_that_wait_together_share_a_commit() {
    let database = Database::sqlite();
    let store = database.open().await;
    let log = format!("{}-wal", database.url.trim_start_matches("sqlite://"));
    let outcomes = join_all((0..500).map(|_| push(&store, "one of many"))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    // Each commit appends at least one page to the log.
    let pages = std::fs::metadata(log).unwrap().len() / 4096;
    assert!(pages < 100, "{pages} pages");
}

#[tokio::test]
async fn a_write_given_up_while_queued_never_runs() {
    let database = Database::sqlite();
    let store = database.open().await;
    let (release, stalled) = stall(&store).await;
    assert_eq!(push(&store, "given up").now_or_never(), None);
    drop(release);
    stalled.await.unwrap().unwrap();
    push(&store, "later").await.unwrap();
    assert_eq!(pushed(&store).await, ["stalled", "later"]);
}

#[tokio::test]
async fn a_write_that_times_out_before_its_commit_is_never_committed() {
    let database = Database::sqlite();
    let store = database.open().await;
    let (release, stalled) = stall(&store).await;
    assert!(!push(&store, "queued").await.unwrap_err().perhaps_committed());
    assert!(!stalled.await.unwrap().unwrap_err().perhaps_committed());
    drop(release);
    until(async || push(&store, "later").await.is_ok()).await;
    assert_eq!(pushed(&store).await, ["later"]);
}

#[tokio::test]
async fn a_full_queue_refuses_at_once() {
    let database = Database::sqlite();
    let store = database.open().await;
    let _stalled = stall(&store).await;
    let refusal = (0..=QUEUE).find_map(|_| push(&store, "queued").now_or_never());
    assert_eq!(refusal, Some(Err(StoreError::Overloaded(QUEUE))));
}

#[tokio::test]
async fn a_connection_lost_in_the_commit_leaves_the_write_in_doubt() {
    let database = Database::postgres().await;
    let store = database.open().await;
    let die_in_commit = "
        CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); PERFORM pg_sleep(1); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER die AFTER INSERT ON outbox INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION die()";
    execute(&store, die_in_commit).await.unwrap();
    assert!(push(&store, "in doubt").await.unwrap_err().perhaps_committed());

    let die_before = execute(&store, "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(1)");
    assert!(!die_before.await.unwrap_err().perhaps_committed());
    assert_eq!(store.set_chain_id("still", 1).await, Ok(()));
}

#[tokio::test]
async fn a_write_that_postgres_aborted_is_not_reported_as_committed() {
    let database = Database::postgres().await;
    let store = database.open().await;
    let careless = store.write(|conn| {
        Box::pin(async move {
            outbox::push(conn, "test", "lost").await?;
            let _ = sqlx::query("SELECT * FROM missing").execute(conn).await;
            Ok(())
        })
    });
    assert!(careless.await.is_err());
}

#[tokio::test]
async fn a_write_goes_on_while_the_callers_thread_is_busy() {
    on_both(|store| async move {
        let (tell, told) = std::sync::mpsc::channel();
        let mut write = Box::pin(store.write(|conn| {
            Box::pin(async move {
                outbox::push(conn, "test", "stored").await?;
                tell.send(()).unwrap();
                Ok(())
            })
        }));

        let early = (&mut write).now_or_never();

        told.recv_timeout(std::time::Duration::from_secs(60)).expect("the statements run without this thread");
        if early.is_none() {
            write.await.unwrap();
        }
        assert_eq!(pushed(&store).await, ["stored"]);
    })
    .await;
}
