//! The model chain: what is true, whatever providers say.

use alloy::primitives::{Address, B256, Bytes};

use crate::{
    store::transactions::{BlockId, Origin, Payment},
    tx::{decode::Signed, world::Block},
};

pub const SENDERS: usize = 2;
pub const DEEPEST_REORG: usize = 2;
/// A block with this many on top of it is never reorganised, even as a lagging provider sees it.
pub const FINAL_DEPTH: u64 = 3;
/// The invoice of a transaction that pays nothing.
pub const CANCELLATION: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Sound,
    Reverts,
    /// Pools take it, and no block does.
    Poison,
    /// Every pool refuses it.
    Invalid,
}

#[derive(Clone, Copy, Debug)]
pub struct Transaction {
    pub id: usize,
    pub sender: usize,
    pub nonce: u64,
    pub fee: u128,
    /// Stands for its recipient, value and input.
    pub invoice: u8,
    pub nature: Nature,
    /// The gateway cannot decode it.
    pub opaque: bool,
}

impl Transaction {
    pub fn hash(&self) -> B256 {
        B256::left_padding_from(&self.id.to_be_bytes())
    }

    pub fn from(&self) -> Address {
        Address::with_last_byte(self.sender as u8)
    }

    pub fn payment(&self) -> Payment {
        Payment { digest: B256::with_last_byte(self.invoice), moves_nothing: self.invoice == CANCELLATION }
    }

    pub fn signed(&self) -> Signed {
        let origin = Origin { from: self.from(), nonce: self.nonce, max_fee: self.fee, tip: self.fee };
        let (origin, payment) = if self.opaque { (None, None) } else { (Some(origin), Some(self.payment())) };
        Signed { hash: self.hash(), origin, payment, raw: Bytes::from(self.hash()), ..Signed::default() }
    }

    pub fn slot(&self) -> (usize, u64) {
        (self.sender, self.nonce)
    }

    pub fn is_minable(&self) -> bool {
        matches!(self.nature, Nature::Sound | Nature::Reverts)
    }

    pub fn pays(&self, invoice: u8) -> bool {
        self.invoice == invoice && self.nature == Nature::Sound
    }
}

/// The inverse of [`Transaction::hash`], and of a block's hash.
pub fn index(hash: B256) -> usize {
    usize::from(u16::from_be_bytes([hash[30], hash[31]]))
}

pub struct Mined {
    pub id: BlockId,
    /// Every block from genesis to this one.
    pub line: Vec<u16>,
    pub transactions: Vec<Transaction>,
    /// Each sender's count after this block.
    pub counts: [u64; SENDERS],
    /// What an honest node whose head this is calls `finalized`.
    pub finalized: u64,
}

/// Every block that there has been, on any fork.
pub struct Chain {
    pub blocks: Vec<Mined>,
    pub tip: usize,
    /// While this is set, new blocks do not move `finalized` on.
    pub finality_waits: bool,
}

impl Chain {
    pub fn new() -> Self {
        let id = BlockId { number: 0, hash: B256::ZERO };
        let genesis = Mined { id, line: vec![0], transactions: Vec::new(), counts: [0; SENDERS], finalized: 0 };
        let mut chain = Self { blocks: vec![genesis], tip: 0, finality_waits: false };
        (0..FINAL_DEPTH).for_each(|_| chain.mine(Vec::new()));
        chain
    }

    pub fn head(&self) -> &Mined {
        &self.blocks[self.tip]
    }

    /// Adds a block with every candidate that can run, the best payer of each nonce.
    pub fn mine(&mut self, mut candidates: Vec<Transaction>) {
        let mut counts = self.head().counts;
        let own = self.blocks.len();
        candidates.sort_by_key(|candidate| (candidate.nonce, u128::MAX - candidate.fee));
        candidates.retain(|candidate| {
            let runs = candidate.is_minable() && candidate.nonce == counts[candidate.sender];
            counts[candidate.sender] += u64::from(runs);
            runs
        });
        let id = BlockId { number: self.head().id.number + 1, hash: B256::left_padding_from(&own.to_be_bytes()) };
        let line = [&self.head().line[..], &[own as u16]].concat();
        let finalized = if self.finality_waits { self.head().finalized } else { id.number.saturating_sub(FINAL_DEPTH) };
        self.blocks.push(Mined { id, line, transactions: candidates, counts, finalized });
        self.tip = own;
    }

    pub fn rewind(&mut self, depth: usize) {
        let line = &self.head().line;
        self.tip = line[line.len() - 1 - depth].into();
    }

    /// The block at a height, on the fork that ends at `tip`.
    pub fn at(&self, tip: usize, number: u64) -> Option<&Mined> {
        self.blocks[tip].line.get(number as usize).map(|block| &self.blocks[usize::from(*block)])
    }

    /// What used a sender's nonce on the fork that ends at `tip`, and where.
    pub fn spender(&self, tip: usize, (sender, nonce): (usize, u64)) -> Option<(Transaction, BlockId)> {
        let line = &self.blocks[tip].line;
        let first = line.partition_point(|block| self.blocks[usize::from(*block)].counts[sender] <= nonce);
        let block = &self.blocks[usize::from(*line.get(first)?)];
        Some((*block.transactions.iter().find(|other| other.slot() == (sender, nonce))?, block.id))
    }

    pub fn block_of(&self, tip: usize, transaction: &Transaction) -> Option<BlockId> {
        self.spender(tip, transaction.slot())
            .filter(|(spender, _)| spender.id == transaction.id)
            .map(|(_, block)| block)
    }

    /// Whether a block of any fork has given the transaction's nonce to another.
    pub fn was_ever_beaten(&self, transaction: &Transaction) -> bool {
        let mut mined = self.blocks.iter().flat_map(|block| &block.transactions);
        mined.any(|other| other.slot() == transaction.slot() && other.id != transaction.id)
    }

    pub fn canonical_transactions(&self) -> impl Iterator<Item = &Transaction> {
        self.head().line.iter().flat_map(|block| &self.blocks[usize::from(*block)].transactions)
    }

    pub fn as_served(&self, block: &Mined) -> Block {
        let parent = self.blocks[usize::from(block.line[block.line.len().saturating_sub(2)])].id.hash;
        Block { id: block.id, parent, transactions: block.transactions.iter().map(Transaction::hash).collect() }
    }
}
