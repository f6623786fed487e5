//! The peak memory that huge requests take, against their own size.

use std::fs;

use futures_util::future::join_all;
use serde_json::json;

use crate::{
    report,
    support::{Fault, Gate, Gateway, Lone},
};

const SIZE: usize = 10_000_000;

async fn peak_bytes(gateway: &Gateway) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", gateway.pid().await)).unwrap();
    let kilobytes = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    kilobytes.parse::<f64>().unwrap() * 1024.0
}

fn body(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":[{params}]}}"#)
}

#[tokio::test]
async fn a_request_of_many_small_values() {
    let (many, address) = (format!("[{}0]", r#"{"a":0},"#.repeat(SIZE / 8)), format!("\"0x{:040x}\"", 1));
    let mut worst = 0.0f64;
    for (method, params) in [
        ("eth_getTransactionCount", format!("{address},{many}")),
        ("eth_getLogs", format!(r#"{{"fromBlock":"0x0","toBlock":"latest","other":{many}}}"#)),
        ("eth_newFilter", format!(r#"{{"other":{many}}}"#)),
        ("eth_fillTransaction", format!(r#"{{"from":{address},"other":{many}}}"#)),
        ("backstop_sendLadder", many.clone()),
    ] {
        let Lone { gateway, provider, .. } = &Lone::start("", "timeout = '1m'").await;
        let error = format!(r#"{{"jsonrpc":"2.0","id":$ID,"error":{{"code":-32602,"message":"no\n","data":{many}}}}}"#);
        provider.inject(Fault::Text(error).on(method));
        let before = peak_bytes(gateway).await;
        gateway.post(&[], body(method, &params)).await;
        worst = worst.max((peak_bytes(gateway).await - before) / (2 * SIZE) as f64);
    }
    let workload = "10 MB of `{\"a\":0}` in a request and in its error, worst of five methods";
    assert!(report(workload, format!("{worst:.1}x their size"), "at most 4x", worst <= 4.0));
}

#[tokio::test]
async fn many_large_requests() {
    const CALLS: usize = 40;
    let (Lone { gateway, provider, .. }, gate) = (&Lone::start("", "timeout = '1m'").await, Gate::default());
    provider.inject(Fault::After(gate.clone(), Fault::Result(json!("0x")).into()).on("eth_call"));
    let before = peak_bytes(gateway).await;

    let call = |index| body("eth_call", &format!(r#"{{"data":"0x{index:08x}{}"}},"latest""#, "0".repeat(SIZE)));
    let (replies, ()) = tokio::join!(join_all((0..CALLS).map(|index| gateway.post(&[], call(index)))), async {
        provider.wait_for("eth_call", CALLS).await;
        gate.open();
    });

    assert!(replies.iter().all(|reply| reply.result() == "0x"));
    let ratio = (peak_bytes(gateway).await - before) / (CALLS * SIZE) as f64;
    assert!(report("40 `eth_call`s of 10 MB at once", format!("{ratio:.2}x their size"), "at most 1.6x", ratio <= 1.6));
}
