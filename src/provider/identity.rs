//! A provider serves nothing until it has said that it is on the right chain, and must say so again after an outage.

use super::{Attempt, Need, Provider, Skip, State, Verdict};
use crate::{
    jsonrpc::{Call, Quantity},
    spending::Payer,
};

impl Provider {
    /// Asks for its chain id. `Ok` holds the attempt even if that failed.
    pub async fn ask_chain_id(&self, need: Need) -> Result<(Option<u64>, Attempt), Skip> {
        let mut attempts = self.exchange(&[Call::new("eth_chainId", ())], need, &Payer::default(), true).await;
        let attempt = attempts.pop().unwrap_or(Err(Skip::Full))?;
        let id = attempt.payload.as_ref().and_then(|payload| payload.value::<Quantity>());
        Ok((id.map(|id| id.0), attempt))
    }

    /// Takes the id that it reported, once the chain's own is known.
    pub fn confirm_chain(&self, reported: u64) {
        let Some(&expected) = self.shared.chain_id.get() else { return };
        let condition = &mut self.known.lock().condition;
        condition.identified = reported == expected;
        condition.wrong_chain = reported != expected;
        // A provider that takes no reads is never polled for its head.
        if !self.serves_reads() {
            condition.seen = true;
        }
        if condition.wrong_chain {
            condition.last_error = Some(format!("it serves chain {reported}, and this is chain {expected}").into());
        }
    }

    /// Has it name its chain again before its next call.
    pub fn doubt_identity(&self) {
        self.known.lock().condition.identified = false;
    }

    pub fn is_identified(&self) -> bool {
        self.known.lock().condition.identified
    }

    /// Checks its chain, or joins the check that is running. `Err` is what becomes of a call that needed it.
    pub async fn identify(&self, need: Need) -> Result<(), Result<Attempt, Skip>> {
        self.identifying.run((), self.check_chain(need)).await
    }

    pub(super) async fn identify_if_in_doubt(&self, need: Need) -> Result<(), Result<Attempt, Skip>> {
        // Boxed, to keep a plain read's future small.
        if self.is_identified() { Ok(()) } else { Box::pin(self.identify(need)).await }
    }

    async fn check_chain(&self, need: Need) -> Result<(), Result<Attempt, Skip>> {
        let Some(&expected) = self.shared.chain_id.get() else { return Err(Err(Skip::Barred(State::Unknown))) };
        let (reported, attempt) = self.ask_chain_id(need).await.map_err(Err)?;
        // A bare sequencer or relay may not know the method. A signed transaction names its own chain.
        let exempt = !self.serves_reads() && !attempt.verdict.is_failure();
        let reported = reported.or(exempt.then_some(expected));
        if let Some(reported) = reported {
            self.confirm_chain(reported);
        }
        let verdict = if attempt.verdict.is_failure() { attempt.verdict } else { Verdict::Fault };
        match reported {
            Some(reported) if reported == expected => Ok(()),
            Some(_) => Err(Err(Skip::Barred(State::WrongChain))),
            None => Err(Ok(Attempt { verdict, sent: false, payload: None, ..attempt })),
        }
    }
}
