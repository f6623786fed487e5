//! What the checks have to say of one answer.

use alloy::primitives::B256;

use super::{Flaw, Mismatch, Proof};
use crate::provider::ProviderId;

#[derive(Clone, Debug, Default)]
pub enum Finding {
    #[default]
    Sound,
    Flawed(Flaw),
    /// It fails a proof, which `is_binding` if honest answers pass it on this chain.
    Unproved {
        proof: Proof,
        mismatch: Mismatch,
        is_binding: bool,
    },
    Doubtful(Doubt),
}

/// A reason to ask one more provider.
#[derive(Clone, Debug)]
pub struct Doubt {
    pub grounds: Grounds,
    /// The provider whose word the doubt rests on. Its opinion would be no second one.
    pub source: Option<ProviderId>,
    /// What is held against the provider if the second opinion goes against it. Lacking data is no offence.
    pub charge: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grounds {
    /// Another node may have the data, or take the call.
    MayLack,
    /// It is empty, and a known block shows that there is something.
    OughtToHave,
    /// It has no receipts for this block, which has transactions.
    NoReceipts(u64, B256),
    /// It does not fit a known block. If that `is_settled`, providers agree on it and no reorg is as deep.
    Conflict { is_settled: bool },
}

impl Doubt {
    pub fn on(grounds: Grounds) -> Self {
        Self { grounds, source: None, charge: None }
    }
}

impl Finding {
    /// Whether the answer must not be served on one provider's word.
    pub fn is_damning(&self) -> bool {
        match self {
            Self::Sound => false,
            Self::Flawed(_) => true,
            Self::Unproved { is_binding, .. } => *is_binding,
            Self::Doubtful(doubt) => doubt.grounds == Grounds::Conflict { is_settled: true },
        }
    }

    /// Whether the answer is empty, and the block that it is about is known to have something.
    pub fn shows_a_lack(&self) -> bool {
        matches!(self, Self::Doubtful(Doubt { grounds: Grounds::OughtToHave, .. }))
    }

    /// What is held against a provider whose answer is overruled. `is_same_block` if the better one is of its block.
    pub fn charge(&self, is_same_block: bool) -> Option<Flaw> {
        match self {
            Self::Sound | Self::Unproved { mismatch: Mismatch::Foreign, .. } => None,
            Self::Flawed(flaw) => Some(flaw.clone()),
            Self::Unproved { proof, is_binding, .. } => {
                (*is_binding || is_same_block).then(|| format!("its answer fails the {proof} check"))
            }
            Self::Doubtful(doubt) => doubt.charge.clone(),
        }
    }

    /// For a read's route.
    pub fn label(&self) -> String {
        match self {
            Self::Sound => "sound".into(),
            Self::Flawed(_) => "inconsistent".into(),
            Self::Unproved { proof, .. } => format!("failed {proof}"),
            Self::Doubtful(_) => "doubted".into(),
        }
    }
}
