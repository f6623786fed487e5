//! A store that is far away takes bursts of sends, and does not change what a caller reads of its own writes (W4).

use std::time::Duration;

use alloy::primitives::B256;
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use super::*;
use crate::{
    operations::{postgres, store_toml},
    support::{NO_HEDGING, SlowLink, Webhook, eventually},
};

const ROUND_TRIP: Duration = Duration::from_millis(20);
/// Ten lookups in each turn make a hundred a second, for five seconds.
const TURN: Duration = Duration::from_millis(100);
const TURNS: u32 = 50;

#[tokio::test]
async fn a_hundred_lookups_a_second_on_a_distant_store_change_no_pending_nonce() {
    let postgres = postgres().await;
    let link = SlowLink::start(postgres.address, ROUND_TRIP);
    let store = store_toml(&postgres).replace(&postgres.address.to_string(), &link.addr().to_string());
    // The store is what is slow here. On a busy machine a provider may be too, which must not fail a read.
    let chain = format!("{NO_HEDGING}\nrequest_timeout = '1m'\n{}", settings(PATIENT));
    let stack = Stack::start_with(&store, &chain, "timeout = '1m'").await;
    stack.primary.inject(Fault::Result(json!(null)).on(LOOKUP));
    let (gateway, account, payment) = (&stack.gateway, &Account::dev(0), Account::dev(0).transfer(0));
    // Only the store knows of the payment.
    poison(&stack);
    send(gateway, &payment).await;

    // Callers come at their own pace, whether or not earlier ones have been answered.
    let lookups = (0..TURNS).map(async |turn| {
        sleep(TURN * turn).await;
        let unknown = (0..10).map(|item| B256::left_padding_from(&(turn * 10 + item).to_be_bytes()));
        let reply = gateway.batch(unknown.map(|hash| (LOOKUP, json!([hash])))).await;
        assert!(reply.items().iter().all(|item| item.get("result") == Some(&json!(null))), "{reply:?}");
    });
    let own_reads = (0..TURNS).step_by(2).map(async |turn| {
        sleep(TURN * turn).await;
        let (nonce, found) =
            tokio::join!(gateway.nonce(account.address(), "pending"), gateway.call(LOOKUP, json!([payment.hash])));
        (nonce, found["hash"] == json!(payment.hash))
    });
    let (_, answers) = tokio::join!(join_all(lookups), join_all(own_reads));
    assert!(
        answers.iter().all(|answer| *answer == (1, true)),
        "each pending nonce, and whether it was found: {answers:?}"
    );
}

/// With a round trip for each row, a write of this many would outlast the store's time limit, however fast the machine.
#[tokio::test]
async fn a_burst_of_sends_with_a_webhook_is_stored_and_followed_on_a_distant_store() {
    let (postgres, webhook) = (postgres().await, Webhook::start());
    let link = SlowLink::start(postgres.address, ROUND_TRIP * 2);
    let store = store_toml(&postgres).replace(&postgres.address.to_string(), &link.addr().to_string());
    let transactions = format!("{PATIENT}, webhook_url = '{}'", webhook.url());
    let chain = format!("send_timeout = '1m'\nrequest_timeout = '1m'\n{}", settings(&transactions));
    let Stack { gateway, anvil, .. } = &Stack::start_with(&store, &chain, "timeout = '1m'").await;
    anvil.set_automine(false).await;
    let payments: Vec<_> =
        Account::all_dev().flat_map(|account| (0..24).map(move |nonce| account.transfer(nonce))).collect();

    let replies = gateway.batch(payments.iter().map(|payment| (SEND, json!([payment.raw])))).await.items();

    assert!(
        replies.iter().zip(&payments).all(|(reply, payment)| reply["result"] == json!(payment.hash)),
        "{replies:?}"
    );
    anvil.mine(3).await;
    let confirmed = || webhook.bodies().iter().filter(|change| change["status"] == "confirmed").count();
    eventually("the webhook hears that all are confirmed", async || confirmed() >= payments.len()).await;
}
