//! Looks inside stored objects and returns only what a model can use: a page, a shape, matching lines or the answer
//! to a query.
//!
//! Text is streamed in this process. Whatever parses a complex format or runs a caller's program is left to a worker.

mod cache;
mod cursor;
mod inflate;
mod kind;
mod pdf;
mod query;
mod read;
mod search;
mod shape;
mod shortcuts;
mod source;
mod stream;
mod text;
mod verify;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdall_store::budget::Budget;
use holdall_store::{Caller, Code, Error, ObjectRef, Result, Store};
pub use holdall_worker::{Format, Layout, Picture};
pub use query::{Language, QueryAnswer, QueryRequest};
pub use read::{Content, Page, ReadRequest};
pub use search::{Found, MAX_CONTEXT, SearchRequest};

/// How long one call works. Clients give up after about a minute.
pub const CALL_TIME: Duration = Duration::from_secs(40);

/// For what a call must hold whole: the text of a PDF, or a wide zstd window.
static DECODED: Budget = Budget::of_mib(1024, "large PDFs and zstd files open");

/// What all calls in a process share. It costs nothing until it is used.
pub struct Inspector {
    workers: worker::Workers,
    cache: cache::Cache,
    shortcuts: shortcuts::Shortcuts,
}

impl Inspector {
    /// `worker` is a program and its argument that call [`holdall_worker::main`]. `cache` is a directory of ours alone.
    pub fn new(worker: (PathBuf, &'static str), cache: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            workers: worker::Workers::new(worker),
            cache: cache::Cache::new(cache),
            shortcuts: Default::default(),
        })
    }

    /// Removes the copies of a deleted object's content that were kept to answer queries.
    pub fn forget(&self, object: &ObjectRef) {
        self.cache.forget(object);
    }
}

/// One caller's view into a store. Every call asks the store first, so nothing remembered outlives a right to read.
#[derive(Clone)]
pub struct Reader {
    pub inspector: Arc<Inspector>,
    pub store: Store,
    pub caller: Caller,
}

/// Calls stop by themselves after [`CALL_TIME`]. This ends one that is stuck waiting for its storage.
async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::new(Code::RequestTimeout, "the call got no further in time").with_hint("Call again.");
    tokio::time::timeout(CALL_TIME + Duration::from_secs(4), call).await.map_err(late)?
}
