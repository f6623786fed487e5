//! Which blocks are final, for the transaction watcher and the cache alike (W7).
//!
//! A block is final when two usable providers say so and give it the same hash, or when the only usable one does.
//! Where agreement is asked for, its bar takes the place of both, and nothing that is down lowers it.
//! A chain that has ever shown the `finalized` tag never falls back to a depth: nodes lack the tag now and then, and
//! a depth that is safe on one chain is a few seconds on another.

mod providers;
#[cfg(test)]
mod tests;
mod witnesses;

use std::sync::Arc;

use alloy::primitives::B256;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::witnesses::are_enough;
pub use self::witnesses::{Agreement, Testimony, agreement};
use super::Bar;

/// Looks in a row at which every usable provider must lack the tag, before the chain is taken to have none.
const LOOKS_WITHOUT_TAG: u32 = 3;
/// Looks for which a provider still counts, if it went out of service while it had not got as far as the one that is left.
const LOOKS_FOR_A_DISSENTER: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Latest,
    Finalized,
    Number(u64),
}

/// A block as one provider has it.
#[derive(Clone, Debug)]
pub struct Block {
    pub number: u64,
    pub hash: B256,
    pub parent: B256,
    pub transactions: Vec<B256>,
}

/// A chain's providers, asked one by one: no failover and no cache.
pub trait Witnesses {
    /// The providers that serve reads and are in service, in the configured order.
    fn witnesses(&self) -> Vec<Arc<str>>;
    /// Those that answer but are behind the chain. They cannot vouch for a block, and can still contradict one.
    fn laggards(&self) -> Vec<Arc<str>>;
    async fn block_at(&self, provider: &str, position: Position) -> Testimony<Block>;
    /// The agreement that the chain asks for, with that of the client's key.
    fn bar(&self, _client: Option<&Arc<str>>) -> Option<Arc<Bar>> {
        None
    }
}

/// What makes a block final. A depth counts the block itself.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Depth(u64),
    /// The `finalized` tag, or this depth on a chain that has never had one.
    TagOrDepth(u64),
}

/// What is known of whether the chain has the `finalized` tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Tag {
    /// The store has not yet said whether an earlier run saw it.
    #[default]
    Unknown,
    Unseen {
        looks: u32,
    },
    Seen,
}

#[derive(Default)]
pub struct Finality {
    tag: watch::Sender<Tag>,
    /// The provider that last called less final than another did, and for how many more looks it is waited for.
    dissenter: Mutex<Option<(Arc<str>, u32)>>,
}

/// The highest block that each usable provider calls final.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claims {
    all: Vec<(Arc<str>, Testimony<u64>)>,
    pub bar: Option<Arc<Bar>>,
}

impl Finality {
    /// Takes in what the store remembers. Until then, no depth stands in for the tag.
    pub fn recall(&self, has_tag: bool) {
        self.tag.send_modify(|tag| match tag {
            _ if has_tag => *tag = Tag::Seen,
            Tag::Unknown => *tag = Tag::Unseen { looks: 0 },
            Tag::Unseen { .. } | Tag::Seen => {}
        });
    }

    pub fn has_tag(&self) -> bool {
        *self.tag.borrow() == Tag::Seen
    }

    /// Resolves once the chain is known to have the tag.
    pub async fn tag_seen(&self) {
        let _ = self.tag.subscribe().wait_for(|tag| *tag == Tag::Seen).await;
    }

    /// Whether a few more looks will end a wait, for the tag or for a dissenter, and so are worth their cost.
    pub fn is_undecided(&self) -> bool {
        let awaits_dissenter = matches!(*self.dissenter.lock(), Some((_, 1..LOOKS_FOR_A_DISSENTER)));
        awaits_dissenter || matches!(*self.tag.borrow(), Tag::Unseen { looks: 1..LOOKS_WITHOUT_TAG })
    }

    /// Asks every usable provider how far the chain is final.
    pub async fn claims(&self, chain: &impl Witnesses, rule: Rule) -> Claims {
        let mut claims = self.ask(chain, rule).await;
        self.wait_for_dissenter(&mut claims);
        claims
    }

    /// A dispute is not won by a moment's fault of the other side.
    fn wait_for_dissenter(&self, claims: &mut Claims) {
        let mut dissenter = self.dissenter.lock();
        if claims.heights().count() > 1 {
            let lowest = claims.heights().min().filter(|lowest| Some(*lowest) < claims.highest());
            let found = claims.all.iter().find(|(_, claim)| Some(*claim) == lowest.map(Testimony::Says));
            *dissenter = found.map(|(provider, _)| (provider.clone(), LOOKS_FOR_A_DISSENTER));
        } else if let ([(only, _)], Some((provider, looks @ 1..))) = (&claims.all[..], &mut *dissenter)
            && only != provider
        {
            *looks -= 1;
            claims.all.push((provider.clone(), Testimony::Silent));
        }
    }

