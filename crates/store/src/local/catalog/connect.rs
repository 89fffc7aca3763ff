//! Opening the database, creating it, and refusing one that is not ours to touch.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::{Code, Error, Result, folder};

/// The format of the whole data folder, blob files included. Kept in SQLite's `user_version`.
const FORMAT: i64 = STEPS.len() as i64;

/// Each makes the next format out of the one before. A new database takes them all.
const STEPS: [&str; 2] = [include_str!("schema.sql"), include_str!("format_2.sql")];

/// The size, in bytes, past which the write-ahead log is made to start again.
pub(super) const LOG_LIMIT: u64 = 48 << 20;

/// The size at which SQLite copies it into the database. Half of this made small writes a tenth slower.
const CHECKPOINT_BYTES: u64 = 32 << 20;

pub(super) fn open_or_create(folder: &Path, path: &Path) -> Result<Connection> {
    let connection = match open_existing(path)? {
        Some(connection) => connection,
        None => {
            let _setup = folder::setup_lock(folder)?;
            open_existing(path)?.map_or_else(|| create(folder, path), Ok)?
        }
    };
    // A long log lets one checkpoint write a page that many commits changed. Reusing the log's file spares each sync a
    // change of size.
    connection.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_BYTES / 4096)?;
    connection.pragma_update(None, "journal_size_limit", LOG_LIMIT)?;
    // A deleted small object would otherwise stay readable in the file's free pages.
    connection.execute_batch("PRAGMA secure_delete = ON; PRAGMA cache_size = -8192")?;
    Ok(connection)
}

/// `None` if the database is missing, or its creator has not finished.
fn open_existing(path: &Path) -> Result<Option<Connection>> {
    if !path.exists() {
        return Ok(None);
    }
    let connection = open(path)?;
    match format_of(&connection)? {
        0 => return Ok(None),
        1..FORMAT => upgrade(&connection)?,
        _ => {}
    }
    check_format(&connection)?;
    Ok(Some(connection))
}

fn create(folder: &Path, path: &Path) -> Result<Connection> {
    if std::fs::read_dir(folder.join("blobs")).is_ok_and(|mut shelves| shelves.next().is_some()) {
        // A new database would take every one of those files for an orphan.
        return Err(Error::new(
            Code::IncompatibleFolder,
            "holdall.db is missing or empty, but blobs/ holds stored objects",
        )
        .with_hint("Put the database back, or move blobs/ away to start afresh."));
    }
    if !path.exists() {
        // SQLite would let everyone read it. It gives the log the database's own permissions.
        folder::private_file().create_new(true).open(path)?;
    }
    let connection = open(path)?;
    // Vacuuming can only be chosen before the first table exists.
    connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
    // Guards against a power cut that keeps the log but loses the database's name.
    folder::sync_dir(folder)?;
    upgrade(&connection)?;
    Ok(connection)
}

pub(super) fn in_memory() -> Result<Connection> {
    let connection = Connection::open_in_memory()?;
    connection.set_prepared_statement_cache_capacity(128);
    // After a page splits, SQLite's commit walks its whole cache, which here is the database. Larger pages split less
    // often, and there are fewer to walk.
    connection.execute_batch("PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL")?;
    upgrade(&connection)?;
    Ok(connection)
}

/// One transaction, so a crash leaves the old format whole.
fn upgrade(connection: &Connection) -> Result<()> {
    connection.execute_batch("BEGIN IMMEDIATE")?;
    // Read under the lock, because another process may have been quicker.
    let found = format_of(connection)?;
    for (step, format) in STEPS.iter().zip(1..).filter(|(_, format)| *format > found) {
        connection.execute_batch(&format!("{step}; PRAGMA user_version = {format}"))?;
    }
    Ok(connection.execute_batch("COMMIT")?)
}

pub(super) fn open(path: &Path) -> Result<Connection> {
    let mut connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.set_prepared_statement_cache_capacity(128);
    connection.busy_handler(Some(wait_for_other_process))?;
    // FULL syncs the log before each commit returns. On macOS only fullfsync gets past the drive's cache.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

/// Opens a database of this format or an older one, and upgrades nothing.
pub(in crate::local) fn open_as_it_is(path: &Path) -> Result<Connection> {
    let connection = open(path)?;
    match format_of(&connection)? {
        0 => Err(Error::new(Code::DataCorrupted, "the database is empty")),
        found if found > FORMAT => check_format(&connection).map(|()| connection),
        _ => Ok(connection),
    }
}

pub(in crate::local) fn is_of_older_format(path: &Path) -> bool {
    matches!(open(path).and_then(|connection| format_of(&connection)), Ok(1..FORMAT))
}

/// Copies the whole log into the database, so that the next write starts it again. `false` if others were in the way.
///
/// SQLite's own checkpoints do that only in a moment when nobody else is using the log, which under load never comes.
pub(super) fn restart_log(connection: &mut Connection, mode: &str) -> Result<bool> {
    // Writers wait while this does, so it soon gives up on a long reader.
    connection.busy_handler(Some(|attempts| wait_for_other_process(attempts) && attempts < 300))?;
    let busy = connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.get::<_, bool>(0));
    connection.busy_handler(Some(wait_for_other_process))?;
    Ok(!busy?)
}

/// Waits about half a minute in all. SQLite's own handler backs off to 100 ms, in which a busier process takes the
/// lock hundreds of times.
fn wait_for_other_process(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if attempts < 100 { 100 } else { 1000 }));
    attempts < 30_000
}

fn format_of(connection: &Connection) -> Result<i64> {
    Ok(connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?)
}

/// Every transaction checks, because a newer Holdall may upgrade the folder under a running process.
pub(super) fn check_format(connection: &Connection) -> Result<()> {
    with_format_checked(connection, || Ok(()))
}

/// The statement that checks is still running during `work`.
pub(super) fn with_format_checked<T>(connection: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut statement = connection.prepare_cached("PRAGMA user_version")?;
    let mut rows = statement.raw_query();
    let found: i64 = rows.next()?.map_or(Ok(0), |row| row.get(0))?;
    if found == FORMAT {
        return work();
    }
    // Closing would otherwise copy the newer program's log into the database.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let message = format!("the data folder has format {found}, from a newer Holdall; this one reads format {FORMAT}");
    Err(Error::new(Code::IncompatibleFolder, message).with_hint("Upgrade Holdall. The folder was left untouched."))
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::storage_full(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::new(Code::DataCorrupted, format!("the database is damaged: {error}"))
            }
            Some(ErrorCode::DatabaseBusy) => {
                Self::new(Code::ServiceUnavailable, "another process has held the data folder's lock for too long")
                    .with_hint("Try again. If it goes on, look for a stopped holdall process.")
            }
            _ => Self::internal(error).about("database"),
        }
    }
}
