//! Work on a whole data folder: verifying and copying it. Servers may go on using the folder meanwhile.
//!
//! Nothing here sweeps, applies a config or upgrades the format. So a backup is as it was after it has been checked,
//! and a new Holdall can back up the folder of an old one that is still running.

mod backup;
mod verify;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;

pub use backup::backup;
pub use verify::{Damaged, Verdict, verify};

use super::catalog;
use super::vault::COLLECT_LOCK;
use crate::{Code, Error, Result, folder};

const DATABASE: &str = "holdall.db";

/// Told how many bytes are done, and how many there are in all.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

pub fn is_data_folder(folder: &Path) -> bool {
    folder.join(DATABASE).is_file()
}

/// Whether opening the folder as a store would upgrade it. A folder that cannot be read says why when it is opened.
pub fn is_of_older_format(folder: &Path) -> bool {
    is_data_folder(folder) && catalog::is_of_older_format(&folder.join(DATABASE))
}

/// A folder's database, and a lock that keeps every file that it names in place.
struct Held {
    database: Connection,
    _files: File,
}

impl Held {
    fn open(folder: &Path) -> Result<Self> {
        if !is_data_folder(folder) {
            return Err(Error::new(Code::IncompatibleFolder, format!("it is no data folder, having no {DATABASE}")));
        }
        let database = catalog::open_as_it_is(&folder.join(DATABASE))?;
        let files = folder::lock_file(&folder.join(COLLECT_LOCK))?;
        files.lock_shared()?;
        Ok(Self { database, _files: files })
    }
}

/// Does `work` on every item, on `threads` threads, and stops at the first error.
fn in_parallel<T: Sync>(items: &[T], threads: usize, work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let queue = parking_lot::Mutex::new(items.iter());
    let drain =
        || std::iter::from_fn(|| queue.lock().next()).try_for_each(&work).inspect_err(|_| *queue.lock() = [].iter());
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads.min(items.len())).map(|_| scope.spawn(drain)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().map_err(|_| Error::internal("a thread panicked"))?)
    })
}
