//! Large bodies wait in files, so that they starve neither each other nor ordinary calls (R4).

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::{PATIENT, assert_mentions};
use crate::support::{
    Fault, Lone, PATIENCE, Rule, Socket, request,
    traffic::{READ, read},
};

const MIB: usize = 1 << 20;
const LARGE: &str = "vendor_large";

/// Each call's reply differs from the others', and each part of it from the next.
fn text(index: u64, size: usize) -> String {
    let numbers: Vec<_> = (0..size / 1024).map(|part| format!("{index:>512}{part:>511}")).collect();
    numbers.join(" ")
}

/// Answers `[index]` with its text.
fn large_replies(size: usize) -> Rule {
    Rule::hook(move |call| {
        let index = call.params[0].as_u64().filter(|_| call.method == LARGE)?;
        Some(Fault::Text(format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":"{}"}}"#, text(index, size))))
    })
}

#[tokio::test]
async fn callers_that_are_slow_to_read_hold_no_memory_that_others_need_and_get_their_replies_whole() {
    slow_callers_hold_up_nobody("20 MiB", 12 * MIB).await;
}

/// Each of these replies needs a turn, and fills it.
#[tokio::test]
async fn a_huge_reply_that_is_not_read_gives_up_its_turn() {
    slow_callers_hold_up_nobody("68 MiB", 17 * MIB).await;
}

async fn slow_callers_hold_up_nobody(max_buffered: &str, size: usize) {
    let root = format!("server = {{ max_buffered = '{max_buffered}', client_timeout = '5m' }}");
    let Lone { gateway, provider, .. } = &Lone::start(&root, &format!("{PATIENT}\nheavy_timeout = '10m'")).await;
    provider.inject(large_replies(size));

    let mut slow = Vec::new();
    for index in 0..3 {
        let body = request(1, LARGE, json!([index])).to_string();
        let head = format!("POST / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: {}", body.len());
        let mut stream = gateway.connect().await;
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
        timeout(PATIENCE, stream.readable()).await.expect("the reply begins").unwrap();
        slow.push(stream);
    }

    read(gateway).await;
    for (mut stream, index) in slow.into_iter().zip(0..) {
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        assert!(reply.ends_with(&format!(r#""result":"{}"}}"#, text(index, size))), "{}", &reply[..300]);
    }
}

#[tokio::test]
async fn a_batch_whose_replies_outgrow_the_buffers_is_answered_whole_over_http_and_websocket() {
    let root = "server = { max_buffered = '4 MiB', max_reply_size = '1 MiB' }";
    let Lone { gateway, provider, .. } = &Lone::start(root, PATIENT).await;
    provider.inject(large_replies(MIB / 2));
    let batch = Value::from_iter((0..16).map(|index| request(index, LARGE, json!([index]))));

    let over_http = gateway.post(&[], batch.to_string()).await.json();
    let over_socket = Socket::open(gateway).await.exchange(&batch).await;

    for (item, index) in over_http.as_array().unwrap().iter().zip(0..) {
        assert!(item["result"] == text(index, MIB / 2), "{index}: {}", item["error"]);
    }
    assert!(over_socket == over_http && over_http.as_array().unwrap().len() == 16);
}

#[tokio::test]
async fn a_batch_of_small_results_that_is_read_slowly_leaves_room_for_others() {
    let Lone { gateway, provider, .. } =
        &Lone::start("server = { max_buffered = '24 MiB', client_timeout = '5m' }", PATIENT).await;
    provider.inject(large_replies(MIB / 8));
    provider.inject(Fault::Result(text(0, 12 * MIB).into()).on("vendor_other"));
    let batch = Value::from_iter((0..128).map(|index| request(index, LARGE, json!([index])))).to_string();
    let mut slow = gateway.connect().await;
    let head = format!("POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", batch.len());
    slow.write_all((head + &batch).as_bytes()).await.unwrap();
    slow.readable().await.unwrap();

    assert!(gateway.call("vendor_other", json!([])).await == text(0, 12 * MIB));
}

#[tokio::test]
async fn large_params_arrive_whole_and_a_huge_filter_is_refused() {
    let Lone { gateway, .. } = &Lone::start("", PATIENT).await;
    let data = format!("0x{}", "7d".repeat(200_000));
    let echo = json!([{"to": format!("0x{:040x}", 4), "data": data, "gas": "0xf42400"}, "latest"]);
    assert!(gateway.call(READ, echo).await == data.as_str());

    let filter = json!({"topics": [], "other": vec![json!({"a": 0}); 10_000]});
    assert_mentions(&gateway.ask("eth_newFilter", json!([filter])).await.text, &["too large"]);
    let refusal = Socket::open(gateway).await.ask("eth_subscribe", json!(["logs", filter])).await;
    assert_mentions(&refusal.to_string(), &["too large"]);
}
