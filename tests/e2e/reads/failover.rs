//! Whatever the primary does wrong, no caller sees it, and the primary gets its traffic back.

use serde_json::json;

use crate::support::{Anvil, Fault, Gateway, NO_HEDGING, Provider, Rule, Stack, chain_of, eventually, traffic::*};

async fn survives(break_it: impl AsyncFnOnce(&Provider)) {
    let settings = format!("{NO_HEDGING}\nbreaker.cooldown = '200ms'");
    let Stack { gateway, primary, .. } = &Stack::with_primary(&settings, "timeout = '2s'").await;
    read_until_served_by(gateway, "primary").await;

    break_it(primary).await;
    let (served, ()) = tokio::join!(read_many(gateway, 4, 8), read_batch(gateway, 5));
    assert!(served.iter().any(|provider| provider == "standby"), "{served:?}");

    primary.recover();
    read_until_served_by(gateway, "primary").await;
    gateway.wait_for_state("primary", "healthy").await;
}

async fn survives_fault(fault: impl Into<Rule>) {
    survives(async |primary| primary.inject(fault)).await;
}

#[tokio::test]
async fn a_primary_that_refuses_connections_goes_unnoticed() {
    survives(async |primary| primary.refuse().await).await;
}

#[tokio::test]
async fn a_primary_that_hangs_goes_unnoticed() {
    survives_fault(Fault::Hang).await;
}

#[tokio::test]
async fn a_primary_that_fails_half_its_calls_goes_unnoticed() {
    survives_fault(Fault::unavailable().on(READ).half()).await;
}

#[tokio::test]
async fn a_primary_that_cuts_off_its_body_goes_unnoticed() {
    survives_fault(Fault::CutOff).await;
}

#[tokio::test]
async fn a_primary_that_drops_the_connection_goes_unnoticed() {
    survives_fault(Fault::DropAfterDelivery).await;
}

#[tokio::test]
async fn a_primary_that_returns_html_goes_unnoticed() {
    survives_fault(Fault::html()).await;
}

#[tokio::test]
async fn a_primary_that_answers_another_call_goes_unnoticed() {
    survives_fault(Fault::rewrite(|_, reply| *reply = json!({"jsonrpc": "2.0", "id": "other", "result": "0xbad0"})))
        .await;
}

#[tokio::test]
async fn a_primary_that_answers_with_neither_result_nor_error_goes_unnoticed() {
    survives_fault(Fault::Text(r#"{"jsonrpc":"2.0","id":$ID}"#.into())).await;
}

#[tokio::test]
async fn a_primary_that_rejects_the_key_goes_unnoticed() {
    survives_fault(Fault::bad_key()).await;
}

#[tokio::test]
async fn a_primary_that_throttles_with_429_goes_unnoticed() {
    survives_fault(Fault::throttle(None)).await;
}

#[tokio::test]
async fn a_primary_that_throttles_inside_a_200_goes_unnoticed() {
    survives_fault(Fault::throttle_inside_200()).await;
}

#[tokio::test]
async fn a_throttled_item_of_a_batch_fails_over_alone() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(NO_HEDGING).await;
    primary.inject(Fault::throttle_inside_200().on(READ).times(1));

    read_batch(gateway, 5).await;

    assert_eq!((primary.count(READ), standby.count(READ)), (5, 1));
    assert_eq!(standby.calls(READ)[0].params, primary.calls(READ)[0].params);
    read_until_served_by(gateway, "primary").await;
}

#[tokio::test]
async fn providers_are_used_in_the_configured_order() {
    let anvil = Anvil::start().await;
    let providers = ["first", "second", "third"].map(|name| Provider::start(name, &anvil));
    let settings = format!("{NO_HEDGING}\nbreaker.cooldown = '200ms'");
    let config = chain_of(&settings, &providers);
    let gateway = &Gateway::start(&config).await;

    for provider in &providers {
        assert_eq!(read(gateway).await, provider.name());
        provider.refuse().await;
    }
    providers[2].recover();
    for provider in providers.iter().rev() {
        provider.recover();
        eventually("it serves again", async || try_read(gateway).await.provider() == Some(provider.name())).await;
    }
}
