//! Providers cost money: their rates and budgets are kept, their usage is shown, and idling costs little.

use std::time::{Duration, Instant};

use serde_json::json;

use super::assert_mentions;
use crate::support::{Account, Anvil, Gateway, Lone, NO_HEDGING, Provider, Stack, chain_of, eventually, traffic::*};

/// Polls spend too, so there is just the first.
const RARE_POLLS: &str = "poll_interval = '1h'\nstandby_poll_interval = '1h'";

async fn with_primary(settings: &str) -> Stack {
    let chain = format!("{NO_HEDGING}\n{RARE_POLLS}");
    Stack::with_primary(&chain, settings).await
}

async fn assert_spills_past(settings: &str, per_second: f64) {
    let Stack { gateway, primary, standby, .. } = &with_primary(settings).await;
    let start = Instant::now();

    read_many(gateway, 10, 5).await;
    for _ in 0..5 {
        read_batch(gateway, 10).await;
    }

    let allowed = per_second * start.elapsed().as_secs_f64().ceil();
    assert!(primary.count(READ) as f64 <= allowed, "{} calls in {:?}", primary.count(READ), start.elapsed());
    assert_eq!(primary.count(READ) + standby.count(READ), 100);
    assert_eq!(gateway.health().await["status"], "ok");
    read_until_served_by(gateway, "primary").await;
}

#[tokio::test]
async fn calls_past_a_rate_limit_spill_down_the_chain() {
    assert_spills_past("rate_limit = { calls = 5 }", 5.0).await;
}

#[tokio::test]
async fn a_rate_limit_in_units_weighs_each_method() {
    assert_spills_past("rate_limit = { units = 400 }\nunits = { eth_call = 100 }", 4.0).await;
}

#[tokio::test]
async fn with_nowhere_to_spill_calls_wait_for_their_turn() {
    let Lone { gateway, provider, .. } = &Lone::start("", "rate_limit = { calls = 10 }").await;
    let start = Instant::now();

    read_many(gateway, 21, 1).await;

    assert!(start.elapsed() >= Duration::from_secs(1), "{:?}", start.elapsed());
    assert_eq!(provider.count(READ), 21);
}

#[tokio::test]
async fn a_batch_larger_than_the_rate_limit_is_still_answered() {
    let Lone { gateway, .. } = &Lone::start("", "rate_limit = { calls = 10 }").await;

    read_batch(gateway, 15).await;
}

#[tokio::test]
async fn a_budget_is_spent_once_across_restarts() {
    let Stack { gateway, primary, .. } = &with_primary("budget = { calls = 30, period = 'month' }\nreserve = 0").await;
    assert_eq!(read_many(gateway, 1, 15).await, ["primary"; 15]);

    gateway.terminate().await;
    gateway.exited().await;
    gateway.restart().await;
    gateway.wait_for_state("primary", "healthy").await;
    let served = read_many(gateway, 1, 20).await;

    assert_eq!((served[0].as_str(), served[19].as_str()), ("primary", "standby"));
    assert_eq!(primary.log().len(), 30);
    gateway.wait_for_state("primary", "out_of_quota").await;
    let used = async || gateway.metric("backstop_provider_budget_used_ratio", &[("provider", "primary")]).await == 1.0;
    eventually("the metric shows it", used).await;
}

#[tokio::test]
async fn a_spent_budget_is_not_exceeded_even_as_the_last_resort() {
    let Lone { gateway, provider, .. } =
        &Lone::start("", "budget = { units = 3000, period = 'month' }\nreserve = 0\nunits = { eth_call = 1000 }").await;
    read_many(gateway, 1, 3).await;

    let refusal = try_read(gateway).await;

    assert_eq!((refusal.status, provider.count(READ)), (503, 3));
    assert_mentions(&refusal.text, &["only", "out_of_quota"]);
}

