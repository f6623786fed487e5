//! What one chain learns of an account reaches its other chains.
//!
//! It reaches them as a reason to poll at once, and not as a fact: vendors also refuse a key on just the chains that it is
//! not enabled for.

use tokio::time::Instant;

use super::{Known, Provider, State};
use crate::spending::News;

impl Provider {
    pub(super) fn tell_account(&self, before: State, after: State, now: Instant) {
        let is_refused = |state| matches!(state, State::Unauthorized | State::OutOfQuota);
        let news = match (is_refused(before), is_refused(after)) {
            (false, true) => News::Refused,
            (true, false) => News::Readmitted,
            _ if after == State::Down => News::Failing,
            _ => return,
        };
        if let Some(account) = &self.meter.account {
            account.announce(news, now);
        }
    }

    pub(super) fn hear_account(&self, known: &mut Known) {
        let latest = self.meter.account.as_ref().and_then(|account| account.news());
        let Some((news, at)) = latest else { return };
        if known.heard_at == Some(at) {
            return;
        }
        known.heard_at = Some(at);
        match news {
            News::Failing | News::Refused => known.condition.doubt(at),
            News::Readmitted => known.condition.end_wait(),
        }
    }
}
