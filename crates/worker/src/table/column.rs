//! A column's type, decided by all of its values.

use super::{Cell, MAX_EXACT, number};
use crate::clip;

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Integer,
    Real,
    Boolean,
    Text,
    /// The format has types, and they differ. Each value keeps its own.
    Mixed,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Integer => "integer",
            Self::Real => "real",
            Self::Boolean => "boolean",
            Self::Text => "text",
            Self::Mixed => "mixed",
        }
    }
}

/// A value and where it is, to quote in a note.
type Example = Option<(u64, String)>;

/// How the untyped values fare with one decimal mark.
#[derive(Default)]
struct Attempt {
    misfit: Example,
    real: bool,
}

#[derive(Default)]
pub struct Column {
    /// Not counting those that are `missing`.
    pub values: u64,
    /// Such as `N/A`.
    pub missing: u64,
    first_missing: Example,
    pub untyped: u64,
    booleans: u64,
    numbers: u64,
    real: bool,
    inexact: bool,
    /// With a decimal point, and with a decimal comma.
    attempts: [Attempt; 2],
    /// A value that the two read differently.
    disputed: Example,
    has_comma: bool,
    first_text: Example,
    quantities: u64,
    local_dates: u64,
}

pub struct Verdict {
    pub kind: Type,
    pub decimal_comma: bool,
    /// Whether `N/A` and its like are null, as they are where there is no other text.
    pub drops_missing: bool,
    pub note: Option<String>,
}

impl Column {
    pub fn add(&mut self, place: u64, cell: &Cell) {
        match cell {
            Cell::Null => return,
            Cell::Untyped(_) if cell.is_blank() => return,
            Cell::Untyped(text) | Cell::Text(text) if number::means_missing(text) => {
                self.first_missing.get_or_insert_with(|| (place, text.trim().into()));
                self.missing += 1;
                return;
            }
            Cell::Untyped(text) => self.add_untyped(place, text),
            Cell::Text(text) => {
                self.first_text.get_or_insert_with(|| (place, clip(text, 40)));
                self.judge_looks(text);
            }
            Cell::Bool(_) => self.booleans += 1,
            Cell::Int(_) | Cell::Real(_) => {
                self.numbers += 1;
                self.real |= matches!(cell, Cell::Real(_));
                self.inexact |= is_inexact(cell);
            }
        }
        self.values += 1;
    }

    fn add_untyped(&mut self, place: u64, text: &str) {
        self.untyped += 1;
        // Most values are plain whole numbers, which both marks read alike.
        if let Some(number) = number::plain_integer(text)
            && self.attempts.iter().all(|attempt| attempt.misfit.is_none())
        {
            self.inexact |= number > MAX_EXACT as i64;
            self.quantities += 1;
            return;
        }
        let mut readings = [None, None];
        for (comma, attempt) in self.attempts.iter_mut().enumerate().filter(|(_, attempt)| attempt.misfit.is_none()) {
            readings[comma] = number::parse(text, comma == 1);
            match &readings[comma] {
                Some(number) => {
                    attempt.real |= matches!(number, Cell::Real(_));
                    self.inexact |= is_inexact(number);
                }
                None => attempt.misfit = Some((place, clip(text, 40))),
            }
        }
        if readings == [None, None] {
            return self.judge_looks(text);
        }
        self.quantities += 1;
        self.has_comma |= text.contains(',');
        if self.disputed.is_none() && readings[0] != readings[1] {
            self.disputed = Some((place, clip(text, 40)));
        }
    }

    fn judge_looks(&mut self, text: &str) {
        if !text.starts_with(char::is_alphabetic) {
            let date = number::resembles_local_date(text);
            self.local_dates += u64::from(date);
            self.quantities += u64::from(!date && number::resembles(text));
        }
    }

    /// Whether the decimal mark is a comma, if these values can be read in only one way.
    pub fn evident_mark(&self) -> Option<bool> {
        match self.attempts.each_ref().map(|attempt| attempt.misfit.is_none().then_some(attempt.real)) {
            [Some(true), None] => Some(false),
            [None, Some(true)] => Some(true),
            _ => None,
        }
    }

    /// `evident` is the mark of the table's other columns. `point_is_usual` holds unless the file has the semicolons of
    /// countries that write a decimal comma.
    pub fn verdict(
        &self,
        place: &str,
        decimal_comma: Option<bool>,
        evident: Option<bool>,
        point_is_usual: bool,
    ) -> Verdict {
        let mut verdict = self.verdict_on_values(place, decimal_comma, evident, point_is_usual);
        verdict.drops_missing = verdict.kind != Type::Text && self.first_text.is_none();
        if let Some((at, text)) = self.first_missing.as_ref().filter(|_| verdict.drops_missing) {
            let note = format!("has NULL for {} values such as {text:?} in {place} {at}.", self.missing);
            verdict.note = Some(verdict.note.map_or_else(|| note.clone(), |other| format!("{other} It {note}")));
        }
        verdict
    }

