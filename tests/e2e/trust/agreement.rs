//! An answer is given only when enough independent providers give it alike.

use super::*;

const AGREEMENT: &str = "x-backstop-agreement";
const KEY: &str = "0123456789abcdef0123456789abcdef";

/// For each kind of read, a lie that no check of one answer can catch.
fn subtle_lies(chatter: Chatter, hash: B256) -> [(&'static str, Value, Fault); 6] {
    [
        (BALANCE, json!([Account::RECIPIENT, "latest"]), Fault::Result(json!("0x99"))),
        ("eth_getStorageAt", json!([chatter.0, "0x0", "0x2"]), Fault::Result(json!(B256::repeat_byte(1)))),
        ("eth_call", json!([{"to": chatter.0}]), Fault::Result(json!("0x01"))),
        (RECEIPT, json!([hash]), lie(|receipt| receipt["status"] = json!("0x0"))),
        (LOGS, json!([{"fromBlock": "0x1"}]), lie(|logs| logs[0]["data"] = json!(B256::repeat_byte(1)))),
        ("eth_getBlockByHash", Value::Null, lie(|block| block["transactions"][0]["from"] = json!(Address::ZERO))),
    ]
}

async fn with_params(anvil: &Anvil, params: Value) -> Value {
    if params.is_null() { json!([anvil.block(2).await["hash"], true]) } else { params }
}

#[tokio::test]
async fn a_dispute_brings_in_a_third_provider_and_the_one_outvoted_is_named() {
    let (anvil, chatter, calls) = busy_chain().await;
    for (method, params, lie) in subtle_lies(chatter, calls[0].hash) {
        let (gateway, [a, _b, c]) = gateway_for(&anvil, &format!("{TWO}\ncache_size = 0")).await;
        let params = with_params(&anvil, params).await;
        let truth = anvil.call(method, params.clone()).await;
        assert_eq!((gateway.call(method, params.clone()).await, c.count(method)), (truth.clone(), 0));

        a.inject(lie.on(method));
        let response = gateway.ask(method, params).await;

        assert_eq!(response.result(), truth, "{method}");
        assert_eq!(
            (response.header(AGREEMENT), response.header("x-backstop-outvoted")),
            (Some("2"), Some("a")),
            "{method}"
        );
    }
}

/// A node whose head is moving can read the state of one block for the hash of another.
#[tokio::test]
async fn providers_that_differ_for_a_moment_at_a_recent_block_hash_are_asked_again() {
    let anvil = Anvil::start().await;
    anvil.mine(1).await;
    let (gateway, [a, _b]) = gateway_for(&anvil, &format!("{TWO}\nstale_wait = '20s'\ncache_size = 0")).await;

    for block in [json!("latest"), json!({"blockHash": anvil.block(1).await["hash"]})] {
        a.inject(Fault::Result(json!("0x99")).on(BALANCE).times(1));
        assert_eq!(gateway.call(BALANCE, json!([Account::RECIPIENT, block])).await, "0x0");
    }
}

/// In April 2026 two altered nodes lied to a bridge while its honest one was flooded, and it failed over to the liars.
#[tokio::test]
async fn two_liars_and_an_outage_get_no_agreement_when_the_honest_node_is_required() {
    let (anvil, chatter, calls) = busy_chain().await;
    for including in ["['c']", "[]"] {
        let settings = format!("{TWO}\nagreement.including = {including}\nstale_wait = '100ms'\ncache_size = 0");
        let (gateway, [a, b, own]) = gateway_for(&anvil, &settings).await;
        own.refuse().await;

        for (method, params, lie) in subtle_lies(chatter, calls[0].hash) {
            let params = with_params(&anvil, params).await;
            [&a, &b].into_iter().for_each(|liar| liar.inject(lie.clone().on(method)));
            let response = gateway.ask(method, params.clone()).await;

            if including == "[]" {
                assert_ne!(response.result(), anvil.call(method, params).await, "enough that lie alike are believed");
            } else {
                assert_refused(&response, "no_agreement");
            }
        }
        own.recover();
        gateway.wait_for_state("c", "healthy").await;
        let status = gateway.ask(BALANCE, json!([Account::RECIPIENT, "latest"])).await.status;
        assert_eq!(status, if including == "[]" { 200 } else { 503 });
    }
}

#[tokio::test]
async fn no_way_of_being_out_lowers_the_bar() {
    let anvil = Anvil::start().await;
    let faults =
        [Fault::unavailable(), Fault::Hang, Fault::throttle(Some(600)), Fault::bad_key(), Fault::error(-32601, "no")];
    for fault in faults.map(Some).into_iter().chain([None]) {
        let (gateway, [_a, b]) = gateway_for(&anvil, &format!("{TWO}\nrequest_timeout = '2s'")).await;
        match fault {
            Some(fault) => b.inject(fault),
            None => drop(gateway.cli(&["drain", "b"]).await.succeeded()),
        }

        for (method, params) in [(BALANCE, json!([Account::RECIPIENT, "0x0"])), ("eth_blockNumber", json!([]))] {
            assert_refused(&gateway.ask(method, params).await, "no_agreement");
        }
    }
}

#[tokio::test]
async fn latest_is_one_block_that_both_have() {
    let anvil = Anvil::start().await;
    anvil.mine(1).await;
    let providers = ["a", "b"].map(|name| Provider::start(name, &anvil));
    providers[1].freeze(1);
    let gateway = serve(&chain_of(TWO, &providers), &providers).await;
    let payment = Account::dev(0).transfer(0);
    anvil.send(&payment).await.result();
    anvil.receipt(&payment).await;

    assert_eq!((gateway.head().await, gateway.paid().await), (1, 0));
    assert_eq!(gateway.call(RECEIPT, json!([payment.hash])).await, Value::Null);
    assert_eq!(providers[0].calls(BALANCE)[0].params[1], json!({"blockHash": anvil.block(1).await["hash"]}));

    providers[1].recover();
    assert_eq!((gateway.head().await, gateway.paid().await), (2, 1));
}

#[tokio::test]
async fn a_provider_that_stands_still_does_not_hold_latest_back_unmarked() {
    let anvil = Anvil::start().await;
    let (gateway, [a, _b, c]) = gateway_for(&anvil, &format!("{TWO}\nmax_lag = 3\npoll_interval = '1m'")).await;
    a.freeze(0);
    c.refuse().await;
    anvil.mine(10).await;
    let ask = async || {
        let response = gateway.ask("eth_blockNumber", json!([])).await;
        (response.result(), response.header("x-backstop-stale").is_some())
    };
    assert_eq!(ask().await, (json!("0x0"), true));

    c.recover();
    eventually("the others agree on the head", async || ask().await == (json!("0xa"), false)).await;
}

#[tokio::test]
async fn a_pending_transaction_that_one_provider_shows_must_prove_itself() {
    let anvil = Anvil::start().await;
    anvil.set_automine(false).await;
    let payment = Account::dev(0).transfer(0);
    anvil.send(&payment).await.result();
    let (gateway, [a, b]) = gateway_for(&anvil, TWO).await;
    let ask = async || {
        let response = gateway.ask(TRANSACTION, json!([payment.hash])).await;
        (response.result()["value"].clone(), response.header(AGREEMENT).map(str::to_owned))
    };
    assert_eq!(ask().await, (json!("0x1"), Some("2".into())));
    b.hide_pool();
    assert_eq!(ask().await, (json!("0x1"), Some("1".into())));

    a.inject(lie(|forged| (forged["type"], forged["value"]) = (json!("0x64"), json!("0x99"))).on(TRANSACTION));
    assert_eq!(ask().await, (Value::Null, Some("2".into())));
}

#[tokio::test]
async fn a_lie_is_not_hidden_by_its_spelling_or_by_a_query_up_to_pending() {
    let (anvil, ..) = busy_chain().await;
    let reverter = Reverter::deploy(&anvil, "no").await;
    let (gateway, [a, _b, _c]) = gateway_for(&anvil, TWO).await;
    a.inject(lie(|balance| *balance = json!(balance.as_str().unwrap()[2..])).on(BALANCE));
    a.inject(
        Fault::Error(json!({"code": 3, "message": "execution reverted", "data": {"data": "0x1234"}})).on("eth_call"),
    );
    a.inject(lie(|logs| list(logs).truncate(1)).on(LOGS));

    for (method, params) in [
        (BALANCE, json!([Chatter::sender().address(), "latest"])),
        ("eth_call", json!([{"to": reverter.address}, "latest"])),
        (LOGS, json!([{"fromBlock": "0x1", "toBlock": "pending"}])),
    ] {
        assert_eq!(gateway.ask(method, params.clone()).await.json(), anvil.ask(method, params).await.json());
    }
}

#[tokio::test]
async fn a_node_that_takes_no_block_hash_is_asked_by_number() {
    let anvil = Anvil::start().await;
    let (gateway, [_a, b]) = gateway_for(&anvil, TWO).await;
    b.inject(Fault::error(-32602, "invalid argument 1").when(|call| call.params[1].is_object()));

    assert_eq!(gateway.paid().await, 0);
}

#[tokio::test]
async fn honest_differences_are_no_dispute() {
    let (anvil, _, calls) = busy_chain().await;
    let reverter = Reverter::deploy(&anvil, "no").await;
    let (gateway, [_a, b]) = gateway_for(&anvil, TWO).await;
    b.inject(
        lie(|receipt| {
            (receipt["l1Fee"], receipt["gasUsed"]) =
                (json!("0x1"), json!(receipt["gasUsed"].as_str().unwrap().replace("0x", "0x00")))
        })
        .on(RECEIPT),
    );
    b.inject(
        Fault::Error(json!({"code": -32015, "message": "VM execution error.", "data": reverter.data})).on("eth_call"),
    );
    b.inject(Fault::Result(json!("0x1")).when(|call| call.method == "eth_gasPrice" || call.params[1] == "pending"));

    for (method, params, agreed) in [
        (RECEIPT, json!([calls[0].hash]), "2"),
        ("eth_call", json!([{"to": reverter.address}, "latest"]), "2"),
        (BALANCE, json!(["0x12", "0x1"]), "2"),
        (BALANCE, json!([Account::RECIPIENT, "finalized"]), "2"),
        (BALANCE, json!([Account::RECIPIENT, "pending"]), "1"),
        ("eth_gasPrice", json!([]), "1"),
        ("eth_estimateGas", json!([{"to": Account::RECIPIENT}]), "1"),
    ] {
        let response = gateway.ask(method, params.clone()).await;
        assert_eq!(
            (response.json(), response.header(AGREEMENT)),
            (anvil.ask(method, params).await.json(), Some(agreed))
        );
    }
}

#[tokio::test]
async fn a_key_or_a_request_raises_the_bar_and_neither_lowers_it() {
    let anvil = Anvil::start().await;
    let providers = ["a", "b", "c"].map(|name| Provider::start(name, &anvil));
    let access =
        format!("[access]\nrequire_key = false\n[[access.keys]]\nname = 'bridge'\nkey = '{KEY}'\nagreement = 2\n");
    let gateway = serve(&(access + &chain_of(NO_HEDGING, &providers)), &providers).await;
    providers[0].inject(Fault::Result(json!("0x99")).on(BALANCE));
    let ask = async |path: &str, bar: Option<&str>| {
        let headers = Vec::from_iter(bar.map(|bar| (AGREEMENT, bar)));
        gateway.at(path).ask_with(&headers, BALANCE, json!([Account::RECIPIENT, "latest"])).await
    };

    let plain = ask("", None).await;
    assert_eq!((plain.result(), plain.header(AGREEMENT)), (json!("0x99"), None));
    assert_eq!(ask("", Some(" 2 ")).await.result(), "0x0");
    assert_eq!(ask(&format!("/{KEY}"), Some("1")).await.result(), "0x0");
    for bar in ["3", "4"] {
        assert_refused(&ask(&format!("/{KEY}"), Some(bar)).await, "no_agreement");
    }
    for unreadable in ["two", "0", "", "-1", "1000"] {
        assert_eq!(ask("", Some(unreadable)).await.status, 400, "{unreadable}");
    }
}

#[tokio::test]
async fn a_batch_is_agreed_call_by_call() {
    let anvil = Anvil::start().await;
    let (gateway, [a, _b]) = gateway_for(&anvil, TWO).await;
    a.inject(Fault::Result(json!("0x99")).on(BALANCE));
    let about = json!([Account::RECIPIENT, "latest"]);

    let items = gateway.batch([(BALANCE, about.clone()), ("eth_getCode", about)]).await.items();

    assert_eq!((&items[0]["error"]["data"]["reason"], &items[1]["result"]), (&json!("no_agreement"), &json!("0x")));
}

#[tokio::test]
async fn a_config_that_can_never_reach_its_bar_is_refused() {
    let entry = |name, url, settings| provider_toml(name, url, settings);
    let two = [entry("a", "http://127.0.0.1:1", ""), entry("b", "http://127.0.0.1:2", "")];
    let one_vendor = [entry("a", "https://rpc.invalid/key-1", ""), entry("b", "https://rpc.invalid/key-2", "")];
    let one_reader = [two[0].clone(), entry("b", "http://127.0.0.1:2", "roles = ['write']")];
    let key = format!("[[access.keys]]\nname = 'k'\nkey = '{KEY}'\nagreement.providers = 3\n");

    for (config, cause) in [
        (chain_toml("agreement.providers = 3", &two), "chains[0].agreement.providers: 3 can never agree on dev"),
        (chain_toml("agreement.providers = 0", &two), "must be above zero"),
        (chain_toml(TWO, &one_vendor), "Providers on one host count once"),
        (chain_toml(TWO, &one_reader), "has 1 independent for reads"),
        (
            chain_toml("agreement.including = ['own']", &two),
            r#"no provider named "own" serves reads on dev; there are a, b"#,
        ),
        (key + &chain_toml("", &two), "access.keys[0].agreement.providers"),
    ] {
        let refusal = Launch::config(&config).refusal().await;
        assert!(refusal.contains(cause), "{refusal}");
    }
}
