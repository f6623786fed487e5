mod copying;
mod opening;
mod outages;
mod records;
mod writes;

use super::{Store, StoreError, outbox};

async fn push(store: &Store, body: &'static str) -> Result<(), StoreError> {
    store.write(move |conn| Box::pin(outbox::push(conn, "test", body))).await
}

async fn pushed(store: &Store) -> Vec<String> {
    let messages = outbox::peek(store, "test", u16::MAX).await.unwrap();
    messages.into_iter().map(|message| message.body).collect()
}

async fn execute(store: &Store, sql: &'static str) -> Result<(), StoreError> {
    store.write(move |conn| Box::pin(sqlx::raw_sql(sql).execute(conn))).await.map(drop)
}
