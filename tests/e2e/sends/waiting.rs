//! `eth_sendRawTransactionSync` (EIP-7966), which providers need not support.

use serde_json::json;

use super::*;

const SYNC: &str = "eth_sendRawTransactionSync";

#[tokio::test]
async fn a_sync_send_is_tracked_fails_over_and_then_waits_for_the_receipt() {
    let Stack { anvil, primary, standby, gateway } = &holding(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::DropBeforeDelivery.on(SEND));
    let (receipt, _) = tokio::join!(gateway.call(SYNC, json!([payment.raw, 30_000])), async {
        gateway.wait_for_status(&payment, "pending").await;
        anvil.mine(1).await
    });
    assert_eq!(receipt, anvil.receipt(&payment).await);
    assert_eq!(gateway.call(SYNC, json!([payment.raw])).await, receipt);
    assert_eq!(primary.count(SYNC) + standby.count(SYNC), 0);
}

#[tokio::test]
async fn a_timeout_is_code_4_with_the_hash_and_a_refusal_is_the_providers() {
    let Stack { anvil, gateway, .. } = &holding(PATIENT).await;
    let (payment, unfunded) = (Account::dev(0).transfer(0), Account::unfunded().transfer(0));
    for timeout in [json!(100), json!("0x64")] {
        let error = gateway.ask(SYNC, json!([payment.raw, timeout])).await.error();
        assert_eq!((&error["code"], &error["data"]), (&json!(4), &json!(payment.hash)));
        assert!(error["message"].as_str().unwrap().ends_with("100ms"), "{error}");
    }
    assert_eq!(gateway.ask(SYNC, json!([unfunded.raw])).await.error(), anvil.send(&unfunded).await.error());
}
