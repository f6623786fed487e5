//! How much of each budget is spent, over all replicas and restarts.

use std::collections::{BTreeMap, BTreeSet};

use super::{Connection, Store, StoreError};

/// One budget in one period. An account's and a client's have a word in brackets in place of a chain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BudgetKey {
    pub chain: String,
    pub name: String,
    pub period: String,
}

impl Store {
    /// Adds to what each has used, and returns the totals of those periods. Budgets that were idle cost no statement.
    pub async fn add_usage(&self, used: BTreeMap<BudgetKey, u64>) -> Result<BTreeMap<BudgetKey, u64>, StoreError> {
        if used.values().all(|units| *units == 0) {
            self.read(|conn| Box::pin(add_and_total(conn, used))).await
        } else {
            self.write(|conn| Box::pin(add_and_total(conn, used))).await
        }
    }
}

/// Rows are taken in one order, so that replicas cannot deadlock.
async fn add_and_total(
    conn: &mut Connection,
    used: BTreeMap<BudgetKey, u64>,
) -> sqlx::Result<BTreeMap<BudgetKey, u64>> {
    for (BudgetKey { chain, name, period }, units) in used.iter().filter(|(_, units)| **units > 0) {
        let add = sqlx::query(
            "INSERT INTO provider_usage (chain, provider, period, units) VALUES ($1, $2, $3, $4)
             ON CONFLICT (chain, provider, period) DO UPDATE SET units = provider_usage.units + $4",
        );
        add.bind(chain)
            .bind(name)
            .bind(period)
            .bind(i64::try_from(*units).unwrap_or(i64::MAX))
            .execute(&mut *conn)
            .await?;
    }
    let mut totals = BTreeMap::new();
    for period in used.keys().map(|budget| &budget.period).collect::<BTreeSet<_>>() {
        let read = sqlx::query_as("SELECT chain, provider, units FROM provider_usage WHERE period = $1").bind(period);
        for (chain, name, units) in read.fetch_all(&mut *conn).await? {
            totals.insert(BudgetKey { chain, name, period: period.clone() }, i64::cast_unsigned(units));
        }
    }
    Ok(totals)
}
