//! Unfinished records of store format 1, which name neither their idempotency key nor their payment.

use alloy::primitives::{B256, Bytes};
use sqlx::Row;

use super::{
    Transactions,
    sql::{self, integer},
};
use crate::store::{StoreError, rows};

const OUTDATED: &str = "SELECT hash,
    (SELECT digest FROM transaction_keys WHERE hash = outdated.hash AND chain = $1 ORDER BY digest LIMIT 1)
    FROM transactions_to_upgrade AS outdated WHERE chain = $1 ORDER BY hash LIMIT $2";
const UPGRADED: &str = "DELETE FROM transactions_to_upgrade WHERE chain = $1 AND hash IN {}";

/// What the store keeps about such a record outside the record itself.
pub struct Outdated {
    pub hash: B256,
    pub key: Option<B256>,
    /// `None` if the transaction has finished meanwhile.
    pub raw: Option<Bytes>,
}

impl Transactions {
    pub async fn outdated(&self, limit: usize) -> Result<Vec<Outdated>, StoreError> {
        let read = |row: &sqlx::any::AnyRow| {
            let has_key = row.try_get::<Option<Vec<u8>>, _>(1)?.is_some();
            Ok((sql::bytes(row, 0)?, has_key.then(|| sql::bytes(row, 1)).transpose()?))
        };
        let keys: Vec<(B256, Option<B256>)> = self.fetch(self.statement(OUTDATED).bind(integer(limit)), read).await?;
        let mut bytes = self.bytes(keys.iter().map(|(hash, _)| *hash).collect()).await?;
        Ok(keys.into_iter().map(|(hash, key)| Outdated { hash, key, raw: bytes.remove(&hash) }).collect())
    }

    pub async fn mark_upgraded(&self, hashes: &[B256]) -> Result<(), StoreError> {
        let chain = self.chain.clone();
        let hashes = hashes.iter().map(|hash| hash.to_vec()).collect();
        let write =
            self.store.write(move |conn| Box::pin(async move { rows::among(conn, UPGRADED, &chain, hashes).await }));
        write.await.map(drop)
    }
}
