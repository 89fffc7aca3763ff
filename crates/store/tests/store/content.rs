//! Content stores: caps, further kinds, and collection on a back end with no reference counts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use fastrand::Rng;
use holdall_store::content::{ContentStore, Kinds, NewContent, Provider, Viewer};
use holdall_store::*;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::fixture::*;

async fn open(kinds: &Kinds, kind: &str, config: Value, clock: &Clock) -> ContentStore {
    ContentStore::open("media", kinds.build(kind, config, clock).unwrap(), None, clock.clone()).await.unwrap()
}

async fn put(store: &ContentStore, body: impl Into<Body>) -> String {
    store.put(body, NewContent::default()).await.unwrap().reference.key().into()
}

async fn is_there(store: &ContentStore, id: &str) -> bool {
    match store.get(&Viewer::master(), id, None).await {
        Ok(found) => found.body.bytes().await.is_ok(),
        Err(_) => false,
    }
}

#[tokio::test]
async fn the_least_recently_used_goes_first() {
    let (folder, clock) = (tempfile::TempDir::new().unwrap(), Clock::default());
    let on_disk = json!({"root": folder.path().join("new/root"), "max_bytes": 300_000});
    for (kind, config) in [("in_process", json!({"max_bytes": 300_000})), ("file_system", on_disk.clone())] {
        let store = open(&Kinds::default(), kind, config, &clock).await;
        let (read, unread) = (put(&store, random(1, 100_000)).await, put(&store, random(2, 100_000)).await);
        let twin = put(&store, random(2, 100_000)).await;
        store.put(random(3, 100_000), NewContent { ttl: Some(HOUR), ..Default::default() }).await.unwrap();
        assert!(is_there(&store, &read).await);
        clock.advance(HOUR);
        put(&store, random(4, 100_000)).await;
        assert_eq!(store.stats().await.unwrap().item_count, 4, "what has expired goes before the rest");

        let newest = put(&store, random(5, 100_000)).await;
        let mut left = Vec::new();
        for id in [&read, &unread, &twin, &newest] {
            left.push(is_there(&store, id).await);
        }
        assert_eq!(left, [true, false, false, true]);
        assert_eq!(code(store.put(random(6, 300_001), NewContent::default()).await), Some(Code::EntityTooLarge));
        assert_eq!(store.stats().await.unwrap().byte_count, 300_000);
    }
    let stores = [
        open(&Kinds::default(), "file_system", on_disk.clone(), &clock).await,
        open(&Kinds::default(), "file_system", on_disk, &clock).await,
    ];
    for seed in 10..20 {
        put(&stores[seed % 2], random(seed as u64, 100_000)).await;
        assert_eq!(stores[0].stats().await.unwrap().byte_count, 300_000);
    }
}

/// A kind with only what every back end must have. Each call lets other tasks run a random number of times before and
/// after it takes effect, and may fail, so that one seed gives one interleaving.
struct Bare {
    objects: Local,
    rng: Mutex<Rng>,
    calls: AtomicUsize,
    /// The call of this number fails, and all after it, as if the process had died.
    fails_from: AtomicUsize,
    /// What becomes of deleting a blob: it is refused with this error, or with `None` seems to have needed a retry.
    blob_deletes: Mutex<Option<Option<Code>>>,
}

impl Bare {
    async fn store(seed: u64, clock: &Clock) -> (Arc<Self>, ContentStore) {
        let objects = Local::in_memory(clock.clone()).unwrap();
        objects.create_bucket("content:own", BucketSettings::default()).await.unwrap();
        let bare = Arc::new(Self {
            objects,
            rng: Mutex::new(Rng::with_seed(seed)),
            calls: 0.into(),
            fails_from: usize::MAX.into(),
            blob_deletes: Mutex::default(),
        });
        let backend = bare.clone();
        let kinds = Kinds::default().register("bare", move |_, _| {
            Ok(Provider { backend: backend.clone(), max_bytes: None, max_item_bytes: None })
        });
        (bare, open(&kinds, "bare", Value::Null, clock).await)
    }

    async fn call<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.calls.fetch_add(1, Ordering::Relaxed) >= self.fails_from.load(Ordering::Relaxed) {
            return Err(Error::internal("the process has died"));
        }
        let dawdle = async || {
            let turns = { 1 << self.rng.lock().u32(..7) };
            for _ in 0..turns {
                tokio::task::yield_now().await;
            }
        };
        dawdle().await;
        let result = work.await;
        dawdle().await;
        result
    }

    async fn keys(&self, prefix: &str) -> Vec<Entry> {
        self.objects.list("content:own", &ListOptions::under(prefix)).await.unwrap().items
    }
}

#[async_trait]
impl Backend for Bare {
    async fn head(&self, object: &ObjectRef, version: Option<&str>) -> Result<ObjectInfo> {
        self.call(self.objects.head(object, version)).await
    }

