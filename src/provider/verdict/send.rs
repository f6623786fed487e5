//! The verdict on an error that answers a send.
//!
//! An L2 node forwards a send to its sequencer, and passes on its HTTP client's error in any wording and under any
//! code. So only a known wording, or an HTTP status that turns a request away unread, can show that no pool took the
//! transaction. Every other error is a `Fault` or `Unknown`, and both leave the outcome open.

use super::{Case, Verdict, hints, wording};
use crate::jsonrpc::Kind;

/// In the `execution-apis` list of codes.
const ALREADY_KNOWN: i64 = 1000;
/// EIP-7966: pooled, but not mined in time.
const NOT_MINED_IN_TIME: i64 = 4;
const INTERNAL_ERROR: i64 = -32603;

impl Case<'_> {
    pub(super) fn of_send(&self) -> Verdict {
        if self.status >= 500 || matches!(self.status, 408 | 499) {
            return Verdict::Fault;
        }
        let timed_out_in_a_pool = self.is(NOT_MINED_IN_TIME) && self.call.kind() == Kind::SendSync;
        if self.says(&wording::TX_KNOWN) || self.is(ALREADY_KNOWN) || timed_out_in_a_pool {
            return Verdict::TxKnown;
        }
        let unread = matches!(self.status, 401..=403 | 429);
        if !unread && (self.says(&wording::FAULT) || self.says(&wording::FORWARDING_FAULT)) {
            // A contract chooses the words of its revert, so those count against no provider.
            return if self.says(&wording::REVERT) { Verdict::Unknown } else { Verdict::Fault };
        }
        self.about_the_transaction().or_else(|| self.about_the_provider()).unwrap_or_else(|| self.unrecognised())
    }

    fn about_the_transaction(&self) -> Option<Verdict> {
        let rules = [
            (&wording::REVERT, Verdict::TxDeclined),
            (&wording::TX_NONCE_HIGH, Verdict::TxNonceHigh),
            (&wording::TX_NONCE_LOW, Verdict::TxNonceLow),
            (&wording::TX_INVALID, Verdict::TxInvalid),
            (&wording::TX_DECLINED, Verdict::TxDeclined),
        ];
        rules.into_iter().find(|(phrases, _)| self.says(phrases)).map(|(_, verdict)| verdict)
    }

    /// The ways in which a provider turns a send away without judging it.
    fn about_the_provider(&self) -> Option<Verdict> {
        if self.status == 413 {
            Some(Verdict::TooLarge(hints::limit(self.status, &self.error.wording)))
        } else if self.status != 429 && self.says(&wording::UNSUPPORTED) {
            Some(Verdict::Unsupported)
        } else if self.status == 402 || self.accuses(&wording::QUOTA) {
            Some(self.out_of_quota())
        } else if self.status == 429 || self.accuses(&wording::THROTTLED) {
            Some(Verdict::Throttled { wait: self.wait() })
        } else if matches!(self.status, 401 | 403) || self.accuses(&wording::UNAUTHORIZED) {
            Some(Verdict::Unauthorized)
        } else if self.says(&wording::SYNCING) {
            Some(Verdict::Behind)
        } else {
            None
        }
    }

    /// Monad gives every refusal the code of an internal error, so a code alone is not held against a provider.
    fn unrecognised(&self) -> Verdict {
        let untracked = self.call.kind() == Kind::Submit;
        if self.says(&wording::INTERNAL) || (untracked && self.is(INTERNAL_ERROR)) {
            Verdict::Fault
        } else if untracked && (self.is_callers_error() || self.says(&wording::CALLERS_ERROR)) {
            Verdict::Answer
        } else {
            Verdict::Unknown
        }
    }
}
