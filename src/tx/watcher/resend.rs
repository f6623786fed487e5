//! A round of resends. Each send is stored first (W1), follows a lookup that was answered (W2), and
//! carries the stored bytes to a provider that may see them (W5).

use std::{mem::take, sync::Arc};

use crate::{
    store::transactions::{Entry, Record},
    tx::{
        history,
        lifecycle::{Actor, Change, Round},
        lookup::{self, Search},
        world::{Failed, Lookup, Outcome, Peer, World},
    },
};

/// Makes the rounds of one lane.
pub struct Resender<'a, W> {
    world: &'a W,
    /// Writers that failed a lookup, and so are not waited for again on every later nonce.
    silent: Vec<Arc<str>>,
    refilled: bool,
    notes: Vec<Entry>,
}

impl<'a, W: World> Resender<'a, W> {
    pub fn new(world: &'a W) -> Self {
        Self { world, silent: Vec::new(), refilled: false, notes: Vec::new() }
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
        let mut round = Round::Unanswered;
        for peer in self.writers(record) {
            let why = match self.look(&peer, record).await {
                Lookup::Failed | Lookup::Unsupported => {
                    self.silent.push(peer.name);
                    continue;
                }
                Lookup::Missing => "the provider does not have it",
                // An L2 node can keep a copy that its sequencer dropped.
                Lookup::Pooled if record.rounds > 0 && !record.private => {
                    "the provider has it, but it is not being mined"
                }
                Lookup::Pooled | Lookup::Mined => {
                    round = round.max(Round::Looked);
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
            if !matches!(outcome, Outcome::NotTaken(_)) {
                round = Round::Resent;
            }
            if accepted && record.private {
                break;
            }
        }
        Ok(round)
    }

    /// The usable writers, or all of them as a last resort.
    fn writers(&self, record: &Record) -> Vec<Peer> {
        let mut writers = self.world.peers();
        writers.retain(|peer| peer.may_carry(record.private) && !self.silent.contains(&peer.name));
        if writers.iter().any(Peer::is_usable) {
            writers.retain(Peer::is_usable);
        }
        writers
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
