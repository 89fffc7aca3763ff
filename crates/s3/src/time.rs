//! The spellings of time in S3's requests.

use holdall_store::Timestamp;

const COMPACT: &str = "%Y%m%dT%H%M%SZ";

/// `20270102T030405Z`, as signatures have it.
pub fn parse_compact(text: &str) -> Option<Timestamp> {
    // Every signed request has one, and `strptime` took a hundredth of a HEAD's time.
    let [date @ .., b'T', h1, h2, m1, m2, s1, s2, b'Z'] = <[u8; 16]>::try_from(text.as_bytes()).ok()? else {
        return None;
    };
    let two = |tens: u8, ones: u8| {
        (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| ((tens & 15) * 10 + (ones & 15)) as i8)
    };
    let year = i16::from(two(date[0], date[1])?) * 100 + i16::from(two(date[2], date[3])?);
    let (month, day) = (two(date[4], date[5])?, two(date[6], date[7])?);
    let time = jiff::civil::DateTime::new(year, month, day, two(h1, h2)?, two(m1, m2)?, two(s1, s2)?, 0).ok()?;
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
