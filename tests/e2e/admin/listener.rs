//! The admin listener's routes and tokens.

use serde_json::{Value, json};

use super::{READ_TOKEN, TOKEN};
use crate::support::{
    Account, Anvil, Fault, Gateway, NO_HEDGING, Provider, SEND, Stack, chain_toml, eventually,
    traffic::{READ, read, read_many, read_until_served_by},
};

#[tokio::test]
async fn with_a_token_only_the_probes_and_the_empty_page_are_open() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("primary", &anvil);
    let access = format!("[access]\nadmin_token = \"{TOKEN}\"\nadmin_read_token = \"{READ_TOKEN}\"\n");
    let gateway = Gateway::start(&(access + &chain_toml("", &[provider.toml("")]))).await;
    let (admin, restore) = (&gateway.admin, gateway.admin.at("/providers/primary/restore"));
    let [full, reads, wrong] = [TOKEN, READ_TOKEN, &TOKEN[1..]].map(|token| format!("Bearer {token}"));
    let [full, reads, wrong] = [&full, &reads, &wrong].map(|value| [("authorization", value.as_str())]);

    for path in ["/health/providers", "/health/history", "/alerts", "/metrics", "/transactions"] {
        assert_eq!(admin.get(path).await.status, 401, "{path}");
        assert_eq!(admin.get_with(&wrong, path).await.status, 401, "{path}");
        assert_eq!(admin.get_with(&reads, path).await.status, 200, "{path}");
        assert_eq!(admin.get_with(&full, path).await.status, 200, "{path}");
    }
    assert_eq!(admin.at(&format!("/transactions/0x{}/replay", "0".repeat(64))).post(&[], "").await.status, 401);
    assert_eq!(restore.post(&reads, "").await.status, 403);
    assert_eq!(restore.post(&full, "").await.status, 200);
    for path in ["/", "/livez", "/startupz", "/readyz"] {
        eventually(&format!("{path} is open"), async || admin.get(path).await.status == 200).await;
    }

    assert!(gateway.cli(&["restore", "primary"]).await.failed().contains("--token"));
    gateway.cli(&["restore", "primary", "--token", TOKEN]).await.succeeded();
    assert!(!gateway.logs().contains(TOKEN));
}

#[tokio::test]
async fn a_drained_provider_gets_no_reads_or_sends_until_it_is_restored() {
    let Stack { gateway, primary, .. } = &Stack::start("").await;
    let act = async |path: &str| gateway.admin.at(&format!("/providers/{path}")).post(&[], "").await;
    assert_eq!(act("primary/drain").await.json()["provider"]["state"], "drained");
    assert_eq!(act("primary/drain").await.status, 200);
    assert_eq!(read(gateway).await, "standby");
    gateway.send(&Account::dev(0).transfer(0)).await.result();
    assert_eq!(primary.count(READ) + primary.count(SEND), 0);

    let last = act("standby/drain").await;
    assert_eq!((last.status, read(gateway).await.as_str()), (409, "standby"));
    assert_eq!(act("standby/drain?force=true").await.json()["provider"]["state"], "drained");

    assert_eq!(act("primary/restore?chain=31337").await.status, 200);
    read_until_served_by(gateway, "primary").await;
}

#[tokio::test]
async fn the_only_private_relay_is_not_drained_by_accident() {
    let Stack { gateway, .. } =
        &Stack::configured(|public, relay| chain_toml("", &[public.toml(""), relay.toml("private = true")])).await;
    let refusal = gateway.admin.at("/providers/standby/drain").post(&[], "").await;
    assert!(refusal.status == 409 && refusal.text.contains("takes transactions"), "{refusal:?}");
}

#[tokio::test]
async fn a_mistaken_request_is_told_why() {
    let Stack { gateway, .. } = &Stack::start("").await;
    let cases = [
        ("/providers/primry/drain", 404, "primary on dev"),
        ("/providers/primary/drain?chain=main", 404, "no chain"),
        ("/providers/primary/drain?force=please", 400, "force"),
        ("/health/providers", 405, "GET"),
        ("/", 404, "not JSON-RPC"),
    ];
    for (path, status, cause) in cases {
        let response = gateway.admin.at(path).post(&[], "").await;
        assert!(response.status == status && response.json()["error"].to_string().contains(cause), "{response:?}");
    }
    assert_eq!(gateway.admin.get("/providers/primary/drain").await.status, 405);
    assert_eq!(gateway.provider("primary").await["state"], "healthy");
}

#[tokio::test]
async fn the_history_counts_each_providers_calls_and_failures() {
    let Stack { gateway, primary, .. } = &Stack::start(NO_HEDGING).await;
    primary.inject(Fault::unavailable().on(READ).times(2));
    read_many(gateway, 1, 10).await;

    let history = gateway.admin.get("/health/history").await.json();
    let [primary, standby] = [0, 1].map(|index| &history["providers"][index]);
    let total = |steps: &Value| steps.as_array().unwrap().iter().filter_map(Value::as_f64).sum::<f64>();
    assert_eq!((&primary["chain"], &primary["name"]), (&json!("dev"), &json!("primary")));
    assert_eq!((total(&primary["failures"]), total(&standby["failures"])), (2.0, 0.0));
    assert!(total(&primary["attempts"]) + total(&standby["attempts"]) >= 12.0, "{history}");
    assert!(total(&primary["latency_ms"]) > 0.0, "{history}");
}
