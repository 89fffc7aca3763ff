//! Cutting text into pages. Cuts are made in the stored bytes, so that pages rejoin exactly.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    Utf8,
    Utf16Le,
    Utf16Be,
}

pub struct TextPage {
    pub text: String,
    /// How many of the stored bytes it stands for.
    pub consumed: usize,
    pub line_breaks: u64,
    /// Some bytes were not valid in the charset, and appear as U+FFFD.
    pub lossy: bool,
}

/// The longest character, which is also how far past a page's limit [`Charset::page`] needs to see.
pub const MAX_CHARACTER: usize = 4;

impl Charset {
    /// The charset that a byte-order mark names, and the mark's length. Without one it is UTF-8.
    pub fn of(head: &[u8]) -> (Self, usize) {
        match Encoding::for_bom(head) {
            Some((encoding, length)) if encoding == UTF_16LE => (Self::Utf16Le, length),
            Some((encoding, length)) if encoding == UTF_16BE => (Self::Utf16Be, length),
            mark => (Self::Utf8, mark.map_or(0, |(_, length)| length)),
        }
    }

    pub fn encoding(self) -> &'static Encoding {
        match self {
            Self::Utf8 => UTF_8,
            Self::Utf16Le => UTF_16LE,
            Self::Utf16Be => UTF_16BE,
        }
    }

    /// The bytes in one code unit.
    pub fn unit(self) -> usize {
        if self == Self::Utf8 { 1 } else { 2 }
    }

    /// How many stored bytes decoded to `utf8`.
    pub fn stored_length(self, utf8: &[u8]) -> u64 {
        let units = |byte: &u8| u64::from(byte & 0xC0 != 0x80) + u64::from(*byte >= 0xF0);
        if self == Self::Utf8 { utf8.len() as u64 } else { 2 * utf8.iter().map(units).sum::<u64>() }
    }

    /// The offset just after each line break in `bytes`, which starts on a code unit.
    pub fn line_ends(self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        memchr::memchr_iter(b'\n', bytes).filter_map(move |at| match self {
            Self::Utf8 => Some(at + 1),
            Self::Utf16Le => (at % 2 == 0 && bytes.get(at + 1) == Some(&0)).then_some(at + 2),
            Self::Utf16Be => (at % 2 == 1 && bytes[at - 1] == 0).then_some(at + 1),
        })
    }

    pub fn ends_line(self, bytes: &[u8]) -> bool {
        self.line_ends(&bytes[bytes.len().saturating_sub(self.unit())..]).next().is_some()
    }

    pub fn count_lines(self, bytes: &[u8]) -> u64 {
        // Counting without visiting each match is several times faster.
        (if self == Self::Utf8 { memchr::memchr_iter(b'\n', bytes).count() } else { self.line_ends(bytes).count() })
            as u64
    }

    /// The start of `bytes` as at most `max_bytes` of UTF-8 and `max_lines` lines, but never less than a character.
    ///
    /// `bytes` must reach [`MAX_CHARACTER`] past the limit, or to the end of the text.
    pub fn page(self, bytes: &[u8], max_bytes: usize, max_lines: usize) -> TextPage {
        let mut limit = max_bytes * self.unit();
        loop {
            let consumed = self.cut(bytes, limit, max_lines);
            let (text, lossy) = self.encoding().decode_without_bom_handling(&bytes[..consumed]);
            if text.len() <= max_bytes || limit == 0 {
                return TextPage {
                    text: text.into_owned(),
                    consumed,
                    line_breaks: self.count_lines(&bytes[..consumed]),
                    lossy,
                };
            }
            // Decoding made it longer, as it does with UTF-16 outside ASCII.
            limit = (consumed * max_bytes / text.len()).min(limit - 1);
        }
    }

    fn cut(self, bytes: &[u8], limit: usize, max_lines: usize) -> usize {
        let within = &bytes[..bytes.len().min(limit)];
        let last_line = self.line_ends(within).take(max_lines).enumerate().last();
        match last_line {
            Some((index, end)) if index + 1 == max_lines => end,
            _ if within.len() == bytes.len() => bytes.len(),
            // A page ends with a line, unless a long one would leave it mostly empty.
            Some((_, end)) if end >= limit / 2 => end,
            _ => {
                let before = (limit.saturating_sub(MAX_CHARACTER - 1).max(1)..=limit).rev();
                let after = limit + 1..limit + MAX_CHARACTER;
                before
                    .chain(after)
                    .find(|at| self.starts_character(bytes, *at))
                    .unwrap_or(limit + MAX_CHARACTER)
                    .min(bytes.len())
            }
        }
    }

    pub fn starts_character(self, bytes: &[u8], at: usize) -> bool {
        let is_low_surrogate = |high_byte: usize| bytes.get(high_byte).is_some_and(|byte| byte & 0xFC == 0xDC);
        match self {
            Self::Utf8 => bytes.get(at).is_none_or(|byte| byte & 0xC0 != 0x80),
            Self::Utf16Le => at.is_multiple_of(2) && !is_low_surrogate(at + 1),
            Self::Utf16Be => at.is_multiple_of(2) && !is_low_surrogate(at),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_keep_their_limits_and_rejoin_exactly() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            // U+0A0A and U+0A00 hold the byte of a line break.
            let alphabet = ['a', '\n', '\r', 'é', '我', '🧳', '\u{A0A}', '\u{A00}', '\u{FEFF}'];
            let text: String = (0..rng.usize(1..200)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect();
            let stored = [
                (Charset::Utf8, text.clone().into_bytes()),
                (Charset::Utf16Le, text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
                (Charset::Utf16Be, text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            ];
            for (charset, bytes) in stored {
                let (max_bytes, max_lines) = (rng.usize(1..60), rng.usize(1..6));
                let (mut rest, mut joined) = (&bytes[..], String::new());
                while !rest.is_empty() {
                    let page =
                        charset.page(&rest[..rest.len().min(max_bytes * 2 + MAX_CHARACTER)], max_bytes, max_lines);
                    assert!(page.consumed > 0 && !page.lossy);
                    assert!(page.text.len() <= max_bytes || page.text.chars().count() == 1);
                    assert!(page.text.lines().count() <= max_lines);
                    assert_eq!(page.line_breaks, page.text.matches('\n').count() as u64);
                    joined += &page.text;
                    rest = &rest[page.consumed..];
                }
                assert_eq!(joined, text, "{charset:?}");
            }
        }
    }

    #[test]
    fn invalid_bytes_are_marked_and_pages_still_advance() {
        for charset in [Charset::Utf8, Charset::Utf16Le] {
            let page =
                charset.page(&[[0x80, 0xDC], [0x80, 0x80]][usize::from(charset == Charset::Utf8)].repeat(50), 20, 9);
            assert!(page.lossy && page.consumed > 0 && page.text.len() <= 20, "{charset:?}");
        }
    }
}
