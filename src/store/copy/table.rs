//! One table's rows, streamed from one database to the other, so that memory does not grow with the store.

use alloy::primitives::{Keccak256, U256};
use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Executor, Row, any::AnyRow};

use crate::store::{
    Connection,
    rows::{Cell, with_values},
};

const ROWS_AT_ONCE: usize = 512;
/// An insert is cut short at this many bytes, since a blob transaction can have a megabyte.
const MOST_BYTES: usize = 8 << 20;

pub struct Table {
    pub name: &'static str,
    columns: Vec<(String, Kind)>,
}

#[derive(Clone, Copy)]
enum Kind {
    Integer,
    Text,
    Bytes,
}

/// The same for the same rows in any order.
#[derive(Debug, Default, PartialEq)]
pub struct Digest {
    pub rows: u64,
    sum: U256,
}

impl Table {
    pub async fn describe(conn: &mut Connection, name: &'static str) -> sqlx::Result<Self> {
        let sql = match conn {
            Connection::Sqlite(_) => "SELECT name, lower(type) FROM pragma_table_info($1)",
            Connection::Postgres(_) => {
                "SELECT CAST(attname AS TEXT), format_type(atttypid, NULL) FROM pg_attribute
                 WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
            }
        };
        let columns: Vec<(String, String)> = sqlx::query_as(sql).bind(name).fetch_all(conn).await?;
        let kind = |declared: &str| match declared {
            "text" => Kind::Text,
            "blob" | "bytea" => Kind::Bytes,
            _ => Kind::Integer,
        };
        Ok(Self { name, columns: columns.into_iter().map(|(column, declared)| (column, kind(&declared))).collect() })
    }

    /// `report` is given the rows that are done, and how many there are.
    pub async fn copy(
        &self,
        reader: &mut Connection,
        writer: &mut Connection,
        mut report: impl FnMut(u64, u64),
    ) -> sqlx::Result<()> {
        let count = reader.fetch_one(AssertSqlSafe(format!("SELECT COUNT(*) FROM {}", self.name))).await?;
        let total = count.try_get::<i64, _>(0)?.cast_unsigned();
        let mut rows = sqlx::query(self.select()).fetch(reader);
        let mut batch = Vec::new();
        let mut size = 0;
        let mut done = 0;
        while let Some(row) = rows.try_next().await? {
            let values = self.read(&row)?;
            size += values.iter().filter_map(|value| value.with_bytes(<[u8]>::len)).sum::<usize>();
            batch.push(values);
            done += 1;
            if batch.len() == ROWS_AT_ONCE || size >= MOST_BYTES {
                self.insert(writer, std::mem::take(&mut batch)).await?;
                size = 0;
                report(done, total);
            }
        }
        if !batch.is_empty() {
            self.insert(writer, batch).await?;
            report(done, total);
        }
        Ok(())
    }

    pub async fn digest(&self, conn: &mut Connection) -> sqlx::Result<Digest> {
        let mut rows = sqlx::query(self.select()).fetch(conn);
        let mut digest = Digest::default();
        while let Some(row) = rows.try_next().await? {
            let mut hash = Keccak256::new();
            for value in self.read(&row)? {
                hash.update(value.with_bytes(<[u8]>::len).unwrap_or(usize::MAX).to_be_bytes());
                value.with_bytes(|bytes| hash.update(bytes));
            }
            digest.rows += 1;
            digest.sum = digest.sum.wrapping_add(U256::from_be_bytes(hash.finalize().0));
        }
        Ok(digest)
    }

    fn names(&self) -> String {
        self.columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn select(&self) -> AssertSqlSafe<String> {
        AssertSqlSafe(format!("SELECT {} FROM {}", self.names(), self.name))
    }

    fn read(&self, row: &AnyRow) -> sqlx::Result<Vec<Cell>> {
        let value = |(index, (_, kind)): (usize, &(String, Kind))| match kind {
            Kind::Integer => row.try_get(index).map(Cell::Integer),
            Kind::Text => row.try_get(index).map(Cell::Text),
            Kind::Bytes => row.try_get(index).map(Cell::Bytes),
        };
        self.columns.iter().enumerate().map(value).collect()
    }

    async fn insert(&self, conn: &mut Connection, rows: Vec<Vec<Cell>>) -> sqlx::Result<()> {
        let insert = format!("INSERT INTO {} ({}) VALUES {{}}", self.name, self.names());
        with_values(conn, &insert, rows).await.map(drop)
    }
}

impl Cell {
    /// `None` for a null.
    fn with_bytes<T>(&self, use_them: impl FnOnce(&[u8]) -> T) -> Option<T> {
        match self {
            Self::Integer(value) => value.map(|value| use_them(&value.to_be_bytes())),
            Self::Text(value) => value.as_ref().map(|value| use_them(value.as_bytes())),
            Self::Bytes(value) => value.as_deref().map(use_them),
        }
    }
}
