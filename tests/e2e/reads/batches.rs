//! Items that share a provider travel together, and each gets its own answer.

use serde_json::{Value, json};

use crate::support::{Fault, NO_HEDGING, Provider, Stack, request, traffic::*};

fn batch_sizes(provider: &Provider) -> Vec<Option<usize>> {
    provider.calls(READ).iter().map(|call| call.batch).collect()
}

#[tokio::test]
async fn a_batch_travels_as_one_request_and_fails_over_as_one() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(NO_HEDGING).await;
    primary.inject(Fault::unavailable().on(READ).times(1));

    read_batch(gateway, 20).await;

    assert_eq!(batch_sizes(primary), [Some(20); 20]);
    assert_eq!(batch_sizes(standby), [Some(20); 20]);
    assert_eq!(gateway.provider("primary").await["breaker"], "closed", "one failed request is one failure");
}

#[tokio::test]
async fn a_batch_of_a_thousand_is_answered_in_full() {
    let Stack { gateway, .. } = &Stack::start_with("", NO_HEDGING, "timeout = '30s'").await;

    read_batch(gateway, 1000).await;
}

#[tokio::test]
async fn a_configured_batch_limit_is_kept() {
    let Stack { gateway, primary, .. } = &Stack::start_with("", NO_HEDGING, "max_batch = 10").await;

    read_batch(gateway, 30).await;

    assert_eq!(batch_sizes(primary), [Some(10); 30]);
}

#[tokio::test]
async fn a_providers_batch_limit_is_learned_from_its_refusal() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(NO_HEDGING).await;
    primary.cap_batches(10);
    standby.refuse().await;
    read_batch(gateway, 45).await;
    primary.clear_log();

    read_batch(gateway, 45).await;

    let sizes = batch_sizes(primary);
    assert!(sizes.len() == 45 && sizes.iter().all(|size| *size <= Some(10)), "{sizes:?}");
    assert_eq!(gateway.provider("primary").await["state"], "healthy");
}

#[tokio::test]
async fn items_with_the_same_id_keep_their_own_answers() {
    let Stack { gateway, .. } = &Stack::start("").await;
    let echoes = [Echo::next(), Echo::next(), Echo::next()];
    let batch: Value = echoes.iter().map(|echo| request(5, READ, echo.params())).collect();

    let items = gateway.post(&[], batch.to_string()).await.items();

    assert_eq!(items, echoes.map(|echo| json!({"jsonrpc": "2.0", "id": 5, "result": echo.answer()})));
}

#[tokio::test]
async fn a_provider_may_answer_in_any_order() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(NO_HEDGING).await;
    primary.inject(Fault::Reverse.on(READ));

    read_batch(gateway, 10).await;

    assert_eq!(standby.count(READ), 0);
}

#[tokio::test]
async fn an_item_that_the_provider_leaves_unanswered_fails_over_alone() {
    let Stack { gateway, primary, standby, .. } = &Stack::start(NO_HEDGING).await;
    primary.inject(Fault::rewrite(|_, reply| reply["id"] = 987_654_321.into()).on(READ).times(1));

    read_batch(gateway, 10).await;

    assert_eq!(standby.count(READ), 1);
}
