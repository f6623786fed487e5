//! What is kept about a transaction. These are plain data: only `tx::lifecycle` changes them.

use std::{borrow::Cow, fmt, sync::Arc};

use alloy::primitives::{Address, B256};
use serde::{Deserialize, Serialize};

use super::{Details, Diagnosis, Fees, Origin, Rung};

/// Milliseconds since the Unix epoch. Records outlive the process, so they cannot hold an `Instant`.
pub type Millis = u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Submitting,
    Pending,
    Included,
    Confirmed,
    Replaced,
    Rejected,
    DeadLetter,
    Discarded,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Submitting => "submitting",
            Self::Pending => "pending",
            Self::Included => "included",
            Self::Confirmed => "confirmed",
            Self::Replaced => "replaced",
            Self::Rejected => "rejected",
            Self::DeadLetter => "dead_letter",
            Self::Discarded => "discarded",
        }
    }

    pub fn is_live(self) -> bool {
        matches!(self, Self::Submitting | Self::Pending | Self::Included)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Confirmed | Self::Replaced | Self::Rejected)
    }

    /// Still watched, but no longer sent.
    pub fn is_given_up(self) -> bool {
        matches!(self, Self::DeadLetter | Self::Discarded)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What a transaction does, whatever its nonce and fees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payment {
    /// Of its recipient, value and input.
    pub digest: B256,
    /// It has no input, and has no value or goes to its own sender. That is how wallets cancel.
    pub moves_nothing: bool,
}

/// What the transaction that took a record's nonce means for that record's payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replacement {
    /// A fee bump. Whether it reverted is learned once it is final.
    SamePayment {
        reverted: Option<bool>,
    },
    Cancellation,
    Unrelated,
}

/// Transactions that wait for one another: a sender's, or an undecoded one by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Sender(Address),
    Alone(B256),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockId {
    pub number: u64,
    pub hash: B256,
}

/// The block that used a transaction's nonce. It is a fact about that block, canonical or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spent {
    pub block: BlockId,
    pub by: Spender,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spender {
    Itself {
        index: u64,
        reverted: Option<bool>,
    },
    /// No hash when an EIP-7702 authorization used the nonce.
    Rival(Option<B256>),
}

/// A running submission's hold on a record. It alone may reject the transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub token: u64,
    pub renewed_at: Millis,
    /// Attempts stored whose outcome is not.
    pub open: usize,
}

/// A provider's own error, kept so that every caller of one submission gets the same one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub provider: Arc<str>,
    /// The JSON-RPC error object.
    pub error: Arc<str>,
}

/// It is stored as JSON. The fields after `version` are absent from store format 1, and are left out while unset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub hash: B256,
    /// The hash by which the chain knows it, where that is not the hash of its bytes.
    pub alias: Option<B256>,
    pub origin: Option<Origin>,
    pub private: bool,
    pub status: Status,
    /// A pool may have it, or a caller may hold its hash: it can never be rejected.
    pub promised: bool,
    pub claim: Option<Claim>,
    /// The provider last known to have it.
    pub holder: Option<Arc<str>>,
    pub refusal: Option<Refusal>,
    pub spent: Option<Spent>,
    /// The status it had been given up or rejected in when it was mined. A rejected one has lost its bytes.
    pub mined_late: Option<Status>,
    /// Why it became a dead letter.
    pub problem: Option<Arc<str>>,
    /// Times that the watcher looked for it as its sender's lowest nonce, and times that it then sent it.
    pub rounds: u32,
    pub resends: u32,
    /// When its present wait began. It moves on by the time that does not count, such as an outage.
    pub since: Millis,
    /// When the watcher next looks at it, while its nonce is unspent.
    pub due_at: Millis,
    pub created_at: Millis,
    pub updated_at: Millis,
    /// Counts writes, so that of two copies the newer can be told.
    pub version: u64,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub payment: Option<Payment>,
    /// The digest of the idempotency key that it pays.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub key: Option<B256>,
    /// The name of the client key that brought it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub client: Option<Arc<str>>,
    /// Unset while no rival has its nonce, and where the payments of the two cannot be compared.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub replacement: Option<Replacement>,
    /// An unrelated transaction replaced it, and no operator has discarded it yet.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub displaced: bool,
    /// A dead letter for which an earlier one of its sender alerts.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub quiet: bool,
    /// Rounds in a row in which it drew the unrecognised error in `refusal`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub repeats: u32,
    /// Rounds in a row in which providers that were in service answered no lookup.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub unanswered: u32,
    /// When a caller or an operator last gave it a fresh try.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub restarted_at: Option<Millis>,
    /// Set once a provider has turned it down: when to look for it on the chain, should it be rejected.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub recheck_at: Option<Millis>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub details: Option<Details>,
    /// The idempotency key as its caller wrote it, cut short if it is long.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub key_text: Option<Arc<str>>,
    /// Why it is stuck. It is dropped once its nonce is spent.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub diagnosis: Option<Box<Diagnosis>>,
    /// It is next diagnosed `stuck_after` from this time, or else from when it was asked for.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub examined_at: Option<Millis>,
    /// The hash of the first rung of the fee ladder that it belongs to.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub ladder: Option<B256>,
    /// On a ladder's first rung, the others, cheapest first.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub rungs: Vec<Rung>,
}

fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Record {
    /// The hash by which the chain knows it.
    pub fn chain_hash(&self) -> B256 {
        self.alias.unwrap_or(self.hash)
    }

    pub fn lane(&self) -> Lane {
        self.origin.map_or(Lane::Alone(self.hash), |origin| Lane::Sender(origin.from))
    }

    pub fn nonce(&self) -> Option<u64> {
        self.origin.map(|origin| origin.nonce)
    }

    /// Unfinished, and no block is known to have used its nonce.
    pub fn is_waiting(&self) -> bool {
        !self.status.is_final() && self.spent.is_none()
    }

    /// Waiting, and still wanted: it has a place in its lane.
    pub fn is_queued(&self) -> bool {
        self.is_waiting() && self.status != Status::Discarded
    }

    /// The height whose finality will finish it.
    pub fn settles_at(&self) -> Option<u64> {
        if self.status.is_final() { None } else { self.spent.map(|spent| spent.block.number) }
    }

    /// Whether callers' reads must reflect it.
    pub fn is_own_write(&self) -> bool {
        self.promised && self.status.is_live()
    }

    /// Whether the pending nonce counts it. A keyed dead letter counts, so that no other payment takes its place.
    pub fn holds_nonce(&self) -> bool {
        self.is_own_write() || (self.status == Status::DeadLetter && self.key.is_some())
    }

    /// When it was last asked for, by its first send or by a fresh try.
    pub fn asked_at(&self) -> Millis {
        self.restarted_at.unwrap_or(self.created_at)
    }

    pub fn fees(&self) -> Option<Fees> {
        Some(Fees::of(self.origin?, self.details))
    }

    /// When the wait for its next diagnosis began. `None` if it needs none.
    pub fn waiting_since(&self) -> Option<Millis> {
        let needs_one = self.is_queued() && !self.quiet && self.origin.is_some();
        needs_one.then(|| self.examined_at.unwrap_or(self.asked_at()))
    }

    /// Whether it begins a ladder that has this higher rung.
    pub fn has_rung(&self, hash: B256) -> bool {
        self.rungs.iter().any(|rung| rung.hash == hash)
    }

    /// Whether it is a ladder's rung other than the first, which the watcher sent.
    pub fn is_higher_rung(&self) -> bool {
        self.ladder.is_some_and(|first| first != self.hash)
    }

    /// The block that holds it.
    pub fn mined_in(&self) -> Option<BlockId> {
        match self.spent? {
            Spent { block, by: Spender::Itself { .. } } => Some(block),
            Spent { by: Spender::Rival(_), .. } => None,
        }
    }

    /// The transaction that has used its nonce, if that is another one.
    pub fn rival(&self) -> Option<B256> {
        match self.spent?.by {
            Spender::Itself { .. } => None,
            Spender::Rival(rival) => rival,
        }
    }

    /// When it is next looked for on the chain although it was refused.
    pub fn refusal_checked_at(&self) -> Option<Millis> {
        if self.status == Status::Rejected { self.recheck_at } else { None }
    }
}

/// One line of a transaction's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Millis,
    /// `send`, `reply`, `lookup`, `status` or `note`.
    pub event: Cow<'static, str>,
    pub provider: Option<Arc<str>>,
    /// The reason for a send, the kind of a reply, a lookup's result, or the new status.
    pub what: Cow<'static, str>,
    pub detail: Option<Arc<str>>,
}

/// A bounded history: how the transaction began, and what happened lately.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub entries: Vec<Entry>,
    pub omitted: u64,
}

impl History {
    const FIRST: usize = 16;
    const MOST: usize = 100;

    pub fn extend(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.entries.extend(entries);
        let excess = self.entries.len().saturating_sub(Self::MOST);
        if excess > 0 {
            self.entries.drain(Self::FIRST..Self::FIRST + excess);
            self.omitted += excess as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_keeps_its_beginning_and_its_end() {
        let mut history = History::default();
        for at in 0..1000 {
            history.extend([Entry { at, event: "note".into(), provider: None, what: "".into(), detail: None }]);
        }
        let kept: Vec<_> = history.entries.iter().map(|entry| entry.at).collect();
        assert_eq!(kept, (0..16).chain(916..1000).collect::<Vec<_>>());
        assert_eq!(history.omitted, 900);
    }
}
