//! Leases, chain ids, usage and the outbox.

use std::time::Duration;

use futures_util::future::join_all;

use super::{execute, push, pushed};
use crate::store::{
    outbox,
    testing::{Database, on_both, until},
};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_lease_has_one_holder_until_it_expires() {
    let database = Database::postgres().await;
    let replicas = [database.open().await, database.open().await];
    let taken = join_all(replicas.iter().map(|store| store.lease("job", HOUR))).await;
    let (holder, other) = match taken[..] {
        [Ok(true), Ok(false)] => (&replicas[0], &replicas[1]),
        [Ok(false), Ok(true)] => (&replicas[1], &replicas[0]),
        _ => panic!("{taken:?}"),
    };
    assert_eq!(other.lease("another job", HOUR).await, Ok(true));
    assert_eq!(holder.lease("job", Duration::from_millis(50)).await, Ok(true));
    until(async || other.lease("job", HOUR).await.unwrap()).await;
    assert_eq!(holder.lease("job", HOUR).await, Ok(false));
}

#[tokio::test]
async fn on_sqlite_a_restart_has_the_lease_at_once() {
    let database = Database::sqlite();
    assert_eq!(database.open().await.lease("job", HOUR).await, Ok(true));
    assert_eq!(database.open().await.lease("job", HOUR).await, Ok(true));
}

#[tokio::test]
async fn a_chain_that_any_replica_watches_is_not_unleased() {
    let database = Database::postgres().await;
    let (store, other) = (database.open().await, database.open().await);
    let counts = "INSERT INTO transaction_counts VALUES ('', 'busy', 3), ('a', 'busy', 3), ('', 'done', 0)";
    execute(&store, counts).await.unwrap();
    other.lease("watcher:busy", HOUR).await.unwrap();
    assert_eq!(store.unleased_chains().await, Ok(vec![]));
    other.lease("watcher:busy", Duration::ZERO).await.unwrap();
    assert_eq!(store.unleased_chains().await, Ok(vec![("busy".into(), 3)]));
}

#[tokio::test]
async fn chain_ids_and_usage_are_kept() {
    on_both(|store| async move {
        assert_eq!(store.chain_id("main").await, Ok(None));
        for id in [1, u64::MAX] {
            store.set_chain_id("main", id).await.unwrap();
            assert_eq!(store.chain_id("main").await, Ok(Some(id)));
        }
        let used = |period: &str, units| {
            [(crate::store::BudgetKey { chain: "main".into(), name: "alchemy".into(), period: period.into() }, units)]
                .into()
        };
        join_all((0..20).map(|_| store.add_usage(used("2026-01", 5)))).await;
        assert_eq!(store.add_usage(used("2026-01", 0)).await, Ok(used("2026-01", 100)));
        assert_eq!(store.add_usage(used("2026-02", 7)).await, Ok(used("2026-02", 7)));
    })
    .await;
}

#[tokio::test]
async fn a_message_leaves_the_outbox_when_removed_or_too_old() {
    on_both(|store| async move {
        for body in ["delivered", "old", "waiting"] {
            push(&store, body).await.unwrap();
        }
        assert_eq!(outbox::peek(&store, "other", 9).await, Ok(vec![]));
        let first = outbox::peek(&store, "test", 1).await.unwrap();
        outbox::remove(&store, vec![first[0].id]).await.unwrap();
        execute(&store, "UPDATE outbox SET queued_at = 0 WHERE body = 'old'").await.unwrap();
        assert_eq!(outbox::expire(&store, HOUR).await, Ok(1));
        assert_eq!(pushed(&store).await, ["waiting"]);
    })
    .await;
}
