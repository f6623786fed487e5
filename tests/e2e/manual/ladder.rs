//! The ladder of docs/stuck.md, and the waits of viem and ethers for its first rung.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::blocks;
use crate::support::{Account, SEND, Stack, eventually, hex, node, run};

const VIEM: &str = r#"
import { privateKeyToAccount } from "viem/accounts";

const [url, key, to] = process.argv.slice(1);
const receipt = await payByLadder(url, privateKeyToAccount(key), "invoice-1", { to, value: 1n, gas: 21_000n });
console.log(receipt.transactionHash);
"#;

const ETHERS: &str = r#"
import { JsonRpcProvider } from "ethers";

const [url, ...rungs] = process.argv.slice(1);
const provider = new JsonRpcProvider(url, undefined, { pollingInterval: 200 });
const start = await provider.getBlockNumber();
const first = await provider.getTransaction(await provider.send("backstop_sendLadder", [rungs]));
await first.replaceableTransaction(start).wait().catch((error) => console.log(error.reason, error.receipt.hash));
// Not provider.destroy(), which throws if a later block has set off another look for the receipt.
process.exit();
"#;

/// Prices the first rung out, and mines once a second is out. Returns the hash that was mined.
async fn mine_a_higher_rung(stack: &Stack, base_fee: u64) -> String {
    let Stack { gateway, primary, anvil, .. } = stack;
    // The client has looked its transaction up, and is waiting for a receipt.
    eventually("the client waits", async || {
        gateway.metric("backstop_requests_total", &[("method", "eth_getTransactionByHash")]).await > 0.0
    })
    .await;
    anvil.call("anvil_setNextBlockBaseFeePerGas", json!([hex(base_fee)])).await;
    anvil.mine(1).await;
    primary.wait_for(SEND, 2).await;
    eventually("a rung is mined", async || {
        let mined = anvil.block(anvil.mine(1).await).await["transactions"][0].take();
        mined.as_str().map(str::to_owned)
    })
    .await
}

async fn holding() -> Stack {
    let stack = Stack::start("poll_interval = '100ms'\ntransactions.stuck_after = '300ms'").await;
    stack.anvil.set_automine(false).await;
    stack
}

#[tokio::test]
async fn the_manuals_ladder_returns_the_receipt_of_the_rung_that_was_mined() {
    let (stack, script) = (&holding().await, blocks("stuck.md", "js").concat() + VIEM);
    let mut worker = node(&script, &[stack.gateway.url(), &Account::dev(0).key(), &Account::RECIPIENT.to_string()]);

    let (output, mined) = tokio::join!(run(&mut worker), mine_a_higher_rung(stack, 7_000_000_000));

    assert_eq!(output.succeeded().trim(), mined);
    assert_ne!(stack.primary.calls(SEND)[0].params, stack.primary.calls(SEND)[1].params);
}

#[tokio::test]
async fn a_wait_in_ethers_ends_with_the_receipt_of_the_rung_that_was_mined() {
    let (stack, [first, second]) = (&holding().await, Account::dev(0).ladder(0, [1, 5]));
    let mut worker = node(ETHERS, &[stack.gateway.url(), &first.raw.to_string(), &second.raw.to_string()]);

    // ethers looks for a replacement only at a new block, and may begin to listen after the rung's own.
    let chain = async {
        mine_a_higher_rung(stack, 30_000_000_000).await;
        loop {
            sleep(Duration::from_millis(500)).await;
            stack.anvil.mine(1).await;
        }
    };
    let output = tokio::select! {
        output = run(&mut worker) => output,
        never = chain => never,
    };

    assert_eq!(output.succeeded().trim(), format!("repriced {}", second.hash));
}
