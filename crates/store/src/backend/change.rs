//! The change log.

use crate::{ObjectRef, Timestamp};

/// One change to what a reader of `object` sees. Changes to old versions and to tags are not logged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Rises by one with each change, so a gap shows that the log was trimmed.
    pub number: u64,
    pub at: Timestamp,
    pub kind: ChangeKind,
    pub object: ObjectRef,
    /// Of the new object or, for a deletion, of the one that went.
    pub size: u64,
    pub etag: String,
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Created,
    Modified,
    /// Deleted or expired.
    Deleted,
}
