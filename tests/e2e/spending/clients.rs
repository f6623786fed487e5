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
async fn a_spent_client_gets_nothing_at_anothers_cost() {
    let anvil = Anvil::start().await;
    let clients = client_toml("indexer", "budget = { calls = 10, period = 'day' }") + &client_toml("payments", "");
    let (gateway, provider) = lone(&anvil, &clients, "transactions.confirmations = 1", "").await;
    let (indexer, payment) = (as_client(&gateway, "indexer"), Account::dev(0).transfer(0));
    as_client(&gateway, "payments").send(&payment).await.result();
    gateway.wait_for_status(&payment, "confirmed").await;
    read_many(&indexer, 1, 9).await;
    provider.clear_log();

    for (method, params) in [("eth_getTransactionReceipt", json!([payment.hash])), ("eth_newBlockFilter", json!([]))] {
        assert_eq!(indexer.ask(method, params).await.error()["data"]["reason"], "budget");
    }

    assert_eq!(
        (billed(&gateway, "clients", "indexer").await["calls"].clone(), provider.count("eth_getTransactionReceipt")),
        (json!(9), 0)
    );
}

#[tokio::test]
async fn following_a_stuck_transaction_leaves_room_for_the_next_send() {
    let anvil = Anvil::start().await;
    let (gateway, provider) =
        lone(&anvil, "", "poll_interval = '10ms'", "budget = { calls = 60, period = 'day' }\nreserve = 0.5").await;
    gateway.send(&Account::dev(1).transfer(5)).await.result();
    eventually("the watcher has spent its part", async || provider.log().len() >= 45).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(try_read(&gateway).await.text.contains("only is out_of_quota"));
    assert!(gateway.cli(&["status"]).await.stdout.contains("(on_reserve)"));
    let payment = Account::dev(0).transfer(0);

    assert_eq!(gateway.send(&payment).await.result(), json!(payment.hash));

    assert_eq!(anvil.receipt(&payment).await["status"], "0x1");
}

#[tokio::test]
async fn a_provider_that_the_watcher_can_no_longer_pay_does_not_hold_up_finality() {
    let settings = "budget = { calls = 20, period = 'day' }\nreserve = 0.2";
    let Stack { gateway, .. } = &Stack::with_primary("transactions.confirmations = 1", settings).await;
    read_until_served_by(gateway, "standby").await;

    for nonce in 0..3 {
        let payment = Account::dev(0).transfer(nonce);
        gateway.send(&payment).await.result();
        gateway.wait_for_status(&payment, "confirmed").await;
    }
}

#[tokio::test]
async fn a_key_reads_its_own_receipt_although_its_provider_has_no_index() {
    let clients = client_toml("payments", "providers = ['standby']");
    let Stack { gateway, standby, anvil, .. } = &Stack::start_with(&clients, NO_HEDGING, "").await;
    let (worker, payment, receipt) =
        (as_client(gateway, "payments"), Account::dev(0).transfer(0), "eth_getTransactionReceipt");
    [receipt, "eth_getBlockReceipts"]
        .into_iter()
        .for_each(|method| standby.inject(Fault::Result(Value::Null).on(method)));
    worker.send(&payment).await.result();

    gateway.wait_for_status(&payment, "included").await;

    assert_eq!(worker.call(receipt, json!([payment.hash])).await, anvil.receipt(&payment).await);
}

#[tokio::test]
async fn sends_past_a_rate_limit_go_out_in_order_and_the_last_are_told_why_not() {
    let anvil = Anvil::start().await;
    let (gateway, provider) =
        lone(&anvil, "", RARE_POLLS, "units = { eth_sendRawTransaction = 300 }\nrate_limit = { units = 500 }").await;
    let payments: Vec<_> = (0..8).map(|nonce| Account::dev(0).transfer(nonce)).collect();
    let send = async |(place, payment)| {
        // Each is stored before the next one comes.
        for earlier in &payments[..place] {
            eventually("it is stored", async || {
                gateway.admin.get(&format!("/transactions/{}", earlier.hash)).await.status == 200
            })
            .await;
        }
        gateway.send(payment).await
    };

    let replies = futures_util::future::join_all(payments.iter().enumerate().map(send)).await;

    let sent: Vec<_> = provider.calls(SEND).iter().map(|call| call.params[0].clone()).collect();
    assert!(sent.len() >= 3, "{sent:?}");
    assert_eq!(sent[..3], payments[..3].iter().map(|payment| json!(payment.raw)).collect::<Vec<_>>());
    assert!(replies.iter().any(|reply| reply.text.contains("only is healthy and at its rate_limit")));
}

#[tokio::test]
async fn a_key_with_one_provider_fills_the_cache_for_itself_alone() {
    let (anvil, emitter) = chain_with_final_logs(0).await;
    let [paid, own] = ["paid", "own"].map(|name| Provider::start(name, &anvil));
    let clients = client_toml("indexer", "providers = ['own']") + &client_toml("dapp", "");
    let gateway = started(Launch::config(&(clients + &chain_of(NO_HEDGING, [&paid, &own])))).await;
    let (indexer, dapp) = (as_client(&gateway, "indexer"), as_client(&gateway, "dapp"));

    for (method, params) in [(LOGS, query(emitter, 2, 9)), ("eth_getCode", json!([emitter.address, "0x5"]))] {
        let result = until_cached(&indexer, method, &params).await;
        assert_eq!(paid.count(method), 0);
        for _ in 0..2 {
            assert_eq!((dapp.call(method, params.clone()).await, paid.count(method)), (result.clone(), 1));
        }
    }
}

#[tokio::test]
async fn a_key_on_the_own_node_causes_no_polls_of_the_paid_one() {
    let clients = client_toml("indexer", "providers = ['standby']");
    let Stack { gateway, primary, .. } =
        &Stack::start_with(&clients, "poll_interval = '1ms'\nstandby_poll_interval = '1h'", "").await;
    until_healthy(gateway).await;
    let before = primary.log().len();

    read_many(&as_client(gateway, "indexer"), 1, 50).await;

    assert_eq!(primary.log().len(), before);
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
