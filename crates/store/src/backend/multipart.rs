//! Uploads in parts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Algorithm, Attributes, Checksum, ChecksumScope, Condition, Integrity, ObjectRef, Timestamp};

pub const MAX_PARTS: u32 = 10_000;

/// The least size of every part but the last.
pub const MIN_PART_SIZE: u64 = 5 << 20;

/// An upload is named together with its object, so that access to the object covers it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UploadRef {
    pub object: ObjectRef,
    pub id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UploadOptions {
    pub content_type: Option<String>,
    pub attributes: Attributes,
    /// The checksum that every part must have, and how theirs make the object's.
    pub checksum: Option<(Algorithm, ChecksumScope)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upload {
    pub key: String,
    pub id: String,
    pub created: Timestamp,
    pub options: UploadOptions,
}

#[derive(Clone, Debug, Default)]
pub struct PartOptions {
    pub integrity: Integrity,
    /// The object's type as its first part shows it, for an upload that was given none. The store fills this in.
    pub detected_type: Option<&'static str>,
    /// The most that the upload's parts may add up to.
    pub max_size: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub number: u32,
    pub size: u64,
    pub etag: String,
    pub modified: Timestamp,
    pub checksum: Option<Checksum>,
}

/// A part as the client remembers it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompletedPart {
    pub number: u32,
    pub etag: String,
    pub checksum: Option<Checksum>,
}

#[derive(Clone, Debug, Default)]
pub struct CompleteOptions {
    /// In rising order of number.
    pub parts: Vec<CompletedPart>,
    pub condition: Condition,
    /// What the client expects of the whole object.
    pub checksum: Option<Checksum>,
    pub size: Option<u64>,
    pub ttl: Option<Duration>,
    pub max_size: Option<u64>,
}
