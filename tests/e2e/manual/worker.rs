//! The worker of docs/transactions.md meets every reply to a send, and pays its invoice once.

use alloy::primitives::B256;
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::process::Process;
use crate::{
    operations::{postgres, store_toml},
    support::{Account, Fault, Gate, Reverter, SEND, Stack, eventually, hex},
};

const PERSISTENT: &str = r#"confirmations = 1, resend_after = "200ms", max_resends = 1000"#;

fn settings(transactions: &str) -> String {
    format!(
        r#"
        poll_interval = "100ms"
        standby_poll_interval = "300ms"
        breaker = {{ cooldown = "200ms", max_cooldown = "400ms" }}
        transactions = {{ {transactions} }}"#
    )
}

fn inject(Stack { primary, standby, .. }: &Stack, fault: Fault) {
    primary.inject(fault.clone().on(SEND));
    standby.inject(fault.on(SEND));
}

fn recover(Stack { primary, standby, .. }: &Stack) {
    primary.recover();
    standby.recover();
}

/// The worker returns the hash of a successful transaction, and there is no other payment, mined or on its way.
async fn assert_pays_once(Stack { gateway, anvil, .. }: &Stack, worker: Process) -> B256 {
    let hash = worker.returned().await;
    assert_eq!(anvil.call("eth_getTransactionReceipt", json!([hash])).await["status"], "0x1");
    assert_eq!(anvil.paid().await, 1);
    let sender = Account::dev(0).address();
    assert_eq!(gateway.nonce(sender, "pending").await, anvil.nonce(sender, "latest").await);
    hash
}

