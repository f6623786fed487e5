//! A caller repeats bytes whose nonce the store has seen spent, on a chain that has since forgotten it.
//!
//! That is a development chain after a reset, but a lagging provider looks just the same. So the bytes go out,
//! which can do no harm where the nonce is spent, and the status is left alone.

use super::{
    decode::Signed,
    history,
    lifecycle::Change,
    lookup::{self, Search},
    world::{At, Failed, World},
};
use crate::store::transactions::Record;

pub async fn send_if_forgotten(world: &impl World, record: &Record, signed: &Signed) -> Result<(), Failed> {
    let Some(origin) = record.origin else { return Ok(()) };
    if world.count(origin.from, At::Latest).await? > origin.nonce {
        return Ok(());
    }
    let mut notes = Vec::new();
    let Search::Missing = lookup::everywhere(world, record.chain_hash(), &mut notes).await else { return Ok(()) };
    let mut peers = world.peers().into_iter();
    let Some(peer) = peers.find(|peer| peer.is_usable() && peer.may_carry(record.private)) else { return Ok(()) };
    notes.push(history::send(&peer.name, "sent again by a caller, and the chain shows its nonce unspent", world.now()));
    world.update(record.hash, Change::Note, notes).await?;
    let outcome = world.send(&peer, &signed.raw).await;
    world.update(record.hash, Change::Note, vec![history::reply(&peer.name, &outcome, world.now())]).await.map(drop)
}
