//! Signed transactions: what their sender is told, and how they are followed to their end.

mod cost;
mod dead_letters;
mod following;
mod keys;
mod moves;
mod operator;
mod own_writes;
mod payments;
mod relays;
mod submitting;
mod types;
mod waiting;

use serde_json::{Value, json};

use crate::support::{Account, Fault, Gateway, Provider, SEND, Signed, Stack, eventually};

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

/// The same payment as [`Account::transfer`], at twice the fees.
fn bumped(account: &Account, nonce: u64) -> Signed {
    account.transfer_with(nonce, |transaction| {
        transaction.max_fee_per_gas *= 2;
        transaction.max_priority_fee_per_gas *= 2;
    })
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
