//! What the soak runs on, and its list of broken promises.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use alloy::primitives::B256;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::{
    postgres::Postgres,
    support::{Anvil, Emitter, Gateway, Launch, Provider, SlowLink, chain_toml},
};

pub const BLOCK_TIME: Duration = Duration::from_millis(500);
pub const DEEPEST_REORG: u64 = 3;
pub const PROVIDER_TIMEOUT: Duration = Duration::from_secs(2);

/// Waits are shortened to suit the block time. No transaction may be given up on, however unlucky it is.
const CHAIN: &str = "
    breaker.cooldown = '1s'
    standby_poll_interval = '2s'
    transactions = { confirmations = 8, resend_after = '2s', max_resends = 1000, stuck_after = '2s' }
";

pub struct World {
    pub gateway: Gateway,
    pub providers: [Provider; 3],
    pub emitter: Emitter,
    pub anvil: Anvil,
    /// Held while the chain is changed, since a reorg takes anvil several steps.
    pub miner: tokio::sync::Mutex<()>,
    /// The chaos is over, and callers stop.
    pub calm: CancellationToken,
    /// Transactions have had their time to be confirmed, and mining stops.
    pub settled: CancellationToken,
    /// When the gateway was down.
    pub kills: Spells,
    /// When no provider was usable.
    pub outages: Spells,
    /// The config of the store.
    pub store: String,
    _distant_store: Option<(Postgres, SlowLink)>,
    head: AtomicU64,
    started: Instant,
    violations: Mutex<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Block {
    pub hash: B256,
    pub transactions: Vec<B256>,
}

#[derive(Default)]
pub struct Spells(Mutex<Vec<Range<Instant>>>);

impl Spells {
    pub async fn during(&self, spell: impl Future<Output = ()>) {
        let start = Instant::now();
        spell.await;
        self.0.lock().push(start..Instant::now());
    }

    pub fn overlap(&self, time: &Range<Instant>) -> bool {
        self.0.lock().iter().any(|spell| spell.start <= time.end && time.start <= spell.end)
    }
}

impl World {
    /// With a round trip, the store is a PostgreSQL server that far away.
    pub async fn start(round_trip: Option<Duration>) -> Self {
        let distant = round_trip.map(|round_trip| {
            let postgres = Postgres::start();
            let link = SlowLink::start(postgres.address, round_trip);
            (postgres, link)
        });
        let store = distant.as_ref().map_or(String::new(), |(postgres, link)| {
            let url = postgres.url("postgres").replace(&postgres.address.to_string(), &link.addr().to_string());
            format!("store.url = '{url}'\n")
        });
        let anvil = Anvil::start_with(&["--no-mining"]).await;
        let emitter = Emitter::deploy(&anvil).await;
        let head = anvil.mine(4 * DEEPEST_REORG).await;
        let providers = ["first", "second", "third"].map(|name| Provider::start(name, &anvil));
        // With huge pages the resident size moves in steps of 10 MB and more, which look like a leak or hide one.
        let launch = Launch::config(&config(&store, providers.each_ref())).env("MIMALLOC_ALLOW_THP", "0");
        Self {
            gateway: launch.serve().await,
            providers,
            emitter,
            anvil,
            miner: tokio::sync::Mutex::default(),
            calm: CancellationToken::new(),
            settled: CancellationToken::new(),
            kills: Spells::default(),
            outages: Spells::default(),
            store,
            _distant_store: distant,
            head: head.into(),
            started: Instant::now(),
            violations: Mutex::default(),
        }
    }

    pub async fn mine(&self) {
        while self.settled.run_until_cancelled(tokio::time::sleep(BLOCK_TIME)).await.is_some() {
            let _miner = self.miner.lock().await;
            self.head.store(self.anvil.mine(1).await, Ordering::Relaxed);
        }
    }

    pub fn head(&self) -> u64 {
        self.head.load(Ordering::Relaxed)
    }

    /// Indexed by block number.
    pub async fn canonical_chain(&self) -> Vec<Block> {
        let mut chain = Vec::new();
        for number in 0..=self.head() {
            chain.push(serde_json::from_value(self.anvil.block(number).await).unwrap());
        }
        chain
    }

    /// A moment as the time into the soak.
    pub fn clock(&self, moment: Instant) -> String {
        format!("{:6.1} s", (moment - self.started).as_secs_f64())
    }

    pub fn violation(&self, text: String) {
        self.violations.lock().push(text);
    }

    pub fn conclude(&self) {
        for line in self.gateway.logs().lines().filter(|line| line.contains("panicked")) {
            self.violation(format!("the gateway logged {line}"));
        }
        let violations = self.violations.lock();
        let first = violations.iter().take(30).map(String::as_str).collect::<Vec<_>>().join("\n");
        assert!(violations.is_empty(), "{} violations, beginning with:\n{first}", violations.len());
        println!("no violations");
    }
}

pub fn config(store: &str, providers: [&Provider; 3]) -> String {
    let timeout = format!("timeout = '{}s'", PROVIDER_TIMEOUT.as_secs());
    store.to_owned() + &chain_toml(CHAIN, &providers.map(|provider| provider.toml(&timeout)))
}