    fn verdict_on_values(
        &self,
        place: &str,
        decimal_comma: Option<bool>,
        evident: Option<bool>,
        point_is_usual: bool,
    ) -> Verdict {
        let quote = |example: &Example| {
            example.as_ref().map_or_else(String::new, |(at, text)| format!("{place} {at} has {text:?}"))
        };
        let plain = |kind, note| Verdict { kind, decimal_comma: false, drops_missing: false, note };
        let as_text = "It compares and sorts as text, and arithmetic reads only each value's leading digits, so clean \
            it with replace, nullif and CAST first.";
        if self.local_dates * 2 > self.values && self.numbers == 0 {
            let note = "holds dates that are not YYYY-MM-DD. They compare as text, date functions give NULL for them, \
                and the order of day and month is not guessed.";
            return plain(Type::Text, Some(note.into()));
        }
        if self.untyped == 0 {
            return match self.values {
                0 => plain(Type::Text, None),
                all if all == self.booleans => plain(Type::Boolean, None),
                all if all == self.numbers && !self.real => plain(Type::Integer, None),
                all if all == self.numbers => plain(if self.inexact { Type::Mixed } else { Type::Real }, None),
                _ if self.first_text.is_none() => plain(Type::Mixed, Some("mixes numbers and booleans.".into())),
                all if self.numbers + self.booleans == 0 => {
                    let note = format!("holds numbers as text: {}. {as_text}", quote(&self.first_text));
                    plain(Type::Text, (self.quantities * 2 > all).then_some(note))
                }
                _ => {
                    let note = "Each value keeps its type, and text sorts after every number: filter with typeof.";
                    plain(Type::Mixed, Some(format!("has mixed types: {}. {note}", quote(&self.first_text))))
                }
            };
        }
        let comma = match (decimal_comma, self.attempts.each_ref().map(|attempt| attempt.misfit.is_none())) {
            (Some(comma), _) => comma,
            (None, [true, true])
                if self.disputed.is_some()
                    && let Some(comma) = evident =>
            {
                comma
            }
            (None, [true, true]) if self.disputed.is_some() && (self.has_comma || !point_is_usual) => {
                let note =
                    "which may be thousands or decimals. Pass `decimal` as point or comma to read it as numbers.";
                return plain(Type::Text, Some(format!("is text, because {}, {note}", quote(&self.disputed))));
            }
            (None, [true, _]) => false,
            // Points alone, as in 192.168.100.200, are no evidence of a decimal comma.
            (None, [false, true]) => self.has_comma || !point_is_usual,
            // The reading that held longer names the real misfit.
            (None, [false, false]) => self.attempts[1].misfit > self.attempts[0].misfit,
        };
        match &self.attempts[usize::from(comma)] {
            Attempt { misfit: misfit @ Some((_, code)), .. }
                if code.starts_with('0') && code.parse::<u64>().is_ok() =>
            {
                plain(Type::Text, Some(format!("is text, to keep its leading zeros: {}.", quote(misfit))))
            }
            Attempt { misfit: misfit @ Some(_), .. } => {
                let note = format!("is text, because {}. {as_text}", quote(misfit));
                plain(Type::Text, (self.quantities * 3 >= self.values).then_some(note))
            }
            Attempt { real, .. } => {
                let kind =
                    if *real && self.inexact { Type::Mixed } else { [Type::Integer, Type::Real][usize::from(*real)] };
                let note = (comma && decimal_comma.is_none()).then(|| "was read with a decimal comma.".into());
                Verdict { kind, decimal_comma: comma, drops_missing: false, note }
            }
        }
    }
}

impl Verdict {
    pub fn convert<'c>(&self, cell: &'c Cell) -> Cell<'c> {
        match cell {
            Cell::Untyped(text) if self.kind != Type::Text => {
                number::parse(text, self.decimal_comma).unwrap_or(Cell::Null)
            }
            Cell::Text(text) if self.drops_missing && number::means_missing(text) => Cell::Null,
            Cell::Untyped(text) | Cell::Text(text) => Cell::Text((&**text).into()),
            cell => cell.clone(),
        }
    }
}

fn is_inexact(cell: &Cell) -> bool {
    matches!(cell, Cell::Int(value) if value.unsigned_abs() > MAX_EXACT)
}
