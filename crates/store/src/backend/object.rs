//! Objects as they are read.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Body, Checksum, Code, Error, Result, Timestamp};

pub type Pairs = BTreeMap<String, String>;

/// The id of the one version of a key that was written while its bucket kept no versions.
pub const NULL_VERSION: &str = "null";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectInfo {
    pub size: u64,
    /// Without quotes. The MD5 of the bytes, unless they were appended or uploaded in parts: then it ends in `-N`.
    pub etag: String,
    pub modified: Timestamp,
    pub expires: Option<Timestamp>,
    /// `None` for the [`NULL_VERSION`].
    pub version: Option<String>,
    pub content_type: String,
    pub attributes: Attributes,
}

/// What the writer said about an object besides its type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attributes {
    /// Standard headers to send with the object, such as `cache-control`, by lower-case name.
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub headers: Pairs,
    /// User metadata: S3's `x-amz-meta-*`, without that prefix.
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub metadata: Pairs,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub tags: Pairs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
}

#[derive(Debug)]
pub struct Object {
    pub info: ObjectInfo,
    /// The bytes that `body` holds.
    pub range: Range<u64>,
    pub body: Body,
}

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub version: Option<String>,
    pub range: Option<ByteRange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteRange {
    /// From `start` up to, not including, `end` or the end of the object.
    Span { start: u64, end: u64 },
    /// The last so many bytes.
    Suffix(u64),
}

impl ByteRange {
    pub fn from(start: u64) -> Self {
        Self::Span { start, end: u64::MAX }
    }

    /// The bytes that this range selects in an object of `size` bytes.
    pub fn within(self, size: u64) -> Result<Range<u64>> {
        match self {
            Self::Span { start, end } if start < size.min(end) => Ok(start..end.min(size)),
            Self::Suffix(length @ 1..) => Ok(size.saturating_sub(length)..size),
            _ => Err(Error::new(Code::InvalidRange, format!("the range selects none of the object's {size} bytes"))
                .with_hint("Ask for a range that starts inside the object.")),
        }
    }
}
