//! No part of a provider's URL, and none of its keys, appears in anything that the program writes.

use serde_json::json;

use crate::support::{
    Account, Anvil, Fault, Launch, Provider, Rule, Webhook, chain_toml, eventually, provider_toml, traffic::*,
};

const SECRETS: [&str; 4] = ["pathkey0123456789", "querykey0123456789", "password0123456789", "headerkey0123456789"];

fn secret_url(provider: &Provider) -> String {
    let [path, query, password, _] = SECRETS;
    format!("{}/v2/{path}?key={query}", provider.url().replace("://", &format!("://user:{password}@")))
}

fn secret_chain(provider: &Provider) -> String {
    let header = format!("headers.x-token = '{}'", SECRETS[3]);
    chain_toml("", &[provider_toml(provider.name(), &secret_url(provider), &header)])
}

#[track_caller]
fn assert_clean(output: &str, provider: &Provider) {
    for secret in SECRETS.into_iter().chain(provider.url().strip_prefix("http://")) {
        let leak = output.lines().find(|line| line.contains(secret));
        assert_eq!(leak, None);
    }
}

/// Real providers quote the request in their errors.
fn indiscreet_faults() -> Vec<Fault> {
    let quote = format!("POST {} failed", SECRETS.join(" "));
    let redirect = vec![("location", format!("/moved/{}", SECRETS[0]))];
    vec![
        Fault::error(-32099, &quote),
        Fault::error(-32602, &format!("invalid argument: {quote}")),
        Fault::Error(json!({"code": -32601, "message": "method not found", "data": quote})),
        Fault::Http { status: 308, headers: redirect, body: quote.clone() },
        Fault::Text(quote.clone()),
        Fault::CutOff,
        Fault::http(502, &quote),
        Fault::http(401, &quote),
    ]
}

#[tokio::test]
async fn no_log_metric_reply_or_alert_holds_a_secret_whatever_the_provider_says() {
    let (anvil, webhook) = (Anvil::start().await, Webhook::start());
    let provider = Provider::start("only", &anvil);
    let config = webhook.toml() + &secret_chain(&provider);
    let gateway = Launch::config(&config).args(&["--log-level", "trace"]).serve().await;
    read(&gateway).await;
    let explained_read = async || gateway.ask_with(&[("x-backstop-explain", "1")], READ, Echo::next().params()).await;

    for (nonce, fault) in (0..).zip(indiscreet_faults()) {
        provider.inject(Rule::from(fault));
        let transaction = Account::dev(0).transfer(nonce);
        let replies = [explained_read().await, gateway.send(&transaction).await];
        assert_clean(&format!("{replies:?}"), &provider);
        for path in ["/health/providers", "/metrics", "/readyz", "/", &format!("/transactions/{}", transaction.hash)] {
            assert_clean(&gateway.admin.get(path).await.text, &provider);
        }
    }
    provider.refuse().await;
    eventually("chain_down fires", async || {
        assert_clean(&format!("{:?}", explained_read().await), &provider);
        !webhook.alerts("chain_down", "firing").is_empty()
    })
    .await;

    assert_clean(&format!("{:?}", (webhook.attempts(), gateway.cli(&["status"]).await)), &provider);
    assert_clean(&gateway.logs(), &provider);
}

#[tokio::test]
async fn check_holds_no_secret_whatever_the_provider_says() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("only", &anvil);
    let launch = Launch::config(&secret_chain(&provider));

    for fault in indiscreet_faults() {
        provider.inject(fault);
        let output = launch.run(&["check"]).await;
        assert!(!output.success);
        assert_clean(&format!("{output:?}"), &provider);
    }
}

#[tokio::test]
async fn a_mistake_beside_a_secret_does_not_quote_it() {
    let anvil = Anvil::start().await;
    let provider = Provider::start("only", &anvil);
    let url = secret_url(&provider);
    let lines = [
        format!("url = {url}"),
        format!("url = '{url}"),
        format!("url = ['{url}']"),
        format!("url = 'htp{url}'"),
        format!("url = '{url} x'"),
        format!("uri = '{url}'"),
        format!("url = '{url}'\nheaders = '{}'", SECRETS[3]),
        format!("url = '{url}'\nroles = ['{url}']"),
        format!("url = '{url}'\n[server]\nmax_buffered = '{url}'"),
    ];
    let files =
        lines.map(|line| Launch::config(&chain_toml("", &[format!("[[chains.providers]]\nname = 'a'\n{line}")])));
    let flags = [Launch::urls(&[&format!("x{url}")]), Launch::urls(&[&url, "--store", &format!("mysql{url}")])];

    for launch in files.into_iter().chain(flags) {
        assert_clean(&launch.refusal().await, &provider);
    }
}
