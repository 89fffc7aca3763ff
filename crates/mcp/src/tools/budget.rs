//! The size and time that store_search and store_query may be given.

use std::time::Duration;

use holdall_inspect::CALL_TIME;

use crate::answer::{DEFAULT_BYTES, DEFAULT_LINES, MAX_BYTES};
use crate::arguments::{Arguments, Kind, Parameter, optional};

pub const MAX_BYTES_ASKED: Parameter =
    optional("max_bytes", Kind::Count(1000), "The size of the answer: 9000 by default, and at most 39000.");
pub const TIMEOUT: Parameter = optional("timeout", Kind::Duration, "Seconds to work for: 40 by default, and at most.");

/// Bytes and lines. Asking for more bytes lifts the limit on lines.
pub fn size(arguments: &mut Arguments) -> (usize, usize) {
    let bytes = arguments.count("max_bytes").map_or(DEFAULT_BYTES, |bytes| bytes.min(MAX_BYTES as u64) as usize);
    (bytes, if bytes > DEFAULT_BYTES { usize::MAX } else { DEFAULT_LINES })
}

pub fn time(arguments: &mut Arguments) -> Duration {
    arguments.duration("timeout").map_or(CALL_TIME, |time| time.min(CALL_TIME))
}
