//! What a table's rows say about its columns.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::Instant;

use super::column::{Column, Type, Verdict};
use super::{Cell, Found, Input, scan, unique_names};
use crate::{Fault, Reading, Result, clip};

/// SQLite's limit.
const MAX_COLUMNS: usize = 2000;
const FIRST_ROWS: usize = 5;

pub struct Named {
    pub name: String,
    /// Among the reader's cells.
    pub index: usize,
    pub values: u64,
    pub verdict: Verdict,
}

impl Named {
    pub fn note(&self) -> Option<String> {
        self.verdict.note.as_ref().map(|note| format!("{:?} {note}", clip(&self.name, 60)))
    }

    /// All that decides what is stored for this column.
    pub fn loading(&self) -> (&str, usize, Type, bool) {
        (&self.name, self.index, self.verdict.kind, self.verdict.decimal_comma)
    }
}

pub struct Profile {
    pub columns: Vec<Named>,
    pub notes: Vec<String>,
    pub rows: u64,
    pub first_rows: Vec<Vec<Cell<'static>>>,
    pub complete: bool,
}

impl Profile {
    /// Of at least the first 1,024 rows, however early the deadline is.
    pub fn of(reading: &Reading, input: &mut Input, deadline: Option<Instant>) -> Result<Self> {
        let (mut profiler, mut complete) = (Profiler::default(), true);
        let found = scan(reading, input, &mut |place, cells| {
            profiler.add(place, cells)?;
            complete = !profiler.rows.is_multiple_of(1024) || deadline.is_none_or(|deadline| Instant::now() < deadline);
            Ok(if complete { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        profiler.finish(found, reading, complete)
    }
}

#[derive(Default)]
pub struct Profiler {
    columns: Vec<Column>,
    first_rows: Vec<Vec<Cell<'static>>>,
    rows: u64,
}

impl Profiler {
    pub fn add(&mut self, place: u64, cells: &[Cell]) -> Result<()> {
        if cells.len() > MAX_COLUMNS {
            return Err(too_wide());
        }
        self.columns.resize_with(self.columns.len().max(cells.len()), Column::default);
        self.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.add(place, cell));
        if self.first_rows.len() < FIRST_ROWS {
            self.first_rows.push(cells.iter().map(Cell::owned).collect());
        }
        self.rows += 1;
        Ok(())
    }

    pub fn finish(self, found: Found, reading: &Reading, complete: bool) -> Result<Profile> {
        let Self { mut columns, first_rows, rows } = self;
        columns.resize_with(found.names.len(), Column::default);
        let marks: HashSet<_> = columns.iter().filter_map(Column::evident_mark).collect();
        let evident = marks.iter().next().copied().filter(|_| marks.len() == 1);
        let named = unique_names(&found.names).into_iter().zip(columns).enumerate();
        // A column with neither a name nor a value is only a trailing delimiter or a margin.
        let named =
            named.filter(|(index, (_, column))| column.values + column.missing > 0 || !found.names[*index].is_empty());
        let columns: Vec<_> = named
            .map(|(index, (name, column))| {
                let verdict = if reading.layout.as_text && column.untyped > 0 {
                    Verdict { kind: Type::Text, decimal_comma: false, drops_missing: false, note: None }
                } else {
                    column.verdict(found.place, reading.layout.decimal_comma, evident, found.point_is_usual)
                };
                let values = column.values + if verdict.drops_missing { 0 } else { column.missing };
                Named { name, index, values, verdict }
            })
            .collect();
        match columns.len() {
            0 => Err(Fault::new(
                "there is no table in it: it has no rows and no header",
                "store_read shows its content.",
            )),
            1..=MAX_COLUMNS => Ok(Profile { columns, notes: found.notes, rows, first_rows, complete }),
            _ => Err(too_wide()),
        }
    }
}

fn too_wide() -> Fault {
    let hint = "For JSON, reshape it with `jq` and `save_as`. For other text, use store_search.";
    Fault::new(format!("a table may have {MAX_COLUMNS} columns, and this has more"), hint)
}
