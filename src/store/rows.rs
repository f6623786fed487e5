//! Statements over many rows. PostgreSQL may be far away, so there each takes one round trip, however many rows it has.

use std::fmt::Write;

use sqlx::{
    Any, AssertSqlSafe, Postgres,
    any::{AnyArguments, AnyRow},
    postgres::PgArguments,
    query::Query,
};

use super::Connection;

/// SQLite gets its rows in parts of these sizes, so that each statement is prepared only once. Binding one takes it time
/// that is quadratic in the parameters.
const LIST_SIZES: [usize; 4] = [1, 8, 32, 128];
const ROW_COUNTS: [usize; 5] = [32, 16, 8, 3, 1];
const MOST_PARAMETERS: usize = 128;

/// One value of a row.
pub enum Cell {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

impl Cell {
    pub fn integer(value: i64) -> Self {
        Self::Integer(Some(value))
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Some(text.into()))
    }

    pub fn bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bytes(Some(bytes.as_ref().to_vec()))
    }
}

/// Runs `sql` with the chain as `$1` and `values` as the list in `IN {}`.
pub async fn among(
    conn: &mut Connection,
    sql: &'static str,
    chain: &str,
    values: Vec<Vec<u8>>,
) -> sqlx::Result<Vec<AnyRow>> {
    if values.is_empty() {
        return Ok(Vec::new());
    }
    if let Connection::Postgres(server) = conn {
        let statement = sqlx::query(AssertSqlSafe(sql.replace("IN {}", "= ANY($2)"))).bind(chain).bind(values);
        return statement.fetch_all(server).await?.iter().map(AnyRow::try_from).collect();
    }
    let mut found = Vec::new();
    for part in values.chunks(LIST_SIZES[LIST_SIZES.len() - 1]) {
        let size = LIST_SIZES.into_iter().find(|size| *size >= part.len()).unwrap_or(part.len());
        let mut statement = sqlx::query(AssertSqlSafe(sql.replace("{}", &tuples(2, size, 1)))).bind(chain);
        for index in 0..size {
            statement = statement.bind(part.get(index).cloned());
        }
        found.extend(statement.fetch_all(&mut *conn).await?);
    }
    Ok(found)
}

/// Runs `sql` with `rows` as `VALUES {}`. All rows have the same kinds of cell in the same order.
pub async fn with_values(conn: &mut Connection, sql: &str, rows: Vec<Vec<Cell>>) -> sqlx::Result<Vec<AnyRow>> {
    let Some(width) = rows.first().map(Vec::len) else { return Ok(Vec::new()) };
    if let Connection::Postgres(server) = conn {
        let sql = sql.replace("VALUES {}", &format!("SELECT * FROM UNNEST{}", tuples(1, width, 1)));
        let statement = columns(rows, width).into_iter().fold(sqlx::query(AssertSqlSafe(sql)), bind_column);
        return statement.fetch_all(server).await?.iter().map(AnyRow::try_from).collect();
    }
    let mut rows = rows.into_iter();
    let mut found = Vec::new();
    for count in ROW_COUNTS.into_iter().filter(|count| count * width <= MOST_PARAMETERS) {
        while rows.len() >= count {
            let statement = sqlx::query(AssertSqlSafe(sql.replace("{}", &tuples(1, width, count))));
            let statement = rows.by_ref().take(count).flatten().fold(statement, bind_cell);
            found.extend(statement.fetch_all(&mut *conn).await?);
        }
    }
    Ok(found)
}

fn bind_cell(statement: Query<'_, Any, AnyArguments>, cell: Cell) -> Query<'_, Any, AnyArguments> {
    match cell {
        Cell::Integer(value) => statement.bind(value),
        Cell::Text(value) => statement.bind(value),
        Cell::Bytes(value) => statement.bind(value),
    }
}

/// Only the list of its own kind has anything in it.
#[derive(Clone, Default)]
struct Column {
    integers: Vec<Option<i64>>,
    texts: Vec<Option<String>>,
    bytes: Vec<Option<Vec<u8>>>,
}

fn columns(rows: Vec<Vec<Cell>>, width: usize) -> Vec<Column> {
    let mut columns = vec![Column::default(); width];
    for row in rows {
        for (column, cell) in columns.iter_mut().zip(row) {
            match cell {
                Cell::Integer(value) => column.integers.push(value),
                Cell::Text(value) => column.texts.push(value),
                Cell::Bytes(value) => column.bytes.push(value),
            }
        }
    }
    columns
}

fn bind_column(statement: Query<'_, Postgres, PgArguments>, column: Column) -> Query<'_, Postgres, PgArguments> {
    if !column.integers.is_empty() {
        statement.bind(column.integers)
    } else if !column.texts.is_empty() {
        statement.bind(column.texts)
    } else {
        statement.bind(column.bytes)
    }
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
