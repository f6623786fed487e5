//! How long a new head takes to reach 5,000 subscribers while one reader is stuck. See docs/benchmarks.md.
//!
//! The clock starts when the provider first tells the gateway of a block. The subscribers run in this one
//! process, so their own reading is in the figure.

#[path = "../tests/e2e/support/mod.rs"]
pub mod support;

use std::{
    collections::HashMap,
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{SinkExt, StreamExt, future::join_all};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    net::TcpStream,
    time::{interval, timeout},
};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config,
    tungstenite::{Message, Utf8Bytes, protocol::WebSocketConfig},
};

use self::support::{Fault, PATIENCE, Stack, quantity, request};

const SUBSCRIBERS: usize = 5_000;
const HEADS: u64 = 20;
const BLOCK_TIME: Duration = Duration::from_secs(1);
/// On the stuck reader's socket, so that its connection is full after a few heads.
const STUCK_SUBSCRIPTIONS: usize = 500;

struct Run {
    /// From the gateway learning a head to a subscriber having it, sorted.
    delays: Vec<Duration>,
    upstream_calls: usize,
    peak_megabytes: u64,
}

async fn subscribe(url: &str, copies: usize) -> WebSocketStream<MaybeTlsStream<TcpStream>> {
    let config = WebSocketConfig::default().read_buffer_size(4096);
    let (mut socket, _) = connect_async_with_config(url, Some(config), true).await.unwrap();
    let batch: Value = (0..copies).map(|id| request(id, "eth_subscribe", json!(["newHeads"]))).collect();
    socket.send(Message::text(batch.to_string())).await.unwrap();
    let replies = socket.next().await.unwrap().unwrap().into_text().unwrap();
    assert_eq!(replies.matches("\"result\"").count(), copies, "{replies}");
    socket
}

/// Each head and when it arrived. Checking them, or closing the socket, would take time from those still waiting.
async fn listen(mut socket: WebSocketStream<MaybeTlsStream<TcpStream>>) -> (Vec<(Instant, Utf8Bytes)>, impl Sized) {
    let mut arrivals = Vec::with_capacity(HEADS as usize);
    while arrivals.len() < HEADS as usize {
        if let Message::Text(text) = socket.next().await.unwrap().unwrap() {
            arrivals.push((Instant::now(), text));
        }
    }
    (arrivals, socket)
}

async fn run(subscribers: usize) -> Run {
    let Stack { anvil, primary, standby, gateway } = &Stack::start("poll_interval = \"250ms\"").await;
    let learned = Arc::<Mutex<HashMap<u64, Instant>>>::default();
    let told = Arc::clone(&learned);
    let note = Fault::rewrite(move |_, reply| {
        told.lock().entry(quantity(&reply["result"]["number"])).or_insert_with(Instant::now);
    });
    primary.inject(note.when(|call| call.method == "eth_getBlockByNumber" && call.params[0] == "latest"));

    let mut listeners = Vec::new();
    for _ in 0..subscribers {
        listeners.push(tokio::spawn(listen(subscribe(&gateway.ws_url(), 1).await)));
    }
    let _stuck = if subscribers > 1 { Some(subscribe(&gateway.ws_url(), STUCK_SUBSCRIPTIONS).await) } else { None };

    primary.clear_log();
    standby.clear_log();
    let mut clock = interval(BLOCK_TIME);
    clock.tick().await;
    for _ in 0..HEADS {
        anvil.mine(1).await;
        clock.tick().await;
    }
    let upstream_calls = primary.log().len() + standby.log().len();

    let heard = timeout(PATIENCE, join_all(listeners)).await.expect("every head arrives");
    let status = fs::read_to_string(format!("/proc/{}/status", gateway.pid().await)).unwrap();
    let peak: u64 = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    let learned = learned.lock();
    let arrivals = heard.iter().flat_map(|heard| heard.as_ref().unwrap().0.iter().zip(1..));
    // A head that came only as part of a gap was learned with the next.
    let learned_at = |number| (number..=HEADS).find_map(|number| learned.get(&number)).unwrap();
    let delays = arrivals.map(|((at, text), number)| {
        assert!(text.contains(&format!("\"number\":\"{number:#x}\"")), "out of order: {text}");
        *at - *learned_at(number)
    });
    let mut delays: Vec<_> = delays.collect();
    delays.sort_unstable();
    Run { delays, upstream_calls, peak_megabytes: peak * 1024 / 1_000_000 }
}

#[tokio::test]
async fn five_thousand_subscribers_get_each_head_soon_and_cost_the_calls_of_one() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (one, many) = (run(1).await, run(SUBSCRIBERS).await);
    println!("| subscribers | median | p99 | slowest | peak memory | upstream calls for {HEADS} heads |");
    for (subscribers, Run { delays, upstream_calls, peak_megabytes }) in [(1, &one), (SUBSCRIBERS, &many)] {
        let [median, p99, slowest] =
            [50, 99, 100].map(|percent| delays[(delays.len() - 1) * percent / 100].as_millis());
        println!("| {subscribers} | {median} ms | {p99} ms | {slowest} ms | {peak_megabytes} MB | {upstream_calls} |");
    }
    assert!(many.upstream_calls <= one.upstream_calls * 11 / 10, "upstream calls grew with subscribers");
    assert!(many.peak_megabytes < 200, "the memory target is 200 MB");
    assert!(many.delays.last() < Some(&Duration::from_millis(250)), "the delay target is 250 ms");
}
