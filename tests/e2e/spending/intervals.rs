//! Final logs are kept by their blocks, so a query in other ranges fetches only what is missing.

use super::*;

struct Indexing {
    gateway: Gateway,
    a: Provider,
    b: Provider,
    emitter: Emitter,
    anvil: Anvil,
}

impl Indexing {
    /// With a cache that is ready.
    async fn start() -> Self {
        let (anvil, emitter) = chain_with_final_logs(0).await;
        let [a, b] = ["a", "b"].map(|name| Provider::start(name, &anvil));
        let gateway = started(Launch::config(&chain_of(NO_HEDGING, [&a, &b]))).await;
        until_cached(&gateway, "eth_getBalance", &json!([emitter.address, "0x1"])).await;
        Self { gateway, a, b, emitter, anvil }
    }

    /// Checks the answer, and returns the ranges that it cost.
    async fn ask(&self, params: Value) -> Vec<(u64, Option<u64>)> {
        assert_eq!(
            self.gateway.call(LOGS, params.clone()).await,
            self.anvil.call(LOGS, params.clone()).await,
            "{params}"
        );
        take_ranges(&[&self.a, &self.b])
    }

    async fn range(&self, from: u64, to: u64) -> Vec<(u64, Option<u64>)> {
        self.ask(query(self.emitter, from, to)).await
    }
}

#[tokio::test]
async fn the_second_pass_checks_the_first_whatever_their_ranges_and_the_third_is_free() {
    let indexing = Indexing::start().await;
    for from in [2, 6, 10] {
        assert_eq!(indexing.range(from, from + 3).await, [(from, Some(from + 3))]);
    }
    assert_eq!(indexing.range(3, 12).await, [(3, Some(12))]);

    assert_eq!([indexing.range(3, 3).await, indexing.range(5, 12).await], [[], []]);
    assert_eq!(indexing.range(4, 16).await, [(13, Some(13)), (14, Some(16))]);
    let respelled = json!([{"toBlock": "0xd", "address": [indexing.emitter.address.to_string()], "fromBlock": "0x3"}]);
    assert_eq!(indexing.ask(respelled).await, []);
    assert_eq!(indexing.ask(json!([{"fromBlock": "0x3", "toBlock": "0x5"}])).await, [(3, Some(5))], "another filter");
}

#[tokio::test]
async fn a_query_up_to_the_head_fetches_only_what_follows_the_kept_blocks() {
    let indexing = Indexing::start().await;
    until_cached(&indexing.gateway, LOGS, &query(indexing.emitter, 1, 15)).await;
    take_ranges(&[&indexing.a, &indexing.b]);
    indexing.emitter.emit(&indexing.anvil, 99).await;

    for _ in 0..3 {
        assert_eq!(
            indexing.ask(json!([{"address": indexing.emitter.address, "fromBlock": "0x3"}])).await,
            [(16, None)]
        );
    }
}

#[tokio::test]
async fn a_short_answer_is_not_served_again_through_another_range() {
    let indexing = Indexing::start().await;
    let cut_short = Fault::rewrite(|_, reply| reply["result"].as_array_mut().unwrap().truncate(3));
    indexing.a.inject(cut_short.on(LOGS).times(1));
    assert_eq!(indexing.gateway.call(LOGS, query(indexing.emitter, 2, 12)).await.as_array().unwrap().len(), 3);

    for (from, to) in [(4, 9), (2, 12), (3, 11), (2, 12), (8, 21)] {
        indexing.range(from, to).await;
    }
}

#[tokio::test]
async fn no_cache_drops_the_blocks_that_it_finds_wrong_and_no_others() {
    let indexing = Indexing::start().await;
    let Indexing { gateway, a, b, emitter, .. } = &indexing;
    until_cached(gateway, LOGS, &query(*emitter, 2, 5)).await;
    [a, b].iter().for_each(|liar| liar.inject(Fault::Result(json!([])).on(LOGS)));
    until_cached(gateway, LOGS, &query(*emitter, 6, 9)).await;
    [a, b].into_iter().for_each(Provider::recover);

    gateway.ask_with(&[("cache-control", "no-cache")], LOGS, query(*emitter, 3, 7)).await.result();

    take_ranges(&[a, b]);
    assert_eq!(indexing.range(2, 9).await, [(6, Some(9))]);
}

#[tokio::test]
async fn kept_ranges_that_put_one_block_at_two_heights_are_not_joined_and_the_wrong_one_is_dropped() {
    let indexing = Indexing::start().await;
    let Indexing { gateway, a, b, emitter, .. } = &indexing;
    let earlier = until_cached(gateway, LOGS, &query(*emitter, 2, 5)).await[0]["blockHash"].clone();
    let repeat_a_hash = Fault::rewrite(move |_, reply| reply["result"][0]["blockHash"] = earlier.clone());
    [a, b].iter().for_each(|liar| liar.inject(repeat_a_hash.clone().on(LOGS)));
    until_cached(gateway, LOGS, &query(*emitter, 6, 9)).await;
    [a, b].into_iter().for_each(Provider::recover);
    take_ranges(&[a, b]);

    assert_eq!(indexing.range(2, 9).await, [(2, Some(9))]);
    assert_eq!(indexing.range(2, 9).await, [(6, Some(9))]);
}

#[tokio::test]
async fn a_missing_part_that_nobody_can_give_fails_the_whole_query() {
    let Indexing { gateway, a, b, emitter, .. } = &Indexing::start().await;
    until_cached(gateway, LOGS, &query(*emitter, 2, 5)).await;
    [a, b].iter().for_each(|provider| provider.inject(Fault::unavailable().on(LOGS)));

    assert_eq!(gateway.ask(LOGS, query(*emitter, 2, 6)).await.status, 503);
}

#[tokio::test]
async fn a_filter_about_old_blocks_costs_only_its_logs() {
    let (anvil, emitter) = chain_with_final_logs(0).await;
    anvil.mine(50).await;
    let provider = Provider::start("only", &anvil);
    let gateway = started(Launch::config(&chain_of(&format!("{RARE_POLLS}\ncache_size = 0"), [&provider]))).await;
    provider.clear_log();

    let filter = gateway.call("eth_newFilter", query(emitter, 2, 9)).await;

    assert_eq!(gateway.call("eth_getFilterChanges", json!([filter])).await, json!([]));
    assert_eq!(gateway.call("eth_getFilterLogs", json!([filter])).await, anvil.call(LOGS, query(emitter, 2, 9)).await);
    assert_eq!(provider.log().iter().map(|call| &call.method).collect::<Vec<_>>(), [LOGS]);
}
