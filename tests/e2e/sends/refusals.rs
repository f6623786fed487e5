//! Errors that are recognised: which end a send, which pass it to the next provider, and which prove false.

use serde_json::json;

use super::*;

const FEE_CAP: &str = "tx fee (1.50 ether) exceeds the configured cap (1.00 ether)";

#[tokio::test]
async fn a_refusal_under_the_code_of_an_internal_error_is_a_refusal_and_no_fault_of_the_provider() {
    let Stack { primary, standby, gateway, .. } = &mining(PATIENT).await;
    let (account, payment) = (Account::dev(0), Account::dev(0).transfer(0));
    // Monad gives this code to every refusal of its pool.
    for provider in [primary, standby] {
        provider.inject(Fault::error(-32603, "Gas limit too low").on(SEND));
    }
    assert_eq!(gateway.send(&payment).await.error(), json!({"code": -32603, "message": "Gas limit too low"}));
    assert_eq!(gateway.nonce(account.address(), "pending").await, 0);
    assert_eq!((primary.count(SEND), standby.count(SEND)), (1, 0));
    assert_eq!(gateway.metric("backstop_attempts_total", &[("verdict", "fault")]).await, 0.0);
}

#[tokio::test]
async fn one_nodes_fee_cap_passes_it_to_the_next_and_is_a_refusal_only_if_all_have_it() {
    let Stack { anvil, primary, standby, gateway } = &mining(PATIENT).await;
    let (taken, refused) = (Account::dev(0).transfer(0), Account::dev(1).transfer(0));
    primary.inject(Fault::error(-32000, FEE_CAP).on(SEND));
    let reply = gateway.send(&taken).await;
    assert_eq!((reply.result(), reply.provider()), (json!(taken.hash), Some("standby")));
    anvil.receipt(&taken).await;

    standby.inject(Fault::error(-32000, "Transaction fee cap exceeded").on(SEND));
    assert_eq!(gateway.send(&refused).await.error()["message"], FEE_CAP);
}

#[tokio::test]
async fn a_declined_transaction_that_a_lookup_finds_gets_its_hash_with_no_second_send() {
    let Stack { anvil, primary, standby, gateway } = &holding(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    anvil.send(&payment).await.result();
    primary.inject(Fault::error(-32000, FEE_CAP).on(SEND));
    send(gateway, &payment).await;
    assert_eq!((primary.count(SEND), standby.count(SEND)), (1, 0));
}

#[tokio::test]
async fn a_provider_that_already_knows_it_makes_it_pending() {
    let Stack { primary, standby, gateway, .. } = &holding(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::error(-32000, "INTERNAL_ERROR: existing txn with same hash").on(SEND));
    send(gateway, &payment).await;
    assert_eq!(gateway.record(&payment).await["status"], "pending");
    assert_eq!(standby.count(SEND), 0);
}

#[tokio::test]
async fn a_provider_that_turns_it_away_unread_leaves_the_next_free_to_refuse_it() {
    let Stack { anvil, primary, gateway, .. } = &mining(PATIENT).await;
    let unfunded = Account::unfunded().transfer(0);
    primary.inject(Fault::bad_key().on(SEND));
    assert_eq!(gateway.send(&unfunded).await.error(), anvil.send(&unfunded).await.error());
    assert_eq!(primary.count(SEND), 1);
}

#[tokio::test]
async fn a_refused_transaction_that_is_mined_has_its_record_and_its_key_corrected_and_alerts() {
    let (stack, webhook) = alerting(PATIENT).await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    let (payment, signed_anew) = (Account::dev(0).transfer(0), Account::dev(0).transfer(1));
    anvil.set_automine(false).await;
    primary.hide_pool();
    standby.hide_pool();
    primary.inject(Fault::error_after_delivery(-32000, "insufficient funds for gas * price + value").on(SEND));
    send_keyed(gateway, "invoice", &payment).await.error();
    assert_eq!(gateway.record(&payment).await["status"], "rejected");

    // The search for it outlives the process that refused it.
    gateway.restart().await;
    mine_until(&stack, &payment, "confirmed").await;
    let alert = wait_for_alert_on(&webhook, &payment, "transaction_mined_after_refusal", "firing").await;
    assert_eq!(alert["severity"], "critical");
    let denial = send_keyed(gateway, "invoice", &signed_anew).await.error();
    assert_eq!(denial["data"], json!({"reason": "idempotency_key_used", "hash": payment.hash, "status": "confirmed"}));
    assert_eq!(sends(&[primary, standby], &payment), 1);
}

#[tokio::test]
async fn a_known_reason_from_a_node_that_has_passed_the_transaction_on_is_no_refusal() {
    let Stack { primary, standby, gateway, .. } = &holding(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::error_after_delivery(-32603, "An existing transaction had higher priority").on(SEND));
    send(gateway, &payment).await;
    assert_eq!(sends(&[primary, standby], &payment), 1);
}
