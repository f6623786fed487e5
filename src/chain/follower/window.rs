//! The newest canonical blocks. Each is the parent of the next, whatever providers answer. Heights may be skipped.

use std::{collections::VecDeque, sync::Arc};

use super::{Block, Event};

#[derive(Default)]
pub(super) struct Window(VecDeque<Arc<Block>>);

/// How a block relates to the window.
#[derive(Debug, PartialEq)]
pub(super) enum Fit {
    /// It is on the window's line already.
    Known,
    /// Its parent is on the line.
    Attaches,
    /// Its ancestors have to tell.
    Detached,
    /// Its line parts from ours, if at all, before the window starts.
    Beneath,
}

impl Window {
    pub fn head(&self) -> Option<&Arc<Block>> {
        self.0.back()
    }

    pub fn oldest(&self) -> Option<&Arc<Block>> {
        self.0.front()
    }

    pub fn block(&self, number: u64) -> Option<&Arc<Block>> {
        self.0.get(self.0.binary_search_by_key(&number, |block| block.number).ok()?)
    }

    pub fn since(&self, number: u64) -> Vec<Arc<Block>> {
        let start = self.0.partition_point(|block| block.number < number);
        self.0.range(start..).cloned().collect()
    }

    pub fn fit(&self, block: &Block) -> Fit {
        let Some(oldest) = self.oldest() else { return Fit::Attaches };
        let rival = self.block(block.number);
        if rival.is_some_and(|rival| rival.hash == block.hash) || is_parent(block, oldest) {
            Fit::Known
        } else if oldest.parent == block.parent || self.parent_of(block).is_some() {
            Fit::Attaches
        } else if block.number <= oldest.number {
            Fit::Beneath
        } else {
            Fit::Detached
        }
    }

    /// Makes a block that [`Fit::Attaches`] the head, and returns what that changed.
    pub fn attach(&mut self, block: Arc<Block>, capacity: usize) -> Vec<Event> {
        let start = self.parent_of(&block).map_or(0, |place| place + 1);
        let mut events: Vec<_> = self.0.drain(start..).rev().map(Event::Removed).collect();
        self.0.push_back(Arc::clone(&block));
        self.0.drain(..self.0.len().saturating_sub(capacity));
        events.push(Event::Added(block));
        events
    }

    fn parent_of(&self, child: &Block) -> Option<usize> {
        self.0.iter().rposition(|block| is_parent(block, child))
    }

    /// Adds the oldest block's parent. Any other block is refused.
    pub fn prepend(&mut self, block: Arc<Block>) -> bool {
        let fits = self.oldest().is_some_and(|oldest| is_parent(&block, oldest));
        if fits {
            self.0.push_front(block);
        }
        fits
    }
}

pub(super) fn is_parent(parent: &Block, child: &Block) -> bool {
    parent.hash == child.parent && parent.number < child.number
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Blocks 10a to 13a.
    fn window() -> Window {
        Window(Block::line(10, 'a', "aaaa").into())
    }

    fn block(number: u64, parent: char, letter: &str) -> Arc<Block> {
        Block::line(number, parent, letter).remove(0)
    }

    fn story(events: &[Event]) -> String {
        let told = events.iter().map(|event| match event {
            Event::Added(block) => format!("+{}", block.header.parse::<String>().unwrap()),
            Event::Removed(block) => format!("-{}", block.header.parse::<String>().unwrap()),
        });
        told.collect()
    }

    #[test]
    fn a_block_is_placed_by_its_hashes() {
        for (number, parent, letter, fit) in [
            (13, 'a', "a", Fit::Known),
            (9, 'a', "a", Fit::Known),
            (14, 'a', "a", Fit::Attaches),
            (13, 'a', "b", Fit::Attaches),
            (10, 'a', "b", Fit::Attaches),
            (14, 'b', "b", Fit::Detached),
            (15, 'a', "a", Fit::Detached),
            (10, 'b', "b", Fit::Beneath),
            (0, 'a', "a", Fit::Beneath),
        ] {
            assert_eq!(window().fit(&block(number, parent, letter)), fit, "{number}{letter} on {parent}");
        }
    }

    #[test]
    fn a_reorg_removes_the_newest_block_first() {
        assert_eq!(story(&window().attach(block(13, 'a', "b"), 9)), "-13a+13b");
        assert_eq!(story(&window().attach(block(11, 'a', "b"), 9)), "-13a-12a-11a+11b");
    }

    #[test]
    fn a_block_may_skip_heights_and_so_remove_blocks_below_its_own() {
        for (line, expected) in [("aaaa..b", "+16b"), ("aa..b", "-13a-12a+14b")] {
            let skipping = Block::line(10, 'a', line).pop().unwrap();
            assert_eq!(window().fit(&skipping), Fit::Attaches);
            assert_eq!(story(&window().attach(skipping, 9)), expected);
        }
    }

    #[test]
    fn old_blocks_leave_without_an_event() {
        let mut window = window();
        assert_eq!(story(&window.attach(block(14, 'a', "a"), 2)), "+14a");
        assert_eq!(window.since(0).iter().map(|block| block.number).collect::<Vec<_>>(), [13, 14]);
    }

    #[test]
    fn only_the_true_parent_extends_it_backwards() {
        let mut window = window();
        assert!(!window.prepend(block(9, 'a', "b")));
        assert!(!window.prepend(block(8, 'a', "a")));
        assert!(window.prepend(block(9, 'a', "a")));
        assert_eq!(window.block(9).unwrap().hash, window.block(10).unwrap().parent);
    }
}
