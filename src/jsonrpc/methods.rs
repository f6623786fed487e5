//! The method table: all that the gateway assumes about a method is in its row.

use std::sync::{Arc, LazyLock};

use self::{Kind::*, Scope::*, Weight::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Read,
    ChainId,
    Send,
    SendSync,
    /// Hands something over, so it goes to write providers and is never repeated after an unknown outcome.
    Submit,
    Filter,
    Subscription,
    /// Controls a node or signs with its keys. Refused unless the config allows it.
    Restricted,
}

/// How much work a caller can make of a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Light,
    /// Runs code that the caller wrote, and so can end in any words.
    Executes,
    /// Can rightly take many seconds.
    Heavy,
}

/// Where a call says which block it is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// The same at every block.
    Timeless,
    /// Follows the head.
    Latest,
    /// The state as of the block in this param.
    State(usize),
    /// The contents of the block in this param.
    Block(usize),
    Logs,
    /// The first param is a transaction's hash.
    Transaction,
    /// Not known, so two calls cannot be taken for one.
    Opaque,
}

/// Where a result names a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shows {
    Nothing,
    /// It is a block's number.
    Number,
    /// In its `number`.
    Header,
    /// In its `blockNumber`.
    Mined,
    /// In each item's `blockNumber`.
    MinedItems,
}

