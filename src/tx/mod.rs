//! Signed transactions: stored before they are sent, and followed to their end (W1 to W7).
//!
//! `admission`, `keys`, `outcome`, `diagnosis`, `ladder` and `lifecycle` decide, and are pure. `submit` and `watcher`
//! act, but only through a `world::World`: `live` is the real one, and the simulation supplies one that fails on
//! purpose.

mod admission;
pub(crate) mod decode;
mod diagnosis;
mod evidence;
mod history;
mod idempotency;
mod keys;
mod ladder;
mod lifecycle;
mod live;
mod lookup;
mod operator;
mod outcome;
mod own_writes;
mod params;
mod recent_answers;
mod reset;
mod rules;
mod send;
#[cfg(test)]
mod simulation;
mod submission;
mod submit;
mod view;
mod watcher;
mod world;

use std::sync::Arc;

use self::live::{Live, supervisor};
pub use self::{
    admission::KeyMisuse,
    idempotency::{Sender, digest_of_key},
    live::supervisor::Survey,
    operator::Action,
    send::shed,
    view::View,
};
use crate::{
    alert::Alerts,
    chain::{Chain, Context},
    jsonrpc::{Call, Kind, Reply},
    read::{Asked, Reader, max_age_of},
    store::Store,
    tasks::Tasks,
};

/// One chain's transactions.
#[derive(Clone)]
pub struct Tracker {
    live: Arc<Live>,
    reader: Arc<Reader>,
    tasks: Tasks,
}

impl Tracker {
    pub fn start(
        chain: &Arc<Chain>,
        reader: &Arc<Reader>,
        store: &Store,
        alerts: &Alerts,
        survey: &Survey,
        tasks: &Tasks,
    ) -> Self {
        let live = Live::start(chain, store, alerts);
        tasks.background(supervisor::run(live.clone(), survey.clone()));
        Self { live, reader: reader.clone(), tasks: tasks.clone() }
    }

    /// Whether the call is a send, or a read that own writes touch.
    pub fn handles(call: &Call) -> bool {
        matches!(call.kind(), Kind::Send | Kind::SendSync) || own_writes::touches(call)
    }

    pub async fn answer(&self, call: &Call, sender: &Sender, context: &Context) -> Reply {
        match call.kind() {
            Kind::Send => {
                let asked = max_age_of(&self.live.chain, context)
                    .map(|_| (Asked::now(&self.live.chain), self.reader.glimpses.mark()));
                let (reply, hash) = self.send(call, sender, &context.payer).await;
                if let (Some(hash), Some((asked, mark)), Some(_)) = (hash, asked, &reply.provider)
                    && !self.live.chain.has_block_with(hash)
                {
                    self.live.recent_answers.note_taken(hash, asked, mark);
                }
                reply
            }
            Kind::SendSync => {
                let context = Context { payer: context.payer.for_a_payment(), ..Context::of(&context.sources) };
                self.send_and_wait(call, sender, &context).await
            }
            _ => self.read_own(call, context).await,
        }
    }
}
