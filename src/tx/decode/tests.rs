use alloy::{
    consensus::{SignableTransaction, TxEip1559, TxEip2930, TxEip4844, TxEip7702, TxLegacy},
    eips::Encodable2718,
    primitives::{Address, Signature, U256},
    rlp::Encodable,
    signers::{SignerSync, local::PrivateKeySigner},
};

use super::*;

fn signer() -> PrivateKeySigner {
    PrivateKeySigner::from_bytes(&B256::repeat_byte(7)).unwrap()
}

fn sign<T: SignableTransaction<Signature>>(transaction: T) -> TxEnvelope
where
    TxEnvelope: From<alloy::consensus::Signed<T>>,
{
    let signature = signer().sign_hash_sync(&transaction.signature_hash()).unwrap();
    transaction.into_signed(signature).into()
}

fn standard_types() -> [TxEnvelope; 6] {
    let (chain_id, nonce) = (1, 9);
    [
        sign(TxLegacy { chain_id: None, nonce, ..Default::default() }),
        sign(TxLegacy { chain_id: Some(chain_id), nonce, ..Default::default() }),
        sign(TxEip2930 { chain_id, nonce, ..Default::default() }),
        sign(TxEip1559 { chain_id, nonce, ..Default::default() }),
        sign(TxEip4844 { chain_id, nonce, ..Default::default() }),
        sign(TxEip7702 { chain_id, nonce, ..Default::default() }),
    ]
}

#[test]
fn every_standard_type_gives_its_hash_sender_and_nonce() {
    for envelope in standard_types() {
        let signed = decode(envelope.encoded_2718().into(), Some(1)).unwrap();
        let origin = signed.origin.unwrap();
        assert_eq!((signed.hash, origin.from, origin.nonce), (*envelope.tx_hash(), signer().address(), 9));
    }
}

#[test]
fn a_blob_transaction_has_one_hash_in_both_sidecar_forms_and_keeps_its_sidecar() {
    let envelope = sign(TxEip4844 { chain_id: 1, ..Default::default() });
    for (version, proofs) in [(&[][..], 1), (&[1][..], 128)] {
        let mut items = [&envelope.encoded_2718()[1..], version].concat();
        for (size, count) in [(131_072, 1), (48, 1), (48, proofs)] {
            vec![Bytes::from(vec![0xab; size]); count].encode(&mut items);
        }
        let mut raw = vec![BLOB_TYPE];
        Header { list: true, payload_length: items.len() }.encode(&mut raw);
        raw.extend(items);
        let signed = decode(raw.clone().into(), Some(1)).unwrap();
        assert_eq!((signed.hash, signed.origin.unwrap().from), (*envelope.tx_hash(), signer().address()));
        assert_eq!(signed.raw, raw);
    }
}

#[test]
fn a_type_that_is_not_known_here_is_named_by_the_hash_of_its_bytes_if_it_can_be_a_transaction() {
    let list = alloy::rlp::encode(vec![B256::repeat_byte(1); 2]);
    let typed = |kind: u8, body: &[u8]| decode([&[kind], body].concat().into(), Some(1));
    let signed = typed(0x64, &list).unwrap();
    assert_eq!((signed.chain_hash(), signed.origin), (keccak256(&signed.raw), None));

    let (trailing, cut_item) = ([&list[..], &[0]].concat(), [&[0xf8, 70][..], &[0xb8; 70]].concat());
    for body in [&[][..], &[0xc1, 0x80], &[0x55; 100], &list[..list.len() - 1], &trailing, &cut_item] {
        assert!(matches!(typed(0x64, body), Err(Malformed::Encoding(_))), "{body:?}");
    }
    for kind in [zksync::TYPE, celo::TYPE] {
        assert!(matches!(typed(kind, &list), Err(Malformed::Encoding(_))));
    }
}

