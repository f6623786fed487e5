//! Signed transactions: what their sender is told, and how they are followed to their end.

mod cost;
mod dead_letters;
mod distant_store;
mod finality;
mod following;
mod interruptions;
mod keys;
mod l2_types;
mod ladders;
mod moves;
mod nonces;
mod operator;
mod own_writes;
mod payments;
mod receipts;
mod records;
mod refusals;
mod relays;
mod siblings;
mod strangers;
mod stuck;
mod submitting;
mod types;
mod unknown_outcomes;
mod waiting;
mod webhooks;

use alloy::{consensus::TxEip1559, primitives::U256};
use serde_json::{Value, json};

use crate::support::{
    Account, Fault, Gateway, Provider, Response, Reverter, Rpc, SEND, Signed, Stack, Webhook, eventually, hex,
};

const LOOKUP: &str = "eth_getTransactionByHash";
const RECEIPT: &str = "eth_getTransactionReceipt";

/// Sees new blocks and recoveries quickly.
const BRISK: &str = r#"
    poll_interval = "100ms"
    standby_poll_interval = "300ms"
    breaker = { cooldown = "200ms", max_cooldown = "400ms" }
"#;

/// The watcher resends nothing during the test, unless a holder goes down.
const PATIENT: &str = r#"confirmations = 2, resend_after = "10m""#;
const EAGER: &str = r#"confirmations = 2, resend_after = "200ms", max_resends = 1000"#;
/// What is not mined at once is soon diagnosed, and never resent.
const SOON_STUCK: &str = r#"confirmations = 1, resend_after = "10m", stuck_after = "300ms""#;
/// What is not mined at once is soon a dead letter.
const SHORT_LIVED: &str = r#"confirmations = 2, resend_after = "100ms", max_resends = 2"#;

/// A chain's settings, with these for its transactions.
fn settings(transactions: &str) -> String {
    format!("{BRISK}\ntransactions = {{ {transactions} }}")
}

/// anvil mines each transaction as it arrives.
async fn mining(transactions: &str) -> Stack {
    Stack::start(&settings(transactions)).await
}

/// anvil mines only when told.
async fn holding(transactions: &str) -> Stack {
    let stack = mining(transactions).await;
    stack.anvil.set_automine(false).await;
    stack
}

/// Like [`mining`], with a receiver for alerts.
async fn alerting(transactions: &str) -> (Stack, Webhook) {
    let webhook = Webhook::start();
    (Stack::start_with(&webhook.toml(), &settings(transactions), "").await, webhook)
}

/// Like [`mining`], with a `send_timeout` that no test waits out. So any answer to a send was a prompt one.
async fn without_deadline() -> Stack {
    Stack::start(&format!("send_timeout = '10m'\n{}", settings(PATIENT))).await
}

/// Makes both providers take every transaction and relay none.
fn poison(Stack { primary, standby, .. }: &Stack) {
    primary.inject(Fault::Swallow.on(SEND));
    standby.inject(Fault::Swallow.on(SEND));
}

/// Makes both providers take this transaction and never relay it.
fn swallow(Stack { primary, standby, .. }: &Stack, transaction: &Signed) {
    primary.inject(Fault::Swallow.on_send_of(transaction));
    standby.inject(Fault::Swallow.on_send_of(transaction));
}

/// The same payment as [`Account::transfer`], at twice the fees.
fn bumped(account: &Account, nonce: u64) -> Signed {
    outbidding(account, nonce, |_| {})
}

/// An [`Account::transfer`] at twice the fees, which `change` edits before it is signed.
fn outbidding(account: &Account, nonce: u64, change: impl FnOnce(&mut TxEip1559)) -> Signed {
    account.transfer_with(nonce, |transaction| {
        transaction.max_fee_per_gas *= 2;
        transaction.max_priority_fee_per_gas *= 2;
        change(transaction);
    })
}

/// Replaces a [`Account::transfer`] with one of nothing to its own sender.
fn cancellation(account: &Account, nonce: u64) -> Signed {
    outbidding(account, nonce, |transaction| {
        (transaction.to, transaction.value) = (account.address().into(), U256::ZERO)
    })
}

/// Mines a block that has this base fee, and so none of the transactions that offer less.
async fn raise_base_fee(Stack { anvil, .. }: &Stack, gwei: u64) {
    anvil.call("anvil_setNextBlockBaseFeePerGas", json!([hex(gwei * 1_000_000_000)])).await;
    anvil.mine(1).await;
}

