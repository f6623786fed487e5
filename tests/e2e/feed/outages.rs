//! Whatever providers and the chain do, subscribers and filters end with exactly the canonical heads and logs.

use serde_json::json;

use super::{
    FAST,
    listener::{Poller, Subscriber},
};
use crate::support::{Call, Emitter, Fault, Socket, Stack, eventually};

struct Scene {
    stack: Stack,
    emitter: Emitter,
    subscriber: Subscriber,
    poller: Poller,
    emitted: u64,
}

impl Scene {
    async fn start() -> Self {
        let stack = Stack::start(FAST).await;
        let emitter = Emitter::deploy(&stack.anvil).await;
        let (poller, subscriber) = (Poller::start(&stack.gateway).await, Subscriber::start(&stack.gateway).await);
        Self { stack, emitter, subscriber, poller, emitted: 0 }
    }

    /// Mines blocks with one log each.
    async fn emit(&mut self, blocks: u64) {
        for _ in 0..blocks {
            self.emitted += 1;
            self.emitter.emit(&self.stack.anvil, self.emitted).await;
        }
    }

    async fn agree(&mut self) {
        self.subscriber.agree(&self.stack.anvil).await;
        self.poller.agree(&self.stack.gateway, &self.stack.anvil).await;
    }

    fn removed(&self) -> [usize; 2] {
        [self.subscriber.ledger.removed, self.poller.ledger.removed]
    }
}

#[tokio::test]
async fn twenty_blocks_of_outage_with_a_reorg_on_top_lose_nothing() {
    let mut scene = Scene::start().await;
    scene.emit(5).await;
    scene.agree().await;

    scene.stack.primary.refuse().await;
    scene.stack.standby.refuse().await;
    scene.stack.gateway.wait_for_state("standby", "down").await;
    scene.emit(20).await;
    // Deep enough to take three blocks that were delivered.
    scene.stack.anvil.reorg(23).await;
    scene.emit(20).await;
    scene.stack.standby.recover();

    scene.agree().await;
    assert_eq!(scene.removed(), [3, 3]);
    assert_eq!(scene.poller.ledger.logs.len(), 22);
}

#[tokio::test]
async fn a_reorg_at_the_same_height_is_reported_without_another_block() {
    let mut scene = Scene::start().await;
    scene.emit(3).await;
    scene.agree().await;
    scene.stack.anvil.reorg(2).await;
    scene.agree().await;
    assert_eq!(scene.removed(), [2, 2]);
    assert!(scene.stack.gateway.metric("backstop_reorgs_total", &[]).await >= 1.0);
}

#[tokio::test]
async fn a_reorg_to_a_shorter_chain_is_reported() {
    let mut scene = Scene::start().await;
    scene.emit(5).await;
    scene.agree().await;
    scene.stack.anvil.call("anvil_rollback", json!([4])).await;
    scene.emit(1).await;
    scene.agree().await;
    assert_eq!(scene.removed(), [4, 4]);
}

#[tokio::test]
async fn a_provider_that_has_not_indexed_a_block_hides_no_log() {
    let mut scene = Scene::start().await;
    scene.stack.primary.inject(Fault::Result(json!([])).on("eth_getLogs"));
    scene.emit(2).await;
    scene.agree().await;
    assert!(scene.stack.primary.count("eth_getLogs") >= 2);
}

#[tokio::test]
async fn a_block_that_is_reorged_before_its_logs_are_served_holds_nothing_up() {
    let mut scene = Scene::start().await;
    for provider in [&scene.stack.primary, &scene.stack.standby] {
        let wants_logs = |call: &Call| ["eth_getLogs", "eth_getBlockReceipts"].contains(&&*call.method);
        provider.inject(Fault::error(-32000, "unknown block").when(wants_logs));
    }
    scene.emit(2).await;
    scene.stack.primary.wait_for("eth_getBlockReceipts", 2).await;
    scene.stack.anvil.reorg(2).await;
    scene.stack.primary.recover();
    scene.emit(1).await;
    scene.agree().await;
    assert_eq!((scene.removed(), scene.poller.ledger.logs.len()), ([0, 0], 1));
}

#[tokio::test]
async fn a_false_head_closes_no_socket() {
    let mut scene = Scene::start().await;
    scene.stack.primary.false_head(1_000_000);
    scene.emit(3).await;
    scene.agree().await;
}

