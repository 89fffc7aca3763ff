//! What is stored about a bucket, so that every process on the same data agrees on it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BucketInfo {
    pub name: String,
    pub created: Timestamp,
    pub settings: BucketSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BucketSettings {
    pub versioning: Versioning,
    /// How long a version stays once it is replaced or deleted. `None` is for ever.
    pub keep_versions: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Versioning {
    /// Never enabled. A bucket cannot return to this state.
    #[default]
    Off,
    Enabled,
    /// Existing versions stay, and new writes replace the null version.
    Suspended,
}

/// One setting at a time, so that two writers of different settings do not undo each other.
#[derive(Clone, Debug)]
pub enum BucketChange {
    Versioning(Versioning),
    KeepVersions(Option<Duration>),
}

impl BucketSettings {
    pub fn apply(&mut self, change: BucketChange) {
        match change {
            BucketChange::Versioning(Versioning::Off) if self.versioning != Versioning::Off => {
                self.versioning = Versioning::Suspended;
            }
            BucketChange::Versioning(versioning) => self.versioning = versioning,
            BucketChange::KeepVersions(duration) => self.keep_versions = duration,
        }
    }
}
