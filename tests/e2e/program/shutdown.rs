//! Shutdown finishes the calls in flight, within a bound.

use nix::sys::signal::Signal;
use serde_json::json;
use tokio::net::TcpStream;

use super::PATIENT;
use crate::support::{Account, Fault, Gate, Gateway, Lone, SEND, eventually, request, traffic::*};

async fn wait_until_closed(gateway: &Gateway) {
    eventually("new connections are refused", async || TcpStream::connect(gateway.addr()).await.is_err()).await;
}

#[tokio::test]
async fn reads_and_sends_in_flight_are_answered_before_the_exit() {
    let Lone { gateway, provider, .. } = &Lone::start("", PATIENT).await;
    let (gate, transaction) = (Gate::default(), Account::dev(0).transfer(0));
    provider.inject(Fault::Hold(gate.clone()).when(|call| [READ, SEND].contains(&&*call.method)));

    let (_, sent, ()) = tokio::join!(read(gateway), gateway.send(&transaction), async {
        provider.wait_for(READ, 1).await;
        provider.wait_for(SEND, 1).await;
        gateway.terminate().await;
        wait_until_closed(gateway).await;
        gate.open();
    });

    assert_eq!(sent.result(), json!(transaction.hash));
    assert!(gateway.exited().await.success());
}

#[tokio::test]
async fn idle_connections_do_not_delay_the_exit_on_either_signal() {
    let Lone { gateway, .. } = &Lone::start("server = { shutdown_timeout = '10m', client_timeout = '10m' }", "").await;
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        gateway.restart().await;
        let _unused = gateway.connect().await;
        read(gateway).await;

        gateway.signal(signal).await;

        assert!(gateway.exited().await.success(), "{signal}");
    }
}

#[tokio::test]
async fn a_call_that_never_ends_delays_the_exit_only_by_the_shutdown_timeout() {
    let Lone { gateway, provider, .. } = &Lone::start("server.shutdown_timeout = '200ms'", PATIENT).await;
    provider.inject(Fault::Hang.on(READ));

    let call = gateway.try_post(&[], request(1, READ, Echo::next().params()).to_string());
    let (response, _) = tokio::join!(call, async {
        provider.wait_for(READ, 1).await;
        gateway.terminate().await;
        gateway.exited().await
    });

    assert!(response.is_err(), "the call was not cut off: {response:?}");
}
