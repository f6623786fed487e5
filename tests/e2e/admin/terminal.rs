//! `backstop status`, `drain` and `restore`.

use serde_json::Value;

use crate::support::{
    Anvil, Fault, Gateway, Launch, Provider, Stack, eventually,
    traffic::{read, try_read},
};

fn state_in<'a>(report: &'a str, provider: &str) -> &'a str {
    let mut rows = report.lines().map(str::split_whitespace);
    rows.find_map(|mut row| row.next().filter(|name| *name == provider).and(row.next())).expect(report)
}

#[tokio::test]
async fn status_shows_an_outage_with_its_cause_and_its_alert() {
    let Stack { gateway, primary, standby, .. } = &Stack::start_with(super::PROMPT_ALERTS, "", "").await;
    let calm = gateway.cli(&["status"]).await.succeeded();
    assert!(calm.starts_with("status: ok, store: up") && calm.contains("dev (chain id 31337)"), "{calm}");

    primary.inject(Fault::http(502, "\x1b[2Jupstream is on fire"));
    eventually("an alert fires", async || {
        read(gateway).await;
        gateway.admin.get("/alerts").await.text.contains("provider_down")
    })
    .await;
    let report = gateway.cli(&["status"]).await.succeeded();
    assert_eq!([state_in(&report, "primary"), state_in(&report, "standby")], ["down", "healthy"]);
    assert!(report.contains("502") && report.contains("provider_down") && !report.contains('\x1b'), "{report}");
    let json: Value = serde_json::from_str(&gateway.cli(&["status", "--json"]).await.succeeded()).unwrap();
    assert_eq!(json["status"], "degraded");
    assert!(json["alerts"][0]["summary"].is_string());

    standby.refuse().await;
    eventually("the chain is down", async || {
        try_read(gateway).await.status == 503 && gateway.health().await["status"] == "down"
    })
    .await;
    let output = gateway.cli(&["status"]).await;
    assert_eq!((output.success, state_in(&output.stdout, "standby")), (false, "down"));
}

#[tokio::test]
async fn a_provider_is_drained_and_restored_on_one_chain_alone() {
    let nodes = [Anvil::start().await, Anvil::start_with(&["--chain-id", "5"]).await];
    let providers = nodes.each_ref().map(|node| Provider::start("shared", node));
    let chain = |name, provider: &Provider| format!("[[chains]]\nname = \"{name}\"\n{}", provider.toml(""));
    let gateway = Gateway::start(&(chain("one", &providers[0]) + &chain("two", &providers[1]))).await;

    assert!(gateway.cli(&["drain", "shared"]).await.failed().contains("shared on one, shared on two"));
    assert!(gateway.cli(&["drain", "shared", "--chain", "two"]).await.failed().contains("force"));
    let drained = gateway.cli(&["drain", "shared", "--chain", "two", "--force"]).await.succeeded();
    assert_eq!(drained, "shared on two is drained\n");
    assert_eq!(try_read(&gateway.at("/two")).await.status, 503);
    read(&gateway.at("/one")).await;

    gateway.cli(&["restore", "shared", "--chain", "two"]).await.succeeded();
    read(&gateway.at("/two")).await;
}

#[tokio::test]
async fn the_wrong_address_gets_a_message_that_names_the_mend() {
    let Stack { gateway, .. } = &Stack::start("").await;
    let status = async |address: &str| Launch::default().run(&["status", "--admin", address]).await;
    status(gateway.admin.url().trim_start_matches("http://")).await.succeeded();
    assert!(status(gateway.url()).await.failed().contains("server.admin_listen"));
    gateway.kill().await;
    assert!(status(gateway.admin.url()).await.failed().contains("Is Backstop running?"));
}
