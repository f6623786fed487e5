//! A running `backstop serve`. Its ports and its store outlive any one process.

use std::{
    fs::{self, File},
    ops::Deref,
    path::Path,
    process::ExitStatus,
};

use alloy::primitives::B256;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tokio::{process::Child, sync::Mutex};

use super::{Launch, Output, Port, Response, Rpc, Signed, eventually, launch::CONFIG_FILE, run};

const LOG_FILE: &str = "backstop.log";

/// Dereferences to its RPC listener.
pub struct Gateway {
    /// The admin listener: `admin.get("/metrics")`, `admin.at(path).post(&[], "")`.
    pub admin: Rpc,
    rpc: Rpc,
    process: Mutex<Option<Child>>,
    launch: Launch,
    ports: [Port; 2],
}

impl Gateway {
    /// Serves the config `toml`. [`Launch`] offers bare URLs, files, flags and variables.
    pub async fn start(toml: &str) -> Self {
        Launch::config(toml).serve().await
    }

    pub(super) async fn launch(launch: Launch) -> Self {
        let ports = [Port::reserve(), Port::reserve()];
        let [rpc, admin] = ports.each_ref().map(|port| Rpc::new(format!("http://{}", port.addr())));
        let gateway = Self { admin, rpc, process: Mutex::new(None), launch, ports };
        gateway.restart().await;
        gateway
    }

    /// Starts a new process on the same ports and store, after a `kill -9` of any that is running.
    pub async fn restart(&self) {
        self.kill().await;
        let log = File::options().create(true).append(true).open(self.dir().join(LOG_FILE)).unwrap();
        let starts = self.logged("listening").len();
        let [rpc, admin] = self.ports.each_ref().map(|port| port.addr().to_string());
        let mut command = self.launch.command();
        command.args(["serve", "--log-format", "json", "--listen", &rpc, "--admin-listen", &admin]);
        command.args(&self.launch.args).stdout(log.try_clone().unwrap()).stderr(log);
        let mut process = command.spawn().unwrap();
        eventually("the gateway listens", async || {
            assert_eq!(process.try_wait().unwrap(), None, "the gateway exited");
            self.logged("listening").len() > starts
        })
        .await;
        *self.process.lock().await = Some(process);
    }

    /// `kill -9`. Its ports refuse connections until [`Self::restart`].
    pub async fn kill(&self) {
        if let Some(mut process) = self.process.lock().await.take() {
            process.kill().await.unwrap();
        }
    }

    /// Sends SIGTERM. [`Self::exited`] waits for the end.
    pub async fn terminate(&self) {
        self.signal(Signal::SIGTERM).await;
    }

    pub async fn exited(&self) -> ExitStatus {
        eventually("the gateway exits", async || self.process.lock().await.as_mut()?.try_wait().unwrap()).await
    }

    /// Rewrites the config and sends SIGHUP. It does not wait for the effect.
    pub async fn reload(&self, toml: &str) {
        fs::write(self.dir().join(CONFIG_FILE), toml).unwrap();
        self.signal(Signal::SIGHUP).await;
    }

    /// Like [`Self::reload`], but waits until the new config is in force.
    pub async fn apply(&self, toml: &str) {
        self.hang_up(Some(toml), "applied").await;
    }

    /// Sends SIGHUP, with a new config if one is given, and waits until it is counted with this outcome.
    pub async fn hang_up(&self, toml: Option<&str>, outcome: &str) {
        let count = async || self.metric("backstop_reloads_total", &[("outcome", outcome)]).await;
        let before = count().await;
        match toml {
            Some(toml) => self.reload(toml).await,
            None => self.signal(Signal::SIGHUP).await,
        }
        eventually(&format!("the reload is {outcome}"), async || count().await > before).await;
    }

    pub async fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().await.cast_signed()), signal).unwrap();
    }

    pub async fn pid(&self) -> u32 {
        self.try_pid().await.expect("the gateway is running")
    }

    pub async fn try_pid(&self) -> Option<u32> {
        self.process.lock().await.as_ref().and_then(Child::id)
    }

    /// Its working folder, which holds its config and its SQLite store.
    pub fn dir(&self) -> &Path {
        self.launch.dir()
    }

    /// Runs a subcommand, such as `["tx", "list"]`, with `--admin` naming this gateway.
    pub async fn cli(&self, args: &[&str]) -> Output {
        run(self.launch.command().args(args).args(["--admin", self.admin.url()])).await
    }

    /// `/health/providers`.
    pub async fn health(&self) -> Value {
        self.admin.get("/health/providers").await.json()
    }

    /// One provider's entry in [`Self::health`], from whichever chain has it.
    pub async fn provider(&self, name: &str) -> Value {
        let health = self.health().await;
        let chains = health["chains"].as_array().into_iter().flatten();
        let mut providers = chains.flat_map(|chain| chain["providers"].as_array().into_iter().flatten());
        let found = providers.find(|provider| provider["name"] == name);
        found.unwrap_or_else(|| panic!("no provider {name} in {health}")).clone()
    }

    pub async fn wait_for_state(&self, provider: &str, state: &str) {
        eventually(&format!("{provider} is {state}"), async || {
            let health = self.provider(provider).await;
            if health["state"] == state { Ok(()) } else { Err(health.to_string()) }
        })
        .await;
    }

    /// `/transactions/{hash}`, whatever it answers.
    pub async fn transaction(&self, hash: B256) -> Response {
        self.admin.get(&format!("/transactions/{hash}")).await
    }

    pub async fn record(&self, transaction: &Signed) -> Value {
        self.transaction(transaction.hash).await.json()
    }

    /// Returns the first record seen with that status.
    pub async fn wait_for_status(&self, transaction: &Signed, status: &str) -> Value {
        eventually(&format!("the transaction is {status}"), async || {
            let record = self.record(transaction).await;
            if record["status"] == status { Ok(record) } else { Err(record.to_string()) }
        })
        .await
    }

    /// Waits until exactly this many calls have arrived and are not yet answered.
    pub async fn wait_for_calls_in_flight(&self, count: u16) {
        let reached = async || self.metric("backstop_requests_in_flight", &[]).await == f64::from(count);
        eventually(&format!("{count} calls are in flight"), reached).await;
    }

    /// The sum of the series of `name` that have all of `labels`; 0 if there are none.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let metrics = self.admin.get("/metrics").await.text;
        let series = metrics.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        series
            .filter(|(set, _)| set.is_empty() || set.starts_with('{'))
            .filter(|(set, _)| labels.iter().all(|(label, value)| set.contains(&format!("{label}=\"{value}\""))))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }

    /// Everything that its processes have printed.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join(LOG_FILE)).unwrap_or_default()).into()
    }

    /// The log records whose `message` is exactly this.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        let logs = self.logs();
        let records = logs.lines().filter(|line| line.contains(message));
        let records = records.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        records.filter(|record| record["message"] == message).collect()
    }
}

impl Deref for Gateway {
    type Target = Rpc;

    fn deref(&self) -> &Rpc {
        &self.rpc
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self.logs();
            let lines: Vec<_> = logs.lines().collect();
            eprintln!("--- the end of the gateway's log\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}
