//! Past a limit on size, a JSON-RPC error names the limit, and nothing else is harmed.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Lone, PATIENT, assert_mentions};
use crate::support::{Fault, Gate, PATIENCE, Response, eventually, request, traffic::*};

const KIB: usize = 1024;

/// A read that is exactly `size` bytes long.
fn padded(size: usize) -> String {
    let call = request(1, READ, Echo::next().params()).to_string();
    format!("{call}{}", " ".repeat(size - call.len()))
}

fn bulky(size: usize) -> Value {
    "x".repeat(size).into()
}

#[track_caller]
fn assert_names(response: &Response, limit: &str) {
    assert_mentions(response.error()["message"].as_str().unwrap(), &[limit]);
}

#[tokio::test]
async fn a_request_may_be_10_mib_and_one_byte_more_is_refused_before_it_is_sent() {
    let Lone { gateway, .. } = &Lone::start("", "").await;
    gateway.post(&[], padded(10 * KIB * KIB)).await.result();

    let mut stream = gateway.connect().await;
    let head = format!("POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", 10 * KIB * KIB + 1);
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut response = String::new();
    tokio::time::timeout(PATIENCE, stream.read_to_string(&mut response)).await.unwrap().unwrap();

    assert_mentions(&response, &["HTTP/1.1 413", "-32005", "max_request_size"]);
}

#[tokio::test]
async fn a_client_that_sends_all_of_an_oversized_request_still_gets_the_error() {
    let Lone { gateway, provider, .. } = &Lone::start("server.max_request_size = '1 KiB'", "").await;
    gateway.post(&[], padded(KIB)).await.result();

    for size in [KIB + 1, 12 * KIB * KIB] {
        assert_names(&gateway.post(&[], padded(size)).await, "max_request_size");
    }
    let mut stream = gateway.connect().await;
    let head = "POST / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n";
    stream.write_all(format!("{head}401\r\n{}\r\n0\r\n\r\n", padded(KIB + 1)).as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();

    assert_mentions(&response, &["HTTP/1.1 413", "max_request_size"]);
    assert_eq!(provider.count(READ), 1);
}

#[tokio::test]
async fn a_batch_past_1000_calls_is_refused_id_by_id() {
    let Lone { gateway, provider, .. } = &Lone::start("", "").await;

    let items = gateway.batch((0..1001).map(|_| (READ, json!([])))).await.items();

    assert_eq!(items.len(), 1001);
    for (id, item) in items.iter().enumerate() {
        assert_eq!((&item["id"], &item["error"]["code"]), (&json!(id), &json!(-32005)));
        assert_mentions(item["error"]["message"].as_str().unwrap(), &["1000", "max_batch"]);
    }
    assert_eq!(provider.count(READ), 0);
}

#[tokio::test]
async fn a_reply_past_the_limit_is_refused_packed_or_not_and_benches_nobody() {
    let Lone { gateway, provider, .. } = &Lone::start("server.max_reply_size = '64 KiB'", "").await;
    provider.inject(Fault::Result(bulky(63 * KIB)).on("vendor_fits"));
    provider.inject(Fault::Result(bulky(64 * KIB)).on("vendor_large"));
    provider.inject(Fault::Gzip.on(READ));
    let packs_well = json!([{"to": format!("0x{:040x}", 4), "data": format!("0x{}", "00".repeat(64 * KIB))}]);

    assert_eq!(gateway.call("vendor_fits", json!([])).await, bulky(63 * KIB));
    for _ in 0..4 {
        assert_names(&gateway.ask("vendor_large", json!([])).await, "max_reply_size");
        assert_names(&gateway.ask(READ, packs_well.clone()).await, "max_reply_size");
    }

    let health = gateway.provider("only").await;
    assert_eq!((&health["state"], &health["breaker"]), (&json!("healthy"), &json!("closed")));
    read(gateway).await;
}

#[tokio::test]
async fn a_batch_whose_replies_fit_one_by_one_is_answered() {
    let Lone { gateway, provider, .. } = &Lone::start("server.max_reply_size = '64 KiB'", "").await;
    provider.inject(Fault::Result(bulky(40 * KIB)).on("vendor_fits"));

    let items = gateway.batch((0..3).map(|index| ("vendor_fits", json!([index])))).await.items();

    assert!(items.iter().all(|item| item["result"] == bulky(40 * KIB)), "{:?}", items[0].get("error"));
}

#[tokio::test]
async fn requests_past_the_cap_on_buffered_bytes_are_shed_until_there_is_room() {
    let Lone { gateway, provider, .. } = &Lone::start("server.max_buffered = '1 MiB'", PATIENT).await;
    let gate = Gate::default();
    provider.inject(Fault::Hold(gate.clone()).on(READ));

    let held = join_all((0..2).map(|_| gateway.post(&[], padded(400 * KIB))));
    let (held, shed) = tokio::join!(held, async {
        provider.wait_for(READ, 2).await;
        let shed = gateway.post(&[], padded(400 * KIB)).await;
        gate.open();
        shed
    });

    assert_eq!(shed.status, 503);
    assert_names(&shed, "max_buffered");
    assert!(held.iter().all(|response| response.result().is_string()));
    for _ in 0..5 {
        eventually("there is room", async || gateway.post(&[], padded(400 * KIB)).await.status == 200).await;
    }
}

#[tokio::test]
async fn a_reply_that_can_never_be_buffered_is_refused_and_benches_nobody() {
    let Lone { gateway, provider, .. } = &Lone::start("server.max_buffered = '256 KiB'", "").await;
    provider.inject(Fault::Result(bulky(300 * KIB)).on("vendor_large"));

    for _ in 0..4 {
        assert_names(&gateway.ask("vendor_large", json!([])).await, "max_buffered");
    }

    assert_eq!(gateway.provider("only").await["breaker"], "closed");
    read(gateway).await;
}
