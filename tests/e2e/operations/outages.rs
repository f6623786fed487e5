//! The store fails: reads go on, nothing is sent, an alert goes out, and all recovers by itself.

use std::{
    env,
    fs::{self, File},
    io,
    time::{Duration, Instant},
};

use serde_json::json;
use tempfile::TempDir;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
    task::spawn_blocking,
    time::sleep,
};

use super::{BRISK, EAGER, postgres, postgres::PASSWORD, states, store_toml};
use crate::support::{
    Account, Anvil, Fault, Port, Provider, Rpc, SEND, Stack, Webhook, binary, chain_toml, eventually,
};

/// What callers and probes must see for as long as the store is down.
async fn assert_reads_only(gateway: &Rpc) {
    assert_ne!(gateway.call("eth_getBalance", json!([Account::dev(0).address(), "latest"])).await, "0x0");
    for (probe, status) in [("/livez", 200), ("/readyz", 503), ("/readyz?for=reads", 200)] {
        assert_eq!(gateway.get(probe).await.status, status, "{probe}");
    }
    let transaction = Account::dev(1).transfer(0);
    let error = gateway.send(&transaction).await.error();
    assert_eq!(
        [&error["data"]["reason"], &error["data"]["hash"]],
        [&json!("outcome_unknown"), &json!(transaction.hash)]
    );
}

/// The transaction that was turned away now goes through.
async fn assert_recovers(gateway: &Rpc, webhook: &Webhook) {
    webhook.wait_for_alert("store_down", "resolved").await;
    assert_eq!(gateway.get("/readyz").await.status, 200);
    let transaction = Account::dev(1).transfer(0);
    assert_eq!(gateway.send(&transaction).await.result(), json!(transaction.hash));
    gateway.receipt(&transaction).await;
    assert_eq!(states(webhook, "store_down"), ["firing", "resolved"]);
}

#[tokio::test]
async fn thirty_seconds_without_postgres_stop_only_sends_and_repeat_no_alert() {
    let (mut postgres, webhook) = (postgres().await, Webhook::start());
    let root = format!("{}{}", store_toml(&postgres), webhook.toml());
    let Stack { primary, standby, gateway, .. } = &Stack::start_with(&root, BRISK, "").await;
    let mut postgres = spawn_blocking(move || (postgres.stop(), postgres).1).await.unwrap();
    let stopped = Instant::now();

    assert_eq!(webhook.wait_for_alert("store_down", "firing").await["severity"], "critical");
    // Other faults are announced without the store too.
    standby.refuse().await;
    let standby_down = webhook.wait_for_alert("provider_down", "firing").await;
    // The length is under test: it outlasts the leases and holds that the gateway keeps in the store.
    loop {
        assert_reads_only(gateway).await;
        if stopped.elapsed() > Duration::from_secs(30) {
            break;
        }
        sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(primary.count(SEND) + standby.count(SEND), 0);
    assert_eq!(gateway.metric("backstop_store_up", &[]).await, 0.0);

    let _postgres = spawn_blocking(move || (postgres.resume(), postgres).1).await.unwrap();
    assert_recovers(gateway, &webhook).await;
    standby.recover();
    assert_eq!(webhook.wait_for_alert("provider_down", "resolved").await["id"], standby_down["id"]);
    assert_eq!(states(&webhook, "provider_down"), ["firing", "resolved"]);
    assert!(!format!("{}{:?}", gateway.logs(), webhook.bodies()).contains(PASSWORD));
}

#[tokio::test]
async fn reads_of_own_writes_are_marked_stale_for_as_long_as_the_store_is_down() {
    let mut postgres = postgres().await;
    let Stack { primary, standby, gateway, .. } = &Stack::start_with(&store_toml(&postgres), BRISK, "").await;
    let (account, payment) = (Account::dev(0), Account::dev(0).transfer(0));
    // Only the store knows of the payment.
    for provider in [primary, standby] {
        provider.inject(Fault::Swallow.on(SEND));
    }
    gateway.send(&payment).await.result();
    let read = async |method, params| {
        let reply = gateway.ask(method, params).await;
        (reply.result(), reply.header("x-backstop-stale") == Some("true"))
    };
    let count = async |block| read("eth_getTransactionCount", json!([account.address(), block])).await;
    assert_eq!(count("pending").await, (json!("0x1"), false));

    let mut postgres = spawn_blocking(move || (postgres.stop(), postgres).1).await.unwrap();
    assert_eq!(count("pending").await, (json!("0x0"), true));
    assert_eq!(read("eth_getTransactionByHash", json!([payment.hash])).await, (json!(null), true));
    assert_eq!(count("latest").await, (json!("0x0"), false), "the store has no say in this one");

    let _postgres = spawn_blocking(move || (postgres.resume(), postgres).1).await.unwrap();
    let (nonce, _) =
        eventually("the answer is fresh", async || Some(count("pending").await).filter(|(_, stale)| !stale)).await;
    assert_eq!(nonce, "0x1");
}

/// Serves `config` on a disk of 8 MB that only the gateway's process has, and that goes away with it.
async fn on_a_small_disk(dir: &TempDir, port: &Port, config: &str) -> (Child, Rpc) {
    let server = format!("[server]\nlisten = \"{}\"\nadmin_listen = \"127.0.0.1:0\"\n", port.addr());
    fs::write(dir.path().join("backstop.toml"), server + config).unwrap();
    let script =
        r#"mkdir disk && mount -t tmpfs -o size=8m none disk && cd disk && exec "$0" serve --config ../backstop.toml"#;
    let mut process = Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", script])
        .arg(binary())
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap())
        .current_dir(dir)
        .stderr(File::create(dir.path().join("log")).unwrap())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    eventually("the gateway listens", async || {
        assert_eq!(process.try_wait().unwrap(), None, "{:?}", fs::read_to_string(dir.path().join("log")));
        TcpStream::connect(port.addr()).await
    })
    .await;
    (process, Rpc::new(format!("http://{}", port.addr())))
}

