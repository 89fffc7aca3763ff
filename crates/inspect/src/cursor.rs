//! Where a read goes on. A model has to retype a cursor, so it is short and plain: `OFFSET.LINE.FORM.MARK[.VERSION]`.

use std::fmt;

use holdall_store::{Code, Error, ObjectRef, Result};

use crate::Reader;
use crate::inflate::Codec;
use crate::source::{Source, is_gone};
use crate::stream::Stream;
use crate::text::Charset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Text(Charset, Option<Codec>),
    /// The text that was drawn from a PDF.
    Pdf,
    Bytes,
}

const CHARSETS: [(Charset, char); 3] = [(Charset::Utf8, 't'), (Charset::Utf16Le, 'l'), (Charset::Utf16Be, 'b')];
const CODECS: [(Option<Codec>, &str); 3] = [(None, ""), (Some(Codec::Gzip), "g"), (Some(Codec::Zstd), "z")];

impl Form {
    pub fn charset(self) -> Charset {
        if let Self::Text(charset, _) = self { charset } else { Charset::Utf8 }
    }

    fn spellings() -> impl Iterator<Item = (Self, String)> {
        let texts = CHARSETS.into_iter().flat_map(|(charset, first)| {
            CODECS.into_iter().map(move |(codec, second)| (Self::Text(charset, codec), format!("{first}{second}")))
        });
        texts.chain([(Self::Pdf, "p".into()), (Self::Bytes, "x".into())])
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// Into the content, which is decompressed first.
    pub offset: u64,
    /// The line that `offset` lies in, from 1.
    pub line: u64,
    pub form: Form,
    pub version: Option<String>,
}

impl Cursor {
    /// Binds the cursor to one object's content. The mark also catches a miscopied digit, which would skip text.
    pub fn seal(&self, object: &ObjectRef, etag: &str) -> String {
        let mark = &blake3::hash(format!("{self} {etag} {object}").as_bytes()).to_hex()[..8];
        match &self.version {
            Some(version) => format!("{self}.{mark}.{version}"),
            None => format!("{self}.{mark}"),
        }
    }

    /// Opens the version that the cursor began on. The first request fetches `ahead` bytes.
    pub async fn resume(reader: &Reader, object: &ObjectRef, sealed: &str, ahead: u64) -> Result<(Self, Stream)> {
        let cursor = Self::parse(sealed)?;
        let codec = if let Form::Text(_, codec) = cursor.form { codec } else { None };
        // A search looks at the code unit before its cursor.
        let start = if codec.is_some() || cursor.form == Form::Pdf { 0 } else { cursor.offset.saturating_sub(2) };
        let (mut not_there, mut opened) = (None, false);
        for version in std::iter::once(None).chain(cursor.version.clone().map(Some)) {
            match Source::open(reader, object, version, (start, cursor.offset.saturating_add(ahead))).await {
                Ok((source, body)) if cursor.seal(object, &source.info.etag) == sealed => {
                    return Ok((cursor, Stream::new(source, body, start, codec)?));
                }
                Ok(_) => opened = true,
                Err(error) if is_gone(&error) => not_there = not_there.or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        Err(not_there.filter(|_| !opened).unwrap_or_else(|| misfit(object)))
    }

    /// Reads a cursor without checking its mark: compare [`Self::seal`] with `text` for that.
    fn parse(text: &str) -> Result<Self> {
        let mut fields = text.splitn(5, '.');
        let mut parse = || {
            let (offset, line) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
            let (letter, _mark) = (fields.next()?, fields.next()?);
            let (form, _) = Form::spellings().find(|(_, known)| known == letter)?;
            Some(Self { offset, line, form, version: fields.next().map(String::from) })
        };
        parse().ok_or_else(|| {
            Error::invalid("the cursor is not one that this tool returned")
                .with_hint("Pass the cursor of the previous answer unchanged, or leave it out to start from the top.")
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter =
            Form::spellings().find(|(form, _)| *form == self.form).map(|(_, letter)| letter).unwrap_or_default();
        write!(f, "{}.{}.{letter}", self.offset, self.line)
    }
}

pub fn misfit(object: &ObjectRef) -> Error {
    let message = format!("the cursor does not fit {object}: it has changed, or the cursor is miscopied or another's");
    Error::new(Code::PreconditionFailed, message)
        .with_hint("Start again without a cursor. A read's `line` can skip ahead.")
}
