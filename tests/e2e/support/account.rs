//! Accounts that sign offline, so that a test knows a transaction's hash before anyone sees it.

use alloy::{
    consensus::{SignableTransaction, TxEip1559, TxEnvelope},
    eips::Encodable2718,
    primitives::{Address, B256, Bytes, U256},
    signers::{SignerSync, local::PrivateKeySigner},
};

use super::CHAIN_ID;

/// The first of anvil's published development keys.
const DEV_KEYS: [&str; 9] = [
    "0xac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80",
    "0x59c6995e998f97a5a0044966f0945389dc9e86dae88c7a8412f4603b6b78690d",
    "0x5de4111afa1a4b94908f83103eb1f1706367c2e68ca870fc3fb9a804cdab365a",
    "0x7c852118294e51e653712a81e05800f419141751be58f605c371e15141b007a6",
    "0x47e179ec197488593b187f80a00eb0da91f1b9d0b13f8733639f19c30a34926a",
    "0x8b3a350cf5c34c9194ca85829a2df0ec3153be0318b5e2d3348e872092edffba",
    "0x92db14e403b83dfe3df233f83dfa3a0d7096f21ca9b0d6d6b8d88b2b4ec1564e",
    "0x4bbbf85ce3377467afe5d46f804f221813b2bb87f24d81f60f1fcdbf7cbf4356",
    "0xdbda1821b80551c9d65939329250298aa3472ba22feea921c0cf5d620ea67b97",
];

const GWEI: u128 = 1_000_000_000;

#[derive(Clone)]
pub struct Account {
    pub signer: PrivateKeySigner,
}

/// A signed transaction: `raw` is what `eth_sendRawTransaction` takes.
#[derive(Clone, Debug)]
pub struct Signed {
    pub raw: Bytes,
    pub hash: B256,
}

impl Account {
    /// Where [`Self::transfer`] sends its wei. It starts with nothing.
    pub const RECIPIENT: Address = Address::repeat_byte(0x42);

    /// Every [`Self::dev`] account.
    pub fn all_dev() -> impl Iterator<Item = Self> {
        (0..DEV_KEYS.len()).map(Self::dev)
    }

    /// One of anvil's funded accounts, 0 to 8. The tenth is the harness's own, for contracts.
    pub fn dev(index: usize) -> Self {
        Self { signer: DEV_KEYS[index].parse().unwrap() }
    }

    pub fn unfunded() -> Self {
        Self { signer: PrivateKeySigner::random() }
    }

    pub fn address(&self) -> Address {
        self.signer.address()
    }

    /// The private key in hex, for command-line clients.
    pub fn key(&self) -> String {
        self.signer.to_bytes().to_string()
    }

    /// Pays [`Self::RECIPIENT`] one wei, with a fee cap of 10 gwei and a tip of 1 gwei.
    pub fn transfer(&self, nonce: u64) -> Signed {
        self.transfer_with(nonce, |_| {})
    }

    /// A [`Self::transfer`] with both its fees multiplied by each of `factors`.
    pub fn ladder<const N: usize>(&self, nonce: u64, factors: [u128; N]) -> [Signed; N] {
        factors.map(|factor| {
            self.transfer_with(nonce, |rung| {
                rung.max_fee_per_gas *= factor;
                rung.max_priority_fee_per_gas *= factor;
            })
        })
    }

    /// A [`Self::transfer`] that `change` edits before it is signed.
    pub fn transfer_with(&self, nonce: u64, change: impl FnOnce(&mut TxEip1559)) -> Signed {
        let mut transaction = TxEip1559 {
            chain_id: CHAIN_ID,
            nonce,
            gas_limit: 21_000,
            max_fee_per_gas: 10 * GWEI,
            max_priority_fee_per_gas: GWEI,
            to: Self::RECIPIENT.into(),
            value: U256::ONE,
            ..TxEip1559::default()
        };
        change(&mut transaction);
        self.sign(transaction)
    }

    /// Signs a transaction of any standard type.
    pub fn sign<T>(&self, transaction: T) -> Signed
    where
        T: SignableTransaction<alloy::primitives::Signature>,
        TxEnvelope: From<alloy::consensus::Signed<T>>,
    {
        let signature = self.signer.sign_hash_sync(&transaction.signature_hash()).unwrap();
        let envelope = TxEnvelope::from(transaction.into_signed(signature));
        Signed { raw: envelope.encoded_2718().into(), hash: *envelope.tx_hash() }
    }
}
