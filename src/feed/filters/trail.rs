//! Where a filter stands on the chain. Its trail of hashes shows a reorg to any process, at any later time.
//!
//! A trail has a hash for every height. At one that the chain skipped, it is that of the block before.

use std::sync::Arc;

use alloy::primitives::B256;

use crate::{
    chain::follower::{Block, REORG_DEPTH},
    store::filters::Trail,
};

/// A trail that ends with `blocks`, of which there is at least one.
pub fn ending_with(blocks: &[Arc<Block>]) -> Option<Trail> {
    let (start, hash) = known_hashes(blocks).next()?;
    Some(extended(&Trail { start, hashes: vec![hash] }, start, blocks))
}

/// The height of its newest block.
pub fn tip(trail: &Trail) -> u64 {
    (trail.start + trail.hashes.len() as u64).saturating_sub(1)
}

/// The highest block that the trail shares with `blocks`, a stretch of the canonical chain.
pub fn fork(trail: &Trail, blocks: &[Arc<Block>]) -> Option<u64> {
    let on_trail = |number: u64| trail.hashes.get(usize::try_from(number.checked_sub(trail.start)?).ok()?);
    known_hashes(blocks).rfind(|(number, hash)| on_trail(*number) == Some(hash)).map(|(number, _)| number)
}

/// The trail up to `fork`, then the `blocks` above it.
pub fn extended(trail: &Trail, fork: u64, blocks: &[Arc<Block>]) -> Trail {
    let kept = (trail.start..=fork).zip(&trail.hashes).map(|(_, hash)| *hash);
    let mut hashes: Vec<_> = kept.collect();
    for block in blocks.iter().filter(|block| block.number > fork) {
        hashes.resize((block.number - trail.start) as usize, block.parent);
        hashes.push(block.hash);
    }
    let excess = hashes.len().saturating_sub(REORG_DEPTH as usize + 1);
    hashes.drain(..excess);
    Trail { start: trail.start + excess as u64, hashes }
}

/// Each block also tells the hash at the heights between it and its parent. For the first, only one of those is known.
fn known_hashes(blocks: &[Arc<Block>]) -> impl DoubleEndedIterator<Item = (u64, B256)> {
    blocks.iter().enumerate().flat_map(|(index, block)| {
        let from = index.checked_sub(1).map_or(block.number.saturating_sub(1), |before| blocks[before].number + 1);
        (from..block.number).map(|number| (number, block.parent)).chain([(block.number, block.hash)])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Blocks 9a to 13a.
    fn trail() -> Trail {
        ending_with(&Block::line(10, 'a', "aaaa")).unwrap()
    }

    #[test]
    fn the_fork_is_the_highest_shared_block() {
        assert_eq!((trail().start, tip(&trail())), (9, 13));
        for (first, parent, letters, expected) in [
            (13, 'a', "a", Some(13)),
            (14, 'a', "aa", Some(13)),
            (10, 'a', "aa", Some(11)),
            (10, 'a', "aaab", Some(12)),
            (10, 'a', "bbbbbb", Some(9)),
            (10, 'b', "bbbbbb", None),
            (15, 'a', "a", None),
        ] {
            assert_eq!(fork(&trail(), &Block::line(first, parent, letters)), expected, "{first} {letters}");
        }
    }

    #[test]
    fn a_new_fork_replaces_the_trails_end() {
        let chain = Block::line(10, 'a', "aabbb");
        assert_eq!(Some(extended(&trail(), 11, &chain)), ending_with(&chain));
    }

    #[test]
    fn a_skipped_height_is_passed_over_and_can_be_filled_by_a_reorg() {
        let chain = Block::line(10, 'a', "aaaa..a");
        let over_the_gap = extended(&trail(), 13, &chain[4..]);
        assert_eq!((tip(&over_the_gap), fork(&over_the_gap, &chain)), (16, Some(16)));
        assert_eq!(Some(&over_the_gap), ending_with(&chain).as_ref());
        assert_eq!(fork(&over_the_gap, &Block::line(10, 'a', "aaaa.b")), Some(14));
    }

    #[test]
    fn a_trail_is_just_long_enough_for_the_deepest_reorg() {
        let chain = Block::line(0, 'a', &"a".repeat(500));
        let trail = ending_with(&chain).unwrap();
        assert_eq!((trail.start, tip(&trail)), (499 - REORG_DEPTH, 499));
        assert_eq!(fork(&trail, &chain), Some(499));
    }
}
