//! Past a limit on size, a JSON-RPC error names the limit, and nothing else is harmed.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::{PATIENT, assert_mentions};
use crate::support::{Account, Fault, Gate, Lone, PATIENCE, Response, Rpc, SEND, eventually, request, traffic::*};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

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

/// Writes `request` and reads up to the end of a JSON-RPC error.
async fn refusal_of(gateway: &Rpc, request: &str) -> String {
    let (mut stream, mut response) = (gateway.connect().await, Vec::new());
    stream.write_all(request.as_bytes()).await.unwrap();
    while !response.ends_with(b"}}") {
        let read = timeout(PATIENCE, stream.read_buf(&mut response)).await.unwrap().unwrap();
        assert_ne!(read, 0, "{}", response.escape_ascii());
    }
    String::from_utf8(response).unwrap()
}

#[tokio::test]
async fn a_request_may_be_10_mib_and_no_more() {
    let Lone { gateway, provider, .. } = &Lone::start("", "").await;
    gateway.post(&[], padded(10 * MIB)).await.result();

    let unsent = format!("POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", 10 * MIB + 1);
    assert_mentions(&refusal_of(gateway, &unsent).await, &["HTTP/1.1 413", "-32005", "max_request_size"]);
    // A client that writes all of its request before it reads must get the error too, not a reset.
    assert_names(&gateway.post(&[], padded(20 * MIB)).await, "max_request_size");
    assert_eq!(provider.count(READ), 1);
}

#[tokio::test]
async fn a_request_that_states_no_length_is_held_to_the_limit_too() {
    let Lone { gateway, provider, .. } = &Lone::start("server.max_request_size = '1 KiB'", "").await;
    let head = "POST / HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n";

    let refusal = refusal_of(gateway, &format!("{head}400\r\n{}\r\n1\r\n \r\n0\r\n\r\n", padded(KIB))).await;

    assert_mentions(&refusal, &["HTTP/1.1 413", "max_request_size"]);
    assert_eq!(provider.count(READ), 0);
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
async fn a_send_in_a_batch_past_the_limit_is_told_to_come_again_with_its_hash() {
    let Lone { gateway, provider, .. } = &Lone::start("server.max_batch = 1", "").await;
    let transaction = Account::dev(0).transfer(0);

    let items = gateway.batch([(SEND, json!([transaction.raw])), (READ, Echo::next().params())]).await.items();

    assert_eq!(items[0]["error"]["data"], json!({"reason": "outcome_unknown", "hash": transaction.hash}));
    assert_eq!(items[1]["error"]["data"]["reason"], "max_batch");
    assert_eq!(provider.count(SEND), 0);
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
