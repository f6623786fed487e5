//! A chain that goes on by itself, behind three providers of which only one works at a time.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use alloy::primitives::Bytes;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::support::{Anvil, Emitter, Fault, Gateway, PATIENCE, Provider, Reverter, chain_of, eventually};

pub const REASON: &str = "not today";
/// What clients deploy.
pub const CODE: Bytes = Bytes::from_static(&[0x5f, 0x5f, 0xf3]);

pub struct Stage {
    pub gateway: Gateway,
    pub emitter: Emitter,
    pub reverter: Reverter,
    pub anvil: Anvil,
    providers: [Provider; 3],
    working: AtomicUsize,
    /// Locked while a block is made.
    mining: tokio::sync::Mutex<bool>,
    steps: Mutex<Vec<String>>,
}

impl Stage {
    /// Lets `client` act, and checks that it took `steps` and paid exactly 1 wei and then 10.
    pub async fn play(steps: &[&str], client: impl AsyncFnOnce(&Self)) -> Self {
        let anvil = Anvil::start_with(&["--no-mining"]).await;
        let (emitter, reverter) = (Emitter::deploy(&anvil).await, Reverter::deploy(&anvil, REASON).await);
        let providers = ["first", "second", "third"].map(|name| Provider::start(name, &anvil));
        let settings = "poll_interval = \"100ms\"\nstandby_poll_interval = \"200ms\"\nbreaker.cooldown = \"100ms\"";
        let gateway = Gateway::start(&chain_of(settings, &providers)).await;
        let (working, mining) = (AtomicUsize::new(0), true.into());
        let stage = Self { gateway, emitter, reverter, anvil, providers, working, mining, steps: Mutex::default() };

        tokio::select! {
            done = timeout(2 * PATIENCE, client(&stage)) => assert!(done.is_ok(), "stuck after {:?}", stage.steps.lock()),
            () = stage.mine() => {}
        }
        assert_eq!(*stage.steps.lock(), steps);
        assert_eq!(stage.anvil.paid().await, 11);
        stage
    }

    /// Each block has one `Ping`, counting up.
    async fn mine(&self) {
        let mut value = 0;
        loop {
            let mining = self.mining.lock().await;
            if *mining {
                value += 1;
                self.emitter.emit(&self.anvil, value).await;
            }
            drop(mining);
            sleep(Duration::from_millis(200)).await;
        }
    }

    /// Revives the next provider and kills the working one, which from now on dies under each call.
    ///
    /// No block is mined during "speed up".
    pub async fn step(&self, name: &str) {
        self.steps.lock().push(name.into());
        *self.mining.lock().await = name != "speed up";
        let turn = self.working.fetch_add(1, Ordering::Relaxed);
        let [dying, next, dead] = [0, 1, 2].map(|offset| &self.providers[(turn + offset) % 3]);
        next.recover();
        self.gateway.wait_for_state(next.name(), "healthy").await;
        dying.inject(Fault::DropAfterDelivery);
        dead.refuse().await;
        if name == "restart the gateway" {
            self.gateway.terminate().await;
            self.gateway.exited().await;
            // Blocks that the next process will not have seen as its head.
            let stopped_at = self.anvil.head().await;
            eventually("blocks are mined", async || self.anvil.head().await > stopped_at + 2).await;
            self.gateway.restart().await;
        }
    }

    /// How often the gateway has answered `method` with a result.
    pub async fn answered(&self, method: &str) -> f64 {
        self.gateway.metric("backstop_requests_total", &[("method", method), ("outcome", "result")]).await
    }

    /// Listens before and after a step. No `Ping` may be missing or repeated.
    pub async fn watch(&self, name: &str, mut next: impl AsyncFnMut() -> u64) {
        let first = next().await;
        self.step(name).await;
        // Ping 1 is in block 3, so this is past the present head.
        for expected in first + 1..=self.anvil.head().await + 1 {
            assert_eq!(next().await, expected);
        }
    }
}

pub const STEPS: [&str; 9] = [
    "read",
    "batch",
    "deploy",
    "send and wait",
    "speed up",
    "mine",
    "decode a revert",
    "watch over HTTP",
    "watch over WebSocket",
];
