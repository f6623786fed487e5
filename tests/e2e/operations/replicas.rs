//! Several processes on one store.

use futures_util::future::join_all;
use serde_json::json;

use super::{BRISK, EAGER, Postgres, postgres, states, store_toml};
use crate::support::{Account, Anvil, Fault, Gateway, Launch, Provider, SEND, Stack, Webhook, chain_toml, eventually};

/// Two gateways. Each reaches the node through a proxy of its own, named `node` in both configs.
struct Pair {
    gateways: [Gateway; 2],
    providers: [Provider; 2],
    webhook: Webhook,
    anvil: Anvil,
    _postgres: Postgres,
}

impl Pair {
    async fn start(transactions: &str) -> Self {
        let (anvil, postgres) = tokio::join!(Anvil::start(), postgres());
        let (providers, webhook) = ([(); 2].map(|()| Provider::start("node", &anvil)), Webhook::start());
        let start = async |provider: &Provider| {
            let chain = chain_toml(&format!("{BRISK}transactions = {{ {transactions} }}"), &[provider.toml("")]);
            let gateway = Gateway::start(&format!("{}{EAGER}{}{chain}", store_toml(&postgres), webhook.toml())).await;
            gateway.wait_for_state("node", "healthy").await;
            gateway
        };
        let gateways = tokio::join!(start(&providers[0]), start(&providers[1])).into();
        Self { gateways, providers, webhook, anvil, _postgres: postgres }
    }

    fn sends(&self) -> [usize; 2] {
        self.providers.each_ref().map(|provider| provider.count(SEND))
    }
}

#[tokio::test]
async fn a_transaction_given_to_both_replicas_at_once_is_stored_once_and_sent_once() {
    let pair = Pair::start("confirmations = 1").await;
    let transactions: Vec<_> = (0..8).map(|account| Account::dev(account).transfer(0)).collect();
    for transaction in &transactions {
        let replies = join_all(pair.gateways.iter().cycle().take(6).map(|gateway| gateway.send(transaction))).await;
        assert!(replies.iter().all(|reply| reply.result() == json!(transaction.hash)), "{replies:?}");
    }
    pair.anvil.mine(2).await;
    for (transaction, gateway) in transactions.iter().zip(pair.gateways.iter().cycle()) {
        gateway.wait_for_status(transaction, "confirmed").await;
    }
    assert_eq!(pair.sends().iter().sum::<usize>(), transactions.len());
    let listed = pair.gateways[0].admin.get("/transactions").await.json();
    assert_eq!(listed["transactions"].as_array().unwrap().len(), transactions.len());
}

#[tokio::test]
async fn when_the_watching_replica_is_killed_the_other_finishes_its_transactions() {
    let pair = Pair::start("confirmations = 1, resend_after = \"500ms\", max_resends = 100").await;
    for provider in &pair.providers {
        provider.inject(Fault::Swallow.on(SEND));
    }
    let transactions: Vec<_> = (0..5).map(|nonce| Account::dev(0).transfer(nonce)).collect();
    for transaction in &transactions {
        pair.gateways[0].send(transaction).await.result();
    }
    // Only the watcher resends.
    pair.providers.iter().for_each(Provider::clear_log);
    let watcher = eventually("a replica resends", async || pair.sends().iter().position(|&sends| sends > 0)).await;
    let survivor = 1 - watcher;
    assert_eq!(pair.sends()[survivor], 0);

    pair.gateways[watcher].kill().await;
    pair.providers[survivor].recover();
    pair.providers[survivor].wait_for(SEND, 1).await;

    pair.anvil.receipt(transactions.last().unwrap()).await;
    pair.anvil.mine(2).await;
    for transaction in &transactions {
        pair.gateways[survivor].wait_for_status(transaction, "confirmed").await;
    }
}

#[tokio::test]
async fn an_incident_pages_once_and_outlives_the_replica_that_saw_it_first() {
    let Pair { gateways, providers, webhook, .. } = &Pair::start("").await;
    providers[0].refuse().await;
    webhook.wait_for_alert("chain_down", "firing").await;
    providers[1].refuse().await;
    gateways[1].wait_for_state("node", "down").await;

    gateways[0].kill().await;
    providers[1].recover();
    for kind in ["chain_down", "provider_down"] {
        webhook.wait_for_alert(kind, "resolved").await;
        assert_eq!(states(webhook, kind), ["firing", "resolved"]);
    }
}

#[tokio::test]
async fn a_second_process_on_one_sqlite_file_is_refused_and_the_first_goes_on() {
    let Stack { primary, gateway, .. } = &Stack::start("").await;
    let store = format!("sqlite://{}/backstop.db", gateway.dir().display());
    let refusal = Launch::urls(&[primary.url(), "--store", &store]).refusal().await;
    assert!(refusal.contains("another Backstop process is using this file"), "{refusal}");

    let transaction = Account::dev(0).transfer(0);
    assert_eq!(gateway.send(&transaction).await.result(), json!(transaction.hash));
}
