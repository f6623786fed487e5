//! Real Prometheus and Alertmanager, with the files in `deploy/`.

use std::{collections::BTreeSet, fs, process::Stdio};

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{BRISK, EAGER};
use crate::support::{
    Account, Anvil, Fault, Gateway, Port, Provider, Rpc, SEND, Socket, Stack, Webhook, chain_toml, eventually,
    http_client,
};

const RULES: &str = include_str!("../../../deploy/prometheus/rules.yml");
const DASHBOARD: &str = include_str!("../../../deploy/grafana/backstop.json");
const METRICS_TOKEN: &str = "a-token-for-prometheus";

struct Server {
    api: Rpc,
    _process: Child,
    _port: Port,
    _dir: TempDir,
}

impl Server {
    /// The first of `files` is its config.
    async fn start(program: &str, flags: &[&str], files: &[(&str, &str)]) -> Self {
        let (port, dir) = (Port::reserve(), TempDir::new().unwrap());
        for (name, content) in files {
            fs::write(dir.path().join(name), content).unwrap();
        }
        let mut command = Command::new(program);
        command.args([format!("--config.file={}", files[0].0), format!("--web.listen-address={}", port.addr())]);
        command.args(flags).arg("--log.level=error").current_dir(&dir).stdout(Stdio::null()).kill_on_drop(true);
        let mut process = command.spawn().expect("scripts/setup/operations installs it");
        let (api, client) = (Rpc::new(format!("http://{}", port.addr())), http_client());
        eventually(&format!("{program} is ready"), async || {
            assert_eq!(process.try_wait().unwrap(), None, "{program} exited");
            client.get(format!("{}/-/ready", api.url())).send().await?.error_for_status()
        })
        .await;
        Self { api, _process: process, _port: port, _dir: dir }
    }

    /// With the Compose file's config, moved to loopback and sped up.
    async fn prometheus(gateway: &Gateway) -> Self {
        let config = include_str!("../../../deploy/compose/prometheus.yml")
            .replace("backstop:8601", gateway.admin.url().trim_start_matches("http://"))
            .replace("/run/secrets/", "")
            .replace("15s", "1s");
        let files = [("prometheus.yml", &*config), ("rules.yml", RULES), ("metrics_token", METRICS_TOKEN)];
        Self::start("prometheus", &["--storage.tsdb.path=data"], &files).await
    }

    async fn wait_for_data(&self, query: &str) {
        let path = format!(
            "/api/v1/query?query={}",
            url::form_urlencoded::byte_serialize(query.as_bytes()).collect::<String>()
        );
        eventually(&format!("{query} has data"), async || {
            let reply = self.api.get(&path).await.json();
            assert_eq!(reply["status"], "success", "{query}: {reply}");
            reply["data"]["result"].get(0).is_some()
        })
        .await;
    }
}

#[tokio::test]
async fn alertmanager_passes_on_an_alert_and_its_resolution() {
    let pager = Webhook::start();
    let config = json!({
        "route": {"receiver": "pager", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.url()}]}],
    });
    let flags = ["--storage.path=data", "--cluster.listen-address="];
    let alertmanager = Server::start("prometheus-alertmanager", &flags, &[("config.yml", &config.to_string())]).await;
    let root = format!("{EAGER}receivers = [{{ kind = \"alertmanager\", url = \"{}\" }}]", alertmanager.api.url());
    let Stack { primary, .. } = &Stack::start_with(&root, BRISK, "").await;
    let paged = async |status: &str| {
        let wanted = |page: &Value| page["status"] == status && page["groupLabels"]["alertname"] == "provider_down";
        eventually(&format!("a page is {status}"), async || pager.bodies().into_iter().find(wanted)).await["alerts"][0]
            .take()
    };

    primary.refuse().await;
    let firing = paged("firing").await;
    let labels = json!({"alertname": "provider_down", "severity": "warning", "source": "backstop", "chain": "dev", "provider": "primary"});
    assert_eq!(firing["labels"], labels);
    primary.recover();
    assert_eq!(paged("resolved").await["fingerprint"], firing["fingerprint"]);
}

#[tokio::test]
async fn prometheus_scrapes_every_metric_that_the_rules_and_the_dashboard_name() {
    let webhook = Webhook::start();
    let access =
        format!("[access]\nadmin_token = \"an-operators-own-token\"\nadmin_read_token = \"{METRICS_TOKEN}\"\n");
    let chain = format!("{BRISK}transactions.resend_after = \"200ms\"");
    let budget = "budget = { calls = 1000000, period = \"day\" }";
    let root = format!("server.max_request_size = \"10KiB\"\n{access}{EAGER}{}", webhook.toml());
    let anvil = Anvil::start().await;
    let [primary, standby] = ["primary", "standby"].map(|name| Provider::start(name, &anvil));
    let chain = chain_toml(&chain, &[primary.toml(budget), standby.toml("")]);
    let gateway = Gateway::start(&format!("{root}{chain}")).await;
    let prometheus = Server::prometheus(&gateway).await;

    // One of everything that is counted.
    primary.inject(Fault::Swallow.on(SEND).times(1));
    let transaction = Account::dev(0).transfer(0);
    gateway.send(&transaction).await.result();
    let block = gateway.receipt(&transaction).await["blockHash"].take();
    for _ in 0..2 {
        gateway.call("eth_getBlockByHash", json!([block, false])).await;
    }
    let mut socket = Socket::open(&gateway).await;
    socket.heads().await;
    gateway.ask_with(&[("origin", "https://stranger.invalid")], "eth_chainId", json!([])).await;
    gateway.post(&[], vec![b' '; 20_000]).await.error();
    standby.refuse().await;
    gateway.reload("not a config").await;

    let shipped = format!("{RULES}{DASHBOARD}");
    let names: BTreeSet<_> =
        Regex::new(r"backstop_\w+").unwrap().find_iter(&shipped).map(|name| name.as_str()).collect();
    assert!(names.len() > 15);
    for name in names {
        prometheus.wait_for_data(name).await;
    }
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap().replace("$chain", "dev").replace("$__rate_interval", "1m");
        prometheus.wait_for_data(&query).await;
    }
    for rule in ["BackstopReloadRefused", "BackstopProviderUnhealthy"] {
        prometheus.wait_for_data(&format!("ALERTS{{alertname=\"{rule}\"}}")).await;
    }
}

#[test]
fn every_rule_has_a_test_and_a_runbook_entry() {
    let tests = include_str!("../../../deploy/prometheus/rules_test.yml");
    let runbook = include_str!("../../../docs/runbook.md");
    let rules: Vec<_> = RULES.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(!rules.is_empty());
    for rule in rules {
        assert!(tests.contains(&format!("alertname: {rule}\n")), "{rule}");
        assert!(runbook.contains(&format!("## {rule}\n")) || runbook.contains(&format!("| {rule} |")), "{rule}");
    }
}