    async fn get(&self, object: &ObjectRef, options: &ReadOptions) -> Result<Object> {
        self.call(self.objects.get(object, options)).await
    }

    async fn put(&self, object: &ObjectRef, body: Body, options: WriteOptions) -> Result<ObjectInfo> {
        self.call(self.objects.put(object, body, options)).await
    }

    async fn copy(&self, from: &ObjectRef, to: &ObjectRef, options: CopyOptions) -> Result<Copied> {
        self.call(self.objects.copy(from, to, options)).await
    }

    async fn delete(&self, object: &ObjectRef, options: DeleteOptions) -> Result<Deleted> {
        let trouble = self.blob_deletes.lock().filter(|_| object.key().starts_with("blobs/"));
        if let Some(Some(code)) = trouble {
            return Err(Error::new(code, "refused"));
        }
        Ok(Deleted { may_repeat: trouble.is_some(), ..self.call(self.objects.delete(object, options)).await? })
    }

    /// In pages of two, so that a listing is no snapshot.
    async fn list(&self, bucket: &str, options: &ListOptions) -> Result<Page<Entry>> {
        self.call(self.objects.list(bucket, &ListOptions { limit: 2, ..options.clone() })).await
    }
}

#[tokio::test]
async fn sweeps_racing_puts_of_equal_bytes_never_lose_a_live_reference() {
    for seed in 0..300 {
        let clock = Clock::default();
        let (bare, store) = Bare::store(seed, &clock).await;
        store.delete(&Viewer::master(), &put(&store, "equal").await).await.unwrap();
        let (first, second, swept, swept_too) =
            tokio::join!(put(&store, "equal"), put(&store, "equal"), store.sweep_expired(), store.sweep_expired());
        swept.and(swept_too).unwrap();
        store.sweep_expired().await.unwrap();
        for id in [first, second] {
            assert!(is_there(&store, &id).await, "seed {seed}");
            let master = Viewer::master();
            tokio::try_join!(store.delete(&master, &id), store.sweep_expired()).unwrap();
        }
        clock.advance(DAY);
        store.sweep_expired().await.unwrap();
        assert_eq!(bare.keys("").await, [], "seed {seed}");
    }
}

#[tokio::test]
async fn a_refused_delete_piles_nothing_up_and_a_late_one_hits_nothing_live() {
    let (bare, store) = Bare::store(0, &Clock::default()).await;
    store.delete(&Viewer::master(), &put(&store, "equal").await).await.unwrap();
    *bare.blob_deletes.lock() = Some(Some(Code::RemoteRefused));
    for _ in 0..3 {
        assert_eq!(code(store.sweep_expired().await), Some(Code::RemoteRefused));
    }
    assert_eq!(bare.keys("").await.len(), 2);

    let blob = ObjectRef::new("content:own", &bare.keys("blobs/").await[0].key).unwrap();
    *bare.blob_deletes.lock() = Some(None);
    store.sweep_expired().await.unwrap();
    let fresh = put(&store, "equal").await;
    bare.objects.delete(&blob, DeleteOptions::default()).await.unwrap();
    assert!(is_there(&store, &fresh).await);
}

#[tokio::test]
async fn whatever_a_dying_put_or_sweep_leaves_is_collected() {
    for calls in 0..25 {
        let clock = Clock::default();
        let (bare, store) = Bare::store(0, &clock).await;
        let kept = put(&store, "kept").await;
        bare.fails_from.store(bare.calls.load(Ordering::Relaxed) + calls, Ordering::Relaxed);
        let doomed = async {
            store
                .put("brief", NewContent { ttl: Some(HOUR), alias: Some("name".into()), ..Default::default() })
                .await?;
            clock.advance(HOUR);
            store.sweep_expired().await
        };
        let _ = doomed.await;
        bare.fails_from.store(usize::MAX, Ordering::Relaxed);
        clock.advance(DAY);
        store.sweep_expired().await.unwrap();
        assert!(is_there(&store, &kept).await);
        assert_eq!(bare.keys("").await.len(), 2, "after {calls} calls");
    }
}

#[tokio::test]
async fn a_sweep_makes_no_request_for_a_live_item_and_sharing_renews_an_old_blob() {
    let clock = Clock::default();
    let (bare, store) = Bare::store(0, &clock).await;
    for seed in 0..20 {
        put(&store, random(seed, 10)).await;
    }
    let before = bare.calls.load(Ordering::Relaxed);
    store.sweep_expired().await.unwrap();
    assert_eq!(bare.calls.load(Ordering::Relaxed) - before, 10 + 1, "ten pages of references, and one of aliases");

    clock.advance(30 * DAY);
    put(&store, random(0, 10)).await;
    let blob = &bare.keys(&format!("blobs/{}", blake3::hash(&random(0, 10)))).await[..];
    assert!(matches!(blob, [blob] if clock.now().since(blob.modified) < HOUR));
}
