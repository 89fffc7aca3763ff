//! The second pass, which puts the rows into SQLite.

use std::ops::ControlFlow;

use rusqlite::types::Null;
use rusqlite::{Connection, Statement, params};

use super::column::Type;
use super::{Cell, Input, Profile, scan};
use crate::{Reading, Result};

/// Returns the number of rows.
pub fn load(reading: &Reading, mut input: Input, database: &Connection) -> Result<u64> {
    let Profile { columns, notes, rows, .. } = Profile::of(reading, &mut input, None)?;
    // The server syncs the finished file, and throws away any other.
    database.execute_batch(
        "PRAGMA page_size = 32768; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
         CREATE TABLE notes (subject, note)",
    )?;
    let declared = columns.iter().map(|column| {
        let kind = if column.verdict.kind == Type::Mixed { "" } else { column.verdict.kind.name() };
        format!("\"{}\" {kind}", column.name.replace('"', "\"\"").replace('\0', ""))
    });
    database.execute(&format!("CREATE TABLE t ({})", declared.collect::<Vec<_>>().join(", ")), [])?;
    let of_columns = columns.iter().filter_map(|column| Some((Some(&column.name), column.note()?)));
    for (subject, note) in notes.into_iter().map(|note| (None, note)).chain(of_columns) {
        database.execute("INSERT INTO notes VALUES (?, ?)", params![subject, note])?;
    }
    // One statement for many rows spares SQLite a search for the table's end with each.
    let batch = (1000 / columns.len() as u64).max(1);
    let insert = |count: u64| {
        let row = format!("({})", vec!["?"; columns.len()].join(","));
        database.prepare(&format!("INSERT INTO t VALUES {}", vec![row; count.max(1) as usize].join(",")))
    };
    let (mut full, mut last, mut done) = (insert(batch)?, insert(rows % batch)?, 0);
    scan(reading, &mut input, &mut |_, cells| {
        let statement = if done < rows - rows % batch { &mut full } else { &mut last };
        let first = (done % batch) as usize * columns.len() + 1;
        for (index, column) in columns.iter().enumerate() {
            bind(statement, first + index, &column.verdict.convert(cells.get(column.index).unwrap_or(&Cell::Null)))?;
        }
        done += 1;
        if done.is_multiple_of(batch) || done == rows {
            statement.raw_execute()?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    database.execute_batch("COMMIT")?;
    Ok(rows)
}

fn bind(statement: &mut Statement, index: usize, cell: &Cell) -> rusqlite::Result<()> {
    match cell {
        Cell::Null => statement.raw_bind_parameter(index, Null),
        Cell::Bool(value) => statement.raw_bind_parameter(index, value),
        Cell::Int(value) => statement.raw_bind_parameter(index, value),
        Cell::Real(value) => statement.raw_bind_parameter(index, value),
        Cell::Text(text) | Cell::Untyped(text) => statement.raw_bind_parameter(index, &**text),
    }
}
