//! zkSync's type 0x71 and Celo's type 0x7b, as viem signs them.

use alloy::primitives::Address;
use serde_json::json;

use super::*;
use crate::support::{CHAIN_ID, node, run};

const NONCE: u64 = 7;

/// Starts each script below. A script prints a transaction's bytes and the hash that its chain gives it.
const PAYMENT: &str = r"
    import { concat, hashTypedData, keccak256 } from 'viem';
    import { privateKeyToAccount } from 'viem/accounts';

    const [key, from, to, chainId, nonce] = process.argv.slice(1);
    const account = privateKeyToAccount(key);
    const fees = { gas: 200_000n, maxFeePerGas: 10n ** 10n, maxPriorityFeePerGas: 10n ** 9n };
    const payment = { from, to, chainId: Number(chainId), nonce: Number(nonce), value: 1n, data: '0x1234', ...fees };
";

const ZKSYNC: &str = r"
    import { chainConfig } from 'viem/zksync';

    const transaction = { ...payment, type: 'eip712', ...extras };
    const typedData = chainConfig.custom.getEip712Domain(transaction);
    const customSignature = await account.signTypedData(typedData);
    const raw = chainConfig.serializers.transaction({ ...transaction, customSignature });
    console.log(raw, keccak256(concat([hashTypedData(typedData), keccak256(customSignature)])));
";

const CELO: &str = r"
    import { serializeTransaction as serializer } from 'viem/celo';

    const raw = await account.signTransaction({ ...payment, feeCurrency: to }, { serializer });
    console.log(raw, keccak256(raw));
";

/// Signed with the key of the first account, whoever `from` is.
async fn sign(script: &str, from: Address) -> Signed {
    let args = [
        Account::dev(0).key(),
        from.to_string(),
        Account::RECIPIENT.to_string(),
        CHAIN_ID.to_string(),
        NONCE.to_string(),
    ];
    let printed = run(&mut node(&format!("{PAYMENT}{script}"), &args.each_ref().map(String::as_str))).await.succeeded();
    let (raw, hash) = printed.trim().split_once(' ').unwrap();
    Signed { raw: raw.parse().unwrap(), hash: hash.parse().unwrap() }
}

/// `extras` is a JavaScript object of more fields.
async fn zksync(from: Address, extras: &str) -> Signed {
    let transaction = sign(&format!("const extras = {extras};{ZKSYNC}"), from).await;
    assert_eq!(transaction.raw[0], 0x71);
    transaction
}

/// Sends it through providers whose replies are lost, so that none can tell the gateway its hash.
/// Returns its record once it is confirmed, and the first account's pending nonce while it waited.
async fn follow_with_replies_lost(transaction: &Signed) -> (Value, u64) {
    let stack = holding(PATIENT).await;
    let account = Account::dev(0);
    stack.anvil.call("anvil_setNonce", json!([account.address(), format!("{NONCE:#x}")])).await;
    for provider in [&stack.primary, &stack.standby] {
        provider.hide_pool();
        provider.disguise(&account.transfer(NONCE), transaction);
        provider.inject(Fault::DropAfterDelivery.on(SEND));
    }
    send(&stack.gateway, transaction).await;
    let pending_nonce = stack.gateway.nonce(account.address(), "pending").await;
    (mine_until(&stack, transaction, "confirmed").await, pending_nonce)
}

async fn assert_followed_by_sender_and_nonce(transaction: &Signed) {
    let (record, pending_nonce) = follow_with_replies_lost(transaction).await;
    let fields = ["hash", "from", "nonce"].map(|field| &record[field]);
    assert_eq!(json!(fields), json!([transaction.hash, Account::dev(0).address(), NONCE]));
    assert_eq!(pending_nonce, NONCE + 1);
}

#[tokio::test]
async fn a_zksync_transaction_whose_reply_is_lost_gets_its_true_hash() {
    assert_followed_by_sender_and_nonce(&zksync(Account::dev(0).address(), "{}").await).await;
}

#[tokio::test]
async fn a_zksync_transactions_hash_covers_its_paymaster_and_its_contracts() {
    let extras =
        "{ paymaster: to, paymasterInput: '0x8c5a3445', gasPerPubdata: 800n, factoryDeps: ['0x' + 'ab'.repeat(96)] }";
    assert_followed_by_sender_and_nonce(&zksync(Account::dev(0).address(), extras).await).await;
}

#[tokio::test]
async fn a_zksync_transaction_that_its_sender_did_not_sign_is_followed_by_its_hash_alone() {
    // A smart account sends such transactions, and so could a stranger who wants another's nonce to look taken.
    let (record, _) = follow_with_replies_lost(&zksync(Account::dev(1).address(), "{}").await).await;
    assert_eq!((&record["from"], &record["nonce"]), (&json!(null), &json!(null)));
}

#[tokio::test]
async fn a_celo_transaction_has_its_sender_and_its_nonce() {
    let transaction = sign(CELO, Account::dev(0).address()).await;
    assert_eq!(transaction.raw[0], 0x7b);
    assert_followed_by_sender_and_nonce(&transaction).await;
}
