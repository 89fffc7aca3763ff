//! What a service other than AWS really does, found out once by trying it on a key of our own.
//!
//! Some services accept a condition and ignore it. Some treat keys as paths, so that `a//b` overwrites `a/b` and `..`
//! leaves the prefix. A probe runs only when a call first depends on the answer, and removes all that it wrote.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use holdall_store::{Attributes, Code, ListOptions, ObjectRef, Result, WriteOptions, content_type, folder};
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
    /// Learnt from listings, in passing.
    pub lists_by_bytes: AtomicBool,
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
        if is_plain(key) {
            return Ok(());
        }
        if *self.findings.keeps_odd_keys.get_or_try_init(|| self.probe(try_odd_key)).await? {
            return Ok(());
        }
        let what = "keep a key with an empty, `.` or `..` segment as it is, because its service treats keys as paths";
        Err(cannot(what, "Use a key with no such segment, and no slash at either end."))
    }

    pub async fn is_aws(self: &Arc<Self>) -> Result<bool> {
        self.findings
            .is_aws
            .get_or_try_init(|| Box::pin(async { self.probe_place().await?.is_on_aws().await }))
            .await
            .copied()
    }

    async fn probe_place(self: &Arc<Self>) -> Result<Place> {
        Ok(self
            .unchecked_place(&ObjectRef::new("probe", format!("{PROBE_PREFIX}{}", folder::random_hex::<8>()))?)
            .await)
    }

    async fn probe<F>(self: &Arc<Self>, attempt: impl FnOnce(Place) -> F) -> Result<bool>
    where
        F: Future<Output = Result<bool>> + Send + 'static,
    {
        if self.is_aws().await? {
            return Ok(true);
        }
        let place = self.probe_place().await?;
        // In a task of its own, so that it cleans up even if its caller goes away.
        let found = tokio::spawn(attempt(place)).await?;
        found.map_err(|error| error.about("cannot find out what the remote's service supports"))
    }
}

/// Whether a key would be the same as a path.
pub fn is_plain(key: &str) -> bool {
    !key.split(['/', '\\']).any(|segment| matches!(segment, "" | "." | ".."))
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
    match first_version {
        Some(_) => warn_of(&place, place.remove_versions().await),
        None => warn_of(&place, place.remove(None, &Guard::None).await),
    }
    match outcome {
        Err(error) if error.code == Code::PreconditionFailed => Ok(true),
        Err(error) if error.code == Code::ServiceUnavailable => Err(error),
        _ => Ok(false),
    }
}

/// However the service folds this key, it still starts with the probe's name. Folded whole, it leaves no empty folder.
async fn try_odd_key(probe: Place) -> Result<bool> {
    let (service, name) = (&probe.service, probe.object.key());
    let odd = format!("{name}//./../{name}");
    let place = service.unchecked_place(&ObjectRef::new("probe", &odd)?).await;
    let version = match write(&place, &Guard::None).await {
        Err(error) if error.code == Code::InvalidArgument || error.code == Code::InvalidRequest => return Ok(false),
        written => written?,
    };
    let options = ListOptions::under(name);
    let listed = service.unchecked_listing(&options).await.objects().await;
    // The service folds the key in the same way again.
    warn_of(&place, place.remove(version.as_deref(), &Guard::None).await);
    Ok(listed?.items.iter().any(|entry| entry.key == odd))
}

fn warn_of<T>(place: &Place, removal: Result<T>) {
    if let Err(error) = removal {
        tracing::warn!("cannot remove the probe {} from the remote: {error}", place.key);
    }
}
