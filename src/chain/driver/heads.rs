//! Tells the chain's view of providers' heads, from polls and from answers, and fetches the proof of a leap.

use std::sync::Arc;

use alloy::primitives::B256;
use serde::Deserialize;
use tokio::time::Instant;

use crate::{
    chain::{
        BlockLink, Chain, Head,
        links::MOST_SKIPPED,
        router::{Event, tells_head},
        view::{Asked, Header},
    },
    check::Finding,
    jsonrpc::{Anchor, Call, Json, Payload, Quantity, Shows},
    provider::{Attempt, Excuse, Need, Provider, Skip, Verdict},
    spending::Payer,
};

/// How far below a claim the blocks are that a proof asks for, until one comes. Most nodes behind a URL have the first,
/// but its height may have been skipped. The rest are only for a provider that is known to be balanced.
const PROOF_MARGINS: ([u64; 3], [u64; 2]) = ([2, 0, 1], [6, 7]);

/// Why a poll brought no head.
#[derive(Clone, Copy, Debug)]
pub enum Unpolled {
    Skipped(Skip),
    Failed(Verdict, Option<Excuse>),
}

#[derive(Deserialize)]
struct WireHeader {
    number: Quantity,
    hash: Option<B256>,
    timestamp: Option<Quantity>,
}

/// The provider's reply to one of the gateway's own calls, unless it failed.
async fn ask(provider: &Provider, call: &Call, need: Need) -> Result<(Verdict, Option<Payload>), Unpolled> {
    let attempt = provider.attempt(call, need, &Payer::default()).await.map_err(Unpolled::Skipped)?;
    if attempt.verdict.is_failure() {
        Err(Unpolled::Failed(attempt.verdict, attempt.excuse))
    } else {
        Ok((attempt.verdict, attempt.payload))
    }
}

impl Chain {
    pub(super) async fn poll_for_a_read(&self, provider: &Provider, need: Need) -> Result<(), Unpolled> {
        let poll = async {
            self.update(|view, now| view.begin_poll(provider.id(), now));
            self.poll(provider, if need == Need::LastResort { need } else { Need::Probe }).await
        };
        self.polls.run(provider.id(), poll).await
    }

    pub(super) async fn poll(&self, provider: &Provider, need: Need) -> Result<(), Unpolled> {
        let asked = self.snapshot(|chain| chain.ask(provider.id(), Instant::now()));
        let (header, block) = match self.ask_head(provider, need).await {
            Ok((header, block)) => (Ok(header), block),
            Err(unpolled) => (Err(unpolled), None),
        };
        if let Ok(header) = header {
            self.observe(provider, header, asked);
            if self.believes(provider, header.number).await && header.number >= self.snapshot(|chain| chain.tip()) {
                self.keep_polled(provider, header.number, block, asked.at);
                let head = Some(Head { number: header.number, hash: header.hash.unwrap_or_default() });
                self.polled_head.send_if_modified(|last| std::mem::replace(last, head) != head);
            }
        }
        self.update(|view, now| view.end_poll(provider.id(), header.is_ok().then_some(asked.at), now));
        header.map(drop)
    }

    /// Asks for the provider's head. The whole block comes with it, if that passes the checks.
    async fn ask_head(&self, provider: &Provider, need: Need) -> Result<(Header, Option<Json>), Unpolled> {
        if !self.view_of(provider).is_headerless {
            let call = Call::block("latest");
            let (verdict, payload) = ask(provider, &call, need).await?;
            let block = payload.as_ref().and_then(|payload| self.remember_polled(provider, &call, payload));
            if let Some(WireHeader { number, hash, timestamp }) = payload.and_then(|payload| payload.value()) {
                let timestamp = timestamp.map(|timestamp| timestamp.0);
                return Ok((Header { number: number.0, hash, timestamp, may_be_replaced: false }, block));
            }
            if verdict == Verdict::Unsupported {
                self.update(|view, _| view.set_headerless(provider.id()));
            }
        }
        let (_, payload) = ask(provider, &Call::new("eth_blockNumber", ()), need).await?;
        let Quantity(number) =
            payload.and_then(|payload| payload.value()).ok_or(Unpolled::Failed(Verdict::Fault, None))?;
        Ok((Header { number, ..Header::default() }, None))
    }

