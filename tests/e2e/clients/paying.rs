//! Real clients pay through the gateway while its primary dies under them.

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Account, Fault, SEND, Stack, cast, node, run};

const VIEM: &str = r#"
import { createWalletClient, http, publicActions } from "viem";
import { privateKeyToAccount } from "viem/accounts";
import { foundry } from "viem/chains";

const [url, key, to] = process.argv.slice(1);
const transport = http(url, { retryCount: 0 });
const client = createWalletClient({ account: privateKeyToAccount(key), chain: foundry, transport, pollingInterval: 100 });
const hash = await client.sendTransaction({ to, value: 1n });
const { status, transactionHash } = await client.extend(publicActions).waitForTransactionReceipt({ hash });
console.log(JSON.stringify({ status, transactionHash }));
"#;

/// Kills the primary while it holds the client's send, and returns the receipt that the client printed.
async fn pay_through_a_dying_primary(client: impl FnOnce(&str, &str, &str) -> Command) -> Value {
    let Stack { gateway, primary, standby, anvil } = &Stack::start("").await;
    primary.inject(Fault::Hang.on(SEND));
    let mut command = client(gateway.url(), &Account::dev(0).key(), &Account::RECIPIENT.to_string());

    let (printed, ()) = tokio::join!(async { run(&mut command).await.succeeded() }, async {
        primary.wait_for(SEND, 1).await;
        primary.refuse().await;
    });

    let receipt: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(anvil.call("eth_getTransactionReceipt", json!([receipt["transactionHash"]])).await["status"], "0x1");
    assert_eq!(anvil.paid().await, 1);
    assert_eq!(standby.count(SEND), 1);
    receipt
}

#[tokio::test]
async fn viem_gets_its_receipt_while_the_primary_is_killed() {
    let receipt = pay_through_a_dying_primary(|url, key, to| node(VIEM, &[url, key, to]));
    assert_eq!(receipt.await["status"], "success");
}

#[tokio::test]
async fn cast_gets_its_receipt_while_the_primary_is_killed() {
    let receipt = pay_through_a_dying_primary(|url, key, to| {
        let mut command = cast(url);
        command.args(["send", "--json", "--private-key", key, "--value", "1", to]);
        command
    });
    assert_eq!(receipt.await["status"], "0x1");
}
