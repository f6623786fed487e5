//! Each provider call is charged to the client that caused it, and no client can stop another's payment.

use std::time::Duration;

use super::*;

async fn lone(anvil: &Anvil, clients: &str, chain: &str, settings: &str) -> (Gateway, Provider) {
    let provider = Provider::start("only", anvil);
    let config = [clients, &chain_toml(chain, &[provider.toml(settings)])].concat();
    (started(Launch::config(&config)).await, provider)
}

#[tokio::test]
async fn pieces_and_second_opinions_are_charged_to_their_client_and_shown() {
    let (anvil, emitter) = chain_with_final_logs(0).await;
    let [a, b] = ["a", "b"].map(|name| Provider::start(name, &anvil));
    let clients = client_toml("indexer", "budget = { units = 2000, period = 'day' }") + &client_toml("dapp", "");
    let gateway =
        started(Launch::config(&(clients + &chain_toml(RARE_POLLS, &[a.toml("max_log_range = 2"), b.toml("")])))).await;

    as_client(&gateway, "indexer").call(LOGS, query(emitter, 2, 21)).await;
    as_client(&gateway, "dapp").call("eth_getTransactionReceipt", json!([Emitter::topic()])).await;

    assert_eq!(
        billed(&gateway, "clients", "indexer").await,
        json!({"name": "indexer", "calls": 12, "units": 640, "units_saved": 0})
    );
    assert_eq!(billed(&gateway, "clients", "dapp").await["calls"], 2);
    assert_eq!(billed(&gateway, "methods", LOGS).await["units"], 600);
    assert_eq!(gateway.metric("backstop_client_units_total", &[("client", "indexer"), ("chain", "dev")]).await, 640.0);
    assert_eq!(gateway.metric("backstop_budget_used_ratio", &[("client", "indexer")]).await, 0.32);
    eventually("the bill has every call", async || {
        bill(&gateway).await["total"]["calls"] == a.log().len() + b.log().len()
    })
    .await;
    let status = gateway.cli(&["status"]).await.succeeded();
    assert!(status.lines().any(|line| line.split_whitespace().eq(["client", "indexer", "12", "640", "0"])), "{status}");
    assert!(status.contains("budget of client indexer: 640 of 2000 units"), "{status}");
}

#[tokio::test]
async fn a_client_that_has_spent_its_budget_is_told_so_and_costs_the_others_nothing() {
    let ((anvil, emitter), webhook) = (chain_with_final_logs(0).await, Webhook::start());
    let clients =
        [webhook.toml(), client_toml("indexer", "budget = { calls = 10, period = 'day' }"), client_toml("dapp", "")];
    let (gateway, provider) = lone(&anvil, &clients.concat(), RARE_POLLS, "max_log_range = 1").await;
    let (indexer, dapp) = (as_client(&gateway, "indexer"), as_client(&gateway, "dapp"));
    provider.inject(Fault::Delay(Duration::from_millis(20)).on(LOGS));

    let (refused, answered) =
        tokio::join!(biased; indexer.ask(LOGS, query(emitter, 2, 21)), dapp.ask(LOGS, query(emitter, 2, 21)));

    assert_eq!((&refused.error()["code"], &refused.error()["data"]["reason"]), (&json!(-32005), &json!("budget")));
    assert_eq!(answered.result(), anvil.call(LOGS, query(emitter, 2, 21)).await);
    // Ten pieces, and a look at their last block before and after.
    assert_eq!(billed(&gateway, "clients", "indexer").await["calls"], 9);
    assert_eq!(webhook.wait_for_alert("budget_low", "firing").await["client"], "indexer");

    let payments = [0, 1].map(|nonce| Account::dev(0).transfer(nonce));
    assert_eq!(indexer.send(&payments[0]).await.result(), json!(payments[0].hash), "its own reserve pays for that");
    assert_eq!(indexer.send(&payments[1]).await.error()["data"]["reason"], "outcome_unknown");
}

