//! Work in flight is bounded, for each provider and for the process. Past a bound, calls are shed at once.

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::json;

use super::{PATIENT, assert_mentions};
use crate::support::{Account, Fault, Gate, Lone, NO_HEDGING, Response, Stack, traffic::*};

#[track_caller]
fn assert_shed(response: &Response) {
    assert_eq!((response.status, &response.error()["code"]), (503, &json!(-32002)), "{response:?}");
    assert_eq!(response.json()["id"], 1);
    assert!(response.header("retry-after").is_some(), "{response:?}");
}

#[tokio::test]
async fn calls_past_a_providers_cap_go_to_the_next_and_do_it_no_harm() {
    let settings = format!("max_in_flight = 4\n{PATIENT}");
    let Stack { gateway, primary, .. } = &Stack::start_with("", NO_HEDGING, &settings).await;
    let gate = Gate::default();
    primary.inject(Fault::Hold(gate.clone()).on(READ));

    tokio::join!(read_many(gateway, 4, 1), async {
        primary.wait_for(READ, 4).await;
        assert_eq!(read_many(gateway, 1, 10).await, ["standby"; 10]);
        assert_eq!(gateway.provider("primary").await["state"], "healthy");
        gate.open();
    });

    assert_eq!(primary.count(READ), 4);
    assert_eq!(read(gateway).await, "primary");
}

#[tokio::test]
async fn with_every_provider_full_calls_queue_and_past_the_queue_are_shed() {
    let Lone { gateway, provider, .. } =
        &Lone::start("", &format!("max_in_flight = 2\nmax_queued = 3\n{PATIENT}")).await;
    let gate = Gate::default();
    provider.inject(Fault::Hold(gate.clone()).on(READ));
    let mut calls: FuturesUnordered<_> = (0..9).map(|_| try_read(gateway)).collect();

    for _ in 0..4 {
        assert_shed(&calls.next().await.unwrap());
    }
    provider.wait_for(READ, 2).await;
    assert_eq!(provider.count(READ), 2);
    gate.open();

    assert_eq!(calls.map(|response| response.status).collect::<Vec<_>>().await, [200; 5]);
    assert_eq!(gateway.provider("only").await["breaker"], "closed");
}

#[tokio::test]
async fn heavy_calls_leave_room_at_a_provider_for_ordinary_ones() {
    let Lone { gateway, provider, .. } = &Lone::start("", &format!("max_in_flight = 4\n{PATIENT}")).await;
    let gate = Gate::default();
    provider.inject(Fault::Hold(gate.clone()).on("eth_getLogs"));
    let query = |index: u64| gateway.call("eth_getLogs", json!([{"topics": [format!("{index:#066x}")]}]));

    tokio::join!(futures_util::future::join_all((0..8).map(query)), async {
        gateway.wait_for_calls_in_flight(8).await;
        provider.wait_for("eth_getLogs", 3).await;
        read(gateway).await;
        gate.open();
    });
}

#[tokio::test]
async fn a_full_gateway_sheds_reads_never_refuses_a_send_and_answers_probes() {
    let Lone { gateway, provider, .. } = &Lone::start("server.max_in_flight = 2", PATIENT).await;
    let (gate, transaction) = (Gate::default(), Account::dev(0).transfer(0));
    provider.inject(Fault::Hold(gate.clone()).on(READ));

    tokio::join!(read_many(gateway, 2, 1), async {
        provider.wait_for(READ, 2).await;
        let shed = try_read(gateway).await;
        assert_shed(&shed);
        assert_mentions(&shed.text, &["max_in_flight"]);
        let data = &gateway.send(&transaction).await.error()["data"];
        assert_eq!((&data["reason"], &data["hash"]), (&json!("outcome_unknown"), &json!(transaction.hash)));
        assert_eq!(gateway.get("/livez").await.status, 200);
        gate.open();
    });

    read(gateway).await;
    assert_eq!(gateway.metric("backstop_refusals_total", &[]).await, 2.0);
}
