//! Publishing: putting checked content where anyone can fetch it. `store_publish` and `serve-s3` both do it here.

mod media_type;
mod policy;
mod tool;

use bytes::Bytes;
use holdall_inspect::Reader;
use holdall_store::{Code, Condition, Error, ObjectInfo, ObjectRef, ReadOptions, Result, WriteOptions};

pub(crate) use media_type::essence;
pub(crate) use policy::traverses;
pub use policy::{Policy, Terms};
pub use tool::tool;

/// Content that has passed a policy.
pub(crate) struct Checked {
    object: ObjectRef,
    content_type: String,
    bytes: Bytes,
}

impl Policy {
    /// Damaged content is a `BadDigest`.
    pub(crate) async fn check(
        &self,
        reader: &Reader,
        object: ObjectRef,
        content_type: String,
        bytes: Bytes,
    ) -> Result<Checked> {
        self.check_type(&content_type)?;
        self.check_size(bytes.len() as u64)?;
        media_type::check_content(&content_type, &bytes, &reader.inspector).await?;
        Ok(Checked { object, content_type, bytes })
    }
}

impl Checked {
    /// Replaces what is there only if the bucket is known to keep it as a version.
    pub async fn store(self, reader: &Reader) -> Result<ObjectInfo> {
        let Reader { store, caller, .. } = reader;
        let put = |condition| {
            let options =
                WriteOptions { condition, content_type: Some(self.content_type.clone()), ..Default::default() };
            store.put(caller, &self.object, self.bytes.clone().into(), options)
        };
        let keeps_versions = store.keeps_versions(self.object.bucket()).await;
        if keeps_versions == Some(true) {
            return put(Condition::default()).await;
        }
        // Some services ignore conditions, so this looks first. It also lets a call be repeated.
        let is_absent = match store.get(caller, &self.object, ReadOptions::default()).await {
            Ok(old) => {
                let alike = old.info.content_type == self.content_type && old.info.size == self.bytes.len() as u64;
                return if alike && old.body.bytes().await? == self.bytes {
                    Ok(old.info)
                } else {
                    Err(self.taken(keeps_versions))
                };
            }
            Err(error) => error.code == Code::NoSuchKey,
        };
        match put(Condition::absent()).await {
            Err(error) if error.code == Code::NotImplemented && is_absent => put(Condition::default()).await,
            Err(error) if error.code == Code::PreconditionFailed => Err(self.taken(keeps_versions)),
            stored => stored,
        }
    }

    fn taken(&self, keeps_versions: Option<bool>) -> Error {
        let why = match keeps_versions {
            Some(_) => "the bucket keeps no versions, so replacing it could not be undone",
            None => "the service did not say whether the bucket keeps versions, which takes s3:GetBucketVersioning",
        };
        let message = format!("key {:?} already exists, and {why}", self.object.key());
        Error::new(Code::PreconditionFailed, message).with_hint("Publish under another `key`.")
    }
}
