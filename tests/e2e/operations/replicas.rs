//! Several processes on one store.

use futures_util::future::join_all;
use serde_json::json;

use super::{BRISK, EAGER, Postgres, postgres, states, store_toml};
use crate::support::{
    Account, Anvil, Fault, Gateway, Launch, Provider, SEND, Signed, Stack, Webhook, chain_toml, eventually,
};

/// A watcher that can do nothing for a transaction would soon give it up.
const SHORT_LIVED: &str = r#"confirmations = 1, resend_after = "500ms", dead_letter_after = "3s""#;

/// Two gateways. Each reaches the node through a proxy of its own, named `node` in both configs.
struct Pair {
    gateways: [Gateway; 2],
    providers: [Provider; 2],
    /// A second proxy for each, named `spare`, which only some tests put in its config.
    spares: [Provider; 2],
    webhook: Webhook,
    anvil: Anvil,
    _postgres: Postgres,
}

impl Pair {
    async fn start(transactions: &str) -> Self {
        Self::start_with(transactions, |node, _| vec![node.toml("")]).await
    }

    /// `entries` writes a replica's providers, from its `node` and its `spare`.
    async fn start_with(transactions: &str, entries: impl Fn(&Provider, &Provider) -> Vec<String>) -> Self {
        let (anvil, postgres) = tokio::join!(Anvil::start(), postgres());
        let (providers, webhook) = ([(); 2].map(|()| Provider::start("node", &anvil)), Webhook::start());
        let spares = [(); 2].map(|()| Provider::start("spare", &anvil));
        let start = async |replica: usize| {
            let entries = entries(&providers[replica], &spares[replica]);
            let chain = chain_toml(&format!("{BRISK}transactions = {{ {transactions} }}"), &entries);
            let gateway = Gateway::start(&format!("{}{EAGER}{}{chain}", store_toml(&postgres), webhook.toml())).await;
            gateway.wait_for_state("node", "healthy").await;
            gateway
        };
        let gateways = tokio::join!(start(0), start(1)).into();
        Self { gateways, providers, spares, webhook, anvil, _postgres: postgres }
    }

    fn sends(&self) -> [usize; 2] {
        self.providers.each_ref().map(|provider| provider.count(SEND))
    }

    /// Which replica runs the watcher: the one that resends a transaction that was lost.
    async fn watcher(&self) -> usize {
        let lost = Account::dev(8).transfer(0);
        self.providers[0].inject(Fault::Swallow.on_send_of(&lost).times(1));
        self.gateways[0].send(&lost).await.result();
        self.anvil.receipt(&lost).await;
        usize::from(self.sends()[1] > 0)
    }

    /// Sends a payment through one replica, which must be confirmed without ever being a dead letter.
    async fn assert_confirms(&self, replica: usize, payment: &Signed) {
        let gateway = &self.gateways[replica];
        assert_eq!(gateway.send(payment).await.result(), json!(payment.hash));
        eventually("the payment is confirmed", async || {
            let record = gateway.record(payment).await;
            let history = record["history"].as_array().unwrap();
            assert!(history.iter().all(|line| line["what"] != "dead_letter"), "{record}");
            if record["status"] == "confirmed" { Ok(()) } else { Err(record.to_string()) }
        })
        .await;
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
async fn a_replica_that_has_lost_its_providers_hands_the_watcher_over() {
    let pair = Pair::start(SHORT_LIVED).await;
    let watcher = pair.watcher().await;
    pair.providers[watcher].refuse().await;
    pair.assert_confirms(1 - watcher, &Account::dev(0).transfer(0)).await;
}

/// Replicas that send through `node` and read through `spare`.
async fn with_split_roles() -> Pair {
    Pair::start_with(SHORT_LIVED, |node, spare| vec![node.toml("roles = ['write']"), spare.toml("roles = ['read']")])
        .await
}

#[tokio::test]
async fn a_replica_that_can_send_but_not_read_hands_the_watcher_over() {
    let pair = with_split_roles().await;
    let watcher = pair.watcher().await;
    pair.spares[watcher].refuse().await;
    pair.assert_confirms(1 - watcher, &Account::dev(0).transfer(0)).await;
}

#[tokio::test]
async fn a_replica_that_can_read_but_not_send_hands_the_watcher_over() {
    let pair = with_split_roles().await;
    let (watcher, payment) = (pair.watcher().await, Account::dev(0).transfer(0));
    pair.providers[watcher].refuse().await;
    // The first attempt is lost, so it takes a watcher that can resend.
    pair.providers[1 - watcher].inject(Fault::Swallow.on_send_of(&payment).times(1));
    pair.assert_confirms(1 - watcher, &payment).await;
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
