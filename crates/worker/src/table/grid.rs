//! Finding the table in rows laid out for people, with titles, gaps and totals.

use std::ops::ControlFlow;

use super::{Cell, Found, Visitor, header, number};
use crate::{Fault, Result, clip};

/// How many rows with content are looked at to find the header.
const SAMPLE: usize = 50;

/// How often something happened, and where first.
#[derive(Default)]
struct Tally(u64, u64);

impl Tally {
    fn add(&mut self, place: u64) {
        *self = Self(self.0 + 1, if self.0 == 0 { place } else { self.1 });
    }
}

pub struct Grid<'v, 'f> {
    visit: &'v mut Visitor<'f>,
    header: Option<u64>,
    /// Whether a row with more cells than the header is a fault, as it is where a stray delimiter shifts them.
    strict: bool,
    /// `None` once the header is settled.
    sample: Option<Vec<(u64, Vec<Cell<'static>>)>>,
    found: Found,
    /// Whether a row that equals the header is one, as where files were joined, and not a row of values.
    may_repeat_header: bool,
    empty: u64,
    short: Tally,
    repeated: Tally,
    totals: Tally,
}

impl<'v, 'f> Grid<'v, 'f> {
    pub fn new(found: Found, header: Option<u64>, strict: bool, visit: &'v mut Visitor<'f>) -> Self {
        let [short, repeated, totals] = Default::default();
        Self {
            visit,
            header,
            strict,
            sample: Some(Vec::new()),
            found,
            may_repeat_header: false,
            empty: 0,
            short,
            repeated,
            totals,
        }
    }

    pub fn add(&mut self, place: u64, cells: &[Cell]) -> Result<ControlFlow<()>> {
        if self.header.is_some_and(|header| place < header) {
            return Ok(ControlFlow::Continue(()));
        }
        if cells.iter().all(Cell::is_blank) {
            self.empty += 1;
            return Ok(ControlFlow::Continue(()));
        }
        let Some(sample) = &mut self.sample else { return self.data(place, cells) };
        sample.push((place, cells.iter().map(Cell::owned).collect()));
        if sample.len() == SAMPLE { self.settle() } else { Ok(ControlFlow::Continue(())) }
    }

    pub fn finish(mut self) -> Result<Found> {
        let _ = self.settle()?;
        let place = self.found.place;
        if self.empty > 0 {
            self.found.notes.push(format!("{} empty rows were left out.", self.empty));
        }
        for (Tally(count, first), what) in [
            (self.short, "have fewer fields than the header, and end in NULLs"),
            (self.repeated, "repeat the header, and were left out"),
            (self.totals, "look like totals, and are in the table: leave them out of sums"),
        ] {
            self.found.notes.extend((count > 0).then(|| format!("{count} rows, from {place} {first}, {what}.")));
        }
        Ok(self.found)
    }

    fn settle(&mut self) -> Result<ControlFlow<()>> {
        let sample = self.sample.take().unwrap_or_default();
        let Some(width) = commonest(sample.iter().map(|(_, cells)| extent(cells))) else {
            return Ok(ControlFlow::Continue(()));
        };
        let is_title = |cells: &[Cell]| {
            let filled = cells.iter().filter(|cell| !cell.is_blank()).count();
            extent(cells) < width && (filled == 1 || filled * 2 <= width || cells.len() < width - 1)
        };
        // A gap sets a title apart from a fuller row of names.
        let stands_apart = |index: usize| {
            let [(place, cells), (next_place, next), ..] = &sample[index..] else { return false };
            let are_names = next.iter().all(|cell| !cell.is_blank() && !number::resembles(&cell.text()));
            extent(cells) < width && *next_place > place + 1 && next.len() == width && are_names
        };
        let titles = (0..sample.len())
            .take_while(|index| self.header.is_none() && (is_title(&sample[*index].1) || stands_apart(*index)))
            .count();
        let ((at, header), place) = (&sample[titles], self.found.place);
        let below = &sample[titles + 1..];
        let has_none = self.header.map_or_else(|| header::is_data(header, below), |header| header == 0);
        let rows = if has_none {
            self.found.names = vec![String::new(); sample.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0)];
            &sample[titles..]
        } else {
            self.found.names = header.iter().map(|cell| cell.text().trim().into()).collect();
            below
        };
        if has_none && self.header.is_none() {
            self.found.notes.push(format!(
                "The first row, {place} {at}, looks like the others and was taken for data. If it names the columns, pass `header: {at}`."
            ));
        }
        if titles > 0 {
            let title = clip(&sample[0].1.iter().map(Cell::text).collect::<String>(), 40);
            self.found.notes.push(format!(
                "The table starts at {place} {at}; {titles} rows above it, from {title:?}, were left out. `header` picks another start."
            ));
        }
        if self.header.is_none() && self.found.names.iter().any(|name| number::resembles(name)) {
            self.found.notes.push(format!("The header, {place} {at}, holds numbers. If it is data, pass `header: 0`."));
        }
        if self.header.is_none() && !has_none && !header::stands_out(header, below) {
            self.found.notes.push(format!("The names are from {place} {at}. If that is data, pass `header: 0`."));
        }
        self.may_repeat_header = !has_none && !header::shares_a_value(header, below);
        for (place, cells) in rows {
            // A sample is too short to be worth stopping in.
            let _ = self.data(*place, cells)?;
        }
        Ok(ControlFlow::Continue(()))
    }

    fn data(&mut self, place: u64, cells: &[Cell]) -> Result<ControlFlow<()>> {
        let names = &self.found.names;
        if self.strict && cells.len() > names.len() && extent(cells) > names.len() {
            let message = format!("line {place} has {} fields, and the header has {}", extent(cells), names.len());
            let hint = "A value may hold the delimiter without quotes: store_read with that `line` shows it. If the \
                header or the delimiter was misjudged, pass `header` (its line, or 0 for none) or `delimiter`.";
            return Err(Fault::new(message, hint));
        }
        if cells.len() < names.len() && names[cells.len()..].iter().any(|name| !name.is_empty()) {
            self.short.add(place);
        }
        if let Some(Cell::Text(first) | Cell::Untyped(first)) = cells.iter().find(|cell| !cell.is_blank()) {
            let label = first.trim().trim_end_matches(':');
            if ["total", "totals", "subtotal", "grand total", "sum"].iter().any(|word| label.eq_ignore_ascii_case(word))
            {
                self.totals.add(place);
            }
            if self.may_repeat_header && header::is_repeat(cells, names) {
                self.repeated.add(place);
                return Ok(ControlFlow::Continue(()));
            }
        }
        (self.visit)(place, &cells[..cells.len().min(names.len())])
    }
}

fn extent(cells: &[Cell]) -> usize {
    cells.iter().rposition(|cell| !cell.is_blank()).map_or(0, |last| last + 1)
}

/// The largest of the values that occur most often.
pub fn commonest(values: impl Iterator<Item = usize> + Clone) -> Option<usize> {
    values.clone().max_by_key(|value| (values.clone().filter(|other| other == value).count(), *value))
}
