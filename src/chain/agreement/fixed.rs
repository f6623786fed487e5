//! A call with its tags replaced by blocks that providers agree on, so that honest answers to it are alike.

use std::sync::Arc;

use super::{
    Bar,
    head::{AgreedBlock, LostVote},
};
use crate::{
    chain::{Chain, Read},
    jsonrpc::{Anchor, Bound, Call, Object},
    spending::Payer,
};

pub struct Fixed {
    pub call: Call,
    pub anchor: Anchor,
    /// The gateway named the block by its hash, which not every node takes.
    pub is_by_hash: bool,
    /// The block that stands for `latest`.
    pub head: Option<u64>,
}

impl Fixed {
    pub fn as_written(read: Read) -> Self {
        Self { call: read.call.clone(), anchor: read.anchor, is_by_hash: false, head: None }
    }

    pub fn to(block: &AgreedBlock, read: Read, may_use_hash: bool) -> Self {
        let number = block.link.number.0;
        let is_by_hash = may_use_hash && read.call.method.reads_state();
        let head = (read.anchor == Anchor::Latest).then_some(number);
        match read.call.fixed_to(number, is_by_hash.then_some(block.link.hash)) {
            Some(call) => Self { call, anchor: Anchor::Number(number), is_by_hash, head },
            None => Self::as_written(read),
        }
    }
}

impl Chain {
    /// `head` is the agreed one, if the call is about `latest`.
    pub(super) async fn fix(
        self: &Arc<Self>,
        read: Read<'_>,
        bar: &Bar,
        head: Option<&AgreedBlock>,
        may_use_hash: bool,
        payer: &Payer,
    ) -> Result<Fixed, LostVote> {
        match (read.anchor, head) {
            (Anchor::Latest, Some(head)) => Ok(Fixed::to(head, read, may_use_hash)),
            (Anchor::Settled, _) => {
                let tag = if read.call.names_tag("safe") { "safe" } else { "finalized" };
                Ok(Fixed::to(&self.agree_on_tag(bar, tag, payer).await?, read, may_use_hash))
            }
            (Anchor::Range(range), _) if range.from.number().is_none() || range.to.number().is_none() => {
                let Some(mut filter) = read.call.param::<Object>(0) else {
                    return Ok(Fixed::as_written(read));
                };
                for (name, bound) in [("fromBlock", range.from), ("toBlock", range.to)] {
                    let number = match (bound, head) {
                        (Bound::Latest, Some(head)) => head.link.number,
                        (Bound::Safe, _) => self.agree_on_tag(bar, "safe", payer).await?.link.number,
                        (Bound::Finalized, _) => self.agree_on_tag(bar, "finalized", payer).await?.link.number,
                        _ => continue,
                    };
                    filter.set(name, number);
                }
                let call = Call::new(read.call.name(), [filter]);
                Ok(Fixed { anchor: call.anchor(), call, is_by_hash: false, head: head.map(|head| head.link.number.0) })
            }
            _ => Ok(Fixed::as_written(read)),
        }
    }
}

pub fn is_about_latest(anchor: Anchor) -> bool {
    anchor == Anchor::Latest
        || matches!(anchor, Anchor::Range(range) if range.from == Bound::Latest || range.to == Bound::Latest)
}
