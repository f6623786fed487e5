//! Clients that keep their own copy of the chain, and fail on any event out of turn.

use serde_json::{Value, json};

use crate::support::{Anvil, Rpc, Socket, eventually, hex, quantity};

/// The logs that a client holds to be true.
#[derive(Default)]
pub struct Ledger {
    pub logs: Vec<Value>,
    pub removed: usize,
}

impl Ledger {
    pub fn apply(&mut self, mut log: Value) {
        if log["removed"] == true {
            log["removed"] = false.into();
            assert_eq!(self.logs.pop(), Some(log), "only the newest log can be removed");
            self.removed += 1;
        } else {
            let place = |log: &Value| (quantity(&log["blockNumber"]), quantity(&log["logIndex"]));
            assert!(self.logs.last().is_none_or(|last| place(last) < place(&log)), "out of order: {log}");
            self.logs.push(log);
        }
    }
}

/// A log filter and a block filter, and what they have handed out.
pub struct Poller {
    ids: [Value; 2],
    pub ledger: Ledger,
    hashes: Vec<Value>,
    start: u64,
}

impl Poller {
    pub async fn start(gateway: &Rpc) -> Self {
        let ids =
            [gateway.call("eth_newFilter", json!([{}])).await, gateway.call("eth_newBlockFilter", json!([])).await];
        Self { ids, ledger: Ledger::default(), hashes: Vec::new(), start: gateway.head().await + 1 }
    }

    /// Polls until it holds exactly anvil's chain.
    pub async fn agree(&mut self, gateway: &Rpc, anvil: &Anvil) {
        let (hashes, logs) = canonical(anvil, self.start).await;
        eventually("the filters have anvil's chain", async || {
            for (index, id) in self.ids.iter().enumerate() {
                let reply = gateway.ask("eth_getFilterChanges", json!([id])).await;
                let changes =
                    if reply.status == 503 { Vec::new() } else { serde_json::from_value(reply.result()).unwrap() };
                for change in changes {
                    if index == 0 { self.ledger.apply(change) } else { self.hashes.push(change) }
                }
            }
            self.ledger.logs == logs && self.hashes.last() == hashes.last()
        })
        .await;
        self.hashes.retain(|hash| hashes.contains(hash));
        assert_eq!(self.hashes, hashes);
    }
}

/// Subscriptions to heads and logs on one socket, and what they have sent.
pub struct Subscriber {
    pub socket: Socket,
    ids: [Value; 2],
    pub ledger: Ledger,
    hashes: Vec<Value>,
    start: u64,
}

impl Subscriber {
    pub async fn start(gateway: &Rpc) -> Self {
        let (start, mut socket) = (gateway.head().await + 1, Socket::open(gateway).await);
        let ids = [socket.subscribe(json!(["logs", {}])).await, socket.heads().await];
        Self { socket, ids, ledger: Ledger::default(), hashes: Vec::new(), start }
    }

    /// Reads until it holds exactly anvil's chain.
    pub async fn agree(&mut self, anvil: &Anvil) {
        let (hashes, logs) = canonical(anvil, self.start).await;
        while self.hashes.last() != hashes.last() {
            let head = self.socket.event(&self.ids[1]).await;
            let place = usize::try_from(quantity(&head["number"]) - self.start).unwrap();
            assert!(place <= self.hashes.len(), "a head before this one was missed: {head}");
            assert_ne!(self.hashes.get(place), Some(&head["hash"]), "a head was repeated");
            self.hashes.truncate(place);
            assert!(self.hashes.last().is_none_or(|parent| *parent == head["parentHash"]), "no parent: {head}");
            self.hashes.push(head["hash"].clone());
        }
        assert_eq!(self.hashes, hashes);
        while self.ledger.logs != logs {
            self.ledger.apply(self.socket.event(&self.ids[0]).await);
        }
    }
}

/// anvil's block hashes and logs, from block `start` on.
async fn canonical(anvil: &Anvil, start: u64) -> (Vec<Value>, Vec<Value>) {
    let blocks = (start..=anvil.head().await).map(|number| ("eth_getBlockByNumber", json!([hex(number), false])));
    let hashes = anvil.batch(blocks).await.items().iter().map(|item| item["result"]["hash"].clone()).collect();
    let logs = anvil.call("eth_getLogs", json!([{"fromBlock": hex(start)}])).await;
    (hashes, serde_json::from_value(logs).unwrap())
}
