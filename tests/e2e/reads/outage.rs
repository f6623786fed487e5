//! With no provider left the gateway says so, stays alive, and resumes by itself.

use serde_json::json;

use crate::support::{
    Anvil, CHAIN_ID, Fault, Gateway, Lone, NO_HEDGING, Provider, Stack, Webhook, chain_toml, eventually, hex,
    traffic::*,
};

async fn wait_until_serving(gateway: &Gateway) {
    eventually("reads succeed", async || try_read(gateway).await.status == 200).await;
    read(gateway).await;
}

#[tokio::test]
async fn a_total_outage_is_a_503_and_an_alert_and_ends_without_a_restart() {
    let webhook = Webhook::start();
    let Stack { gateway, primary, standby, .. } =
        &Stack::start_with(&webhook.toml(), "breaker.cooldown = '200ms'", "").await;
    primary.refuse().await;
    standby.inject(Fault::http(502, "insufficient funds for a better error page"));

    eventually("chain_down fires", async || {
        assert_eq!(try_read(gateway).await.status, 503);
        !webhook.alerts("chain_down", "firing").is_empty()
    })
    .await;

    let response = try_read(gateway).await;
    let error = response.error();
    assert_eq!((response.status, &response.json()["id"], &error["code"]), (503, &json!(1), &json!(-32002)));
    assert!(matches!(response.header("retry-after"), Some("1" | "2")), "{response:?}");
    assert!(error["data"]["reason"].is_string(), "{error}");
    let message = error["message"].as_str().unwrap();
    assert!(["primary", "standby", "down"].iter().all(|word| message.contains(word)), "{message}");
    assert!(!message.contains("insufficient funds"), "clients match on a provider's wording: {message}");
    assert_eq!(gateway.health().await["status"], "down");
    for listener in [gateway, &gateway.admin] {
        assert_eq!(listener.get("/livez").await.status, 200);
        assert_eq!(listener.get("/readyz").await.status, 503);
    }

    standby.recover();
    wait_until_serving(gateway).await;
    assert_eq!(gateway.get("/readyz").await.status, 200);
    assert_eq!(gateway.health().await["status"], "degraded");
    assert_eq!(webhook.wait_for_alert("chain_down", "resolved").await["chain"], "dev");
    assert_eq!(webhook.alerts("chain_down", "firing").len(), 1);
}

#[tokio::test]
async fn a_batch_is_a_503_only_if_every_item_failed() {
    let Stack { gateway, primary, standby, .. } = &Stack::start("").await;
    primary.refuse().await;
    standby.refuse().await;

    let failed = gateway.batch([(READ, Echo::next().params()), (READ, Echo::next().params())]).await;
    assert_eq!(failed.status, 503);
    let codes: Vec<_> = failed.items().iter().map(|item| json!([item["id"], item["error"]["code"]])).collect();
    assert_eq!(codes, [json!([0, -32002]), json!([1, -32002])]);

    let mixed = gateway.batch([(READ, Echo::next().params()), ("eth_chainId", json!([]))]).await;
    assert_eq!(mixed.status, 200);
    assert_eq!(mixed.items()[0]["error"]["code"], -32002);
    assert_eq!(mixed.items()[1]["result"], hex(CHAIN_ID));
}

#[tokio::test]
async fn the_gateway_starts_while_its_providers_are_down() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("only", &anvil);
    provider.refuse().await;

    let gateway = Gateway::start(&chain_toml("", &[provider.toml("")])).await;
    assert_eq!(gateway.get("/livez").await.status, 200);
    assert_eq!(gateway.get("/readyz").await.status, 503);
    assert_eq!(try_read(&gateway).await.status, 503);
    eventually("start-up ends", async || gateway.get("/startupz").await.status == 200).await;

    provider.recover();
    wait_until_serving(&gateway).await;
    assert_eq!(gateway.call("eth_chainId", json!([])).await, hex(CHAIN_ID));
}

#[tokio::test]
async fn a_lone_provider_serves_as_soon_as_it_recovers_whatever_the_cooldown() {
    let Lone { gateway, provider, .. } = &Lone::start_with("", "breaker.cooldown = '10m'", "").await;
    read(gateway).await;
    provider.inject(Fault::unavailable());
    eventually("the breaker opens", async || {
        try_read(gateway).await;
        gateway.provider("only").await["breaker"] == "open"
    })
    .await;

    provider.recover();

    assert_eq!(read(gateway).await, "only");
}

#[tokio::test]
async fn one_deadline_covers_all_attempts() {
    let settings = format!("{NO_HEDGING}\nrequest_timeout = '1s'");
    let Stack { gateway, primary, standby, .. } = &Stack::start_with("", &settings, "timeout = '10m'").await;
    primary.inject(Fault::Hang.on(READ));
    standby.inject(Fault::Hang.on(READ));

    let response = try_read(gateway).await;

    assert_eq!((response.status, &response.error()["code"]), (503, &json!(-32002)));
}
