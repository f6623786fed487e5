//! The watcher: resends, reorgs and replacements.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_hash_from_a_provider_that_never_relays_is_mined_through_another() {
    let stack = mining(EAGER).await;
    let Stack { primary, standby, gateway, .. } = &stack;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::Swallow.on(SEND));
    send(gateway, &payment).await;
    let record = mine_until(&stack, &payment, "confirmed").await;
    assert!(history(&record, "send").contains(&"the provider does not have it"), "{record}");
    assert!(sends(&[standby], &payment) > 0);
}

#[tokio::test]
async fn evicted_transactions_are_sent_again_in_nonce_order() {
    let stack = holding(PATIENT).await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    let payments = [2, 0, 3, 1].map(|nonce| Account::dev(0).transfer(nonce));
    for payment in &payments {
        send(gateway, payment).await;
    }
    anvil.call("anvil_dropAllTransactions", json!([])).await;
    primary.refuse().await;
    mine_until(&stack, &payments[2], "confirmed").await;
    let resent: Vec<_> = standby.calls(SEND).into_iter().map(|call| call.params[0].clone()).collect();
    assert_eq!(resent, [0, 1, 2, 3].map(|nonce| json!(Account::dev(0).transfer(nonce).raw)));
}

#[tokio::test]
async fn a_lost_backlog_longer_than_one_round_is_counted_and_all_of_it_mined() {
    let stack = holding(r#"confirmations = 1, resend_after = "1s", max_resends = 1000"#).await;
    let Stack { primary, standby, gateway, .. } = &stack;
    let payments: Vec<_> = (0..150).map(|nonce| Account::dev(0).transfer(nonce)).collect();
    primary.inject(Fault::Swallow.on(SEND));
    standby.inject(Fault::Swallow.on(SEND));
    gateway.batch(payments.iter().map(|payment| (SEND, json!([payment.raw])))).await;
    assert_eq!(gateway.nonce(Account::dev(0).address(), "pending").await, 150);
    primary.recover();
    // Blocks during the first, long round would only add load.
    eventually("most are in the pool", async || stack.anvil.nonce(Account::dev(0).address(), "pending").await >= 100)
        .await;
    mine_until(&stack, &payments[149], "confirmed").await;
}

#[tokio::test]
async fn an_outbid_transaction_is_sent_again_once_its_fee_bump_is_a_dead_letter() {
    let stack = holding(r#"confirmations = 1, resend_after = "500ms", max_resends = 2"#).await;
    let (first, bump) = (Account::dev(0).transfer(0), bumped(&Account::dev(0), 0));
    swallow(&stack, &bump);
    send(&stack.gateway, &bump).await;
    stack.primary.inject(Fault::Swallow.on(SEND).times(1));
    send(&stack.gateway, &first).await;
    mine_until(&stack, &first, "confirmed").await;
    let beaten = stack.gateway.wait_for_status(&bump, "replaced").await;
    assert_eq!(history(&beaten, "status"), ["submitting", "pending", "dead_letter", "replaced"]);
}

#[tokio::test]
async fn a_transaction_that_a_reorg_drops_is_mined_again() {
    let stack = holding(r#"confirmations = 5, resend_after = "10m""#).await;
    let Stack { anvil, gateway, .. } = &stack;
    let payment = Account::dev(0).transfer(0);
    anvil.mine(2).await;
    send(gateway, &payment).await;
    anvil.mine(1).await;
    let orphaned = gateway.wait_for_status(&payment, "included").await;
    anvil.reorg(1).await;
    let record = mine_until(&stack, &payment, "confirmed").await;
    assert_eq!(history(&record, "status"), ["submitting", "pending", "included", "pending", "included", "confirmed"]);
    assert_eq!(record["block_hash"], anvil.receipt(&payment).await["blockHash"]);
    assert_ne!(record["block_hash"], orphaned["block_hash"]);
}

#[tokio::test]
async fn a_fee_bump_leaves_one_confirmed_and_one_replaced_and_the_outbid_one_is_not_resent() {
    let stack = holding(EAGER).await;
    let Stack { primary, standby, gateway, .. } = &stack;
    let (first, bump) = (Account::dev(0).transfer(0), bumped(&Account::dev(0), 0));
    send(gateway, &first).await;
    send(gateway, &bump).await;
    let rounds = async |count| eventually("the bump is resent", async || sends(&[primary], &bump) >= count).await;
    rounds(2).await;
    let before = sends(&[primary, standby], &first);
    rounds(4).await;
    assert_eq!(sends(&[primary, standby], &first), before);

    mine_until(&stack, &bump, "confirmed").await;
    let replaced = gateway.wait_for_status(&first, "replaced").await;
    assert_eq!((&replaced["replaced_by"], &replaced["block_number"]), (&json!(bump.hash), &json!(null)));
}

#[tokio::test]
async fn a_cancellation_made_elsewhere_is_found_and_named() {
    let stack = holding(EAGER).await;
    let (account, anvil) = (Account::dev(0), &stack.anvil);
    let (payment, cancellation) = (account.transfer(0), bumped(&account, 0));
    send(&stack.gateway, &payment).await;
    anvil.send(&cancellation).await.result();
    anvil.mine(7).await;
    assert_eq!(mine_until(&stack, &payment, "replaced").await["replaced_by"], json!(cancellation.hash));
}

#[tokio::test]
async fn a_revert_is_confirmed_and_marked() {
    let stack = mining(PATIENT).await;
    let call = reverting_call(&stack, &Account::dev(0), 0).await;
    send(&stack.gateway, &call).await;
    assert_eq!(mine_until(&stack, &call, "confirmed").await["reverted"], true);
}

#[tokio::test]
async fn lookups_that_fail_or_lie_for_a_while_never_produce_a_wrong_status() {
    let Stack { anvil, primary, standby, gateway } = &holding(EAGER).await;
    let payment = Account::dev(0).transfer(0);
    send(gateway, &payment).await;
    // Mined while the gateway is away, so that it has only the providers' word for what happened.
    gateway.kill().await;
    anvil.mine(20).await;
    for method in [LOOKUP, RECEIPT] {
        primary.inject(Fault::Result(json!(null)).on(method));
        standby.inject(Fault::unavailable().on(method));
    }
    gateway.restart().await;
    let asked = primary.count(RECEIPT);
    gateway.wait_for_status(&payment, "included").await;
    primary.wait_for(RECEIPT, asked + 3).await;
    primary.recover();
    let record = gateway.wait_for_status(&payment, "confirmed").await;
    assert_eq!(history(&record, "status"), ["submitting", "pending", "included", "confirmed"]);
    assert_eq!((&record["block_number"], &record["reverted"]), (&json!(1), &json!(false)));
}

#[tokio::test]
async fn after_downtime_it_catches_up_on_what_was_mined_replaced_and_reorganised() {
    let stack = holding(r#"confirmations = 4, resend_after = "10m""#).await;
    let Stack { anvil, gateway, .. } = &stack;
    let [orphaned, mined, beaten] = [0, 1, 2].map(|account| Account::dev(account).transfer(0));
    anvil.mine(2).await;
    send(gateway, &orphaned).await;
    anvil.mine(1).await;
    gateway.wait_for_status(&orphaned, "included").await;
    gateway.kill().await;
    anvil.reorg(1).await;
    gateway.restart().await;
    mine_until(&stack, &orphaned, "confirmed").await;

    send(gateway, &mined).await;
    send(gateway, &beaten).await;
    gateway.kill().await;
    anvil.send(&bumped(&Account::dev(2), 0)).await.result();
    anvil.mine(50).await;
    gateway.restart().await;
    gateway.wait_for_status(&mined, "confirmed").await;
    gateway.wait_for_status(&beaten, "replaced").await;
}
