//! The model chain: what is true, whatever providers say.

use alloy::primitives::{Address, B256, Bytes};

use crate::{
    store::transactions::{BlockId, Origin},
    tx::{admission::Signed, world::Block},
};

pub const SENDERS: usize = 2;
pub const DEEPEST_REORG: usize = 2;
/// A block with this many on top of it is never reorganised, even as a lagging provider sees it.
pub const FINAL_DEPTH: u64 = 3;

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
    pub nature: Nature,
    /// The gateway cannot decode it.
    pub opaque: bool,
    pub key: Option<B256>,
}

impl Transaction {
    pub fn hash(&self) -> B256 {
        B256::with_last_byte(self.id as u8)
    }

    pub fn from(&self) -> Address {
        Address::with_last_byte(self.sender as u8)
    }

    pub fn signed(&self) -> Signed {
        let origin = Origin { from: self.from(), nonce: self.nonce, max_fee: self.fee, tip: self.fee };
        Signed { hash: self.hash(), origin: (!self.opaque).then_some(origin), raw: Bytes::from([self.id as u8]) }
    }

    pub fn slot(&self) -> (usize, u64) {
        (self.sender, self.nonce)
    }

    pub fn is_minable(&self) -> bool {
        matches!(self.nature, Nature::Sound | Nature::Reverts)
    }
}

/// The inverse of [`Transaction::hash`], and of a block's hash.
pub fn index(hash: B256) -> usize {
    usize::from(u16::from_be_bytes([hash[30], hash[31]]))
}

pub struct Mined {
    pub id: BlockId,
    /// Every block from genesis to this one.
    pub line: Vec<usize>,
    pub transactions: Vec<Transaction>,
    /// Each sender's count after this block.
    pub counts: [u64; SENDERS],
}

/// Every block that there has been, on any fork.
pub struct Chain {
    pub blocks: Vec<Mined>,
    pub tip: usize,
}

impl Chain {
    pub fn new() -> Self {
        let id = BlockId { number: 0, hash: B256::ZERO };
        let genesis = Mined { id, line: vec![0], transactions: Vec::new(), counts: [0; SENDERS] };
        let mut chain = Self { blocks: vec![genesis], tip: 0 };
        (0..FINAL_DEPTH).for_each(|_| chain.mine(Vec::new()));
        chain
    }

    pub fn head(&self) -> &Mined {
        &self.blocks[self.tip]
    }

    /// Adds a block with every candidate that can run, the best payer of each nonce.
    pub fn mine(&mut self, mut candidates: Vec<Transaction>) {
        let (mut counts, own) = (self.head().counts, self.blocks.len());
        candidates.sort_by_key(|candidate| (candidate.nonce, u128::MAX - candidate.fee));
        candidates.retain(|candidate| {
            let runs = candidate.is_minable() && candidate.nonce == counts[candidate.sender];
            counts[candidate.sender] += u64::from(runs);
            runs
        });
        let id = BlockId { number: self.head().id.number + 1, hash: B256::left_padding_from(&own.to_be_bytes()) };
        let line = [&self.head().line[..], &[own]].concat();
        self.blocks.push(Mined { id, line, transactions: candidates, counts });
        self.tip = own;
    }

    pub fn rewind(&mut self, depth: usize) {
        let line = &self.head().line;
        self.tip = line[line.len() - 1 - depth];
    }

    /// The block at a height, on the fork that ends at `tip`.
    pub fn at(&self, tip: usize, number: u64) -> Option<&Mined> {
        self.blocks[tip].line.get(number as usize).map(|block| &self.blocks[*block])
    }

    /// What used a sender's nonce on the fork that ends at `tip`, and where.
    pub fn spender(&self, tip: usize, (sender, nonce): (usize, u64)) -> Option<(Transaction, BlockId)> {
        let line = &self.blocks[tip].line;
        let first = line.partition_point(|block| self.blocks[*block].counts[sender] <= nonce);
        let block = &self.blocks[*line.get(first)?];
        Some((*block.transactions.iter().find(|other| other.slot() == (sender, nonce))?, block.id))
    }

    pub fn block_of(&self, tip: usize, transaction: &Transaction) -> Option<BlockId> {
        self.spender(tip, transaction.slot())
            .filter(|(spender, _)| spender.id == transaction.id)
            .map(|(_, block)| block)
    }

    pub fn as_served(&self, block: &Mined) -> Block {
        let parent = self.blocks[block.line[block.line.len().saturating_sub(2)]].id.hash;
        Block { id: block.id, parent, transactions: block.transactions.iter().map(Transaction::hash).collect() }
    }
}
