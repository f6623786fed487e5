//! The store as a `Ledger`. Reads go straight to the store, and writes are queued for the chain's writer.

use alloy::primitives::{Address, B256, Bytes};
use tokio::sync::oneshot;

use super::{Live, writer::Write};
use crate::{
    store::{
        StoreError,
        transactions::{Entry, Lane, Query, Record},
    },
    telemetry::{Work, metrics::RESENDS},
    tx::{
        admission::{Admission, RoutedRequest},
        decode::{self, Signed},
        lifecycle::{Actor, Change, Updated},
        world::{Failed, Ledger},
    },
};

impl From<StoreError> for Failed {
    fn from(error: StoreError) -> Self {
        tracing::debug!(%error, "could not read transactions");
        Self
    }
}

impl Ledger for Live {
    async fn admit(&self, routed: &RoutedRequest) -> Result<Admission, Failed> {
        let _step = self.context.payer.step(Work::Store("admit"));
        let (done, admission) = oneshot::channel();
        self.writes.offer(Write::Admit(Box::new(routed.clone()), done))?;
        admission.await.map_err(|_| Failed)
    }

    async fn update(&self, hash: B256, change: Change, notes: Vec<Entry>) -> Result<Updated, Failed> {
        if let Change::Close { actor: Actor::Watcher, provider, .. } = &change {
            metrics::counter!(RESENDS, "chain" => self.chain.name().clone(), "provider" => provider.clone())
                .increment(1);
        }
        let _step = self.context.payer.step(Work::Store("update"));
        let (done, updated) = oneshot::channel();
        self.writes.push(Write::Update { hash, change, notes, done }).await?;
        updated.await.map_err(|_| Failed)
    }

    async fn records(&self, query: Query<'_>) -> Result<Vec<Record>, Failed> {
        let _step = self.context.payer.step(Work::Store("read"));
        Ok(match query {
            Query::Siblings { from, nonce } => self.lookups.siblings(from, nonce).await?,
            _ => self.transactions.records(query).await?,
        })
    }

    async fn raw(&self, hash: B256) -> Result<Bytes, Failed> {
        self.bytes(hash).await?.ok_or(Failed)
    }

    async fn rung(&self, ladder: B256, hash: B256) -> Result<Signed, Failed> {
        decode::decode(self.transactions.rung(ladder, hash).await?.ok_or(Failed)?, None).map_err(|_| Failed)
    }

    async fn lanes(&self, after: Option<Lane>, limit: usize) -> Result<Vec<Lane>, Failed> {
        Ok(self.transactions.lanes(after, limit).await?)
    }

    async fn heights(&self, from: u64, limit: usize) -> Result<Vec<u64>, Failed> {
        Ok(self.transactions.heights(from, limit).await?)
    }

    async fn held_nonces(&self, from: Address, lowest: u64, limit: usize) -> Result<Vec<u64>, Failed> {
        Ok(self.lookups.held_nonces(from, lowest, limit).await?)
    }
}
