//! Sharing equal bytes on a back end that has no reference counts, and collecting them safely.
//!
//! A put writes a *hold* on its hash and then reads the notices. A sweep writes a *notice* of the blobs that it means to
//! delete and then lists the holds and references again. Whichever looks second sees the other.
//! `docs/content-stores.md` gives the whole protocol, and `collection.rs` has the sweep.
//!
//! A sweep never lists the blobs. It learns of one only from a reference or hold that has run out.

use std::collections::HashSet;
use std::time::Duration;

use super::area::{Area, unless_absent};
use super::item::{Item, Label, REFS, etag_of};
use super::mcpg;
use super::spool::Spool;
use crate::{Body, Code, Condition, CopyOptions, Error, ObjectInfo, Result, Timestamp, WriteOptions};

pub(super) const BLOBS: &str = "blobs/";
pub(super) const NOTICES: &str = "refs/sweeps/";

/// After this a hold counts as left by a crash. A put takes at most half of it.
const HOLD_TIME: Duration = Duration::from_secs(12 * 3600);

/// A blob older than this is renewed when it is shared, so that no lifecycle rule takes it from a fresh reference.
const FRESH_TIME: Duration = Duration::from_secs(3600);

/// Where a put's bytes may lie: MCPG's own name for them, a second for when MCPG has that one, and a private copy.
pub(super) fn blob_names(hash: &str, id: &str) -> [String; 3] {
    [hash.into(), format!("{hash}.holdall"), format!("{hash}.{id}")]
}

pub(super) async fn put(area: &Area, label: &Label, body: Body, options: WriteOptions) -> Result<ObjectInfo> {
    let spool = Spool::fill(body).await?;
    let began = area.clock.now();
    let hold_until = |deadline: Timestamp| format!("{REFS}{}/hold.{}.{}", label.id, deadline.0, spool.hash);
    let hold = hold_until(began.plus(HOLD_TIME));
    area.mark(&hold).await?;
    let blob = match place(area, &spool, &label.id, options.type_of_new_object()).await {
        Ok(blob) => blob,
        Err(error) => {
            // After a plain refusal nothing more can land, so the hold may run out at once.
            if error.code != Code::ServiceUnavailable && area.mark(&hold_until(Timestamp(0))).await.is_ok() {
                let _ = area.delete(&hold).await;
            }
            return Err(error);
        }
    };
    let now = area.clock.now();
    if now > began.plus(HOLD_TIME / 2) {
        return Err(Error::new(
            Code::RequestTimeout,
            "storing the content took so long that a sweep may have removed it",
        ));
    }
    let expires = options.ttl.map(|ttl| now.plus(ttl));
    let info = area
        .put(&label.pointer_key(expires, spool.size, &blob), Body::default(), WriteOptions { ttl: None, ..options })
        .await?;
    // A listing that is under way could miss the new reference and the removed hold alike, so the hold stays if a sweep
    // has its eye on the blob. The item is stored either way, and a hold that stays only delays collection.
    if doomed_blobs(area).await.is_ok_and(|doomed| !doomed.contains(&blob)) {
        let _ = area.delete(&hold).await;
    }
    Ok(ObjectInfo { size: spool.size, etag: etag_of(&blob), expires, version: None, ..info })
}

/// Returns the name of a blob of ours that has these bytes.
async fn place(area: &Area, spool: &Spool, id: &str, content_type: &str) -> Result<String> {
    let doomed = doomed_blobs(area).await?;
    let described = mcpg::describe_our_blob(area, content_type, spool.size);
    let [first, second, private] = blob_names(&spool.hash, id);
    // MCPG may write the first name at any moment, and nobody but us writes the second.
    for (name, condition) in [(first, Condition::absent()), (second, Condition::default())] {
        if doomed.contains(&name) {
            break;
        }
        let key = format!("{BLOBS}{name}");
        let found = match area.head(&key).await? {
            Some(found) => Some(found),
            None => match area.put(&key, spool.body().await?, WriteOptions { condition, ..described.clone() }).await {
                Ok(_) => return Ok(name),
                Err(error) if matches!(error.code, Code::PreconditionFailed | Code::NotImplemented) => {
                    area.head(&key).await?
                }
                Err(error) => return Err(error),
            },
        };
        if let Some(found) = found.filter(|found| mcpg::is_ours(found) && found.size == spool.size)
            && (area.clock.now().since(found.modified) < FRESH_TIME || renew(area, &key, found).await.is_ok())
        {
            return Ok(name);
        }
    }
    area.put(&format!("{BLOBS}{private}"), spool.body().await?, described).await?;
    Ok(private)
}

/// A copy onto itself resets a blob's age without uploading it.
async fn renew(area: &Area, key: &str, found: ObjectInfo) -> Result<()> {
    let options = CopyOptions { metadata: Some(found.attributes.metadata), ..CopyOptions::default() };
    area.backend.copy(&area.at(key)?, &area.at(key)?, options).await.map(drop)
}

async fn doomed_blobs(area: &Area) -> Result<HashSet<String>> {
    let mut doomed = HashSet::new();
    for notice in area.all(NOTICES).await?.iter().filter(|notice| !is_stale_notice(area, &notice.key)) {
        // One that has gone since the listing is of a sweep that has finished.
        if let Some(notice) = unless_absent(area.get(&notice.key, None).await)? {
            doomed.extend(String::from_utf8_lossy(&notice.body.bytes().await?).lines().map(String::from));
        }
    }
    Ok(doomed)
}

/// Deletes an item. It leaves a twin that has run out, from which the sweep learns of the blob.
pub(super) async fn release(area: &Area, item: &Item) -> Result<()> {
    area.mark(&item.label.pointer_key(Some(Timestamp(0)), item.entry.size, item.blob.as_deref().unwrap_or_default()))
        .await?;
    area.delete(&item.key).await.map(drop)
}

pub(super) fn is_stale_notice(area: &Area, key: &str) -> bool {
    let deadline = key.strip_prefix(NOTICES).and_then(|name| name.split('.').next()?.parse().ok());
    deadline.is_some_and(|deadline| Timestamp(deadline) <= area.clock.now())
}
