//! Metrics, logs and the route header tell what happened.

use serde_json::{Value, json};

use super::assert_mentions;
use crate::support::{Fault, NO_HEDGING, Stack, eventually, traffic::*};

#[tokio::test]
async fn metrics_count_calls_by_outcome_and_attempts_by_verdict() {
    let Stack { gateway, primary, standby, anvil } = &Stack::start(NO_HEDGING).await;
    anvil.mine(7).await;
    read_batch(gateway, 3).await;
    gateway.ask(READ, json!([])).await.error();
    primary.inject(Fault::unavailable().on(READ));
    read(gateway).await;
    standby.inject(Fault::unavailable().on(READ));
    try_read(gateway).await.error();

    for (outcome, count) in [("result", 4.0), ("error", 1.0), ("unavailable", 1.0)] {
        let labels = [("chain", "dev"), ("method", READ), ("outcome", outcome)];
        assert_eq!(gateway.metric("backstop_requests_total", &labels).await, count, "{outcome}");
    }
    assert_eq!(gateway.metric("backstop_request_duration_seconds_count", &[("chain", "dev")]).await, 4.0);
    assert_eq!(gateway.metric("backstop_requests_in_flight", &[]).await, 0.0);
    let faults = [("provider", "primary"), ("verdict", "fault")];
    assert_eq!(gateway.metric("backstop_attempts_total", &faults).await, (primary.count(READ) - 4) as f64);
    eventually("the head shows", async || gateway.metric("backstop_chain_head_block", &[]).await == 7.0).await;
}

#[tokio::test]
async fn metrics_follow_a_providers_state() {
    let Stack { gateway, primary, .. } = &Stack::start("").await;
    let state =
        async |state| gateway.metric("backstop_provider_state", &[("provider", "primary"), ("state", state)]).await;
    eventually("it shows as healthy", async || state("healthy").await == 1.0).await;

    primary.inject(Fault::throttle(Some(600)));

    eventually("it shows as throttled", async || {
        read(gateway).await;
        (state("healthy").await, state("throttled").await) == (0.0, 1.0)
    })
    .await;
    assert_eq!(gateway.metric("backstop_chain_up", &[("chain", "dev")]).await, 1.0);
}

#[tokio::test]
async fn a_caller_cannot_add_a_label_to_the_metrics_or_a_line_to_the_logs() {
    let Stack { gateway, primary, .. } = &Stack::start("").await;
    primary.inject(Fault::http(500, "broken\nforged").when(|call| call.method.contains("forged")));

    for method in ["forged_one", "forged\"}\nforged 1", "forged\u{1b}[2J"] {
        gateway.ask(method, json!([])).await.error();
    }
    gateway.at("/forged").ask(READ, json!([])).await.error();

    let metrics = gateway.admin.get("/metrics").await;
    assert!(metrics.header("content-type").unwrap().starts_with("text/plain"));
    assert!(!metrics.text.contains("forged"), "{}", metrics.text);
    assert_eq!(gateway.metric("backstop_requests_total", &[("method", "other")]).await, 3.0);
    for line in gateway.logs().split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let record: Value = serde_json::from_str(line).unwrap();
        assert!(["timestamp", "level", "message"].iter().all(|field| record[field].is_string()), "{line}");
    }
}

#[tokio::test]
async fn healthy_traffic_logs_nothing_and_a_failure_is_found_by_its_request_id() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(NO_HEDGING).await;
    read_many(gateway, 1, 50).await;
    assert!(gateway.logs().lines().count() < 20, "{}", gateway.logs());

    primary.refuse().await;
    standby.refuse().await;
    let failed = try_read(gateway).await;

    let id = failed.header("x-request-id").unwrap();
    eventually("the id is logged", async || gateway.logs().contains(id)).await;
    eventually("the provider's fall is logged", async || {
        try_read(gateway).await;
        gateway.logs().lines().any(|line| ["WARN", "primary", "down", "refused"].iter().all(|word| line.contains(word)))
    })
    .await;
}

#[tokio::test]
async fn on_request_a_reply_says_who_was_tried_or_skipped_and_why() {
    let Stack { gateway, primary, .. } = &Stack::start(NO_HEDGING).await;
    let route = async || {
        let response = gateway.ask_with(&[("x-backstop-explain", "1")], READ, Echo::next().params()).await;
        response.header("x-backstop-route").expect("the route is explained").to_owned()
    };
    assert_eq!(try_read(gateway).await.header("x-backstop-route"), None);
    assert!(!route().await.contains("standby"));

    primary.inject(Fault::unavailable().on(READ).times(1));
    let tried = route().await;
    primary.inject(Fault::throttle(Some(600)).on(READ));
    read(gateway).await;
    let skipped = route().await;

    for (route, words) in [(tried, ["primary", "fault"]), (skipped, ["skipped", "throttled"])] {
        let (before, after) = route.split_once("standby").expect("the standby is named");
        assert_mentions(before, &words);
        assert_mentions(after, &["answer"]);
    }
}

#[test]
fn every_metric_is_in_the_reference() {
    let names = |text: &'static str, quote: char| {
        let mut names: Vec<_> = text.split(quote).filter(|word| word.starts_with("backstop_")).collect();
        names.sort_unstable();
        names.dedup();
        names
    };
    let declared = names(include_str!("../../../src/telemetry/metrics.rs"), '"');
    assert!(!declared.is_empty());
    assert_eq!(names(include_str!("../../../docs/api.md"), '`'), declared);
}
