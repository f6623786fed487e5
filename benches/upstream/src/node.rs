//! The answers: a chain of empty blocks that follows the clock, so that all stand-ins agree on it.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use sha3::{Digest, Keccak256};

const BLOCK_SECONDS: u64 = 12;

/// Calls that belong to a workload, as opposed to a gateway's own polls.
static SERVED: AtomicU64 = AtomicU64::new(0);

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    method: &'a str,
    params: Option<&'a RawValue>,
}

/// The reply, in two parts so that a large one is never copied.
pub fn reply(body: &[u8]) -> serde_json::Result<(String, &'static str)> {
    let mut text = String::with_capacity(body.len());
    if body.starts_with(b"[") {
        for call in serde_json::from_slice::<Vec<Call>>(body)? {
            text += if text.is_empty() { "[" } else { "," };
            text.extend([r#"{"jsonrpc":"2.0","id":"#, call.id.get(), r#","result":"#, &result(&call), "}"]);
        }
        return Ok((text, "]"));
    }
    let call: Call = serde_json::from_slice(body)?;
    text.extend([r#"{"jsonrpc":"2.0","id":"#, call.id.get(), r#","result":"#]);
    if call.method == "debug_traceTransaction" {
        SERVED.fetch_add(1, Ordering::Relaxed);
        return Ok((text, trace(call.param(1)["bytes"].as_u64().unwrap_or(0))));
    }
    if call.method == "eth_getLogs" && call.param(0)["fromBlock"] != "latest" {
        SERVED.fetch_add(1, Ordering::Relaxed);
        return Ok((text, &LOGS));
    }
    Ok((text + &result(&call), "}"))
}

impl Call<'_> {
    fn param(&self, index: usize) -> Value {
        let params = self.params.and_then(|params| serde_json::from_str::<Value>(params.get()).ok());
        params.map_or(Value::Null, |params| params[index].clone())
    }
}

fn result(call: &Call) -> Cow<'static, str> {
    match call.method {
        "eth_getBalance" => {
            SERVED.fetch_add(1, Ordering::Relaxed);
            r#""0x1bc16d674ec80000""#.into()
        }
        "eth_sendRawTransaction" => {
            SERVED.fetch_add(1, Ordering::Relaxed);
            let raw = const_hex::decode(call.param(0).as_str().unwrap_or_default()).unwrap_or_default();
            format!(r#""{}""#, const_hex::encode_prefixed(Keccak256::digest(raw))).into()
        }
        "eth_call" | "eth_gasPrice" => r#""0x01""#.into(),
        "eth_getLogs" => "[]".into(),
        "eth_chainId" => r#""0x1""#.into(),
        "eth_syncing" => "false".into(),
        "eth_getTransactionCount" => r#""0x0""#.into(),
        "eth_blockNumber" => format!(r#""{:#x}""#, head()).into(),
        "eth_getBlockByNumber" | "eth_getBlockByHash" => block(call.param(0).as_str().unwrap_or_default()).into(),
        "bench_served" => SERVED.load(Ordering::Relaxed).to_string().into(),
        _ => "null".into(),
    }
}

fn head() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() / BLOCK_SECONDS)
}

/// A block's hash is its number, padded.
fn block(name: &str) -> String {
    let number = match name {
        "latest" | "pending" => head(),
        "safe" | "finalized" => head() - 64,
        _ => u64::from_str_radix(name.trim_start_matches("0x"), 16).unwrap_or(0),
    };
    let block = json!({
        "number": format!("{number:#x}"),
        "hash": format!("{number:#066x}"),
        "parentHash": format!("{:#066x}", number.saturating_sub(1)),
        "timestamp": format!("{:#x}", number * BLOCK_SECONDS),
        "transactions": [],
    });
    if number > head() { "null".into() } else { block.to_string() }
}

/// A megabyte of one token's transfers, ten to a block, with the brace that ends the reply.
static LOGS: LazyLock<String> = LazyLock::new(|| {
    let word = |seed: u64| const_hex::encode_prefixed(Keccak256::digest(seed.to_be_bytes()));
    let log = |index: u64| {
        let block = 100_000_000 + index / 10;
        json!({
            "address": format!("0x{}", "42".repeat(20)),
            "topics": [format!("0x{}", "dd".repeat(32)), word(index), word(index + 1)],
            "data": word(index + 2),
            "blockNumber": format!("{block:#x}"),
            "blockHash": format!("{block:#066x}"),
            "blockTimestamp": format!("{:#x}", block * BLOCK_SECONDS),
            "transactionHash": word(index + 3),
            "transactionIndex": format!("{:#x}", index % 10),
            "logIndex": format!("{:#x}", index % 10),
            "removed": false,
        })
    };
    let count = 1_000_000 / log(0).to_string().len() as u64;
    format!("{}}}", (0..count).map(log).collect::<Value>())
});

/// An opcode trace of about `bytes` bytes, with the brace that ends the reply.
fn trace(bytes: u64) -> &'static str {
    static TRACES: Mutex<BTreeMap<u64, &str>> = Mutex::new(BTreeMap::new());
    TRACES.lock().expect("there is one thread").entry(bytes).or_insert_with(|| {
        let stack = ["0xa9059cbb", "0x1f4", "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2", "0x1bc16d674ec80000"];
        let step =
            json!({"pc": 1234, "op": "SWAP1", "gas": 78_000, "gasCost": 3, "depth": 1, "stack": stack}).to_string();
        let steps = vec![step.as_str(); bytes as usize / (step.len() + 1)].join(",");
        format!(r#"{{"failed":false,"structLogs":[{steps}]}}}}"#).leak()
    })
}
