//! A second thread for one large object. It runs ahead and finds text without a match, which the scan then skips.

use holdall_store::{Body, Result};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::scanner::{Scanner, Settings};
use crate::shortcuts::Landmark;
use crate::source::Source;
use crate::stream::Stream;
use crate::text::Charset;

pub struct Skim {
    /// It starts with the first line that begins after this offset.
    pub from: u64,
    task: JoinHandle<Result<Vec<Landmark>>>,
}

impl Skim {
    /// Leaves one stretch of plain UTF-8 after `position` to the scan, and takes the next.
    pub fn ahead_of(position: u64, source: &Source, settings: &Settings) -> Option<Self> {
        // Each stretch costs a request, so there are few.
        let stretch = (source.info.size / 16).clamp(4 << 20, 128 << 20);
        let from = position + stretch;
        (from + stretch / 2 < source.info.size).then(|| {
            let settings = Settings { count_only: true, context: 0, ..settings.clone() };
            let (skim, runtime) = (skim(source.clone(), settings, from, from + stretch), Handle::current());
            Self { from, task: tokio::task::spawn_blocking(move || runtime.block_on(skim)) }
        })
    }

    /// The starts of lines that a scan at `at` can skip to, leaving `context` lines for a match that may follow.
    pub async fn clear_from(self, at: Landmark, context: usize) -> Vec<Landmark> {
        // The scan meets any fault again, and reports it.
        let clear = self.task.await.ok().and_then(Result::ok).unwrap_or_default();
        let Some(last) = clear.last().filter(|_| clear[0].offset == at.offset) else { return Vec::new() };
        let usable = clear.iter().filter(|place| place.line + context as u64 <= last.line);
        usable.map(|place| Landmark { line: at.line + place.line - 1, ..*place }).collect()
    }
}

/// Starts of lines with no match between them. Lines are counted from the first.
async fn skim(source: Source, settings: Settings, from: u64, to: u64) -> Result<Vec<Landmark>> {
    let mut stream = Stream::new(source, Body::default(), from, None)?;
    let Some(first_break) = memchr::memchr(b'\n', &stream.peek(1).await?) else { return Ok(Vec::new()) };
    stream.position += first_break as u64 + 1;
    let mut scanner = Scanner::new(settings, Charset::Utf8, Landmark { offset: stream.position, line: 1 }, b"");
    let mut clear = Vec::new();
    while scanner.matches == 0 && !scanner.met_long_line {
        clear.push(scanner.reached());
        let chunk = stream.next(1).await?;
        if chunk.is_empty() || stream.position > to {
            break;
        }
        scanner.feed(&chunk);
    }
    Ok(clear)
}
