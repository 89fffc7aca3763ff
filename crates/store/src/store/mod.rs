//! The store: every front calls it with a caller and a reference, and access is decided here, once.

mod buckets;
mod lifecycle;
mod links;
mod listing;
mod multipart;
mod objects;
mod permission;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;

pub use buckets::Bucket;

use lifecycle::Lifecycles;

use crate::access::Keyring;
use crate::reference::check_bucket_name;
use crate::{
    Backend, BucketConfig, Caller, Clock, Code, Config, Error, Local, ObjectRef, Prefix, Result, Storage, Timestamp,
    folder,
};

/// Cheap to clone. It needs a Tokio runtime.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    /// The buckets that the config names.
    configured: BTreeMap<String, Mount>,
    /// How every other bucket is reached.
    home: Mount,
    keys: Keyring,
    master_key: String,
    /// Signs the links of [`Caller::owner`], who has no key. It is never shown and opens nothing else.
    owner_link_key: String,
    lifecycles: Lifecycles,
    clock: Clock,
}

/// A bucket's back end, and the rules that this process's config sets for it.
struct Mount {
    backend: Arc<dyn Backend>,
    rules: BucketConfig,
}

impl Store {
    /// Opens the store in `folder`, which is created if it is missing.
    pub async fn open(folder: impl AsRef<Path>, config: Config) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        let home = Local::on_disk(&folder, config.clock.clone())?;
        Self::over(Arc::new(home), config, |name| folder::secret(&folder, name)).await
    }

    /// A store that is gone when the last clone of it is dropped.
    pub async fn in_memory(config: Config) -> Result<Self> {
        let home = Local::in_memory(config.clock.clone())?;
        Self::over(Arc::new(home), config, |_| Ok(folder::random_hex::<24>())).await
    }

    async fn over(home: Arc<dyn Backend>, config: Config, secret: impl Fn(&str) -> Result<String>) -> Result<Self> {
        let master_key = config.master_key.map_or_else(|| secret("master.key"), Ok)?;
        let keys = Keyring::new(config.master_key_id, master_key.clone(), config.keys)?;
        config.buckets.iter().try_for_each(|bucket| check_bucket_name(&bucket.name))?;
        let (mut configured, mut memory) = (BTreeMap::new(), None);
        for rules in config.buckets {
            let backend: Arc<dyn Backend> = match (&rules.storage, &memory) {
                (Storage::Home, _) => home.clone(),
                (Storage::Memory, None) => memory.insert(Arc::new(Local::in_memory(config.clock.clone())?)).clone(),
                (Storage::Memory, Some(memory)) => memory.clone(),
                (Storage::Mount(backend), _) => backend.clone(),
            };
            let mount = Mount { backend, rules };
            mount.establish().await?;
            configured.insert(mount.rules.name.clone(), mount);
        }
        let home = Mount { backend: home, rules: BucketConfig::default() };
        let owner_link_key = secret("link.key")?;
        let (lifecycles, clock) = (Lifecycles::default(), config.clock);
        let store = Self(Arc::new(Shared { configured, home, keys, master_key, owner_link_key, lifecycles, clock }));
        store.load_lifecycles().await?;
        if let Some(interval) = config.sweep_interval {
            tokio::spawn(sweep_regularly(Arc::downgrade(&store.0), interval));
        }
        Ok(store)
    }

    pub fn master_key(&self) -> &str {
        &self.0.master_key
    }

    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    /// The holder of a bearer token.
    pub fn authenticate(&self, token: &str) -> Result<Caller> {
        self.0.keys.by_token(token).cloned().ok_or_else(|| {
            Error::new(Code::Unauthorized, "the bearer token is not one of this server's keys")
                .with_hint("`holdall key` prints the master key.")
        })
    }

    /// The holder of an S3 access key id, once the front has checked a signature against [`Caller::secret`].
    pub fn key_holder(&self, key_id: &str) -> Option<&Caller> {
        self.0.keys.by_id(key_id)
    }

    /// Reads any spelling of an object's reference: `bucket/key`, a bare name, `holdall://` or `s3://`.
    pub async fn resolve(&self, reference: &str) -> Result<ObjectRef> {
        let Prefix { bucket, key } = self.resolve_prefix(reference).await?;
        ObjectRef::new(bucket, key)
    }

    /// Like [`Self::resolve`], for a bucket or the start of a key.
    pub async fn resolve_prefix(&self, reference: &str) -> Result<Prefix> {
        let names_bucket = !reference.contains('/') && self.has_bucket(reference).await?;
        Prefix::parse(reference, names_bucket)
    }

    /// Removes what is past its deadline and frees its space. This also runs in the background.
    pub async fn sweep(&self) -> Result<()> {
        let mut backends = vec![&self.0.home.backend];
        for mount in self.0.configured.values() {
            if !backends.iter().any(|known| Arc::ptr_eq(known, &mount.backend)) {
                backends.push(&mount.backend);
            }
        }
        // One failure does not hold up the rest.
        let expired = self.apply_lifecycles().await;
        join_all(backends.iter().map(|backend| backend.sweep())).await.into_iter().chain([expired]).collect()
    }

    fn mount(&self, bucket: &str) -> &Mount {
        self.0.configured.get(bucket).unwrap_or(&self.0.home)
    }
}

async fn sweep_regularly(store: Weak<Shared>, interval: Duration) {
    let mut last_failure = None;
    loop {
        tokio::time::sleep(interval).await;
        let Some(store) = store.upgrade().map(Store) else { return };
        let failure = store.sweep().await.err().map(|error| error.to_string());
        if let Some(failure) = failure.as_ref().filter(|failure| last_failure.as_ref() != Some(*failure)) {
            tracing::warn!("the sweep failed, and will be tried again: {failure}");
        }
        last_failure = failure;
    }
}
