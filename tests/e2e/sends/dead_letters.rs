//! Transactions that will not be mined without an operator.

use serde_json::json;

use super::*;
use crate::support::{Rule, hex};

#[tokio::test]
async fn a_poison_transaction_becomes_a_dead_letter_alerts_and_can_be_replayed() {
    let (stack, webhook) = alerting(SHORT_LIVED).await;
    let Stack { primary, standby, gateway, .. } = &stack;
    let (stuck, behind) = (Account::dev(0).transfer(0), Account::dev(0).transfer(1));
    poison(&stack);
    send(gateway, &stuck).await;
    send(gateway, &behind).await;
    let alert = webhook.wait_for_alert("transaction_dead_letter", "firing").await;
    assert_eq!((&alert["transaction"], &alert["chain"]), (&json!(stuck.hash), &json!("dev")));
    let dead = gateway.record(&stuck).await;
    assert_eq!((&dead["status"], &dead["resends"]), (&json!("dead_letter"), &json!(2)));
    assert_eq!(sends(&[primary, standby], &stuck), 1 + 2 * 2);
    assert_eq!(gateway.record(&behind).await["status"], "pending");

    primary.recover();
    gateway.cli(&["tx", "replay", &stuck.hash.to_string()]).await.succeeded();
    mine_until(&stack, &behind, "confirmed").await;
    gateway.wait_for_status(&stuck, "confirmed").await;
    webhook.wait_for_alert("transaction_dead_letter", "resolved").await;
    assert_eq!(webhook.alerts("transaction_dead_letter", "firing").len(), 1);
}

#[tokio::test]
async fn a_gap_below_it_is_named_in_the_alert_once_its_time_is_up() {
    let (stack, webhook) = alerting(&format!("{EAGER}, dead_letter_after = \"1s\"")).await;
    send(&stack.gateway, &Account::dev(0).transfer(3)).await;
    let alert = webhook.wait_for_alert("transaction_dead_letter", "firing").await;
    assert!(alert["summary"].as_str().unwrap().contains("nonces 0 to 2 are missing"), "{alert}");
}

#[tokio::test]
async fn a_discarded_transaction_is_not_sent_again_and_alerts_if_it_is_mined() {
    let (stack, webhook) = alerting(SHORT_LIVED).await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    let (account, stuck) = (Account::dev(0), Account::dev(0).transfer(0));
    poison(&stack);
    send(gateway, &stuck).await;
    webhook.wait_for_alert("transaction_dead_letter", "firing").await;
    let discarded = gateway.cli(&["tx", "discard", &stuck.hash.to_string(), "--json"]).await.succeeded();
    assert_eq!(serde_json::from_str::<Value>(&discarded).unwrap()["status"], "discarded");
    webhook.wait_for_alert("transaction_dead_letter", "resolved").await;
    assert_eq!(gateway.nonce(account.address(), "pending").await, 0);

    anvil.send(&stuck).await.result();
    let alert = webhook.wait_for_alert("transaction_mined_after_discard", "firing").await;
    assert_eq!(alert["transaction"], json!(stuck.hash));
    mine_until(&stack, &stuck, "confirmed").await;
    assert_eq!(sends(&[primary, standby], &stuck), 1 + 2 * 2);
}

#[tokio::test]
async fn a_dead_letter_ends_when_its_bytes_come_again_or_a_fee_bump_is_mined() {
    let (stack, webhook) = alerting(SHORT_LIVED).await;
    let gateway = &stack.gateway;
    let [repeated, outbid] = [0, 1].map(|account| Account::dev(account).transfer(0));
    poison(&stack);
    for payment in [&repeated, &outbid] {
        send(gateway, payment).await;
    }
    eventually("both alert", async || webhook.alerts("transaction_dead_letter", "firing").len() == 2).await;
    stack.primary.recover();
    send(gateway, &repeated).await;
    send(gateway, &bumped(&Account::dev(1), 0)).await;
    mine_until(&stack, &repeated, "confirmed").await;
    mine_until(&stack, &outbid, "replaced").await;
    eventually("both resolve", async || webhook.alerts("transaction_dead_letter", "resolved").len() == 2).await;
}

#[tokio::test]
async fn a_single_resend_is_counted_in_the_singular() {
    let stack = mining(r#"resend_after = "100ms", max_resends = 1"#).await;
    let stuck = Account::dev(0).transfer(0);
    poison(&stack);
    send(&stack.gateway, &stuck).await;
    assert_eq!(stack.gateway.wait_for_status(&stuck, "dead_letter").await["problem"], "not mined after 1 resend");
}

#[tokio::test]
async fn a_dead_letter_with_no_key_gives_up_its_place_in_the_pending_nonce() {
    let stack = mining(SHORT_LIVED).await;
    let (account, stuck) = (Account::dev(0), Account::dev(0).transfer(0));
    poison(&stack);
    send(&stack.gateway, &stuck).await;
    stack.gateway.wait_for_status(&stuck, "dead_letter").await;
    assert_eq!(stack.gateway.nonce(account.address(), "pending").await, 0);
}

#[tokio::test]
async fn spent_nonces_that_cannot_be_explained_hold_up_neither_resends_nor_alerts_of_later_ones() {
    // More than the watcher resends for one sender at a time.
    const SPENT: u64 = 130;
    let (stack, webhook) = alerting(r#"confirmations = 2, resend_after = "1s", max_resends = 1"#).await;
    let Stack { anvil, primary, standby, gateway } = &stack;
    let account = Account::dev(0);
    // The nonces went in blocks whose state no provider has any more.
    anvil.call("anvil_setNonce", json!([account.address(), hex(SPENT)])).await;
    let head = anvil.mine(10).await;
    gateway.wait_for_head(head).await;
    let unexplained: Vec<_> = (0..SPENT).map(|nonce| account.transfer(nonce)).collect();
    for provider in [primary, standby] {
        provider.inject(Rule::pruned_below(head - 2));
    }
    for transaction in &unexplained {
        swallow(&stack, transaction);
    }
    for batch in unexplained.chunks(65) {
        send_all(gateway, batch).await;
    }

    let (lost, stuck) = (account.transfer(SPENT), account.transfer(SPENT + 1));
    primary.inject(Fault::Swallow.on_send_of(&lost).times(1));
    send(gateway, &lost).await;
    anvil.receipt(&lost).await;
    swallow(&stack, &stuck);
    send(gateway, &stuck).await;
    wait_for_alert_on(&webhook, &stuck, "transaction_dead_letter", "firing").await;
}
