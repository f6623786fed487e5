//! Real geth in its development mode, with anvil's chain id and funded accounts, so that [`Account`] works on both.

use std::{fs, fs::File, ops::Deref, path::Path, process::Stdio};

use alloy::primitives::{Address, U256};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Account, CHAIN_ID, Port, Rpc, eventually, go_program, quantity, request, run};

const LOG_FILE: &str = "geth.log";

pub struct Geth {
    rpc: Rpc,
    _process: Child,
    _port: Port,
    dir: TempDir,
}

impl Geth {
    /// A node that mines each transaction as it arrives.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// A node that makes a block every second, and leaves transactions in its pool until [`Self::release`].
    pub async fn holding() -> Self {
        // The lowest tip that the miner takes. The pool has a floor of its own.
        Self::start_with(&["--dev.period=1", "--miner.gasprice=1000000000000000"]).await
    }

    /// A node with more flags, such as `--rpc.txfeecap`.
    pub async fn start_with(flags: &[&str]) -> Self {
        Self::launch(Port::reserve(), &[flags, &["--ipcdisable"]].concat()).await
    }

    /// A node that also takes WebSockets on its port, and IPC at this path.
    pub async fn with_sockets(ipc: &Path) -> Self {
        let port = Port::reserve();
        let (ws_port, ipc) = (format!("--ws.port={}", port.addr().port()), format!("--ipcpath={}", ipc.display()));
        Self::launch(port, &["--ws", "--ws.addr=127.0.0.1", &ws_port, &ipc]).await
    }

    async fn launch(port: Port, flags: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        write_genesis(&dir).await;
        let mut process = geth(&dir)
            .args(["--dev", "--datadir=data", "--cache=16", "--verbosity=2"])
            .args(["--nodiscover", "--maxpeers=0", "--nat=none", "--pcscdpath="])
            .args(["--http", "--http.addr=127.0.0.1", "--http.api=eth,net,web3,txpool,miner,dev"])
            .arg(format!("--http.port={}", port.addr().port()))
            .args(flags)
            .stdout(Stdio::null())
            .stderr(File::create(dir.path().join(LOG_FILE)).unwrap())
            .kill_on_drop(true)
            .spawn()
            .expect("geth starts");
        let rpc = Rpc::new(format!("http://{}", port.addr()));
        eventually("geth answers", async || {
            assert_eq!(process.try_wait().unwrap(), None, "geth exited:\n{}", log(&dir));
            rpc.try_post(&[], request(1, "eth_chainId", json!([])).to_string()).await
        })
        .await;
        let geth = Self { rpc, _process: process, _port: port, dir };
        // Until it has a block and has indexed it, geth answers a lookup of an unknown hash with an error.
        geth.mine().await;
        eventually("geth has indexed its transactions", async || geth.call("eth_syncing", json!([])).await == false)
            .await;
        geth
    }

    /// Lets a [`Self::holding`] node mine what is in its pool.
    pub async fn release(&self) {
        self.call("miner_setGasPrice", json!(["0x1"])).await;
    }

    /// Waits for one more block. geth has no call to make one, but it does so for a withdrawal.
    pub async fn mine(&self) {
        let head = self.head().await;
        let withdrawal = json!({"index": "0x0", "validatorIndex": "0x0", "address": Address::ZERO, "amount": "0x1"});
        self.call("dev_addWithdrawal", json!([withdrawal])).await;
        eventually("geth makes a block", async || self.head().await > head).await;
    }

    /// Mines until every block so far is `finalized`, which happens at each 32nd block.
    pub async fn finalize(&self) {
        let head = self.head().await;
        while quantity(&self.call("eth_getBlockByNumber", json!(["finalized", false])).await["number"]) < head {
            self.mine().await;
        }
    }
}

impl Deref for Geth {
    type Target = Rpc;

    fn deref(&self) -> &Rpc {
        &self.rpc
    }
}

impl Drop for Geth {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = log(&self.dir);
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of geth's log\n{}", lines[lines.len().saturating_sub(10)..].join("\n"));
        }
    }
}

fn geth(dir: &TempDir) -> Command {
    let mut command = go_program("geth");
    command.current_dir(dir).env("HOME", dir.path());
    command
}

fn log(dir: &TempDir) -> String {
    fs::read_to_string(dir.path().join(LOG_FILE)).unwrap_or_default()
}

/// Starts the chain from geth's own development genesis, with another chain id and 10,000 ether for each account.
async fn write_genesis(dir: &TempDir) {
    let genesis = run(geth(dir).args(["--dev", "dumpgenesis"])).await.succeeded();
    let mut genesis: Value = serde_json::from_str(&genesis).unwrap();
    genesis["config"]["chainId"] = CHAIN_ID.into();
    for account in Account::all_dev() {
        genesis["alloc"][account.address().to_string()] = json!({"balance": U256::from(10_u128.pow(22))});
    }
    fs::write(dir.path().join("genesis.json"), genesis.to_string()).unwrap();
    run(geth(dir).args(["init", "--datadir=data", "genesis.json"])).await.succeeded();
}
