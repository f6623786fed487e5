//! An open socket gets every head and log, once and in order, and closes only when the gateway is killed.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    time::{Duration, Instant},
};

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_tungstenite::{connect_async, tungstenite::Message};

use crate::{
    support::{quantity, request},
    world::{Block, DEEPEST_REORG, World},
};

/// A socket that ends this many blocks behind the chain had stalled.
const STALLED: u64 = 30;

/// Everything that one socket was told.
pub struct Socket {
    heads: Vec<Value>,
    logs: Vec<Value>,
    /// The chain's head when both subscriptions stood, and when the socket ended.
    blocks: (u64, u64),
    /// When it was closed by the other side.
    lost: Option<Instant>,
}

pub async fn run(world: &World) -> Vec<Socket> {
    let mut sockets = Vec::new();
    while !world.settled.is_cancelled() {
        sockets.extend(listen(world).await);
        sleep(Duration::from_millis(100)).await;
    }
    sockets
}

/// `None` if the subscriptions could not be made.
async fn listen(world: &World) -> Option<Socket> {
    let (mut stream, _) = connect_async(world.gateway.ws_url()).await.ok()?;
    for (id, params) in [json!(["logs", {"address": world.emitter.address}]), json!(["newHeads"])].iter().enumerate() {
        stream.send(Message::text(request(id, "eth_subscribe", params.clone()).to_string())).await.ok()?;
    }
    let (mut heads, mut logs, mut granted) = (Vec::new(), Vec::new(), Vec::new());
    let lost = loop {
        let text = match world.settled.run_until_cancelled(stream.next()).await {
            None => break None,
            Some(Some(Ok(Message::Text(text)))) => text,
            Some(Some(Ok(Message::Ping(_) | Message::Pong(_)))) => continue,
            Some(_) => break Some(Instant::now()),
        };
        let mut message: Value = serde_json::from_str(&text).unwrap();
        match message.pointer_mut("/params/result").map(Value::take) {
            Some(log) if log.get("topics").is_some() => logs.push(log),
            Some(head) => heads.push(head),
            None => granted.push(message.get("result").map(|_| world.head())?),
        }
    };
    Some(Socket { heads, logs, blocks: (*granted.get(1)?, world.head()), lost })
}

pub async fn judge(world: &World, chain: &[Block], sockets: impl Iterator<Item = &Socket>) {
    let filter = json!([{"address": world.emitter.address, "fromBlock": "earliest"}]);
    let logs = world.anvil.call("eth_getLogs", filter).await;
    let (mut count, mut blocks, mut events, mut removals) = (0, 0, 0, 0);
    for socket in sockets {
        let unexplained = socket.lost.filter(|lost| !world.kills.overlap(&(*lost - Duration::from_secs(1)..*lost)));
        if let Some(lost) = unexplained {
            world.violation(format!("{} a socket was closed", world.clock(lost)));
        }
        match socket.verify(chain, logs.as_array().unwrap()) {
            Ok(verified) => blocks += verified,
            Err(problem) => world.violation(format!("the socket open over blocks {:?} {problem}", socket.blocks)),
        }
        count += 1;
        events += socket.heads.len() + socket.logs.len();
        removals += socket.logs.iter().filter(|log| log["removed"] == true).count();
    }
    if blocks < chain.len() {
        world.violation(format!("sockets were verified over only {blocks} blocks"));
    }
    println!("events: {events} on {count} sockets, {removals} of them removals; {blocks} blocks verified");
}

impl Socket {
    /// Replays the events and compares the outcome with the chain. Returns the number of blocks compared.
    fn verify(&self, chain: &[Block], true_logs: &[Value]) -> Result<usize, String> {
        let (opened, closed) = self.blocks;
        let heads = self.replay_heads()?;
        let last = heads.last_key_value().map_or(opened, |(number, _)| *number);
        if last + STALLED < closed {
            return Err(format!("stalled at block {last}"));
        }
        // Near either end, a reorg may have been under way as the socket opened or closed.
        let owed = opened + DEEPEST_REORG + 1..last.saturating_sub(DEEPEST_REORG);
        for number in owed.clone() {
            if heads.get(&number) != Some(&&json!(chain[number as usize].hash)) {
                return Err(format!("was left with {:?} as block {number}", heads.get(&number)));
            }
        }
        let within = |(number, ..): &Position| owed.contains(number);
        let held: BTreeSet<_> = self.replay_logs()?.into_iter().filter(within).collect();
        let expected: BTreeSet<_> = true_logs.iter().map(position).filter(within).collect();
        match held.symmetric_difference(&expected).next() {
            Some(log) => Err(format!("{} the log {log:?}", if held.contains(log) { "kept" } else { "missed" })),
            None => Ok(owed.count()),
        }
    }

    fn replay_heads(&self) -> Result<BTreeMap<u64, &Value>, String> {
        let (mut heads, mut seen) = (BTreeMap::<u64, &Value>::new(), HashSet::new());
        for head in &self.heads {
            let number = quantity(&head["number"]);
            heads.split_off(&number);
            if !seen.insert(head["hash"].as_str()) {
                return Err(format!("got block {number} twice"));
            }
            if heads.last_key_value().is_some_and(|(_, parent)| **parent != head["parentHash"]) {
                return Err(format!("got block {number} without its parent"));
            }
            heads.insert(number, &head["hash"]);
        }
        Ok(heads)
    }

    fn replay_logs(&self) -> Result<BTreeSet<Position>, String> {
        let mut held = BTreeSet::new();
        for log in &self.logs {
            let position = position(log);
            if log["removed"] == true {
                held.remove(&position);
            } else if held.last().is_some_and(|last: &Position| (last.0, last.1) >= (position.0, position.1)) {
                return Err(format!("got the log {position:?} twice or out of order"));
            } else {
                held.insert(position);
            }
        }
        Ok(held)
    }
}

/// A log's block number, index and block hash.
type Position = (u64, u64, String);

fn position(log: &Value) -> Position {
    (quantity(&log["blockNumber"]), quantity(&log["logIndex"]), log["blockHash"].as_str().unwrap().into())
}
