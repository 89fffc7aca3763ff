//! Where a read goes on. A model has to retype a cursor, so it is short and plain: `OFFSET.LINE.FORM.MARK[.VERSION]`.

use std::fmt;

use holdall_store::{Error, ObjectRef, Result};

use crate::text::Charset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Text(Charset),
    Bytes,
}

const FORMS: [(Form, &str); 4] = [
    (Form::Text(Charset::Utf8), "t"),
    (Form::Text(Charset::Utf16Le), "l"),
    (Form::Text(Charset::Utf16Be), "b"),
    (Form::Bytes, "x"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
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

    /// Reads a cursor without checking its mark: compare [`Self::seal`] with `text` for that.
    pub fn parse(text: &str) -> Result<Self> {
        let mut fields = text.splitn(5, '.');
        let mut parse = || {
            let (offset, line) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
            let (letter, _mark) = (fields.next()?, fields.next()?);
            let (form, _) = FORMS.into_iter().find(|(_, known)| *known == letter)?;
            Some(Self { offset, line, form, version: fields.next().map(String::from) })
        };
        parse().ok_or_else(|| {
            Error::invalid("the cursor is not one that a read returned")
                .with_hint("Pass the cursor of the previous answer unchanged, or leave it out to start from the top.")
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = FORMS.iter().find(|(form, _)| *form == self.form).map_or("", |(_, letter)| letter);
        write!(f, "{}.{}.{letter}", self.offset, self.line)
    }
}
