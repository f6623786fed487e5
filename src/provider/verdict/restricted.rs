//! The verdict on an error that answers a call which controls a node or uses its keys.
//!
//! Such a call must not be carried out twice. So it gets a verdict that moves it to the next provider only if the
//! reply shows that it was turned away unread. What a node says after reading it is for the caller, even where a read
//! would be tried elsewhere.

use super::{Case, Meaning, Verdict, hints};
use crate::jsonrpc::code;

impl Case<'_> {
    pub(super) fn of_restricted(&self) -> Verdict {
        if self.status >= 500 || matches!(self.status, 408 | 499) {
            return Verdict::Fault;
        }
        if self.status == 413 {
            return Verdict::TooLarge(hints::limit(self.status, &self.error.wording));
        }
        let unread = matches!(self.status, 401..=403 | 429);
        // The code of a revert is not enough: zkSync gives it to a failure to forward too.
        if !unread && (self.error.has_revert_data || self.says(Meaning::Revert) || self.is_callers_error()) {
            return Verdict::Answer;
        }
        if !unread && (self.says(Meaning::Fault) || self.says(Meaning::ForwardingFault)) {
            return Verdict::Fault;
        }
        if self.status != 429 && (self.is(code::METHOD_NOT_FOUND) || self.says(Meaning::Unsupported)) {
            Verdict::Unsupported
        } else if let Some(verdict) = self.turned_away() {
            verdict
        } else if matches!(self.status, 401 | 403) {
            Verdict::Unauthorized
        } else if self.says(Meaning::CallersError) {
            Verdict::Answer
        } else {
            Verdict::Unknown
        }
    }
}
