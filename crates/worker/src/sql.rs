//! One read-only statement over a loaded table.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::sync::mpsc::channel;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use crate::results::Results;
use crate::save::{TableWriter, delimited};
use crate::table::Cell;
use crate::{Answered, Fault, Result, Wanted, clip, sql_case, sql_functions};

const MAX_VALUE_BYTES: i32 = 256 << 20;

/// A worker can make no temporary files, and with `temp_store = MEMORY` SQLite sorts everything as one list, which misses
/// the processor's cache at each step. With a main database in `memdb`, it sorts short runs into files that lie in memory.
pub fn open(table: &Path) -> Result<Connection> {
    let database = Connection::open_with_flags_and_vfs("sorting", OpenFlags::default(), "memdb")?;
    let path = percent_encode(table.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let files = if cfg!(windows) { "win32" } else { "unix" };
    database.execute("ATTACH ? AS loaded", [format!("file:{path}?vfs={files}&mode=ro")])?;
    database.execute_batch("PRAGMA temp_store = FILE; PRAGMA cache_size = -1024; PRAGMA loaded.cache_size = -8192")?;
    Ok(database)
}

pub fn run(
    database: &mut Connection,
    query: &str,
    wanted: Wanted,
    output: &mut (impl Write + Send),
) -> Result<Answered> {
    let notes: Vec<(Option<String>, String)> = database
        .prepare("SELECT subject, note FROM notes")?
        .query_map([], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    let columns = database.prepare("SELECT * FROM t")?.column_names().collect::<Vec<_>>().join(", ");
    let wrong = |error: rusqlite::Error| {
        let cause = match error {
            // A sort has filled the gigabyte that a file in memory may have.
            _ if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull) => "out of memory".into(),
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            error => error.to_string(),
        };
        let hint = format!("Write one SELECT in SQLite's dialect. The table is t, with: {}.", clip(&columns, 2000));
        Fault::new(format!("the SQL failed: {cause}"), hint)
    };
    // Otherwise a misspelt "column" is taken for a string.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    database.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    sql_functions::register(database)?;
    sql_case::register(database)?;
    let (reads, read) = channel();
    database.authorizer(Some(move |context: AuthContext| match context.action {
        AuthAction::Read { column_name, .. } => {
            reads.send(column_name.to_owned()).map_or(Authorization::Deny, |()| Authorization::Allow)
        }
        AuthAction::Function { function_name: "load_extension" } => Authorization::Deny,
        AuthAction::Select | AuthAction::Recursive | AuthAction::Function { .. } => Authorization::Allow,
        _ => Authorization::Deny,
    }))?;
    let mut statement = database.prepare(query).map_err(wrong)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(wrong(rusqlite::Error::InvalidQuery));
    }
    let used: BTreeSet<String> = read.try_iter().collect();
    let relevant = notes.into_iter().filter(|(column, _)| column.as_ref().is_none_or(|column| used.contains(column)));
    let mut notes: Vec<_> = relevant.map(|(_, note)| note).collect();

    let names: Vec<String> = statement.column_names().map(String::from).collect();
    let mut results = Results::new(wanted);
    results.show(|| delimited(&names.iter().map(|name| Cell::Text(name.into())).collect::<Vec<_>>(), ','));
    let mut saved = wanted.save.map(|format| TableWriter::new(format, &names, output)).transpose()?;
    let mut rows = statement.query([]).map_err(wrong)?;
    while !results.has_enough()
        && let Some(row) = rows.next().map_err(wrong)?
    {
        let cells: Vec<_> = (0..names.len()).map(|index| cell(row.get_ref_unwrap(index))).collect();
        results.rows += 1;
        results.show(|| delimited(&cells, ','));
        saved.as_mut().map(|saved| saved.row(&cells)).transpose()?;
    }
    notes.splice(..0, saved.map(TableWriter::finish).transpose()?.flatten());
    Ok(results.finish(notes))
}

fn cell(value: ValueRef) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(value) => Cell::Int(value),
        ValueRef::Real(value) => Cell::Real(value),
        ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text)),
        ValueRef::Blob(bytes) => Cell::Text(hex::encode(bytes).into()),
    }
}
