//! The spellings of time in S3's requests.

use holdall_store::Timestamp;

const COMPACT: &str = "%Y%m%dT%H%M%SZ";

/// `20270102T030405Z`, as signatures have it.
pub fn parse_compact(text: &str) -> Option<Timestamp> {
    let time = jiff::civil::DateTime::strptime(COMPACT, text).ok()?;
    Some(Timestamp(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_millisecond()))
}

pub fn format_compact(time: Timestamp) -> String {
    jiff::Timestamp::from_millisecond(time.0).unwrap_or_default().strftime(COMPACT).to_string()
}

/// `2027-01-02T03:04:05Z`, with or without a fraction.
pub fn parse_iso(text: &str) -> Option<Timestamp> {
    let time: jiff::Timestamp = text.parse().ok().filter(|_| text.as_bytes().get(10) == Some(&b'T'))?;
    Some(Timestamp(time.as_millisecond()))
}
