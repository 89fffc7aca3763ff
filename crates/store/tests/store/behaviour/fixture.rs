//! A store with a bucket of each kind, and short ways to use it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use holdall_store::*;
use tempfile::TempDir;

pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Fixture {
    pub store: Store,
    pub config: Config,
    pub me: Caller,
    pub is_local: bool,
    folder: Option<Arc<TempDir>>,
}

pub fn config() -> Config {
    let named = BucketConfig::named;
    let buckets = vec![
        named("files"),
        named("plain"),
        BucketConfig { ttl: Some(HOUR), max_file_size: Some(100_000), ..named("limited") },
        BucketConfig { public: Some(true), versioning: Some(true), ..named("public") },
        BucketConfig { storage: Storage::Memory, ..named("elsewhere") },
    ];
    Config { buckets, sweep_interval: None, ..Config::default() }
}

impl Fixture {
    pub async fn memory() -> Self {
        Self::of(config(), true).await
    }

    /// `config` is [`config`], or has its buckets mounted elsewhere.
    pub async fn of(config: Config, is_local: bool) -> Self {
        Self {
            store: Store::in_memory(config.clone()).await.unwrap(),
            config,
            me: Caller::owner(),
            is_local,
            folder: None,
        }
    }

    pub async fn disk() -> Self {
        let (config, folder) = (config(), Arc::new(TempDir::new().unwrap()));
        let store = Store::open(folder.path(), config.clone()).await.unwrap();
        Self { store, config, me: Caller::owner(), is_local: true, folder: Some(folder) }
    }

    /// A second store on the same folder. It shares no lock or connection with the first, like another process.
    pub async fn beside(&self, change: impl FnOnce(&mut Config)) -> Self {
        let mut config = self.config.clone();
        change(&mut config);
        Self { store: Store::open(self.folder(), config.clone()).await.unwrap(), config, ..self.clone() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.as_ref().unwrap().path()
    }

    pub fn blob_files(&self) -> Vec<PathBuf> {
        let entries = |path: PathBuf| std::fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path());
        entries(self.folder().join("blobs")).flat_map(entries).collect()
    }

    pub fn assert_nothing_is_left_on_disk(&self) {
        let Some(folder) = &self.folder else { return };
        assert!(self.blob_files().is_empty());
        let database = rusqlite::Connection::open(folder.path().join("holdall.db")).unwrap();
        for table in ["objects", "history", "blobs", "bodies", "extents", "loose_chains", "dead_files"] {
            let rows: u64 = database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap();
            assert_eq!(rows, 0, "{table}");
        }
    }

    pub async fn write(&self, name: &str, body: impl Into<Body>, options: WriteOptions) -> Result<ObjectInfo> {
        self.store.put(&self.me, &at(name), body.into(), options).await
    }

    pub async fn put(&self, name: &str, body: impl Into<Body>) -> ObjectInfo {
        self.write(name, body, WriteOptions::default()).await.unwrap()
    }

    pub async fn append(&self, name: &str, body: impl Into<Body>) -> ObjectInfo {
        self.write(name, body, WriteOptions { append: true, ..Default::default() }).await.unwrap()
    }

    pub async fn read(&self, name: &str, options: ReadOptions) -> Result<Bytes> {
        self.store.get(&self.me, &at(name), options).await?.body.bytes().await
    }

    pub async fn get(&self, name: &str) -> Result<Bytes> {
        self.read(name, ReadOptions::default()).await
    }

    pub async fn get_version(&self, name: &str, version: &Option<String>) -> Result<Bytes> {
        self.read(name, ReadOptions { version: version.clone(), range: None }).await
    }

    pub async fn copy(&self, from: &str, to: &str, options: CopyOptions) -> Result<Copied> {
        self.store.copy(&self.me, &at(from), &at(to), options).await
    }

    pub async fn delete(&self, name: &str, target: DeleteTarget) -> Deleted {
        self.store.delete(&self.me, &at(name), DeleteOptions { target, ..Default::default() }).await.unwrap()
    }

    /// The keys and common prefixes of every page, in order.
    pub async fn list(&self, caller: &Caller, bucket: &str, mut options: ListOptions) -> Result<Vec<String>> {
        let mut all = Vec::new();
        loop {
            let page = self.store.list(caller, bucket, options.clone()).await?;
            assert!(page.len() <= options.limit && (page.next.is_none() || !page.is_empty()));
            let mut names: Vec<_> = page.items.into_iter().map(|entry| entry.key).chain(page.prefixes).collect();
            names.sort();
            all.extend(names);
            options.after = page.next;
            if options.after.is_none() {
                return Ok(all);
            }
        }
    }

    /// Checks that something failed as it should or, on a remote that cannot do it safely, was refused.
    #[track_caller]
    pub fn assert_fails<T>(&self, result: Result<T>, expected: Code) {
        let code = code(result);
        assert!(code == Some(expected) || (!self.is_local && code == Some(Code::NotImplemented)), "{code:?}");
    }

    pub async fn changes(&self) -> Vec<(ChangeKind, String)> {
        let changes = self.store.changes(&self.me, 0, usize::MAX).await.unwrap();
        changes.into_iter().map(|change| (change.kind, change.object.to_string())).collect()
    }
}

pub fn at(name: &str) -> ObjectRef {
    let (bucket, key) = name.split_once('/').unwrap();
    ObjectRef::new(bucket, key).unwrap()
}

pub fn code<T>(result: Result<T>) -> Option<Code> {
    result.err().map(|error| error.code)
}

pub fn random(seed: u64, size: usize) -> Bytes {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

/// A body of unknown length that comes in pieces, as from a network.
pub fn trickle(bytes: &Bytes, piece: usize) -> Body {
    let pieces: Vec<_> = bytes.chunks(piece).map(|chunk| Ok(bytes.slice_ref(chunk))).collect();
    Body::from_stream(stream::iter(pieces), None)
}

pub fn span(start: usize, end: usize) -> ReadOptions {
    ReadOptions { version: None, range: Some(ByteRange::Span { start: start as u64, end: end as u64 }) }
}
