//! What an object holds, judged by its bytes first.

use bytes::Bytes;
use holdall_store::content_type::{self, SNIFF_BYTES};
use holdall_store::{Code, Error, ObjectRef, Result};
use holdall_worker::Format;
use image::ImageFormat;

use crate::Reader;
use crate::inflate::Codec;
use crate::source::Source;
use crate::stream::Stream;
use crate::text::Charset;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// With the length of its byte-order mark.
    Text(Charset, usize),
    Pdf,
    Image,
    Table(Format),
    Other,
}

pub struct Opened {
    /// At the start of the content.
    pub stream: Stream,
    pub kind: Kind,
    head: Bytes,
}

impl Opened {
    /// The first request fetches `ahead` bytes.
    pub async fn new(reader: &Reader, object: &ObjectRef, version: Option<String>, ahead: u64) -> Result<Self> {
        let (source, mut body) = Source::open(reader, object, version, (0, ahead.max(SNIFF_BYTES as u64))).await?;
        let codec = Codec::of(body.peek(4).await?);
        let mut stream = Stream::new(source, body, 0, codec)?;
        let mut head = stream.peek(SNIFF_BYTES).await?;
        head.truncate(SNIFF_BYTES);
        let (declared, extension) = (&stream.source.info.content_type, extension(object));
        // The type vouches for text with stray bytes or control characters, as logs have, but not for a misnamed file.
        let vouched = || (codec.is_some() || content_type::is_text(declared)) && !head.contains(&0);
        let controls_only = || content_type::is_text(declared) && std::str::from_utf8(&head).is_ok();
        let is_workbook = matches!(&*extension, "xlsx" | "xlsm" | "xls" | "ods") || declared.contains("spreadsheet");
        let kind = match &head[..] {
            [b'%', b'P', b'D', b'F', b'-', ..] if codec.is_none() => Kind::Pdf,
            [b'P', b'A', b'R', b'1', 0x15, ..] => Kind::Table(Format::Parquet),
            [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] if is_workbook => Kind::Table(Format::Spreadsheet),
            _ if content_type::looks_like_text(&head) || vouched() || controls_only() => {
                let (charset, mark) = Charset::of(&head);
                Kind::Text(charset, mark)
            }
            _ if image::guess_format(&head).is_ok_and(|format| ImageFormat::reading_enabled(&format)) => Kind::Image,
            _ => Kind::Other,
        };
        Ok(Self { stream, kind, head })
    }

    /// The format that the bytes, the name or the type state, or that the first character suggests.
    pub fn format(&self) -> Option<Format> {
        let Source { object, info, .. } = &self.stream.source;
        let (charset, mark) = match self.kind {
            Kind::Table(format) => return Some(format),
            Kind::Text(charset, mark) => (charset, mark),
            _ => return None,
        };
        let named = Format::of_extension(&extension(object));
        let (start, _) = charset.encoding().decode_without_bom_handling(&self.head[mark..]);
        let opens_as_json = || {
            let first = serde_json::Deserializer::from_str(&start).into_iter::<serde::de::IgnoredAny>().next();
            start.trim_start().starts_with(['{', '['])
                && first.is_some_and(|first| first.err().is_none_or(|error| error.is_eof()))
        };
        match named {
            Some(Format::Csv | Format::Tsv | Format::Json | Format::JsonLines) => named,
            _ if info.content_type.starts_with("text/csv") => Some(Format::Csv),
            _ if info.content_type.starts_with("text/tab-separated") => Some(Format::Tsv),
            _ => opens_as_json().then_some(Format::Json),
        }
    }
}

/// In lower case, and under that of any compression.
fn extension(object: &ObjectRef) -> String {
    let name = object.file_name().to_ascii_lowercase();
    let name = [".gz", ".zst", ".zstd"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    name.rsplit_once('.').map_or("", |(_, extension)| extension).into()
}

/// Refuses content past the limit for `what` it is.
pub fn check_size(what: &str, size: u64, limit: u64) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    Err(Error::new(Code::EntityTooLarge, format!("{what} may have {} MiB, and this has more", limit >> 20))
        .with_hint("store_search and `jq` over JSON Lines stream any size. store_link gives the file to other tools."))
}
