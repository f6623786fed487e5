//! The verdict on an error that answers a send.
//!
//! An L2 node forwards a send to its sequencer, and passes on its HTTP client's error in any wording and under any
//! code. So only a known wording, or an HTTP status that turns a request away unread, can show that no pool took the
//! transaction. Every other error is a `Fault` or `Unknown`, and both leave the outcome open.

use super::{Case, Meaning, Verdict, hints};
use crate::jsonrpc::Kind;

const INTERNAL_ERROR: i64 = -32603;

impl Case<'_> {
    pub(super) fn of_send(&self) -> Verdict {
        if self.status >= 500 || matches!(self.status, 408 | 499) {
            return Verdict::Fault;
        }
        let timed_out_in_a_pool = self.has_code(Meaning::NotMinedInTime) && self.call.kind() == Kind::SendSync;
        if self.says(Meaning::TxKnown) || self.has_code(Meaning::TxKnown) || timed_out_in_a_pool {
            return Verdict::TxKnown;
        }
        let unread = matches!(self.status, 401..=403 | 429);
        if !unread && (self.says(Meaning::Fault) || self.says(Meaning::ForwardingFault)) {
            // A contract chooses the words of its revert, so those count against no provider.
            return if self.says(Meaning::Revert) { Verdict::Unknown } else { Verdict::Fault };
        }
        self.about_the_transaction().or_else(|| self.about_the_provider()).unwrap_or_else(|| self.unrecognised())
    }

    fn about_the_transaction(&self) -> Option<Verdict> {
        let rules = [
            (Meaning::Revert, Verdict::TxDeclined),
            (Meaning::TxNonceHigh, Verdict::TxNonceHigh),
            (Meaning::TxNonceLow, Verdict::TxNonceLow),
            (Meaning::TxInvalid, Verdict::TxInvalid),
            (Meaning::SenderRefused, Verdict::TxDeclined),
            (Meaning::TxDeclined, Verdict::TxDeclined),
        ];
        rules.into_iter().find(|(meaning, _)| self.says(*meaning)).map(|(_, verdict)| verdict)
    }

    /// The ways in which a provider turns a send away without judging it.
    fn about_the_provider(&self) -> Option<Verdict> {
        if self.status == 413 {
            Some(Verdict::TooLarge(hints::limit(self.status, &self.error.wording)))
        } else if self.status != 429 && self.says(Meaning::Unsupported) {
            Some(Verdict::Unsupported)
        } else if self.status == 402 || self.accuses(Meaning::Quota) {
            Some(self.out_of_quota())
        } else if self.status == 429 || self.accuses(Meaning::Throttled) {
            Some(Verdict::Throttled { wait: self.wait() })
        } else if matches!(self.status, 401 | 403) || self.accuses(Meaning::Unauthorized) {
            Some(Verdict::Unauthorized)
        } else if self.says(Meaning::Syncing) {
            Some(Verdict::Behind)
        } else {
            None
        }
    }

    /// Monad gives every refusal the code of an internal error, so a code alone is not held against a provider.
    fn unrecognised(&self) -> Verdict {
        let untracked = self.call.kind() == Kind::Submit;
        if self.says(Meaning::Internal) || (untracked && self.is(INTERNAL_ERROR)) {
            Verdict::Fault
        } else if untracked && (self.is_callers_error() || self.says(Meaning::CallersError)) {
            Verdict::Answer
        } else {
            Verdict::Unknown
        }
    }
}
