//! A failing provider is left alone, and tried again one call at a time.

use futures_util::future::join_all;

use super::FAST_POLLS;
use crate::support::{Fault, Gate, Gateway, NO_HEDGING, Stack, eventually, traffic::*};

async fn read_until_breaker_opens(gateway: &Gateway) {
    eventually("the primary's breaker opens", async || {
        read(gateway).await;
        gateway.provider("primary").await["breaker"] == "open"
    })
    .await;
}

async fn a_hung_primary_is_left_alone(hedging: &str) {
    let settings = format!("{hedging}\nbreaker.cooldown = '10m'");
    let Stack { gateway, primary, .. } = &Stack::with_primary(&settings, "timeout = '1s'").await;
    read_many(gateway, 1, 50).await;
    primary.inject(Fault::Hang.on(READ));

    read_until_breaker_opens(gateway).await;

    let calls = primary.count(READ);
    assert_eq!(read_many(gateway, 4, 5).await, ["standby"; 20]);
    assert_eq!(primary.count(READ), calls);
    let health = gateway.provider("primary").await;
    assert_eq!(health["state"], "down");
    assert!(health["retry_in_ms"].as_u64() > Some(0) && health["last_error"].is_string(), "{health}");
}

#[tokio::test]
async fn a_hung_primary_gets_no_calls_once_its_breaker_opens() {
    a_hung_primary_is_left_alone(NO_HEDGING).await;
}

#[tokio::test]
async fn hedging_does_not_hide_a_hung_primary_from_its_breaker() {
    a_hung_primary_is_left_alone("").await;
}

#[tokio::test]
async fn polls_that_succeed_do_not_excuse_reads_that_fail() {
    let Stack { gateway, primary, .. } = &Stack::start(&format!("{FAST_POLLS}\nbreaker.cooldown = '10m'")).await;
    primary.inject(Fault::unavailable().on(READ));

    for _ in 0..3 {
        primary.clear_log();
        eventually("two polls pass", async || primary.log().len() >= 2).await;
        assert_eq!(read(gateway).await, "standby");
    }

    assert_eq!(gateway.provider("primary").await["breaker"], "open");
}

#[tokio::test]
async fn a_high_share_of_failures_opens_the_breaker_without_a_run_of_them() {
    let Stack { gateway, primary, .. } = &Stack::start("breaker.cooldown = '10m'").await;
    primary.inject(Fault::unavailable().on(READ).half());

    read_until_breaker_opens(gateway).await;
}

#[tokio::test]
async fn a_half_open_breaker_lets_one_trial_through_at_a_time() {
    let settings = format!("{NO_HEDGING}\nbreaker.cooldown = '500ms'");
    let Stack { gateway, primary, standby, .. } = &Stack::start_with("", &settings, "timeout = '1m'").await;
    primary.inject(Fault::unavailable());
    read_until_breaker_opens(gateway).await;
    let gate = Gate::default();
    primary.inject(Fault::Hold(gate.clone()));
    primary.clear_log();
    standby.clear_log();

    let watch = async {
        eventually("a trial starts", async || gateway.provider("primary").await["breaker"] == "half_open").await;
        standby.wait_for(READ, standby.count(READ) + 10).await;
        assert!(primary.count(READ) <= 1, "{} trials at once", primary.count(READ));
        gate.open();
    };
    let callers = join_all((0..4).map(|_| read_until_served_by(gateway, "primary")));
    tokio::join!(watch, callers);

    assert_eq!(gateway.provider("primary").await["breaker"], "closed");
}

#[tokio::test]
async fn callers_that_hang_up_do_not_open_the_breaker() {
    let Stack { gateway, primary, .. } = &Stack::start_with("", NO_HEDGING, "timeout = '1m'").await;
    primary.inject(Fault::Hang.on(READ).times(10));

    for made in 1..=10 {
        tokio::select! {
            reply = try_read(gateway) => panic!("{reply:?}"),
            () = primary.wait_for(READ, made) => {}
        }
    }

    gateway.wait_for_calls_in_flight(0).await;
    assert_eq!(read(gateway).await, "primary");
    assert_eq!(gateway.provider("primary").await["breaker"], "closed");
}
