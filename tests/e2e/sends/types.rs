//! Every type of transaction is stored, resent, served by hash and followed.

use alloy::{
    consensus::{TxEip2930, TxEip4844, TxEip7702, TxLegacy},
    eips::eip7702::Authorization,
    primitives::{B256, Bytes, U256, b256, keccak256},
    rlp::{Encodable, Header, encode},
    signers::SignerSync,
};
use serde_json::json;

use super::*;
use crate::support::{Anvil, CHAIN_ID, chain_toml};

const FEE: u128 = 10_000_000_000;
const GAS: u64 = 100_000;

async fn on_anvil(flags: &[&str]) -> Stack {
    let anvil = Anvil::start_with(&[flags, &["--no-mining"]].concat()).await;
    let (primary, standby) = (Provider::start("primary", &anvil), Provider::start("standby", &anvil));
    let providers = [&primary, &standby].map(|provider| provider.toml("timeout = \"30s\""));
    let gateway = Gateway::start(&chain_toml(&settings(EAGER), &providers)).await;
    gateway.wait_for_state("primary", "healthy").await;
    Stack { gateway, primary, standby, anvil }
}

fn typed_list(kind: u8, items: &[u8]) -> Bytes {
    let mut raw = vec![kind];
    Header { list: true, payload_length: items.len() }.encode(&mut raw);
    [&raw, items].concat().into()
}

/// Carries one empty blob, whose commitment and proofs are all the point at infinity.
fn blob_transaction(version: &[u8], proofs: usize) -> Signed {
    let signed = Account::dev(0).sign(TxEip4844 {
        chain_id: CHAIN_ID,
        gas_limit: GAS,
        max_fee_per_gas: FEE,
        max_fee_per_blob_gas: FEE,
        to: Account::RECIPIENT,
        blob_versioned_hashes: vec![b256!("010657f37554c781402a22917dee2f75def7ab966d7b770905398eba3c444014")],
        ..TxEip4844::default()
    });
    let infinity = Bytes::from([&[0xc0][..], &[0; 47]].concat());
    let mut items = [&signed.raw[1..], version].concat();
    for list in [vec![Bytes::from(vec![0; 131_072])], vec![infinity.clone()], vec![infinity; proofs]] {
        list.encode(&mut items);
    }
    Signed { raw: typed_list(3, &items), hash: signed.hash }
}

/// The first attempts are lost, so only the stored bytes can get it mined. Returns what the gateway
/// and then anvil say of it while it is pending.
async fn deliver_from_the_store(stack: &Stack, transaction: &Signed) -> (Value, Value) {
    let Stack { anvil, primary, standby, gateway } = stack;
    for provider in [primary, standby] {
        provider.inject(Fault::Result(json!(transaction.hash)).on(SEND));
    }
    send(gateway, transaction).await;
    let stored = gateway.call(LOOKUP, json!([transaction.hash])).await;
    primary.recover();
    let pooled = async || Some(anvil.call(LOOKUP, json!([transaction.hash])).await).filter(|found| !found.is_null());
    let pooled = eventually("anvil has it", pooled).await;
    mine_until(stack, transaction, "confirmed").await;
    (stored, pooled)
}

#[tokio::test]
async fn legacy_access_list_dynamic_fee_and_set_code_transactions_are_served_and_mined_from_the_store() {
    let stack = on_anvil(&[]).await;
    let (account, to) = (Account::dev(0), Account::RECIPIENT);
    let authorization = Authorization { chain_id: U256::from(CHAIN_ID), address: to, nonce: 0 };
    let signature = Account::dev(1).signer.sign_hash_sync(&authorization.signature_hash()).unwrap();
    let (chain_id, gas_price, gas_limit) = (CHAIN_ID, FEE, GAS);
    let transactions = [
        account.sign(TxLegacy { chain_id: Some(chain_id), gas_price, gas_limit, to: to.into(), ..Default::default() }),
        account.sign(TxEip2930 { chain_id, nonce: 1, gas_price, gas_limit, to: to.into(), ..Default::default() }),
        account.transfer(2),
        account.sign(TxEip7702 {
            chain_id,
            nonce: 3,
            gas_limit,
            max_fee_per_gas: FEE,
            to,
            authorization_list: vec![authorization.into_signed(signature)],
            ..Default::default()
        }),
    ];
    // The authorization uses up this one's nonce, with no transaction from its sender.
    let undercut = Account::dev(1).transfer_with(0, |transaction| transaction.max_fee_per_gas = 1);
    stack.primary.inject(Fault::Swallow.on(SEND));
    send(&stack.gateway, &undercut).await;
    for transaction in &transactions {
        let (stored, mut pooled) = deliver_from_the_store(&stack, transaction).await;
        // geth gives a pending transaction's fee cap here, and anvil its price in the next block.
        pooled["gasPrice"] = json!(format!("{FEE:#x}"));
        assert_eq!(stored, pooled);
    }
    assert_eq!(mine_until(&stack, &undercut, "replaced").await["replaced_by"], json!(null));
}

