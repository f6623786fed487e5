//! A round of resends. Each send is stored first (W1), follows a lookup that was answered (W2), and
//! carries the stored bytes to a provider that may see them (W5).

use std::{mem::take, sync::Arc};

use crate::{
    store::transactions::{Entry, Record},
    tx::{
        history,
        lifecycle::{Actor, Change, Round},
        lookup::{self, Search},
        outcome::{Lookup, Outcome},
        world::{Failed, Peer, World},
    },
};

/// Makes the rounds of one lane.
pub struct Resender<'a, W> {
    world: &'a W,
    /// Writers that failed a lookup or found a nonce too high, and so are not waited for again on every later nonce.
    passed_over: Vec<Arc<str>>,
    refilled: bool,
    notes: Vec<Entry>,
}

impl<'a, W: World> Resender<'a, W> {
    pub fn new(world: &'a W) -> Self {
        Self { world, passed_over: Vec::new(), refilled: false, notes: Vec::new() }
    }

    /// Whether a provider lacked one of the lane's transactions and then took it.
    pub fn refilled_a_pool(&self) -> bool {
        self.refilled
    }

    /// History that is not stored yet.
    pub fn take_notes(&mut self) -> Vec<Entry> {
        take(&mut self.notes)
    }

    pub async fn round(&mut self, record: &Record) -> Result<Round, Failed> {
        let mut carriers = self.world.peers();
        carriers.retain(|peer| peer.may_carry(record.private));
        if carriers.is_empty() {
            // The config has no provider for it, which no wait will mend.
            return Ok(Round::Looked);
        }
        // The usable writers, or all of them as a last resort.
        let any_is_usable = carriers.iter().any(Peer::is_usable);
        carriers.retain(|peer| (peer.is_usable() || !any_is_usable) && !self.passed_over.contains(&peer.name));
        let mut found = false;
        let mut outcomes = Vec::new();
        for peer in carriers {
            let why = match self.look(&peer, record).await {
                Lookup::Failed | Lookup::Unsupported => {
                    self.passed_over.push(peer.name);
                    continue;
                }
                Lookup::Missing => "the provider does not have it",
                // An L2 node can keep a copy that its sequencer dropped.
                Lookup::Pooled if record.rounds > 0 && !record.private => {
                    "the provider has it, but it is not being mined"
                }
                Lookup::Pooled | Lookup::Mined => {
                    found = true;
                    self.update(record, Change::Found { provider: peer.name, mined: false }).await?;
                    if record.private {
                        break;
                    }
                    continue;
                }
            };
            let Some(outcome) = self.send(&peer, record, why).await? else { break };
            let accepted = matches!(outcome, Outcome::Accepted(_));
            self.refilled |= matches!(outcome, Outcome::Accepted(Some(_)));
            if matches!(outcome, Outcome::NonceHigh(_)) {
                self.passed_over.push(peer.name);
            }
            if !matches!(outcome, Outcome::TurnedAway(_) | Outcome::NotSent(_)) {
                outcomes.push(outcome);
            }
            if accepted && record.private {
                break;
            }
        }
        let all_unrecognised = outcomes.iter().all(|outcome| matches!(outcome, Outcome::Unrecognised(_)));
        Ok(match outcomes.into_iter().next() {
            Some(Outcome::Unrecognised(error)) if all_unrecognised && !found => Round::Unrecognised(error),
            Some(_) => Round::Resent,
            None if found => Round::Looked,
            None if any_is_usable => Round::Unanswered,
            None => Round::Outage,
        })
    }

    async fn look(&mut self, peer: &Peer, record: &Record) -> Lookup {
        let hash = record.chain_hash();
        match lookup::ask(self.world, peer, hash, &mut self.notes).await {
            Lookup::Unsupported => match lookup::everywhere(self.world, hash, &mut self.notes).await {
                Search::Found { mined: true, .. } => Lookup::Mined,
                Search::Found { mined: false, .. } => Lookup::Pooled,
                Search::Missing => Lookup::Missing,
                Search::Unanswered => Lookup::Failed,
            },
            own => own,
        }
    }

    /// `None` if the record is no longer to be sent.
    async fn send(&mut self, peer: &Peer, record: &Record, why: &'static str) -> Result<Option<Outcome>, Failed> {
        let world = self.world;
        let raw = world.raw(record.hash).await?;
        self.notes.push(history::send(&peer.name, why, world.now()));
        if !self.update(record, Change::Open(Actor::Watcher)).await? {
            return Ok(None);
        }
        let outcome = world.send(peer, &raw).await;
        self.notes.push(history::reply(&peer.name, &outcome, world.now()));
        let close = Change::Close { actor: Actor::Watcher, provider: peer.name.clone(), outcome: outcome.clone() };
        self.update(record, close).await?;
        Ok(Some(outcome))
    }

    async fn update(&mut self, record: &Record, change: Change) -> Result<bool, Failed> {
        Ok(self.world.update(record.hash, change, take(&mut self.notes)).await?.applied)
    }
}
