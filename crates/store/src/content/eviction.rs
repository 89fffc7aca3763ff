//! A cap on a local content store's total size. What was least recently used goes first.
//!
//! Sizes follow the back end's change log, so the cap holds across the processes on one folder. Reads are noted in
//! memory alone, to keep them from costing a sync: after a restart, the order is that of the writes.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;

use super::alias::ALIASES;
use super::area::Area;
use crate::{ChangeKind, Code, Error, MAX_PAGE, Result};

/// Bounds this index, and a store full of empty items.
const MAX_ITEMS: usize = 1 << 20;

pub(super) struct Evictor {
    max_bytes: u64,
    /// The last change that the index has seen. Held while evicting.
    position: tokio::sync::Mutex<Option<u64>>,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    /// When each key was last used, and the ETag of its bytes.
    items: HashMap<String, (u64, String)>,
    by_use: BTreeMap<u64, String>,
    /// The size of the bytes with each ETag, and how many items share them.
    contents: HashMap<String, (u64, usize)>,
    total: u64,
    tick: u64,
}

impl Evictor {
    pub fn new(max_bytes: u64) -> Self {
        Self { max_bytes, position: tokio::sync::Mutex::default(), index: Mutex::default() }
    }

    pub fn max_bytes(&self) -> u64 {
        self.max_bytes
    }

    pub fn touch(&self, key: &str) {
        self.index.lock().touch(key);
    }

    /// Evicts until the store fits its cap, sparing the key `newest`.
    pub async fn make_room(&self, area: &Area, newest: &str) -> Result<()> {
        let mut position = self.position.lock().await;
        self.catch_up(area, &mut position).await?;
        if self.victim(newest).is_none() {
            return Ok(());
        }
        // What has expired goes before anything that has not.
        area.sweep().await?;
        self.catch_up(area, &mut position).await?;
        while let Some(key) = self.victim(newest) {
            area.delete(&key).await?;
            self.index.lock().remove(&key);
        }
        area.sweep().await.map(drop)
    }

    /// Fails unless `bytes` more would fit without evicting anything.
    pub async fn check_room(&self, area: &Area, bytes: u64) -> Result<()> {
        self.catch_up(area, &mut *self.position.lock().await).await?;
        if self.index.lock().total.saturating_add(bytes) <= self.max_bytes {
            return Ok(());
        }
        Err(Error::new(Code::StorageFull, format!("the content store is at its cap of {} bytes", self.max_bytes))
            .with_hint("Raise its max_bytes."))
    }

    fn victim(&self, spared: &str) -> Option<String> {
        let index = self.index.lock();
        let is_over = index.total > self.max_bytes || index.items.len() > MAX_ITEMS;
        index.by_use.values().find(|key| *key != spared).filter(|_| is_over).cloned()
    }

    async fn catch_up(&self, area: &Area, position: &mut Option<u64>) -> Result<()> {
        loop {
            let Some(seen) = *position else {
                *position = Some(self.rebuild(area).await?);
                continue;
            };
            let changes = area.backend.changes(seen, MAX_PAGE).await?;
            let Some(last) = changes.last() else { return Ok(()) };
            // A gap means that the log was trimmed while this process was idle.
            *position = (changes[0].number == seen + 1).then_some(last.number);
            let mut index = self.index.lock();
            for change in changes.into_iter().filter(|change| change.object.bucket() == area.bucket) {
                match change.kind {
                    ChangeKind::Deleted => index.remove(change.object.key()),
                    ChangeKind::Created | ChangeKind::Modified => {
                        index.insert(change.object.key(), change.etag, change.size)
                    }
                }
            }
        }
    }

    /// Returns the position in the log from before the listing. Replaying a change that the listing shows is harmless.
    async fn rebuild(&self, area: &Area) -> Result<u64> {
        let position = area.backend.last_change().await?;
        let mut entries = area.all("").await?;
        entries.sort_by_key(|entry| entry.modified);
        let mut index = Index::default();
        entries.into_iter().for_each(|entry| index.insert(&entry.key, entry.etag, entry.size));
        *self.index.lock() = index;
        Ok(position)
    }
}

impl Index {
    fn insert(&mut self, key: &str, etag: String, size: u64) {
        if key.starts_with(ALIASES) {
            return;
        }
        self.remove(key);
        let (_, sharers) = self.contents.entry(etag.clone()).or_insert((size, 0));
        self.total += if *sharers == 0 { size } else { 0 };
        *sharers += 1;
        self.tick += 1;
        self.by_use.insert(self.tick, key.into());
        self.items.insert(key.into(), (self.tick, etag));
    }

    fn remove(&mut self, key: &str) {
        let Some((used, etag)) = self.items.remove(key) else { return };
        self.by_use.remove(&used);
        match self.contents.get_mut(&etag) {
            Some((_, sharers @ 2..)) => *sharers -= 1,
            _ => self.total -= self.contents.remove(&etag).map_or(0, |(size, _)| size),
        }
    }

    fn touch(&mut self, key: &str) {
        if let Some((used, _)) = self.items.get_mut(key) {
            self.tick += 1;
            self.by_use.remove(&std::mem::replace(used, self.tick));
            self.by_use.insert(self.tick, key.into());
        }
    }
}
