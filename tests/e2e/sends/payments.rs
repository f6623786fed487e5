//! A payments worker that follows docs/transactions.md pays each invoice exactly once.

use std::cell::Cell;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::json;

use super::*;
use crate::support::{Anvil, Rule, chain_of, quantity, request};

const WORKERS: usize = 8;
const INVOICES: usize = 1_000;
const KILLS: usize = 10;

/// `None` if the gateway gave no answer.
async fn call(gateway: &Gateway, headers: &[(&str, &str)], method: &str, params: Value) -> Option<Value> {
    gateway.try_post(headers, request(1, method, params).to_string()).await.ok().map(|reply| reply.json())
}

/// A `forgetful` worker crashes whenever the gateway does, and has only the key to stop it paying again.
async fn pay(gateway: &Gateway, account: &Account, invoice: usize, forgetful: bool) {
    let (key, mut signed) = (format!("invoice-{invoice}"), None);
    eventually("the invoice is paid", async || {
        if signed.is_none() {
            let count = call(gateway, &[], "eth_getTransactionCount", json!([account.address(), "pending"])).await?;
            signed = Some(account.transfer_with(quantity(count.get("result")?), |payment| {
                (payment.input, payment.gas_limit) = (key.clone().into_bytes().into(), 30_000);
            }));
        }
        let reply = call(gateway, &[("Idempotency-Key", &key)], SEND, json!([signed.as_ref()?.raw])).await;
        let reason = reply.as_ref().map_or(Some("outcome_unknown"), |reply| reply["error"]["data"]["reason"].as_str());
        if reason == Some("idempotency_key_used") || reply.as_ref().is_some_and(|reply| reply["result"].is_string()) {
            return Some(());
        }
        if forgetful || reason != Some("outcome_unknown") {
            signed = None;
        }
        None
    })
    .await;
}

fn fail_half_of_all_sends(provider: &Provider, seed: u64) {
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    provider.inject(Rule::hook(move |call| match (call.method == SEND).then(|| random.lock().u8(..4))? {
        0 => Some(Fault::DropBeforeDelivery),
        1 => Some(Fault::DropAfterDelivery),
        _ => None,
    }));
}

#[tokio::test]
async fn a_thousand_payments_arrive_exactly_once_through_failing_sends_and_ten_kills() {
    let anvil = Anvil::start_with(&["--block-time", "0.5"]).await;
    let providers = [Provider::start("primary", &anvil), Provider::start("standby", &anvil)];
    providers.iter().zip(1..).for_each(|(provider, seed)| fail_half_of_all_sends(provider, seed));
    let settings = settings(r#"confirmations = 2, resend_after = "1s", max_resends = 100"#);
    let gateway = &Gateway::start(&chain_of(&settings, &providers)).await;

    let paid = &Cell::new(0);
    let worker = async |worker| {
        let account = Account::dev(worker);
        for invoice in (worker..INVOICES).step_by(WORKERS) {
            pay(gateway, &account, invoice, worker % 2 == 0).await;
            paid.set(paid.get() + 1);
        }
    };
    let killer = async {
        for kill in 1..=KILLS {
            eventually("more is paid", async || paid.get() >= kill * INVOICES / (KILLS + 2)).await;
            gateway.restart().await;
        }
    };
    tokio::join!(join_all((0..WORKERS).map(worker)), killer);

    for status in ["submitting", "pending", "included", "dead_letter", "replaced"] {
        eventually(&format!("none is {status}"), async || {
            let page = gateway.admin.get(&format!("/transactions?limit=1&status={status}")).await.json();
            page["transactions"].get(0).map_or(Ok(()), |left| Err(left.to_string()))
        })
        .await;
    }
    assert_eq!(anvil.paid().await, INVOICES as u64);
    let confirmed =
        gateway.cli(&["tx", "list", "--status", "confirmed", "--limit", "2000", "--json"]).await.succeeded();
    assert_eq!(serde_json::from_str::<Value>(&confirmed).unwrap()["transactions"].as_array().unwrap().len(), INVOICES);
}
