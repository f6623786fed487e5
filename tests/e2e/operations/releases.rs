//! The stores that release 4d7cf05 wrote, in `tests/releases`, open whole.

use std::{fs, path::Path};

use alloy::primitives::{Address, B256};
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;

use super::{BRISK, postgres};
use crate::support::{Account, Anvil, Emitter, Gateway, Provider, Response, SEND, Webhook, eventually};

/// What the release left in a store.
struct Released {
    /// As it served them, newest first.
    records: Vec<Value>,
    /// The status webhook's undelivered messages, oldest first.
    messages: Vec<Value>,
    alert: Value,
    filter: String,
}

impl Released {
    /// Loads the dump of `backend` into the empty database at `url`.
    async fn load(backend: &str, url: &str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases/4d7cf05");
        let read = |name: String| fs::read_to_string(folder.join(name)).unwrap();
        sqlx::any::install_default_drivers();
        execute(url, read(format!("{backend}.sql"))).await;
        // Makes it as if the release had just stopped, whatever today's date: messages and filters expire.
        let now = jiff::Timestamp::now().as_millisecond();
        let refresh = format!(
            "UPDATE outbox SET queued_at = {now};
             UPDATE filters SET expires_at = {now} + 300000;
             UPDATE leases SET expires_at = 0;"
        );
        execute(url, refresh).await;

        let parse = |text: &String| serde_json::from_str::<Value>(text).unwrap();
        Self {
            records: serde_json::from_str(&read(format!("{backend}-transactions.json"))).unwrap(),
            messages: column(url, "SELECT body FROM outbox ORDER BY id").await.iter().map(parse).collect(),
            alert: parse(&column(url, "SELECT alert FROM alerts").await[0]),
            filter: column(url, "SELECT id FROM filters").await.remove(0),
        }
    }

    /// The hash of the one record with this nonce and status.
    fn hash(&self, nonce: u64, status: &str) -> B256 {
        let record = self.records.iter().find(|record| record["nonce"] == nonce && record["status"] == status);
        serde_json::from_value(record.unwrap()["hash"].clone()).unwrap()
    }
}

async fn execute(url: &str, sql: String) {
    let mut connection = AnyConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}

async fn column(url: &str, query: &'static str) -> Vec<String> {
    let mut connection = AnyConnection::connect(url).await.unwrap();
    let values = sqlx::query_scalar(query).fetch_all(&mut connection).await.unwrap();
    connection.close().await.unwrap();
    values
}

