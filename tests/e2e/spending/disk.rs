//! With `cache.path`, final results outlive a restart. Nothing that happens to the folder can make an answer wrong.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::*;

const CACHE: &str = "[cache]\npath = 'kept'\nsize = '1 MiB'\n";
const BLOCK: &str = "eth_getBlockByNumber";

struct Cached {
    gateway: Gateway,
    a: Provider,
    b: Provider,
    emitter: Emitter,
    anvil: Anvil,
}

impl Cached {
    /// The logs of the blocks 2 to 12 are in the cache, and the gateway has stopped.
    async fn filled() -> Self {
        let (anvil, emitter) = chain_with_final_logs(0).await;
        let [a, b] = ["a", "b"].map(|name| Provider::start(name, &anvil));
        let gateway = started(Launch::config(&format!("{CACHE}{}", chain_of(NO_HEDGING, [&a, &b])))).await;
        until_cached(&gateway, LOGS, &query(emitter, 2, 12)).await;
        let cached = Self { gateway, a, b, emitter, anvil };
        cached.stop().await;
        cached
    }

    async fn stop(&self) {
        self.gateway.terminate().await;
        assert!(self.gateway.exited().await.success());
    }

    async fn start(&self) {
        self.gateway.restart().await;
        until_healthy(&self.gateway).await;
    }

    /// Checks the answer, and returns how many log queries it cost.
    async fn cost(&self, from: u64, to: u64) -> usize {
        take_ranges(&[&self.a, &self.b]);
        let params = query(self.emitter, from, to);
        assert_eq!(self.gateway.call(LOGS, params.clone()).await, self.anvil.call(LOGS, params).await);
        take_ranges(&[&self.a, &self.b]).len()
    }

    fn folder(&self) -> PathBuf {
        self.gateway.dir().join("kept")
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn entries_and_claims_outlive_a_restart() {
    let cached = Cached::filled().await;
    let block = json!(["0x5", true]);
    let asked_for_it = |provider: &Provider| provider.calls(BLOCK).iter().filter(|call| call.params == block).count();

    for expected in [(1, 0), (0, 1), (0, 0)] {
        cached.start().await;
        assert_eq!(cached.cost(4, 10).await, 0);
        assert_eq!(cached.gateway.call(BLOCK, block.clone()).await, cached.anvil.call(BLOCK, block.clone()).await);
        assert_eq!((asked_for_it(&cached.a), asked_for_it(&cached.b)), expected);
        cached.stop().await;
    }
}

#[tokio::test]
async fn a_purge_outlives_a_crash_and_so_does_the_removal_of_a_provider_or_a_chain() {
    for way in ["purge", "removal", "absence"] {
        let cached = Cached::filled().await;
        if way == "purge" {
            cached.start().await;
            cached.gateway.cli(&["cache", "purge"]).await.succeeded();
        } else if way == "absence" {
            cached.start().await;
            let config = format!("{CACHE}{}", chain_of(NO_HEDGING, [&cached.a, &cached.b]));
            cached.gateway.apply(&config.replace("\"dev\"", "'other'")).await;
            cached.gateway.apply(&config).await;
        } else {
            fs::write(cached.gateway.dir().join("backstop.toml"), format!("{CACHE}{}", chain_of("", [&cached.a])))
                .unwrap();
        }

        cached.start().await;

        assert_eq!(cached.cost(2, 12).await, 1, "{way}");
    }
}

#[tokio::test]
async fn a_chain_that_was_reset_while_the_gateway_was_stopped_is_a_miss() {
    let cached = Cached::filled().await;
    cached.anvil.call("anvil_reset", json!([])).await;
    let emitter = Emitter::deploy(&cached.anvil).await;
    assert_eq!(emitter.address, cached.emitter.address);
    emitter.emit(&cached.anvil, 777).await;
    cached.anvil.mine(150).await;

    cached.start().await;

    assert_eq!(cached.cost(2, 12).await, 1);
}

#[tokio::test]
async fn damage_costs_misses_and_the_cache_fills_again() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 20),
        |bytes| fastrand::Rng::with_seed(1).fill(bytes),
        // Still valid JSON, so only a checksum can tell.
        |bytes| {
            let digits = memchr::memmem::find_iter(bytes, br#""logIndex":"0x0""#).map(|at| at + 14).collect::<Vec<_>>();
            digits.into_iter().for_each(|at| bytes[at] = b'7');
        },
    ];
    for (case, damage) in damages.into_iter().enumerate() {
        let cached = Cached::filled().await;
        for file in files(&cached.folder()).into_iter().filter(|file| case == 0 || file.extension().is_none()) {
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
        }

        cached.start().await;

        assert_eq!(cached.cost(2, 12).await, 1, "{case}");
        until_cached(&cached.gateway, LOGS, &query(cached.emitter, 2, 12)).await;
        cached.stop().await;
        cached.start().await;
        assert_eq!(cached.cost(2, 12).await, 0, "{case}");
    }
}

#[tokio::test]
async fn a_full_cache_keeps_to_its_size() {
    let cached = Cached::filled().await;
    cached.start().await;
    let large = |number: u64| format!("0x{}", format!("{number:04x}").repeat(10_000));
    let echo = |number| json!([{"to": "0x0000000000000000000000000000000000000004", "data": large(number)}, "0x1"]);

    for number in (0..60).chain(0..60).chain(0..60) {
        assert_eq!(cached.gateway.call("eth_call", echo(number)).await, large(number));
    }

    cached.stop().await;
    assert!(files(&cached.folder()).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() < (1 << 20) + 4096);
    cached.start().await;
    for number in 0..60 {
        assert_eq!(cached.gateway.call("eth_call", echo(number)).await, large(number));
    }
}

#[tokio::test]
async fn a_folder_that_cannot_be_used_is_a_warning() {
    let cached = Cached::filled().await;
    cached.start().await;
    let chain = chain_of("", [&cached.a]);
    let in_use = Launch::config(&format!("[cache]\npath = '{}'\n{chain}", cached.folder().display()));

    for launch in [in_use, Launch::config(&format!("{CACHE}{chain}")).file("kept", "a file")] {
        let gateway = started(launch).await;
        assert_eq!(gateway.logged("cannot use cache.path, so results are kept in memory only").len(), 1);
        until_cached(&gateway, LOGS, &query(cached.emitter, 2, 12)).await;
    }
    assert_eq!(cached.cost(2, 12).await, 0);
}
