//! What is stored about a bucket, so that every process on the same data agrees on it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{LifecycleRule, Pairs, Timestamp};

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
    /// Anyone may read and list the current objects.
    pub public: bool,
    pub tags: Pairs,
    pub cors: Vec<CorsRule>,
    pub lifecycle: Vec<LifecycleRule>,
}

/// Which pages on other origins a browser lets use the bucket. An origin or header may hold one `*`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CorsRule {
    pub id: Option<String>,
    pub origins: Vec<String>,
    pub methods: Vec<String>,
    pub headers: Vec<String>,
    pub exposed_headers: Vec<String>,
    pub max_age_seconds: Option<u32>,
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
    Public(bool),
    Tags(Pairs),
    Cors(Vec<CorsRule>),
    Lifecycle(Vec<LifecycleRule>),
}

impl BucketSettings {
    pub fn apply(&mut self, change: BucketChange) {
        match change {
            BucketChange::Versioning(Versioning::Off) if self.versioning != Versioning::Off => {
                self.versioning = Versioning::Suspended;
            }
            BucketChange::Versioning(versioning) => self.versioning = versioning,
            BucketChange::KeepVersions(duration) => self.keep_versions = duration,
            BucketChange::Public(public) => self.public = public,
            BucketChange::Tags(tags) => self.tags = tags,
            BucketChange::Cors(rules) => self.cors = rules,
            BucketChange::Lifecycle(rules) => self.lifecycle = rules,
        }
    }
}
