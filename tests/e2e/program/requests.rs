//! The request log, and `/requests`.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{PATIENT, assert_mentions};
use crate::support::{
    Account, Fault, Gateway, Lone, NO_HEDGING, Response, SEND, Socket, Stack, chain_of, eventually, request,
    traffic::{Echo, READ, read, try_read},
};

/// No call is slow by accident.
const NEVER_SLOW: &str = "log.slow_after = '1h'";

async fn entry_for(gateway: &Gateway, response: &Response) -> Response {
    gateway.admin.get(&format!("/requests/{}", response.header("x-request-id").unwrap())).await
}

fn verdicts(attempts: &Value) -> Vec<String> {
    let describe = |attempt: &Value| format!("{} {}", attempt["provider"], attempt["verdict"]).replace('"', "");
    attempts.as_array().unwrap().iter().map(describe).collect()
}

#[tokio::test]
async fn a_failover_has_a_line_and_an_entry_with_each_attempt_and_an_ordinary_call_has_neither() {
    let root = format!("{NEVER_SLOW}\naccess.keys = [{{ name = 'dapp', key = 'dapp-key-0123456789' }}]");
    let Stack { gateway, primary, .. } = &Stack::start_with(&root, NO_HEDGING, "").await;
    let (dapp, echo) = (gateway.at("/dapp-key-0123456789"), Echo::next());
    assert_eq!(entry_for(gateway, &try_read(&dapp).await).await.status, 404);

    primary.inject(Fault::http(502, "Bad\nGateway").on(READ).times(1));
    let response = dapp.ask_with(&[("x-request-id", "order-7")], READ, echo.params()).await;

    let entry = entry_for(gateway, &response).await.json();
    let fields = ["id", "client", "chain", "methods", "outcome", "notable", "params"].map(|field| &entry[field]);
    assert_eq!(json!(fields), json!(["order-7", "dapp", "dev", [READ], "result", "failed_over", null]));
    assert_eq!(verdicts(&entry["attempts"]), ["primary fault", "standby answer"]);
    assert_eq!(entry["attempts"][0]["cause"], "HTTP 502: Bad Gateway");
    assert!(entry["duration_ms"].as_f64() >= entry["attempts"][1]["duration_ms"].as_f64());
    let [line] = &gateway.logged("answered")[..] else { panic!("not one line in {}", gateway.logs()) };
    assert_eq!(serde_json::from_str::<Value>(line["attempts"].as_str().unwrap()).unwrap(), entry["attempts"]);
    assert_eq!((&line["request_id"], &line["client"]), (&json!("order-7"), &json!("dapp")));
    for (filter, count) in [("client=dapp&chain=31337&method=eth_call", 1), ("method=eth_getLogs", 0)] {
        assert_eq!(
            gateway.admin.get(&format!("/requests?{filter}")).await.json()["requests"].as_array().unwrap().len(),
            count
        );
    }
    let everything = gateway.logs() + &entry.to_string();
    assert!(!everything.contains("dapp-key") && !everything.contains(echo.answer().as_str().unwrap()), "{everything}");
}

#[tokio::test]
async fn a_slow_call_a_wrong_answer_and_a_caller_that_gives_up_are_each_explained() {
    let Stack { gateway, primary, anvil, .. } =
        &Stack::start_with("log.slow_after = '50ms'", NO_HEDGING, PATIENT).await;
    primary.inject(Fault::Delay(Duration::from_millis(60)).on(READ).times(1));
    assert_eq!(entry_for(gateway, &try_read(gateway).await).await.json()["notable"], "slow");

    let genesis = anvil.block(0).await;
    anvil.mine(1).await;
    gateway.wait_for_head(1).await;
    primary.inject(Fault::Result(genesis).on("eth_getBlockByHash"));
    let response = gateway.ask("eth_getBlockByHash", json!([anvil.block(1).await["hash"], false])).await;
    assert_eq!(
        verdicts(&entry_for(gateway, &response).await.json()["attempts"]),
        ["primary inconsistent", "standby answer"]
    );

    primary.inject(Fault::Hang.on(READ));
    let (mut connection, body) = (gateway.connect().await, request(1, READ, Echo::next().params()).to_string());
    let head = format!("POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", body.len());
    connection.write_all((head + &body).as_bytes()).await.unwrap();
    primary.wait_for(READ, 2).await;
    tokio::time::sleep(Duration::from_millis(50)).await;
    drop(connection);
    let line = eventually("it is logged", async || gateway.logged("caller hung up").pop()).await;
    assert_mentions(&line.to_string(), &["abandoned", "primary", "unfinished"]);
}

