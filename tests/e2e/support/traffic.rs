//! Reads whose right answer is known, and different each time, so that no cache can serve one.

use std::sync::atomic::{AtomicU64, Ordering};

use alloy::primitives::Address;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Response, Rpc, eventually};

/// The method of every read made here. The gateway's own polls never use it.
pub const READ: &str = "eth_call";

/// A call to the identity precompile, which returns its input.
pub struct Echo(String);

impl Echo {
    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(format!("0x{:016x}", NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn params(&self) -> Value {
        self.params_at("latest")
    }

    pub fn params_at(&self, block: &str) -> Value {
        json!([{"to": Address::with_last_byte(4), "data": self.0}, block])
    }

    pub fn answer(&self) -> Value {
        self.0.as_str().into()
    }
}

/// One read, whatever comes of it.
pub async fn try_read(rpc: &Rpc) -> Response {
    rpc.ask(READ, Echo::next().params()).await
}

/// One read that must get its answer. Returns the provider that gave it.
pub async fn read(rpc: &Rpc) -> String {
    read_at(rpc, "latest").await
}

pub async fn read_at(rpc: &Rpc, block: &str) -> String {
    let echo = Echo::next();
    let response = rpc.ask(READ, echo.params_at(block)).await;
    assert_eq!(response.result(), echo.answer());
    response.provider().expect("the reply names its provider").into()
}

/// `callers` callers at once make `each` reads. Returns the provider of every read.
pub async fn read_many(rpc: &Rpc, callers: usize, each: usize) -> Vec<String> {
    let caller = async |_| {
        let mut providers = Vec::new();
        for _ in 0..each {
            providers.push(read(rpc).await);
        }
        providers
    };
    join_all((0..callers).map(caller)).await.concat()
}

/// One batch of reads that must all get their answers.
pub async fn read_batch(rpc: &Rpc, size: usize) {
    let echoes: Vec<_> = (0..size).map(|_| Echo::next()).collect();
    let response = rpc.batch(echoes.iter().map(|echo| (READ, echo.params()))).await;
    let reply = |(id, echo): (usize, &Echo)| json!({"jsonrpc": "2.0", "id": id, "result": echo.answer()});
    assert_eq!(response.items(), echoes.iter().enumerate().map(reply).collect::<Vec<_>>());
    assert_eq!(response.status, 200);
}

/// Reads until `provider` is the one that answers. Every read on the way must succeed.
pub async fn read_until_served_by(rpc: &Rpc, provider: &str) {
    eventually(&format!("{provider} serves"), async || read(rpc).await == provider).await;
}
