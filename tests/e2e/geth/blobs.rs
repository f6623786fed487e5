//! geth keeps blob transactions in a pool of their own, with stricter rules.

use alloy::{
    consensus::TxEip4844,
    primitives::{Bytes, U256, b256},
    rlp::{Encodable, Header},
};
use serde_json::json;

use super::{PATIENT, Stack, assert_refused, send};
use crate::support::{Account, CHAIN_ID, Geth, SEND, Signed, request};

const GWEI: u128 = 1_000_000_000;

/// Pays one wei and carries one empty blob, whose commitment and cell proofs are all the point at infinity.
fn blob_payment(account: &Account, fee: u128, blob_fee: u128) -> Signed {
    let signed = account.sign(TxEip4844 {
        chain_id: CHAIN_ID,
        gas_limit: 21_000,
        max_fee_per_gas: fee,
        max_priority_fee_per_gas: fee,
        max_fee_per_blob_gas: blob_fee,
        to: Account::RECIPIENT,
        value: U256::ONE,
        blob_versioned_hashes: vec![b256!("010657f37554c781402a22917dee2f75def7ab966d7b770905398eba3c444014")],
        ..TxEip4844::default()
    });
    let (kind, body) = signed.raw.split_at(1);
    let infinity = Bytes::from([&[0xc0][..], &[0; 47]].concat());
    let sidecar_version = 1;
    let mut items = [body, &[sidecar_version]].concat();
    for list in [vec![Bytes::from(vec![0; 131_072])], vec![infinity.clone()], vec![infinity; 128]] {
        list.encode(&mut items);
    }
    let mut raw = kind.to_vec();
    Header { list: true, payload_length: items.len() }.encode(&mut raw);
    Signed { raw: [raw, items].concat().into(), hash: signed.hash }
}

/// geth loads its KZG setup in the background, and a blob waits for that. It takes seconds of CPU time, which on a busy
/// machine is longer than the gateway waits for a provider, and can be longer than one call may take.
async fn wait_until_ready_for_blobs(geth: &Geth) {
    let unfunded = request(1, SEND, json!([blob_payment(&Account::unfunded(), GWEI, GWEI).raw])).to_string();
    for _ in 0..3 {
        if geth.try_post(&[], unfunded.clone()).await.is_ok_and(|reply| reply.text.contains("insufficient funds")) {
            return;
        }
    }
    panic!("geth never got as far as checking a blob's sender");
}

/// One test, because geth takes seconds to get ready for its first blob.
#[tokio::test]
async fn a_blob_transaction_is_replaced_only_by_another_at_twice_every_fee_which_is_mined() {
    let Stack { gateway, geth, .. } = &Stack::start(Geth::holding().await, PATIENT).await;
    let (account, other) = (Account::dev(0), Account::dev(1));
    let first = blob_payment(&account, 10 * GWEI, GWEI);
    wait_until_ready_for_blobs(geth).await;
    send(gateway, &first).await;

    for (fee, blob_fee) in [(15 * GWEI, 2 * GWEI), (20 * GWEI, GWEI)] {
        assert_refused(gateway, &blob_payment(&account, fee, blob_fee), "replacement transaction underpriced").await;
    }
    // A sender can be in only one of the two pools.
    let ordinary = account.transfer_with(0, |transaction| transaction.max_fee_per_gas = 100 * GWEI);
    assert_refused(gateway, &ordinary, "address already reserved").await;
    send(gateway, &other.transfer(0)).await;
    assert_refused(gateway, &blob_payment(&other, 100 * GWEI, GWEI), "address already reserved").await;

    let bump = blob_payment(&account, 20 * GWEI, 2 * GWEI);
    send(gateway, &bump).await;
    geth.release().await;
    gateway.wait_for_status(&bump, "confirmed").await;
    assert_eq!(gateway.receipt(&bump).await["blobGasUsed"], "0x20000");
    assert_eq!(gateway.wait_for_status(&first, "replaced").await["replaced_by"], json!(bump.hash));
}
