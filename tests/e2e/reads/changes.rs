//! A call that changes something, and that the tracker does not follow, is carried out at most once.

use serde_json::{Value, json};

use crate::support::{Account, Fault, Stack, eventually};

const CALLS: [&str; 2] = ["eth_sendTransaction", "eth_sendBundle"];

async fn start() -> Stack {
    Stack::start("allow_methods = ['eth_sendTransaction']\nbreaker.failures = 100").await
}

fn params() -> Value {
    json!([{"from": Account::dev(0).address(), "to": Account::RECIPIENT, "value": "0x1"}])
}

#[tokio::test]
async fn a_call_that_may_have_been_carried_out_is_not_repeated() {
    let Stack { gateway, primary, standby, .. } = &start().await;
    let come_back = Fault::Http { status: 503, headers: vec![("retry-after", "1".into())], body: String::new() };
    for method in CALLS {
        for fault in [Fault::DropAfterDelivery, Fault::unavailable(), come_back.clone()] {
            primary.clear_log();
            primary.inject(fault.on(method).times(1));

            let response = gateway.ask(method, params()).await;

            assert_eq!(
                (response.status, &response.error()["data"]["reason"]),
                (200, &json!("not_repeated")),
                "{method}"
            );
            assert_eq!((primary.count(method), standby.count(method)), (1, 0), "{method}");
        }
    }
}

#[tokio::test]
async fn a_call_that_was_turned_away_unread_goes_to_the_next_provider() {
    let Stack { gateway, primary, anvil, .. } = &start().await;
    primary.inject(Fault::throttle(None).on(CALLS[0]));

    let response = gateway.ask(CALLS[0], params()).await;

    assert_eq!(response.provider(), Some("standby"));
    eventually("it is mined, once", async || anvil.paid().await == 1).await;
}
