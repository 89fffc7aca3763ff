//! One page of an object.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use holdall_store::content_type::{self, SNIFF_BYTES};
use holdall_store::{Caller, Code, Error, ObjectInfo, ObjectRef, Result, Store};

use crate::cursor::{Cursor, Form};
use crate::picture::{self, Picture};
use crate::source::{Source, is_gone};
use crate::text::{Charset, MAX_CHARACTER};

/// How long one call looks for a line. Clients give up after about a minute.
const SCAN_TIME: Duration = Duration::from_secs(40);

pub struct ReadRequest {
    pub version: Option<String>,
    pub cursor: Option<String>,
    /// The first line wanted, from 1. It has no effect once the cursor is past it.
    pub line: Option<u64>,
    pub max_lines: usize,
    /// Of the content as the model gets it: in UTF-8, or in base64.
    pub max_bytes: usize,
    /// The stored bytes themselves, whatever they are.
    pub raw: bool,
}

pub struct Page {
    pub info: ObjectInfo,
    pub content: Content,
    /// Where to go on, unless this page reaches the end.
    pub cursor: Option<String>,
}

pub enum Content {
    Text {
        text: String,
        /// The line that it starts in.
        line: u64,
        charset: &'static str,
        /// Some bytes were not valid in the charset, and appear as U+FFFD.
        lossy: bool,
    },
    /// The time ran out at this line, before the one that was asked for.
    StillSeeking {
        line: u64,
    },
    Bytes(Bytes),
    Picture(Picture),
    /// Nothing that a model can read, and why.
    Opaque(String),
}

pub async fn read(store: &Store, caller: &Caller, object: &ObjectRef, request: &ReadRequest) -> Result<Page> {
    // Enough for any charset, and to judge the kind of content.
    let window = (request.max_bytes * 2 + 2 * MAX_CHARACTER).max(SNIFF_BYTES) as u64;
    let (source, mut at, mut bytes) = match &request.cursor {
        Some(cursor) => resume(store, caller, object, cursor, window).await?,
        None => {
            let (source, body) = Source::open(store, caller, object, request.version.clone(), (0, window)).await?;
            let head = body.bytes().await?;
            let (form, offset) = match Charset::of(&head) {
                _ if request.raw => (Form::Bytes, 0),
                (charset, mark) if is_text(&head, &source.info) => (Form::Text(charset), mark),
                _ => return Ok(Page { content: not_text(&source, &head).await?, info: source.info, cursor: None }),
            };
            let start = Cursor { offset: offset as u64, line: 1, form, version: source.info.version.clone() };
            (source, start, head.slice(offset..))
        }
    };
    check_request(request, &at)?;
    let content = match at.form {
        Form::Bytes => {
            // Whole groups of three, so that the pages' base64 can be joined as it is.
            bytes.truncate((request.max_bytes / 4).max(1) * 3);
            at.offset += bytes.len() as u64;
            Content::Bytes(bytes)
        }
        Form::Text(charset) => {
            let wanted = request.line.unwrap_or(at.line);
            if wanted > at.line {
                seek(&source, charset, &mut at, wanted).await?;
                bytes = source.range(at.offset, at.offset + window).await?.bytes().await?;
            }
            if at.line < wanted {
                Content::StillSeeking { line: at.line }
            } else {
                let (page, line) = (charset.page(&bytes, request.max_bytes, request.max_lines), at.line);
                (at.offset, at.line) = (at.offset + page.consumed as u64, line + page.line_breaks);
                Content::Text { text: page.text, line, charset: charset.encoding().name(), lossy: page.lossy }
            }
        }
    };
    let cursor = (at.offset < source.info.size).then(|| at.seal(object, &source.info.etag));
    Ok(Page { info: source.info, content, cursor })
}

