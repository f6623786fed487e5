//! What operators see of transactions: the routes and `backstop tx`.

use serde_json::json;

use super::*;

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
    let rejected = Account::unfunded().transfer(0);
    gateway.send(&rejected).await.error();
    for (action, transaction, why) in [("replay", &pending, "it is pending"), ("discard", &rejected, "it is rejected")]
    {
        let refusal = gateway.cli(&["tx", action, &transaction.hash.to_string()]).await.failed();
        assert!(refusal.contains(why), "{refusal}");
    }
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
