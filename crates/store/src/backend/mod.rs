//! The contract between the [`Store`](crate::Store) and whatever keeps the bytes.
//!
//! A back end knows nothing of callers, keys or fronts.

mod bucket;
mod change;
mod lifecycle;
mod listing;
mod multipart;
mod object;
mod write;

use async_trait::async_trait;

pub use bucket::*;
pub use change::*;
pub use lifecycle::*;
pub use listing::*;
pub use multipart::*;
pub use object::*;
pub use write::*;

use crate::{Body, Code, Error, ObjectRef, Result};

/// Every back end promises that:
///
/// - A write is atomic and, once it returns, as durable as the medium allows. A call that fails or is dropped
///   leaves the old object or the new one, whole.
/// - A condition is judged together with its write. A back end that cannot do so refuses with `NotImplemented`.
/// - An expired object is absent from every read and listing, and no older version takes its place.
/// - A body being read survives the overwrite or deletion of its object, or ends in an error. It never ends short.
/// - Listings are in the byte order of the keys.
#[async_trait]
pub trait Backend: Send + Sync {
    async fn head(&self, object: &ObjectRef, version: Option<&str>) -> Result<ObjectInfo>;

    async fn get(&self, object: &ObjectRef, options: &ReadOptions) -> Result<Object>;

    async fn put(&self, object: &ObjectRef, body: Body, options: WriteOptions) -> Result<ObjectInfo>;

    /// Copies within this back end, without moving the bytes through the caller.
    async fn copy(&self, from: &ObjectRef, to: &ObjectRef, options: CopyOptions) -> Result<Copied>;

    /// Succeeds when there is nothing to delete.
    async fn delete(&self, object: &ObjectRef, options: DeleteOptions) -> Result<Deleted>;

    /// Replaces the tags without making a new version, and returns the version that has them.
    async fn set_tags(&self, object: &ObjectRef, version: Option<&str>, tags: Pairs) -> Result<Option<String>>;

    async fn list(&self, bucket: &str, options: &ListOptions) -> Result<Page<Entry>>;

    /// Lists versions and delete markers, the newest of each key first.
    async fn list_versions(&self, bucket: &str, options: &ListOptions) -> Result<Page<VersionEntry>>;

    async fn create_upload(&self, object: &ObjectRef, options: UploadOptions) -> Result<Upload>;

    async fn upload(&self, upload: &UploadRef) -> Result<Upload>;

    /// Stores a part, replacing any with the same number.
    async fn put_part(&self, upload: &UploadRef, number: u32, body: Body, options: PartOptions) -> Result<Part>;

    /// Up to `limit` parts with numbers above `after`.
    async fn list_parts(&self, upload: &UploadRef, after: u32, limit: usize) -> Result<Vec<Part>>;

    /// Joins the named parts into the object and drops the others. Repeating a call that succeeded succeeds.
    async fn complete_upload(&self, upload: &UploadRef, options: CompleteOptions) -> Result<ObjectInfo>;

    async fn abort_upload(&self, upload: &UploadRef) -> Result<()>;

    async fn list_uploads(&self, bucket: &str, options: &ListOptions) -> Result<Page<Upload>>;

    /// An object with the parts that it was uploaded in: none, unless that was a multipart upload.
    async fn parts(&self, object: &ObjectRef, version: Option<&str>) -> Result<(ObjectInfo, Vec<Part>)>;

    /// All buckets, by name.
    async fn buckets(&self) -> Result<Vec<BucketInfo>>;

    async fn bucket(&self, name: &str) -> Result<BucketInfo>;

    async fn create_bucket(&self, name: &str, settings: BucketSettings) -> Result<()>;

    async fn update_bucket(&self, name: &str, change: BucketChange) -> Result<()>;

    /// Refuses while the bucket holds an object or a version. Unfinished uploads go with it.
    async fn delete_bucket(&self, name: &str) -> Result<()>;

    /// Up to `limit` changes numbered above `after`, in the order that they took effect.
    async fn changes(&self, _after: u64, _limit: usize) -> Result<Vec<Change>> {
        Err(Error::new(Code::NotImplemented, "this storage keeps no change log"))
    }

    /// Removes what is past its deadline, and gives back the space of bytes that nothing names.
    async fn sweep(&self) -> Result<()> {
        Ok(())
    }
}