    async fn ask(&self, chain: &impl Witnesses, rule: Rule) -> Claims {
        let depth = match rule {
            Rule::Depth(depth) => depth,
            Rule::TagOrDepth(depth) => {
                let tagged = heights(chain, Position::Finalized).await;
                if !self.has_no_tag(&tagged) {
                    return tagged;
                }
                depth
            }
        };
        let mut heads = heights(chain, Position::Latest).await;
        for (_, head) in &mut heads.all {
            *head = head.map(|head| head.saturating_sub(depth.saturating_sub(1)));
        }
        heads
    }

    /// Takes in one look at the tag.
    fn has_no_tag(&self, tagged: &Claims) -> bool {
        let shown = tagged.heights().next().is_some();
        let all_lack_it = !tagged.all.is_empty() && tagged.all.iter().all(|(_, claim)| *claim == Testimony::Lacks);
        let mut has_none = false;
        self.tag.send_modify(|tag| match tag {
            _ if shown => *tag = Tag::Seen,
            Tag::Unseen { looks } if all_lack_it => {
                *looks = looks.saturating_add(1);
                has_none = *looks >= LOOKS_WITHOUT_TAG;
            }
            Tag::Unknown | Tag::Unseen { .. } | Tag::Seen => {}
        });
        has_none
    }
}

async fn heights(chain: &impl Witnesses, position: Position) -> Claims {
    let mut asking = Vec::new();
    for provider in chain.witnesses() {
        asking.push(async move {
            let height = chain.block_at(&provider, position).await.map(|block| block.number);
            (provider, height)
        });
    }
    Claims { all: join_all(asking).await, bar: chain.bar(None) }
}

impl Claims {
    fn heights(&self) -> impl Iterator<Item = u64> {
        self.all.iter().filter_map(|(_, claim)| match claim {
            Testimony::Says(height) => Some(*height),
            Testimony::Lacks | Testimony::Silent => None,
        })
    }

    pub fn under(&self, bar: Option<Arc<Bar>>) -> Self {
        Self { all: self.all.clone(), bar }
    }

    /// Whether one provider's word must do.
    fn is_lone(&self) -> bool {
        self.all.len() == 1 && self.bar.is_none()
    }

    /// The providers that call this block final.
    fn vouching(&self, number: u64) -> Vec<Arc<str>> {
        let vouches = |claim: &Testimony<u64>| matches!(claim, Testimony::Says(height) if *height >= number);
        self.all.iter().filter(|(_, claim)| vouches(claim)).map(|(name, _)| name.clone()).collect()
    }

    /// The highest block that enough providers call final. Its hash is still to be agreed, by [`Self::final_block`].
    pub fn height(&self) -> Option<u64> {
        self.heights().filter(|height| self.is_lone() || are_enough(&self.vouching(*height), self.bar.as_deref())).max()
    }

    /// The highest block that any provider calls final.
    pub fn highest(&self) -> Option<u64> {
        self.heights().max()
    }

    /// What `read` finds in the block at `number`, if enough of the providers that call it final find the same.
    ///
    /// Honest nodes of some chains list a block's system transactions differently, so only what matters is compared.
    pub async fn final_block<T: PartialEq>(
        &self,
        chain: &impl Witnesses,
        number: u64,
        read: impl Fn(&Block) -> T,
    ) -> Option<(B256, T)> {
        let vouching = self.vouching(number);
        let read = &read;
        let ask = |provider| async move {
            chain
                .block_at(Arc::as_ref(provider), Position::Number(number))
                .await
                .map(|block| (block.hash, read(&block)))
        };
        match agreement(&vouching, self.bar.as_deref(), ask).await {
            Agreement::Agreed(found) => Some(found),
            Agreement::Unconfirmed { answer: Some(found), .. } if self.is_lone() => {
                // A provider on a longer fork makes the others look as if they lagged.
                for laggard in chain.laggards() {
                    let theirs = chain.block_at(&laggard, Position::Number(number)).await;
                    if matches!(theirs, Testimony::Says(block) if block.hash != found.0) {
                        return None;
                    }
                }
                Some(found)
            }
            Agreement::Unconfirmed { .. } | Agreement::Disputed => None,
        }
    }
}

#[cfg(test)]
impl Claims {
    /// `None` for a provider that gave no answer.
    pub fn of(heights: &[Option<u64>]) -> Self {
        let claim = |height: &Option<u64>| ("provider".into(), height.map_or(Testimony::Silent, Testimony::Says));
        Self { all: heights.iter().map(claim).collect(), bar: None }
    }
}

/// In words for an operator, such as "own-node: block 90, alchemy: no answer".
impl std::fmt::Display for Claims {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let describe = |(name, claim): &(Arc<str>, Testimony<u64>)| match claim {
            Testimony::Says(height) => format!("{name}: block {height}"),
            Testimony::Lacks => format!("{name}: none"),
            Testimony::Silent => format!("{name}: no answer"),
        };
        f.write_str(&self.all.iter().map(describe).collect::<Vec<_>>().join(", "))
    }
}
