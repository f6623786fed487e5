//! What a provider is known to lack. What was learned from a reply is forgotten after a while: plans and nodes change.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use super::{Attempt, Limit, Verdict};
use crate::jsonrpc::{Anchor, Bound, Call, Weight};

const MEMORY: Duration = Duration::from_secs(600);

/// Callers choose method names, so only this many are remembered.
const MOST_METHODS: usize = 128;

#[derive(Clone, Copy, Debug)]
struct Learned<T>(Option<(T, Instant)>);

impl<T> Default for Learned<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Copy> Learned<T> {
    fn get(&self, now: Instant) -> Option<T> {
        self.0.filter(|(_, until)| now < *until).map(|(value, _)| value)
    }

    fn set(&mut self, value: T, now: Instant) {
        self.0 = Some((value, now + MEMORY));
    }
}

#[derive(Debug, Default)]
pub struct Abilities {
    unsupported: HashMap<Box<str>, Instant>,
    /// The highest block known to be gone, by what is asked of it.
    pruned: BTreeMap<&'static str, Learned<u64>>,
    log_range: Learned<u64>,
    batch: Learned<usize>,
}

impl Abilities {
    pub fn lacks(&self, call: &Call, anchor: Anchor, now: Instant) -> Option<Verdict> {
        if !self.unsupported.is_empty() && self.unsupported.get(call.name()).is_some_and(|until| now < *until) {
            return Some(Verdict::Unsupported);
        }
        let pruned = self.pruned.get(history_of(call))?.get(now)?;
        (oldest_block(anchor)? <= pruned).then_some(Verdict::Pruned)
    }

    pub fn log_range(&self, now: Instant) -> Option<u64> {
        self.log_range.get(now)
    }

    pub fn batch(&self, now: Instant) -> Option<usize> {
        self.batch.get(now)
    }

    /// Learns from the verdict on `call`, which was one of `calls` in its request.
    pub fn learn(&mut self, call: &Call, calls: usize, attempt: &Attempt, now: Instant) {
        // A node that has a method can still refuse one of its options, in much the same words.
        let about_the_method = || {
            let cause = attempt.cause.as_deref().unwrap_or_default();
            cause.contains(call.name()) || cause.to_lowercase().contains("method")
        };
        match attempt.verdict {
            Verdict::Unsupported if call.method.weight() == Weight::Heavy && about_the_method() => {
                self.unsupported.retain(|_, until| now < *until);
                if self.unsupported.len() < MOST_METHODS || call.method.is_listed() {
                    self.unsupported.insert(call.name().into(), now + MEMORY);
                }
            }
            Verdict::Pruned => {
                let pruned = self.pruned.entry(history_of(call)).or_default();
                if let Some(block) = oldest_block(call.anchor()).filter(|block| Some(*block) > pruned.get(now)) {
                    pruned.set(block, now);
                }
            }
            Verdict::TooLarge(Limit { calls: Some(stated), .. }) if calls > 1 && !call.method.is_scripted() => {
                let limit = if (1..calls).contains(&stated) { stated } else { calls / 2 };
                self.batch.set(limit.min(self.batch(now).unwrap_or(limit)), now);
            }
            Verdict::TooLarge(Limit { blocks: Some(blocks), .. }) if call.name() == "eth_getLogs" => {
                self.log_range.set(blocks, now)
            }
            _ => {}
        }
    }
}

/// Nodes drop state long before blocks, and each kind of trace or proof has a window of its own.
fn history_of(call: &Call) -> &'static str {
    match call.method.reads_state() {
        _ if call.method.weight() == Weight::Heavy || call.method.is_scripted() => call.method.label(),
        true => "state",
        false => "blocks",
    }
}

pub fn oldest_block(anchor: Anchor) -> Option<u64> {
    match anchor {
        Anchor::Number(block) => Some(block),
        Anchor::Range(range) => Bound::number(range.from),
        _ => None,
    }
}
