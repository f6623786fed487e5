//! Every kind of alert, with how urgent it is and what to do. The runbook has an entry for each.

use serde::{Deserialize, Serialize};

use crate::config::alerts::Severity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    ProviderDown,
    ProviderLagging,
    ProviderSlow,
    ProviderInconsistent,
    ProviderThrottled,
    ProviderOutOfQuota,
    ProviderUnauthorized,
    ProviderWrongChain,
    BudgetLow,
    LastProvider,
    SendsDown,
    ChainDown,
    ChainHalted,
    FinalityStalled,
    StoreDown,
    TransactionsUnfollowed,
    TransactionStuck,
    TransactionDeadLetter,
    TransactionDisplaced,
    TransactionMinedAfterDiscard,
    TransactionMinedAfterRefusal,
    Test,
}

impl Kind {
    /// All that a running gateway can raise.
    pub(super) const RAISED: [Self; 21] = [
        Self::ProviderDown,
        Self::ProviderLagging,
        Self::ProviderSlow,
        Self::ProviderInconsistent,
        Self::ProviderThrottled,
        Self::ProviderOutOfQuota,
        Self::ProviderUnauthorized,
        Self::ProviderWrongChain,
        Self::BudgetLow,
        Self::LastProvider,
        Self::SendsDown,
        Self::ChainDown,
        Self::ChainHalted,
        Self::FinalityStalled,
        Self::StoreDown,
        Self::TransactionsUnfollowed,
        Self::TransactionStuck,
        Self::TransactionDeadLetter,
        Self::TransactionDisplaced,
        Self::TransactionMinedAfterDiscard,
        Self::TransactionMinedAfterRefusal,
    ];

    pub(super) fn name(self) -> String {
        super::event::word(self)
    }

    /// Critical: callers are hurt, or one fault away from it. Warning: failover is covering for it.
    pub(super) fn severity(self) -> Severity {
        match self {
            Self::ProviderDown
            | Self::ProviderLagging
            | Self::ProviderSlow
            | Self::ProviderInconsistent
            | Self::ProviderThrottled
            | Self::ProviderOutOfQuota
            | Self::ProviderUnauthorized
            | Self::ProviderWrongChain
            | Self::BudgetLow
            | Self::FinalityStalled
            | Self::TransactionStuck
            | Self::Test => Severity::Warning,
            Self::LastProvider
            | Self::SendsDown
            | Self::ChainDown
            | Self::ChainHalted
            | Self::StoreDown
            | Self::TransactionsUnfollowed
            | Self::TransactionDeadLetter
            | Self::TransactionDisplaced
            | Self::TransactionMinedAfterDiscard
            | Self::TransactionMinedAfterRefusal => Severity::Critical,
        }
    }

    /// Follows the name of the provider or the transaction, if the alert has one.
    pub(super) fn headline(self) -> &'static str {
        match self {
            Self::ProviderDown => "is down",
            Self::ProviderLagging => "is behind the chain",
            Self::ProviderSlow => "is slow",
            Self::ProviderInconsistent => "gives wrong answers",
            Self::ProviderThrottled => "keeps throttling",
            Self::ProviderOutOfQuota => "is out of quota",
            Self::ProviderUnauthorized => "rejects its key",
            Self::ProviderWrongChain => "is on the wrong chain",
            Self::BudgetLow => "has used most of its budget",
            Self::LastProvider => "only one provider is left",
            Self::SendsDown => "no provider takes transactions",
            Self::ChainDown => "no provider can answer",
            Self::ChainHalted => "no new blocks",
            Self::FinalityStalled => "mined transactions are not becoming final",
            Self::StoreDown => "the store is down",
            Self::TransactionsUnfollowed => "its transactions are not being followed",
            Self::TransactionStuck => "has a stuck transaction",
            Self::TransactionDeadLetter => "is a dead letter",
            Self::TransactionMinedAfterDiscard => "was mined after Backstop gave it up",
            Self::TransactionDisplaced => "lost its nonce to an unrelated transaction",
            Self::TransactionMinedAfterRefusal => "was mined after Backstop refused it",
            Self::Test => "test alert",
        }
    }

    pub(super) fn action(self) -> &'static str {
        match self {
            Self::ProviderDown => "Check the provider's status page, or your node. Traffic returns to it by itself.",
            Self::ProviderLagging => {
                "Check that the node is syncing and has peers. It serves again once it catches up."
            }
            Self::ProviderSlow => {
                "Check the provider's status page, or your node's load. Traffic returns to it by itself."
            }
            Self::ProviderInconsistent => {
                "Send the evidence to the provider, or check your node's database. Drain it until it is mended."
            }
            Self::ProviderThrottled => "Raise the plan's rate limit, or move the provider down the order.",
            Self::ProviderOutOfQuota => "Top up the plan or raise its budget, or wait for the quota to reset.",
            Self::ProviderUnauthorized => "Check the key, its allow-lists and the bill. Reload after changing the key.",
            Self::ProviderWrongChain => "Correct the provider's URL, or the chain's chain_id, and reload.",
            Self::BudgetLow => "Run `backstop status` to see who spends it. Raise the budget, or spend less.",
            Self::LastProvider => "Mend the other providers or add one: the next fault is an outage.",
            Self::SendsDown => {
                "Mend or add a provider with the write role. Stored transactions go out once one is back."
            }
            Self::ChainDown => "Run `backstop status`. Check this host's network and DNS, then mend or add a provider.",
            Self::ChainHalted => {
                "Check a block explorer. If the chain is moving, every provider is stuck: add another. \
                 If it makes blocks only when it has transactions, set blocks_on_demand."
            }
            Self::FinalityStalled => {
                "Drain the provider that is wrong about finality, or add one. If the chain has stopped finalising, wait."
            }
            Self::StoreDown => "Start the database or free disk space. Do not restart Backstop: it recovers by itself.",
            Self::TransactionsUnfollowed => "Put the chain back under that name until they are final, and reload.",
            Self::TransactionStuck => "Run `backstop tx show`. It has the cause, and the exact fees for a replacement.",
            Self::TransactionDeadLetter => {
                "Run `backstop tx show`, then replay or discard it. It can still be mined: \
                 to pay again, reuse its nonce."
            }
            Self::TransactionDisplaced => {
                "Its payment was not made. Make it again under a new key, then run `backstop tx discard`."
            }
            Self::TransactionMinedAfterDiscard | Self::TransactionMinedAfterRefusal => {
                "Check whether the payment was also made another way."
            }
            Self::Test => "Nothing. This receiver works.",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alert::event::word;

    #[test]
    fn every_kind_is_in_the_manual_with_its_severity_and_has_a_runbook_entry() {
        let (manual, runbook) = (include_str!("../../docs/alerts.md"), include_str!("../../docs/runbook.md"));
        for kind in Kind::RAISED {
            let (name, severity) = (kind.name(), word(kind.severity()));
            assert!(manual.contains(&format!("[`{name}`](runbook.md#{name}) | {severity} |")), "{name}");
            assert!(runbook.contains(&format!("\n## {name}\n")), "{name}");
        }
    }
}
