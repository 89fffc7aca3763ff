//! Telling a row of names from a row of values.

use super::{Cell, number};

/// The rows under the one that is judged, each with its place.
type Below<'s> = &'s [(u64, Vec<Cell<'static>>)];

pub fn is_data(first: &[Cell], below: Below) -> bool {
    let is_like_its_column = |(cell, column): (&Cell, Vec<&Cell>)| {
        let mostly =
            |is_so: &dyn Fn(&Cell) -> bool| 2 * column.iter().filter(|other| is_so(other)).count() > column.len();
        // "NA" may be North America.
        let is_missing = number::means_missing(&cell.text()) && cell.text() != "NA";
        looks(cell).is_some_and(|kind| mostly(&|other| looks(other) == Some(kind)))
            || (is_missing && mostly(&|other| number::resembles(&other.text())))
    };
    has_quantities(first) || columns(first, below).any(is_like_its_column)
}

/// Whether some word of it heads values that are no words, as only a name would.
pub fn stands_out(first: &[Cell], below: Below) -> bool {
    let is_word = |cell: &Cell| !number::resembles(&cell.text()) && !number::means_missing(&cell.text());
    let is_value = |cell: &Cell| looks(cell).is_some() || cell.text().contains(|digit: char| digit.is_ascii_digit());
    columns(first, below).any(|(cell, column)| is_word(cell) && column.into_iter().any(is_value))
}

/// Whether one of its cells is also a value of its column.
pub fn shares_a_value(first: &[Cell], below: Below) -> bool {
    columns(first, below).any(|(cell, column)| column.contains(&cell))
}

/// In a single column it could as well be a value.
pub fn is_repeat(cells: &[Cell], names: &[impl AsRef<str>]) -> bool {
    // A byte-order mark in the middle of a file also keeps the first name's quotes from being read.
    let is_name =
        |cell: &Cell, name: &str| cell.text().trim_matches(['\u{FEFF}', '"', ' ']).eq_ignore_ascii_case(name.trim());
    names.iter().enumerate().all(|(index, name)| is_name(cells.get(index).unwrap_or(&Cell::Null), name.as_ref()))
        && names.iter().filter(|name| !name.as_ref().is_empty()).count() > 1
}

/// Each cell that is not blank, with those under it in rows that do not repeat the whole.
fn columns<'c>(first: &'c [Cell<'c>], below: Below<'c>) -> impl Iterator<Item = (&'c Cell<'c>, Vec<&'c Cell<'c>>)> {
    let names: Vec<_> = first.iter().map(Cell::text).collect();
    let rows: Vec<_> = below.iter().map(|(_, cells)| cells).filter(|cells| !is_repeat(cells, &names)).collect();
    first.iter().enumerate().filter(|(_, cell)| !cell.is_blank()).map(move |(index, cell)| {
        (cell, rows.iter().filter_map(|cells| cells.get(index)).filter(|other| !other.is_blank()).collect())
    })
}

/// Numbers name columns only when they are years, or count the columns off. Any other row with one is data.
fn has_quantities(cells: &[Cell]) -> bool {
    let number = |cell: &Cell| match number::parse(&cell.text(), false).or_else(|| number::parse(&cell.text(), true))? {
        Cell::Int(number) => Some(number as f64),
        Cell::Real(number) => Some(number),
        _ => None,
    };
    let numbers: Vec<f64> = cells.iter().filter_map(number).collect();
    let are_years = numbers.iter().all(|number| number.fract() == 0.0 && (1800.0..=2200.0).contains(number));
    let count_off = numbers.len() > 2 && numbers[0] <= 1.0 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0);
    !are_years && !count_off
}

fn looks(cell: &Cell) -> Option<&'static str> {
    let text = cell.text();
    match text.trim() {
        text if number::resembles_local_date(text) => Some("date"),
        text if text.get(..10).is_some_and(|day| day.contains('-') && day.parse::<jiff::civil::Date>().is_ok()) => {
            Some("date")
        }
        text if text.starts_with("http://") || text.starts_with("https://") => Some("link"),
        text if !text.contains(' ') && text.split_once('@').is_some_and(|(_, host)| host.contains('.')) => Some("mail"),
        _ => None,
    }
}
