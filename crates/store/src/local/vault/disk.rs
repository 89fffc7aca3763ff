//! Blob files in a data folder that several processes share.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::shelf::{self, FILES_PER_SHELF, Shelf, if_exists, locked};
use super::{FileReader, FileWriter, Pin, StagedFile, Vault, Wait};
use crate::{Result, folder};

pub(in crate::local) struct DiskVault {
    root: PathBuf,
    /// The shelf being filled and the files started on it. A process that writes nothing large never leases one.
    shelf: Mutex<Option<(Arc<Shelf>, u32)>>,
}

impl DiskVault {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), shelf: Mutex::default() }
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

    fn lock_chain(&self, chain: i64, lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<Option<Pin>> {
        folder::create_dir(&self.root.join("pins"))?;
        let file = folder::lock_file(&self.pin_path(chain))?;
        Ok(locked(lock(&file))?.then(|| Pin { chain, _lock: Box::new(file) }))
    }
}

impl Vault for DiskVault {
    fn create(self: Arc<Self>) -> io::Result<(StagedFile, Box<dyn FileWriter>)> {
        let (shelf, number) = self.next_place()?;
        let name = format!("{}/{number}", shelf.name);
        let file = folder::private_file().create_new(true).open(self.blob_path(&name))?;
        // Filling the page cache is slower than the disk, and leaves the whole wait to the sync. A file system that
        // cannot bypass its cache says so, and gets ordinary writes.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::DIRECT);
        let writer = Writer { file, shelf: shelf.clone() };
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
        shelves.into_iter().for_each(|shelf| shelf::remove_if_spent(&self.root, shelf));
        Ok(())
    }

    fn reclaim(&self, is_in_use: &dyn Fn(&str) -> Result<bool>) -> Result<()> {
        shelf::reclaim(&self.root, is_in_use)
    }

    fn pin(&self, chain: i64) -> io::Result<Option<Pin>> {
        self.lock_chain(chain, File::try_lock_shared)
    }

    fn claim(&self, chain: i64) -> io::Result<Option<Pin>> {
        self.lock_chain(chain, File::try_lock)
    }

    fn forget(&self, chain: i64) -> io::Result<()> {
        if_exists(fs::remove_file(self.pin_path(chain))).map(drop)
    }
}

struct Writer {
    file: File,
    shelf: Arc<Shelf>,
}

impl FileWriter for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    fn finish(&mut self) -> io::Result<()> {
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