#[tokio::test]
async fn a_small_disk_is_not_filled_by_sqlites_own_log() {
    let (anvil, dir, port) = (Anvil::start_with(&["--no-mining"]).await, TempDir::new().unwrap(), Port::reserve());
    let provider = Provider::start("node", &anvil);
    let (_process, gateway) = on_a_small_disk(&dir, &port, &chain_toml(BRISK, &[provider.toml("")])).await;

    // Each adds about 50 KB to the log, and 2 KB to the database.
    for payment in (0..250).map(|nonce| Account::dev(0).transfer(nonce)) {
        assert_eq!(gateway.send(&payment).await.result(), json!(payment.hash));
    }
}

#[tokio::test]
async fn a_full_disk_under_sqlite_stops_only_sends_and_loses_no_record() {
    let (anvil, webhook, dir) = (Anvil::start().await, Webhook::start(), TempDir::new().unwrap());
    let (provider, port) = (Provider::start("node", &anvil), Port::reserve());
    let config = format!("{EAGER}{}{}", webhook.toml(), chain_toml(BRISK, &[provider.toml("")]));
    let (process, gateway) = on_a_small_disk(&dir, &port, &config).await;
    let earlier = Account::dev(0).transfer(0);
    gateway.send(&earlier).await.result();

    let filler = format!("/proc/{}/cwd/filler", process.id().unwrap());
    let filled = fs::write(&filler, vec![0; 8 << 20]);
    assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
    let alert = webhook.wait_for_alert("store_down", "firing").await;
    assert!(alert["summary"].as_str().unwrap().contains("full"), "{alert}");
    assert_reads_only(&gateway).await;
    assert_eq!(provider.count(SEND), 1);

    fs::remove_file(filler).unwrap();
    assert_recovers(&gateway, &webhook).await;
    assert_eq!(gateway.send(&earlier).await.result(), json!(earlier.hash));
    assert_eq!(provider.count(SEND), 2, "the earlier transaction's record was kept");
}
