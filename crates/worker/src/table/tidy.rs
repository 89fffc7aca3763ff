//! Readers that even out the ways of saving delimited text, before it is parsed.

use std::io::{self, Read};

/// Turns CR LF and CR into LF, so that a file gives the same values and line numbers whichever system saved it.
pub struct LineBreaks<R> {
    input: R,
    after_return: bool,
}

impl<R> LineBreaks<R> {
    pub fn new(input: R) -> Self {
        Self { input, after_return: false }
    }
}

impl<R: Read> Read for LineBreaks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.input.read(buffer)?;
            if length == 0 || (!self.after_return && memchr::memchr(b'\r', &buffer[..length]).is_none()) {
                return Ok(length);
            }
            let mut kept = 0;
            for at in 0..length {
                let byte = buffer[at];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!(self.after_return && byte == b'\n'));
                self.after_return = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

/// Drops the spaces before each field, which would keep the parser from seeing its opening quote.
pub struct Unpadded<R> {
    input: R,
    delimiter: u8,
    quoting: bool,
    /// `None` if the file is not padded.
    field: Option<Field>,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Starting,
    Plain,
    Quoted,
    /// The quote has closed it, unless another follows.
    AfterQuote,
}

impl<R> Unpadded<R> {
    pub fn new(input: R, delimiter: u8, quoting: bool, is_padded: bool) -> Self {
        Self { input, delimiter, quoting, field: is_padded.then_some(Field::Starting) }
    }
}

impl<R: Read> Read for Unpadded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(field) = &mut self.field else { return self.input.read(buffer) };
        loop {
            let (length, mut kept) = (self.input.read(buffer)?, 0);
            for at in 0..length {
                let byte = buffer[at];
                let is_padding = (*field, byte) == (Field::Starting, b' ') && self.delimiter != b' ';
                *field = match (*field, byte) {
                    (Field::Quoted, b'"') => Field::AfterQuote,
                    (Field::Quoted, _) => Field::Quoted,
                    (Field::Starting | Field::AfterQuote, b'"') if self.quoting => Field::Quoted,
                    _ if is_padding || byte == self.delimiter || byte == b'\n' => Field::Starting,
                    _ => Field::Plain,
                };
                buffer[kept] = byte;
                kept += usize::from(!is_padding);
            }
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
    }
}
