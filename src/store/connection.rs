//! A connection to either database, which runs queries that are written for both.
//!
//! sqlx's own `AnyConnection` can be opened only from a URL, and no URL can leave out the start-up parameter that
//! PgBouncer refuses.

use std::future::ready;

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use sqlx::{
    Any, Connection as _, Either, Error, Execute, Executor, PgConnection, SqlStr, SqliteConnection,
    any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo},
};
use sqlx_core::any::AnyConnectionBackend;

#[derive(Debug)]
pub enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Connection {
    pub(super) async fn close(self) {
        let _ = match self {
            Self::Sqlite(conn) => conn.close().await,
            Self::Postgres(conn) => conn.close().await,
        };
    }

    fn driver(&mut self) -> &mut dyn AnyConnectionBackend {
        match self {
            Self::Sqlite(conn) => conn,
            Self::Postgres(conn) => conn,
        }
    }
}

impl<'c> Executor<'c> for &'c mut Connection {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, mut query: E) -> BoxStream<'e, sqlx::Result<Either<AnyQueryResult, AnyRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        match (query.take_arguments(), query.persistent()) {
            (Ok(arguments), is_cached) => self.driver().fetch_many(query.sql(), is_cached, arguments),
            (Err(error), _) => stream::iter([Err(Error::Encode(error))]).boxed(),
        }
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, mut query: E) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        match (query.take_arguments(), query.persistent()) {
            (Ok(arguments), is_cached) => self.driver().fetch_optional(query.sql(), is_cached, arguments),
            (Err(error), _) => ready(Err(Error::Encode(error))).boxed(),
        }
    }

    fn prepare_with<'e>(self, sql: SqlStr, types: &[AnyTypeInfo]) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'c: 'e,
    {
        self.driver().prepare_with(sql, types)
    }
}
