//! What earlier answers have taught: which proofs hold on this chain, which blocks it has, and which empty answers
//! have been borne out. From that and an inspection comes the finding on an answer.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use alloy::primitives::B256;
use serde::Serialize;
use tokio::time::Instant;

use super::{BlockFacts, Doubt, Finding, Grounds, Inspection, Mismatch, Proof, Shape, doubts, is_empty, shape};
use crate::{
    jsonrpc::{Anchor, Call, Criteria, Json, Quantity},
    provider::ProviderId,
};

/// Blocks that are remembered, and transactions in them.
const MOST_BLOCKS: (usize, usize) = (512, 100_000);

/// Empty answers that are remembered as borne out, for one to two of these periods.
const MOST_EMPTIES: usize = 50_000;

/// After this long, a proof that is off is tried again, and what was learned of a provider's history is forgotten.
const MEMORY: Duration = Duration::from_secs(600);

/// Every node keeps this many blocks whole, and no reorg is as deep.
pub const RECENT: u64 = 64;

/// Nodes can be on different forks for a moment. One that stays on another for this long is wrong.
const FORKS_RESOLVE: Duration = Duration::from_secs(30);

/// Whether a proof counts on a chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// No answer has passed it yet, or been found to fail it honestly.
    #[default]
    Untried,
    On,
    Off,
}

/// Who said a thing, if only one provider has, and since when another has said otherwise.
#[derive(Clone, Copy, Debug)]
struct Word {
    only_source: Option<ProviderId>,
    disputed_since: Option<Instant>,
}

impl Word {
    fn hear(&mut self, provider: Option<ProviderId>) {
        self.only_source.take_if(|source| Some(*source) != provider);
    }
}

#[derive(Debug)]
struct KnownBlock {
    facts: Arc<BlockFacts>,
    transactions: HashSet<B256>,
    word: Word,
}

#[derive(Debug, Default)]
pub struct Memory {
    /// Each proof's standing, and when it is next tried if it is off.
    proofs: [(Standing, Option<Instant>); Proof::ALL.len()],
    blocks: foldhash::HashMap<B256, KnownBlock>,
    /// Oldest first, and the transactions in them all.
    arrivals: VecDeque<B256>,
    transactions: usize,
    canonical: BTreeMap<u64, (B256, Word)>,
    /// This period's and the last one's, by a hash that no caller can steer.
    empties: [HashSet<u64>; 2],
    hasher: RandomState,
    /// By provider and method, the oldest block for which it has given something in this period.
    reach: HashMap<(Option<ProviderId>, usize), u64>,
    period_ends: Option<Instant>,
}

impl Memory {
    pub fn standing(&self, proof: Proof) -> Standing {
        self.proofs[proof as usize].0
    }

    pub fn wants(&self, proof: Proof, now: Instant) -> bool {
        self.proofs[proof as usize].1.is_none_or(|again| now >= again)
    }

    /// Turns a proof off until it is next tried. Returns whether it was not off already.
    fn turn_off(&mut self, proof: Proof, now: Instant) -> bool {
        std::mem::replace(&mut self.proofs[proof as usize], (Standing::Off, Some(now + MEMORY))).0 != Standing::Off
    }

    pub fn block(&self, hash: B256) -> Option<Arc<BlockFacts>> {
        self.blocks.get(&hash).map(|known| known.facts.clone())
    }

    pub fn has_block_with(&self, transaction: B256) -> bool {
        self.blocks.values().any(|known| known.transactions.contains(&transaction))
    }

    pub fn proven_ancestor(&self, top: B256, height: u64) -> Option<B256> {
        let proven =
            |hash| self.blocks.get(&hash).map(|known| &known.facts).filter(|block| block.proven_parent.is_some());
        let mut line = std::iter::successors(proven(top), |block| proven(block.proven_parent?));
        line.find(|block| block.number <= height).filter(|block| block.number == height).map(|block| block.hash)
    }

    /// `head` is the chain's. With `is_strict`, a header that hashes right makes its roots binding from the start.
    pub fn weigh(
        &mut self,
        answer: &Answer,
        inspection: &Inspection,
        head: u64,
        is_strict: bool,
        now: Instant,
    ) -> Finding {
        self.age(now);
        let mut unproved = None;
        for &(proof, mismatch) in &inspection.proofs {
            match (mismatch, self.standing(proof)) {
                (None, _) => self.proofs[proof as usize] = (Standing::On, None),
                (Some(_), Standing::Off) => _ = self.turn_off(proof, now),
                (Some(mismatch), standing) => {
                    let counts =
                        standing == Standing::On || (is_strict && self.standing(Proof::BlockHash) == Standing::On);
                    // Honest chains put their own transactions out of order only now and then, with no other sign.
                    let is_binding = counts && mismatch != Mismatch::Foreign && proof != Proof::Order;
                    if is_binding || unproved.is_none() {
                        unproved = Some(Finding::Unproved { proof, mismatch, is_binding });
                    }
                }
            }
        }
        let doubt = self.conflict(answer, inspection, head, now).or_else(|| self.doubt_of_emptiness(answer, head));
        let doubt = doubt.map_or(Finding::Sound, Finding::Doubtful);
        unproved.filter(|unproved| unproved.is_damning() || !doubt.is_damning()).unwrap_or(doubt)
    }

