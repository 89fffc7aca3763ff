//! The reading connections that are kept between uses.

use std::path::Path;
use std::thread::ThreadId;

use parking_lot::Mutex;
use rusqlite::Connection;

use super::connect;
use crate::Result;

/// A burst may open more.
const MOST_IDLE: usize = 8;

/// Each with the thread that used it last, whose core still has its pages and statements in cache.
#[derive(Default)]
pub(super) struct Readers(Mutex<Vec<(ThreadId, Box<Connection>)>>);

impl Readers {
    pub fn lend<T>(&self, path: &Path, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let thread = std::thread::current().id();
        let connection = self.take(thread).map_or_else(|| connect::open(path).map(Box::new), Ok)?;
        let result = work(&connection);
        let mut idle = self.0.lock();
        if idle.len() < MOST_IDLE {
            idle.push((thread, connection));
        }
        result
    }

    fn take(&self, thread: ThreadId) -> Option<Box<Connection>> {
        let mut idle = self.0.lock();
        let own = idle.iter().rposition(|(user, _)| *user == thread);
        own.or(idle.len().checked_sub(1)).map(|index| idle.remove(index).1)
    }
}
