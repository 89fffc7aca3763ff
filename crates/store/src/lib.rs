//! Holdall's object store, for programs that embed it.
//!
//! A [`Store`] decides who may do what and applies each bucket's limits. It keeps objects in a [`Backend`]: the
//! built-in [`Local`] one, on disk or in memory, or any other that a bucket mounts. The [`content`]
//! module stores results under ids of its own making.
//!
//! ```
//! use holdall_store::{Caller, Config, ReadOptions, Store, WriteOptions};
//!
//! # #[tokio::main]
//! # async fn main() -> holdall_store::Result<()> {
//! let store = Store::in_memory(Config::default()).await?; // or Store::open(folder, config)
//! let (me, report) = (Caller::owner(), store.resolve("files/report.csv").await?);
//!
//! let info = store.put(&me, &report, "id,total\n1,20\n".into(), WriteOptions::default()).await?;
//! assert_eq!(info.content_type, "text/csv");
//!
//! let object = store.get(&me, &report, ReadOptions::default()).await?;
//! assert_eq!(object.body.bytes().await?, "id,total\n1,20\n");
//! # Ok(())
//! # }
//! ```

mod access;
mod backend;
mod body;
pub mod budget;
mod checksum;
mod config;
pub mod content;
pub mod content_type;
mod error;
pub mod folder;
mod guest;
mod link;
mod local;
mod reference;
mod store;
mod time;
pub mod units;

pub use access::{Caller, Grant};
pub use backend::*;
pub use body::Body;
pub use checksum::{Algorithm, Checksum, ChecksumScope, Hasher};
pub use config::{BucketConfig, Config, ContentConfig, DEFAULT_BUCKET, DEFAULT_CONTENT_STORE, KeyConfig, Storage};
pub use error::{Code, Error, Result};
pub use guest::GuestRule;
pub use link::{LINK_ROUTE, Link, LinkAction, LinkAddress, LinkRequest, MAX_LINK_LIFETIME};
pub use local::maintenance;
pub use local::{ChangeLog, INLINE_LIMIT, Local, LogEntry, Mark, Note, Stretch};
pub use reference::{MAX_KEY_BYTES, ObjectRef, PATH_ESCAPES, Prefix, check_bucket_name};
pub use store::{AUDIT_TARGET, Bucket, ChangeSource, Reach, Sight, Store, audit_refusal};
pub use time::{Clock, Timestamp};
