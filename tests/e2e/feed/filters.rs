//! Filters live in the store, not in a provider or a process.

use futures_util::future::join_all;
use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};

use super::{FAST, listener::Poller};
use crate::{
    operations::{postgres, store_toml},
    support::{Anvil, Emitter, Gateway, Provider, Stack, chain_toml, eventually},
};

#[tokio::test]
async fn filters_survive_a_crash_and_report_the_reorg_that_happened_meanwhile() {
    let Stack { anvil, primary, standby, gateway } = &Stack::start(FAST).await;
    let emitter = Emitter::deploy(anvil).await;
    let mut poller = Poller::start(gateway).await;
    for value in 0..3 {
        emitter.emit(anvil, value).await;
    }
    poller.agree(gateway, anvil).await;

    gateway.kill().await;
    anvil.reorg(2).await;
    emitter.emit(anvil, 3).await;
    anvil.mine(30).await;
    emitter.emit(anvil, 4).await;
    gateway.restart().await;

    poller.agree(gateway, anvil).await;
    assert_eq!((poller.ledger.removed, poller.ledger.logs.len()), (2, 3));
    assert!([primary, standby].iter().flat_map(|provider| provider.log()).all(|call| !call.method.contains("Filter")));
}

#[tokio::test]
async fn a_reorg_just_after_a_filter_is_made_does_not_lose_it() {
    let Stack { anvil, gateway, .. } = &Stack::start(FAST).await;
    let emitter = Emitter::deploy(anvil).await;
    for value in 0..5 {
        emitter.emit(anvil, value).await;
    }
    let filter = gateway.call("eth_newBlockFilter", json!([])).await;
    anvil.reorg(4).await;
    let changes = eventually("the new fork is reported", async || {
        Some(gateway.call("eth_getFilterChanges", json!([filter])).await).filter(|changes| *changes != json!([]))
    });
    assert_eq!(changes.await[0], anvil.block(3).await["hash"]);
}

#[tokio::test]
async fn a_poll_has_the_logs_of_any_receipt_that_was_shown_and_only_one_poll_gets_them() {
    let Stack { anvil, gateway, .. } = &Stack::start("poll_interval = \"1h\"").await;
    let emitter = Emitter::deploy(anvil).await;
    let filter = gateway.call("eth_newFilter", json!([{"address": emitter.address}])).await;
    let hash = emitter.emit(anvil, 1).await["transactionHash"].take();
    let receipt = gateway.call("eth_getTransactionReceipt", json!([hash])).await;

    let mut polls = join_all((0..10).map(|_| gateway.call("eth_getFilterChanges", json!([filter])))).await;
    polls.retain(|changes| *changes != json!([]));
    assert_eq!(polls, [receipt["logs"].clone()]);
}

#[tokio::test]
async fn an_unused_filter_expires_and_frees_its_place_while_a_polled_one_stays() {
    let Stack { gateway, .. } = &Stack::start("feed.filter_timeout = \"4s\"\nfeed.max_filters = 2").await;
    let polled = gateway.call("eth_newBlockFilter", json!([])).await;
    let unused = gateway.call("eth_newFilter", json!([{}])).await;
    let refusal = gateway.ask("eth_newBlockFilter", json!([])).await.error();
    assert_eq!((&refusal["code"], &refusal["data"]["reason"]), (&json!(-32005), &json!("feed.max_filters")));

    eventually("a place is free", async || {
        gateway.call("eth_getFilterChanges", json!([polled])).await;
        gateway.ask("eth_newBlockFilter", json!([])).await.json()["result"].is_string()
    })
    .await;
    let error = gateway.ask("eth_getFilterChanges", json!([unused])).await.error();
    assert_eq!(error, json!({"code": -32000, "message": "filter not found"}));
    let shouted = format!("0x{}", polled.as_str().unwrap()[2..].to_uppercase());
    assert_eq!(gateway.call("eth_uninstallFilter", json!([shouted])).await, true);
}

#[tokio::test]
async fn a_filter_moves_between_replicas_even_through_a_reorg() {
    let (anvil, postgres) = tokio::join!(Anvil::start(), postgres());
    let provider = Provider::start("node", &anvil);
    let config = store_toml(&postgres) + &chain_toml(FAST, &[provider.toml("")]);
    let (first, second) = (Gateway::start(&config).await, Gateway::start(&config).await);
    let emitter = Emitter::deploy(&anvil).await;
    let mut poller = Poller::start(&first).await;
    for (value, replica) in (0..4).zip([&second, &first].into_iter().cycle()) {
        emitter.emit(&anvil, value).await;
        poller.agree(replica, &anvil).await;
    }
    first.kill().await;
    anvil.reorg(3).await;
    emitter.emit(&anvil, 4).await;
    poller.agree(&second, &anvil).await;
    assert_eq!((poller.ledger.removed, poller.ledger.logs.len()), (3, 2));
}

#[tokio::test]
async fn a_poll_whose_commit_fails_is_not_repeated() {
    let postgres = postgres().await;
    let Stack { anvil, gateway, .. } = &Stack::start_with(&store_toml(&postgres), FAST, "").await;
    let emitter = Emitter::deploy(anvil).await;
    let filter = json!([gateway.call("eth_newFilter", json!([{}])).await]);
    let mut database = PgConnection::connect(&postgres.url("postgres")).await.unwrap();
    let fail_commits = "
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''disk full''; END';
        CREATE CONSTRAINT TRIGGER fail AFTER UPDATE ON filters INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail()";
    database.execute(fail_commits).await.unwrap();

    let first = emitter.emit(anvil, 1).await;
    gateway.head().await;
    let changes = async || {
        let reply = gateway.ask("eth_getFilterChanges", filter.clone()).await;
        (reply.status != 503).then(|| reply.result()).filter(|changes| *changes != json!([]))
    };
    assert_eq!(eventually("the first log comes", changes).await, first["logs"]);
    assert_eq!(gateway.ask("eth_getFilterChanges", filter.clone()).await.status, 503);

    database.execute("DROP TRIGGER fail ON filters").await.unwrap();
    let second = emitter.emit(anvil, 2).await;
    assert_eq!(eventually("the second log comes", changes).await, second["logs"]);
}
