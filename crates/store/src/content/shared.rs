//! Sharing equal bytes on a back end that has no reference counts, and collecting them safely.
//!
//! A put writes a *hold* on its hash and then reads the notices. A sweep writes a *notice* of the blobs that it means to
//! delete and then lists the holds and references again. Whichever looks second sees the other.
//! `docs/content-stores.md` gives the whole protocol.
//!
//! A sweep never lists the blobs. It learns of one only from a reference or hold that has run out.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::area::{Area, unless_absent};
use super::item::{Item, Label, REFS, etag_of};
use super::mcpg;
use super::spool::Spool;
use crate::{Body, Code, Condition, CopyOptions, Error, ObjectInfo, Result, Timestamp, WriteOptions, folder};

pub(super) const BLOBS: &str = "blobs/";
const NOTICES: &str = "refs/sweeps/";

/// After this a hold counts as left by a crash. A put takes at most half of it.
const HOLD_TIME: Duration = Duration::from_secs(12 * 3600);

/// After this a notice counts as left by a crash. A sweep stops deleting after a sixth of it.
const NOTICE_TIME: Duration = Duration::from_secs(3600);

/// A blob older than this is renewed when it is shared, so that no lifecycle rule takes it from a fresh reference.
const FRESH_TIME: Duration = Duration::from_secs(3600);

/// Dead references in one round of a sweep. It bounds the notice that every put reads meanwhile.
const ROUND: usize = 5000;
const REQUESTS_AT_ONCE: usize = 16;

/// Where a put's bytes may lie: MCPG's own name for them, a second for when MCPG has that one, and a private copy.
fn blob_names(hash: &str, id: &str) -> [String; 3] {
    [hash.into(), format!("{hash}.holdall"), format!("{hash}.{id}")]
}

pub(super) async fn put(area: &Area, label: &Label, body: Body, options: WriteOptions) -> Result<ObjectInfo> {
    let spool = Spool::fill(body).await?;
    let began = area.clock.now();
    // `hold` sorts before `item`, so a listing that comes too late for the one is in time for the other.
    let hold = format!("{REFS}{}/hold.{}.{}", label.id, began.plus(HOLD_TIME).0, spool.hash);
    area.mark(&hold).await?;
    let blob = place(area, &spool, &label.id, options.type_of_new_object()).await?;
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
    // The item is stored. A hold that stays only delays collection.
    let _ = area.delete(&hold).await;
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
    for notice in area.all(NOTICES).await? {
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
    area.delete(&item.key).await
}

/// What one listing of `refs/` shows.
#[derive(Default)]
struct Survey {
    /// The blobs of live references.
    used: HashSet<String>,
    /// The hashes of puts under way.
    held: HashSet<String>,
    dead: Vec<Dead>,
}

/// A reference, hold or notice that has run out.
struct Dead {
    key: String,
    blobs: Vec<String>,
    was_expiry: bool,
}

impl Survey {
    async fn take(area: &Area) -> Result<Self> {
        let (mut survey, mut walk) = (Self::default(), area.walk(REFS, None));
        while let Some(entry) = walk.next().await? {
            let (key, has_passed) =
                (entry.key.clone(), |time: &str| time.parse().is_ok_and(|time| Timestamp(time) <= area.clock.now()));
            let hold = key
                .strip_prefix(REFS)
                .and_then(|key| key.split_once("/hold."))
                .and_then(|(id, rest)| Some((id, rest.split_once('.')?)));
            let (blobs, was_expiry) = match (hold, Item::parse(entry)) {
                (Some((id, (deadline, hash))), _) if has_passed(deadline) => (blob_names(hash, id).into(), false),
                (Some((_, (_, hash))), _) => {
                    survey.held.insert(hash.into());
                    continue;
                }
                (_, Some(item)) if item.is_live(area) => {
                    survey.used.extend(item.blob);
                    continue;
                }
                (_, Some(item)) => (item.blob.into_iter().collect(), item.entry.expires != Some(Timestamp(0))),
                _ if key.strip_prefix(NOTICES).and_then(|name| name.split('.').next()).is_some_and(has_passed) => {
                    (Vec::new(), false)
                }
                _ => continue,
            };
            if survey.dead.len() < ROUND {
                survey.dead.push(Dead { key, blobs, was_expiry });
            }
        }
        Ok(survey)
    }

    fn is_held(&self, blob: &str) -> bool {
        self.held.contains(blob.split('.').next().unwrap_or(blob))
    }

    fn needs(&self, blob: &str) -> bool {
        self.used.contains(blob) || self.is_held(blob)
    }
}

/// Returns how many references had expired.
pub(super) async fn sweep(area: &Area) -> Result<u64> {
    let mut expired = 0;
    loop {
        let mut survey = Survey::take(area).await?;
        let dead = std::mem::take(&mut survey.dead);
        let doomed: BTreeSet<&String> =
            dead.iter().flat_map(|dead| &dead.blobs).filter(|blob| !survey.needs(blob)).collect();
        let later = if doomed.is_empty() { None } else { Some(delete_blobs(area, &doomed).await?) };
        // The put that holds a blob may end up not using it, so its dead references stay for a later sweep.
        let is_settled = |dead: &&Dead| {
            !dead.blobs.iter().any(|blob| [&survey].into_iter().chain(&later).any(|seen| seen.is_held(blob)))
        };
        let settled: Vec<&Dead> = dead.iter().filter(is_settled).collect();
        for_each(settled.iter().map(|dead| area.delete(&dead.key)).collect()).await?;
        expired += settled.iter().filter(|dead| dead.was_expiry).count() as u64;
        if dead.len() < ROUND || settled.is_empty() {
            return Ok(expired);
        }
    }
}

/// Returns the survey that decided.
async fn delete_blobs(area: &Area, doomed: &BTreeSet<&String>) -> Result<Survey> {
    let began = area.clock.now();
    let notice = format!("{NOTICES}{}.{}", began.plus(NOTICE_TIME).0, folder::random_hex::<8>());
    let names: String = doomed.iter().flat_map(|name| [name.as_str(), "\n"]).collect();
    area.put(&notice, names.into(), WriteOptions::default()).await?;
    let survey = Survey::take(area).await?;
    let delete = async |name: &str| {
        let key = format!("{BLOBS}{name}");
        match area.head(&key).await? {
            _ if area.clock.now() > began.plus(NOTICE_TIME / 6) => {
                Err(Error::new(Code::ServiceUnavailable, "the sweep ran out of time"))
            }
            Some(blob) if mcpg::is_ours(&blob) => area.delete(&key).await,
            _ => Ok(()),
        }
    };
    // After a failure the notice stays until it runs out, because a delete that timed out may yet take effect.
    for_each(doomed.iter().filter(|name| !survey.needs(name)).map(|name| delete(name)).collect()).await?;
    area.delete(&notice).await?;
    Ok(survey)
}

async fn for_each(requests: Vec<impl Future<Output = Result<()>>>) -> Result<()> {
    stream::iter(requests).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
}
