//! The SQLite database: its connections and transactions. The modules beside this one hold the queries.

mod bell;
mod connect;
mod readers;
mod tx;
mod writer;

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rusqlite::Connection;

pub(super) use connect::{is_of_older_format, open_as_it_is};
pub(super) use tx::{Tx, from_json, to_json};

use crate::{Clock, Result};
use bell::Bell;
use readers::Readers;
use writer::Writer;

pub(super) struct Catalog {
    clock: Clock,
    medium: Medium,
    bell: Bell,
}

enum Medium {
    /// The writer comes last, so that its connection is the one that closes the database and empties the log.
    Disk {
        path: PathBuf,
        readers: Readers,
        writer: Writer,
    },
    Memory(Mutex<Connection>),
}

impl Catalog {
    pub fn open(folder: &Path, clock: Clock) -> Result<Self> {
        let path = folder.join("holdall.db");
        let writer =
            Writer::start(connect::open_or_create(folder, &path)?, path.with_extension("db-wal"), clock.clone())?;
        Ok(Self { clock, medium: Medium::Disk { path, readers: Readers::default(), writer }, bell: Bell::default() })
    }

    pub fn in_memory(clock: Clock) -> Result<Self> {
        Ok(Self { clock, medium: Medium::Memory(Mutex::new(connect::in_memory()?)), bell: Bell::default() })
    }

    /// Runs queries on one snapshot, on the calling thread: a lookup takes less time than handing it to another.
    pub fn read<T>(&self, queries: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.with_connection(|connection| Tx::read(connection, self.clock.now(), queries))
    }

    /// Makes a change and returns once it is durable.
    ///
    /// `change` may run twice, the first time in a transaction that was rolled back. It should refuse before it writes
    /// anything, or the changes queued with it have to commit one by one.
    pub async fn write<T: Send + 'static>(&self, change: impl Fn(&Tx) -> Result<T> + Send + 'static) -> Result<T> {
        let (job, outcome) = writer::job(change);
        match &self.medium {
            Medium::Disk { writer, .. } => writer.submit(job),
            Medium::Memory(connection) => writer::commit(&connection.lock(), &self.clock, vec![job]),
        }
        let outcome = outcome.await;
        self.bell.ring();
        outcome
    }

    /// Copies the write-ahead log into the database, as far as no reader or writer is in the way.
    pub fn checkpoint(&self) -> Result<()> {
        self.with_connection(|connection| Ok(connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?))
    }

    /// Likewise, and gives the log's space back. It soon gives up on a reader.
    pub fn empty_log(&self) -> Result<()> {
        let Medium::Disk { path, .. } = &self.medium else { return Ok(()) };
        let mut connection = connect::open(path)?;
        if !connect::restart_log(&mut connection, "TRUNCATE")? {
            // Another checkpoint makes this one give up at once.
            std::thread::sleep(std::time::Duration::from_millis(200));
            connect::restart_log(&mut connection, "TRUNCATE")?;
        }
        Ok(())
    }

    fn with_connection<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        match &self.medium {
            Medium::Memory(connection) => work(&connection.lock()),
            Medium::Disk { path, readers, .. } => readers.lend(path, work),
        }
    }
}
