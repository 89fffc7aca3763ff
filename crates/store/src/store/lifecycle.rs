//! Applying lifecycle rules. The sweep does it with ordinary listings and conditional deletes, when a bucket's rules
//! change and then every hour. As in S3, an object stays readable until then; a bucket's `ttl` is the exact kind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::RwLock;

use super::Store;
use crate::{
    Backend, Condition, DeleteOptions, DeleteTarget, Expiration, LifecycleRule, ListOptions, ObjectInfo, ObjectRef,
    Result, Timestamp, UploadRef, VersionEntry,
};

const INTERVAL: Duration = Duration::from_secs(3600);

/// The enabled rules of each bucket that has any, as last read.
#[derive(Default)]
pub(super) struct Lifecycles(RwLock<HashMap<String, Schedule>>);

struct Schedule {
    rules: Arc<[LifecycleRule]>,
    next_run: Timestamp,
}

impl Store {
    /// When an object will go, and the id of the rule that says so. A deadline from a `ttl` has the id `ttl`.
    pub fn expiration(&self, object: &ObjectRef, info: &ObjectInfo) -> Option<(Timestamp, String)> {
        let schedules = self.0.lifecycles.0.read();
        let rules = schedules.get(object.bucket()).map_or(&[][..], |schedule| &schedule.rules);
        let applies = |LifecycleRule { filter, .. }: &&LifecycleRule| {
            object.key().starts_with(filter.prefix())
                && filter.fits_size(info.size)
                && filter.fits_tags(&info.attributes.tags)
        };
        let by_rules =
            rules.iter().filter(applies).filter_map(|rule| Some((rule.expiration?.due(info.modified), &*rule.id)));
        by_rules.chain(info.expires.map(|expires| (expires, "ttl"))).min().map(|(time, id)| (time, id.into()))
    }

    pub(super) async fn load_lifecycles(&self) -> Result<()> {
        // A remote bucket applies its own.
        let buckets = self.all_buckets(|mount| mount.backend.is_local()).await?;
        let mut schedules = self.0.lifecycles.0.write();
        let mut known = std::mem::take(&mut *schedules);
        for bucket in buckets {
            let rules: Arc<[_]> = bucket.settings.lifecycle.into_iter().filter(|rule| rule.enabled).collect();
            if !rules.is_empty() {
                let unchanged = known.remove(&bucket.name).filter(|schedule| schedule.rules == rules);
                schedules.insert(bucket.name, unchanged.unwrap_or(Schedule { rules, next_run: Timestamp(0) }));
            }
        }
        Ok(())
    }

    pub(super) async fn apply_lifecycles(&self) -> Result<()> {
        self.load_lifecycles().await?;
        let (now, mut due) = (self.now(), Vec::new());
        for (bucket, schedule) in
            self.0.lifecycles.0.write().iter_mut().filter(|(_, schedule)| schedule.next_run <= now)
        {
            schedule.next_run = now.plus(INTERVAL);
            due.push((bucket.clone(), schedule.rules.clone()));
        }
        let mut outcome = Ok(());
        for (bucket, rules) in &due {
            for rule in rules.iter() {
                let run = Run { backend: &*self.mount(bucket)?.backend, bucket, rule, now };
                outcome = outcome.and(run.expire_versions().await).and(run.abort_uploads().await);
            }
        }
        outcome
    }
}

/// One pass of one rule.
struct Run<'a> {
    backend: &'a dyn Backend,
    bucket: &'a str,
    rule: &'a LifecycleRule,
    now: Timestamp,
}

