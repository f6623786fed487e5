//! Between the values of a record and those of its row.

use serde::de::DeserializeOwned;
use sqlx::{
    Any, Row,
    any::{AnyArguments, AnyRow},
};

use super::{Lane, Record};

pub type Statement = sqlx::query::Query<'static, Any, AnyArguments>;

/// The `finished_at` of a displaced record. It keeps the record from being pruned while its alert fires.
pub const NEVER_PRUNED: i64 = i64::MAX;

/// The outbox queue that holds a chain's status changes.
pub fn outbox_queue(chain: &str) -> String {
    format!("transactions:{chain}")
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
