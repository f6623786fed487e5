//! Keyless sends with a status webhook, offered at a fixed rate, on a PostgreSQL server that is far away.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;
use tokio::{task::spawn_blocking, time::sleep};

use crate::{
    median,
    postgres::Postgres,
    report,
    support::{Account, Anvil, Fault, Gateway, Provider, SEND, Signed, SlowLink, Webhook, chain_of},
};

const SECONDS: usize = 12;
/// Sends travel in batches of this many, which spares the load's share of the two cores.
const BATCH: usize = 10;
const SENDERS: usize = 20;

/// The share of the sends that got their hash, those a second, and the median seconds that a batch took.
async fn offer(rate: usize, round_trip: u64, replicas: usize) -> (f64, f64, f64) {
    let (anvil, postgres) = (Anvil::start().await, spawn_blocking(Postgres::start).await.unwrap());
    let link = SlowLink::start(postgres.address, Duration::from_millis(round_trip));
    let (provider, webhook) = (Provider::start("node", &anvil), Webhook::start());
    provider.inject(Fault::Swallow.on(SEND));
    let url = postgres.url("postgres").replace(&postgres.address.to_string(), &link.addr().to_string());
    let chain = format!("transactions = {{ resend_after = '10m', webhook_url = '{}' }}", webhook.url());
    let config = format!("store.url = '{url}'\n{}", chain_of(&chain, [&provider]));
    let mut gateways = Vec::new();
    for _ in 0..replicas {
        gateways.push(Gateway::start(&config).await);
    }
    let senders: Vec<_> = (0..SENDERS).map(|_| Account::unfunded()).collect();
    let payments: Vec<Signed> =
        (0..rate * SECONDS).map(|index| senders[index % SENDERS].transfer((index / SENDERS) as u64)).collect();

    let (gateways, began) = (&gateways, Instant::now());
    let batches = payments.chunks(BATCH).enumerate().map(async |(index, batch)| {
        let due = Duration::from_secs_f64((index * BATCH) as f64 / rate as f64);
        sleep(due.saturating_sub(began.elapsed())).await;
        let sends = batch.iter().map(|payment| (SEND, json!([payment.raw])));
        let replies = gateways[index % replicas].batch(sends).await.items();
        (replies.iter().filter(|reply| reply["result"].is_string()).count(), (began.elapsed() - due).as_secs_f64())
    });
    let (hashes, waits): (Vec<_>, Vec<_>) = join_all(batches).await.into_iter().unzip();
    let hashes = hashes.iter().sum::<usize>() as f64;
    (hashes / payments.len() as f64, hashes / began.elapsed().as_secs_f64(), median(waits))
}

#[tokio::test]
async fn sends_on_a_distant_store() {
    let mut are_met = true;
    for (rate, round_trip, replicas) in [(500, 20, 1), (500, 20, 2), (1_500, 5, 1), (1_500, 5, 2)] {
        let (share, _, wait) = offer(rate, round_trip, replicas).await;
        let workload = format!("{rate} sends a second, store {round_trip} ms away, replicas: {replicas}");
        let figure = format!("{:.1}% got a hash, in {wait:.2} s at the median", share * 100.0);
        // A backlog that grew all along would show in the median.
        are_met &= report(&workload, figure, "all, within 2 s", share == 1.0 && wait < 2.0);
    }
    let (share, taken, _) = offer(3_000, 20, 1).await;
    let figure = format!("{:.0}% got a hash, {taken:.0} a second", share * 100.0);
    are_met &= report("3000 sends a second, store 20 ms away", figure, "at least 500 a second", taken >= 500.0);
    assert!(are_met);
}