impl Run<'_> {
    async fn expire_versions(&self) -> Result<()> {
        let LifecycleRule { expiration, noncurrent_days, expire_delete_markers, .. } = *self.rule;
        if expiration.is_none() && noncurrent_days.is_none() && !expire_delete_markers {
            return Ok(());
        }
        let mut options = ListOptions::under(self.rule.filter.prefix());
        // The version listed before, and how many old versions of its key have been listed.
        let (mut previous, mut old_seen): (Option<VersionEntry>, u32) = (None, 0);
        let mut page = self.backend.list_versions(self.bucket, &options).await?;
        loop {
            // Listed before anything is removed, while the version that marks its start is still there.
            options.after = page.next.clone();
            let next = match options.after {
                Some(_) => Some(self.backend.list_versions(self.bucket, &options).await?),
                None => None,
            };
            // A long pass must stop when its rule is withdrawn.
            if !self.backend.bucket(self.bucket).await?.settings.lifecycle.contains(self.rule) {
                return Ok(());
            }
            let mut doomed = Vec::new();
            for version in page.items {
                let (newer, other_key) = match previous.replace(version.clone()) {
                    Some(previous) if previous.entry.key == version.entry.key && !version.is_latest => {
                        (Some(previous), None)
                    }
                    previous => (None, previous),
                };
                doomed.extend(other_key.filter(|last| self.is_spent_marker(last)));
                old_seen = newer.as_ref().map_or(0, |_| old_seen + 1);
                if self.is_due(&version, newer.map(|newer| newer.entry.modified), old_seen) {
                    doomed.push(version);
                }
            }
            doomed.extend(previous.clone().filter(|last| page.next.is_none() && self.is_spent_marker(last)));
            // Together, so that they share a commit.
            join_all(doomed.into_iter().map(|version| self.remove(version)))
                .await
                .into_iter()
                .collect::<Result<()>>()?;
            let Some(next) = next else { return Ok(()) };
            page = next;
        }
    }

    /// `rank` is 1 for the newest old version of a key.
    fn is_due(&self, version: &VersionEntry, covered_at: Option<Timestamp>, rank: u32) -> bool {
        let due = match covered_at {
            None if version.is_latest && !version.is_delete_marker => {
                self.rule.expiration.map(|at| at.due(version.entry.modified))
            }
            Some(covered_at) if rank > self.rule.newer_noncurrent_versions.unwrap_or(0) => {
                self.rule.noncurrent_days.map(|days| Expiration::Days(days).due(covered_at))
            }
            _ => None,
        };
        due.is_some_and(|due| due <= self.now) && self.rule.filter.fits_size(version.entry.size)
    }

    /// Given the last version of a key: whether it is a delete marker with nothing else, and its time has come.
    fn is_spent_marker(&self, last: &VersionEntry) -> bool {
        let aged = matches!(self.rule.expiration, Some(days @ Expiration::Days(_)) if days.due(last.entry.modified) <= self.now);
        last.is_latest && last.is_delete_marker && (self.rule.expire_delete_markers || aged)
    }

    async fn remove(&self, VersionEntry { entry, version, is_latest, is_delete_marker }: VersionEntry) -> Result<()> {
        let object = ObjectRef::new(self.bucket, entry.key)?;
        let removal = async {
            let filter = &self.rule.filter;
            if !filter.tags.is_empty()
                && !filter.fits_tags(&self.backend.head(&object, Some(&version)).await?.attributes.tags)
            {
                return Ok(());
            }
            let target =
                if is_latest && !is_delete_marker { DeleteTarget::Current } else { DeleteTarget::Version(version) };
            // It may have been written again since it was listed.
            let condition = Condition { if_modified_at: Some(entry.modified), ..Condition::matching(entry.etag) };
            self.backend.delete(&object, DeleteOptions { target, condition, blind: true }).await.map(drop)
        };
        unless_changed(removal.await)
    }

    async fn abort_uploads(&self) -> Result<()> {
        let Some(days) = self.rule.abort_upload_days else { return Ok(()) };
        let mut options = ListOptions::under(self.rule.filter.prefix());
        loop {
            let page = self.backend.list_uploads(self.bucket, &options).await?;
            for upload in page.items.into_iter().filter(|upload| Expiration::Days(days).due(upload.created) <= self.now)
            {
                let upload = UploadRef { object: ObjectRef::new(self.bucket, upload.key)?, id: upload.id };
                unless_changed(self.backend.abort_upload(&upload).await)?;
            }
            options.after = page.next;
            if options.after.is_none() {
                return Ok(());
            }
        }
    }
}

/// A refusal only means that a caller or another sweep got there first.
fn unless_changed(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.code.status() < 500 { Ok(()) } else { Err(error) })
}
