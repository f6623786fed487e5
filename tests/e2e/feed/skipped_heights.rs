//! Some chains have heights with no block, as Filecoin has null rounds.

use serde_json::{Value, json};

use super::FAST;
use crate::support::{Account, Emitter, Fault, SEND, Socket, Stack, eventually, hex, quantity};

/// Nodes say so in one of these ways.
fn wordings() -> [Value; 2] {
    [json!({"error": {"code": 12, "message": "requested epoch was a null round"}}), json!({"result": null})]
}

/// Makes the next two heights empty ones.
async fn skip(Stack { anvil, primary, standby, .. }: &Stack, wording: &Value) {
    let head = anvil.head().await;
    for provider in [primary, standby] {
        provider.skip_heights(head + 1..head + 3, wording.clone());
    }
    anvil.mine(2).await;
}

#[tokio::test]
async fn subscriptions_and_filters_go_on_past_skipped_heights() {
    for wording in wordings() {
        let stack = &Stack::start(FAST).await;
        let Stack { anvil, gateway, .. } = stack;
        let emitter = Emitter::deploy(anvil).await;
        let mut socket = Socket::open(gateway).await;
        let (heads, logs) = (socket.heads().await, socket.subscribe(json!(["logs", {}])).await);
        let filter = gateway.call("eth_newFilter", json!([{}])).await;

        let before = emitter.emit(anvil, 1).await["logs"][0].take();
        skip(stack, &wording).await;
        let after = emitter.emit(anvil, 2).await["logs"][0].take();

        assert_eq!([socket.event(&logs).await, socket.event(&logs).await], [before.clone(), after.clone()]);
        let heights = [socket.event(&heads).await, socket.event(&heads).await].map(|head| quantity(&head["number"]));
        assert_eq!(heights, [2, 5]);
        assert_eq!(gateway.call("eth_getFilterChanges", json!([filter])).await, json!([before, after]));

        // A filter that is made now, and a process that starts now, must look back over the gap.
        gateway.restart().await;
        let late = gateway.call("eth_newBlockFilter", json!([])).await;
        let last = emitter.emit(anvil, 3).await;
        gateway.wait_for_head(6).await;
        assert_eq!(gateway.call("eth_getFilterChanges", json!([late])).await, json!([last["blockHash"]]));
        assert_eq!(gateway.call("eth_getFilterChanges", json!([filter])).await, last["logs"]);
    }
}

#[tokio::test]
async fn a_split_log_query_may_end_at_a_skipped_height() {
    for wording in wordings() {
        let stack = &Stack::start_with("", FAST, "max_log_range = 2").await;
        let Stack { anvil, gateway, .. } = stack;
        let logs = Emitter::deploy(anvil).await.emit(anvil, 1).await["logs"].take();
        skip(stack, &wording).await;
        gateway.wait_for_head(anvil.mine(1).await).await;

        assert_eq!(gateway.call("eth_getLogs", json!([{"fromBlock": "0x1", "toBlock": hex(3)}])).await, logs);
    }
}

#[tokio::test]
async fn the_watcher_finds_a_payment_and_a_rival_beyond_skipped_heights() {
    for wording in wordings() {
        let stack =
            &Stack::start(&format!("{FAST}transactions = {{ confirmations = 2, resend_after = '500ms' }}")).await;
        let Stack { anvil, gateway, primary, standby } = stack;
        anvil.set_automine(false).await;
        let (payment, lost) = (Account::dev(0).transfer(0), Account::dev(1).transfer(0));
        for provider in [primary, standby] {
            provider.inject(Fault::Swallow.on(SEND));
        }
        for transaction in [&payment, &lost] {
            gateway.send(transaction).await.result();
        }

        skip(stack, &wording).await;
        anvil.send(&payment).await.result();
        anvil.call("eth_sendTransaction", json!([{"from": Account::dev(1).address(), "to": Account::RECIPIENT}])).await;
        anvil.mine(1).await;

        eventually("both are final", async || {
            anvil.mine(1).await;
            let statuses =
                [gateway.record(&payment).await["status"].take(), gateway.record(&lost).await["status"].take()];
            if statuses == ["confirmed", "replaced"] { Ok(()) } else { Err(statuses) }
        })
        .await;
    }
}
