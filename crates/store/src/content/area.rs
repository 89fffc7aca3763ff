//! The one bucket of a back end that a content store lives in.

use std::sync::Arc;

use crate::{
    Backend, Body, BucketSettings, ByteRange, Clock, Code, DeleteOptions, Deleted, Entry, ListOptions, Object,
    ObjectInfo, ObjectRef, Position, ReadOptions, Result, WriteOptions,
};

pub(super) struct Area {
    pub backend: Arc<dyn Backend>,
    pub bucket: String,
    pub clock: Clock,
}

impl Area {
    pub async fn open(backend: Arc<dyn Backend>, bucket: &str, clock: Clock) -> Result<Self> {
        if backend.is_local() && backend.bucket(bucket).await.is_err_and(|error| error.code == Code::NoSuchBucket) {
            match backend.create_bucket(bucket, BucketSettings::default()).await {
                Err(error) if error.code != Code::BucketAlreadyOwnedByYou => return Err(error),
                _ => {}
            }
        }
        Ok(Self { backend, bucket: bucket.into(), clock })
    }

    pub fn at(&self, key: &str) -> Result<ObjectRef> {
        ObjectRef::new(&self.bucket, key)
    }

    /// `None` if there is no such object.
    pub async fn head(&self, key: &str) -> Result<Option<ObjectInfo>> {
        unless_absent(self.backend.head(&self.at(key)?, None).await)
    }

    pub async fn get(&self, key: &str, range: Option<ByteRange>) -> Result<Object> {
        self.backend.get(&self.at(key)?, &ReadOptions { version: None, range }).await
    }

    pub async fn put(&self, key: &str, body: Body, options: WriteOptions) -> Result<ObjectInfo> {
        self.backend.put(&self.at(key)?, body, options).await
    }

    /// Stores an empty object, whose key says all.
    pub async fn mark(&self, key: &str) -> Result<()> {
        self.put(key, Body::default(), WriteOptions::default()).await.map(drop)
    }

    pub async fn delete(&self, key: &str) -> Result<Deleted> {
        self.backend.delete(&self.at(key)?, DeleteOptions { blind: true, ..Default::default() }).await
    }

    /// The back end's own sweep. Returns how many of this area's objects had expired.
    pub async fn sweep(&self) -> Result<u64> {
        Ok(self.backend.sweep().await?.remove(&self.bucket).unwrap_or(0))
    }

    pub fn walk(&self, prefix: &str, after: Option<String>) -> Walk<'_> {
        let options = ListOptions { after: after.map(Position::key), ..ListOptions::under(prefix) };
        Walk { area: self, next_page: Some(options), entries: Vec::new().into_iter() }
    }

    pub async fn all(&self, prefix: &str) -> Result<Vec<Entry>> {
        let (mut walk, mut all) = (self.walk(prefix, None), Vec::new());
        while let Some(entry) = walk.next().await? {
            all.push(entry);
        }
        Ok(all)
    }
}

pub(super) fn unless_absent<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code == Code::NoSuchKey => Ok(None),
        result => result.map(Some),
    }
}

/// A listing, one entry at a time.
pub(super) struct Walk<'a> {
    area: &'a Area,
    next_page: Option<ListOptions>,
    entries: std::vec::IntoIter<Entry>,
}

impl Walk<'_> {
    pub async fn next(&mut self) -> Result<Option<Entry>> {
        while self.entries.len() == 0
            && let Some(options) = self.next_page.take()
        {
            let page = self.area.backend.list(&self.area.bucket, &options).await?;
            self.next_page = page.next.map(|next| ListOptions { after: Some(next), ..options });
            self.entries = page.items.into_iter();
        }
        Ok(self.entries.next())
    }
}
