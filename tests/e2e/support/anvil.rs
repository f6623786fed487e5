//! A real Ethereum node. Each one has its own chain and pool, whatever its chain id.

use std::{ops::Deref, process::Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
};

use super::{Port, Rpc, eventually, hex, tools::foundry};

/// anvil's default chain id.
pub const CHAIN_ID: u64 = 31337;

pub struct Anvil {
    rpc: Rpc,
    _process: Child,
    _port: Port,
    _cache: TempDir,
}

impl Anvil {
    /// A node that mines each transaction as it arrives.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// A node with more flags, such as `--no-mining` or `--chain-id`.
    pub async fn start_with(flags: &[&str]) -> Self {
        let (port, cache) = (Port::reserve(), TempDir::new().unwrap());
        let mut process = Command::new(foundry("anvil"))
            .args(["--quiet", "--port", &port.addr().port().to_string(), "--cache-path"])
            .arg(cache.path())
            .args(flags)
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("anvil starts");
        eventually("anvil listens", async || {
            assert_eq!(process.try_wait().unwrap(), None, "anvil exited");
            TcpStream::connect(port.addr()).await
        })
        .await;
        Self { rpc: Rpc::new(format!("http://{}", port.addr())), _process: process, _port: port, _cache: cache }
    }

    /// Mines `blocks` blocks and returns the new head.
    pub async fn mine(&self, blocks: u64) -> u64 {
        // Thousands in one call can outlast the client's patience on a busy machine.
        for mined in (0..blocks).step_by(200) {
            self.call("anvil_mine", json!([hex(200.min(blocks - mined))])).await;
        }
        self.head().await
    }

    pub async fn set_automine(&self, on: bool) {
        self.call("evm_setAutomine", json!([on])).await;
    }

    /// Replaces the newest `depth` blocks with as many empty ones.
    ///
    /// An empty block replaced within the same second can come back with the same hash.
    pub async fn reorg(&self, depth: u64) {
        self.call("anvil_reorg", json!([depth, []])).await;
    }

    /// The canonical block, with transaction hashes only.
    pub async fn block(&self, number: u64) -> Value {
        self.call("eth_getBlockByNumber", json!([hex(number), false])).await
    }
}

impl Deref for Anvil {
    type Target = Rpc;

    fn deref(&self) -> &Rpc {
        &self.rpc
    }
}