#[tokio::test]
async fn an_indexer_that_has_spent_a_providers_budget_cannot_stop_a_payment() {
    let (anvil, emitter) = chain_with_final_logs(0).await;
    let clients = client_toml("indexer", "") + &client_toml("payments", "uses_reserve = true");
    let settings = "max_log_range = 1\nbudget = { units = 5000, period = 'month' }\nreserve = 0.4";
    let (gateway, provider) = lone(&anvil, &clients, "transactions.confirmations = 1", settings).await;
    let (indexer, payments) = (as_client(&gateway, "indexer"), as_client(&gateway, "payments"));
    assert_eq!(indexer.ask(LOGS, query(emitter, 1, 78)).await.status, 503);
    while try_read(&indexer).await.status == 200 {}
    while indexer.ask("eth_blockNumber", json!([])).await.status == 200 {}
    assert_eq!(gateway.provider("only").await["on_reserve"], true);
    assert_eq!(
        (gateway.admin.get("/readyz").await.status, gateway.admin.get("/readyz?for=reads").await.status),
        (200, 503)
    );
    let reads = provider.count(READ);

    let payment = Account::dev(0).transfer(payments.nonce(Account::dev(0).address(), "pending").await);
    assert_eq!(payments.send(&payment).await.result(), json!(payment.hash));

    gateway.wait_for_status(&payment, "confirmed").await;
    assert_eq!((try_read(&indexer).await.status, provider.count(READ)), (503, reads));
}

#[tokio::test]
async fn a_flood_of_reads_leaves_room_in_a_rate_limit_for_a_send() {
    let anvil = Anvil::start().await;
    let (gateway, provider) = lone(&anvil, "", "", "prices = 'alchemy'\nrate_limit = { units = 500 }").await;
    let flood = futures_util::future::join_all((0..40).map(async |_| {
        loop {
            try_read(&gateway).await;
        }
    }));
    let payment = Account::dev(0).transfer(0);
    let send = async {
        provider.wait_for(READ, 20).await;
        gateway.send(&payment).await
    };

    tokio::select! {
        response = send => assert_eq!(response.result(), json!(payment.hash)),
        _ = flood => {}
    }
}

#[tokio::test]
async fn a_key_has_its_own_order_of_providers_and_a_send_can_fall_back_on_the_rest() {
    let clients = client_toml("indexer", "providers = ['standby']") + &client_toml("payments", "");
    let Stack { gateway, primary, standby, .. } = &Stack::start_with(&clients, NO_HEDGING, "").await;
    let (indexer, payments) = (as_client(gateway, "indexer"), as_client(gateway, "payments"));
    assert_eq!([read(&indexer).await, read(&payments).await], ["standby", "primary"]);
    assert_eq!(indexer.send(&Account::dev(0).transfer(0)).await.provider(), Some("standby"));

    standby.refuse().await;

    assert_eq!((try_read(&indexer).await.status, primary.count(READ)), (503, 1));
    assert_eq!(indexer.send(&Account::dev(0).transfer(1)).await.provider(), Some("primary"));
}

#[tokio::test]
async fn a_key_reaches_only_its_chains_and_a_reload_closes_its_sockets_to_others() {
    let anvil = Anvil::start().await;
    let node = Provider::start("node", &anvil);
    let config = |chains: &str| {
        let chain = chain_of("", [&node]);
        [client_toml("dapp", &format!("chains = {chains}")), chain.replace("dev", "other"), chain].concat()
    };
    let gateway = started(Launch::config(&config("['dev']"))).await;
    let at = |chain: &str| gateway.at(&format!("/{chain}/{}", key_of("dapp")));

    let refusal = try_read(&at("other")).await;
    assert_eq!((refusal.status, &refusal.error()["data"]["reason"]), (403, &json!("chain")));
    let mut socket = Socket::open(&at("dev")).await;
    socket.read().await;
    gateway.apply(&config("['other']")).await;

    assert_eq!((socket.closed().await.0, read(&at("other")).await.as_str()), (1008, "node"));
}

#[tokio::test]
async fn a_key_that_could_never_be_served_is_refused_at_the_start() {
    let providers = [provider_toml("a", "http://127.0.0.1:1", ""), provider_toml("b", "http://127.0.0.1:2", "")];
    for (key, chain, cause) in [
        ("chains = ['base']", "", r#"keys[0].chains: no chain is named "base"; there are dev"#),
        ("providers = ['c']", "", r#"no provider or account named "c""#),
        ("providers = []", "", "none of them serves reads on dev"),
        ("providers = ['a']", "agreement.providers = 2", "too few for the chain's agreement"),
        ("reserve = 1.0", "", "keys[0].reserve: write a share"),
    ] {
        let refusal = Launch::config(&(client_toml("k", key) + &chain_toml(chain, &providers))).refusal().await;
        assert!(refusal.contains(cause), "{refusal}");
    }
}
