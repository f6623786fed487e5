//! Sends with real geth behind the providers, so that the pool's rules, its errors and its finality are geth's own.

mod blobs;
mod ladders;
mod payments;
mod pool;

use serde_json::json;

use crate::support::{Gateway, Geth, Provider, Signed, chain_of};

/// Sees new blocks and recoveries quickly.
const BRISK: &str = r#"
    poll_interval = "100ms"
    standby_poll_interval = "300ms"
    breaker = { cooldown = "200ms", max_cooldown = "400ms" }
"#;

/// A block is final at once, and the watcher resends nothing during the test.
const PATIENT: &str = r#"confirmations = 1, resend_after = "10m""#;

/// One geth, behind two providers, behind a gateway.
struct Stack {
    gateway: Gateway,
    primary: Provider,
    standby: Provider,
    geth: Geth,
}

impl Stack {
    async fn start(geth: Geth, transactions: &str) -> Self {
        let (primary, standby) = (Provider::start("primary", &geth), Provider::start("standby", &geth));
        Self { gateway: gateway(transactions, [&primary, &standby]).await, primary, standby, geth }
    }
}

/// Both providers are `healthy` by the time it returns.
async fn gateway(transactions: &str, providers: [&Provider; 2]) -> Gateway {
    let gateway = Gateway::start(&chain_of(&format!("{BRISK}transactions = {{ {transactions} }}"), providers)).await;
    for provider in providers {
        gateway.wait_for_state(provider.name(), "healthy").await;
    }
    gateway
}

/// Sends it, and requires its hash for an answer.
async fn send(gateway: &Gateway, transaction: &Signed) {
    assert_eq!(gateway.send(transaction).await.result(), json!(transaction.hash));
}

/// Sends it, and requires a refusal in geth's `words`, which is also what its record says.
async fn assert_refused(gateway: &Gateway, transaction: &Signed, words: &str) {
    let error = gateway.send(transaction).await.error();
    assert!(error["message"].as_str().unwrap().contains(words), "{error}");
    let record = gateway.record(transaction).await;
    assert_eq!((&record["status"], &record["error"]), (&json!("rejected"), &error));
}
