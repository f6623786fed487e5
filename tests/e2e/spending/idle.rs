//! A chain that is idle, or has left the config, leaves nothing running and nothing behind.

use std::collections::BTreeSet;

use super::*;

fn chains(names: &[String], node: &Provider) -> String {
    names.iter().map(|name| chain_of("", [node]).replace("\"dev\"", &format!("'{name}'"))).collect()
}

#[tokio::test]
async fn removed_chains_providers_and_clients_leave_no_metrics_behind() {
    let anvil = Anvil::start().await;
    let node = Provider::start("node", &anvil);
    let config = |round: u64| {
        let budget = "budget = { units = 1_000_000, period = 'day' }";
        let kept = chain_toml("", &[provider_toml(&format!("gone-{round}"), node.url(), budget)]);
        [client_toml(&format!("gone-{round}"), budget), kept, chains(&[format!("gone-{round}")], &node)].concat()
    };
    let gateway = started(Launch::config(&config(0))).await;

    for round in 0..10 {
        let at = |chain: &str| gateway.at(&format!("/{chain}/{}", key_of(&format!("gone-{round}"))));
        read(&at("dev")).await;
        at(&format!("gone-{round}")).send(&Account::dev(0).transfer(round)).await.result();
        gateway.apply(&config(round + 1)).await;
    }

    let metrics = gateway.admin.get("/metrics").await.text;
    let named: BTreeSet<_> = metrics.split('"').filter(|word| word.starts_with("gone-")).collect();
    assert_eq!(named, ["gone-10"].into());
}

#[tokio::test]
async fn a_watcher_starts_only_for_a_chain_that_has_a_transaction() {
    let anvil = Anvil::start().await;
    let node = Provider::start("node", &anvil);
    let names: Vec<_> = (0..20).map(|number| format!("chain-{number}")).collect();
    let gateway = started(Launch::config(&chains(&names, &node)).args(&["--log-level", "debug"])).await;
    let payment = Account::dev(0).transfer(0);

    gateway.at("/chain-7").send(&payment).await.result();

    gateway.wait_for_status(&payment, "included").await;
    let watched = gateway.logged("this process watches the chain's transactions");
    assert_eq!(watched.iter().map(|line| &line["chain"]).collect::<Vec<_>>(), ["chain-7"]);
}