#[tokio::test]
async fn usage_counts_every_call_that_the_provider_got_polls_included() {
    let Stack { gateway, primary, .. } = &with_primary("units = { eth_call = 7 }").await;

    read(gateway).await;
    read_batch(gateway, 4).await;

    let spent = async |metric, label| gateway.metric(metric, &[("provider", "primary"), label]).await;
    assert_eq!(spent("backstop_provider_calls_total", ("method", READ)).await, 5.0);
    assert_eq!(spent("backstop_provider_units_total", ("origin", "caller")).await, 35.0);
    eventually("health and metrics match the provider's log", async || {
        let (usage, calls) = (gateway.provider("primary").await["usage"].take(), primary.log().len());
        let polls = spent("backstop_provider_calls_total", ("origin", "poll")).await;
        assert_eq!(usage["methods"][READ], json!({"calls": 5, "units": 35}));
        if usage["calls"] == calls && polls == (calls - 5) as f64 { Ok(()) } else { Err((usage, calls, polls)) }
    })
    .await;
}

/// It takes a minute of waiting and no work, since the defaults themselves are under test.
#[tokio::test]
async fn an_idle_gateway_makes_at_most_4_calls_a_minute_to_each_provider() {
    let anvil = Anvil::start_with(&["--block-time", "1"]).await;
    let providers = ["primary", "standby"].map(|name| Provider::start(name, &anvil));
    let gateway = Gateway::start(&chain_of("", &providers)).await;
    for provider in &providers {
        gateway.wait_for_state(provider.name(), "healthy").await;
    }
    let minute = Instant::now() + Duration::from_secs(2)..Instant::now() + Duration::from_secs(62);

    // Probes and scrapes go on while a gateway is idle.
    while Instant::now() < minute.end {
        for path in ["/readyz", "/metrics", "/health/providers"] {
            assert_eq!(gateway.admin.get(path).await.status, 200);
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }

    for provider in providers {
        let calls: Vec<_> = provider.log().into_iter().filter(|call| minute.contains(&call.at)).collect();
        let methods: Vec<_> = calls.iter().map(|call| &call.method).collect();
        assert!((1..=4).contains(&calls.len()), "{}: {methods:?}", provider.name());
    }
}

/// The calls that both providers get in the minute from now.
async fn calls_in_a_minute(providers: &[Provider], meanwhile: impl Future<Output = ()>) -> Vec<String> {
    let minute = Instant::now()..Instant::now() + Duration::from_secs(60);
    tokio::join!(meanwhile, tokio::time::sleep_until(minute.end.into()));
    let calls = providers.iter().flat_map(Provider::log).filter(|call| minute.contains(&call.at));
    calls.map(|call| format!("{} {:.24}", call.method, call.params.to_string())).collect()
}

#[tokio::test]
async fn three_reads_a_minute_cost_at_most_9_polls() {
    let anvil = Anvil::start_with(&["--block-time", "2"]).await;
    let providers = ["primary", "standby"].map(|name| Provider::start(name, &anvil));
    let gateway = Gateway::start(&chain_of(NO_HEDGING, &providers)).await;
    for provider in &providers {
        gateway.wait_for_state(provider.name(), "healthy").await;
    }
    let reads = async {
        for _ in 0..3 {
            read(&gateway).await;
            tokio::time::sleep(Duration::from_secs(19)).await;
        }
    };

    let mut polls = calls_in_a_minute(&providers, reads).await;

    polls.retain(|call| !call.starts_with(READ));
    println!("{} polls for three reads", polls.len());
    assert!((3..=9).contains(&polls.len()), "{polls:?}");
}

#[tokio::test]
async fn a_mined_transaction_costs_at_most_30_calls_a_minute_until_it_is_final() {
    let anvil = Anvil::start_with(&["--block-time", "0.25"]).await;
    let providers = ["primary", "standby"].map(|name| Provider::start(name, &anvil));
    providers.iter().for_each(|provider| provider.finalize(0));
    let gateway = Gateway::start(&chain_of(NO_HEDGING, &providers)).await;
    let payment = Account::dev(0).transfer(0);
    gateway.send(&payment).await.result();
    gateway.wait_for_status(&payment, "included").await;
    // The blocks are followed for a moment longer, in case another payment comes.
    tokio::time::sleep(Duration::from_secs(3)).await;

    let calls = calls_in_a_minute(&providers, async {}).await;

    println!("{} calls for a mined transaction", calls.len());
    assert!((1..=30).contains(&calls.len()), "{calls:?}");
    providers.iter().for_each(Provider::recover);
    gateway.wait_for_status(&payment, "confirmed").await;
}
