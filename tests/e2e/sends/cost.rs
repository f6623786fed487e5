//! What the watcher costs in provider calls.

use serde_json::json;

use super::*;
use crate::support::Call;

const BLOCKS: usize = 10;
const SENDERS: usize = 100;

/// Looks at the head happen by the clock, whatever is pending.
fn is_poll(call: &Call) -> bool {
    matches!(call.method.as_str(), "eth_chainId" | "eth_blockNumber")
        || (call.method == "eth_getBlockByNumber" && call.params[0] == "latest")
}

fn calls(Stack { primary, standby, .. }: &Stack) -> Vec<Call> {
    [primary.log(), standby.log()].concat().into_iter().filter(|call| !is_poll(call)).collect()
}

/// Mines a transaction through the gateway, and so waits until the watcher has seen every block before it.
async fn mark(Stack { anvil, gateway, .. }: &Stack, nonce: u64) {
    let marker = Account::dev(0).transfer(nonce);
    send(gateway, &marker).await;
    anvil.mine(1).await;
    gateway.wait_for_status(&marker, "included").await;
}

/// The calls that ten empty blocks and a marker cost, apart from fetching those blocks.
async fn cost_of_blocks(stack: &Stack, marker: u64) -> usize {
    let before = calls(stack).iter().map(|call| call.sequence).max();
    for _ in 0..BLOCKS {
        stack.anvil.mine(1).await;
    }
    mark(stack, marker).await;
    let since = calls(stack).into_iter().filter(|call| Some(call.sequence) > before);
    let (blocks, others): (Vec<_>, Vec<_>) = since.partition(|call| call.method.starts_with("eth_getBlockBy"));
    // How many of them a poll has already brought is a matter of timing.
    assert!(blocks.len() <= 2 * BLOCKS, "{} fetches", blocks.len());
    others.len()
}

#[tokio::test]
async fn a_block_that_mines_none_of_them_costs_the_same_with_ten_thousand_pending_as_with_ten() {
    // Resends and diagnoses go by the clock, so neither may come due however long the sends take.
    let stack = holding(r#"confirmations = 1000, resend_after = "1h", stuck_after = "1h""#).await;
    let senders: Vec<_> = (0..SENDERS).map(|_| Account::unfunded()).collect();
    mark(&stack, 0).await;
    let mut costs = Vec::new();
    for (markers, pending) in [(1..4, 0..10), (4..7, 10..10_000)] {
        stack.primary.inject(Fault::Swallow.on(SEND).times(pending.len()));
        for batch in pending.collect::<Vec<_>>().chunks(100) {
            let payments = batch.iter().map(|index| senders[index % SENDERS].transfer((index / SENDERS) as u64));
            let replies = stack.gateway.batch(payments.map(|payment| (SEND, json!([payment.raw])))).await.items();
            assert!(replies.iter().all(|reply| reply["result"].is_string()), "{replies:?}");
        }
        // A busy machine can set off one look at every sender. What blocks cost is in every round.
        let mut cheapest = usize::MAX;
        for marker in markers {
            cheapest = cheapest.min(cost_of_blocks(&stack, marker).await);
        }
        costs.push(cheapest);
    }
    println!("calls for {BLOCKS} empty blocks and a marker, with 10 and 10,000 pending: {costs:?}");
    assert!(costs[1] <= costs[0], "{costs:?}");
    let pending = async || stack.gateway.metric("backstop_transactions_live", &[]).await >= 10_000.0;
    eventually("all are still pending", pending).await;
}

#[tokio::test]
async fn with_nothing_to_watch_the_watcher_makes_no_calls() {
    let stack = mining(EAGER).await;
    let payment = Account::dev(0).transfer(0);
    send(&stack.gateway, &payment).await;
    mine_until(&stack, &payment, "confirmed").await;
    // A follower would have to fetch the blocks between two polled heads.
    eventually("new blocks cost only polls", async || {
        let before = calls(&stack).len();
        for _ in 0..3 {
            let head = stack.anvil.mine(5).await;
            eventually("the head is polled", async || stack.gateway.health().await["chains"][0]["head"] == head).await;
        }
        calls(&stack).len() == before
    })
    .await;
}