    /// Takes in an answer that is being served, or a poll's that is sound. `is_borne_out` if a second provider had nothing
    /// better.
    pub fn accept(&mut self, answer: &Answer, inspection: &Inspection, is_borne_out: bool) {
        // Honest answers would be held to the roots in a header that may be forged.
        if inspection.failed().any(|proof| proof == Proof::BlockHash && self.standing(proof) != Standing::Off) {
            return;
        }
        let word = Word { only_source: answer.provider, disputed_since: None };
        if self.other_fork(answer, inspection).is_some() {
            // A reorg, of a depth that is not known.
            self.canonical.clear();
        }
        if let Some(block) = &inspection.block {
            self.remember(block, word);
            // A block that is asked for by its hash may be of a lost fork.
            if answer.anchor != Anchor::Hash {
                self.canonical.entry(block.number).or_insert((block.hash, word)).1.hear(answer.provider);
                if self.canonical.len() > MOST_BLOCKS.0 {
                    self.canonical.pop_first();
                }
            }
        }
        if !is_empty(answer.result) {
            if let Some(oldest) = inspection.places.first().map(|(number, _)| *number).or(answer.oldest_block()) {
                let reach = self.reach.entry((answer.provider, answer.call.method.row())).or_insert(oldest);
                *reach = oldest.min(*reach);
            }
        } else if is_borne_out {
            self.bear_out(self.key(answer));
        }
    }

    /// The proofs that this answer fails do not hold on the chain. Returns those for which that is news.
    pub fn excuse(&mut self, inspection: &Inspection, now: Instant) -> Vec<Proof> {
        let mut turned_off = Vec::new();
        for proof in inspection.failed() {
            let was_in_use = self.turn_off(proof, now);
            if was_in_use {
                turned_off.push(proof);
            }
        }
        turned_off
    }

    /// A transaction was just sent, so it is no wonder if it has no receipt.
    pub fn expect_unmined(&mut self, transaction: B256) {
        self.bear_out(self.hasher.hash_one(transaction));
    }

    fn conflict(&mut self, answer: &Answer, inspection: &Inspection, head: u64, now: Instant) -> Option<Doubt> {
        if let Some(known) = inspection.contradicts.and_then(|hash| self.blocks.get(&hash)) {
            let charge = format!("its answer does not fit the transactions of block {}", known.facts.number);
            let grounds = Grounds::Conflict { is_settled: false };
            return Some(Doubt { grounds, source: known.word.only_source, charge: Some(charge) });
        }
        let number = self.other_fork(answer, inspection)?;
        let (_, word) = self.canonical.get_mut(&number)?;
        let is_deep = number < head.saturating_sub(RECENT);
        let has_lasted = now >= *word.disputed_since.get_or_insert(now) + FORKS_RESOLVE;
        Some(Doubt {
            grounds: Grounds::Conflict { is_settled: is_deep && word.only_source.is_none() },
            source: word.only_source,
            charge: (is_deep || has_lasted)
                .then(|| format!("its block {number} is of another fork than other providers'")),
        })
    }

    /// The height at which the answer has another block than the known one.
    fn other_fork(&self, answer: &Answer, inspection: &Inspection) -> Option<u64> {
        // A caller may ask for a block of a lost fork, by its hash.
        if answer.anchor == Anchor::Hash && !matches!(shape(answer.call), Some(Shape::Transaction | Shape::Receipt)) {
            return None;
        }
        let lowest = *self.canonical.first_key_value()?.0;
        let mut recent = inspection.places.iter().rev().take_while(|(number, _)| *number >= lowest);
        let differs =
            |(number, hash): &&(u64, B256)| self.canonical.get(number).is_some_and(|(known, _)| known != hash);
        recent.find(differs).map(|(number, _)| *number)
    }

    fn doubt_of_emptiness(&self, answer: &Answer, head: u64) -> Option<Doubt> {
        if !is_empty(answer.result) {
            return None;
        }
        let is_borne_out = || self.empties.iter().any(|empties| empties.contains(&self.key(answer)));
        match self.known_to_have_something(answer, head) {
            Some(&BlockFacts { number, hash, .. })
                if shape(answer.call) == Some(Shape::Receipts) && !answer.result.is_null() =>
            {
                // By now `latest` may be a later block.
                if answer.anchor == Anchor::Latest {
                    return Some(Doubt::on(Grounds::OughtToHave));
                }
                let charge = format!("it gives no receipts for block {number}, which has transactions");
                return Some(Doubt { charge: Some(charge), ..Doubt::on(Grounds::NoReceipts(number, hash)) });
            }
            // A bloom can err.
            Some(_) if shape(answer.call) == Some(Shape::Logs) && is_borne_out() => return None,
            // A receipt can trail its block, which is no offence.
            Some(_) => return Some(Doubt::on(Grounds::OughtToHave)),
            None => {}
        }
        let reach = self.reach.get(&(answer.provider, answer.call.method.row())).copied().unwrap_or(u64::MAX);
        let may_be_gone = match (answer.anchor, answer.oldest_block()) {
            (Anchor::Hash, _) => answer.call.hash().is_some_and(|hash| !self.blocks.contains_key(&hash)),
            (_, Some(oldest)) => {
                oldest < head.saturating_sub(RECENT) && oldest < reach && !self.is_known_to_be_empty(oldest, answer)
            }
            _ => false,
        };
        (may_be_gone && !is_borne_out()).then(|| Doubt::on(Grounds::MayLack))
    }

