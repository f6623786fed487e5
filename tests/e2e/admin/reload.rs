//! SIGHUP. What changed takes effect, what did not keeps its state, and nothing in flight is dropped.

use std::{cell::Cell, fs};

use futures_util::future::join_all;
use serde_json::json;

use super::{KEY, OTHER_KEY, PROMPT_ALERTS, READ_TOKEN, TOKEN, key_toml, knock};
use crate::support::{
    Account, Anvil, Fault, Gate, Gateway, Launch, NO_HEDGING, Provider, Socket, Stack, Webhook, chain_of, chain_toml,
    eventually, provider_toml, quantity,
    traffic::{READ, read, read_batch, read_until_served_by},
};

fn polled(providers: &[&Provider]) -> String {
    chain_of("poll_interval = \"100ms\"", providers.iter().copied())
}

#[tokio::test]
async fn reloads_under_load_fail_no_call_and_lose_no_event() {
    const ROUNDS: usize = 12;
    let anvil = Anvil::start().await;
    let providers = ["a", "b", "c"].map(|name| Provider::start(name, &anvil));
    let receivers = [Webhook::start(), Webhook::start()];
    // Each round has another provider, other keys and another receiver. Every third shares no provider with the last.
    let config = |round: usize| {
        let chosen: Vec<_> =
            providers.iter().cycle().skip(round).take(if round.is_multiple_of(3) { 2 } else { 1 }).collect();
        let keys = key_toml("steady", KEY, "") + &key_toml("passing", &format!("{OTHER_KEY}-{round}"), "");
        format!("{keys}{}{}", receivers[round % 2].toml(), polled(&chosen))
    };
    let gateway = Gateway::start(&config(0)).await;
    let client = gateway.at(&format!("/{KEY}"));
    let (mut caller, mut listener) = (Socket::open(&client).await, Socket::open(&client).await);
    let heads = listener.heads().await;
    let (running, sent) = (Cell::new(true), Cell::new(0));

    let readers = join_all((0..4).map(async |_| {
        while running.get() {
            read(&client).await;
            read_batch(&client, 3).await;
        }
    }));
    let socket = async {
        while running.get() {
            caller.read().await;
        }
    };
    let sender = async {
        while running.get() {
            let transfer = Account::dev(0).transfer(sent.get());
            assert_eq!(client.send(&transfer).await.result(), json!(transfer.hash));
            anvil.receipt(&transfer).await;
            sent.set(sent.get() + 1);
        }
    };
    let operator = async {
        for round in 1..=ROUNDS {
            let before = sent.get();
            gateway.apply(&config(round)).await;
            read_until_served_by(&gateway.at(&format!("/{OTHER_KEY}-{round}")), providers[round % 3].name()).await;
            assert_eq!(knock(&gateway.at(&format!("/{OTHER_KEY}-{}", round - 1)), &[]).await.status, 401);
            eventually("a send is answered", async || sent.get() > before).await;
        }
        running.set(false);
    };
    tokio::join!(readers, socket, sender, operator);

    assert_eq!(anvil.nonce(Account::dev(0).address(), "latest").await, sent.get());
    for block in 1..=anvil.head().await {
        assert_eq!(quantity(&listener.event(&heads).await["number"]), block);
    }
}

#[tokio::test]
async fn a_call_in_flight_is_answered_by_a_provider_that_has_been_removed() {
    let patient = |provider: &Provider| chain_toml(NO_HEDGING, &[provider.toml("timeout = \"30s\"")]);
    let anvil = Anvil::start().await;
    let [old, new] = ["old", "new"].map(|name| Provider::start(name, &anvil));
    let (gateway, gate) = (Gateway::start(&patient(&old)).await, Gate::default());
    old.inject(Fault::HoldReply(gate.clone()).on(READ));
    let (served, ()) = tokio::join!(read(&gateway), async {
        old.wait_for(READ, 1).await;
        gateway.apply(&patient(&new)).await;
        assert_eq!(read(&gateway).await, "new");
        gate.open();
    });
    assert_eq!(served, "old");
}

#[tokio::test]
async fn what_did_not_change_keeps_its_pause_its_drain_and_its_spent_allowance() {
    let keys = key_toml("small", KEY, "rate = \"1/h\"") + &key_toml("big", OTHER_KEY, "");
    let Stack { gateway, primary, standby, anvil } = &Stack::start_with(&keys, "", "").await;
    let (small, big) = (gateway.at(&format!("/{KEY}")), gateway.at(&format!("/{OTHER_KEY}")));
    primary.inject(Fault::throttle(Some(300)).on(READ).times(1));
    assert_eq!(read(&small).await, "standby");
    gateway.cli(&["drain", "standby", "--force"]).await.succeeded();

    let added = Provider::start("added", anvil);
    gateway.apply(&(keys + &polled(&[primary, standby, &added]))).await;
    assert_eq!(read(&big).await, "added");
    assert_eq!(gateway.provider("primary").await["state"], "throttled");
    assert_eq!(gateway.provider("standby").await["state"], "drained");
    assert_eq!(knock(&small, &[]).await.status, 429);
}

