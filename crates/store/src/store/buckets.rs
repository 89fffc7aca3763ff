//! Buckets: those of the config, and those made while running.

use std::time::Duration;

use super::objects::check_tags;
use super::permission::{refusal, require_admin};
use super::{Mount, Store};
use crate::access::Right;
use crate::reference::check_bucket_name;
use crate::{
    BucketChange, BucketInfo, BucketSettings, Caller, Code, CorsRule, DEFAULT_BUCKET, Error, Result, Storage,
    Versioning,
};

/// How long the default bucket keeps replaced and deleted versions.
const DEFAULT_UNDO_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

const MAX_BUCKET_TAGS: usize = 50;

/// A bucket as stored, with the rules that the config adds.
#[derive(Clone, Debug)]
pub struct Bucket {
    pub info: BucketInfo,
    pub public: bool,
    pub ttl: Option<Duration>,
    pub max_file_size: Option<u64>,
}

impl Mount {
    /// Creates a configured bucket, or brings it in line with what the config says outright.
    pub(super) async fn establish(&self) -> Result<()> {
        let name = &self.rules.name;
        let versioning = self.rules.versioning.map(|on| if on { Versioning::Enabled } else { Versioning::Off });
        let keep_versions = self.rules.keep_versions.map(|keep| Some(keep).filter(|keep| !keep.is_zero()));
        let changes =
            versioning.map(BucketChange::Versioning).into_iter().chain(keep_versions.map(BucketChange::KeepVersions));
        let stored = match self.backend.bucket(name).await {
            Err(error) if error.code == Code::NoSuchBucket => {
                let mut settings = BucketSettings::default();
                if name == DEFAULT_BUCKET {
                    settings.versioning = versioning.unwrap_or(Versioning::Enabled);
                    settings.keep_versions = Some(DEFAULT_UNDO_TIME);
                }
                changes.clone().for_each(|change| settings.apply(change));
                match self.backend.create_bucket(name, settings).await {
                    // Another process was quicker.
                    Err(error) if error.code == Code::BucketAlreadyOwnedByYou => self.backend.bucket(name).await?,
                    created => return created,
                }
            }
            stored => stored?,
        };
        for change in changes {
            let mut wanted = stored.settings.clone();
            wanted.apply(change.clone());
            if wanted != stored.settings {
                self.backend.update_bucket(name, change).await?;
            }
        }
        Ok(())
    }

    fn describe(&self, info: BucketInfo) -> Bucket {
        Bucket {
            public: self.rules.public.unwrap_or(info.settings.public),
            ttl: self.rules.ttl,
            max_file_size: self.rules.max_file_size,
            info,
        }
    }
}

impl Store {
    /// The buckets that the caller's key opens any part of, and the public ones, by name.
    pub async fn buckets(&self, caller: &Caller) -> Result<Vec<Bucket>> {
        if caller.is_anonymous() {
            return Err(refusal(caller, Right::Read, "the list of buckets"));
        }
        let buckets = self.all_buckets().await?.into_iter().map(|info| self.mount(&info.name).describe(info));
        Ok(buckets.filter(|bucket| bucket.public || caller.knows(&bucket.info.name)).collect())
    }

    pub(super) async fn all_buckets(&self) -> Result<Vec<BucketInfo>> {
        let mut found = self.0.home.backend.buckets().await?;
        for (name, mount) in self.0.configured.iter().filter(|(_, mount)| !matches!(mount.rules.storage, Storage::Home))
        {
            found.retain(|bucket| bucket.name != *name);
            found.push(mount.backend.bucket(name).await?);
        }
        found.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(found)
    }

    pub async fn bucket(&self, caller: &Caller, name: &str) -> Result<Bucket> {
        if !caller.knows(name) && !self.is_public(name).await? {
            return Err(refusal(caller, Right::Read, name));
        }
        let mount = self.mount(name);
        Ok(mount.describe(mount.backend.bucket(name).await?))
    }

    pub async fn create_bucket(&self, caller: &Caller, name: &str, settings: BucketSettings) -> Result<()> {
        require_admin(caller)?;
        check_bucket_name(name)?;
        self.mount(name).backend.create_bucket(name, settings).await
    }

    pub async fn update_bucket(&self, caller: &Caller, name: &str, change: BucketChange) -> Result<()> {
        require_admin(caller)?;
        let mount = self.mount(name);
        match &change {
            BucketChange::Public(public) if mount.rules.public.is_some_and(|configured| configured != *public) => {
                return Err(Error::new(
                    Code::InvalidBucketState,
                    format!("the config decides whether bucket {name:?} is public"),
                )
                .with_hint("Change `public` there."));
            }
            BucketChange::Tags(tags) => check_tags(tags, MAX_BUCKET_TAGS)?,
            _ => {}
        }
        mount.backend.update_bucket(name, change).await?;
        self.load_lifecycles().await
    }

    pub async fn delete_bucket(&self, caller: &Caller, name: &str) -> Result<()> {
        require_admin(caller)?;
        if self.0.configured.contains_key(name) {
            return Err(Error::new(
                Code::InvalidBucketState,
                format!("bucket {name:?} is built in or named in the config"),
            )
            .with_hint("Such a bucket can be emptied, but not deleted."));
        }
        self.0.home.backend.delete_bucket(name).await?;
        self.load_lifecycles().await
    }

    /// Whether other processes on the data folder can reach the bucket's objects, whatever their config.
    pub fn is_in_folder(&self, bucket: &str) -> bool {
        matches!(self.mount(bucket).rules.storage, Storage::Home)
    }

    /// Whether a bucket exists. S3 tells that to anyone.
    pub async fn has_bucket(&self, name: &str) -> Result<bool> {
        Ok(self.0.configured.contains_key(name) || self.stored_settings(name).await?.is_some())
    }

    /// A browser asks for these without a key, so this takes no caller.
    pub async fn cors_rules(&self, bucket: &str) -> Result<Vec<CorsRule>> {
        Ok(self.stored_settings(bucket).await?.unwrap_or_default().cors)
    }

    pub(super) async fn stored_settings(&self, name: &str) -> Result<Option<BucketSettings>> {
        match self.mount(name).backend.bucket(name).await {
            Err(error) if error.code == Code::NoSuchBucket => Ok(None),
            found => found.map(|bucket| Some(bucket.settings)),
        }
    }
}
