//! The cache keeps only what has been given twice, and can be passed by and emptied.

use super::*;

/// A chain whose logs are final, and a gateway whose cache is ready for them.
async fn finalized<const N: usize>() -> (Anvil, Value, Gateway, [Provider; N]) {
    let (anvil, chatter, _) = busy_chain().await;
    anvil.mine(100).await;
    let (gateway, providers) = gateway_for(&anvil, "").await;
    until_cached(&gateway, BALANCE, json!([chatter.0, "0x1"])).await;
    (anvil, chatter.filter(1, 5), gateway, providers)
}

async fn ask(gateway: &Gateway, method: &str, params: &Value) -> (Value, bool) {
    let response = gateway.ask_with(&[("x-backstop-explain", "1")], method, params.clone()).await;
    (response.result(), response.header("x-backstop-route") == Some("cache"))
}

async fn until_cached(gateway: &Gateway, method: &str, params: Value) -> Value {
    eventually("it is cached", async || Some(ask(gateway, method, &params).await).filter(|(_, is_hit)| *is_hit)).await.0
}

fn cut_short() -> Fault {
    lie(|logs| list(logs).truncate(3))
}

#[tokio::test]
async fn the_second_request_pays_for_the_check_and_the_third_is_free() {
    let (anvil, filter, gateway, [a, b]) = finalized().await;
    let truth = anvil.call(LOGS, filter.clone()).await;

    for expected in [(1, 0), (1, 1), (1, 1)] {
        assert_eq!(gateway.call(LOGS, filter.clone()).await, truth);
        assert_eq!((a.count(LOGS), b.count(LOGS)), expected);
    }
}

#[tokio::test]
async fn one_short_answer_is_never_served_again() {
    let (anvil, filter, gateway, [a, _b]) = finalized().await;
    let truth = anvil.call(LOGS, filter.clone()).await;
    a.inject(cut_short().on(LOGS).times(1));
    assert_eq!(gateway.call(LOGS, filter.clone()).await.as_array().unwrap().len(), 3);

    assert_eq!(ask(&gateway, LOGS, &filter).await, (truth.clone(), false));
    assert_eq!(ask(&gateway, LOGS, &filter).await, (truth, true));
}

#[tokio::test]
async fn a_lone_provider_must_give_an_answer_twice() {
    let (anvil, filter, gateway, [only]) = finalized().await;
    let truth = anvil.call(LOGS, filter.clone()).await;
    only.inject(Fault::Result(json!([])).on(LOGS).times(1));

    for expected in [(json!([]), false), (truth.clone(), false), (truth.clone(), false), (truth, true)] {
        assert_eq!(ask(&gateway, LOGS, &filter).await, expected);
    }
}

#[tokio::test]
async fn while_two_providers_differ_nothing_is_kept_and_a_list_that_is_shown_short_is_not_served() {
    for liar in 0..2 {
        let (anvil, filter, gateway, providers) = finalized::<2>().await;
        providers[liar].inject(cut_short().on(LOGS));
        gateway.call(LOGS, filter.clone()).await;

        for _ in 0..4 {
            assert_eq!(ask(&gateway, LOGS, &filter).await, (anvil.call(LOGS, filter.clone()).await, false));
        }
    }
}

#[tokio::test]
async fn a_standby_that_is_asked_for_the_caches_sake_adds_nothing_of_its_own() {
    let (anvil, filter, gateway, [_a, b]) = finalized().await;
    let hash = anvil.block(2).await["transactions"][0].clone();
    b.inject(lie(|receipt| receipt["l1Fee"] = json!("0xbad")).on(RECEIPT));
    b.inject(
        lie(|logs| {
            let mut made_up = logs[11].clone();
            made_up["logIndex"] = json!("0x9");
            list(logs).push(made_up);
        })
        .on(LOGS),
    );

    for _ in 0..4 {
        for (method, params) in [(RECEIPT, json!([hash])), (LOGS, filter.clone())] {
            assert_eq!(gateway.call(method, params.clone()).await, anvil.call(method, params).await);
        }
    }
}

