//! A store that outlives its chain: the name leaves the config, goes to another chain, or the node is reset.

use serde_json::json;

use super::*;
use crate::support::{Anvil, chain_toml};

#[tokio::test]
async fn a_rename_that_leaves_transactions_behind_alerts_until_the_name_is_back() {
    let webhook = Webhook::start();
    let stack = Stack::start_with(&webhook.toml(), &settings(PATIENT), "").await;
    let Stack { anvil, primary, gateway, .. } = &stack;
    let payment = Account::dev(0).transfer(0);
    anvil.set_automine(false).await;
    send(gateway, &payment).await;

    let config = format!("{}\n{}", webhook.toml(), chain_toml(&settings(PATIENT), &[primary.toml("")]));
    gateway.reload(&config.replace("name = \"dev\"", "name = \"renamed\"")).await;
    assert_eq!(webhook.wait_for_alert("transactions_unfollowed", "firing").await["chain"], "dev");
    gateway.restart().await;

    gateway.reload(&config).await;
    webhook.wait_for_alert("transactions_unfollowed", "resolved").await;
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn a_name_goes_to_another_chain_id_only_once_its_transactions_are_finished() {
    let stack = holding(PATIENT).await;
    let (gateway, payment) = (&stack.gateway, Account::dev(0).transfer(0));
    send(gateway, &payment).await;
    let node = Anvil::start_with(&["--chain-id", "5"]).await;
    let other = Provider::start("other", &node);
    let moved = chain_toml("chain_id = 5", &[other.toml("")]);

    gateway.reload(&moved).await;
    let failure = eventually("the reload fails", async || gateway.logged("reload failed").pop()).await;
    let error = failure["error"].as_str().unwrap();
    assert!(error.contains("chains[0].chain_id") && error.contains("chain id 31337"), "{error}");

    mine_until(&stack, &payment, "confirmed").await;
    gateway.reload(&moved).await;
    eventually("the other chain serves", async || gateway.call("eth_chainId", json!([])).await == "0x5").await;
}

#[tokio::test]
async fn confirmed_bytes_are_sent_again_only_to_a_chain_that_has_forgotten_them() {
    let stack = mining(PATIENT).await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    let (account, payment) = (Account::dev(0), Account::dev(0).transfer(0));
    let empty = anvil.call("evm_snapshot", json!([])).await;
    send(gateway, &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
    send(gateway, &payment).await;
    assert_eq!(sends(&[primary, standby], &payment), 1);

    anvil.call("evm_revert", json!([empty])).await;
    assert_eq!(anvil.nonce(account.address(), "latest").await, 0);
    send(gateway, &payment).await;
    eventually("it is mined again", async || anvil.nonce(account.address(), "latest").await == 1).await;
    let record = gateway.record(&payment).await;
    assert_eq!((&record["status"], history(&record, "send").len()), (&json!("confirmed"), 2));
}
