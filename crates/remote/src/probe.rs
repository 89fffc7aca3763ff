//! What a service other than AWS really does, found out once by trying it on a key of our own.
//!
//! Some services accept a condition and ignore it. Some treat keys as paths, so that `a//b` overwrites `a/b` and `..`
//! leaves the prefix. A probe runs only when a call first depends on the answer, and removes all that it wrote.

use std::sync::Arc;

use bytes::Bytes;
use holdall_store::{Attributes, Code, Error, ListOptions, ObjectRef, Result, WriteOptions, content_type, folder};
use tokio::sync::OnceCell;

use crate::condition::{Guard, Operation};
use crate::error::cannot;
use crate::service::{Place, Service};

/// Probes' keys start with this, and listings leave them out.
pub const PROBE_PREFIX: &str = ".holdall-probe-";

#[derive(Default)]
pub struct Findings {
    is_aws: OnceCell<bool>,
    /// For each operation: "only if absent", then "only if it matches".
    conditions: [[OnceCell<bool>; 2]; 4],
    keeps_odd_keys: OnceCell<bool>,
}

impl Service {
    pub async fn honours(self: &Arc<Self>, operation: Operation, guard: &Guard) -> Result<bool> {
        // A guard that must fail on the probe's object.
        let failing = match guard {
            Guard::None => return Ok(true),
            Guard::Absent => Guard::Absent,
            Guard::Matches(_) => Guard::Matches("0".repeat(32)),
        };
        let finding = &self.findings.conditions[operation as usize][usize::from(failing != Guard::Absent)];
        finding.get_or_try_init(|| self.probe(move |place| try_condition(place, operation, failing))).await.copied()
    }

    /// Refuses a key, or the start of one, that this service would take for another.
    pub async fn check_key(self: &Arc<Self>, key: &str) -> Result<()> {
        if !key.split(['/', '\\']).any(|segment| matches!(segment, "" | "." | "..")) {
            return Ok(());
        }
        if *self.findings.keeps_odd_keys.get_or_try_init(|| self.probe(try_odd_key)).await? {
            return Ok(());
        }
        let what = "keep a key with an empty, `.` or `..` segment as it is, because its service treats keys as paths";
        Err(cannot(what, "Use a key with no such segment, and no slash at either end."))
    }

    async fn probe<F>(self: &Arc<Self>, attempt: impl FnOnce(Place) -> F) -> Result<bool>
    where
        F: Future<Output = Result<bool>> + Send + 'static,
    {
        let name = ObjectRef::new("probe", format!("{PROBE_PREFIX}{}", folder::random_hex::<8>()))?;
        let place = self.unchecked_place(&name).await;
        if *self.findings.is_aws.get_or_try_init(|| Box::pin(place.is_on_aws())).await? {
            return Ok(true);
        }
        // In a task of its own, so that it cleans up even if its caller goes away.
        let found = tokio::spawn(attempt(place)).await?;
        found.map_err(|error| error.about("cannot find out what the remote's service supports"))
    }
}

async fn write(place: &Place, guard: &Guard) -> Result<Option<String>> {
    Ok(place.put_whole(Bytes::from_static(b"probe").into(), &WriteOptions::default(), guard).await?.1)
}

async fn try_condition(place: Place, operation: Operation, failing: Guard) -> Result<bool> {
    let first_version = write(&place, &Guard::None).await?;
    let attempt = async {
        match operation {
            Operation::Put => write(&place, &failing).await.map(drop),
            Operation::Delete => place.remove(None, &failing).await.map(drop),
            Operation::Copy => place.copy_whole(&place, None, None, &WriteOptions::default(), &failing).await.map(drop),
            Operation::Complete => {
                let upload = place.start_upload(content_type::BINARY, &Attributes::default()).await?;
                let part = place.send_part(&upload.id, 1, Bytes::from_static(b"probe").into(), None).await?;
                upload.finish(vec![(1, part)], &failing).await.map(drop)
            }
        }
    };
    let outcome = Box::pin(attempt).await;
    clean_up(&place, first_version.is_some()).await;
    match outcome {
        Err(error) if error.code == Code::PreconditionFailed => Ok(true),
        Err(error) if error.code == Code::ServiceUnavailable => Err(error),
        _ => Ok(false),
    }
}

/// However the service folds this key, it stays inside the probe's own folder.
async fn try_odd_key(folder: Place) -> Result<bool> {
    let (service, name) = (&folder.service, folder.object.key());
    let odd = format!("{name}/a/./b/..//c/");
    let place_of = async |key: &str| Ok::<_, Error>(service.unchecked_place(&ObjectRef::new("probe", key)?).await);
    let version = match write(&place_of(&odd).await?, &Guard::None).await {
        Err(error) if error.code == Code::InvalidArgument || error.code == Code::InvalidRequest => return Ok(false),
        written => written?,
    };
    let options = ListOptions::under(format!("{name}/"));
    let listed = service.unchecked_listing(&options).await.objects().await;
    let mut keys: Vec<String> = listed.iter().flat_map(|page| &page.items).map(|entry| entry.key.clone()).collect();
    let is_kept = keys == [odd.as_str()];
    keys.extend((!is_kept).then_some(odd));
    for key in &keys {
        clean_up(&place_of(key).await?, version.is_some()).await;
    }
    listed.map(|_| is_kept)
}

async fn clean_up(place: &Place, is_versioned: bool) {
    let removed = if is_versioned {
        place.remove_versions().await.map(drop)
    } else {
        place.remove(None, &Guard::None).await.map(drop)
    };
    if let Err(error) = removed {
        tracing::warn!("cannot remove the probe {} from the remote: {error}", place.key);
    }
}