#[tokio::test]
async fn a_third_provider_settles_a_dispute() {
    let (anvil, filter, gateway, [a, _b, _c]) = finalized().await;
    a.inject(cut_short().on(LOGS));

    assert_eq!(until_cached(&gateway, LOGS, filter.clone()).await, anvil.call(LOGS, filter).await);
    assert_eq!(gateway.metric("backstop_outvoted_total", &[("provider", "a")]).await, 1.0);
}

#[tokio::test]
async fn one_providers_word_is_not_enough_while_the_other_is_failing_but_is_where_that_lacks_the_data() {
    let (anvil, filter, gateway, [_a, b]) = finalized().await;
    let balance = json!([Account::RECIPIENT, "0x2"]);
    b.inject(Fault::unavailable().on(LOGS));
    b.inject(Fault::error(-32000, "missing trie node").on(BALANCE));

    assert_eq!(until_cached(&gateway, BALANCE, balance).await, "0x0");
    for _ in 0..4 {
        assert_eq!(ask(&gateway, LOGS, &filter).await, (anvil.call(LOGS, filter.clone()).await, false));
    }
}

#[tokio::test]
async fn a_wrong_entry_goes_with_no_cache_a_purge_a_providers_removal_or_a_new_size() {
    for way in ["no-cache", "route", "command", "removal", "size"] {
        let (anvil, filter, gateway, [a, b]) = finalized().await;
        let truth = anvil.call(LOGS, filter.clone()).await;
        [&a, &b].into_iter().for_each(|provider| provider.inject(cut_short().on(LOGS)));
        assert_ne!(until_cached(&gateway, LOGS, filter.clone()).await, truth);
        [&a, &b].into_iter().for_each(Provider::recover);
        gateway.apply(&chain_of("stale_wait = '1s'", [&a, &b])).await;
        assert!(ask(&gateway, LOGS, &filter).await.1, "a reload that changes none of those keeps it");

        match way {
            "no-cache" => assert_eq!(gateway.ask_with(NO_CACHE, LOGS, filter.clone()).await.result(), truth),
            "route" => {
                let response = gateway.admin.at("/cache/purge").post(&[], "").await;
                assert_eq!(response.json(), json!({"chains": ["dev"], "purged": 2}));
            }
            "command" => {
                assert!(
                    gateway
                        .cli(&["cache", "purge", "--chain", "nope"])
                        .await
                        .failed()
                        .contains("no chain has that name")
                );
                assert_eq!(
                    gateway.cli(&["cache", "purge"]).await.succeeded(),
                    "purged the cache of dev; results dropped from memory: 2\n"
                );
            }
            "removal" => gateway.apply(&chain_of("", [&b])).await,
            _ => gateway.apply(&chain_of("cache_size = 0", [&a, &b])).await,
        }

        assert_eq!(ask(&gateway, LOGS, &filter).await, (truth, false), "{way}");
    }
}

#[tokio::test]
async fn an_entry_serves_only_callers_whose_bar_it_has_reached() {
    let (_anvil, filter, gateway, [_a, _b, c]) = finalized().await;
    until_cached(&gateway, LOGS, filter.clone()).await;
    let ask = async |bar| gateway.ask_with(&[("x-backstop-agreement", bar)], LOGS, filter.clone()).await;

    c.inject(Fault::unavailable().on(LOGS).times(2));
    assert_eq!((ask("2").await.header("x-backstop-agreement"), c.count(LOGS)), (Some("2"), 0));
    assert_refused(&ask("3").await, "no_agreement");
    assert_eq!(ask("3").await.header("x-backstop-agreement"), Some("3"));

    c.clear_log();
    assert_eq!((ask("3").await.header("x-backstop-agreement"), c.count(LOGS)), (Some("3"), 0));
}
