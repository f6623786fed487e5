//! Which faults alert, and how alerts survive restarts and bad receivers.

use std::time::Duration;

use serde_json::json;

use super::{BRISK, EAGER, alerting, states, wait_until_firing};
use crate::support::{Account, Anvil, Fault, Gateway, Lone, Provider, SEND, Stack, Webhook, chain_toml, eventually};

#[tokio::test]
async fn with_default_timing_an_outage_fires_once_and_resolves_once() {
    let webhook = Webhook::start();
    let Stack { primary, standby, gateway, .. } = &Stack::start_with(&webhook.toml(), BRISK, "").await;
    primary.inject(Fault::unavailable());
    let firing = webhook.wait_for_alert("provider_down", "firing").await;
    assert_eq!([&firing["chain"], &firing["provider"], &firing["severity"]], ["dev", "primary", "warning"]);
    let summary = firing["summary"].as_str().unwrap();
    assert!(summary.contains("503") && summary.contains("Still serving: standby"), "{summary}");
    assert!(firing["action"].as_str().unwrap().contains("status page"));
    firing["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();

    standby.refuse().await;
    assert_eq!(webhook.wait_for_alert("chain_down", "firing").await["severity"], "critical");
    primary.recover();
    standby.recover();
    webhook.wait_for_alert("chain_down", "resolved").await;
    eventually("both providers resolve", async || webhook.alerts("provider_down", "resolved").len() == 2).await;

    assert_eq!(states(&webhook, "chain_down"), ["firing", "resolved"]);
    assert_eq!(states(&webhook, "provider_down"), ["firing", "firing", "resolved", "resolved"]);
    assert!(webhook.alerts("provider_down", "resolved").iter().any(|resolved| resolved["id"] == firing["id"]));
    assert_eq!(gateway.logged("alert firing")[0]["id"], firing["id"]);
    assert!(!format!("{:?}", webhook.bodies()).contains(primary.url()));
}

#[tokio::test]
async fn each_way_that_a_provider_fails_has_its_own_alert() {
    let (anvil, other_chain) = tokio::join!(Anvil::start(), Anvil::start_with(&["--chain-id", "5"]));
    let providers = ["good", "behind", "busy", "spent", "locked"].map(|name| Provider::start(name, &anvil));
    let [_, behind, busy, spent, locked] = &providers;
    let stranger = Provider::start("stranger", &other_chain);
    let webhook = Webhook::start();
    let entries: Vec<_> = providers.iter().chain([&stranger]).map(|provider| provider.toml("")).collect();
    let chain = chain_toml(&format!("chain_id = 31337\n{BRISK}"), &entries);
    let gateway = Gateway::start(&format!("{EAGER}{}{chain}", webhook.toml())).await;
    gateway.wait_for_state("behind", "healthy").await;

    behind.freeze(0);
    anvil.mine(40).await;
    busy.inject(Fault::throttle(Some(300)));
    spent.inject(Fault::http(402, "Payment Required"));
    locked.inject(Fault::bad_key());
    for (kind, provider) in [
        ("provider_lagging", "behind"),
        ("provider_throttled", "busy"),
        ("provider_out_of_quota", "spent"),
        ("provider_unauthorized", "locked"),
        ("provider_wrong_chain", "stranger"),
    ] {
        assert_eq!(webhook.wait_for_alert(kind, "firing").await["provider"], provider);
    }
    assert!(webhook.wait_for_alert("last_provider", "firing").await["summary"].as_str().unwrap().contains("good"));

    behind.recover();
    webhook.wait_for_alert("provider_lagging", "resolved").await;
    webhook.wait_for_alert("last_provider", "resolved").await;
}

#[tokio::test]
async fn losing_the_only_relay_is_critical_although_a_public_provider_is_up() {
    let webhook = Webhook::start();
    let Stack { primary: relay, gateway, .. } = &Stack::configured(|relay, public| {
        format!("{EAGER}{}{}", webhook.toml(), chain_toml(BRISK, &[relay.toml("private = true"), public.toml("")]))
    })
    .await;
    relay.refuse().await;
    // A relay is not polled, so only sends can find it down.
    for account in 0..2 {
        gateway.send(&Account::dev(account).transfer(0)).await.error();
    }
    assert_eq!(webhook.wait_for_alert("sends_down", "firing").await["severity"], "critical");
    relay.recover();
    webhook.wait_for_alert("sends_down", "resolved").await;
    assert!(states(&webhook, "chain_down").is_empty());
}

#[tokio::test]
async fn a_dead_letter_alerts_until_it_is_discarded() {
    let webhook = Webhook::start();
    let chain = format!("{BRISK}transactions = {{ resend_after = \"200ms\", max_resends = 1 }}");
    let Stack { primary, standby, gateway, .. } = &Stack::start_with(&webhook.toml(), &chain, "").await;
    for provider in [primary, standby] {
        provider.inject(Fault::Swallow.on(SEND));
    }
    let transaction = Account::dev(0).transfer(0);
    gateway.send(&transaction).await.result();
    let alert = webhook.wait_for_alert("transaction_dead_letter", "firing").await;
    assert_eq!(alert["transaction"], json!(transaction.hash));

    gateway.cli(&["tx", "discard", &transaction.hash.to_string()]).await.succeeded();
    assert_eq!(webhook.wait_for_alert("transaction_dead_letter", "resolved").await["id"], alert["id"]);
    assert_eq!(states(&webhook, "transaction_dead_letter"), ["firing", "resolved"]);
}

#[tokio::test]
async fn a_refused_alert_survives_a_kill_and_does_not_fire_twice() {
    let (Stack { primary, gateway, .. }, webhook) = &alerting().await;
    webhook.respond_with(500);
    primary.refuse().await;
    let tries = || webhook.attempts().into_iter().filter(|attempt| attempt.json["kind"] == "provider_down");
    eventually("the alert is tried twice", async || webhook.attempts().len() >= 2).await;
    wait_until_firing(gateway, "provider_down", 1).await;
    gateway.kill().await;

    webhook.respond_with(200);
    gateway.restart().await;
    gateway.wait_for_state("primary", "down").await;
    webhook.wait_for_alert("provider_down", "firing").await;
    primary.recover();
    let resolved = webhook.wait_for_alert("provider_down", "resolved").await;
    assert_eq!(states(webhook, "provider_down"), ["firing", "resolved"]);
    assert!(tries().all(|attempt| attempt.json["id"] == resolved["id"]));
}

#[tokio::test]
async fn a_hung_receiver_holds_up_no_call_and_no_other_receiver() {
    let (hung, working) = (Webhook::start(), Webhook::start());
    hung.delay(Duration::from_secs(3600));
    let root = format!("{EAGER}{}{}", hung.toml(), working.toml());
    let Stack { primary, gateway, .. } = &Stack::start_with(&root, BRISK, "").await;
    primary.refuse().await;
    eventually("the hung receiver is called", async || !hung.attempts().is_empty()).await;

    let transaction = Account::dev(0).transfer(0);
    assert_eq!(gateway.send(&transaction).await.result(), json!(transaction.hash));
    working.wait_for_alert("provider_down", "firing").await;
    primary.recover();
    working.wait_for_alert("provider_down", "resolved").await;
}

#[tokio::test]
async fn a_reload_sends_the_backlog_to_the_corrected_receiver_and_resolves_a_removed_provider() {
    let (Stack { primary, standby, gateway, .. }, wrong) = &alerting().await;
    wrong.respond_with(404);
    primary.refuse().await;
    wait_until_firing(gateway, "provider_down", 1).await;

    let right = Webhook::start();
    gateway.reload(&format!("{EAGER}{}{}", right.toml(), chain_toml(BRISK, &[standby.toml("")]))).await;
    right.wait_for_alert("provider_down", "resolved").await;
    assert_eq!(states(&right, "provider_down"), ["firing", "resolved"]);
}

#[tokio::test]
async fn a_receiver_added_during_an_incident_hears_of_it() {
    let (Stack { primary, standby, gateway, .. }, first) = &alerting().await;
    primary.refuse().await;
    let firing = first.wait_for_alert("provider_down", "firing").await;

    let (added, chain) = (Webhook::start(), chain_toml(BRISK, &[primary.toml(""), standby.toml("")]));
    gateway.reload(&format!("{EAGER}{}{}{chain}", first.toml(), added.toml())).await;
    assert_eq!(added.wait_for_alert("provider_down", "firing").await, firing);
    primary.recover();
    for webhook in [first, &added] {
        webhook.wait_for_alert("provider_down", "resolved").await;
        assert_eq!(states(webhook, "provider_down"), ["firing", "resolved"]);
    }
}

async fn with_one_provider(chain: &str) -> (Lone, Webhook) {
    let webhook = Webhook::start();
    (Lone::start_with(&format!("{EAGER}{}", webhook.toml()), &format!("{BRISK}{chain}"), "").await, webhook)
}

#[tokio::test]
async fn a_pause_that_callers_wait_out_is_not_critical() {
    let (Lone { gateway, provider, .. }, webhook) = &with_one_provider("").await;
    provider.inject(Fault::throttle(Some(4)).on("eth_getBalance").times(1));
    gateway.call("eth_getBalance", json!([Account::dev(0).address(), "latest"])).await;
    webhook.wait_for_alert("provider_throttled", "resolved").await;
    assert!(webhook.bodies().iter().all(|alert| alert["severity"] == "warning"), "{:?}", webhook.bodies());
}

#[tokio::test]
async fn an_outage_by_long_pauses_lasts_until_the_last_pause_ends() {
    let (Lone { provider, .. }, webhook) = &with_one_provider("request_timeout = \"6s\"").await;
    provider.inject(Fault::throttle(Some(12)));
    webhook.wait_for_alert("chain_down", "firing").await;
    provider.clear_log();
    provider.recover();
    for kind in ["chain_down", "sends_down"] {
        webhook.wait_for_alert(kind, "resolved").await;
        assert_ne!(provider.count("eth_getBlockByNumber"), 0, "{kind} resolved before the provider was asked");
        assert_eq!(states(webhook, kind), ["firing", "resolved"]);
    }
}

#[tokio::test]
async fn an_alert_gives_the_present_cause_and_a_failing_provider_that_turns_to_throttling_has_not_recovered() {
    let (Stack { gateway, primary, standby, .. }, webhook) = &alerting().await;
    let summary_has = async |words: &str| {
        let firing = gateway.admin.get("/alerts").await.json()["alerts"].take();
        let is_first = |alert: &&serde_json::Value| alert["kind"] == "provider_down" && alert["provider"] == "primary";
        firing
            .as_array()
            .unwrap()
            .iter()
            .find(is_first)
            .is_some_and(|alert| alert["summary"].to_string().contains(words))
    };
    primary.inject(Fault::unavailable());
    webhook.wait_for_alert("last_provider", "firing").await;
    eventually("it names who serves", async || summary_has("Still serving: standby").await).await;

    primary.inject(Fault::throttle(Some(3)));
    webhook.wait_for_alert("provider_throttled", "firing").await;
    eventually("it names the throttling", async || summary_has("Too Many Requests").await).await;
    primary.inject(Fault::bad_key());
    eventually("it names the key", async || summary_has("rejects its key").await).await;
    assert_eq!(states(webhook, "last_provider"), ["firing"]);

    standby.refuse().await;
    gateway.wait_for_state("standby", "down").await;
    eventually("it names nobody as serving", async || !summary_has("Still serving").await).await;
}