    /// Takes in the block that an answer shows.
    pub(super) async fn learn_from(
        &self,
        provider: &Arc<Provider>,
        attempt: Attempt,
        shows: Shows,
        anchor: Anchor,
        asked: Asked,
        finding: Finding,
    ) -> Event {
        // The pending block has a number that no provider can be held to.
        let is_mined =
            attempt.verdict == Verdict::Answer && anchor != Anchor::Unknown && !matches!(finding, Finding::Flawed(_));
        let result = attempt.payload.as_ref().and_then(Payload::result);
        let (true, Some(number)) = (is_mined, result.and_then(|result| shows.block_in(result))) else {
            if let (Anchor::Number(lacked @ 1..), Shows::Header, true) =
                (anchor, shows, result.is_some_and(Json::is_null))
                && let known = self.view_of(provider)
                && lacked == known.head
                && known.nodes.is_none()
            {
                // It has no block where it said its head was.
                self.observe(provider, Header { number: lacked - 1, ..Header::default() }, asked);
            }
            return Event::Attempted(attempt, None, finding);
        };
        let known = self.view_of(provider);
        let is_news = number != known.head || known.nodes.is_some_and(|nodes| nodes.latest != number);
        if number > known.head {
            self.update(|view, now| view.claim(provider.id(), number, now));
            if !Box::pin(self.believes(provider, number)).await {
                return Event::Disbelieved(attempt, finding);
            }
        } else if is_news && tells_head(shows, anchor) {
            self.observe(provider, Header { number, ..Header::default() }, asked);
        } else if is_news && number == known.head {
            self.update(|view, now| view.claim(provider.id(), number, now));
        }
        Event::Attempted(attempt, Some(number), finding)
    }

    /// Whether the provider's chain has no block at this height: the next block's parent is below it. `None` if unknown.
    pub(super) async fn is_skipped(&self, provider: &Provider, height: u64) -> Option<bool> {
        let link = async |call| ask(provider, &call, Need::Usable).await.ok()?.1?.value::<BlockLink>();
        for later in height + 1..=self.view_of(provider).head.min(height + MOST_SKIPPED) {
            if let Some(child) = link(Call::block(Quantity(later))).await {
                let mut block = child;
                while block.number.0 > height {
                    let parent = link(Call::new("eth_getBlockByHash", (block.parent_hash, false))).await?;
                    block = Some(parent).filter(|parent| parent.number < block.number)?;
                }
                return Some(block.number.0 < height);
            }
        }
        None
    }

    fn observe(&self, provider: &Provider, header: Header, asked: Asked) {
        if self.update(|view, now| view.observe(provider.id(), header, asked, now)) {
            // A URL that has been pointed at another chain shows as a rewind or a leap.
            provider.doubt_identity();
            self.shared.poller.notify_one();
        }
    }

    /// Whether the provider can have block `number`, which the view has been told of.
    async fn believes(&self, provider: &Provider, number: u64) -> bool {
        let known = self.view_of(provider);
        if known.needs_proof
            && let Some(claimed) = known.reported
        {
            self.prove(provider, claimed).await;
        }
        // The view knows nothing of a provider that a reload has just removed.
        known.reported.is_none() || self.view_of(provider).head >= number
    }

    async fn prove(&self, provider: &Provider, claimed: u64) {
        provider.doubt_identity();
        let mut made = None;
        let deeper: &[u64] = if self.view_of(provider).nodes.is_some() { &PROOF_MARGINS.1 } else { &[] };
        for &below in PROOF_MARGINS.0.iter().chain(deeper) {
            let number = Quantity(claimed.saturating_sub(below));
            let Ok((_, payload)) = ask(provider, &Call::block(number), Need::Probe).await else { return };
            if let Some(header) =
                payload.and_then(|payload| payload.value::<WireHeader>()).filter(|header| header.number == number)
            {
                made = Some(header.timestamp.map_or(u64::MAX, |timestamp| timestamp.0));
                break;
            }
        }
        self.update(|view, now| view.prove(provider.id(), claimed, made, now));
        if self.view_of(provider).head < claimed {
            provider.note_error(&format!("it reports block {claimed}, which it cannot show to exist"));
        }
    }
}