#[tokio::test]
async fn random_faults_and_reorgs_lose_nothing() {
    let seed = std::env::var("FEED_SEED").map_or(1, |seed| seed.parse().unwrap());
    eprintln!("FEED_SEED={seed}");
    let (mut random, mut scene) = (fastrand::Rng::with_seed(seed), Scene::start().await);
    for _ in 0..8 {
        let fresh = random.u64(1..5);
        scene.emit(fresh).await;
        scene.agree().await;
        for provider in [&scene.stack.primary, &scene.stack.standby] {
            match random.u8(..4) {
                0 => provider.refuse().await,
                1 => provider.inject(Fault::CutOff.times(random.usize(1..6))),
                2 => provider.lag(random.u64(1..3)),
                _ => {}
            }
        }
        scene.emit(2).await;
        scene.stack.anvil.reorg(random.u64(1..=fresh + 2)).await;
        scene.emit(1).await;
        scene.stack.primary.recover();
        scene.stack.standby.recover();
    }
    scene.agree().await;
    assert!(scene.removed().iter().all(|removed| *removed > 0), "the seed reorged nothing that was delivered");
}

#[tokio::test]
async fn a_gap_too_deep_to_fill_ends_sockets_and_filters_with_a_reason() {
    let Stack { anvil, primary, standby, gateway } = &Stack::start(&format!("{FAST}feed.max_gap = 10")).await;
    let (mut socket, mut bystander) = (Socket::open(gateway).await, Socket::open(gateway).await);
    socket.heads().await;
    let filter = gateway.call("eth_newBlockFilter", json!([])).await;
    primary.refuse().await;
    standby.refuse().await;
    anvil.mine(11).await;
    primary.recover();

    let (code, reason) = socket.closed().await;
    assert_eq!(code, 1012);
    assert!(reason.contains("max_gap") && socket.events.is_empty(), "{reason}");
    assert_eq!(gateway.ask("eth_getFilterChanges", json!([filter])).await.error()["message"], "filter not found");

    let heads = bystander.heads().await;
    anvil.mine(1).await;
    assert_eq!(bystander.event(&heads).await["number"], "0xc");
}

#[tokio::test]
async fn a_reorg_deeper_than_is_remembered_closes_the_socket() {
    let Stack { anvil, gateway, .. } = &Stack::start(FAST).await;
    let emitter = Emitter::deploy(anvil).await;
    let mut subscriber = Subscriber::start(gateway).await;
    emitter.emit(anvil, 1).await;
    anvil.mine(128).await;
    subscriber.agree(anvil).await;
    anvil.reorg(129).await;
    let (code, reason) = subscriber.socket.closed().await;
    assert!(code == 1012 && reason.contains("too deeply"), "{code} {reason}");
}

#[tokio::test]
async fn a_feed_that_cannot_find_its_first_block_is_refused() {
    let Stack { primary, standby, gateway, .. } = &Stack::start(FAST).await;
    primary.refuse().await;
    standby.refuse().await;
    let mut socket = Socket::open(gateway).await;
    assert_eq!(socket.ask("eth_subscribe", json!(["newHeads"])).await["error"]["code"], -32002);
    assert_eq!(gateway.ask("eth_newBlockFilter", json!([])).await.status, 503);
    primary.recover();
    eventually("it can subscribe", async || {
        socket.ask("eth_subscribe", json!(["newHeads"])).await["result"].is_string()
    })
    .await;
}

#[tokio::test]
async fn a_reset_chain_ends_sockets_and_filters_so_that_clients_start_again() {
    let Stack { anvil, gateway, .. } = &Stack::start(FAST).await;
    anvil.mine(100).await;
    let (filter, mut socket) = (gateway.call("eth_newBlockFilter", json!([])).await, Socket::open(gateway).await);
    socket.heads().await;
    anvil.call("anvil_reset", json!([])).await;

    let (code, reason) = socket.closed().await;
    assert!(code == 1012 && reason.contains("reset"), "{code} {reason}");
    assert_eq!(gateway.ask("eth_getFilterChanges", json!([filter])).await.error()["message"], "filter not found");
    let mut subscriber = Subscriber::start(gateway).await;
    anvil.mine(2).await;
    subscriber.agree(anvil).await;
}