/// Name, kind, weight, scope, what it shows, and compute units. The units follow Alchemy's price list loosely.
type Row = (&'static str, Kind, Weight, Scope, Shows, u32);

/// Stands for every method outside the table.
const OTHER: Row = ("other", Read, Heavy, Opaque, Shows::Nothing, 20);

const TABLE: &[Row] = &[
    ("eth_chainId", ChainId, Light, Timeless, Shows::Nothing, 0),
    ("net_version", Read, Light, Timeless, Shows::Nothing, 0),
    ("net_listening", Read, Light, Timeless, Shows::Nothing, 0),
    ("net_peerCount", Read, Light, Timeless, Shows::Nothing, 10),
    ("web3_clientVersion", Read, Light, Timeless, Shows::Nothing, 20),
    ("web3_sha3", Read, Light, Timeless, Shows::Nothing, 20),
    ("eth_accounts", Read, Light, Timeless, Shows::Nothing, 10),
    ("eth_syncing", Read, Light, Timeless, Shows::Nothing, 0),
    ("anvil_nodeInfo", Restricted, Light, Opaque, Shows::Nothing, 0),
    ("eth_blockNumber", Read, Light, Latest, Shows::Number, 10),
    ("eth_gasPrice", Read, Light, Latest, Shows::Nothing, 20),
    ("eth_maxPriorityFeePerGas", Read, Light, Latest, Shows::Nothing, 10),
    ("eth_baseFee", Read, Light, Latest, Shows::Nothing, 10),
    ("eth_blobBaseFee", Read, Light, Latest, Shows::Nothing, 10),
    ("eth_config", Read, Light, Latest, Shows::Nothing, 10),
    ("eth_feeHistory", Read, Light, Block(1), Shows::Nothing, 10),
    ("eth_getBalance", Read, Light, State(1), Shows::Nothing, 20),
    ("eth_getCode", Read, Light, State(1), Shows::Nothing, 20),
    ("eth_getAccount", Read, Light, State(1), Shows::Nothing, 20),
    ("eth_getTransactionCount", Read, Light, State(1), Shows::Nothing, 20),
    ("eth_getStorageAt", Read, Light, State(2), Shows::Nothing, 20),
    ("eth_getStorageValues", Read, Heavy, State(1), Shows::Nothing, 20),
    ("eth_getProof", Read, Heavy, State(2), Shows::Nothing, 20),
    ("eth_call", Read, Executes, State(1), Shows::Nothing, 26),
    ("eth_estimateGas", Read, Executes, State(1), Shows::Nothing, 20),
    ("eth_createAccessList", Read, Executes, State(1), Shows::Nothing, 10),
    ("eth_fillTransaction", Read, Executes, Opaque, Shows::Nothing, 20),
    ("eth_simulateV1", Read, Heavy, State(1), Shows::Nothing, 40),
    ("eth_getBlockByNumber", Read, Light, Block(0), Shows::Header, 20),
    ("eth_getBlockByHash", Read, Light, Block(0), Shows::Header, 20),
    ("eth_getHeaderByNumber", Read, Light, Block(0), Shows::Header, 20),
    ("eth_getHeaderByHash", Read, Light, Block(0), Shows::Header, 20),
    ("eth_getBlockReceipts", Read, Heavy, Block(0), Shows::MinedItems, 20),
    ("eth_getBlockTransactionCountByNumber", Read, Light, Block(0), Shows::Nothing, 20),
    ("eth_getBlockTransactionCountByHash", Read, Light, Block(0), Shows::Nothing, 20),
    ("eth_getUncleCountByBlockNumber", Read, Light, Block(0), Shows::Nothing, 20),
    ("eth_getUncleCountByBlockHash", Read, Light, Block(0), Shows::Nothing, 20),
    ("eth_getUncleByBlockNumberAndIndex", Read, Light, Block(0), Shows::Nothing, 20),
    ("eth_getUncleByBlockHashAndIndex", Read, Light, Block(0), Shows::Nothing, 20),
    ("eth_getTransactionByBlockNumberAndIndex", Read, Light, Block(0), Shows::Mined, 20),
    ("eth_getTransactionByBlockHashAndIndex", Read, Light, Block(0), Shows::Mined, 20),
    ("eth_getTransactionByHash", Read, Light, Transaction, Shows::Mined, 20),
    ("eth_getRawTransactionByHash", Read, Light, Transaction, Shows::Nothing, 20),
    ("eth_getTransactionReceipt", Read, Light, Transaction, Shows::Mined, 20),
    ("eth_getLogs", Read, Heavy, Logs, Shows::MinedItems, 60),
    ("debug_getRawBlock", Read, Light, Block(0), Shows::Nothing, 40),
    ("debug_getRawHeader", Read, Light, Block(0), Shows::Nothing, 40),
    ("debug_getRawReceipts", Read, Heavy, Block(0), Shows::Nothing, 40),
    ("debug_getRawTransaction", Read, Light, Transaction, Shows::Nothing, 40),
    ("debug_getBadBlocks", Read, Heavy, Latest, Shows::Nothing, 40),
    ("debug_storageRangeAt", Read, Heavy, State(0), Shows::Nothing, 40),
    ("debug_executionWitness", Read, Heavy, State(0), Shows::Nothing, 40),
    ("debug_traceBlockByNumber", Read, Heavy, State(0), Shows::Nothing, 40),
    ("debug_traceBlockByHash", Read, Heavy, State(0), Shows::Nothing, 40),
    ("debug_traceBlock", Read, Heavy, Latest, Shows::Nothing, 40),
    ("debug_traceCall", Read, Heavy, State(1), Shows::Nothing, 40),
    ("debug_traceCallMany", Read, Heavy, Opaque, Shows::Nothing, 40),
    ("debug_traceTransaction", Read, Heavy, Transaction, Shows::Nothing, 40),
    ("trace_block", Read, Heavy, State(0), Shows::Nothing, 20),
    ("trace_replayBlockTransactions", Read, Heavy, State(0), Shows::Nothing, 80),
    ("trace_call", Read, Heavy, State(2), Shows::Nothing, 40),
    ("trace_callMany", Read, Heavy, State(1), Shows::Nothing, 40),
    ("trace_filter", Read, Heavy, Logs, Shows::Nothing, 40),
    ("trace_transaction", Read, Heavy, Transaction, Shows::Nothing, 40),
    ("trace_replayTransaction", Read, Heavy, Transaction, Shows::Nothing, 80),
    ("txpool_status", Read, Light, Opaque, Shows::Nothing, 20),
    ("txpool_content", Read, Heavy, Opaque, Shows::Nothing, 20),
    ("txpool_contentFrom", Read, Light, Opaque, Shows::Nothing, 20),
    ("eth_sendRawTransaction", Send, Light, Opaque, Shows::Nothing, 40),
    ("backstop_sendLadder", Send, Light, Opaque, Shows::Nothing, 40),
    ("eth_sendRawTransactionSync", SendSync, Light, Opaque, Shows::Nothing, 40),
    ("eth_sendRawTransactionConditional", Submit, Light, Opaque, Shows::Nothing, 40),
    ("eth_sendPrivateTransaction", Submit, Light, Opaque, Shows::Nothing, 40),
    ("eth_sendUserOperation", Submit, Executes, Opaque, Shows::Nothing, 1000),
    ("eth_sendBundle", Submit, Light, Opaque, Shows::Nothing, 40),
    ("mev_sendBundle", Submit, Light, Opaque, Shows::Nothing, 40),
    ("eth_newFilter", Filter, Light, Opaque, Shows::Nothing, 20),
    ("eth_newBlockFilter", Filter, Light, Opaque, Shows::Nothing, 20),
    ("eth_newPendingTransactionFilter", Filter, Light, Opaque, Shows::Nothing, 20),
    ("eth_getFilterChanges", Filter, Light, Opaque, Shows::Nothing, 20),
    ("eth_getFilterLogs", Filter, Heavy, Opaque, Shows::Nothing, 60),
    ("eth_uninstallFilter", Filter, Light, Opaque, Shows::Nothing, 10),
    ("eth_subscribe", Subscription, Light, Opaque, Shows::Nothing, 10),
    ("eth_unsubscribe", Subscription, Light, Opaque, Shows::Nothing, 10),
    OTHER,
];

/// How the names of restricted methods begin, in lower case. The `debug_` methods that only read are in the table.
const RESTRICTED: [&str; 19] = [
    "admin_",
    "personal_",
    "engine_",
    "miner_",
    "debug_",
    "clique_",
    "parity_set",
    "wallet_",
    "testing_",
    "anvil_",
    "hardhat_",
    "evm_",
    "tenderly_set",
    "eth_sendtransaction",
    "eth_sendunsignedtransaction",
    "eth_sign",
    "eth_resend",
    "eth_submitwork",
    "eth_submithashrate",
];

/// Words that mark an unlisted method as handing something over. Simulating signed bytes discloses them too.
const SUBMITTING: [&str; 5] = ["_send", "_submit", "_cancel", "bundle", "_rawtransaction"];

static ROWS: LazyLock<foldhash::HashMap<&str, usize>> =
    LazyLock::new(|| TABLE.iter().take(Method::ROWS - 1).enumerate().map(|(index, row)| (row.0, index)).collect());

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Method {
    row: usize,
    unlisted: Option<(Arc<str>, Kind)>,
}

impl Method {
    /// The number of values that [`Self::row`] takes.
    pub const ROWS: usize = TABLE.len();

    pub fn named(name: &str) -> Self {
        match ROWS.get(name) {
            Some(&row) => Self { row, unlisted: None },
            None => Self { row: Self::ROWS - 1, unlisted: Some((name.into(), guess_kind(name))) },
        }
    }

    /// The label of each row, in order.
    pub fn labels() -> impl Iterator<Item = &'static str> {
        TABLE.iter().map(|row| row.0)
    }

    pub fn row(&self) -> usize {
        self.row
    }

    pub fn name(&self) -> &str {
        self.unlisted.as_ref().map_or(self.label(), |(name, _)| name)
    }

    /// The name, or `other`: safe as a metric's label.
    pub fn label(&self) -> &'static str {
        TABLE[self.row].0
    }

    pub fn is_listed(&self) -> bool {
        self.unlisted.is_none()
    }

    pub fn kind(&self) -> Kind {
        self.unlisted.as_ref().map_or(TABLE[self.row].1, |(_, kind)| *kind)
    }

    pub fn weight(&self) -> Weight {
        TABLE[self.row].2
    }

    pub(super) fn scope(&self) -> Scope {
        TABLE[self.row].3
    }

    /// Whether it needs a block's state, which nodes drop long before the block itself.
    pub fn reads_state(&self) -> bool {
        matches!(self.scope(), State(_))
    }

    /// Whether a caller can choose its error's words without writing them out: a tracer's script can throw anything,
    /// some nodes give a revert's bare reason for a gas estimate, and an unlisted method could do either.
    pub fn is_scripted(&self) -> bool {
        !self.is_listed() || self.label().starts_with("debug_trace") || self.label() == "eth_estimateGas"
    }

    /// Whether a node that has the block always has a result.
    pub fn is_never_null(&self) -> bool {
        self.kind() == Read && matches!(self.scope(), State(_) | Latest | Logs) && self.label() != "eth_getAccount"
    }

    /// Whether it is about a block's contents, and null only from a node that lacks the block.
    pub fn is_in_every_block(&self) -> bool {
        matches!(self.scope(), Block(_)) && !self.label().ends_with("AndIndex")
    }

    /// The param in which a number can stand for `latest`, so that a node which lacks that block must say so.
    pub(super) fn pinnable_param(&self) -> Option<usize> {
        match self.scope() {
            State(index) => Some(index),
            Block(index) if self.is_in_every_block() => Some(index),
            Block(_) | Timeless | Latest | Logs | Transaction | Opaque => None,
        }
    }

    /// Whether honest nodes give it the same answer at one block. They differ on fees, estimates, traces and simulations.
    pub fn can_be_agreed(&self) -> bool {
        let label = self.label();
        let differs = self.is_estimate()
            || label.contains("trace")
            || matches!(label, "eth_feeHistory" | "eth_simulateV1" | "debug_storageRangeAt" | "debug_executionWitness");
        label == "eth_blockNumber" || (matches!(self.scope(), State(_) | Block(_) | Logs | Transaction) && !differs)
    }

    pub(super) fn is_estimate(&self) -> bool {
        matches!(self.label(), "eth_estimateGas" | "eth_createAccessList")
    }

    pub fn shows(&self) -> Shows {
        TABLE[self.row].4
    }

    pub fn units(&self) -> u32 {
        TABLE[self.row].5
    }
}

/// Some nodes ignore case and padding in a name, so neither may get a call past the tracker or a restriction.
fn guess_kind(name: &str) -> Kind {
    let plain = name.trim().to_lowercase();
    let respelled = TABLE.iter().any(|row| row.1 != Read && row.0.eq_ignore_ascii_case(&plain));
    if respelled || RESTRICTED.iter().any(|start| plain.starts_with(start)) {
        Restricted
    } else if SUBMITTING.iter().any(|word| plain.contains(word)) {
        Submit
    } else {
        Read
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unlisted_methods_are_classed_by_their_names() {
        for (name, kind) in [
            ("alchemy_getTokenBalances", Read),
            ("other", Read),
            ("debug_setHead", Restricted),
            ("eth_signTypedData_v4", Restricted),
            (" Admin_addPeer", Restricted),
            ("eth_sendrawtransaction", Restricted),
            ("eth_callBundle", Submit),
            ("trace_rawTransaction", Submit),
            ("eth_cancelPrivateTransaction", Submit),
            ("zks_sendRawTransactionWithDetailedOutput", Submit),
        ] {
            let method = Method::named(name);
            assert_eq!((method.kind(), method.name(), method.label()), (kind, name, "other"));
        }
    }
}
