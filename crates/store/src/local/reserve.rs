//! Space that is set aside, so that deleting works on a full disk.
//!
//! A delete is a write to the log. The log can be used again only once it has been copied into the database, which
//! must grow for that. So the file `reserve` holds that much and a margin. A delete that fails gives it up, and no
//! new content is taken until it is whole again.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::catalog::Tx;
use super::{Engine, INLINE_LIMIT};
use crate::{Code, Error, Result, folder};

const MARGIN: u64 = 2 << 20;

/// How much a process stores between two looks at the reserve. Several together stay within the margin.
const REVIEW_BYTES: u64 = 256 << 10;

/// About what an object takes besides its bytes.
const ROW_BYTES: u64 = 1024;

/// With less than this free, the log is kept short.
const ROOMY_BYTES: u64 = 128 << 20;

/// Another write may take the room that was just made.
const ATTEMPTS: usize = 4;

pub(super) struct Reserve {
    folder: PathBuf,
    unreviewed: AtomicU64,
}

impl Reserve {
    pub fn of(folder: &Path) -> Self {
        Self { folder: folder.into(), unreviewed: AtomicU64::new(REVIEW_BYTES) }
    }

    /// Calls `open`, which needs room for the log and its index, and again without the reserve if it must.
    pub fn open_despite_a_full_disk<T>(&self, open: impl Fn() -> Result<T>) -> Result<T> {
        match open() {
            Err(error) if may_be_for_room(&error) && self.hold().and_then(|held| self.release(&held)).is_ok() => open(),
            opened => opened,
        }
    }

    /// The file, locked, so that no thread or process takes back the room that another is using.
    fn hold(&self) -> io::Result<File> {
        let file = folder::lock_file(&self.folder.join("reserve"))?;
        file.lock().map(|()| file)
    }

    fn release(&self, held: &File) -> io::Result<()> {
        self.unreviewed.store(REVIEW_BYTES, Ordering::Relaxed);
        held.set_len(0)
    }

    /// Whether the log takes room that `incoming` bytes, or those after them, may need.
    fn is_log_in_the_way(&self, incoming: u64) -> bool {
        self.length("holdall.db-wal") > MARGIN && free_bytes(&self.folder) < incoming.saturating_add(ROOMY_BYTES)
    }

    fn length(&self, name: &str) -> u64 {
        self.folder.join(name).metadata().map_or(0, |file| file.len())
    }
}

fn resize(file: &File, bytes: u64) -> io::Result<()> {
    let length = file.metadata()?.len();
    if bytes <= length { file.set_len(bytes) } else { allocate(file, length, bytes - length) }
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, from: u64, bytes: u64) -> io::Result<()> {
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), from, bytes) {
        Err(rustix::io::Errno::OPNOTSUPP) => write_zeros(file, from, bytes),
        allocated => Ok(allocated?),
    }
}

#[cfg(not(target_os = "linux"))]
use write_zeros as allocate;

#[cfg(target_os = "linux")]
fn free_bytes(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(target_os = "linux"))]
fn free_bytes(_: &Path) -> u64 {
    u64::MAX
}

fn write_zeros(mut file: &File, from: u64, bytes: u64) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(from))?;
    io::copy(&mut io::Read::take(io::repeat(0), bytes), &mut file).map(drop)
}

/// SQLite reports a log index that cannot grow as an I/O error.
fn may_be_for_room(error: &Error) -> bool {
    matches!(error.code, Code::StorageFull | Code::InternalError)
}

impl Engine {
    /// Refuses new content, of `length` if that is known, that would take the reserve's room.
    pub(super) async fn admit_content(self: &Arc<Self>, length: Option<u64>) -> Result<()> {
        let Some(reserve) = &self.reserve else { return Ok(()) };
        let bytes = length.filter(|length| *length <= INLINE_LIMIT as u64).map_or(REVIEW_BYTES, |n| n + ROW_BYTES);
        if reserve.unreviewed.fetch_add(bytes, Ordering::Relaxed) + bytes < REVIEW_BYTES {
            return Ok(());
        }
        if reserve.is_log_in_the_way(length.unwrap_or(0)) {
            // If the disk is too full for this, the write will say so.
            let _ = self.blocking(|engine| engine.catalog.empty_log()).await;
        }
        if reserve.length("reserve") < self.reserve_needed(reserve)? {
            self.blocking(Self::restore_reserve).await?;
        }
        reserve.unreviewed.store(0, Ordering::Relaxed);
        Ok(())
    }

    /// Brings the reserve to the size that is needed now.
    pub(super) fn restore_reserve(&self) -> Result<()> {
        let Some(reserve) = &self.reserve else { return Ok(()) };
        if reserve.length("reserve") == self.reserve_needed(reserve)? {
            return Ok(());
        }
        let held = reserve.hold()?;
        let restore = || Ok(resize(&held, self.reserve_needed(reserve)?)?);
        match restore() {
            // With the log emptied there is more room, and less is needed.
            Err(Error { code: Code::StorageFull, .. }) => {
                self.make_room(reserve, &held).and_then(|()| restore()).inspect_err(|_| drop(reserve.release(&held)))
            }
            restored => restored,
        }
    }

    fn reserve_needed(&self, reserve: &Reserve) -> Result<u64> {
        let size = |tx: &Tx| Ok(tx.value::<u64>("PRAGMA page_count", [])? * tx.value::<u64>("PRAGMA page_size", [])?);
        let growth = self.catalog.read(size)?.saturating_sub(reserve.length("holdall.db"));
        Ok(MARGIN + growth.next_multiple_of(MARGIN))
    }

    fn make_room(&self, reserve: &Reserve, held: &File) -> Result<()> {
        reserve.release(held)?;
        self.catalog.empty_log()
    }

    /// Like `Catalog::write`, for a change that frees space and so may use the reserve.
    pub(super) async fn write_to_free<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl Fn(&Tx) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let change = Arc::new(change);
        let attempt = || {
            let change = change.clone();
            self.catalog.write(move |tx| change(tx))
        };
        for _ in 1..ATTEMPTS {
            match attempt().await {
                Err(error) if self.reserve.is_some() && may_be_for_room(&error) => {
                    let make_room = |engine: &Self| {
                        engine.reserve.iter().try_for_each(|reserve| engine.make_room(reserve, &reserve.hold()?))
                    };
                    // A failure shows in the next attempt.
                    let _ = self.blocking(make_room).await;
                }
                outcome => return outcome,
            }
        }
        attempt().await
    }
}
