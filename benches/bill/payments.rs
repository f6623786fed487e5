//! A worker makes payments with viem, and waits for each. The gateway's bill runs on until all are final.

use std::time::Duration;

use futures_util::future::join_all;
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

async fn compare(in_turn: bool, settings: &str) -> f64 {
    let start = || Anvil::start_with(&["--block-time", "1"]);
    let (own, anvil) = tokio::join!(start(), start());
    let direct = [Provider::start("direct", &own)];
    let (gateway, providers) = gateway_for(&anvil, "", settings).await;

    let paid = tokio::join!(pay(&own, direct[0].url(), in_turn), pay(&anvil, gateway.url(), in_turn));

    assert_eq!(paid, (PAYMENTS, PAYMENTS));
    let confirmed = async || gateway.metric("backstop_transactions_total", &[("status", "confirmed")]).await;
    for _ in 0..300 {
        if confirmed().await < PAYMENTS as f64 {
            sleep(Duration::from_secs(1)).await;
        }
    }
    assert_eq!(confirmed().await, PAYMENTS as f64);
    let workload = format!("100 payments, waited for {} {settings}", if in_turn { "in turn" } else { "together" });
    Bill::take(&providers).report(&workload, &Bill::take(&direct))
}

#[tokio::test(flavor = "multi_thread")]
async fn payments() {
    let cases = [false, true].map(|in_turn| ["", "max_age = '1s'"].map(|settings| compare(in_turn, settings)));

    let shares = join_all(cases.map(join_all)).await;

    assert!(shares.iter().all(|shares| shares[1] <= 1.0), "with max_age they should cost no more than direct");
}
