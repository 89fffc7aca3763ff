//! One page of an object.

use std::time::Instant;

use bytes::Bytes;
use holdall_store::{Code, Error, ObjectInfo, ObjectRef, Result};
use holdall_worker::{Job, Picture};

use crate::cursor::{Cursor, Form};
use crate::kind::{Kind, Opened};
use crate::pdf::Pdf;
use crate::shortcuts::Landmark;
use crate::source::Source;
use crate::stream::Stream;
use crate::text::{Charset, MAX_CHARACTER};
use crate::worker::Feed;
use crate::{CALL_TIME, Reader, in_time};

pub const IMAGE_LIMIT: (&str, u64) = ("an image", 64 << 20);

pub struct ReadRequest {
    pub version: Option<String>,
    pub cursor: Option<String>,
    /// The first line wanted, from 1. It has no effect once the cursor is past it.
    pub line: Option<u64>,
    /// Likewise, a page of a PDF.
    pub page: Option<u64>,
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
        /// In a PDF, the page that it is from and how many there are.
        page: Option<(usize, usize)>,
        note: Option<String>,
    },
    /// The time ran out at this line, before the one that was asked for.
    StillSeeking {
        line: u64,
    },
    Bytes(Bytes),
    Picture(Picture, Vec<u8>),
    /// Nothing that a model can read, and why.
    Opaque(String),
}

impl Reader {
    pub async fn read(&self, object: &ObjectRef, request: &ReadRequest) -> Result<Page> {
        in_time(read(self, object, request, Instant::now() + CALL_TIME)).await
    }
}

async fn read(reader: &Reader, object: &ObjectRef, request: &ReadRequest, deadline: Instant) -> Result<Page> {
    // Enough for any charset, and to see whether anything follows.
    let window = request.max_bytes * 2 + 2 * MAX_CHARACTER;
    let ahead = (window + MAX_CHARACTER) as u64;
    let start = |form, offset: usize, stream: Stream| {
        (Cursor { offset: offset as u64, line: 1, form, version: stream.source.info.version.clone() }, stream)
    };
    let (mut at, mut stream) = match &request.cursor {
        Some(cursor) => Cursor::resume(reader, object, cursor, ahead).await?,
        None if request.raw => {
            let (source, body) = Source::open(reader, object, request.version.clone(), (0, ahead)).await?;
            start(Form::Bytes, 0, Stream::new(source, body, 0, None)?)
        }
        None => match Opened::new(reader, object, request.version.clone(), ahead).await? {
            Opened { kind: Kind::Text(charset, mark), stream, .. } => {
                start(Form::Text(charset, stream.codec), mark, stream)
            }
            Opened { kind: Kind::Pdf, stream, .. } => start(Form::Pdf, 0, stream),
            Opened { kind, mut stream, .. } => {
                let shown = not_text(reader, kind, &mut stream, deadline).await;
                return whole(&stream.source, shown);
            }
        },
    };
    check_request(request, &at)?;
    let mut pdf = None;
    if at.form == Form::Pdf {
        let opened = match Pdf::open(&stream.source, deadline).await {
            Ok(opened) => pdf.insert(opened),
            Err(error) => return whole(&stream.source, Err(error)),
        };
        let offset = opened.start_of(request.page.unwrap_or(1))?;
        if offset > at.offset {
            (at.offset, at.line) = (offset, 1 + Charset::Utf8.count_lines(&opened.text[..offset as usize]));
        }
        stream = Stream::derived(stream.source.clone(), opened.text.clone());
    }
    let (info, charset, wanted) = (stream.source.info.clone(), at.form.charset(), request.line.unwrap_or(1));
    if wanted > at.line {
        find_line(&mut stream, &mut at, wanted, deadline).await?;
        if at.line < wanted {
            let cursor = Some(at.seal(object, &info.etag));
            return Ok(Page { content: Content::StillSeeking { line: at.line }, cursor, info });
        }
    }
    stream.seek(at.offset, deadline).await?;
    let mut bytes = stream.peek(window).await?;
    let seen = at.offset + bytes.len() as u64;
    let content = if at.form == Form::Bytes {
        // Whole groups of three, so that the pages' base64 can be joined as it is.
        bytes.truncate((request.max_bytes / 4).max(1) * 3);
        at.offset += bytes.len() as u64;
        Content::Bytes(bytes)
    } else {
        let mut note = stream.fault.as_ref().map(|fault| format!("{}.", fault.message));
        let page = pdf.map(|pdf| {
            let page = pdf.page_at(at.offset);
            bytes.truncate(pdf.ends[page - 1].saturating_sub(at.offset) as usize);
            note = pdf.textless.contains(&page).then(|| "No text can be read from this page. It may be a scan.".into());
            (page, pdf.ends.len())
        });
        let (cut, line) = (charset.page(&bytes, request.max_bytes, request.max_lines), at.line);
        (at.offset, at.line) = (at.offset + cut.consumed as u64, line + cut.line_breaks);
        let charset = charset.encoding().name();
        let lossy =
            || format!("Bytes that are not valid {charset} appear as U+FFFD. store_link gives the exact bytes.");
        Content::Text { text: cut.text, line, page, note: note.or(cut.lossy.then(lossy)) }
    };
    let cursor = (at.offset < seen || stream.fault.is_some()).then(|| at.seal(object, &info.etag));
    Ok(Page { info, content, cursor })
}

