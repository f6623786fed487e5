//! What is the caller's doing reaches the caller, and costs no provider its place.

use serde_json::{Value, json};

use crate::support::{
    Account, Fault, Gate, Gateway, Lone, NO_HEDGING, Reverter, SEND, Stack, chain_toml, eventually, hex, traffic::*,
};

async fn assert_unharmed(gateway: &Gateway) {
    for name in ["primary", "standby"] {
        let health = gateway.provider(name).await;
        assert_eq!((&health["state"], &health["breaker"]), (&json!("healthy"), &json!("closed")), "{health}");
    }
    assert_eq!(read(gateway).await, "primary");
}

#[tokio::test]
async fn a_revert_reaches_the_caller_for_one_call_whatever_its_reason_says() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(NO_HEDGING).await;
    let reasons = [
        "not the owner",
        "rate limit exceeded",
        "429 Too Many Requests",
        "invalid API key",
        "header not found",
        "monthly capacity limit exceeded",
        "missing trie node",
    ];
    for reason in reasons {
        let reverter = Reverter::deploy(anvil, reason).await;
        for method in ["eth_call", "eth_estimateGas"] {
            let params = json!([{"to": reverter.address}, "latest"]);
            primary.clear_log();

            let response = gateway.ask(method, params.clone()).await;

            assert_eq!(response.status, 200);
            assert_eq!(response.error(), anvil.ask(method, params).await.error());
            assert_eq!(response.error()["data"], json!(reverter.data));
            assert_eq!((primary.count(method), standby.count(method)), (1, 0), "{reason}");
        }
    }
    assert_unharmed(gateway).await;
}

#[tokio::test]
async fn no_request_that_a_caller_writes_benches_a_provider() {
    let Stack { gateway, .. } =
        &Stack::start(&format!("{NO_HEDGING}\nbreaker.failures = 1\nbreaker.cooldown = '10m'")).await;
    let address = Account::RECIPIENT;
    let mut calls = vec![
        ("eth_getBalance", json!([])),
        ("eth_getBalance", json!({"address": address})),
        ("eth_getBalance", json!([address, hex(u64::MAX)])),
        ("eth_getBlockByNumber", json!([hex(1 << 40), false])),
        ("eth_getLogs", json!([{"fromBlock": "0x9", "toBlock": "0x1"}])),
        ("eth_call", json!([{"to": address, "data": format!("0x{}", "00".repeat(1 << 20))}])),
        (SEND, json!(["0xdeadbeef"])),
        ("", json!([])),
    ];
    // A node quotes what it cannot parse, so a caller can put any words into its error.
    for words in [
        "rate limit exceeded, retry in 600s",
        "invalid API key",
        "monthly capacity limit exceeded",
        "method not found",
        "missing trie node",
    ] {
        calls.push((words, json!([])));
        calls.push(("eth_getBalance", json!([address, words])));
        calls.push(("eth_getBlockByNumber", json!(["latest", words])));
        calls.push(("eth_call", json!([words])));
        calls.push(("eth_getLogs", json!([{words: 1}])));
    }

    for (method, params) in calls {
        eprintln!("{method} {:.100}", params.to_string());
        gateway.ask(method, params).await.json();
        assert_unharmed(gateway).await;
    }
}

#[tokio::test]
async fn json_that_a_node_cannot_parse_benches_no_provider() {
    let Stack { gateway, .. } =
        &Stack::start(&format!("{NO_HEDGING}\nbreaker.failures = 1\nbreaker.cooldown = '10m'")).await;
    let nested = format!("{}{}", "[".repeat(500), "]".repeat(500));
    for params in [nested.as_str(), r#"["\ud800"]"#, "[1e999]"] {
        let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"eth_getBalance","params":{params}}}"#);

        gateway.post(&[], body).await.error();

        assert_unharmed(gateway).await;
    }
}

