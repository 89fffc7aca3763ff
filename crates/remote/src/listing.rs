//! Listings of objects, versions and uploads, relative to the prefix.

use std::sync::Arc;

use aws_sdk_s3::Client;
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::{CommonPrefix, EncodingType};
use holdall_store::{
    Entry, Error, ListOptions, MAX_PAGE, NULL_VERSION, Page, Position, Result, Upload, UploadOptions, VersionEntry,
};
use percent_encoding::percent_decode_str;

use crate::description::{bare, size, time};
use crate::error::{cannot, unavailable};
use crate::order::{self, Name};
use crate::probe::PROBE_PREFIX;
use crate::service::Service;

pub struct Listing<'a> {
    pub service: &'a Arc<Service>,
    client: &'a Client,
    /// For messages.
    subject: String,
    pub options: &'a ListOptions,
}

/// Starts a listing's request.
macro_rules! list {
    ($listing:expr, $operation:ident) => {
        $listing
            .client
            .$operation()
            .bucket(&$listing.service.config.bucket)
            .prefix($listing.outer(&$listing.options.prefix))
            .set_delimiter($listing.options.delimiter.clone())
            // XML cannot hold every key.
            .encoding_type(EncodingType::Url)
    };
}

impl Service {
    pub async fn listing<'a>(self: &'a Arc<Self>, bucket: &str, options: &'a ListOptions) -> Result<Listing<'a>> {
        // Only the whole segments count: `a/.` is the start of `a/.git`.
        self.check_key(&format!("{}{}x", self.config.prefix, options.prefix)).await?;
        Ok(Listing { subject: format!("{bucket}/{}", options.prefix), ..self.unchecked_listing(options).await })
    }

    pub async fn unchecked_listing<'a>(self: &'a Arc<Self>, options: &'a ListOptions) -> Listing<'a> {
        Listing { service: self, client: &self.connection().await.client, subject: options.prefix.clone(), options }
    }
}

