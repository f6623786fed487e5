//! `backstop store copy`, and a store that is swapped or taken away.

use std::fs;

use serde_json::{Value, json};

use super::{BRISK, alerting, postgres};
use crate::support::{Account, Anvil, Gateway, Launch, Output, Provider, SEND, Stack, Webhook, chain_of, eventually};

async fn copy(from: &str, to: &str) -> Output {
    Launch::default().run(&["store", "copy", from, to]).await
}

async fn stop(gateway: &Gateway) {
    gateway.terminate().await;
    assert!(gateway.exited().await.success());
}

async fn confirmed(gateway: &Gateway) -> Value {
    gateway.admin.get("/transactions?status=confirmed").await.json()
}

#[tokio::test]
async fn a_store_moves_to_postgres_and_back_with_its_keys_ladders_filters_and_messages() {
    let (anvil, postgres, webhook) = (Anvil::start().await, postgres().await, Webhook::start());
    let (provider, folder) = (Provider::start("node", &anvil), tempfile::tempdir().unwrap());
    let file = |name| format!("sqlite://{}/{name}", folder.path().display());
    let stores = [file("first.db"), postgres.url("postgres"), file("last.db")];
    let settings = format!(
        "{BRISK}transactions = {{ confirmations = 1, stuck_after = '300ms', webhook_url = '{}' }}",
        webhook.url()
    );
    let serve =
        async |store| Gateway::start(&format!("[store]\nurl = '{store}'\n{}", chain_of(&settings, [&provider]))).await;
    let pay = async |gateway: &Gateway, invoice: u64, nonce| {
        let payment = Account::dev(0).transfer(nonce);
        gateway.ask_with(&[("Idempotency-Key", &format!("invoice-{invoice}"))], SEND, json!([payment.raw])).await
    };
    webhook.respond_with(503);
    let mut gateway = serve(&stores[0]).await;
    let filter = gateway.call("eth_newBlockFilter", json!([])).await;
    // Behind a gap, so that it is not climbed yet.
    let ladder = Account::dev(1).ladder(1, [1, 5]);
    gateway.send_ladder("ladder", &ladder).await.result();

    for (round, pair) in (0..).zip(stores.windows(2)) {
        pay(&gateway, round, round).await.result();
        gateway.wait_for_status(&Account::dev(0).transfer(round), "confirmed").await;
        let before = confirmed(&gateway).await;
        let refusal = copy(&pair[0], &pair[1]).await.failed();
        assert!(refusal.contains("is using"), "{refusal}");
        stop(&gateway).await;

        let copied = copy(&pair[0], &pair[1]).await;
        assert!(
            copied.stderr.contains("transaction_keys: verified") && !copied.stdout.contains("hunter2"),
            "{copied:?}"
        );
        assert!(copied.succeeded().contains(&format!("Transactions: {}.", round + 2)));
        assert!(copy(&pair[0], &pair[1]).await.failed().contains("has transactions already"));

        gateway = serve(&pair[1]).await;
        assert_eq!(confirmed(&gateway).await, before);
        assert_eq!(pay(&gateway, 0, 9).await.error()["data"]["reason"], "idempotency_key_used");
        gateway.call("eth_getFilterChanges", json!([filter])).await;
    }

    webhook.respond_with(200);
    let confirmations = || webhook.bodies().iter().filter(|change| change["status"] == "confirmed").count();
    eventually("the messages of both earlier stores arrive", async || confirmations() == 2).await;
    anvil.set_automine(false).await;
    let filler = Account::dev(1).ladder(0, [5]);
    gateway.send(&filler[0]).await.result();
    anvil.call("anvil_setNextBlockBaseFeePerGas", json!(["0x6fc23ac00"])).await;
    anvil.mine(1).await;
    gateway.wait_for_status(&ladder[1], "pending").await;
}

#[tokio::test]
async fn a_gateway_on_an_empty_postgres_warns_and_no_copy_goes_into_it_or_from_nowhere() {
    let (Stack { gateway: old, primary, .. }, postgres) = &tokio::join!(Stack::start(""), postgres());
    let (source, target) = (format!("sqlite://{}/backstop.db", old.dir().display()), postgres.url("postgres"));
    stop(old).await;
    assert!(copy(&target, &source).await.failed().contains("no Backstop store"));
    assert!(copy(&format!("{source}x"), &target).await.failed().contains("no Backstop store"));

    let gateway = Launch::urls(&[primary.url(), "--store", &target]).serve().await;

    eventually("it warns", async || gateway.logs().contains("backstop store copy")).await;
    assert!(copy(&source, &target).await.failed().contains("a gateway is using postgres://"));
    stop(&gateway).await;
    copy(&source, &target).await.succeeded();
}

#[tokio::test]
async fn a_gateway_whose_file_is_taken_away_gives_no_hash_and_alerts_until_it_is_back() {
    let (Stack { gateway, primary, .. }, webhook) = &alerting().await;
    let (file, elsewhere) = (gateway.dir().join("backstop.db"), gateway.dir().join("elsewhere"));
    let payment = Account::dev(0).transfer(0);

    fs::rename(&file, &elsewhere).unwrap();
    assert_eq!(gateway.send(&payment).await.error()["data"]["reason"], "outcome_unknown");
    let alert = webhook.wait_for_alert("store_down", "firing").await;
    assert!(alert["summary"].as_str().unwrap().contains("deleted, moved or replaced"), "{alert}");
    assert_eq!(primary.count(SEND), 0);
    let status = eventually("the status names the alert", async || {
        Some(gateway.cli(&["status"]).await.stdout).filter(|status| status.contains("store_down"))
    })
    .await;
    assert!(status.starts_with("status: critical alert"), "{status}");

    fs::rename(&elsewhere, &file).unwrap();
    webhook.wait_for_alert("store_down", "resolved").await;
    assert_eq!(gateway.send(&payment).await.result(), json!(payment.hash));

    fs::remove_file(gateway.dir().join("backstop.db-wal")).unwrap();
    assert_eq!(gateway.send(&Account::dev(0).transfer(1)).await.error()["data"]["reason"], "outcome_unknown");
}