#[tokio::test]
async fn a_bad_file_is_reported_and_the_old_config_stays() {
    let Stack { gateway, standby, .. } = &Stack::start("").await;
    let mut socket = Socket::open(gateway).await;
    let good = polled(&[standby]);
    let cases = [
        ("[[chains]".to_owned(), "line 1"),
        (String::new(), "[[chains]]"),
        (format!("{good}timeuot = \"1s\""), "timeuot"),
        (key_toml("worker", "${file:absent}", "") + &good, "absent"),
        // Valid as text, so it fails only once its parts are being built.
        (format!("{}{good}ca_file = \"absent.pem\"", key_toml("worker", KEY, "")), "absent.pem"),
    ];
    for (toml, cause) in cases {
        let logged = gateway.logs().len();
        gateway.hang_up(Some(&toml), "refused").await;
        eventually("the cause is logged", async || gateway.logs()[logged..].contains(cause)).await;
        assert_eq!(read(gateway).await, "primary");
        socket.read().await;
    }
    gateway.apply(&good).await;
    assert_eq!(read(gateway).await, "standby");
}

#[tokio::test]
async fn a_providers_key_rotates_through_a_file() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("primary", &anvil);
    let entry = provider_toml("primary", &format!("{}/v2/${{file:key}}", provider.url()), "");
    let gateway = Launch::config(&chain_toml("", &[entry])).file("key", format!("{KEY}\n")).serve().await;
    read(&gateway).await;
    provider.inject(Fault::bad_key().when(|call| !call.http.uri.path().ends_with(OTHER_KEY)));
    eventually("the old key is refused", async || {
        knock(&gateway, &[]).await;
        gateway.provider("primary").await["state"] == "unauthorized"
    })
    .await;

    fs::write(gateway.dir().join("key"), format!("{OTHER_KEY}\r\n")).unwrap();
    gateway.hang_up(None, "applied").await;
    assert_eq!(read(&gateway).await, "primary", "the old key's pause does not outlive it");
    assert!(!gateway.logs().contains(KEY) && !gateway.logs().contains(OTHER_KEY));
}

#[tokio::test]
async fn a_clients_key_rotates_through_a_file_and_only_then_loses_its_sockets() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("primary", &anvil);
    let config = key_toml("worker", "${file:key}", "") + &polled(&[&provider]);
    let gateway = Launch::config(&config).file("key", KEY).serve().await;
    let (old, new) = (gateway.at(&format!("/{KEY}")), gateway.at(&format!("/{OTHER_KEY}")));
    let mut old_socket = Socket::open(&old).await;
    assert_eq!(knock(&new, &[]).await.status, 401);

    fs::write(gateway.dir().join("key"), format!("{KEY}\r\n{OTHER_KEY}\r\n")).unwrap();
    gateway.hang_up(None, "applied").await;
    let mut new_socket = Socket::open(&new).await;
    old_socket.read().await;

    fs::write(gateway.dir().join("key"), OTHER_KEY).unwrap();
    gateway.hang_up(None, "applied").await;
    assert_eq!(knock(&old, &[]).await.status, 401);
    assert_eq!(old_socket.closed().await.0, 1008);
    new_socket.read().await;
}

#[tokio::test]
async fn a_new_admin_token_locks_the_old_one_out() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("primary", &anvil);
    let config = |token| format!("[access]\nadmin_token = \"{token}\"\n{}", polled(&[&provider]));
    let gateway = Gateway::start(&config(TOKEN)).await;
    let status =
        async |token| gateway.admin.get_with(&[("authorization", &format!("Bearer {token}"))], "/alerts").await.status;
    gateway.reload(&config(READ_TOKEN)).await;
    eventually("the new token works", async || status(READ_TOKEN).await == 200).await;
    assert_eq!(status(TOKEN).await, 401);
}

#[tokio::test]
async fn alerts_go_to_the_new_receiver_alone() {
    let (old, new) = (Webhook::start(), Webhook::start());
    let Stack { gateway, primary, standby, .. } =
        &Stack::start_with(&format!("{PROMPT_ALERTS}\n{}", old.toml()), "", "").await;
    gateway.apply(&format!("{PROMPT_ALERTS}\n{}{}", new.toml(), polled(&[primary, standby]))).await;
    primary.refuse().await;
    eventually("the new receiver is told", async || {
        read(gateway).await;
        !new.alerts("provider_down", "firing").is_empty()
    })
    .await;
    assert!(old.attempts().is_empty());
}
