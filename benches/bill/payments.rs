//! A worker makes payments with viem, and waits for each. The gateway's bill runs on until all are final.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use crate::{
    Bill, gateway_for,
    support::{Account, Anvil, Provider, node},
};

const PAYMENTS: u64 = 100;

/// Returns the count of payments that the recipient got.
async fn pay(anvil: &Anvil, url: &str, in_turn: bool) -> u64 {
    let given = json!({"url": url, "key": Account::dev(0).key(), "to": Account::RECIPIENT, "count": PAYMENTS, "inTurn": in_turn});
    let ended = node(include_str!("payments.js"), &[&given.to_string()]).kill_on_drop(true).output().await.unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    anvil.paid().await
}

async fn compare(workload: &str, in_turn: bool) -> f64 {
    let start = || Anvil::start_with(&["--block-time", "1"]);
    let (own, anvil) = tokio::join!(start(), start());
    let direct = [Provider::start("direct", &own)];
    let (gateway, providers) = gateway_for(&anvil, "", "").await;

    let paid = tokio::join!(pay(&own, direct[0].url(), in_turn), pay(&anvil, gateway.url(), in_turn));

    assert_eq!(paid, (PAYMENTS, PAYMENTS));
    let confirmed = async || gateway.metric("backstop_transactions_total", &[("status", "confirmed")]).await;
    for _ in 0..300 {
        if confirmed().await < PAYMENTS as f64 {
            sleep(Duration::from_secs(1)).await;
        }
    }
    assert_eq!(confirmed().await, PAYMENTS as f64);
    Bill::take(&providers).report(workload, &Bill::take(&direct))
}

#[tokio::test(flavor = "multi_thread")]
async fn payments() {
    let (together, in_turn) =
        tokio::join!(compare("100 payments, waited for together", false), compare("100 payments, in turn", true));

    assert!(together <= 1.0 && in_turn <= 1.0);
}
