//! A chain's stored transactions.
//!
//! Every write first locks the chain's row of counts, so writes take turns across all replicas and
//! what one has read cannot change under it. A write takes many changes at once, which is what makes
//! turns cheap: it loads a [`Book`], lets pure code edit it, and saves the difference.

mod book;
mod edit;
mod listing;
mod lookups;
mod origin;
mod query;
mod record;
mod sql;
mod stuck;
mod survey;
#[cfg(test)]
mod tests;
mod upgrade;

use std::sync::Arc;

pub use self::{
    book::{Book, Owner},
    edit::Wanted,
    listing::{Filter, Stored, find, list},
    lookups::Lookups,
    origin::Origin,
    query::Query,
    record::{
        BlockId, Claim, Entry, History, Lane, Millis, Payment, Record, Refusal, Replacement, Spender, Spent, Status,
    },
    stuck::{Cause, Details, Diagnosis, Fees, Rung},
    survey::{Backlog, survey},
    upgrade::Outdated,
};
use super::Store;

#[derive(Clone)]
pub struct Transactions {
    store: Store,
    chain: Arc<str>,
}

impl Transactions {
    pub fn new(store: &Store, chain: &Arc<str>) -> Self {
        Self { store: store.clone(), chain: chain.clone() }
    }

    /// The outbox queue that holds this chain's status changes.
    pub fn queue(&self) -> String {
        sql::outbox_queue(&self.chain)
    }
}
