//! A throttling provider gets the pause that it asked for.
//!
//! Pauses are checked from below by the provider's clock and from above by the gateway's own
//! `retry_in_ms`, so a slow machine cannot fail either check.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::FAST_POLLS;
use crate::support::{Call, Fault, Gate, Gateway, NO_HEDGING, Stack, eventually, traffic::*};

async fn pause_left(gateway: &Gateway) -> Duration {
    Duration::from_millis(gateway.provider("primary").await["retry_in_ms"].as_u64().unwrap_or(0))
}

#[tokio::test]
async fn retry_after_30_buys_30_seconds_without_calls_or_probes() {
    let Stack { gateway, primary, .. } = &Stack::start(&format!("{NO_HEDGING}\n{FAST_POLLS}")).await;
    primary.inject(Fault::throttle(Some(30)).on(READ).times(1));
    assert_eq!(read(gateway).await, "standby");
    let throttled = primary.calls(READ)[0].at;
    let health = gateway.provider("primary").await;
    assert_eq!((&health["state"], &health["breaker"]), (&json!("throttled"), &json!("closed")));

    read_until_served_by(gateway, "primary").await;

    let since = primary.log().into_iter().filter(|call| call.at > throttled);
    let early: Vec<_> = since.filter(|call| call.at < throttled + Duration::from_secs(30)).collect();
    // One poll may have been on its way when the provider asked for the pause.
    let in_flight = |call: &Call| call.method != READ && call.at < throttled + Duration::from_secs(3);
    assert!(early.len() <= 1 && early.iter().all(in_flight), "{early:#?}");
}

#[tokio::test]
async fn backoff_without_a_hint_grows_1_2_4_seconds() {
    let Stack { gateway, primary, .. } = &Stack::start(NO_HEDGING).await;
    primary.inject(Fault::throttle(None).on(READ));
    let steps = [1, 2, 4].map(Duration::from_secs);

    for (index, step) in steps.iter().enumerate() {
        eventually("the primary is tried", async || read(gateway).await == "standby" && primary.count(READ) > index)
            .await;
        assert!(pause_left(gateway).await <= step.mul_f64(1.5));
    }
    primary.recover();
    read_until_served_by(gateway, "primary").await;

    let calls = primary.calls(READ);
    assert_eq!(calls.len(), 4);
    for (pair, step) in calls.windows(2).zip(steps) {
        let pause = pair[1].at - pair[0].at;
        assert!(pause >= step.mul_f64(0.8), "paused {pause:?} where about {step:?} was due");
    }
}

#[tokio::test]
async fn a_burst_of_simultaneous_429s_is_one_step() {
    let Stack { gateway, primary, .. } = &Stack::start_with("", NO_HEDGING, "timeout = '1m'").await;
    let gate = Gate::default();
    primary.inject(Fault::After(gate.clone(), Box::new(Fault::throttle(None))).on(READ));

    tokio::join!(read_many(gateway, 10, 1), async {
        primary.wait_for(READ, 10).await;
        gate.open();
    });

    assert!(pause_left(gateway).await <= Duration::from_millis(1500));
}

#[tokio::test]
async fn a_pause_may_be_asked_for_as_a_date_or_in_the_body() {
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(120));
    let infura = json!({"code": -32005, "message": "project ID request rate exceeded", "data": {"rate": {"backoff_seconds": 120}}});
    let hints = [
        Fault::Http { status: 429, headers: vec![("retry-after", date)], body: String::new() },
        Fault::Error(infura),
        Fault::error(-32090, "Too many requests, retry in 120s"),
    ];
    for hint in hints {
        let Stack { gateway, primary, .. } = &Stack::start(NO_HEDGING).await;
        primary.inject(hint.on(READ));

        assert_eq!(read(gateway).await, "standby");

        let pause = pause_left(gateway).await;
        assert!((60..=180).contains(&pause.as_secs()), "{pause:?}");
    }
}

#[tokio::test]
async fn with_every_provider_throttled_a_call_waits_for_the_earliest_pause() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(NO_HEDGING).await;
    primary.inject(Fault::throttle(Some(120)).on(READ).times(1));
    standby.inject(Fault::throttle(Some(1)).on(READ).times(1));

    assert_eq!(read(gateway).await, "standby");

    let calls = standby.calls(READ);
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(1));
    assert_eq!(primary.count(READ), 1);
}

#[tokio::test]
async fn a_pause_that_outlasts_the_deadline_is_reported_as_an_outage() {
    let Stack { gateway, primary, standby, .. } = &Stack::start("request_timeout = '100s'").await;
    primary.inject(Fault::throttle(Some(120)));
    standby.inject(Fault::throttle(Some(120)));

    let response = try_read(gateway).await;

    assert_eq!((response.status, &response.error()["code"]), (503, &json!(-32002)));
    assert!(response.text.contains("throttled"), "{}", response.text);
}

#[tokio::test]
async fn throttle_wait_keeps_a_call_for_the_cheaper_provider() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(&format!("{NO_HEDGING}\nthrottle_wait = '5s'")).await;
    primary.inject(Fault::throttle(Some(1)).on(READ).times(1));

    assert_eq!(read(gateway).await, "primary");
    assert_eq!(standby.count(READ), 0);
}
