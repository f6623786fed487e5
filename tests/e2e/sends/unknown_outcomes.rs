//! An error that is not a recognised refusal proves nothing: the transaction may be on its way (W3).

use serde_json::json;

use super::*;

/// What an L2 node says when its call to the sequencer fails.
const FORWARDING_ERROR: &str = "520 : error code: 520";
const UNRECOGNISED_ERROR: &str = "the moon is in the wrong phase";

/// The sequencer takes the payment, every provider answers with this error, and none finds it until its block.
async fn assert_paid_once_despite(code: i64, message: &str) {
    let stack = holding(PATIENT).await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    for provider in [primary, standby] {
        provider.hide_pool();
        provider.inject(Fault::error_after_delivery(code, message).on(SEND));
    }
    let (payment, signed_anew) = (Account::dev(0).transfer(0), Account::dev(0).transfer(1));
    assert_eq!(send_keyed(gateway, "invoice", &payment).await.result(), json!(payment.hash));
    assert_eq!(gateway.nonce(Account::dev(0).address(), "pending").await, 1);
    let denial = send_keyed(gateway, "invoice", &signed_anew).await.error();
    assert_eq!(denial["data"], json!({"reason": "idempotency_key_used", "hash": payment.hash, "status": "submitting"}));
    mine_until(&stack, &payment, "confirmed").await;
    assert_eq!(anvil.paid().await, 1);
}

#[tokio::test]
async fn a_forwarding_error_after_the_sequencer_took_it_is_answered_with_the_hash() {
    assert_paid_once_despite(-32000, FORWARDING_ERROR).await;
}

#[tokio::test]
async fn a_forwarding_error_under_the_code_of_a_revert_is_answered_with_the_hash() {
    assert_paid_once_despite(3, "Request rejected `504`").await;
}

#[tokio::test]
async fn an_error_that_no_rule_knows_is_answered_with_the_hash() {
    assert_paid_once_despite(-32000, UNRECOGNISED_ERROR).await;
}

#[tokio::test]
async fn an_error_that_no_rule_knows_is_answered_with_the_hash_even_under_the_code_of_invalid_params() {
    assert_paid_once_despite(-32602, UNRECOGNISED_ERROR).await;
}

#[tokio::test]
async fn after_an_unrecognised_error_every_provider_is_asked_for_it_and_then_the_next_is_sent_it() {
    let Stack { anvil, primary, standby, gateway } = &mining(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    primary.inject(Fault::error(-32000, UNRECOGNISED_ERROR).on(SEND));
    send(gateway, &payment).await;
    anvil.receipt(&payment).await;
    let second_send = standby.calls(SEND)[0].sequence;
    for provider in [primary, standby] {
        let asked_first = provider.calls(LOOKUP).iter().any(|lookup| lookup.sequence < second_send);
        assert!(asked_first, "{} was not asked", provider.name());
    }
}

#[tokio::test]
async fn a_transaction_that_keeps_drawing_one_unrecognised_error_becomes_a_dead_letter_early() {
    // Neither its resends nor its time can run out during the test.
    let (stack, webhook) = alerting(EAGER).await;
    let Stack { primary, standby, gateway, .. } = &stack;
    let payment = Account::dev(0).transfer(0);
    for provider in [primary, standby] {
        provider.inject(Fault::error(-32000, UNRECOGNISED_ERROR).on(SEND));
    }
    send(gateway, &payment).await;
    wait_for_alert_on(&webhook, &payment, "transaction_dead_letter", "firing").await;
    let record = gateway.record(&payment).await;
    assert!(record["problem"].as_str().unwrap().contains(UNRECOGNISED_ERROR), "{record}");
    assert_eq!(record["resends"], 3);
}

#[tokio::test]
async fn a_sequencer_that_stays_out_of_reach_makes_no_early_dead_letter() {
    let stack = mining(r#"confirmations = 2, resend_after = "100ms", max_resends = 1000"#).await;
    let Stack { primary, standby, gateway, .. } = &stack;
    let payment = Account::dev(0).transfer(0);
    for provider in [primary, standby] {
        provider.inject(Fault::error(-32000, FORWARDING_ERROR).on(SEND));
    }
    send(gateway, &payment).await;
    eventually("it is resent five times", async || gateway.record(&payment).await["resends"].as_u64() >= Some(5)).await;
    primary.recover();
    let record = mine_until(&stack, &payment, "confirmed").await;
    assert!(!history(&record, "status").contains(&"dead_letter"), "{record}");
}

#[tokio::test]
async fn a_tip_above_the_fee_cap_is_refused_whatever_became_of_its_attempt() {
    let Stack { primary, standby, gateway, .. } = &mining(PATIENT).await;
    let faults =
        [Fault::DropBeforeDelivery, Fault::error(-32000, UNRECOGNISED_ERROR), Fault::error(-32000, FORWARDING_ERROR)];
    for (account, fault) in [0, 1, 2].map(Account::dev).into_iter().zip(faults) {
        let invalid =
            account.transfer_with(0, |payment| payment.max_priority_fee_per_gas = payment.max_fee_per_gas + 1);
        primary.inject(fault.clone().on(SEND));
        standby.inject(fault.on(SEND));
        let reply = gateway.send(&invalid).await;
        assert!(reply.status == 200 && reply.error().is_object(), "{reply:?}");
        assert_eq!(gateway.record(&invalid).await["status"], "rejected");
        assert!(sends(&[primary, standby], &invalid) > 0, "a provider has the first word");
    }
}

#[tokio::test]
async fn too_little_gas_is_refused_only_once_a_provider_has_answered_it_with_an_error() {
    let Stack { primary, standby, gateway, .. } = &mining(PATIENT).await;
    let [refused, lost, taken] =
        [0, 1, 2].map(|account| Account::dev(account).transfer_with(0, |payment| payment.gas_limit = 20_000));
    for provider in [primary, standby] {
        provider.inject(Fault::error(-32000, UNRECOGNISED_ERROR).on_send_of(&refused));
        provider.inject(Fault::DropBeforeDelivery.on_send_of(&lost));
        provider.inject(Fault::Swallow.on_send_of(&taken));
    }
    assert_eq!(gateway.send(&refused).await.error()["message"], UNRECOGNISED_ERROR);
    assert_eq!(gateway.record(&refused).await["status"], "rejected");
    // Some chains charge less for a transfer than Ethereum does.
    send(gateway, &taken).await;
    send(gateway, &lost).await;
}
