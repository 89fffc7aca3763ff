//! Blob files in a data folder that several processes share.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::shelf::{self, FILES_PER_SHELF, Shelf, if_exists, locked};
use super::{Abandoned, FileReader, FileWriter, Guard, Pin, StagedFile, Vault, Wait};
use crate::folder;

/// A sweep locks this to remove anything. So a shared lock on it keeps every blob file in place, as for a backup.
pub(in crate::local) const COLLECT_LOCK: &str = "collect.lock";

/// Syncing this often lets the disk work while the rest of an upload arrives. Starting the write-out is not enough for
/// a disk with a large cache of its own, as virtual ones have.
const SYNC_STEP: u64 = 8 << 20;

pub(in crate::local) struct DiskVault {
    root: PathBuf,
    /// The shelf being filled and the files started on it. A process that writes nothing large never leases one.
    shelf: Mutex<Option<(Arc<Shelf>, u32)>>,
}

impl DiskVault {
    pub fn open(root: &Path) -> io::Result<Self> {
        // Made now, because reading and collecting must work on a full disk.
        folder::create_dir(&root.join("pins"))?;
        folder::lock_file(&root.join(COLLECT_LOCK))?;
        Ok(Self { root: root.into(), shelf: Mutex::default() })
    }

    fn next_place(&self) -> io::Result<(Arc<Shelf>, u32)> {
        let mut current = self.shelf.lock();
        let place = match current.take() {
            Some((shelf, files)) if files < FILES_PER_SHELF => (shelf, files + 1),
            _ => (Arc::new(Shelf::lease(&self.root)?), 1),
        };
        Ok(current.insert(place).clone())
    }

    fn blob_path(&self, name: &str) -> PathBuf {
        self.root.join("blobs").join(name)
    }

    fn pin_path(&self, chain: i64) -> PathBuf {
        self.root.join("pins").join(chain.to_string())
    }
}

fn try_lock(path: &Path, lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<Option<Guard>> {
    let file = folder::lock_file(path)?;
    Ok(locked(lock(&file))?.then(|| Box::new(file) as Guard))
}

impl Vault for DiskVault {
    fn create(self: Arc<Self>) -> io::Result<(StagedFile, Box<dyn FileWriter>)> {
        let (shelf, number) = self.next_place()?;
        let name = format!("{}/{number}", shelf.name);
        let file = folder::private_file().create_new(true).open(self.blob_path(&name))?;
        let writer = Writer { file, shelf: shelf.clone(), written: 0, syncing: None, synced: 0 };
        Ok((StagedFile::new(name, self, Box::new(shelf)), Box::new(writer)))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn FileReader>> {
        Ok(Arc::new(File::open(self.blob_path(name))?))
    }

    fn remove(&self, names: &[String]) -> io::Result<()> {
        for name in names {
            if_exists(fs::remove_file(self.blob_path(name)))?;
        }
        let shelves: BTreeSet<&str> = names.iter().filter_map(|name| name.split('/').next()).collect();
        for shelf in shelves {
            // Guards against a power cut that brings a file back after its row in `dead_files` has gone.
            if_exists(folder::sync_dir(&self.blob_path(shelf)))?;
            shelf::remove_if_spent(&self.root, shelf);
        }
        Ok(())
    }

    fn abandoned(&self) -> io::Result<Option<Abandoned>> {
        shelf::abandoned(&self.root)
    }

    fn start_collecting(&self) -> io::Result<Option<Guard>> {
        try_lock(&self.root.join(COLLECT_LOCK), File::try_lock)
    }

    fn pin(&self, chain: i64) -> io::Result<Option<Pin>> {
        // With no room for even an empty file, the reader holds off all collection instead.
        let lock = try_lock(&self.pin_path(chain), File::try_lock_shared)
            .or_else(|_| try_lock(&self.root.join(COLLECT_LOCK), File::try_lock_shared))?;
        Ok(lock.map(|_lock| Pin { chain, _lock }))
    }

    fn claim(&self, chain: i64) -> io::Result<Option<Pin>> {
        Ok(try_lock(&self.pin_path(chain), File::try_lock)?.map(|_lock| Pin { chain, _lock }))
    }

    fn forget(&self, chain: i64) -> io::Result<()> {
        if_exists(fs::remove_file(self.pin_path(chain))).map(drop)
    }
}

struct Writer {
    file: File,
    shelf: Arc<Shelf>,
    written: u64,
    /// A sync of the first `synced` bytes, which may still be running.
    syncing: Option<JoinHandle<io::Result<()>>>,
    synced: u64,
}

impl Writer {
    /// Its error must count, because the system tells of a failed write only once.
    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |sync| sync.join().map_err(|_| io::Error::other("a sync panicked"))?)
    }
}

impl FileWriter for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.written += bytes.len() as u64;
        if self.written - self.synced >= SYNC_STEP && self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.await_sync()?;
            let file = self.file.try_clone()?;
            self.syncing = Some(std::thread::Builder::new().spawn(move || file.sync_data())?);
            self.synced = self.written;
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.await_sync()?;
        // Guard against a power cut that keeps the row but loses the file's bytes, or its name.
        self.file.sync_data()?;
        folder::sync_dir(&self.shelf.directory)
    }
}

impl FileReader for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64, wait: Wait) -> io::Result<()> {
        match wait {
            Wait::Yes => read_exact_at(self, buffer, offset),
            Wait::No if read_cached(self, buffer, offset) => Ok(()),
            Wait::No => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

#[cfg(target_os = "linux")]
fn read_cached(file: &File, buffer: &mut [u8], offset: u64) -> bool {
    let wanted = buffer.len();
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, rustix::io::ReadWriteFlags::NOWAIT)
        == Ok(wanted)
}

#[cfg(not(target_os = "linux"))]
fn read_cached(_: &File, _: &mut [u8], _: u64) -> bool {
    false
}

#[cfg(unix)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

/// Each reader has a file of its own, so nobody else moves its position.
#[cfg(not(unix))]
fn read_exact_at(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, buffer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sync_that_failed_during_the_upload_fails_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let (shelf, file) = (Arc::new(Shelf::lease(folder.path()).unwrap()), tempfile::tempfile().unwrap());
        let syncing = Some(std::thread::spawn(|| Err(io::ErrorKind::StorageFull.into())));
        let mut writer = Writer { file, shelf, written: 0, syncing, synced: 0 };
        assert_eq!(writer.finish().unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}
