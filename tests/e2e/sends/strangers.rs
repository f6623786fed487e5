//! Transactions that can never be mined cost their sender nothing. They must not crowd out real payments.

use serde_json::json;

use super::*;
use crate::support::{Anvil, chain_of};

const PLACES: u64 = 5;

/// Fills every place on the chain with nonces behind a gap.
async fn crowd(gateway: &Gateway, stranger: &Account) -> Vec<Signed> {
    let gapped: Vec<_> = (1..=PLACES).map(|nonce| stranger.transfer(nonce)).collect();
    for transaction in &gapped {
        send(gateway, transaction).await;
    }
    gapped
}

async fn statuses(gateway: &Gateway, transactions: &[Signed]) -> Vec<Value> {
    let mut statuses = Vec::new();
    for transaction in transactions {
        statuses.push(gateway.record(transaction).await["status"].take());
    }
    statuses
}

async fn assert_only_the_first_alerts(stack: &Stack, webhook: &Webhook, transactions: &[Signed]) {
    for transaction in transactions {
        stack.gateway.wait_for_status(transaction, "dead_letter").await;
    }
    wait_for_alert_on(webhook, &transactions[0], "transaction_dead_letter", "firing").await;
    // A new watcher raises whatever alert the store calls for.
    stack.gateway.restart().await;
    stack.gateway.wait_for_state("primary", "healthy").await;
    let_the_watcher_pass(stack).await;
    assert_eq!(firing(&stack.gateway, "transaction_dead_letter").await.len(), 1);
    assert_eq!(webhook.alerts("transaction_dead_letter", "resolved").len(), 0);
}

#[tokio::test]
async fn a_clients_max_live_stops_that_client_alone_on_that_chain_until_one_of_its_transactions_ends() {
    let (anvil, other_node) = tokio::join!(Anvil::start(), Anvil::start_with(&["--chain-id", "5"]));
    let (provider, other_provider) = (Provider::start("only", &anvil), Provider::start("other", &other_node));
    let keys = "
        [[access.keys]]
        name = 'dapp'
        key = 'dapp-0123456789abcdef'
        max_live = 2

        [[access.keys]]
        name = 'payroll'
        key = 'payroll-0123456789abcdef'
    ";
    let other_chain = chain_of(&settings(PATIENT), [&other_provider]).replace("\"dev\"", "\"other\"");
    let gateway = Gateway::start(&format!("{keys}\n{}{other_chain}", chain_of(&settings(PATIENT), [&provider]))).await;
    let (dapp, payroll) = (gateway.at("/dev/dapp-0123456789abcdef"), gateway.at("/dev/payroll-0123456789abcdef"));

    // New accounts cost nothing, so the cap counts all of the client's senders together.
    let [first, second, third] = [0, 1, 2].map(|account| Account::dev(account).transfer(1));
    dapp.send(&first).await.result();
    dapp.send(&second).await.result();
    gateway.restart().await;
    assert_eq!(dapp.send(&third).await.error()["data"]["reason"], "access.keys.max_live");
    assert_eq!(gateway.transaction(third.hash).await.status, 404);

    assert_eq!(dapp.send(&first).await.result(), json!(first.hash));
    payroll.send(&Account::dev(3).transfer(0)).await.result();
    let on_other_chain = Account::dev(2).transfer_with(1, |transaction| transaction.chain_id = 5);
    gateway.at("/other/dapp-0123456789abcdef").send(&on_other_chain).await.result();

    anvil.send(&Account::dev(0).transfer(0)).await.result();
    anvil.receipt(&first).await;
    anvil.mine(2).await;
    gateway.wait_for_status(&first, "confirmed").await;
    assert_eq!(dapp.send(&third).await.result(), json!(third.hash));
}

