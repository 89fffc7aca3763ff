//! Loaded tables and the text of PDFs, on disk. Processes share the directory, and any file in it may be deleted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use holdall_store::{Code, Error, ObjectRef, Reach, Result, folder};
use parking_lot::Mutex;

use crate::source::Source;

const MAX_BYTES: u64 = 4 << 30;

/// Entries hold content that may have been deleted since, so they do not linger.
const IDLE_TIME: Duration = Duration::from_secs(3600);

/// An entry that was used this recently may be about to be opened.
const IN_USE: Duration = Duration::from_secs(45);

/// Between two looks at whether an entry's object still exists.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Making an entry goes on after the call that began it has run out of time.
pub const MAKING_TIME: Duration = Duration::from_secs(600);

/// Raised when the same content would give another entry.
const FORMAT: u32 = 4;

pub struct Cache {
    directory: PathBuf,
    making: Mutex<HashMap<PathBuf, Shared<BoxFuture<'static, Result<()>>>>>,
    /// Wakes to remove idle entries.
    cleaner: Mutex<Option<tokio::task::AbortHandle>>,
}

/// A private file that is removed unless it was renamed.
pub struct Draft(pub PathBuf);

impl Draft {
    pub fn beside(path: &Path) -> io::Result<Self> {
        let draft = Self(path.with_extension(format!("{}.tmp", folder::random_hex::<8>())));
        folder::private_file().create_new(true).open(&draft.0)?;
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Cache {
    pub fn new(directory: PathBuf) -> Self {
        let cache = Self { directory, making: Mutex::default(), cleaner: Mutex::default() };
        // For what an earlier process left behind, once the start is over.
        cache.clean_after(Duration::from_secs(1));
        cache
    }

    /// Removes what was made from any version of `object`, for any caller.
    pub fn forget(&self, object: &ObjectRef) {
        let (start, entries) = (name_start(object), fs::read_dir(&self.directory).into_iter().flatten().flatten());
        for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&start)) {
            let _ = fs::remove_file(entry.path());
        }
    }

    /// The file made from `source` by `recipe`, and whether it was there already. `make` fills an empty file.
    pub async fn entry<Making: Future<Output = Result<()>> + Send + 'static>(
        &self,
        source: &Source,
        recipe: &str,
        deadline: Instant,
        make: impl FnOnce(PathBuf) -> Making,
    ) -> Result<(PathBuf, bool)> {
        let name = format!("{FORMAT} {} {} {recipe}", env!("CARGO_PKG_VERSION"), source.identity());
        let path = self.directory.join(name_start(&source.object) + &blake3::hash(name.as_bytes()).to_hex());
        self.clean_after(IDLE_TIME + MAKING_TIME);
        if folder::private_file().open(&path).and_then(|file| file.set_modified(SystemTime::now())).is_ok() {
            return Ok((path, true));
        }
        let making = {
            let mut all = self.making.lock();
            match all.get(&path) {
                Some(making) => making.clone(),
                None => {
                    folder::create_dir(&self.directory)?;
                    let (draft, inspector, entry) =
                        (Draft::beside(&path)?, source.reader.inspector.clone(), path.clone());
                    let (filling, source) = (make(draft.0.clone()), source.clone());
                    let task = tokio::spawn(async move {
                        let made = filling.await;
                        let (kept, directory) = (entry.clone(), inspector.cache.directory.clone());
                        let keep = move || made.and_then(|()| Ok(keep(draft, &kept, &directory)?));
                        let outcome = tokio::task::spawn_blocking(keep).await;
                        inspector.cache.making.lock().remove(&entry);
                        tokio::spawn(remove_with(source, entry));
                        outcome?
                    });
                    all.entry(path.clone()).or_insert(async { task.await? }.boxed().shared()).clone()
                }
            }
        };
        let late = |_| {
            Error::new(Code::RequestTimeout, format!("{} is still being loaded", source.object))
                .with_hint("Repeat the call. Loading goes on meanwhile, and is done only once.")
        };
        tokio::time::timeout_at(deadline.into(), making).await.map_err(late)??;
        Ok((path, false))
    }

    fn clean_after(&self, delay: Duration) {
        let directory = self.directory.clone();
        let cleaner = tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            tokio::task::spawn_blocking(move || trim(&directory, MAX_BYTES));
        });
        if let Some(earlier) = self.cleaner.lock().replace(cleaner.abort_handle()) {
            earlier.abort();
        }
    }
}

/// Removes an entry once its content is gone, however and by whichever process it was deleted.
async fn remove_with(source: Source, entry: PathBuf) {
    // Each look at a remote is billed.
    let is_near = source.reader.store.reach(source.object.bucket()) != Reach::Config;
    let mut pause = Duration::from_secs(1);
    while is_near && entry.exists() {
        tokio::time::sleep(pause).await;
        if Box::pin(source.is_deleted()).await {
            let _ = fs::remove_file(&entry);
        }
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

fn name_start(object: &ObjectRef) -> String {
    format!("{}-", &blake3::hash(object.to_string().as_bytes()).to_hex()[..16])
}

fn keep(draft: Draft, entry: &Path, directory: &Path) -> io::Result<()> {
    // Or a power cut could leave a table with rows missing under the final name.
    folder::private_file().open(&draft.0)?.sync_data()?;
    fs::rename(&draft.0, entry)?;
    trim(directory, MAX_BYTES)
}

/// Removes what is idle, and the least recently used of what does not fit.
fn trim(directory: &Path, max_bytes: u64) -> io::Result<()> {
    let described = fs::read_dir(directory)?.flatten().filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?.elapsed().unwrap_or_default(), metadata.len(), entry.path()))
    });
    let (mut files, mut total): (Vec<_>, _) = (described.collect(), 0);
    files.sort();
    for (age, size, path) in files {
        total += size;
        let spared = if path.extension().is_some() { MAKING_TIME } else { IN_USE };
        if age > IDLE_TIME || (total > max_bytes && age > spared) {
            // Another process may have been quicker.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_idle_and_the_oldest_go() {
        let directory = tempfile::tempdir().unwrap();
        let left_after = |max_bytes| {
            trim(directory.path(), max_bytes).unwrap();
            ["used", "newer", "older", "idle"].map(|name| directory.path().join(name).exists())
        };
        for (name, seconds) in [("used", 0), ("newer", 100), ("older", 200), ("idle", 4000)] {
            let file = fs::File::create(directory.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
        }
        assert_eq!(left_after(100), [true, true, true, false]);
        assert_eq!(left_after(25), [true, true, false, false]);
        assert_eq!(left_after(0), [true, false, false, false]);
    }
}
