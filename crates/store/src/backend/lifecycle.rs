//! S3's lifecycle rules, as far as they expire things.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Pairs, Timestamp};

const DAY_MILLIS: i64 = 24 * 3600 * 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LifecycleRule {
    pub id: String,
    pub enabled: bool,
    pub filter: LifecycleFilter,
    /// Deletes the current version, as a caller would.
    pub expiration: Option<Expiration>,
    /// Removes a delete marker with no version under it.
    pub expire_delete_markers: bool,
    /// Destroys a version this many days after something newer covered it,
    pub noncurrent_days: Option<u32>,
    /// unless it is among this many of the newest old versions.
    pub newer_noncurrent_versions: Option<u32>,
    pub abort_upload_days: Option<u32>,
}

/// An object must meet all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LifecycleFilter {
    pub prefix: Option<String>,
    pub tags: Pairs,
    pub larger_than: Option<u64>,
    pub smaller_than: Option<u64>,
    /// The prefix was given in S3's older form, outside a `Filter`. Clients expect back what they sent.
    pub bare_prefix: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Expiration {
    Days(u32),
    Date(Timestamp),
}

impl Expiration {
    /// When something that began at `start` is due. As in S3, days are rounded up to midnight UTC.
    pub fn due(self, start: Timestamp) -> Timestamp {
        match self {
            Self::Date(date) => date,
            Self::Days(days) => {
                let midnight = Timestamp((start.0 / DAY_MILLIS + 1) * DAY_MILLIS);
                midnight.plus(Duration::from_secs(u64::from(days) * 24 * 3600))
            }
        }
    }
}

impl LifecycleFilter {
    pub(crate) fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or_default()
    }

    pub(crate) fn fits_size(&self, size: u64) -> bool {
        self.larger_than.is_none_or(|least| size > least) && self.smaller_than.is_none_or(|most| size < most)
    }

    pub(crate) fn fits_tags(&self, tags: &Pairs) -> bool {
        self.tags.iter().all(|(name, value)| tags.get(name) == Some(value))
    }
}
