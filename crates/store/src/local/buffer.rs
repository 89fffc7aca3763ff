//! Reused buffers for blob files. Fresh memory costs a page fault every 4 KiB, which is slower than the disk.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use parking_lot::Mutex;

/// Large enough to pay for a system call and a change of thread, small enough to stay in the processor's cache.
pub(super) const CAPACITY: usize = 256 << 10;

/// The most buffers that an idle process keeps.
const POOL_LIMIT: usize = 64;

static POOL: Mutex<Vec<Box<[u8]>>> = Mutex::new(Vec::new());

/// Up to [`CAPACITY`] bytes.
pub(super) struct Buffer {
    memory: Box<[u8]>,
    length: usize,
}

impl Buffer {
    pub fn empty() -> Self {
        Self::to_overwrite(0)
    }

    /// `length` bytes that are left over from the buffer's last use.
    pub fn to_overwrite(length: usize) -> Self {
        let pooled = POOL.lock().pop();
        Self { memory: pooled.unwrap_or_else(|| vec![0; CAPACITY].into()), length }
    }

    /// Takes as much of `bytes` as fits, and returns the rest.
    pub fn fill<'b>(&mut self, bytes: &'b [u8]) -> &'b [u8] {
        let (taken, rest) = bytes.split_at(bytes.len().min(CAPACITY - self.length));
        self.memory[self.length..][..taken.len()].copy_from_slice(taken);
        self.length += taken.len();
        rest
    }

    /// The buffer returns to the pool when the last clone of these bytes is dropped.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[..self.length]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[..self.length]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        if pool.len() < POOL_LIMIT {
            pool.push(std::mem::take(&mut self.memory));
        }
    }
}
