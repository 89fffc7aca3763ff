//! The type of an object that came without one.

use crate::{Error, Result};

pub const BINARY: &str = "application/octet-stream";

/// How much of a body [`detect`] wants to see.
pub const SNIFF_BYTES: usize = 8192;

/// Judges by a binary format's signature, then by the key's extension, then by whether the bytes are text.
pub fn detect(key: &str, head: &[u8]) -> &'static str {
    let head = &head[..head.len().min(SNIFF_BYTES)];
    let by_name = by_extension(key);
    if !looks_like_text(head) || head.starts_with(b"%PDF-") {
        return match (infer::get(head).map(|kind| kind.mime_type()), by_name) {
            // Many formats are zip archives inside, and only the name tells which.
            (Some("application/zip"), Some(named)) if named.starts_with("application/") && !is_text(named) => named,
            (Some(found), _) => found,
            (None, named) => named.unwrap_or(BINARY),
        };
    }
    let start = head.trim_ascii_start();
    let opens_with = |tag: &[u8]| start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
    match by_name {
        Some(named) if is_text(named) || head.is_empty() => named,
        // An unknown extension, or one that source code shares with a binary format, as `.ts` does with video.
        _ if opens_with(b"<!doctype html") || opens_with(b"<html") => "text/html",
        _ if opens_with(b"<svg") => "image/svg+xml",
        _ if opens_with(b"<?xml") => "text/xml",
        _ if looks_like_json(start, head.len() == SNIFF_BYTES) => "application/json",
        _ => "text/plain",
    }
}

/// For an object whose bytes cannot be seen yet.
pub fn by_name(key: &str) -> &'static str {
    by_extension(key).unwrap_or(BINARY)
}

fn by_extension(key: &str) -> Option<&'static str> {
    let (_, extension) = key.rsplit('/').next()?.rsplit_once('.')?;
    match extension.to_ascii_lowercase().as_str() {
        "jsonl" | "ndjson" => Some("application/x-ndjson"),
        "parquet" => Some("application/vnd.apache.parquet"),
        extension => mime_guess::from_ext(extension).first_raw(),
    }
}

/// Whether a type names a textual format.
pub fn is_text(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let textual = ["json", "/xml", "+xml", "yaml", "toml", "javascript", "/x-sh", "/sql", "/x-sql", "/x-tex", "/rtf"];
    essence.starts_with("text/") || textual.iter().any(|ending| essence.ends_with(ending))
}

/// UTF-16 with a byte-order mark, or UTF-8 without the control characters that only binary formats use.
pub fn looks_like_text(head: &[u8]) -> bool {
    if head.starts_with(&[0xFF, 0xFE]) || head.starts_with(&[0xFE, 0xFF]) {
        return true;
    }
    // `error_len` is `None` for a character that the end of `head` cuts in two.
    let utf8 = std::str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none());
    utf8 && !head.iter().fold(false, |found, byte| found | (*byte < 7))
}

fn looks_like_json(start: &[u8], cut_short: bool) -> bool {
    matches!(start.first(), Some(b'{' | b'['))
        && serde_json::from_slice::<serde::de::IgnoredAny>(start).err().is_none_or(|error| cut_short && error.is_eof())
}

/// A stored type goes out as a header, so it must be able to be one.
pub(crate) fn check(content_type: &str) -> Result<()> {
    if content_type.len() <= 255 && content_type.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Ok(());
    }
    Err(Error::invalid("the content type is not a media type")
        .with_hint("Use up to 255 printable ASCII characters, such as text/csv, or leave it out to have it detected."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_beat_names_and_text_stays_text() {
        let cases: [(&str, &[u8], &str); 13] = [
            ("photo.png", b"\xFF\xD8\xFF\xE0\0\x10JFIF\0", "image/jpeg"),
            ("noname", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image/png"),
            ("x.CSS", b"body {}", "text/css"),
            ("main.ts", b"export const a = 1;", "text/plain"),
            ("cars.txt", b"BMW,MZ,ID3", "text/plain"),
            ("data", b" {\"a\": [1, 2]}", "application/json"),
            ("log", b"[info] started", "text/plain"),
            ("page", b"<!DOCTYPE html><p>", "text/html"),
            ("logo.png", b"<svg xmlns='x'/>", "image/svg+xml"),
            ("report", b"%PDF-1.7\n", "application/pdf"),
            ("excel.csv", b"\xFF\xFEi\0d\0", "text/csv"),
            ("latin1.csv", b"caf\xE9;1\n", "text/csv"),
            ("blob", b"\0\x01\x02", BINARY),
        ];
        for (key, head, expected) in cases {
            assert_eq!(detect(key, head), expected, "{key}");
        }
        assert_eq!(detect("cut", "我".repeat(4000).as_bytes()), "text/plain");
    }
}
