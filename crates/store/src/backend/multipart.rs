//! Uploads in parts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Algorithm, Attributes, Checksum, ChecksumScope, Code, Condition, Error, Integrity, ObjectRef, Result, Timestamp,
};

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

impl CompleteOptions {
    /// The parts that the client names, if they may be joined. `stored` finds one that is as the client remembers it.
    pub fn choose(&self, stored: impl Fn(&CompletedPart) -> Option<Part>) -> Result<Vec<Part>> {
        if !self.parts.is_sorted_by(|a, b| a.number < b.number) {
            return Err(Error::new(Code::InvalidPartOrder, "the parts are not in rising order of number"));
        }
        let find = |named: &CompletedPart| {
            let unknown = || {
                Error::new(
                    Code::InvalidPart,
                    format!("part {} was not uploaded, or has another ETag or checksum", named.number),
                )
            };
            stored(named).ok_or_else(unknown)
        };
        let parts = self.parts.iter().map(find).collect::<Result<Vec<Part>>>()?;
        let (_, others) =
            parts.split_last().ok_or_else(|| Error::new(Code::InvalidRequest, "an upload needs at least one part"))?;
        if let Some(Part { number, size, .. }) = others.iter().find(|part| part.size < MIN_PART_SIZE) {
            let message =
                format!("part {number} has {size} bytes, but every part except the last needs {MIN_PART_SIZE}");
            return Err(Error::new(Code::EntityTooSmall, message));
        }
        Ok(parts)
    }

    /// Checks the size and checksum of the object that `parts` make, and returns the checksum. `plan` is the upload's.
    pub fn check_whole(&self, parts: &[Part], plan: Option<(Algorithm, ChecksumScope)>) -> Result<Option<Checksum>> {
        let size: u64 = parts.iter().map(|part| part.size).sum();
        if let Some(limit) = self.max_size.filter(|limit| size > *limit) {
            return Err(Error::too_large(limit));
        }
        if let Some(expected) = self.size.filter(|expected| *expected != size) {
            return Err(Error::new(Code::InvalidRequest, format!("the parts add up to {size} bytes, not {expected}")));
        }
        let expected = self.checksum.as_ref();
        let Some((algorithm, scope)) = plan.or(expected.map(|expected| (expected.algorithm, expected.scope()))) else {
            return Ok(None);
        };
        let of_parts: Option<Vec<_>> = parts.iter().map(|part| Some((part.checksum.as_ref()?, part.size))).collect();
        let Some(whole) = of_parts.and_then(|parts| Checksum::of_parts(algorithm, scope, &parts)) else {
            let message = format!("the object's {} checksum cannot be made from those of its parts", algorithm.name());
            return Err(Error::new(Code::InvalidRequest, message)
                .with_hint("Name the algorithm when creating the upload, and with each part."));
        };
        // Clients send a composite checksum with or without its `-N`.
        let digest = |checksum: &Checksum| (checksum.algorithm, checksum.value.split('-').next().map(String::from));
        if expected.is_some_and(|expected| digest(expected) != digest(&whole)) {
            return Err(Error::new(
                Code::BadDigest,
                format!("the object's {} checksum is not the one given", algorithm.name()),
            ));
        }
        Ok(Some(whole))
    }
}
