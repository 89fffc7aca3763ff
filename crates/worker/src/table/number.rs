//! Numbers as people write them.

use super::Cell;

/// The number that `text` is with this decimal mark. Codes such as `007` and `+4930123` are not numbers, nor is a whole
/// number that 64 bits cannot hold.
pub fn parse(text: &str, decimal_comma: bool) -> Option<Cell<'static>> {
    if let Some(number) = plain_integer(text) {
        return Some(Cell::Int(number));
    }
    let text = text.trim();
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (mark, grouping) = if decimal_comma { (',', '.') } else { ('.', ',') };
    match unsigned.as_bytes() {
        [b'0', b'0'..=b'9', ..] => return None,
        [b'0'..=b'9', ..] | [b'.' | b',', b'0'..=b'9', ..] => {}
        _ => return None,
    }
    if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().ok().map(Cell::Int);
    }
    let real = |text: &str| text.parse().ok().filter(|value: &f64| value.is_finite()).map(Cell::Real);
    if !decimal_comma && let Some(number) = real(text) {
        return Some(number);
    }
    let (whole, fraction) = text.split_once(mark).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let mut groups = whole.trim_start_matches('-').split([grouping, '\'', '’', '\u{A0}', '\u{202F}']);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.next().filter(|first| digits(first))?;
    let may_group = (1..=3).contains(&first.len()) && first != "0";
    if !groups.all(|group| may_group && group.len() == 3 && digits(group)) {
        return None;
    }
    let whole: String = whole.chars().filter(|c| c.is_ascii_digit() || *c == '-').collect();
    match fraction {
        Some(fraction) => real(&format!("{whole}.{fraction}")),
        None => whole.parse().ok().map(Cell::Int),
    }
}

/// Up to 18 digits and nothing else, with no leading zero.
pub fn plain_integer(text: &str) -> Option<i64> {
    let is_plain = text.len() <= 18 && matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..]);
    let append = |number: i64, byte: u8| byte.is_ascii_digit().then(|| number * 10 + i64::from(byte - b'0'));
    is_plain.then(|| text.bytes().try_fold(0, append))?
}

/// Whether it is what people and programs write for a number that is missing.
pub fn means_missing(text: &str) -> bool {
    let markers = ["n/a", "na", "n.a.", "#n/a", "<na>", "null", "\\N", "nan", "-", "--", "–", "—"];
    text.len() <= 6
        && !text.ends_with(|last: char| last.is_ascii_digit())
        && markers.iter().any(|marker| text.trim().eq_ignore_ascii_case(marker))
}

/// Whether a person would take it for a quantity, as with `$1,200`, `(3.50)`, `4 kg` or `12 %`.
pub fn resembles(text: &str) -> bool {
    let unit = text.rsplit_once(' ').filter(|(_, unit)| unit.len() <= 4 && unit.chars().all(char::is_alphabetic));
    let text = unit.map_or(text, |(amount, _)| amount);
    text.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || "+-−.,'()%$€£¥₹".contains(c))
        && text.contains(|c: char| c.is_ascii_digit())
        && !text.trim().trim_matches('-').contains('-')
}

/// Whether it starts as `1/2/2024`, `01.02.24`, `2024/01/02` or `2 Jan 2024` do.
pub fn resembles_local_date(text: &str) -> bool {
    let digits = |part: &str| if part.bytes().all(|byte| byte.is_ascii_digit()) { part.len() } else { 0 };
    let mut parts = text.splitn(4, ['/', '.', '-', ' ']);
    let [Some(first), Some(month), Some(last)] = [(); 3].map(|()| parts.next()) else { return false };
    match (digits(first), digits(month), digits(last)) {
        (1 | 2, 1 | 2, 2 | 4) => true,
        (1 | 2, 0, 2 | 4) => month.len() == 3 && month.starts_with(char::is_uppercase),
        (4, 1 | 2, 1 | 2) => text.as_bytes()[4] == b'/',
        _ => false,
    }
}
