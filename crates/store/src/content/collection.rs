//! The sweep's half of the protocol in `shared.rs`.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::area::Area;
use super::item::{Item, REFS};
use super::mcpg;
use super::shared::{BLOBS, NOTICES, blob_names, is_stale_notice};
use crate::{Code, Deleted, Entry, Error, Result, Timestamp, WriteOptions, folder};

/// After this a notice counts as left by a crash. A sweep stops deleting after a sixth of it.
const NOTICE_TIME: Duration = Duration::from_secs(3600);

/// Dead references in one round. It bounds the notice that every put reads meanwhile.
const ROUND: usize = 5000;
const REQUESTS_AT_ONCE: usize = 16;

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
            if let Some(dead) = survey.note(area, entry).filter(|_| survey.dead.len() < ROUND) {
                survey.dead.push(dead);
            }
        }
        Ok(survey)
    }

    /// Records what is live, and returns what is dead.
    fn note(&mut self, area: &Area, entry: Entry) -> Option<Dead> {
        let key = entry.key.clone();
        if is_stale_notice(area, &key) {
            return Some(Dead { key, blobs: Vec::new(), was_expiry: false });
        }
        if let Some((id, terms)) = key.strip_prefix(REFS)?.split_once("/hold.") {
            let (deadline, hash) = terms.split_once('.')?;
            if Timestamp(deadline.parse().ok()?) > area.clock.now() {
                self.held.insert(hash.into());
                return None;
            }
            return Some(Dead { blobs: blob_names(hash, id).into(), key, was_expiry: false });
        }
        let item = Item::parse(entry)?;
        if item.is_live(area) {
            // The twin of an item that is being deleted is listed just before it, and must outlast it.
            self.dead.pop_if(|twin| twin.key.starts_with(&item.label.key()));
            self.used.extend(item.blob);
            return None;
        }
        Some(Dead { key, blobs: item.blob.into_iter().collect(), was_expiry: item.entry.expires != Some(Timestamp(0)) })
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
        let doomed: BTreeSet<&str> =
            dead.iter().flat_map(|dead| &dead.blobs).map(String::as_str).filter(|blob| !survey.needs(blob)).collect();
        let (later, mut failures) =
            if doomed.is_empty() { Default::default() } else { delete_blobs(area, &doomed).await? };
        // A dead reference is all that leads to its blob. It stays while that could not be deleted, or while a put holds
        // it and may end up not using it.
        let is_open = |blob: &String| {
            survey.is_held(blob) || later.is_held(blob) || failures.iter().any(|(failed, _)| failed == blob)
        };
        let settled: Vec<&Dead> = dead.iter().filter(|dead| !dead.blobs.iter().any(is_open)).collect();
        together(settled.iter().map(|dead| area.delete(&dead.key)).collect())
            .await
            .into_iter()
            .try_for_each(|removed| removed.map(drop))?;
        expired += settled.iter().filter(|dead| dead.was_expiry).count() as u64;
        if let Some((_, error)) = failures.pop() {
            return Err(error);
        }
        if dead.len() < ROUND || settled.is_empty() {
            return Ok(expired);
        }
    }
}

/// Returns the survey that decided, and the blobs that could not be deleted.
async fn delete_blobs<'b>(area: &Area, doomed: &BTreeSet<&'b str>) -> Result<(Survey, Vec<(&'b str, Error)>)> {
    let began = area.clock.now();
    let notice = format!("{NOTICES}{}.{}", began.plus(NOTICE_TIME).0, folder::random_hex::<8>());
    let names: String = doomed.iter().flat_map(|name| [name, "\n"]).collect();
    area.put(&notice, names.into(), WriteOptions::default()).await?;
    let survey = Survey::take(area).await?;
    let delete = async |name: &str| {
        let key = format!("{BLOBS}{name}");
        match area.head(&key).await? {
            _ if area.clock.now() > began.plus(NOTICE_TIME / 6) => {
                Err(Error::new(Code::RequestTimeout, "the sweep ran out of time"))
            }
            Some(blob) if mcpg::is_ours(&blob) => area.delete(&key).await,
            _ => Ok(Deleted::default()),
        }
    };
    let unneeded: Vec<&str> = doomed.iter().copied().filter(|name| !survey.needs(name)).collect();
    let outcomes = together(unneeded.iter().map(|name| delete(name)).collect()).await;
    // A delete that went unanswered may yet take effect, so then the notice stays until it runs out.
    let is_final = |outcome: &Result<Deleted>| match outcome {
        Ok(deleted) => !deleted.may_repeat,
        Err(error) => !matches!(error.code, Code::ServiceUnavailable | Code::InternalError),
    };
    if outcomes.iter().all(is_final) {
        area.delete(&notice).await?;
    }
    Ok((
        survey,
        unneeded.into_iter().zip(outcomes).filter_map(|(name, outcome)| Some((name, outcome.err()?))).collect(),
    ))
}

async fn together<T>(requests: Vec<impl Future<Output = T>>) -> Vec<T> {
    stream::iter(requests).buffered(REQUESTS_AT_ONCE).collect().await
}