#[tokio::test]
async fn params_are_logged_on_request_and_signed_bytes_never_even_if_a_provider_quotes_them() {
    let Lone { gateway, provider, .. } = &Lone::start("[log]\nrequests = 'all'\nparams = true", "").await;
    let (payment, echo) = (Account::dev(0).transfer(0), Echo::next());
    let quoting = Fault::error(-32000, &format!("insufficient funds for {}", payment.raw));
    provider.inject(quoting.clone().on(SEND));
    provider.inject(quoting.on("vendor_simulate"));

    gateway.send(&payment).await.error();
    gateway.ask("vendor_simulate", json!([payment.raw])).await.error();
    Socket::open(gateway).await.ask(READ, echo.params()).await;

    let everything = gateway.logs() + &gateway.admin.get("/requests").await.text;
    assert_mentions(&everything, &[SEND, "vendor_simulate", "insufficient funds", echo.answer().as_str().unwrap()]);
    assert!(!everything.contains(&payment.raw.to_string()[20..80]), "{everything}");
}

#[tokio::test]
async fn a_flood_of_errors_is_logged_at_a_bounded_rate_and_hides_no_failover() {
    let Stack { gateway, primary, .. } = &Stack::start_with(NEVER_SLOW, NO_HEDGING, "").await;
    primary.inject(Fault::unavailable().on(READ).times(1));
    read(gateway).await;
    let began = std::time::Instant::now();

    join_all((0..300).map(|_| gateway.ask("admin_peers", json!([])))).await;

    let allowed = 20 * (began.elapsed().as_secs() as usize + 2);
    assert!(gateway.logged("answered").len() <= allowed + 1);
    let kept = gateway.admin.get("/requests?limit=1000").await.json()["requests"].take();
    assert_eq!((kept.as_array().unwrap().len(), &kept[250]["notable"]), (251, &json!("failed_over")));
}

#[tokio::test]
async fn a_reload_changes_the_level_and_a_refused_origin_is_logged() {
    let Stack { gateway, primary, standby, .. } = &Stack::start_with(NEVER_SLOW, NO_HEDGING, "").await;
    let config = |level| format!("{NEVER_SLOW}\nlog.level = '{level}'\n{}", chain_of(NO_HEDGING, [primary, standby]));
    let refused = gateway.ask_with(&[("origin", "https://dapp.test")], READ, Echo::next().params()).await;
    assert_eq!((refused.status, &gateway.logged("origin refused")[0]["origin"]), (403, &json!("https://dapp.test")));

    for (reloads, level) in [(1, "debug"), (2, "info")] {
        gateway.reload(&config(level)).await;
        eventually("it has reloaded", async || gateway.logged("reloaded").len() == reloads).await;
        read(gateway).await;
        let [line] = &gateway.logged("answered")[..] else { panic!("not one line in {}", gateway.logs()) };
        assert!(line["level"] == "DEBUG" && line["duration_ms"].is_number(), "{line}");
    }
}

#[tokio::test]
async fn signed_bytes_that_a_provider_quotes_or_a_caller_misplaces_are_shown_nowhere() {
    let Stack { gateway, primary, standby, .. } =
        &Stack::start_with("log = { level = 'debug', params = true }", NO_HEDGING, "").await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::http(502, format!("cannot relay {}", payment.raw)).on(SEND));
    standby.inject(Fault::error(-32000, &format!("failed to relay {}", payment.raw)).on(SEND));

    gateway.send(&payment).await.result();
    gateway.ask("eth_getTransactionByHash", json!([payment.raw])).await;

    let record = gateway.transaction(payment.hash).await.text;
    assert_mentions(&record, &["cannot relay", "failed to relay"]);
    let everything = record + &gateway.logs() + &gateway.health().await.to_string();
    assert!(!everything.contains(&payment.raw.to_string()[..80]), "{everything}");
}

#[tokio::test]
async fn a_call_that_the_gateway_refuses_is_logged_with_its_method() {
    let Lone { gateway, .. } = &Lone::start("access.methods = ['eth_*']", "").await;
    let refused = gateway.ask("debug_foo", json!([])).await;
    assert_eq!(entry_for(gateway, &refused).await.json()["methods"], json!(["debug_foo"]));
}
