//! Offered ten times its capacity, the gateway keeps serving, sheds the rest clearly, and recovers at once.
//!
//! The capacity is set by slow providers with small bulkheads, so that one core can offer ten times as much.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::{task::JoinSet, time::interval};

use crate::support::{
    Fault, Response, Rpc, Stack,
    traffic::{Echo, READ, read, read_many},
};

const IN_FLIGHT: usize = 8;
const PROVIDER_TIME: Duration = Duration::from_millis(200);
const AT_ONCE: Duration = Duration::from_secs(2);

#[tokio::test]
async fn overload() {
    let length = Duration::from_secs(crate::setting("OVERLOAD_SECONDS").unwrap_or(20));
    let Stack { gateway, primary, standby, .. } =
        &Stack::start_with("", "", &format!("max_in_flight = {IN_FLIGHT}\nmax_queued = {IN_FLIGHT}")).await;
    primary.inject(Fault::Delay(PROVIDER_TIME).on(READ));
    standby.inject(Fault::Delay(PROVIDER_TIME).on(READ));
    let capacity = full_rate(gateway).await;

    let (mut calls, mut ticks) = (JoinSet::new(), interval(Duration::from_secs_f64(0.1 / capacity)));
    let start = Instant::now();
    while start.elapsed() < length {
        ticks.tick().await;
        calls.spawn(timed_read(Rpc::clone(gateway)));
    }
    let (ended, offered) = (Instant::now(), calls.len() as f64 / length.as_secs_f64());
    let (served, shed): (Vec<_>, Vec<_>) = calls.join_all().await.into_iter().partition(|(_, reply)| reply.is_none());
    let served_rate = served.len() as f64 / start.elapsed().as_secs_f64();
    join_all((0..IN_FLIGHT).map(|_| read(gateway))).await;
    let recovery = ended.elapsed();
    let afterwards = full_rate(gateway).await;

    let (time, example) = shed.iter().max_by_key(|(time, _)| *time).expect("calls are shed");
    println!("calls a second: {capacity:.0} possible, {offered:.0} offered, {served_rate:.0} served");
    println!("shed: {}, the slowest in {time:.2?} with {}", shed.len(), example.as_ref().unwrap().text);
    println!("recovered in {recovery:.2?}, to {afterwards:.0} calls a second");
    for response in shed.iter().filter_map(|(_, response)| response.as_ref()) {
        let error = response.error();
        assert!(response.status == 503 && response.header("retry-after").is_some(), "{response:?}");
        assert!(error["code"] == -32002 && error["data"]["reason"] == "max_queued", "{error}");
    }
    assert!(offered > 9.0 * capacity, "this machine could not offer the load");
    assert!(served_rate > 0.8 * capacity, "the overload cost throughput");
    assert!(recovery < AT_ONCE && afterwards > 0.8 * capacity, "the gateway was slow to recover");
    assert_eq!(gateway.health().await["status"], "ok");
}

/// Calls a second with just enough callers to fill both providers.
async fn full_rate(gateway: &Rpc) -> f64 {
    let start = Instant::now();
    read_many(gateway, 2 * IN_FLIGHT, 10).await.len() as f64 / start.elapsed().as_secs_f64()
}

/// How long a read took, and the response unless it was the right answer.
async fn timed_read(gateway: Rpc) -> (Duration, Option<Response>) {
    let (echo, start) = (Echo::next(), Instant::now());
    let response = gateway.ask(READ, echo.params()).await;
    (start.elapsed(), (response.json()["result"] != echo.answer()).then_some(response))
}
