//! Why an unmined transaction is stuck, who is told, and the fees that mend it.

use serde_json::json;

use super::{SOON_STUCK, alerting, diagnosis, holding, poison, pool_is_full, raise_base_fee, send, send_all};
use crate::support::{Account, SEND, Stack, Webhook, eventually, quantity};

#[tokio::test]
async fn an_underpriced_payment_is_told_of_once_and_the_fees_given_replace_it_after_the_base_fee_doubles() {
    let statuses = Webhook::start();
    let (stack, alerts) = &alerting(&format!("{SOON_STUCK}, webhook_url = '{}'", statuses.url())).await;
    let (Stack { gateway, anvil, .. }, account) = (stack, Account::dev(0));
    let payments = [0, 1].map(|nonce| account.transfer(nonce));
    anvil.set_automine(false).await;
    send_all(gateway, &payments).await;
    raise_base_fee(stack, 100).await;

    diagnosis(gateway, &payments[1], "underpriced").await;
    let fees = &diagnosis(gateway, &payments[0], "underpriced").await["replace_with"];
    assert_eq!(*fees, json!({"maxFeePerGas": "0x2ed3fbf340", "maxPriorityFeePerGas": "0x430e2340"}));
    let told = eventually("the webhook hears why", async || {
        statuses
            .bodies()
            .into_iter()
            .find(|change| change["hash"] == json!(payments[0].hash) && change["diagnosis"]["cause"] == "underpriced")
    })
    .await;
    assert_eq!((&told["status"], &told["diagnosis"]["replace_with"]), (&json!("pending"), fees));
    let alert = alerts.wait_for_alert("transaction_stuck", "firing").await;
    assert_eq!(alert["sender"], json!(account.address()));

    let replacements = [0, 1].map(|nonce| {
        account.transfer_with(nonce, |replacement| {
            replacement.max_fee_per_gas = quantity(&fees["maxFeePerGas"]).into();
            replacement.max_priority_fee_per_gas = quantity(&fees["maxPriorityFeePerGas"]).into();
        })
    });
    send_all(gateway, &replacements).await;
    raise_base_fee(stack, 200).await;

    gateway.wait_for_status(&replacements[1], "confirmed").await;
    assert_eq!(gateway.wait_for_status(&payments[0], "replaced").await["diagnosis"], json!(null));
    alerts.wait_for_alert("transaction_stuck", "resolved").await;
    assert_eq!(alerts.alerts("transaction_stuck", "firing").len(), 1);
}

#[tokio::test]
async fn a_gap_an_empty_account_and_a_swallowed_send_each_get_their_cause_and_what_waits_in_line_gets_none() {
    let stack = &holding(SOON_STUCK).await;
    let gateway = &stack.gateway;
    poison(stack);
    let (gapped, unfunded) = (Account::dev(0).transfer(3), Account::unfunded().transfer(0));
    let [swallowed, in_line] = [0, 1].map(|nonce| Account::dev(1).transfer(nonce));
    send_all(gateway, &[swallowed.clone(), in_line.clone()]).await;
    send_all(gateway, &[gapped.clone(), unfunded.clone()]).await;

    let explanation = &diagnosis(gateway, &gapped, "nonce_gap").await["explanation"];
    assert!(explanation.as_str().unwrap().contains("nonce 0"), "{explanation}");
    diagnosis(gateway, &unfunded, "insufficient_funds").await;
    diagnosis(gateway, &swallowed, "not_relayed").await;
    assert_eq!(gateway.record(&in_line).await["diagnosis"], json!(null));
    let shown = gateway.cli(&["tx", "show", &swallowed.hash.to_string()]).await.succeeded();
    assert!(shown.contains("not_relayed") && shown.contains("maxFeePerGas 11250000000"), "{shown}");
}

#[tokio::test]
async fn a_payment_that_every_provider_refuses_to_take_back_is_stuck_in_their_words() {
    let stack = &holding("resend_after = '200ms', max_resends = 1000, stuck_after = '300ms'").await;
    let (Stack { gateway, primary, standby, anvil }, payment) = (stack, Account::dev(0).transfer(0));
    send(gateway, &payment).await;
    [primary, standby].iter().for_each(|provider| provider.inject(pool_is_full().on(SEND)));
    anvil.call("anvil_dropTransaction", json!([payment.hash])).await;

    let explanation = &diagnosis(gateway, &payment, "refused").await["explanation"];

    assert!(explanation.as_str().unwrap().ends_with("said: txpool is full"), "{explanation}");
}
