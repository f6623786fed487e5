//! What geth's pool says of ordinary transactions, and what the sender is told.

use serde_json::json;

use super::{PATIENT, Stack, assert_refused, gateway, send};
use crate::support::{Account, Geth, Provider, SEND, Signed, eventually};

/// [`Account::transfer`] with both fees raised by so many percent.
fn raised(account: &Account, nonce: u64, percent: u128) -> Signed {
    account.transfer_with(nonce, |transaction| {
        transaction.max_fee_per_gas += transaction.max_fee_per_gas * percent / 100;
        transaction.max_priority_fee_per_gas += transaction.max_priority_fee_per_gas * percent / 100;
    })
}

#[tokio::test]
async fn an_underpriced_replacement_is_refused_and_a_fee_bump_replaces_the_payment() {
    let Stack { gateway, geth, .. } = &Stack::start(Geth::holding().await, PATIENT).await;
    let account = Account::dev(0);
    let (first, bump) = (account.transfer(0), raised(&account, 0, 10));
    send(gateway, &first).await;
    assert_refused(gateway, &raised(&account, 0, 9), "replacement transaction underpriced").await;
    assert_eq!(gateway.record(&first).await["status"], "pending");

    send(gateway, &bump).await;
    geth.release().await;
    gateway.wait_for_status(&bump, "confirmed").await;
    assert_eq!(gateway.wait_for_status(&first, "replaced").await["replaced_by"], json!(bump.hash));
    assert_eq!(geth.paid().await, 1);
}

#[tokio::test]
async fn a_stale_nonce_is_refused_and_a_mined_transaction_gets_its_hash() {
    let Stack { gateway, geth, .. } = &Stack::start(Geth::start().await, PATIENT).await;
    let account = Account::dev(0);
    let (mined_elsewhere, mined_here) = (account.transfer(0), account.transfer(1));
    geth.send(&mined_elsewhere).await.result();
    send(gateway, &mined_here).await;
    gateway.wait_for_status(&mined_here, "confirmed").await;
    let refusal = async || {
        let error = geth.send(&mined_elsewhere).await.error();
        error["message"].as_str().unwrap().contains("nonce too low")
    };
    eventually("geth's pool knows that the nonce is spent", refusal).await;

    for nonce in [0, 1] {
        assert_refused(gateway, &raised(&account, nonce, 50), "nonce too low").await;
    }
    send(gateway, &mined_here).await;
    send(gateway, &mined_elsewhere).await;
    gateway.wait_for_status(&mined_elsewhere, "confirmed").await;
    assert_eq!(geth.paid().await, 2);
}

#[tokio::test]
async fn a_transaction_behind_a_gap_waits_in_the_pool_and_is_mined_once_the_gap_is_filled() {
    let Stack { gateway, geth, .. } = &Stack::start(Geth::start().await, PATIENT).await;
    let account = Account::dev(0);
    let behind = account.transfer(1);
    send(gateway, &behind).await;
    assert_eq!(geth.call("txpool_status", json!([])).await, json!({"pending": "0x0", "queued": "0x1"}));
    assert_eq!(gateway.record(&behind).await["status"], "pending");
    assert_eq!(gateway.nonce(account.address(), "pending").await, 0);

    send(gateway, &account.transfer(0)).await;
    assert_eq!(gateway.nonce(account.address(), "pending").await, 2);
    gateway.wait_for_status(&behind, "confirmed").await;
    assert_eq!(geth.paid().await, 2);
}

#[tokio::test]
async fn what_no_node_can_take_is_refused_by_the_first_provider_which_is_not_blamed() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(Geth::start().await, PATIENT).await;
    let account = Account::dev(0);
    let short_of_gas = account.transfer_with(0, |transaction| transaction.gas_limit = 1_000);
    let tip_over_cap = account.transfer_with(0, |transaction| transaction.max_priority_fee_per_gas *= 20);
    assert_refused(gateway, &short_of_gas, "intrinsic gas too low").await;
    assert_refused(gateway, &tip_over_cap, "max priority fee per gas higher than max fee per gas").await;

    assert_eq!((primary.count(SEND), standby.count(SEND)), (2, 0));
    assert_eq!(gateway.provider("primary").await["state"], "healthy");
    assert_eq!(gateway.nonce(account.address(), "pending").await, 0);
}

#[tokio::test]
async fn a_fee_over_one_nodes_cap_goes_to_the_next_and_a_fee_over_every_cap_is_refused() {
    // In ether. A transfer may cost 0.00021, and geth's default cap is 1.
    let (strict, lenient) = tokio::join!(Geth::start_with(&["--rpc.txfeecap=0.0001"]), Geth::start());
    let (primary, standby) = (Provider::start("primary", &strict), Provider::start("standby", &lenient));
    let gateway = &gateway(PATIENT, [&primary, &standby]).await;
    let account = Account::dev(0);
    let over_both = account.transfer_with(0, |transaction| transaction.max_fee_per_gas *= 10_000);
    assert_refused(gateway, &over_both, "exceeds the configured cap").await;

    let over_one = account.transfer(0);
    send(gateway, &over_one).await;
    // The nodes are not peers, so the payment is looked for on the one that took it.
    assert_eq!(lenient.receipt(&over_one).await["status"], "0x1");
    assert_eq!((primary.count(SEND), standby.count(SEND)), (2, 2));
}