/// Opens the version that the cursor began on.
async fn resume<'a>(
    store: &'a Store,
    caller: &'a Caller,
    object: &'a ObjectRef,
    sealed: &str,
    window: u64,
) -> Result<(Source<'a>, Cursor, Bytes)> {
    let cursor = Cursor::parse(sealed)?;
    let range = (cursor.offset, cursor.offset.saturating_add(window));
    let (mut not_there, mut opened) = (None, false);
    for version in std::iter::once(None).chain(cursor.version.clone().map(Some)) {
        match Source::open(store, caller, object, version, range).await {
            Ok((source, body)) if cursor.seal(object, &source.info.etag) == sealed => {
                return Ok((source, cursor, body.bytes().await?));
            }
            Ok(_) => opened = true,
            Err(error) if is_gone(&error) => not_there = not_there.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    Err(not_there.filter(|_| !opened).unwrap_or_else(|| {
        let message =
            format!("the cursor does not fit {object}: it has changed, or the cursor is miscopied or another's");
        Error::new(Code::PreconditionFailed, message)
            .with_hint("Read it again without a cursor; `line` can skip ahead.")
    }))
}

fn check_request(request: &ReadRequest, at: &Cursor) -> Result<()> {
    let fault = match at.form {
        Form::Bytes if request.line.is_some() => "base64 has no lines",
        Form::Text(_) if request.raw => "the cursor is from a read as text, not as base64",
        _ if request.cursor.is_some()
            && request.version.is_some()
            && at.version.is_some()
            && request.version != at.version =>
        {
            "the cursor is from another version"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(fault)
        .with_hint("Pass only `ref` and `cursor` to go on, or leave the cursor out to start again."))
}

fn is_text(head: &[u8], info: &ObjectInfo) -> bool {
    // The type vouches for text with stray bytes or control characters, as logs have, but not for a misnamed file.
    let could_be = || !head.contains(&0) || std::str::from_utf8(head).is_ok();
    content_type::looks_like_text(head) || (content_type::is_text(&info.content_type) && could_be())
}

async fn not_text(source: &Source<'_>, head: &[u8]) -> Result<Content> {
    let Some(format) = picture::format_of(head) else {
        return Ok(Content::Opaque("it is neither text nor a PNG, JPEG, GIF or WebP image".into()));
    };
    if source.info.size > picture::MAX_FILE_BYTES {
        return Ok(Content::Opaque(format!("images are shown up to {} MiB", picture::MAX_FILE_BYTES >> 20)));
    }
    let bytes = source.range(0, u64::MAX).await?.bytes().await?;
    Ok(picture::for_model(bytes, format).await.map_or_else(|error| Content::Opaque(error.message), Content::Picture))
}

/// Moves `at` to the start of line `wanted`, or as far towards it as time allows.
async fn seek(source: &Source<'_>, charset: Charset, at: &mut Cursor, wanted: u64) -> Result<()> {
    let (began, mut body) = (Instant::now(), source.range(at.offset, u64::MAX).await?);
    let (mut half_unit, mut line_start) = (Bytes::new(), at.offset);
    while let Some(mut chunk) = body.next().await.transpose()? {
        if !half_unit.is_empty() {
            chunk = [half_unit, chunk].concat().into();
        }
        half_unit = chunk.split_off(chunk.len() - chunk.len() % charset.unit());
        let breaks = charset.count_lines(&chunk).min(wanted - at.line);
        at.line += breaks;
        let reached = at.line == wanted;
        if breaks > 0 && (reached || at.offset + chunk.len() as u64 == source.info.size) {
            line_start = at.offset + charset.line_ends(&chunk).nth(breaks as usize - 1).unwrap_or(0) as u64;
        }
        at.offset = if reached { line_start } else { at.offset + chunk.len() as u64 };
        if reached || began.elapsed() > SCAN_TIME {
            break;
        }
    }
    if at.offset + half_unit.len() as u64 >= source.info.size {
        let lines = at.line - u64::from(line_start == source.info.size);
        return Err(Error::new(
            Code::InvalidRange,
            format!("{} has {lines} lines, so there is no line {wanted}", source.object),
        )
        .with_hint(format!("Give a `line` of at most {}.", lines.max(1))));
    }
    Ok(())
}
