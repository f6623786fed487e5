//! Set scenes in the simulated world, for what is promised in seconds and in calls. The paused clock makes them exact.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    callers::{Poison, Question},
    chain::Shape,
    gateway::{Gateway, on_paused_clock},
    provider::{Fault, Lag, Provider},
    world::Shared,
};
use crate::provider::State;

const SECOND: Duration = Duration::from_secs(1);

/// Plays a scene with so many providers, each 10 ms away, on a chain with 2 s blocks. No check may fail on the way.
fn play<F: Future<Output = ()>>(providers: usize, settings: &str, scene: impl FnOnce(Gateway) -> F) {
    on_paused_clock(1, async {
        let provider = |_| Provider { latency: SECOND / 100, nodes: vec![0], ..Provider::default() };
        let shape = Shape { block_time: Some(SECOND * 2), skips_heights: false };
        let world = Shared::new(Rng::with_seed(1), shape, (0..providers).map(provider).collect(), None);
        let gateway = Gateway::start(&world, settings);
        sleep(SECOND).await;
        scene(gateway).await;
        assert_eq!(world.now().violation, None);
    });
}

impl Gateway {
    fn fail(&self, place: usize, fault: Option<Fault>) {
        self.world.now().set(place, fault, Lag::None);
    }

    fn state(&self, place: usize) -> State {
        self.chain.health().providers[place].state
    }

    fn calls(&self) -> u64 {
        self.world.now().providers.iter().map(|provider| provider.history.calls).sum()
    }

    /// The provider that answered an ordinary read, and how long that took.
    async fn timed_read(&self) -> (String, Duration) {
        let started = Instant::now();
        let reply = self.ask(Question::Balance, None).await;
        (reply.provider.expect("a provider answers").to_string(), started.elapsed())
    }

    /// Starts a read after each `spacing`, and returns how they went.
    async fn traffic(&self, spacing: Duration, time: Duration) -> Vec<(String, Duration)> {
        let mut reads = tokio::task::JoinSet::new();
        for _ in 0..time.div_duration_f64(spacing) as usize {
            let gateway = self.clone();
            reads.spawn(async move { gateway.timed_read().await });
            sleep(spacing).await;
        }
        reads.join_all().await
    }
}

#[test]
fn a_primary_that_slows_down_loses_its_traffic_within_20_seconds_and_gets_it_back() {
    let slow = SECOND * 3 / 2;
    let busy = SECOND / 50;
    let quiet = SECOND * 2;
    for (fault, spacing, settings) in [
        (Fault::Slow(slow), busy, ""),
        (Fault::Slow(slow), quiet, ""),
        (Fault::SlowAtCalls(slow), busy, "retry_budget = 0.0"),
        (Fault::Slow(slow), busy, "hedging = false"),
    ] {
        play(2, settings, async |gateway| {
            gateway.traffic(spacing, SECOND * 10).await;
            gateway.fail(0, Some(fault));
            gateway.traffic(spacing, SECOND * 18).await;
            assert_eq!(gateway.state(0), State::Slow, "{fault:?}, {spacing:?}, {settings}");

            let served = gateway.traffic(spacing, SECOND * 30).await;
            assert!(served.iter().all(|(provider, time)| provider == "p1" && *time < SECOND / 20), "{served:?}");

            gateway.fail(0, None);
            gateway.traffic(spacing, SECOND * 16).await;
            assert_eq!((gateway.state(0), &*gateway.timed_read().await.0), (State::Healthy, "p0"));
        });
    }
}

#[test]
fn a_primary_keeps_its_place_if_it_is_a_little_slower_or_no_slower_than_the_standby() {
    for (primary, standby) in [(SECOND / 4, None), (SECOND * 3 / 2, Some(Fault::SlowAtCalls(SECOND)))] {
        play(2, "", async |gateway| {
            gateway.fail(0, Some(Fault::SlowAtCalls(primary)));
            gateway.fail(1, standby);
            gateway.traffic(SECOND / 10, SECOND * 30).await;

            let served = gateway.traffic(SECOND / 10, SECOND * 10).await;

            assert_eq!(gateway.state(0), State::Healthy);
            assert!(served.iter().all(|(provider, _)| provider == "p0"), "{served:?}");
        });
    }
}

#[test]
fn three_reads_a_minute_cost_at_most_nine_polls() {
    play(2, "", async |gateway| {
        for minute in 0..30 {
            let before = gateway.calls();
            let began = Instant::now();
            for third in 1..=3 {
                gateway.ask(Question::Balance, None).await;
                sleep_until(began + SECOND * 20 * third).await;
            }
            let polls = gateway.calls() - before - 3;
            assert!((3..=9).contains(&polls), "{polls} polls in minute {minute}");
        }
    });
}

#[test]
fn a_long_log_query_that_takes_a_lone_providers_trial_does_not_prolong_its_outage() {
    play(1, "", async |gateway| {
        gateway.fail(0, Some(Fault::Unavailable));
        while gateway.state(0) != State::Down {
            gateway.ask(Question::Balance, None).await;
            sleep(SECOND / 10).await;
        }
        gateway.fail(0, None);
        let heavy = gateway.ask(Question::Logs { from: 10, to: Some(11) }, Some(Poison::RunsForEver));

        let (_, (_, time)) = tokio::join!(biased; heavy, async {
            sleep(SECOND / 10).await;
            gateway.timed_read().await
        });

        assert!(time < SECOND / 3, "{time:?}");
    });
}

#[test]
fn one_slow_batch_does_not_cost_a_provider_its_next_read() {
    play(2, "", async |gateway| {
        gateway.fail(0, Some(Fault::SlowAtCalls(SECOND * 3)));
        gateway.ask_in_a_batch(vec![Question::Balance; 10]).await;
        gateway.fail(0, None);

        assert_eq!(gateway.timed_read().await.0, "p0");
    });
}

/// A heavy call's timeout is 5 s here.
#[test]
fn a_reply_may_be_held_back_only_for_time_that_its_read_can_spare() {
    let logs = Question::Logs { from: 10, to: Some(11) };
    for (question, request_timeout, spare) in [(logs, "8s", 3), (logs, "4s", 0), (Question::Balance, "8s", 0)] {
        play(1, &format!("request_timeout = '{request_timeout}'"), async |gateway| {
            gateway.ask(question, None).await;
            assert_eq!(gateway.world.now().reads[0].time_to_spare, Some(SECOND * spare));
        });
    }
}