/// `now` has every value that `then` has. Its objects may have more fields.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (name, then) in then {
                let Some(now) = now.get(name) else { panic!("{path} has lost {name}") };
                assert_keeps(now, then, &format!("{path}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) => {
            assert_eq!(now.len(), then.len(), "the length of {path}");
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_keeps(now, then, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

/// Sends, under the key, a transaction that the store has never seen.
async fn pay_anew(gateway: &Gateway, key: &str) -> Response {
    gateway.ask_with(&[("Idempotency-Key", key)], SEND, json!([Account::dev(1).transfer(0).raw])).await
}

async fn assert_key_says(gateway: &Gateway, key: &str, data: Value) {
    assert_keeps(&pay_anew(gateway, key).await.error()["data"], &data, key);
}

async fn assert_records_are_served(gateway: &Gateway, released: &Released) {
    let mut listed = gateway.admin.get("/transactions").await.json()["transactions"].take();
    for record in listed.as_array_mut().unwrap() {
        *record = gateway.transaction(serde_json::from_value(record["hash"].clone()).unwrap()).await.json();
    }
    assert_keeps(&listed, &json!(released.records), "records");
}

async fn assert_messages_are_delivered(webhook: &Webhook, released: &Released) {
    eventually("the queued messages are delivered", async || webhook.bodies().len() >= released.messages.len()).await;
    assert_keeps(&json!(webhook.bodies()), &json!(released.messages), "messages");
}

async fn assert_alert_fires(gateway: &Gateway, released: &Released) {
    let alert = eventually("the release's alert is firing", async || {
        let firing = gateway.admin.get("/alerts").await.json()["alerts"].take();
        let same = firing.as_array().unwrap().iter().find(|alert| alert["id"] == released.alert["id"]);
        same.cloned().ok_or(firing.to_string())
    })
    .await;
    assert_keeps(&alert, &released.alert, "alert");
}

async fn assert_used_keys_answer_truly(gateway: &Gateway, released: &Released) {
    // invoice-2 also has the transaction that its fee bump replaced.
    for (key, nonce, status) in
        [("invoice-1", 0, "confirmed"), ("invoice-2", 1, "confirmed"), ("invoice-5", 3, "pending")]
    {
        let used = json!({"reason": "idempotency_key_used", "hash": released.hash(nonce, status), "status": status});
        assert_key_says(gateway, key, used).await;
    }
    let hash = released.hash(11, "dead_letter");
    let stuck = json!({"reason": "payment_stuck", "hash": hash, "status": "dead_letter", "nonce": 11});
    assert_key_says(gateway, "invoice-4", stuck).await;
}

/// The filter asks for the logs of one address.
async fn assert_filter_matches(gateway: &Gateway, anvil: &Anvil, released: &Released) {
    let (other, watched) = (Emitter::deploy(anvil).await, Emitter { address: Address::repeat_byte(0xee) });
    let code = anvil.call("eth_getCode", json!([other.address, "latest"])).await;
    anvil.call("anvil_setCode", json!([watched.address, code])).await;
    for (emitter, matches) in [(other, 0), (watched, 1)] {
        emitter.emit(anvil, 1).await;
        gateway.wait_for_head(anvil.head().await).await;
        let logs = gateway.call("eth_getFilterLogs", json!([released.filter])).await;
        assert_eq!(logs.as_array().unwrap().len(), matches);
    }
}

fn config(store: &str, chain: &str, webhook: &Webhook, provider: &Provider) -> String {
    let (webhook, provider) = (webhook.url(), provider.toml(""));
    format!(
        r#"
        [store]
        url = "{store}"
        [[chains]]
        name = "{chain}"
        chain_id = 31337
        {BRISK}
        [chains.transactions]
        confirmations = 1
        resend_after = "200ms"
        max_resends = 1000
        retention = "90y"
        webhook_url = "{webhook}"
        {provider}"#
    )
}

async fn assert_opens_whole(store: &str, released: &Released) {
    let (anvil, webhook) = (Anvil::start().await, Webhook::start());
    let provider = Provider::start("a", &anvil);
    provider.refuse().await;
    // While `lab` is not in the config, its records are served and no watcher adds to them.
    let gateway = &Gateway::start(&config(store, "other", &webhook, &provider)).await;
    assert_records_are_served(gateway, released).await;

    // With no provider to ask, the watcher has no grounds to change a status.
    gateway.apply(&config(store, "lab", &webhook, &provider)).await;
    assert_messages_are_delivered(&webhook, released).await;
    assert_alert_fires(gateway, released).await;
    assert_used_keys_answer_truly(gateway, released).await;

    // The chain comes back with the two final nonces spent, and without the block that held the third.
    for nonce in [0, 1] {
        anvil.send(&Account::dev(0).transfer(nonce)).await.result();
    }
    anvil.mine(102).await;
    provider.recover();
    for hash in [released.hash(2, "included"), released.hash(3, "pending")] {
        eventually("a live transaction is mined from the stored bytes", async || {
            let record = gateway.transaction(hash).await.json();
            let receipt = anvil.call("eth_getTransactionReceipt", json!([hash])).await;
            let done = record["status"] == "confirmed" && record["block_hash"] == receipt["blockHash"];
            if done { Ok(()) } else { Err(record.to_string()) }
        })
        .await;
    }
    // Its only transaction was rejected.
    assert_eq!(pay_anew(gateway, "invoice-3").await.result(), json!(Account::dev(1).transfer(0).hash));
    assert_filter_matches(gateway, &anvil, released).await;
}

#[tokio::test]
async fn a_released_sqlite_store_keeps_its_records_keys_messages_alert_and_filter() {
    let dir = TempDir::new().unwrap();
    let url = format!("sqlite://{}/backstop.db", dir.path().display());
    let released = Released::load("sqlite", &format!("{url}?mode=rwc")).await;
    assert_opens_whole(&url, &released).await;
}

#[tokio::test]
async fn a_released_postgres_store_keeps_its_records_keys_messages_alert_and_filter() {
    let postgres = postgres().await;
    let url = postgres.url("postgres");
    assert_opens_whole(&url, &Released::load("postgres", &url).await).await;
}
