//! R1, R4 and R5 under seeded schedules of lag, faults and reorgs. `READ_SEED` runs one seed.

use fastrand::Rng;
use serde_json::{Value, json};

use super::FAST_POLLS;
use crate::support::{
    Account, Anvil, Emitter, Fault, Gateway, Provider, Response, chain_toml, hex, quantity, traffic::*,
};

const STEPS: usize = 60;

struct World {
    gateway: Gateway,
    providers: [Provider; 3],
    anvil: Anvil,
    emitter: Emitter,
    random: Rng,
    /// The provider that lags at times but never fails.
    sound: usize,
    /// The block at which each provider stands still, if it does.
    frozen: [Option<u64>; 3],
    /// The highest block shown since the last reorg.
    shown: u64,
    fresh_answers: usize,
}

impl World {
    async fn start(seed: u64) -> Self {
        let anvil = Anvil::start().await;
        let providers = ["a", "b", "c"].map(|name| Provider::start(name, &anvil));
        let settings = format!("{FAST_POLLS}\nstale_wait = '200ms'\nretry_budget = 1.0\nbreaker.cooldown = '100ms'");
        let sound = seed as usize % providers.len();
        let timeouts =
            |place| if place == sound { "timeout = '20s'" } else { "timeout = '500ms'\nheavy_timeout = '500ms'" };
        let sections: Vec<_> =
            providers.iter().enumerate().map(|(place, provider)| provider.toml(timeouts(place))).collect();
        let gateway = Gateway::start(&chain_toml(&settings, &sections)).await;
        let emitter = Emitter::deploy(&anvil).await;
        anvil.mine(5).await;
        let random = Rng::with_seed(seed);
        Self { gateway, providers, anvil, emitter, random, sound, frozen: [None; 3], shown: 0, fresh_answers: 0 }
    }

    async fn disturb(&mut self) {
        let place = self.random.usize(..self.providers.len());
        let provider = &self.providers[place];
        match self.random.u8(..10) {
            0..3 => _ = self.emitter.emit(&self.anvil, 1).await,
            3 => _ = self.anvil.mine(self.random.u64(1..30)).await,
            4 => {
                self.anvil.mine(2).await;
                self.gateway.head().await;
                self.anvil.reorg(2).await;
                self.shown = 0;
            }
            5 | 6 => {
                let head = self.anvil.head().await;
                provider.freeze(*self.frozen[place].get_or_insert(head));
            }
            7 | 8 if place != self.sound => {
                let faults = [
                    Fault::unavailable(),
                    Fault::html(),
                    Fault::CutOff,
                    Fault::Hang,
                    Fault::throttle(None),
                    Fault::bad_key(),
                ];
                provider.inject(self.random.choice(faults).unwrap());
            }
            _ => {
                provider.recover();
                self.frozen[place] = None;
            }
        }
    }

    /// R1: some provider can always answer. Gives the result unless it is marked stale.
    fn fresh(&mut self, response: &Response) -> Option<Value> {
        assert_eq!(response.status, 200, "{response:?}");
        let fresh = response.header("x-backstop-stale").is_none();
        self.fresh_answers += usize::from(fresh);
        fresh.then(|| response.result())
    }

    async fn check(&mut self) {
        read(&self.gateway).await;

        let response = self.gateway.ask("eth_blockNumber", json!([])).await;
        if let Some(head) = self.fresh(&response).as_ref().map(quantity) {
            assert!(head >= self.shown, "R5: block {head} after {}", self.shown);
            self.shown = head;
        }
        let filter = json!([{"fromBlock": "0x0", "toBlock": hex(self.shown)}]);
        for (method, params) in [("eth_getBlockByNumber", json!([hex(self.shown), false])), ("eth_getLogs", filter)] {
            let response = self.gateway.ask(method, params.clone()).await;
            // The sound provider may lack these blocks while all that have them are failing.
            if response.status == 503 && self.frozen[self.sound].is_some() {
                continue;
            }
            if let Some(result) = self.fresh(&response) {
                assert_eq!(result, self.anvil.call(method, params).await, "R5: {method} at {}", self.shown);
            }
        }

        let words = self
            .random
            .choice(["rate limit exceeded", "invalid api key", "monthly limit reached", "timed out"])
            .unwrap();
        self.gateway.ask("eth_getBalance", json!([Account::RECIPIENT, words])).await;
        let health = self.gateway.provider(self.providers[self.sound].name()).await;
        assert!(matches!(health["state"].as_str(), Some("healthy" | "lagging")), "R4: {health}");
    }
}

#[tokio::test]
async fn reads_are_answered_in_order_and_harm_nobody_under_random_lag_faults_and_reorgs() {
    let seeds = std::env::var("READ_SEED").map_or(vec![0, 1, 2], |seed| vec![seed.parse().unwrap()]);
    for seed in seeds {
        eprintln!("READ_SEED={seed}");
        let mut world = World::start(seed).await;
        world.gateway.wait_for_state(world.providers[world.sound].name(), "healthy").await;
        for _ in 0..STEPS {
            world.disturb().await;
            world.check().await;
        }
        assert!(world.fresh_answers > STEPS, "too few answers were fresh to show anything");
    }
}
