//! Statements over many rows. Their sizes come from a short list, so each is prepared only once.

use std::fmt::Write;

use serde::de::DeserializeOwned;
use sqlx::{
    Any, AssertSqlSafe, Row,
    any::{AnyArguments, AnyRow},
};

use super::{Lane, Record};
use crate::store::Connection;

pub type Statement = sqlx::query::Query<'static, Any, AnyArguments>;

const LIST_SIZES: [usize; 4] = [1, 8, 32, 128];
/// Binding a statement takes SQLite time that is quadratic in its parameters.
const INSERT_SIZES: [usize; 3] = [8, 3, 1];

/// Runs `sql` with the chain as `$1` and `values` as the list `{}`, in as many parts as it takes.
pub async fn among(
    conn: &mut Connection,
    sql: &'static str,
    chain: &str,
    values: Vec<Vec<u8>>,
) -> sqlx::Result<Vec<AnyRow>> {
    let mut rows = Vec::new();
    for part in values.chunks(LIST_SIZES[LIST_SIZES.len() - 1]) {
        let size = LIST_SIZES.into_iter().find(|size| *size >= part.len()).unwrap_or(part.len());
        let mut statement = sqlx::query(AssertSqlSafe(sql.replace("{}", &tuples(2, size, 1)))).bind(chain);
        for index in 0..size {
            statement = statement.bind(part.get(index).cloned());
        }
        rows.extend(statement.fetch_all(&mut *conn).await?);
    }
    Ok(rows)
}

/// Runs `sql` with `rows` as the values `{}`. `bind` binds the `width` values of one row.
pub async fn insert<T: Sync>(
    conn: &mut Connection,
    sql: &'static str,
    width: usize,
    mut rows: &[T],
    bind: impl Fn(Statement, &T) -> Statement + Send,
) -> sqlx::Result<()> {
    for size in INSERT_SIZES {
        while let Some((part, rest)) = rows.split_at_checked(size) {
            let statement = sqlx::query(AssertSqlSafe(sql.replace("{}", &tuples(1, width, size))));
            part.iter().fold(statement, &bind).execute(&mut *conn).await?;
            rows = rest;
        }
    }
    Ok(())
}

/// Such as `($1,$2),($3,$4)`.
pub fn tuples(first: usize, width: usize, count: usize) -> String {
    let mut text = String::new();
    for index in 0..width * count {
        let separator = match index {
            0 => "(",
            _ if index % width == 0 => "),(",
            _ => ",",
        };
        let _ = write!(text, "{separator}${}", first + index);
    }
    text + ")"
}

/// Clamped, which keeps the order: the exact value is in the record.
pub fn integer(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

pub fn lane(lane: Lane) -> Vec<u8> {
    match lane {
        Lane::Sender(address) => address.to_vec(),
        Lane::Alone(hash) => hash.to_vec(),
    }
}

pub fn json<T: DeserializeOwned>(row: &AnyRow, column: usize) -> sqlx::Result<T> {
    serde_json::from_str(&row.try_get::<String, _>(column)?).map_err(sqlx::Error::decode)
}

/// A hash or an address.
pub fn bytes<T: for<'a> TryFrom<&'a [u8], Error = std::array::TryFromSliceError>>(
    row: &AnyRow,
    column: usize,
) -> sqlx::Result<T> {
    T::try_from(&row.try_get::<Vec<u8>, _>(column)?).map_err(sqlx::Error::decode)
}

pub fn records(rows: &[AnyRow]) -> sqlx::Result<Vec<Record>> {
    rows.iter().map(|row| json(row, 0)).collect()
}
