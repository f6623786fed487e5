//! A slow provider is raced by the next one, within a budget, and never for a send.

use std::time::Duration;

use serde_json::json;

use crate::support::{Account, Fault, Gate, SEND, Stack, Webhook, eventually, traffic::*};

/// With timeouts that outlast the test, only a hedge can rescue a call.
async fn warmed_up() -> Stack {
    let settings = "request_timeout = '10m'\nsend_timeout = '10m'";
    let stack = Stack::start_with("", settings, "timeout = '10m'").await;
    read_many(&stack.gateway, 4, 25).await;
    stack.primary.clear_log();
    stack.standby.clear_log();
    stack
}

#[tokio::test]
async fn no_call_waits_for_a_primary_that_goes_silent_under_load() {
    let Stack { gateway, primary, .. } = &warmed_up().await;

    let (served, ()) = tokio::join!(read_many(gateway, 16, 20), async {
        primary.wait_for(READ, 16).await;
        primary.inject(Fault::Hang);
    });

    assert_eq!(served.last().unwrap(), "standby");
}

#[tokio::test]
async fn a_batch_is_hedged_too() {
    let Stack { gateway, primary, .. } = &warmed_up().await;
    primary.inject(Fault::Hang);

    read_batch(gateway, 5).await;
}

#[tokio::test]
async fn with_healthy_providers_under_2_percent_of_calls_are_hedged() {
    let Stack { gateway, standby, .. } = &warmed_up().await;

    read_many(gateway, 1, 1000).await;

    assert!(standby.count(READ) < 20, "{} of 1000 calls were hedged", standby.count(READ));
}

#[tokio::test]
async fn a_slowdown_everywhere_does_not_double_the_load() {
    let Stack { gateway, primary, standby, .. } = &warmed_up().await;
    for provider in [primary, standby] {
        provider.inject(Fault::Delay(Duration::from_secs(2)).on(READ));
    }

    read_many(gateway, 250, 1).await;

    let calls = primary.count(READ) + standby.count(READ);
    assert!(calls < 400, "250 reads cost {calls} calls");
}

#[tokio::test]
async fn a_send_is_never_hedged() {
    let Stack { gateway, primary, standby, .. } = &warmed_up().await;
    let (payment, gate) = (Account::dev(0).transfer(0), Gate::default());
    primary.inject(Fault::Hold(gate.clone()));

    let (sent, ()) = tokio::join!(gateway.send(&payment), async {
        primary.wait_for(SEND, 1).await;
        // These start later than the send, so its turn for a hedge has passed once they are back.
        assert_eq!(read_many(gateway, 1, 2).await, ["standby"; 2]);
        gate.open();
    });

    assert_eq!(sent.result(), json!(payment.hash));
    assert_eq!(standby.count(SEND), 0);
}

#[tokio::test]
async fn a_primary_that_slows_down_is_slow_alerts_and_returns() {
    let webhook = Webhook::start();
    let Stack { gateway, primary, .. } =
        &Stack::start_with(&webhook.toml(), "retry_budget = 0.0", "timeout = '1m'").await;
    primary.inject(Fault::Delay(Duration::from_millis(1_500)).on(READ));

    eventually("the primary is slow", async || {
        read_many(gateway, 4, 1).await;
        gateway.provider("primary").await["state"] == "slow"
    })
    .await;

    assert_eq!(read_many(gateway, 1, 10).await, ["standby"; 10]);
    assert_eq!(webhook.wait_for_alert("provider_slow", "firing").await["provider"], "primary");
    primary.recover();
    read_until_served_by(gateway, "primary").await;
    webhook.wait_for_alert("provider_slow", "resolved").await;
}
