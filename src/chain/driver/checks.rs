//! Puts answers through the checks, and tells their memory and the chain's view what came of it (R6).

use std::collections::BTreeMap;

use alloy::primitives::B256;
use metrics::counter;
use tokio::time::Instant;

use crate::{
    chain::Chain,
    check::{self, Answer, BlockFacts, Doubt, Finding, Flaw, Grounds, Inspection, Knowledge, Proof, Standing},
    jsonrpc::{Anchor, Call, Json, LogList, Payload, Quantity},
    provider::{Need, Provider},
    spending::Payer,
    telemetry::metrics::WRONG_ANSWERS,
};

/// Monad and its testnet, whose newest headers can have a stale bloom while all older ones come to their hashes.
const LATE_BLOOMS: [u64; 2] = [143, 10_143];

impl Chain {
    /// What the checks make of a reply that counts as an answer, and what there is to remember of it.
    pub(super) fn examine(
        &self,
        provider: &Provider,
        call: &Call,
        anchor: Anchor,
        payload: &Payload,
        logs: Option<&LogList>,
    ) -> (Finding, Option<Box<Inspection>>) {
        let result = match payload {
            Payload::Result(result) if check::is_covered(call, anchor) && self.has_checks() => result,
            Payload::Error(error) if self.has_checks() && check::is_doubtful_error(call, error) => {
                return (Finding::Doubtful(Doubt::on(Grounds::MayLack)), None);
            }
            _ => return (Finding::Sound, None),
        };
        let inspection = match self.inspect(call, result, logs) {
            Ok(inspection) => inspection,
            Err(flaw) => return (Finding::Flawed(flaw), None),
        };
        let answer = Answer { provider: Some(provider.id()), call, anchor: call.anchor(), result };
        let head = self.head().unwrap_or(0);
        let is_strict = self.config().complete_logs;
        let finding = self.memory.lock().weigh(&answer, &inspection, head, is_strict, Instant::now());
        (finding, Some(Box::new(inspection)))
    }

    fn has_checks(&self) -> bool {
        self.shared.config.load().checks
    }

    fn can_pass(&self, proof: Proof) -> bool {
        proof != Proof::BlockHash || !self.id().is_some_and(|id| LATE_BLOOMS.contains(&id))
    }

    fn inspect(&self, call: &Call, result: &Json, logs: Option<&LogList>) -> Result<Inspection, Flaw> {
        let block = |hash| self.memory.lock().block(hash);
        let wants = |proof| self.can_pass(proof) && self.memory.lock().wants(proof, Instant::now());
        check::inspect(call, result, &Knowledge { block: &block, wants: &wants, logs })
    }

    /// An empty list of receipts is a flaw if its provider itself shows the block with transactions. Otherwise the block
    /// may just have been replaced.
    pub(super) async fn cross_examine(&self, provider: &Provider, finding: Finding, payer: &Payer) -> Finding {
        let Finding::Doubtful(Doubt { grounds: Grounds::NoReceipts(number, hash), charge: Some(charge), .. }) =
            &finding
        else {
            return finding;
        };
        let call = Call::block(Quantity(*number));
        let payload = provider.attempt(&call, Need::Usable, payer).await.ok().and_then(|attempt| attempt.payload);
        let block = payload.and_then(|payload| self.inspect(&call, payload.result()?, None).ok()?.block);
        let has_transactions = |block: &BlockFacts| block.hash == *hash && !block.transactions.is_empty();
        if block.is_some_and(|block| has_transactions(&block)) { Finding::Flawed(charge.clone()) } else { finding }
    }

    /// Whether an answer that was asked for outside the router may be used on its provider's word.
    pub(in crate::chain) fn passes_checks(&self, provider: &Provider, call: &Call, payload: &Payload) -> bool {
        let (finding, _) = self.examine(provider, call, call.anchor(), payload, None);
        matches!(finding, Finding::Doubtful(_)) || !finding.is_damning()
    }

    /// Takes in the block that a poll brought, and returns it if it is sound.
    pub(super) fn remember_polled(&self, provider: &Provider, call: &Call, payload: &Payload) -> Option<Json> {
        let ((Finding::Sound, inspection), Some(result)) =
            (self.examine(provider, call, call.anchor(), payload, None), payload.result())
        else {
            return None;
        };
        if let Some(inspection) = inspection {
            self.remember(Some(provider), call, result, &inspection, false);
        }
        Some(result.clone())
    }

    /// Takes in an answer that providers agree on.
    pub(in crate::chain) fn remember_agreed(&self, call: &Call, result: &Json) {
        if self.has_checks()
            && let Ok(inspection) = self.inspect(call, result, None)
        {
            self.excuse(&inspection);
            self.remember(None, call, result, &inspection, false);
        }
    }

    /// Takes in an answer that is served.
    pub(super) fn remember(
        &self,
        provider: Option<&Provider>,
        call: &Call,
        result: &Json,
        inspection: &Inspection,
        is_borne_out: bool,
    ) {
        let answer = Answer { provider: provider.map(Provider::id), call, anchor: call.anchor(), result };
        self.memory.lock().accept(&answer, inspection, is_borne_out);
    }

    /// Turns off the proofs that an answer fails. That takes independent providers which fail them, if the chain has any.
    pub(super) fn excuse(&self, inspection: &Inspection) {
        let turned_off = self.memory.lock().excuse(inspection, Instant::now());
        for check in turned_off {
            tracing::warn!(chain = &**self.name(), %check, "no provider passes this check, so it is off");
        }
    }

    /// Holds a wrong answer against its provider.
    pub(in crate::chain) fn charge(&self, provider: &Provider, call: &Call, flaw: &str) {
        let evidence = format!("{}: {flaw}", call.method.label());
        counter!(WRONG_ANSWERS, "chain" => self.name().clone(), "provider" => provider.name().clone()).increment(1);
        // Once the provider is known to be inconsistent, each further line would only fill the log.
        if !self.view_of(provider).is_inconsistent {
            tracing::warn!(chain = &**self.name(), provider = &**provider.name(), evidence, "wrong answer");
        }
        provider.note_error(&evidence);
        self.update(|view, now| view.add_flaw(provider.id(), now));
    }

    /// A transaction was just sent, so a null for its receipt needs no second opinion.
    pub fn expect_unmined(&self, transaction: B256) {
        self.memory.lock().expect_unmined(transaction);
    }

    /// The hash of the block at this height on the way down from `top`, if known headers prove it.
    pub fn proven_ancestor(&self, top: B256, height: u64) -> Option<B256> {
        self.memory.lock().proven_ancestor(top, height)
    }

    pub fn has_block_with(&self, transaction: B256) -> bool {
        self.memory.lock().has_block_with(transaction)
    }

    pub fn standing(&self, proof: Proof) -> Standing {
        if self.has_checks() && self.can_pass(proof) { self.memory.lock().standing(proof) } else { Standing::Off }
    }

    pub(in crate::chain) fn standings(&self) -> BTreeMap<Proof, Standing> {
        Proof::ALL.into_iter().map(|proof| (proof, self.standing(proof))).collect()
    }
}