/// Waits until the transaction is stuck for this cause, and returns the diagnosis.
async fn diagnosis(gateway: &Gateway, transaction: &Signed, cause: &str) -> Value {
    eventually(&format!("the transaction is stuck with {cause}"), async || {
        let record = gateway.record(transaction).await;
        if record["diagnosis"]["cause"] == cause { Ok(record["diagnosis"].clone()) } else { Err(record.to_string()) }
    })
    .await
}

/// A call that is mined and reverts. Its contract is deployed first, in a block of its own.
async fn reverting_call(stack: &Stack, account: &Account, nonce: u64) -> Signed {
    let reverter = Reverter::deploy(&stack.anvil, "no").await;
    account.transfer_with(nonce, |call| (call.to, call.gas_limit) = (reverter.address.into(), 100_000))
}

async fn send_keyed(rpc: &Rpc, key: &str, transaction: &Signed) -> Response {
    rpc.ask_with(&[("Idempotency-Key", key)], SEND, json!([transaction.raw])).await
}

/// Sends them in one batch, and requires a hash for each.
async fn send_all(gateway: &Gateway, transactions: &[Signed]) {
    let replies = gateway.batch(transactions.iter().map(|transaction| (SEND, json!([transaction.raw])))).await.items();
    assert_eq!(replies.len(), transactions.len());
    for (reply, transaction) in replies.iter().zip(transactions) {
        assert_eq!(reply["result"], json!(transaction.hash), "{reply}");
    }
}

/// Sends it, and requires its hash for an answer.
async fn send(gateway: &Gateway, transaction: &Signed) {
    assert_eq!(gateway.send(transaction).await.result(), json!(transaction.hash));
}

/// Mines a block at each look, until the transaction has the status.
async fn mine_until(Stack { anvil, gateway, .. }: &Stack, transaction: &Signed, status: &str) -> Value {
    eventually(&format!("the transaction is {status}"), async || {
        anvil.mine(1).await;
        let record = gateway.record(transaction).await;
        if record["status"] == status { Ok(record) } else { Err(record.to_string()) }
    })
    .await
}

/// Waits until the watcher has twice resent a transaction that is new. It has then passed every older one by.
async fn let_the_watcher_pass(Stack { anvil, primary, standby, gateway }: &Stack) {
    for _ in 0..2 {
        let account = Account::unfunded();
        anvil.call("anvil_setBalance", json!([account.address(), "0xffffffffffffffff"])).await;
        let witness = account.transfer_with(0, |transaction| transaction.value = U256::ZERO);
        primary.inject(Fault::Swallow.on_send_of(&witness).times(1));
        send(gateway, &witness).await;
        eventually("the witness is resent", async || sends(&[primary, standby], &witness) > 1).await;
    }
}

/// Waits for an alert about this very transaction.
async fn wait_for_alert_on(webhook: &Webhook, transaction: &Signed, kind: &str, state: &str) -> Value {
    eventually(&format!("the transaction's {kind} is {state}"), async || {
        let alert =
            webhook.alerts(kind, state).into_iter().find(|alert| alert["transaction"] == json!(transaction.hash));
        alert.ok_or_else(|| json!(webhook.bodies()).to_string())
    })
    .await
}

/// The alerts of this kind that are firing now.
async fn firing(gateway: &Gateway, kind: &str) -> Vec<Value> {
    let listed = gateway.admin.get("/alerts").await.json();
    listed["alerts"].as_array().unwrap().iter().filter(|alert| alert["kind"] == kind).cloned().collect()
}

/// Runs `backstop tx ACTION HASH`, which must succeed.
async fn operate(gateway: &Gateway, action: &str, transaction: &Signed) {
    gateway.cli(&["tx", action, &transaction.hash.to_string()]).await.succeeded();
}

/// The `what` of each line of a record's history that is this kind of event.
fn history<'a>(record: &'a Value, event: &str) -> Vec<&'a str> {
    let lines = record["history"].as_array().unwrap().iter().filter(|line| line["event"] == event);
    lines.map(|line| line["what"].as_str().unwrap()).collect()
}

/// How often the providers were sent these very bytes.
fn sends(providers: &[&Provider], transaction: &Signed) -> usize {
    let calls = Provider::timeline(providers, &[SEND]);
    calls.iter().filter(|(_, call)| call.params[0] == json!(transaction.raw)).count()
}

fn pool_is_full() -> Fault {
    Fault::error(-32000, "txpool is full")
}
