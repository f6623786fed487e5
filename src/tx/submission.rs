//! The attempts of one admitted send, provider by provider, until one holds it or it is clear what to say (W1 to W3).
//!
//! No attempt is made unless the store holds it, and none but the first without an answered lookup.

use std::{mem::take, sync::Arc};

use alloy::primitives::B256;
use futures_util::future::join_all;

use super::{
    admission::Request,
    evidence::{self, SpentBy},
    history,
    lifecycle::{Actor, Change, Updated},
    lookup::{self, Search},
    outcome::{Lookup, Outcome},
    world::{At, Failed, Peer, Standing, World},
};
use crate::store::transactions::{BlockId, Entry, Millis, Origin, Query, Record, Refusal};

/// How many pauses of throttled providers a send sits out when it has no other provider left.
const MOST_PAUSES: u32 = 3;
/// How soon providers are asked again what spent a nonce, at first and at most.
const NONCE_POLL: (Millis, Millis) = (50, 500);
/// How long a refusal for a known reason waits for the lookups that could contradict it.
const LAST_LOOK: Millis = 500;

pub struct Submission<'a, W, F> {
    world: &'a W,
    request: &'a Request,
    /// Is shown the record as soon as a provider has accepted it.
    on_accepted: F,
    /// A block that existed before the first attempt.
    earlier_block: Option<BlockId>,
    /// As last stored.
    pub record: Record,
    /// Whether an attempt of this submission may be in a pool.
    pub exposed: bool,
    tried: Vec<Arc<str>>,
    pauses: u32,
    /// The first refusal that a provider gave.
    refusal: Option<Refusal>,
    /// History that goes with the next write.
    notes: Vec<Entry>,
}

impl<'a, W: World, F: Fn(&Record)> Submission<'a, W, F> {
    pub fn new(world: &'a W, request: &'a Request, record: Record, on_accepted: F) -> Self {
        Self {
            world,
            request,
            on_accepted,
            earlier_block: world.known_head(),
            record,
            exposed: false,
            tried: Vec::new(),
            pauses: 0,
            refusal: None,
            notes: Vec::new(),
        }
    }

    /// `targets` are the providers for which an attempt is already stored.
    pub async fn run(&mut self, mut targets: Vec<Peer>) -> Result<(), Failed> {
        loop {
            let outcomes = self.attempt(&targets).await?;
            let first = |test: fn(&Outcome) -> bool| outcomes.iter().position(test).and_then(|at| targets.get(at));
            if first(|outcome| matches!(outcome, Outcome::Accepted(_))).is_some() {
                return Ok(());
            }
            if let Some(accuser) = first(|outcome| matches!(outcome, Outcome::NonceLow(_))) {
                return self.explain_low_nonce(accuser).await;
            }
            if first(|outcome| matches!(outcome, Outcome::Invalid(_))).is_some() {
                return self.refuse_unless_found().await;
            }
            if first(|outcome| matches!(outcome, Outcome::NonceHigh(_))).is_some()
                && self.follows_a_live_nonce().await?
            {
                self.notes.push(history::note("it waits for a lower nonce of its sender", self.world.now()));
                return self.keep().await;
            }
            let next = self.next_target().await;
            match (self.search(next.as_ref()).await, next) {
                (Search::Found { provider, mined }, _) => return self.found(provider, mined).await,
                (Search::Unanswered, _) | (Search::Missing, None) => return self.refuse().await,
                (Search::Missing, Some(next)) => {
                    self.notes.push(history::send(&next.name, "no provider was found to have it", self.world.now()));
                    if !self.update(Change::Open(Actor::Submission(self.request.token))).await? {
                        return Ok(());
                    }
                    targets = vec![next];
                }
            }
        }
    }

    /// Sends to each target and stores how it went.
    async fn attempt(&mut self, targets: &[Peer]) -> Result<Vec<Outcome>, Failed> {
        let mut attempts = Vec::new();
        for peer in targets {
            attempts.push(self.attempt_one(peer));
        }
        let mut outcomes = Vec::new();
        let mut stored = Ok(());
        for (peer, (outcome, updated)) in targets.iter().zip(join_all(attempts).await) {
            self.tried.push(peer.name.clone());
            self.exposed |= outcome.may_be_pooled();
            self.refusal = self.refusal.take().or_else(|| outcome.refusal().cloned());
            match updated {
                Ok(updated) if updated.record.version >= self.record.version => self.record = updated.record,
                Ok(_) => {}
                Err(failed) => stored = Err(failed),
            }
            outcomes.push(outcome);
        }
        stored.map(|()| outcomes)
    }

    async fn attempt_one(&self, peer: &Peer) -> (Outcome, Result<Updated, Failed>) {
        let signed = &self.request.signed;
        let outcome = self.world.send(peer, &signed.raw).await.given(signed.flaw, &peer.name);
        let notes = vec![history::reply(&peer.name, &outcome, self.world.now())];
        let actor = Actor::Submission(self.request.token);
        let close = Change::Close { actor, provider: peer.name.clone(), outcome: outcome.clone() };
        let updated = self.world.update(self.record.hash, close, notes).await;
        if let (Outcome::Accepted(_), Ok(updated)) = (&outcome, &updated) {
            (self.on_accepted)(&updated.record);
        }
        (outcome, updated)
    }

    /// A node can forward a transaction and then fail its own check of it, or meet its own first try.
    async fn refuse_unless_found(&mut self) -> Result<(), Failed> {
        let world = self.world;
        let patience = LAST_LOOK.min(world.rules().send_timeout / 4);
        match world.within(patience, self.search(None)).await {
            Some(Search::Found { provider, mined }) => self.found(provider, mined).await,
            Some(Search::Missing | Search::Unanswered) | None => self.refuse().await,
        }
    }

