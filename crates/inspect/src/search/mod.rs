//! A regular expression over many objects. They are searched in parallel and reported in key order.
//!
//! A cursor is `PLACE@KEY`. The place is a read's cursor, `top` for the start of that object, or `after` for its end.

mod object;
mod scanner;
mod skim;
mod targets;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use grep_regex::RegexMatcherBuilder;
use holdall_store::{Code, Error, ObjectRef, Prefix, Result};
use object::Scan;
use scanner::{OVERLAP_BYTES, PIECE_BYTES, Settings};
use targets::Targets;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::source::is_gone;
use crate::{Reader, in_time};

pub const MAX_CONTEXT: usize = 20;
const MAX_PATTERN_BYTES: usize = 8 << 10;
const MAX_AUTOMATON_BYTES: usize = 10 << 20;
const MAX_LINE_BYTES: usize = 500;
const FAULTS_SHOWN: usize = 3;

/// More than there are cores in a small machine, because remote objects spend their time waiting.
const PARALLEL_OBJECTS: usize = 8;

/// A scan holds a blocking thread while it waits for up to three more. With all of the runtime's 512 so taken, none
/// would ever finish.
static SCANS: Semaphore = Semaphore::const_new(64);

pub struct SearchRequest {
    pub pattern: String,
    pub ignore_case: bool,
    pub context: usize,
    /// Give each object's number of matching lines in place of the lines.
    pub count_only: bool,
    pub cursor: Option<String>,
    /// For the text, the faults and the cursor together.
    pub max_bytes: usize,
    pub max_lines: usize,
    pub time: Duration,
}

#[derive(Default)]
pub struct Found {
    /// Each object's reference, then its `LINE:match` and `LINE-context`.
    pub text: String,
    pub matches: u64,
    pub objects: u64,
    pub bytes: u64,
    /// Objects that are not text.
    pub skipped: u64,
    /// How many objects could not be searched to their end, and why for the first few.
    pub failed: u64,
    pub faults: Vec<String>,
    pub note: Option<String>,
    pub cursor: Option<String>,
    lines: usize,
}

impl Reader {
    pub async fn search(&self, within: Prefix, request: &SearchRequest) -> Result<Found> {
        in_time(search(self, within, request)).await
    }
}

async fn search(reader: &Reader, within: Prefix, request: &SearchRequest) -> Result<Found> {
    let (deadline, settings) = (Instant::now() + request.time, settings(request)?);
    let foreign =
        || Error::invalid("the cursor is not from this search").with_hint("Pass it unchanged, with the same `ref`.");
    let cursor = request.cursor.as_ref().map(|cursor| cursor.split_once('@').ok_or_else(foreign)).transpose()?;
    let targets = match cursor {
        // It may have been deleted since, and the cursor still leads to its version.
        Some((place, key)) if key == within.key && place != "after" && !key.ends_with('/') => {
            Targets::One(ObjectRef::new(&within.bucket, key)?)
        }
        _ => Targets::of(reader, within.clone()).await?,
    };
    let resumed = match (cursor, &targets) {
        (Some((_, key)), Targets::One(object)) if key != object.key() => return Err(foreign()),
        (Some((_, key)), Targets::Under(prefix, _)) if !key.starts_with(&prefix.key) => return Err(foreign()),
        (None | Some(("after", _)), _) => None,
        (Some((place, key)), _) => {
            Some(((ObjectRef::new(&within.bucket, key)?, true), (place != "top").then(|| place.to_owned())))
        }
    };
    let listed = targets.after(reader, cursor.map(|(_, key)| key)).map_ok(|listed| (listed, None));
    // Scans that are still running stop when this is dropped.
    let awaited = Arc::new(());
    let scans = stream::iter(resumed.map(Ok)).chain(listed).map_ok(|((object, wanted), place): (_, Option<String>)| {
        let (reader, settings, awaited, runtime) =
            (reader.clone(), settings.clone(), Arc::downgrade(&awaited), Handle::current());
        async move {
            if !wanted {
                return Ok((object, false, None));
            }
            let must_stop = move || awaited.strong_count() == 0 || Instant::now() > deadline;
            let turn = SCANS.acquire().await;
            let scan = move || {
                let _turn = turn;
                let scan = runtime.block_on(object::scan(&reader, &object, place.as_deref(), settings, must_stop));
                (object, place.is_some(), Some(scan))
            };
            Ok::<_, Error>(tokio::task::spawn_blocking(scan).await?)
        }
    });
    let mut scans = scans.try_buffered(PARALLEL_OBJECTS).boxed();
    let (mut found, mut any, mut last) = (Found::default(), cursor.is_some(), None::<ObjectRef>);
    while let Some((object, was_resumed, scan)) = scans.try_next().await? {
        if let Some(last) = last.as_ref().filter(|_| Instant::now() > deadline) {
            found.cursor = Some(format!("after@{}", last.key()));
            break;
        }
        any |= scan.is_some();
        match scan {
            None => {}
            Some(Ok(Some(scan))) => found.add(&object, &scan, request),
            Some(Ok(None)) if matches!(targets, Targets::One(_)) => {
                let hint = "store_inspect tells what it is. store_query searches a table, with LIKE.";
                return Err(Error::invalid(format!("{object} is not text")).with_hint(hint));
            }
            Some(Ok(None)) => found.skipped += 1,
            Some(Err(error)) if was_resumed || matches!(targets, Targets::One(_)) => return Err(error),
            // It was deleted after it was listed.
            Some(Err(error)) if is_gone(&error) && error.code != Code::AccessDenied => {}
            Some(Err(error)) => found.fail(&format!("{object}: {}", error.message)),
        }
        if found.cursor.is_some() {
            break;
        }
        last = Some(object);
    }
    if !any && found.cursor.is_none() {
        return Err(Error::new(Code::NoSuchKey, format!("no object is, starts with or matches {within}"))
            .with_hint("store_list shows what exists. In a glob, * stays within a folder and ** crosses folders."));
    }
    Ok(found)
}