#[tokio::test]
async fn a_blob_transaction_with_a_proof_for_each_blob_is_mined_from_the_store() {
    let (stored, pooled) =
        deliver_from_the_store(&on_anvil(&["--hardfork", "prague"]).await, &blob_transaction(&[], 1)).await;
    assert_eq!(stored["blobVersionedHashes"], pooled["blobVersionedHashes"]);
}

#[tokio::test]
async fn a_blob_transaction_with_cell_proofs_is_mined_from_the_store() {
    deliver_from_the_store(&on_anvil(&["--hardfork", "osaka"]).await, &blob_transaction(&[1], 128)).await;
}

#[tokio::test]
async fn a_chain_specific_type_is_followed_by_its_hash_alone() {
    let stack = on_anvil(&["--optimism"]).await;
    let parties = [encode(B256::repeat_byte(1)), encode(Account::dev(0).address()), encode(Account::RECIPIENT)];
    let rest = [encode(0u8), encode(1u8), encode(GAS), encode(false), encode(Bytes::new())];
    let raw = typed_list(0x7e, &[parties.concat(), rest.concat()].concat());
    let deposit = Signed { hash: keccak256(&raw), raw };
    deliver_from_the_store(&stack, &deposit).await;
    assert_eq!(stack.gateway.record(&deposit).await["from"], json!(null));
}

#[tokio::test]
async fn a_type_that_providers_name_by_another_hash_is_followed_by_that_one() {
    let stack = holding(EAGER).await;
    // A real transaction stands in for what the chain makes of the bytes.
    let named = Account::dev(0).transfer(0);
    stack.primary.inject(Fault::Result(json!(named.hash)).on(SEND));
    let raw = typed_list(0x70, &encode(Bytes::from([7; 65])));
    for _ in 0..2 {
        assert_eq!(stack.gateway.call(SEND, json!([raw])).await, json!(named.hash));
    }
    stack.anvil.send(&named).await.result();
    mine_until(&stack, &named, "confirmed").await;
}

#[tokio::test]
async fn bytes_that_cannot_be_a_signed_transaction_of_any_type_are_refused_without_being_stored() {
    let Stack { primary, standby, gateway, .. } = &mining(PATIENT).await;
    let signature = encode(Bytes::from([7; 65]));
    let list = typed_list(0x70, &signature);
    let cases: [(&str, Bytes); 8] = [
        ("a type alone", vec![0x05].into()),
        ("a zkSync type with one empty field", typed_list(0x71, &[0x80])),
        ("a Celo type with no fields", typed_list(0x7b, &[])),
        ("a list too short to hold a signature", typed_list(0x70, &encode(B256::repeat_byte(7)))),
        ("a string in place of the list", [&[0x70], &signature[..]].concat().into()),
        ("a list that is cut short", list.slice(..list.len() - 1)),
        ("bytes after the list", [&list[..], &[0]].concat().into()),
        ("text", "this is not a transaction, though it is more than long enough to be one".into()),
    ];
    for (what, raw) in cases {
        let error = gateway.ask(SEND, json!([raw])).await.error();
        assert_eq!(error["code"], -32602, "{what}: {error}");
        assert!(error["message"].as_str().unwrap().contains("not a signed transaction"), "{what}: {error}");
    }
    assert_eq!(gateway.admin.get("/transactions").await.json()["transactions"], json!([]));
    assert_eq!(primary.count(SEND) + standby.count(SEND), 0);
}