    /// "Nonce too low" may be about this very transaction: a provider's own retry can meet its first try, and replicas
    /// trail the sequencer. So it is a refusal only once something else is shown to have spent the nonce.
    async fn explain_low_nonce(&mut self, accuser: &Peer) -> Result<(), Failed> {
        let world = self.world;
        let hash = self.record.chain_hash();
        let origin = if self.record.promised { None } else { self.record.origin };
        let spent_earlier = match origin.zip(self.earlier_block) {
            Some((origin, block)) => {
                evidence::count_in(world, origin.from, block).await.is_ok_and(|count| count > origin.nonce)
            }
            None => false,
        };
        match (self.search_with(accuser).await, origin) {
            (Search::Found { provider, mined }, _) => self.found(provider, mined).await,
            (Search::Missing, _) if spent_earlier => self.refuse().await,
            (_, Some(origin)) if self.is_spent_by_a_rival(origin, hash).await => self.refuse().await,
            _ => self.keep().await,
        }
    }

    /// Waits for the block that spent the nonce to show, for as long as the caller does.
    async fn is_spent_by_a_rival(&self, origin: Origin, hash: B256) -> bool {
        let world = self.world;
        let search = async {
            let mut pause = NONCE_POLL.0;
            loop {
                if world.count(origin.from, At::Latest).await.is_ok_and(|count| count > origin.nonce)
                    && let Ok(spent) = evidence::spent_nonce(world, origin, hash).await
                {
                    return matches!(spent.by, SpentBy::Rival(_));
                }
                world.sleep(pause).await;
                pause = (pause * 2).min(NONCE_POLL.1);
            }
        };
        let timeout = world.rules().send_timeout;
        let left = (self.request.arrived_at + timeout).saturating_sub(world.now()).min(timeout);
        world.within(left, search).await == Some(true)
    }

    /// Whether a lower nonce of its sender is being sent, or has just been mined.
    async fn follows_a_live_nonce(&self) -> Result<bool, Failed> {
        let Some(Origin { from, nonce: nonce @ 1.., .. }) = self.record.origin else { return Ok(false) };
        for lowest in [nonce - 1, 0] {
            let queued = self.world.records(Query::Queue { lane: self.record.lane(), lowest, limit: 16 }).await?;
            if queued.iter().any(|other| other.status.is_live() && other.nonce() < Some(nonce)) {
                return Ok(true);
            }
        }
        let just_mined = self.world.held_nonces(from, nonce - 1, 1).await?;
        Ok(just_mined == [nonce - 1])
    }

    /// A usable writer not yet tried; else one that is down, as a last resort; else the first to end its pause.
    async fn next_target(&mut self) -> Option<Peer> {
        let mut writers = self.world.peers();
        writers.retain(|peer| peer.may_carry(self.record.private));
        for standing in [Standing::Usable, Standing::Down] {
            if let Some(peer) =
                writers.iter().find(|peer| peer.standing == standing && !self.tried.contains(&peer.name))
            {
                return Some(peer.clone());
            }
        }
        let paused = writers.into_iter().filter_map(|peer| match peer.standing {
            Standing::Paused(pause) => Some((pause, peer)),
            Standing::Usable | Standing::Down => None,
        });
        let (pause, peer) = paused.min_by_key(|(pause, _)| *pause)?;
        let latest = self.request.arrived_at + self.world.rules().send_timeout / 2;
        if self.pauses == MOST_PAUSES || self.world.now() + pause > latest {
            return None;
        }
        self.pauses += 1;
        self.world.sleep(pause).await;
        Some(peer)
    }

    /// After plain refusals the next provider's word is enough. Anything in doubt is looked for everywhere.
    async fn search(&mut self, next: Option<&Peer>) -> Search {
        let hash = self.record.chain_hash();
        if let Some(next) = next
            && !self.record.promised
        {
            match lookup::among(self.world, std::slice::from_ref(next), hash, &mut self.notes).await {
                Search::Unanswered => {}
                answered => return answered,
            }
        }
        lookup::everywhere(self.world, hash, &mut self.notes).await
    }

    /// `accuser` said that the nonce is spent. The others may lack that block, so their nulls cannot stand for its own.
    async fn search_with(&mut self, accuser: &Peer) -> Search {
        let search = self.search(None).await;
        let hash = self.record.chain_hash();
        let Search::Missing = search else { return search };
        match lookup::ask(self.world, accuser, hash, &mut self.notes).await {
            Lookup::Missing | Lookup::Unsupported => Search::Missing,
            Lookup::Failed => Search::Unanswered,
            found => Search::Found { provider: accuser.name.clone(), mined: found == Lookup::Mined },
        }
    }

    async fn found(&mut self, provider: Arc<str>, mined: bool) -> Result<(), Failed> {
        self.update(Change::Found { provider, mined }).await.map(drop)
    }

    /// Rejects the record, unless a pool may have it or a caller its hash. The store decides that.
    async fn refuse(&mut self) -> Result<(), Failed> {
        self.stop(false).await
    }

    /// Leaves the record to the watcher.
    async fn keep(&mut self) -> Result<(), Failed> {
        self.stop(true).await
    }

    async fn stop(&mut self, keep: bool) -> Result<(), Failed> {
        let stop = Change::Stop { token: self.request.token, refusal: self.refusal.take(), keep };
        self.update(stop).await.map(drop)
    }

    async fn update(&mut self, change: Change) -> Result<bool, Failed> {
        let updated = self.world.update(self.record.hash, change, take(&mut self.notes)).await?;
        self.record = updated.record;
        Ok(updated.applied)
    }
}