/// An answer with no further pages. Content that is at fault is described, so that the caller still gets a link.
fn whole(source: &Source, content: Result<Content>) -> Result<Page> {
    let content = match content {
        Err(Error { code: Code::InvalidArgument | Code::EntityTooLarge, message, .. }) => Content::Opaque(message),
        content => content?,
    };
    Ok(Page { info: source.info.clone(), content, cursor: None })
}

fn check_request(request: &ReadRequest, at: &Cursor) -> Result<()> {
    if request.page.is_some() && at.form != Form::Pdf {
        return Err(Error::invalid("`page` is for a PDF that is read as text").with_hint("Use `line` or `cursor`."));
    }
    let versions = request.cursor.as_ref().and(request.version.as_ref()).zip(at.version.as_ref());
    let fault = match at.form {
        Form::Bytes if request.line.is_some() => "base64 has no lines",
        Form::Text(..) | Form::Pdf if request.raw => "the cursor is from a read as text, not as base64",
        _ if versions.is_some_and(|(asked, begun)| asked != begun) => "the cursor is from another version",
        _ => return Ok(()),
    };
    Err(Error::invalid(fault)
        .with_hint("Pass only `ref` and `cursor` to go on, or leave the cursor out to start again."))
}

async fn not_text(reader: &Reader, kind: Kind, stream: &mut Stream, deadline: Instant) -> Result<Content> {
    Ok(match kind {
        Kind::Image => {
            let (feed, mut bytes) = (Feed::new(stream, IMAGE_LIMIT)?, Vec::new());
            Content::Picture(reader.inspector.workers.run(&Job::Show, Some(feed), &mut bytes, deadline).await?, bytes)
        }
        Kind::Table(_) => Content::Opaque("it is a table, which store_inspect describes and store_query reads".into()),
        _ => Content::Opaque("it is not text, a PDF, or a PNG, JPEG, GIF or WebP image".into()),
    })
}

/// Moves `at` to the start of line `wanted`, or as far towards it as time allows.
async fn find_line(stream: &mut Stream, at: &mut Cursor, wanted: u64, deadline: Instant) -> Result<()> {
    let (source, charset) = (stream.source.clone(), at.form.charset());
    let shortcuts = &source.reader.inspector.shortcuts;
    if let Some(Landmark { offset, line }) = shortcuts.before(&source, wanted).filter(|known| known.offset > at.offset)
    {
        (at.offset, at.line) = (offset, line);
    }
    // The code unit before tells whether a last line break is followed by a line.
    stream.seek(at.offset.saturating_sub(charset.unit() as u64), deadline).await?;
    let mut line_is_empty = at.offset == 0 || charset.line_ends(&stream.peek(2).await?).next() == Some(charset.unit());
    stream.position = at.offset;
    loop {
        let chunk = stream.next(charset.unit()).await?;
        let breaks = charset.count_lines(&chunk);
        if chunk.is_empty() {
            let lines = at.line - u64::from(line_is_empty);
            let message = format!("{} has {lines} lines, so there is no line {wanted}", source.object);
            let hint = format!("Give a `line` of at most {}.", lines.max(1));
            return Err(Error::new(Code::InvalidRange, message).with_hint(hint));
        }
        let skipped = match wanted - at.line {
            0 => 0,
            left if left <= breaks => charset.line_ends(&chunk).nth(left as usize - 1).unwrap_or(0),
            _ => chunk.len(),
        };
        let from = at.offset;
        (at.offset, at.line) = (from + skipped as u64, wanted.min(at.line + breaks));
        line_is_empty = charset.ends_line(&chunk);
        shortcuts.passed(&source, from, Landmark { offset: at.offset, line: at.line });
        if skipped < chunk.len() || Instant::now() > deadline {
            return Ok(());
        }
    }
}