#[tokio::test]
async fn it_waits_through_every_live_status_and_its_own_crash_until_the_payment_is_confirmed() {
    let stack = &Stack::start(&settings(r#"confirmations = 2, resend_after = "200ms", max_resends = 1000"#)).await;
    let Stack { gateway, anvil, .. } = stack;
    anvil.set_automine(false).await;
    inject(stack, Fault::DropBeforeDelivery);
    let mut worker = Process::start(gateway, &Account::dev(0));
    worker.hears("hash").await;
    drop(worker);

    let mut worker = Process::start(gateway, &Account::dev(0));
    worker.hears("idempotency_key_used submitting").await;
    recover(stack);
    worker.hears("idempotency_key_used pending").await;
    anvil.mine(1).await;
    worker.hears("idempotency_key_used included").await;
    anvil.mine(1).await;
    worker.hears("idempotency_key_used confirmed").await;
    assert_pays_once(stack, worker).await;
}

#[tokio::test]
async fn it_sends_the_same_bytes_again_after_outcome_unknown() {
    let mut postgres = postgres().await;
    let stack = &Stack::start_with(&store_toml(&postgres), &settings(PERSISTENT), "").await;
    let stopped = spawn_blocking(move || {
        postgres.stop();
        postgres
    });
    let mut postgres = stopped.await.unwrap();
    let mut worker = Process::start(&stack.gateway, &Account::dev(0));
    let unknown: B256 = worker.hears("outcome_unknown").await.parse().unwrap();
    // A new block changes the fees, so signing anew would give other bytes.
    stack.anvil.mine(1).await;

    let resumed = spawn_blocking(move || {
        postgres.resume();
        postgres
    });
    let _postgres = resumed.await.unwrap();
    assert_eq!(assert_pays_once(stack, worker).await, unknown);
}

#[tokio::test]
async fn it_pays_once_after_a_timeout_and_a_reset_hide_that_the_node_took_the_payment() {
    let stack = &Stack::start(&settings(PERSISTENT)).await;
    let Stack { gateway, anvil, .. } = stack;
    inject(stack, Fault::HoldReply(Gate::default()));
    let mut worker = Process::start(gateway, &Account::dev(0));
    eventually("the node has mined the payment", async || anvil.paid().await == 1).await;
    gateway.signal(Signal::SIGSTOP).await;
    worker.hears("timeout").await;
    gateway.kill().await;
    worker.hears("reset").await;

    recover(stack);
    gateway.restart().await;
    assert_pays_once(stack, worker).await;
}

#[tokio::test]
async fn it_outbids_a_stuck_payment_at_the_same_nonce() {
    let stack = &Stack::start(&settings(r#"confirmations = 1, resend_after = "100ms", max_resends = 1"#)).await;
    let Stack { gateway, anvil, .. } = stack;
    anvil.set_automine(false).await;
    let mut worker = Process::start(gateway, &Account::dev(0));
    worker.hears("payment_stuck dead_letter").await;
    // The node still holds the stuck payment, so it takes only one that pays more.
    worker.hears("hash").await;
    anvil.set_automine(true).await;
    anvil.mine(1).await;

    let hash = assert_pays_once(stack, worker).await;
    let records = gateway.admin.get("/transactions").await.json()["transactions"].take();
    let records = records.as_array().unwrap();
    assert!(records.iter().all(|record| record["nonce"] == 0), "{records:?}");
    assert_ne!(records.last().unwrap()["hash"], json!(hash));
}

#[tokio::test]
async fn it_gives_up_on_a_stuck_payment_that_costs_too_much_to_outbid() {
    let stack = &Stack::start(&settings(r#"confirmations = 1, resend_after = "100ms", max_resends = 1"#)).await;
    let Stack { gateway, primary, standby, .. } = stack;
    inject(stack, Fault::Swallow);
    for provider in [primary, standby] {
        provider.inject(Fault::Result(json!(hex(300_000_000_000))).on("eth_maxPriorityFeePerGas"));
    }
    let message = Process::start(gateway, &Account::dev(0)).threw().await;
    assert!(message.contains("costs too much to outbid"), "{message}");
}

#[tokio::test]
async fn it_pays_a_displaced_payment_under_the_next_key_and_finds_that_key_after_a_crash() {
    let stack = &Stack::start(&settings(PERSISTENT)).await;
    let Stack { gateway, anvil, .. } = stack;
    let account = Account::dev(0);
    inject(stack, Fault::Swallow);
    let mut worker = Process::start(gateway, &account);
    worker.hears("hash").await;
    let unrelated = account.transfer_with(0, |transaction| transaction.to = Account::dev(1).address().into());
    anvil.send(&unrelated).await.result();
    worker.hears("payment_not_made replaced").await;
    worker.hears("hash").await;
    drop(worker);

    recover(stack);
    assert_pays_once(stack, Process::start(gateway, &account)).await;
}

#[tokio::test]
async fn it_ends_in_an_error_after_three_reverts_and_a_restart_adds_no_fourth() {
    let Stack { gateway, anvil, .. } = &Stack::start(&settings(PERSISTENT)).await;
    let (account, reverter) = (Account::dev(0), Reverter::deploy(anvil, "closed").await);
    for _ in 0..2 {
        let message = Process::paying(gateway, &account, reverter.address).threw().await;
        assert_eq!(message, "invoice-1 was not paid under any of 3 keys");
        assert_eq!(anvil.nonce(account.address(), "pending").await, 3);
    }
}

#[tokio::test]
async fn it_reports_a_refusal_and_pays_once_the_cause_is_mended() {
    let stack = &Stack::start(&settings(PERSISTENT)).await;
    let Stack { gateway, anvil, .. } = stack;
    let account = Account::dev(0);
    anvil.call("anvil_setBalance", json!([account.address(), "0x0"])).await;
    let message = Process::start(gateway, &account).threw().await;
    assert!(message.starts_with("invoice-1 was refused: Insufficient funds"), "{message}");

    anvil.call("anvil_setBalance", json!([account.address(), hex(u64::MAX)])).await;
    assert_pays_once(stack, Process::start(gateway, &account)).await;
}
