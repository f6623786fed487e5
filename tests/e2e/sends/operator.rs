//! What operators and workers see of transactions: the routes, `backstop tx`, and the status webhook.

use serde_json::json;

use super::*;
use crate::support::Webhook;

fn hashes(page: &Value) -> Vec<Value> {
    page["transactions"].as_array().unwrap().iter().map(|transaction| transaction["hash"].clone()).collect()
}

#[tokio::test]
async fn the_list_is_paged_and_filtered_over_http_and_in_a_terminal() {
    let Stack { gateway, .. } = &holding(PATIENT).await;
    let payments = [Account::dev(0).transfer(0), Account::dev(1).transfer(0), Account::unfunded().transfer(0)];
    for payment in &payments {
        gateway.send(payment).await;
    }
    let [first, second, rejected] = payments.each_ref().map(|payment| json!(payment.hash));
    let list = async |query: &str| gateway.admin.get(&format!("/transactions?{query}")).await.json();
    let page = list("limit=2&chain=31337&status=").await;
    let rest = list(&format!("limit=2&after={}", page["next"].as_str().unwrap())).await;
    assert_eq!([hashes(&page), hashes(&rest)].concat(), [rejected.clone(), second.clone(), first]);
    assert_eq!(rest["next"], json!(null));
    assert_eq!(hashes(&list("status=rejected&chain=dev").await), [rejected]);
    assert!(hashes(&list("chain=other").await).is_empty());

    let from = Account::dev(1).address().to_string();
    let listed = gateway.cli(&["tx", "list", "--from", &from, "--json"]).await.succeeded();
    assert_eq!(hashes(&serde_json::from_str(&listed).unwrap()), [second]);
    let table = gateway.cli(&["tx", "list", "--status", "pending"]).await.succeeded();
    assert_eq!(payments.each_ref().map(|payment| table.contains(&payment.hash.to_string())), [true, true, false]);
    let shown = gateway.cli(&["tx", "show", &payments[2].hash.to_string()]).await.succeeded();
    assert!(["rejected", "first attempt", "primary", "funds"].iter().all(|text| shown.contains(text)), "{shown}");
}

#[tokio::test]
async fn a_request_that_cannot_be_met_says_why() {
    let Stack { gateway, .. } = &holding(PATIENT).await;
    let (pending, unknown) = (Account::dev(0).transfer(0), Account::dev(1).transfer(0).hash);
    send(gateway, &pending).await;
    for (path, status, why) in [
        ("?status=lost".into(), 400, "dead_letter"),
        ("?from=0x12".into(), 400, "from must be an address"),
        ("?after=1".into(), 400, "earlier page"),
        ("?limit=-1".into(), 400, "limit must be a number"),
        ("/0x12".into(), 400, "64 hex digits"),
        (format!("/{unknown}"), 404, "no transaction"),
        (format!("/{}?chain=other", pending.hash), 404, "no transaction"),
    ] {
        let reply = gateway.admin.get(&format!("/transactions{path}")).await;
        assert!(reply.status == status && reply.json()["error"].as_str().unwrap().contains(why), "{path}: {reply:?}");
    }
    for action in ["replay", "discard"] {
        let refusal = gateway.cli(&["tx", action, &pending.hash.to_string()]).await.failed();
        assert!(refusal.contains("it is pending"), "{refusal}");
    }
}

#[tokio::test]
async fn the_webhook_hears_each_change_in_order_and_signed_despite_its_outage_and_a_kill() {
    let webhook = Webhook::start();
    let stack = mining(&format!("{PATIENT}, webhook_url = '{}', webhook_secret = 'c2VjcmV0'", webhook.url())).await;
    let payment = Account::dev(0).transfer(0);
    stack.anvil.set_automine(false).await;
    webhook.respond_with(500);
    send(&stack.gateway, &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
    stack.gateway.kill().await;
    webhook.respond_with(200);
    stack.gateway.restart().await;

    eventually("the last change arrives", async || webhook.bodies().iter().any(|body| body["status"] == "confirmed"))
        .await;
    let mut bodies = webhook.bodies();
    bodies.dedup_by_key(|body| body["id"].clone());
    let changes: Vec<_> = bodies.iter().map(|body| json!([body["previous_status"], body["status"]])).collect();
    let expected =
        json!([[null, "submitting"], ["submitting", "pending"], ["pending", "included"], ["included", "confirmed"]]);
    assert_eq!(json!(changes), expected);
    assert!(bodies.iter().all(|body| body["hash"] == json!(payment.hash)));
    assert!(webhook.attempts().iter().all(|attempt| attempt.headers.contains_key("webhook-signature")));
}

#[tokio::test]
async fn a_finished_transaction_is_forgotten_after_its_retention_and_an_unfinished_one_is_not() {
    let Stack { gateway, .. } = &holding(&format!("{PATIENT}, retention = \"2s\"")).await;
    let (pending, rejected) = (Account::dev(0).transfer(0), Account::unfunded().transfer(0));
    send(gateway, &pending).await;
    gateway.send(&rejected).await.error();
    eventually("the rejected one is gone", async || gateway.transaction(rejected.hash).await.status == 404).await;
    assert_eq!(gateway.record(&pending).await["status"], "pending");
    let open = async || gateway.metric("backstop_transactions_live", &[]).await == 1.0;
    eventually("the other is counted", open).await;
}