impl Listing<'_> {
    pub async fn objects(&self) -> Result<Page<Entry>> {
        let limit = self.options.limit;
        let mut after = self.options.after.as_ref().map(|after| after.key.clone()).unwrap_or_default();
        let (mut found, mut more) = (Vec::new(), limit > 0);
        while more && found.len() < limit {
            let (names, bound) = order::names_after(self, &after).await?;
            found.extend(names);
            (more, after) = (bound.is_some(), bound.unwrap_or_default());
        }
        Ok(Page::of_sorted(found, limit, more))
    }

    /// One answer of the service: names that start with `prefix` and come after `start` in its own order, and the token
    /// for more. An answer may be short, or even empty, and still not be the last.
    pub async fn fetch(&self, prefix: &str, start: &str, token: Option<String>) -> Result<(Vec<Name>, Option<String>)> {
        if self.service.is_directory_bucket() {
            return Err(cannot("be listed in order, being a directory bucket", "Use a general purpose bucket."));
        }
        let request = list!(self, list_objects_v2).prefix(self.outer(prefix)).set_start_after(self.marker_after(start));
        // Asked for a few keys after a given one, MinIO counts those that it skips, and leaves others out unannounced.
        let limit = if start.is_empty() && token.is_none() { self.options.limit } else { MAX_PAGE };
        let request = request.set_continuation_token(token.clone()).max_keys(limit as i32);
        let answer = request.send().await.map_err(|error| self.service.failure(&self.subject, &error))?;
        // The SDK reads XML that stops half way without complaint, and a watch would take the rest for deleted.
        let listed = answer.contents().len() + answer.common_prefixes().len();
        if answer.is_truncated().is_none() || answer.key_count().is_some_and(|count| count as usize > listed) {
            return Err(self.cut_short());
        }
        let encoding = answer.encoding_type();
        let objects = answer.contents().iter().filter_map(|object| {
            let key = self.inner(object.key(), encoding)?;
            let storage_class = object.storage_class().map(|class| class.as_str().into());
            let entry = entry(key.clone(), object.size(), object.e_tag(), object.last_modified());
            Some((key, Some(Entry { storage_class, ..entry })))
        });
        let names = objects
            .chain(self.prefixes(answer.common_prefixes(), encoding).into_iter().map(|prefix| (prefix, None)))
            .collect();
        match answer.next_continuation_token().filter(|next| !next.is_empty() && Some(*next) != token.as_deref()) {
            _ if answer.is_truncated() != Some(true) => Ok((names, None)),
            Some(next) => Ok((names, Some(next.into()))),
            None => Err(self.cut_short()),
        }
    }

    pub async fn versions(&self) -> Result<Page<VersionEntry>> {
        let request =
            list!(self, list_object_versions).set_key_marker(self.marker()).set_version_id_marker(self.marker_id());
        let answer = request
            .max_keys(self.options.limit as i32)
            .send()
            .await
            .map_err(|error| self.service.failure(&self.subject, &error))?;
        let encoding = answer.encoding_type();
        let version = |entry, id: Option<&str>, is_latest: Option<bool>, is_delete_marker| VersionEntry {
            entry,
            version: id.filter(|id| !id.is_empty()).unwrap_or(NULL_VERSION).into(),
            is_latest: is_latest == Some(true),
            is_delete_marker,
        };
        let mut items = Vec::new();
        for found in answer.versions() {
            let entry = |key| entry(key, found.size(), found.e_tag(), found.last_modified());
            items.extend(
                self.inner(found.key(), encoding)
                    .map(|key| version(entry(key), found.version_id(), found.is_latest(), false)),
            );
        }
        for marker in answer.delete_markers() {
            let entry = |key| entry(key, None, None, marker.last_modified());
            items.extend(
                self.inner(marker.key(), encoding)
                    .map(|key| version(entry(key), marker.version_id(), marker.is_latest(), true)),
            );
        }
        // The SDK parts versions from markers, and only their times can put them together again.
        items.sort_by(|a, b| {
            (&a.entry.key, b.is_latest, b.entry.modified).cmp(&(&b.entry.key, a.is_latest, a.entry.modified))
        });
        let next =
            self.next(answer.is_truncated(), answer.next_key_marker(), answer.next_version_id_marker(), encoding)?;
        Ok(Page { items, prefixes: self.prefixes(answer.common_prefixes(), encoding), next })
    }

    pub async fn uploads(&self) -> Result<Page<Upload>> {
        let request =
            list!(self, list_multipart_uploads).set_key_marker(self.marker()).set_upload_id_marker(self.marker_id());
        let answer = request
            .max_uploads(self.options.limit as i32)
            .send()
            .await
            .map_err(|error| self.service.failure(&self.subject, &error))?;
        let encoding = answer.encoding_type();
        let uploads = answer.uploads().iter().filter_map(|upload| {
            let (key, id) = (self.inner(upload.key(), encoding)?, upload.upload_id()?.into());
            Some(Upload { key, id, created: time(upload.initiated()), options: UploadOptions::default() })
        });
        let next =
            self.next(answer.is_truncated(), answer.next_key_marker(), answer.next_upload_id_marker(), encoding)?;
        Ok(Page { items: uploads.collect(), prefixes: self.prefixes(answer.common_prefixes(), encoding), next })
    }

    fn outer(&self, key: &str) -> String {
        [&self.service.config.prefix, key].concat()
    }

    /// A listed key as the caller knows it. `None` for the prefix's own folder marker, a probe, or a stray.
    fn inner(&self, key: Option<&str>, encoding: Option<&EncodingType>) -> Option<String> {
        let is_hidden = |key: &str| key.starts_with(PROBE_PREFIX) && !self.options.prefix.starts_with(PROBE_PREFIX);
        self.decode(key?, encoding)
            .filter(|key| !key.is_empty() && key.starts_with(&self.options.prefix) && !is_hidden(key))
    }

    fn decode(&self, key: &str, encoding: Option<&EncodingType>) -> Option<String> {
        let key = match encoding {
            Some(EncodingType::Url) => percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned(),
            _ => key.into(),
        };
        key.strip_prefix(&self.service.config.prefix).map(String::from)
    }

    fn prefixes(&self, prefixes: &[CommonPrefix], encoding: Option<&EncodingType>) -> Vec<String> {
        prefixes.iter().filter_map(|prefix| self.inner(prefix.prefix(), encoding)).collect()
    }

    /// Services differ on whether a common prefix, as a marker, covers the keys under it. This sorts after them all.
    fn marker_after(&self, after: &str) -> Option<String> {
        let after =
            self.options.rolled_up(after).map_or_else(|| after.into(), |folder| format!("{folder}{}", char::MAX));
        (!after.is_empty()).then(|| self.outer(&after))
    }

    fn marker(&self) -> Option<String> {
        self.marker_after(&self.options.after.as_ref()?.key)
    }

    fn cut_short(&self) -> Error {
        unavailable(&self.subject, "the remote cut its listing short, and gave no way to go on")
    }

    fn marker_id(&self) -> Option<String> {
        self.options.after.as_ref()?.id.clone()
    }

    fn next(
        &self,
        truncated: Option<bool>,
        key: Option<&str>,
        id: Option<&str>,
        encoding: Option<&EncodingType>,
    ) -> Result<Option<Position>> {
        if !truncated.ok_or_else(|| self.cut_short())? {
            return Ok(None);
        }
        let key = key.and_then(|key| self.decode(key, encoding));
        let key = key.ok_or_else(|| self.cut_short())?;
        Ok(Some(Position { key, id: id.filter(|id| !id.is_empty()).map(String::from) }))
    }
}

fn entry(key: String, bytes: Option<i64>, etag: Option<&str>, modified: Option<&DateTime>) -> Entry {
    Entry {
        key,
        size: size(bytes).unwrap_or(0),
        etag: bare(etag.unwrap_or_default()),
        modified: time(modified),
        expires: None,
        content_type: None,
        storage_class: None,
    }
}
