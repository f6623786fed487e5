//! R4: what a reply says about its provider, as opposed to the call. Pure.
//!
//! A caller can write a call that hangs or crashes every node. So a fault of a caller's call is only a suspicion, until
//! another attempt answers the same call or the gateway's own poll fails too.

use super::{Attempt, Verdict};
use crate::jsonrpc::{Call, Kind, Payload, Shows, Weight};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// It says nothing about the provider.
    Nothing,
    /// A fault that the call may have caused.
    Suspected,
    /// It counts for the provider or against it, as this verdict.
    Counts(Verdict),
}

/// Who wrote the call, and to whom it went.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// The gateway asked for the provider's head or its chain id.
    pub is_poll: bool,
    /// The provider has the read role. One without it may know no method but sends.
    pub serves_reads: bool,
}

/// One request is one outcome for the provider. A refusal of any call speaks for it, else a success, else a fault.
pub fn speaker<'a>(attempts: impl Iterator<Item = (&'a Call, &'a Attempt)>) -> Option<(&'a Call, &'a Attempt)> {
    attempts.min_by_key(|(_, attempt)| match attempt.verdict {
        Verdict::Fault => 2,
        verdict if verdict.is_failure() => 0,
        _ => 1,
    })
}

pub fn assign(call: &Call, attempt: &Attempt, setting: Setting) -> Blame {
    if attempt.excuse.is_some() {
        return Blame::Nothing;
    }
    if attempt.verdict == Verdict::Fault {
        return of_fault(call, attempt, setting);
    }
    if attempt.verdict.is_failure() || !setting.serves_reads {
        return Blame::Counts(attempt.verdict);
    }
    let has_result = attempt.payload.as_ref().and_then(Payload::result).is_some_and(|result| !result.is_null());
    if setting.is_poll && !has_result {
        // After a header that it cannot give, it is asked for the bare number. Without that it is of no use.
        return if call.method.shows() == Shows::Header { Blame::Nothing } else { Blame::Counts(Verdict::Fault) };
    }
    // Even a broken node can tell its chain id, and can answer every call with an unknown error or a missing block.
    if call.kind() == Kind::ChainId || matches!(attempt.verdict, Verdict::Unknown | Verdict::Behind) {
        return Blame::Nothing;
    }
    Blame::Counts(attempt.verdict)
}

fn of_fault(call: &Call, attempt: &Attempt, setting: Setting) -> Blame {
    if setting.is_poll || !attempt.sent {
        return Blame::Counts(Verdict::Fault);
    }
    let speaks_of_execution = attempt.cause.as_ref().is_some_and(|cause| cause.contains("execution"));
    if call.method.weight() == Weight::Executes && attempt.payload.is_some() && speaks_of_execution {
        // The node is up, and reports that the caller's code ran too long.
        return Blame::Nothing;
    }
    Blame::Suspected
}

#[cfg(test)]
mod tests {
    use super::{Blame::*, *};
    use crate::provider::Excuse;

    const CALLER: Setting = Setting { is_poll: false, serves_reads: true };
    const POLL: Setting = Setting { is_poll: true, ..CALLER };

    fn attempt(verdict: Verdict) -> Attempt {
        Attempt { sent: true, ..Attempt::unsent(verdict) }
    }

    #[test]
    fn a_fault_counts_at_once_only_where_no_caller_can_have_caused_it() {
        let call = Call::new("eth_call", ());
        let fault = attempt(Verdict::Fault);
        let aborted = Attempt {
            payload: Some(Payload::error(-32000, "")),
            cause: Some("execution aborted (timeout = 5s)".into()),
            ..fault.clone()
        };

        assert_eq!(assign(&call, &fault, CALLER), Suspected);
        assert_eq!(assign(&call, &fault, POLL), Counts(Verdict::Fault));
        assert_eq!(assign(&call, &Attempt::unsent(Verdict::Fault), CALLER), Counts(Verdict::Fault));
        assert_eq!(assign(&call, &aborted, CALLER), Nothing);
        assert_eq!(assign(&call, &Attempt { excuse: Some(Excuse::NoBuffer), ..fault }, POLL), Nothing);
    }

    #[test]
    fn an_error_neither_clears_a_provider_nor_counts_against_it_unless_a_poll_gets_it() {
        let head = Call::new("eth_blockNumber", ());
        let error = attempt(Verdict::Unknown);

        assert_eq!(assign(&head, &error, CALLER), Nothing);
        assert_eq!(assign(&head, &error, POLL), Counts(Verdict::Fault));
        assert_eq!(assign(&Call::block("latest"), &error, POLL), Nothing);
        assert_eq!(assign(&head, &error, Setting { serves_reads: false, ..POLL }), Counts(Verdict::Unknown));
    }

    #[test]
    fn a_batch_is_a_fault_only_if_every_call_in_it_is() {
        let call = Call::new("eth_call", ());
        let throttled = Verdict::Throttled { wait: None };
        for (verdicts, expected) in [
            ([Verdict::Fault, Verdict::Answer], Verdict::Answer),
            ([Verdict::Answer, throttled], throttled),
            ([Verdict::Fault, Verdict::Fault], Verdict::Fault),
        ] {
            let attempts = verdicts.map(attempt);
            assert_eq!(speaker(attempts.iter().map(|attempt| (&call, attempt))).unwrap().1.verdict, expected);
        }
    }
}