#[test]
fn a_payment_is_its_recipient_value_and_input_whatever_its_nonce_fees_and_type() {
    let (to, value) = (Address::repeat_byte(1).into(), U256::from(5));
    let payment = |envelope: TxEnvelope| decode(envelope.encoded_2718().into(), None).unwrap().payment.unwrap();
    let first = payment(sign(TxEip1559 { to, value, ..Default::default() }));
    assert_eq!(first, payment(sign(TxLegacy { to, value, nonce: 3, gas_price: 9, ..Default::default() })));
    assert!(!first.moves_nothing);
    for (other, moves_nothing) in [
        (TxEip1559 { to, value, input: [1].into(), ..Default::default() }, false),
        (TxEip1559 { to, input: [1].into(), ..Default::default() }, false),
        (TxEip1559 { to, ..Default::default() }, true),
        (TxEip1559 { to: signer().address().into(), value, ..Default::default() }, true),
    ] {
        let other = payment(sign(other));
        assert_eq!((other.digest == first.digest, other.moves_nothing), (false, moves_nothing));
    }
}

#[test]
fn a_delegation_or_a_blob_is_what_an_otherwise_bare_transaction_is_for() {
    let (own, other, blobs) = (Some(Address::repeat_byte(1)), Address::repeat_byte(2), &[B256::ZERO][..]);
    let bare = |to| Content { from: own, to, ..Content::default() };
    let cancellation = payment(bare(own));
    let delegation = payment(Content { delegates: &[other], ..bare(own) });
    assert!(!delegation.moves_nothing && delegation.digest != cancellation.digest);
    assert!(!payment(Content { blobs, ..bare(Some(other)) }).moves_nothing);
    assert!(payment(Content { blobs, ..bare(own) }).moves_nothing);
}

#[test]
fn the_bytes_alone_show_a_tip_above_the_fee_cap_and_too_little_gas() {
    let flaw = |gas_limit, tip| {
        let (to, input) = (Address::ZERO.into(), [0, 1].into());
        let transaction =
            TxEip1559 { to, input, gas_limit, max_fee_per_gas: 5, max_priority_fee_per_gas: tip, ..Default::default() };
        decode(sign(transaction).encoded_2718().into(), None).unwrap().flaw
    };
    assert_eq!(
        [flaw(21_020, 5), flaw(21_019, 5), flaw(21_020, 6)],
        [None, Some(Flaw::BelowIntrinsicGas), Some(Flaw::TipAboveFeeCap)]
    );
}

#[test]
fn another_chains_transaction_is_refused_unless_it_names_no_chain() {
    let [unprotected, protected @ ..] = standard_types();
    assert!(decode(unprotected.encoded_2718().into(), Some(10)).is_ok());
    for envelope in protected {
        let refusal = decode(envelope.encoded_2718().into(), Some(10)).unwrap_err();
        assert_eq!(refusal, Malformed::OtherChain { signed_for: 1, serving: 10 });
    }
}

#[test]
fn a_zero_or_malleable_signature_is_refused() {
    for (r, s) in [(U256::ZERO, U256::ZERO), (U256::ONE, U256::MAX >> 1)] {
        let envelope = TxEnvelope::from(TxEip1559::default().into_signed(Signature::new(r, s, false)));
        assert_eq!(decode(envelope.encoded_2718().into(), None).unwrap_err(), Malformed::Signature);
    }
}

/// A stored hash that no block would hold could never be found mined.
#[test]
fn damaged_bytes_are_refused_or_named_as_a_block_would_name_them() {
    let mut random = fastrand::Rng::with_seed(1);
    for valid in standard_types().map(|envelope| envelope.encoded_2718()) {
        for end in 0..valid.len() {
            assert!(decode(valid[..end].to_vec().into(), None).is_err());
        }
        assert!(decode([&valid[..], &[0]].concat().into(), None).is_err());
        assert!(decode([&[0], &valid[..]].concat().into(), None).is_err());
        for _ in 0..2_000 {
            let mut raw = valid.clone();
            raw[random.usize(..valid.len())] = random.u8(..);
            if let Ok(envelope) = envelope(&raw) {
                assert_eq!(chain_hash(&raw), keccak256(envelope.encoded_2718()), "{}", Bytes::from(raw));
            }
        }
    }
}
