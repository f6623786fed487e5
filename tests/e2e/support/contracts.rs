//! Contracts small enough to write as opcodes, so that the tests need no compiler.

use alloy::{
    hex,
    primitives::{Address, B256, Bytes, address, keccak256},
    sol_types::{Revert, SolError},
};
use serde_json::{Value, json};

use super::{Anvil, eventually};

/// anvil's tenth account, which no [`Account`](super::Account) uses.
const OPERATOR: Address = address!("0xa0Ee7A142d267C1f36714E4a8F75612F20a79720");

/// Emits `Ping(uint256 indexed value)` for each call, taking `value` from the first word of calldata.
#[derive(Clone, Copy)]
pub struct Emitter {
    pub address: Address,
}

impl Emitter {
    pub fn topic() -> B256 {
        keccak256("Ping(uint256)")
    }

    /// Deploys it, in a block of its own.
    pub async fn deploy(anvil: &Anvil) -> Self {
        // PUSH0 CALLDATALOAD PUSH32 topic PUSH0 PUSH0 LOG2
        let code = [&hex!("5f357f"), Self::topic().as_slice(), &hex!("5f5fa2")].concat();
        Self { address: deploy(anvil, &code).await }
    }

    /// Mines one block that holds the event, and returns the receipt.
    pub async fn emit(&self, anvil: &Anvil, value: u64) -> Value {
        let word = B256::left_padding_from(&value.to_be_bytes());
        transact(anvil, json!({"from": OPERATOR, "to": self.address, "data": word})).await
    }
}

/// Reverts every call with `data`, which is `Error(reason)`.
pub struct Reverter {
    pub address: Address,
    pub data: Bytes,
}

impl Reverter {
    /// Deploys it, in a block of its own.
    pub async fn deploy(anvil: &Anvil, reason: &str) -> Self {
        const REVERT: u8 = 0xfd;
        let data = Revert::from(reason).abi_encode();
        Self { address: deploy(anvil, &ending_with(REVERT, &data)).await, data: data.into() }
    }
}

/// The creation code of a contract whose code is `runtime`.
pub fn init_code(runtime: &[u8]) -> Bytes {
    const RETURN: u8 = 0xf3;
    ending_with(RETURN, runtime).into()
}

/// Code that copies `payload` to memory and hands it to `opcode`.
fn ending_with(opcode: u8, payload: &[u8]) -> Vec<u8> {
    let [high, low] = u16::try_from(payload.len()).unwrap().to_be_bytes();
    // PUSH2 length DUP1 PUSH1 10 PUSH0 CODECOPY PUSH0 opcode
    [&[0x61, high, low, 0x80, 0x60, 10, 0x5f, 0x39, 0x5f, opcode], payload].concat()
}

async fn deploy(anvil: &Anvil, runtime: &[u8]) -> Address {
    let receipt = transact(anvil, json!({"from": OPERATOR, "data": init_code(runtime)})).await;
    serde_json::from_value(receipt["contractAddress"].clone()).unwrap()
}

async fn transact(anvil: &Anvil, transaction: Value) -> Value {
    let hash = anvil.call("eth_sendTransaction", json!([transaction])).await;
    if anvil.call("anvil_getAutomine", json!([])).await == false {
        anvil.mine(1).await;
    }
    let receipt = eventually("anvil mines the transaction", async || {
        let receipt = anvil.call("eth_getTransactionReceipt", json!([hash])).await;
        (!receipt.is_null()).then_some(receipt)
    })
    .await;
    assert_eq!(receipt["status"], "0x1", "{receipt}");
    receipt
}
