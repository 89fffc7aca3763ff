//! The shape of an object's content.

use std::time::{Duration, Instant};

use bytes::Bytes;
use holdall_store::{ObjectRef, Result};
use holdall_worker::{Format, Job, Layout, Reading};
use serde_json::{Map, Value};
use tokio::io::sink;

use crate::inflate::Codec;
use crate::kind::{Kind, Opened};
use crate::pdf::Pdf;
use crate::query::WHOLE_TABLE_LIMIT;
use crate::read::IMAGE_LIMIT;
use crate::shortcuts::Landmark;
use crate::source::Source;
use crate::text::Charset;
use crate::worker::Feed;
use crate::{CALL_TIME, Reader, in_time};

/// A first look should be quick. After this the shape is of the part that was seen.
const LOOKING_TIME: Duration = Duration::from_secs(10);

impl Reader {
    /// Fields of about `room` bytes in all. Content that is at fault gets a `note`, so that the rest is still told.
    pub async fn shape(
        &self,
        object: &ObjectRef,
        version: Option<String>,
        layout: Layout,
        room: usize,
    ) -> Map<String, Value> {
        let mut shape = Map::new();
        let look =
            async { describe(Opened::new(self, object, version, u64::MAX).await?, layout, room, &mut shape).await };
        if let Err(error) = in_time(look).await {
            shape.extend([("complete".into(), false.into()), ("note".into(), error.to_string().into())]);
        }
        shape
    }
}

async fn describe(mut opened: Opened, layout: Layout, room: usize, shape: &mut Map<String, Value>) -> Result<()> {
    let (began, format, source) = (Instant::now(), opened.format(), opened.stream.source.clone());
    let (workers, deadline, time) = (&source.reader.inspector.workers, began + CALL_TIME, LOOKING_TIME);
    let mut set = |name: &str, value: Value| shape.insert(name.into(), value);
    let stream = &mut opened.stream;
    if let Some(codec) = stream.codec {
        set("compression", if codec == Codec::Gzip { "gzip" } else { "zstd" }.into());
    }
    let job = format.map(|format| match format {
        Format::Json | Format::JsonLines => Job::JsonShape { time, room },
        format => Job::TableShape { reading: Reading { format, layout }, time, room },
    });
    let mut found = Ok(Map::new());
    match (opened.kind, job) {
        (Kind::Image, _) => {
            set("kind", "image".into());
            let feed = Some(Feed::new(stream, IMAGE_LIMIT)?);
            let (width, height): (u32, u32) = workers.run(&Job::Measure, feed, &mut sink(), deadline).await?;
            set("width", width.into());
            set("height", height.into());
        }
        (Kind::Pdf, _) => {
            set("kind", "pdf".into());
            let pdf = Pdf::open(&source, deadline).await?;
            set("pages", pdf.ends.len().into());
            set("pages_without_text", pdf.textless.len().into());
        }
        (Kind::Text(charset, mark), job) => {
            set("kind", "text".into());
            set("charset", charset.encoding().name().into());
            let mut lines =
                Lines { source: &source, charset, mark: mark as u64, at: Landmark { offset: 0, line: 1 }, open: false };
            if let Some(job) = job {
                let mut count = |chunk: &Bytes| lines.add(chunk);
                let feed = Feed::new(stream, ("text", u64::MAX))?.watched(&mut count);
                found = workers.run(&job, Some(feed), &mut sink(), deadline).await;
            }
            while began.elapsed() < time && !stream.peek(1).await?.is_empty() {
                lines.add(&stream.next(2).await?);
            }
            let complete = stream.peek(1).await?.is_empty();
            set("lines", (lines.at.line - 1 + u64::from(lines.open)).into());
            set("complete", complete.into());
            if stream.codec.is_some() || !complete {
                set("scanned_bytes", stream.position.into());
            }
        }
        (_, Some(job)) => {
            found = workers.run(&job, Some(Feed::new(stream, WHOLE_TABLE_LIMIT)?), &mut sink(), deadline).await
        }
        (_, None) => drop(set("kind", "binary".into())),
    }
    shape.extend(found?);
    if shape.get("complete") == Some(&false.into()) {
        let note = format!("The counts are of the part that was read in {} seconds.", time.as_secs());
        shape.insert("note".into(), note.into());
    }
    Ok(())
}

struct Lines<'a> {
    source: &'a Source,
    charset: Charset,
    mark: u64,
    at: Landmark,
    /// Whether the last line so far has no break.
    open: bool,
}

impl Lines<'_> {
    fn add(&mut self, chunk: &[u8]) {
        let Landmark { offset, line } = self.at;
        self.at = Landmark { offset: offset + chunk.len() as u64, line: line + self.charset.count_lines(chunk) };
        if !chunk.is_empty() {
            self.open = self.at.offset > self.mark && !self.charset.ends_line(chunk);
        }
        self.source.reader.inspector.shortcuts.passed(self.source, offset, self.at);
    }
}