#[tokio::test]
async fn what_waits_behind_a_gap_expires_with_one_alert_and_frees_its_place() {
    let (stack, webhook) = alerting(&format!("{EAGER}, max_live = {PLACES}, dead_letter_after = '2s'")).await;
    let gapped = crowd(&stack.gateway, &Account::dev(1)).await;
    assert_only_the_first_alerts(&stack, &webhook, &gapped).await;

    let payment = Account::dev(0).transfer(0);
    send(&stack.gateway, &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn what_waits_behind_a_dead_letter_expires_with_no_alert_of_its_own() {
    let (stack, webhook) = alerting(&format!("{SHORT_LIVED}, dead_letter_after = '2s'")).await;
    let payments = [0, 1, 2].map(|nonce| Account::dev(0).transfer(nonce));
    swallow(&stack, &payments[0]);
    for payment in &payments {
        send(&stack.gateway, payment).await;
    }
    assert_only_the_first_alerts(&stack, &webhook, &payments).await;
}

#[tokio::test]
async fn discarding_a_pending_transaction_frees_its_place() {
    let Stack { gateway, .. } = &mining(&format!("{PATIENT}, max_live = {PLACES}")).await;
    let (gapped, payment) = (crowd(gateway, &Account::dev(1)).await, Account::dev(0).transfer(0));
    assert_eq!(gateway.send(&payment).await.error()["data"]["reason"], "chains.transactions.max_live");
    operate(gateway, "discard", &gapped[2]).await;
    assert_eq!(statuses(gateway, &gapped).await, ["pending", "pending", "discarded", "pending", "pending"]);
    send(gateway, &payment).await;
}

#[tokio::test]
async fn a_transaction_that_no_provider_holds_can_be_discarded_and_is_then_not_resent() {
    let stack = mining(EAGER).await;
    let Stack { primary, standby, gateway, .. } = &stack;
    let payment = Account::dev(0).transfer(0);
    for provider in [primary, standby] {
        provider.inject(Fault::DropBeforeDelivery.on_send_of(&payment));
    }
    send(gateway, &payment).await;
    assert_eq!(gateway.record(&payment).await["status"], "submitting");
    operate(gateway, "discard", &payment).await;

    // Each attempt is stored before it is made, so the history shows even one that is still on its way.
    let discarded = gateway.record(&payment).await;
    let_the_watcher_pass(&stack).await;
    let later = gateway.record(&payment).await;
    assert_eq!((&later["status"], history(&later, "send")), (&json!("discarded"), history(&discarded, "send")));
}

#[tokio::test]
async fn discarding_a_transaction_that_is_in_a_block_does_not_hide_that_it_was_mined() {
    let stack = mining(PATIENT).await;
    let payment = Account::dev(0).transfer(0);
    send(&stack.gateway, &payment).await;
    stack.gateway.wait_for_status(&payment, "included").await;
    operate(&stack.gateway, "discard", &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn a_whole_sender_is_discarded_from_a_terminal() {
    let stack = mining(&format!("{PATIENT}, max_live = {}", PLACES + 1)).await;
    let gateway = &stack.gateway;
    let (stranger, bystander) = (Account::dev(1), Account::dev(2).transfer(1));
    let (gapped, from) = (crowd(gateway, &stranger).await, stranger.address().to_string());
    send(gateway, &bystander).await;

    gateway.cli(&["tx", "discard", "--from", &from]).await.succeeded();
    assert_eq!(statuses(gateway, &gapped).await, ["discarded"; 5]);
    assert_eq!(gateway.record(&bystander).await["status"], "pending");
    let payment = Account::dev(0).transfer(0);
    send(gateway, &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
}

#[tokio::test]
async fn a_whole_senders_dead_letters_are_replayed_from_a_terminal_and_what_was_discarded_stays_so() {
    let stack = mining(&format!("{EAGER}, dead_letter_after = '2s'")).await;
    let Stack { anvil, primary, gateway, .. } = &stack;
    let (sender, bystander) = (Account::dev(1), Account::dev(2).transfer(0));
    poison(&stack);
    let gapped = crowd(gateway, &sender).await;
    send(gateway, &bystander).await;
    for transaction in gapped.iter().chain([&bystander]) {
        gateway.wait_for_status(transaction, "dead_letter").await;
    }
    operate(gateway, "discard", &gapped[4]).await;

    primary.recover();
    anvil.send(&sender.transfer(0)).await.result();
    let printed = gateway.cli(&["tx", "replay", "--from", &sender.address().to_string(), "--json"]).await.succeeded();
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), json!({"changed": 4}));
    mine_until(&stack, &gapped[3], "confirmed").await;
    assert_eq!(statuses(gateway, &[gapped[4].clone(), bystander]).await, ["discarded", "dead_letter"]);
}

#[tokio::test]
async fn the_routes_for_a_whole_sender_count_what_they_change_and_need_an_address() {
    let stack = holding(PATIENT).await;
    let (gateway, sender) = (&stack.gateway, Account::dev(1));
    // More than any one page of records.
    let gapped: Vec<_> = (1..=600).map(|nonce| sender.transfer(nonce)).collect();
    poison(&stack);
    for batch in gapped.chunks(100) {
        send_all(gateway, batch).await;
    }
    let post = async |path: &str| gateway.admin.at(&format!("/transactions/{path}")).post(&[], "").await;
    for path in ["discard", "discard?from=", "discard?from=0x12", "replay"] {
        assert_eq!(post(path).await.status, 400, "{path}");
    }
    for (action, changed) in [("replay", 0), ("discard", 600), ("discard", 0)] {
        let reply = post(&format!("{action}?from={}", sender.address())).await;
        assert_eq!((reply.status, reply.json()), (200, json!({"changed": changed})), "{action}");
    }
}

#[tokio::test]
async fn an_action_on_a_whole_sender_refuses_a_filter_that_it_would_not_apply() {
    let Stack { gateway, .. } = &holding(PATIENT).await;
    let (from, payment) = (Account::dev(0).address(), Account::dev(0).transfer(0));
    send(gateway, &payment).await;
    let reply = gateway.admin.at(&format!("/transactions/discard?from={from}&status=dead_letter")).post(&[], "").await;
    assert!(reply.status == 400 && reply.text.contains("status"), "{reply:?}");
    assert_eq!(gateway.record(&payment).await["status"], "pending");
}
