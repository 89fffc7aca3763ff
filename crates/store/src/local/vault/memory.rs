//! Blob files in this process's memory.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::RwLock;

use super::{Abandoned, FileReader, FileWriter, Guard, Pin, StagedFile, Vault, Wait};

#[derive(Default)]
pub(in crate::local) struct MemoryVault {
    files: Mutex<HashMap<String, Arc<Vec<u8>>>>,
    next_name: AtomicU64,
    chains: Mutex<HashMap<i64, Arc<RwLock<()>>>>,
}

impl MemoryVault {
    fn lock_of(&self, chain: i64) -> Arc<RwLock<()>> {
        self.chains.lock().entry(chain).or_default().clone()
    }
}

impl Vault for MemoryVault {
    fn create(self: Arc<Self>) -> io::Result<(StagedFile, Box<dyn FileWriter>)> {
        let name = self.next_name.fetch_add(1, Ordering::Relaxed).to_string();
        let writer = Writer { vault: self.clone(), name: name.clone(), bytes: Vec::new() };
        Ok((StagedFile::new(name, self, Box::new(())), Box::new(writer)))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn FileReader>> {
        Ok(self.files.lock().get(name).ok_or(io::ErrorKind::NotFound)?.clone())
    }

    fn remove(&self, names: &[String]) -> io::Result<()> {
        for name in names {
            // Freed outside the lock.
            let _file = self.files.lock().remove(name);
        }
        Ok(())
    }

    fn abandoned(&self) -> io::Result<Option<Abandoned>> {
        Ok(None)
    }

    fn start_collecting(&self) -> io::Result<Option<Guard>> {
        Ok(Some(Box::new(())))
    }

    fn pin(&self, chain: i64) -> io::Result<Option<Pin>> {
        Ok(self.lock_of(chain).try_read_owned().ok().map(|lock| Pin { chain, _lock: Box::new(lock) }))
    }

    fn claim(&self, chain: i64) -> io::Result<Option<Pin>> {
        Ok(self.lock_of(chain).try_write_owned().ok().map(|lock| Pin { chain, _lock: Box::new(lock) }))
    }

    fn forget(&self, chain: i64) -> io::Result<()> {
        self.chains.lock().remove(&chain);
        Ok(())
    }
}

struct Writer {
    vault: Arc<MemoryVault>,
    name: String,
    bytes: Vec<u8>,
}

impl FileWriter for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.bytes.try_reserve(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.bytes.shrink_to_fit();
        self.vault.files.lock().insert(self.name.clone(), Arc::new(std::mem::take(&mut self.bytes)));
        Ok(())
    }
}

impl FileReader for Vec<u8> {
    fn read_at(&self, buffer: &mut [u8], offset: u64, _: Wait) -> io::Result<()> {
        io::Read::read_exact(&mut self.get(offset as usize..).unwrap_or_default(), buffer)
    }
}
