//! What is kept about a chain: its id, its kind of finality, and whether it is watched.

use super::{Store, StoreError, leases::shared_now_ms};

impl Store {
    pub async fn chain_id(&self, chain: &str) -> Result<Option<u64>, StoreError> {
        let query = sqlx::query_scalar("SELECT chain_id FROM chains WHERE name = $1").bind(chain.to_owned());
        let id = self.read(|conn| Box::pin(query.fetch_optional(conn))).await?;
        Ok(id.map(i64::cast_unsigned))
    }

    pub async fn set_chain_id(&self, chain: &str, id: u64) -> Result<(), StoreError> {
        let query = sqlx::query(
            "INSERT INTO chains (name, chain_id) VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET chain_id = $2,
             has_finalized_tag = CASE WHEN chains.chain_id = $2 THEN chains.has_finalized_tag ELSE 0 END",
        )
        .bind(chain.to_owned())
        .bind(id.cast_signed());
        self.write(|conn| Box::pin(query.execute(conn))).await.map(drop)
    }

    /// Whether a provider has ever shown a `finalized` block of the chain that has this name now.
    pub async fn has_finalized_tag(&self, chain: &str) -> Result<bool, StoreError> {
        let query = sqlx::query_scalar("SELECT has_finalized_tag FROM chains WHERE name = $1").bind(chain.to_owned());
        let flag: Option<i64> = self.read(|conn| Box::pin(query.fetch_optional(conn))).await?;
        Ok(flag == Some(1))
    }

    /// The chain's id must be stored first.
    pub async fn set_has_finalized_tag(&self, chain: &str) -> Result<(), StoreError> {
        let query = sqlx::query("UPDATE chains SET has_finalized_tag = 1 WHERE name = $1").bind(chain.to_owned());
        self.write(|conn| Box::pin(query.execute(conn))).await.map(drop)
    }

    /// The chains that have live transactions, and how many, but whose watcher's lease no replica holds.
    /// SQLite keeps no leases, so there the chains that this process watches are among them.
    pub async fn unleased_chains(&self) -> Result<Vec<(String, i64)>, StoreError> {
        self.read(|conn| {
            Box::pin(async move {
                let query = sqlx::query_as(
                    "SELECT chain, live FROM transaction_counts WHERE sender = $1 AND live > 0 AND NOT EXISTS
                     (SELECT 1 FROM leases WHERE name = 'watcher:' || chain AND expires_at > $2)",
                );
                query.bind(Vec::<u8>::new()).bind(shared_now_ms(conn).await?).fetch_all(conn).await
            })
        })
        .await
    }
}
