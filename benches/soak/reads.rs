//! No read fails while the gateway is up and a provider usable, and none is ever answered wrongly.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    support::{
        hex, request,
        traffic::{Echo, READ},
    },
    world::{DEEPEST_REORG, World},
};

#[derive(Clone)]
pub struct Read {
    time: Range<Instant>,
    failure: Option<Failure>,
}

#[derive(Clone)]
struct Failure {
    request_id: Option<String>,
    text: String,
}

pub async fn run(world: &World) -> Vec<Read> {
    let mut reads = Vec::new();
    while !world.calm.is_cancelled() {
        let (body, expected) = question(world).await;
        let start = Instant::now();
        let failure = match world.gateway.try_post(&[], body.to_string()).await {
            Ok(response) if response.status == 200 && !response.text.contains("\"error\"") => {
                if response.json() != expected {
                    world.violation(format!("{} wrong answer to {body}: {}", world.clock(start), response.text));
                }
                None
            }
            Ok(response) => {
                Some(Failure { request_id: response.header("x-request-id").map(Into::into), text: response.text })
            }
            Err(error) => Some(Failure { request_id: None, text: format!("{error:?}") }),
        };
        reads.push(Read { time: start..Instant::now(), failure });
        sleep(Duration::from_millis(40)).await;
    }
    reads
}

/// A request and its right reply: one call, a batch, or a block that no reorg can reach.
async fn question(world: &World) -> (Value, Value) {
    let reply = |id: usize, result: Value| json!({"jsonrpc": "2.0", "id": id, "result": result});
    let echo = |id| {
        let echo = Echo::next();
        (request(id, READ, echo.params()), reply(id, echo.answer()))
    };
    match fastrand::u8(..10) {
        0 => {
            let (calls, replies): (Vec<_>, Vec<_>) = (0..5).map(echo).unzip();
            (calls.into(), replies.into())
        }
        1 => {
            let number = world.head() - DEEPEST_REORG - fastrand::u64(1..8);
            (request(1, "eth_getBlockByNumber", json!([hex(number), false])), reply(1, world.anvil.block(number).await))
        }
        _ => echo(1),
    }
}

pub fn judge(world: &World, reads: &[Read]) {
    let (excused, owed): (Vec<_>, Vec<_>) =
        reads.iter().partition(|read| world.kills.overlap(&read.time) || world.outages.overlap(&read.time));
    let failures: Vec<_> = owed.iter().filter_map(|read| Some((read.time.start, read.failure.as_ref()?))).collect();
    let log = world.gateway.logs();
    for (start, Failure { request_id, text }) in &failures {
        let line = request_id.as_ref().and_then(|id| log.lines().find(|line| line.contains(id)));
        let attempts = line.unwrap_or("its log has no line on it");
        world.violation(format!("{} a read failed: {text}\n{attempts}", world.clock(*start)));
    }
    let slowest = owed.iter().map(|read| read.time.end - read.time.start).max().expect("reads were made");
    println!(
        "reads: {} made, {} failed, the slowest in {slowest:.2?}; {} more during a kill or an outage",
        owed.len(),
        failures.len(),
        excused.len(),
    );
}
