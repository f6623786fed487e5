//! Whether the watcher and subscribers catch up and keep up, when providers are slow and blocks are quick.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{interval, sleep};

use crate::{
    median, report,
    support::{Account, Anvil, Emitter, Fault, Gateway, Provider, SEND, Socket, chain_of, quantity},
};

const RUN: Duration = Duration::from_secs(45);
const GLANCE: Duration = Duration::from_millis(200);

async fn gateway_for(anvil: &Anvil) -> (Gateway, [Provider; 2]) {
    let providers = ["primary", "standby"].map(|name| Provider::start(name, anvil));
    let gateway = Gateway::start(&chain_of("", &providers)).await;
    gateway.wait_for_state("standby", "healthy").await;
    (gateway, providers)
}

fn move_away(providers: &[Provider], millis: u64) {
    providers.iter().for_each(|provider| provider.inject(Fault::Delay(Duration::from_millis(millis))));
}

/// A lag is bounded if it is about the same in the last third of the run as in the first.
fn report_lag(workload: &str, mut lags: Vec<f64>) -> bool {
    let last = median(lags.split_off(lags.len() * 2 / 3));
    lags.truncate(lags.len() / 2);
    let first = median(lags);
    report(workload, format!("a lag of {first:.1} s at first and {last:.1} s at last"), "bounded", last < first + 1.0)
}

#[tokio::test]
async fn missed_blocks() {
    // A block has room for one payment, which is the worst case. Full blocks would raise any base fee but zero.
    let anvil = Anvil::start_with(&["--no-mining", "--gas-limit", "21000", "--base-fee", "0"]).await;
    let (gateway, providers) = gateway_for(&anvil).await;
    let payments: Vec<_> = (0..1_000).map(|nonce| Account::dev(0).transfer(nonce)).collect();
    for batch in payments.chunks(50) {
        gateway.batch(batch.iter().map(|payment| (SEND, json!([payment.raw])))).await;
    }
    gateway.kill().await;
    for _ in 0..72 {
        anvil.mine(100).await;
    }
    assert_eq!(anvil.paid().await, 1_000);
    move_away(&providers, 100);

    let began = Instant::now();
    gateway.restart().await;
    let mut confirmed = 0.0;
    while confirmed < 1_000.0 && began.elapsed() < RUN {
        sleep(GLANCE).await;
        confirmed = gateway.metric("backstop_transactions_total", &[("status", "confirmed")]).await;
    }

    let figure = format!("{confirmed} confirmed after {:.1?}", began.elapsed());
    let workload = "1,000 payments mined in 7,200 missed blocks, providers 100 ms away";
    assert!(report(workload, figure, "all within 20 s", began.elapsed() < Duration::from_secs(20)));
}

#[tokio::test]
async fn payments_on_quick_blocks() {
    let anvil = Anvil::start_with(&["--block-time", "0.25"]).await;
    let (gateway, providers) = &gateway_for(&anvil).await;
    move_away(providers, 300);

    let until_included = (0..RUN.as_secs() * 10).map(async |nonce| {
        sleep(Duration::from_millis(nonce * 100)).await;
        let (payment, sent) = (Account::dev(0).transfer(nonce), Instant::now());
        gateway.send(&payment).await.result();
        while gateway.record(&payment).await["block_number"].is_null() && sent.elapsed() < RUN {
            sleep(GLANCE).await;
        }
        sent.elapsed().as_secs_f64()
    });

    let workload = "10 sends a second until `included`, 250 ms blocks, providers 300 ms away";
    assert!(report_lag(workload, join_all(until_included).await));
}

#[tokio::test]
async fn logs_on_quick_blocks() {
    const BLOCK_TIME: Duration = Duration::from_millis(50);
    let anvil = Anvil::start().await;
    let emitter = Emitter::deploy(&anvil).await;
    let (gateway, providers) = gateway_for(&anvil).await;
    let mut socket = Socket::open(&gateway).await;
    let id = socket.subscribe(json!(["logs"])).await;
    move_away(&providers, 300);
    let (blocks, first) = (RUN.div_duration_f64(BLOCK_TIME) as u64, anvil.head().await + 1);

    // Each payment makes a block with one log.
    let mine = async {
        let (mut ticks, mut times) = (interval(BLOCK_TIME), Vec::new());
        for nonce in 0..blocks {
            ticks.tick().await;
            let emit = Account::dev(0).transfer_with(nonce, |call| {
                (call.to, call.gas_limit, call.input) = (emitter.address.into(), 50_000, [1; 32].into());
            });
            anvil.send(&emit).await.result();
            times.push(Instant::now());
        }
        times
    };
    let listen = async {
        let mut arrivals = Vec::new();
        for _ in 0..blocks {
            arrivals.push((quantity(&socket.event(&id).await["blockNumber"]), Instant::now()));
        }
        arrivals
    };
    let (mined, arrivals) = tokio::join!(mine, listen);

    assert!(arrivals.is_sorted() && arrivals[0].0 == first);
    let lags = mined.iter().zip(arrivals).map(|(mined, (_, arrived))| (arrived - *mined).as_secs_f64());
    assert!(report_lag("a log subscriber, 50 ms blocks, providers 300 ms away", lags.collect()));
}