fn settings(request: &SearchRequest) -> Result<Settings> {
    let refused = |cause: String| {
        Error::invalid(format!("the pattern is refused: {cause}")).with_hint(
            "Write a regular expression for one line, as for ripgrep: no look-around or back-references, and a \
             backslash before ( [ { . * + ? to mean the character.",
        )
    };
    if request.pattern.len() > MAX_PATTERN_BYTES {
        return Err(refused(format!("it may have {MAX_PATTERN_BYTES} bytes")));
    }
    let mut builder = RegexMatcherBuilder::new();
    builder.case_insensitive(request.ignore_case).multi_line(true).crlf(true).size_limit(MAX_AUTOMATON_BYTES);
    let matcher = Arc::new(builder.build(&request.pattern).map_err(|error| refused(error.to_string()))?);
    let SearchRequest { max_bytes, max_lines, count_only, .. } = *request;
    let context = if count_only { 0 } else { request.context };
    // One hit with all its context leaves room for a heading and a cursor.
    let width = (max_bytes * 3 / 5 / (2 * context + 1)).clamp(40, MAX_LINE_BYTES);
    Ok(Settings { matcher, context, width, max_bytes, max_lines, count_only, is_ascii: request.pattern.is_ascii() })
}

impl Found {
    /// Adds as much as fits, and sets the cursor if that is not all.
    fn add(&mut self, object: &ObjectRef, scan: &Scan, request: &SearchRequest) {
        let (room, key) = (request.max_bytes.saturating_sub(object.key().len()), object.key());
        if request.count_only && scan.matches > 0 {
            if !self.append(&format!("{object}:{}\n", scan.matches), room, request.max_lines) {
                self.cursor = Some(format!("top@{key}"));
                return;
            }
            self.matches += scan.matches;
        }
        let (mut stop, mut last_line) = (None, None);
        for hit in &scan.hits {
            let lead = match last_line.replace(hit.last_line) {
                None => format!("{}{object}\n", if self.text.is_empty() { "" } else { "\n" }),
                Some(last) if request.context > 0 && hit.start.line > last + 1 => "--\n".into(),
                Some(_) => String::new(),
            };
            if !self.append(&(lead + &hit.text), room, request.max_lines) {
                stop = Some(hit.start);
                break;
            }
            self.matches += u64::from(hit.is_new_line);
        }
        self.objects += 1;
        self.bytes += stop.unwrap_or(scan.end).offset.saturating_sub(scan.start);
        self.cursor =
            stop.or(scan.interrupted.then_some(scan.end)).map(|place| format!("{}@{key}", scan.cursor(place)));
        if let Some(fault) = scan.fault.as_ref().filter(|_| self.cursor.is_none()) {
            self.fail(fault);
        }
        if scan.is_not_utf8 {
            self.fail(&format!(
                "Letters beyond ASCII may be missed; write each as (?-u:.). {object} is not all UTF-8."
            ));
        }
        if scan.met_long_line {
            let (line, span) = (PIECE_BYTES >> 20, OVERLAP_BYTES >> 10);
            self.note =
                Some(format!("In lines over {line} MiB, a match that spans more than {span} KiB may be missed."));
        }
    }

    /// The first text always goes in, so that a cursor always advances.
    fn append(&mut self, text: &str, max_bytes: usize, max_lines: usize) -> bool {
        let lines = self.lines + text.matches('\n').count();
        let used = self.text.len() + text.len() + self.faults.iter().map(String::len).sum::<usize>();
        let fits = self.text.is_empty() || (used <= max_bytes && lines <= max_lines);
        if fits {
            self.text += text;
            self.lines = lines;
        }
        fits
    }

    fn fail(&mut self, fault: &str) {
        self.failed += 1;
        if self.faults.len() < FAULTS_SHOWN {
            self.faults.push(fault[..fault.floor_char_boundary(200)].into());
        }
    }
}
