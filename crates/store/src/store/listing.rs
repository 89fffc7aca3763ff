//! Listings, narrowed to what the caller may read.

use super::Store;
use super::permission::refusal;
use crate::access::{Right, Window};
use crate::{Backend, Caller, Entry, ListOptions, MAX_PAGE, ObjectRef, Page, Position, Result, Upload, VersionEntry};

impl Store {
    /// One page of the current objects. A key that opens only parts of the prefix sees just those.
    pub async fn list(&self, caller: &Caller, bucket: &str, mut options: ListOptions) -> Result<Page<Entry>> {
        options.limit = options.limit.min(MAX_PAGE);
        if let Some((store, viewer)) = self.content(caller, bucket, None)? {
            return store.list(&viewer, &options).await;
        }
        if caller.may_under(Right::Read, bucket, &options.prefix) || self.is_public(bucket).await? {
            return self.mount(bucket)?.backend.list(bucket, &options).await;
        }
        match caller.windows(bucket, &options.prefix).as_slice() {
            [] => Err(refusal(caller, Right::Read, format_args!("{bucket}/{}", options.prefix))),
            windows => list_through(&*self.mount(bucket)?.backend, bucket, windows, &options).await,
        }
    }

    /// One page of versions and delete markers. One grant must cover the whole prefix.
    pub async fn list_versions(
        &self,
        caller: &Caller,
        bucket: &str,
        options: ListOptions,
    ) -> Result<Page<VersionEntry>> {
        let options = covered(caller, Right::Read, bucket, options)?;
        self.mount(bucket)?.backend.list_versions(bucket, &options).await
    }

    /// Up to `limit` versions and delete markers of one object, newest first, after the version `after`.
    pub async fn versions(
        &self,
        caller: &Caller,
        object: &ObjectRef,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<VersionEntry>> {
        let mount = self.readable(caller, object, true).await?;
        let after = after.map(|version| Position { key: object.key().into(), id: Some(version.into()) });
        let mut options = ListOptions { after, limit: limit.min(MAX_PAGE), ..ListOptions::under(object.key()) };
        let mut versions = Vec::new();
        // A remote's page may be short and not the last.
        loop {
            let page = mount.backend.list_versions(object.bucket(), &options).await?;
            options.limit = options.limit.saturating_sub(page.items.len());
            versions.extend(page.items.into_iter().filter(|version| version.entry.key == object.key()));
            let goes_on = |next: &Position| next.key == object.key() && Some(next) != options.after.as_ref();
            options.after = page.next.filter(goes_on);
            if options.after.is_none() || options.limit == 0 {
                return Ok(versions);
            }
        }
    }

    /// One page of unfinished multipart uploads. One grant to write must cover the whole prefix.
    pub async fn list_uploads(&self, caller: &Caller, bucket: &str, options: ListOptions) -> Result<Page<Upload>> {
        let options = covered(caller, Right::Write, bucket, options)?;
        self.mount(bucket)?.backend.list_uploads(bucket, &options).await
    }
}

fn covered(caller: &Caller, right: Right, bucket: &str, options: ListOptions) -> Result<ListOptions> {
    if !caller.may_under(right, bucket, &options.prefix) {
        return Err(refusal(caller, right, format_args!("all of {bucket}/{}", options.prefix)));
    }
    Ok(ListOptions { limit: options.limit.min(MAX_PAGE), ..options })
}

/// Lists each window in turn, so that the cost follows what the caller may see and not the size of the bucket.
async fn list_through(
    backend: &dyn Backend,
    bucket: &str,
    windows: &[Window<'_>],
    options: &ListOptions,
) -> Result<Page<Entry>> {
    let after = options.after.as_ref().map_or("", |after| after.key.as_str());
    // In key order, and one more than fits, to learn whether the listing goes on. A common prefix has no entry.
    let mut found: Vec<(String, Option<Entry>)> = Vec::new();
    for window in windows {
        let room = (options.limit + 1).saturating_sub(found.len());
        if room == 0 {
            break;
        }
        let folder = options.rolled_up(window.start);
        let mut page = if folder.is_some() || window.exact {
            backend.list(bucket, &ListOptions { limit: 1, ..ListOptions::under(window.start) }).await?
        } else {
            backend.list(bucket, &ListOptions { prefix: window.start.into(), limit: room, ..options.clone() }).await?
        };
        page.items.retain(|entry| !window.exact || entry.key == window.start);
        match folder {
            Some(_) if page.is_empty() => {}
            Some(folder) => found.push((folder.into(), None)),
            None => {
                found.extend(page.items.into_iter().map(|entry| (entry.key.clone(), Some(entry))));
                found.extend(page.prefixes.into_iter().map(|prefix| (prefix, None)));
            }
        }
        found.retain(|(name, _)| name.as_str() > after);
        found.sort_by(|(a, _), (b, _)| a.cmp(b));
        found.dedup_by(|(a, _), (b, _)| a == b);
    }
    Ok(Page::of_sorted(found, options.limit, false))
}