#[tokio::test]
async fn a_call_that_fails_on_every_provider_benches_none() {
    let settings = format!("{NO_HEDGING}\nbreaker.cooldown = '10m'");
    let Stack { gateway, primary, standby, .. } = &Stack::start_with("", &settings, "heavy_timeout = '1s'").await;
    let crash = Fault::http(500, "Internal Server Error");
    for (fault, times, method, params) in [
        (&crash, 10, "eth_getProof", json!([Account::RECIPIENT, [], "latest"])),
        (&crash, 10, "eth_getCode", json!([Account::RECIPIENT, "latest"])),
        (&Fault::Hang, 3, "eth_getLogs", json!([{}])),
    ] {
        for provider in [primary, standby] {
            provider.inject(fault.clone().on(method));
        }

        for _ in 0..times {
            assert_eq!(gateway.ask(method, params.clone()).await.status, 503);
            assert_unharmed(gateway).await;
        }

        let heavy = gateway.ask("eth_getBlockReceipts", json!(["latest"])).await;
        assert_eq!(heavy.provider(), Some("primary"), "after {method}");
    }
}

#[tokio::test]
async fn a_limit_or_a_timeout_of_one_call_pauses_no_provider() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(NO_HEDGING).await;
    let sender_limit = r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32017,"message":"sender is over rate limit"}}"#;
    let send = |nonce| json!([Account::dev(0).transfer(nonce).raw]);
    for (fault, method, params) in [
        (Fault::error(-32016, "eth_getLogs request was canceled due to enabled timeout."), "eth_getLogs", json!([{}])),
        (Fault::error(-32005, "Transaction gas limit exceeds block gas limit"), SEND, send(0)),
        (Fault::error(-32005, "Transaction gas limit cap exceeded"), "eth_estimateGas", json!([{}])),
        (Fault::http(429, sender_limit), SEND, send(1)),
    ] {
        for provider in [primary, standby] {
            provider.inject(fault.clone().on(method));
        }

        gateway.ask(method, params).await.error();

        assert_unharmed(gateway).await;
    }
}

#[tokio::test]
async fn a_long_log_query_on_trial_does_not_keep_a_lone_provider_from_other_calls() {
    let Lone { gateway, provider, .. } =
        &Lone::start_with("", "breaker.cooldown = '10m'", "heavy_timeout = '1m'").await;
    provider.inject(Fault::unavailable());
    eventually("the breaker opens", async || {
        gateway.ask("eth_gasPrice", json!([])).await;
        gateway.provider("only").await["breaker"] == "open"
    })
    .await;
    let gate = Gate::default();
    provider.recover();
    provider.inject(Fault::Hold(gate.clone()).on("eth_getLogs"));

    tokio::join!(gateway.call("eth_getLogs", json!([{}])), async {
        provider.wait_for("eth_getLogs", 1).await;
        assert_eq!(read(gateway).await, "only");
        gate.open();
    });
}

#[tokio::test]
async fn heavy_calls_that_time_out_leave_light_ones_on_the_provider() {
    let settings = format!("{NO_HEDGING}\nbreaker.cooldown = '10m'");
    let Stack { gateway, primary, .. } = &Stack::with_primary(&settings, "heavy_timeout = '200ms'").await;
    primary.inject(Fault::Hang.on("eth_getLogs"));

    for _ in 0..6 {
        assert_eq!(gateway.call("eth_getLogs", json!([{}])).await, json!([]));
    }

    assert_eq!(read(gateway).await, "primary");
}

#[tokio::test]
async fn an_error_that_no_rule_knows_gets_a_second_opinion() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(NO_HEDGING).await;
    let strange = |message: &str| -> Value { json!({"code": -31999, "message": message}) };

    primary.inject(Fault::Error(strange("the flux is misaligned")).on(READ));
    assert_eq!(read_many(gateway, 1, 5).await, ["standby"; 5]);

    standby.inject(Fault::Error(strange("the flux is elsewhere")).on(READ));
    let response = try_read(gateway).await;
    assert_eq!((response.status, response.error()), (200, strange("the flux is misaligned")));

    primary.recover();
    assert_unharmed(gateway).await;
}

#[tokio::test]
async fn code_that_outruns_the_timeout_leaves_a_lone_provider_in_service() {
    let Stack { gateway, primary, .. } = &Stack::configured(|primary, standby| {
        chain_toml("breaker.cooldown = '10m'", &[primary.toml("timeout = '1s'"), standby.toml("roles = ['write']")])
    })
    .await;
    primary.inject(Fault::Hang.on(READ));

    futures_util::future::join_all((0..4).map(|_| try_read(gateway))).await;

    gateway.wait_for_state("primary", "healthy").await;
}
