//! One transaction, with one idea of the time.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};
use rusqlite::{CachedStatement, Connection, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::connect::{check_format, with_format_checked};
use crate::local::vault::StagedFile;
use crate::{Code, Error, Result, Timestamp};

/// Rolls back when dropped.
pub(in crate::local) struct Tx<'c> {
    connection: &'c Connection,
    pub now: Timestamp,
    /// Read from the database on first use, and written back at the commit.
    next_id: Cell<Option<i64>>,
    /// Files that rows of this transaction name.
    adopted: RefCell<Vec<Arc<StagedFile>>>,
}

impl<'c> Tx<'c> {
    /// Runs queries on one snapshot. SQLite keeps a snapshot while any statement is unfinished, so the check of the
    /// format holds it, which spares each read a BEGIN and a ROLLBACK.
    pub(super) fn read<T>(
        connection: &'c Connection,
        now: Timestamp,
        queries: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        with_format_checked(connection, || queries(&Self::at(connection, now)))
    }

    /// Reads the clock only once it holds the lock, so that times rise in the order of commits.
    pub(super) fn begin_write(connection: &'c Connection, now: impl FnOnce() -> Timestamp) -> Result<Self> {
        connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let tx = Self::at(connection, now());
        check_format(connection)?;
        Ok(tx)
    }

    fn at(connection: &'c Connection, now: Timestamp) -> Self {
        Self { connection, now, next_id: Cell::new(None), adopted: RefCell::default() }
    }

    pub(super) fn commit(self) -> Result<()> {
        if let Some(next) = self.next_id.get() {
            self.run("UPDATE counter SET next = ?", [next])?;
        }
        let result = self.run("COMMIT", []);
        // A commit whose sync failed may still be found after a restart, so its files must stay. If it is not, they
        // are reclaimed with their shelf.
        if !result.as_ref().is_err_and(|error| error.code == Code::StorageFull) {
            self.adopted.take().iter().for_each(|file| file.keep());
        }
        result.map(drop)
    }

    pub(super) fn rows_changed(&self) -> u64 {
        self.connection.total_changes()
    }

    /// SQLite ends a transaction by itself on some errors.
    pub(super) fn is_open(&self) -> bool {
        !self.connection.is_autocommit()
    }

    pub fn new_id(&self) -> Result<i64> {
        let id = self.next_id.get().map_or_else(|| self.value("SELECT next FROM counter", []), Ok)?;
        self.next_id.set(Some(id + 1));
        Ok(id)
    }

    /// Keeps the file if this transaction commits.
    pub fn adopt(&self, file: &Arc<StagedFile>) {
        self.adopted.borrow_mut().push(file.clone());
    }

    pub fn prepare(&self, sql: &str) -> Result<CachedStatement<'c>> {
        Ok(self.connection.prepare_cached(sql)?)
    }

    /// Returns how many rows changed.
    pub fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare(sql)?.execute(params)?)
    }

    pub fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self.prepare(sql)?.query_row(params, |row| row.get(0))?)
    }

    pub fn first<T>(&self, sql: &str, params: impl Params, read: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>> {
        self.prepare(sql)?.query(params)?.next()?.map(read).transpose()
    }

    pub fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.prepare(sql)?.query_and_then(params, read)?.collect()
    }
}

impl Drop for Tx<'_> {
    fn drop(&mut self) {
        if self.is_open()
            && let Err(error) = self.run("ROLLBACK", [])
        {
            tracing::error!("cannot roll back: {error}");
        }
    }
}

pub(in crate::local) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

pub(in crate::local) fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str().map_err(Error::internal)?).map_err(Error::internal)
}

impl ToSql for Timestamp {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(assign)
    }
}

impl FromSql for Timestamp {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}