    /// A known block which shows that the answer should not be empty, if there is one.
    fn known_to_have_something(&self, answer: &Answer, head: u64) -> Option<&BlockFacts> {
        let canonical = |from, to| self.canonical.range(from..=to).filter_map(|(_, (hash, _))| self.blocks.get(hash));
        let (from, to) = match answer.anchor {
            Anchor::Number(number) => (number, number),
            Anchor::Latest => (head, head),
            Anchor::Range(range) => (range.from.number()?, range.to.number().unwrap_or(u64::MAX)),
            _ => (u64::MAX, u64::MAX),
        };
        let by_hash = answer.call.hash().and_then(|hash| self.blocks.get(&hash));
        let mut named = by_hash.into_iter().chain(canonical(from.min(to), to));
        let found = match shape(answer.call)? {
            Shape::Block | Shape::Header => by_hash.filter(|known| {
                self.canonical.get(&known.facts.number).is_some_and(|(hash, _)| *hash == known.facts.hash)
            }),
            Shape::TransactionAtIndex => {
                let index = answer.call.param::<Quantity>(1)?.0;
                named.find(|known| index < known.transactions.len() as u64)
            }
            Shape::Transaction | Shape::Receipt => {
                let hash = answer.call.hash()?;
                canonical(0, u64::MAX).rfind(|known| known.transactions.contains(&hash))
            }
            Shape::Receipts => named.find(|known| !known.transactions.is_empty()),
            Shape::Logs => {
                let criteria = Criteria::of_query(answer.call)?;
                named
                    .take(RECENT as usize)
                    .find(|known| known.facts.bloom.is_some_and(|bloom| doubts::promises_a_log(&bloom, &criteria)))
            }
        };
        found.map(|known| &*known.facts)
    }

    fn is_known_to_be_empty(&self, number: u64, answer: &Answer) -> bool {
        shape(answer.call) == Some(Shape::Receipts) && self.canonical.contains_key(&number)
    }

    /// A transaction and its receipt are looked for once between them.
    fn key(&self, answer: &Answer) -> u64 {
        match answer.call.hash() {
            Some(hash) if answer.result.is_null() => self.hasher.hash_one(hash),
            _ => self.hasher.hash_one(answer.call),
        }
    }

    fn bear_out(&mut self, key: u64) {
        if self.empties[0].len() >= MOST_EMPTIES {
            self.empties[1] = std::mem::take(&mut self.empties[0]);
        }
        self.empties[0].insert(key);
    }

    fn age(&mut self, now: Instant) {
        if now >= *self.period_ends.get_or_insert(now + MEMORY) {
            self.period_ends = Some(now + MEMORY);
            self.empties[1] = std::mem::take(&mut self.empties[0]);
            self.reach.clear();
            // Nothing else would end a dispute that no second provider is there to settle.
            self.canonical.retain(|_, (_, word)| word.disputed_since.is_none_or(|since| now < since + MEMORY));
        }
    }

    fn remember(&mut self, block: &Arc<BlockFacts>, word: Word) {
        match self.blocks.get_mut(&block.hash) {
            Some(known) if known.facts.transactions == block.transactions => {
                return known.word.hear(word.only_source);
            }
            Some(known) => self.transactions -= known.facts.transactions.len(),
            None => self.arrivals.push_back(block.hash),
        }
        self.transactions += block.transactions.len();
        let transactions = block.transactions.iter().copied().collect();
        self.blocks.insert(block.hash, KnownBlock { facts: block.clone(), transactions, word });
        while self.arrivals.len() > MOST_BLOCKS.0 || self.transactions > MOST_BLOCKS.1 {
            let oldest = self.arrivals.pop_front().and_then(|hash| self.blocks.remove(&hash));
            self.transactions -= oldest.map_or(0, |known| known.facts.transactions.len());
        }
    }
}

/// A provider's result for a call.
pub struct Answer<'a> {
    /// `None` if several agree on it.
    pub provider: Option<ProviderId>,
    pub call: &'a Call,
    pub anchor: Anchor,
    pub result: &'a Json,
}

impl Answer<'_> {
    fn oldest_block(&self) -> Option<u64> {
        match self.anchor {
            Anchor::Number(number) => Some(number),
            Anchor::Range(range) => range.from.number(),
            _ => None,
        }
    }
}
