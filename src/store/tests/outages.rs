//! A store that fails says so at once, and recovers by itself.

use futures_util::FutureExt;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

use super::{push, pushed};
use crate::store::{
    StoreError, outbox,
    testing::{Database, Postgres, open, until},
};

#[tokio::test]
async fn a_store_that_is_down_at_start_or_later_recovers_by_itself() {
    let mut server = Postgres::start();
    server.stop();
    let store = open(&server.url("postgres")).await.unwrap();
    for body in ["first", "second"] {
        until(async || !store.is_up()).await;
        let refusal = push(&store, "refused").now_or_never();
        assert!(matches!(refusal, Some(Err(StoreError::Down(_)))), "{refusal:?}");
        server.resume();
        until(async || store.is_up()).await;
        push(&store, body).await.unwrap();
        assert_eq!(pushed(&store).await.last().unwrap(), body);
        server.stop();
    }

    // A restart between two calls costs neither of them.
    server.resume();
    assert_eq!(pushed(&store).await, ["first", "second"]);
}

#[tokio::test]
async fn connections_that_go_silent_for_good_are_replaced() {
    let database = Database::postgres().await;
    let mut url = url::Url::parse(&database.url).unwrap();
    let server = url.socket_addrs(|| None).unwrap()[0];
    let relay = TcpListener::bind((server.ip(), 0)).await.unwrap();
    url.set_port(Some(relay.local_addr().unwrap().port())).unwrap();
    let (cut, is_cut) = watch::channel(false);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = relay.accept().await {
            let mut is_cut = is_cut.clone();
            tokio::spawn(async move {
                let mut server = TcpStream::connect(server).await.unwrap();
                tokio::select! {
                    biased;
                    _ = is_cut.wait_for(|cut| *cut).map(drop) => std::future::pending().await,
                    _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
                }
            });
        }
    });
    let store = open(url.as_str()).await.unwrap();
    for _ in 0..8 {
        push(&store, "before").await.unwrap();
    }

    cut.send_replace(true);
    assert!(!push(&store, "lost").await.unwrap_err().perhaps_committed());
    until(async || !store.is_up()).await;
    assert!(matches!(store.chain_id("any").now_or_never(), Some(Err(_))));

    cut.send_replace(false);
    until(async || store.is_up()).await;
    for _ in 0..8 {
        push(&store, "after").await.unwrap();
    }
    assert_eq!(pushed(&store).await, [["before"; 8], ["after"; 8]].concat());
}

#[tokio::test]
async fn a_full_store_is_down_but_still_answers_reads() {
    let database = Database::sqlite();
    let store = database.open().await;
    push(&store, "kept").await.unwrap();
    // SQLite raises the cap to the present size, and reports the same error as for a full disk.
    super::execute(&store, "PRAGMA max_page_count = 1").await.unwrap();
    let large = store.write(|conn| Box::pin(async { outbox::push(conn, "test", &"x".repeat(100_000)).await }));
    assert!(large.await.unwrap_err().to_string().contains("full"));
    until(async || !store.is_up()).await;
    assert_eq!(pushed(&store).await, ["kept"]);
}
