//! Tables. A first pass sees every value before any column gets its type, so a late surprise retypes nothing.

mod cell;
mod column;
mod delimited;
mod grid;
mod input;
mod load;
mod number;
mod parquet;
mod sheet;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::Instant;

pub use cell::{Cell, MAX_EXACT};
use column::{Column, Verdict};
pub use input::Input;
use jaq_json::Val;
pub use load::load;
use serde_json::{Value, json};

use crate::json::{Keys, Records};
use crate::{Fault, Format, Reading, Result, clip, fitting};

/// SQLite's limit.
const MAX_COLUMNS: usize = 2000;
const FIRST_ROWS: usize = 5;

/// Gets each row with its place in the file. Cells that are missing at the end are null.
type Visitor<'f> = dyn FnMut(u64, &[Cell]) -> Result<ControlFlow<()>> + 'f;

/// What a reader knows after the last row.
struct Found {
    names: Vec<String>,
    notes: Vec<String>,
    /// What the numbers of places count.
    place: &'static str,
    point_is_usual: bool,
}

impl Found {
    fn new(place: &'static str) -> Self {
        Self { names: Vec::new(), notes: Vec::new(), place, point_is_usual: true }
    }
}

fn scan(reading: &Reading, input: &mut Input, visit: &mut Visitor) -> Result<Found> {
    match reading.format {
        Format::Csv | Format::Tsv | Format::Text => delimited::scan(input.stream()?, reading, visit),
        Format::Spreadsheet => sheet::scan(input.whole()?, &reading.layout, visit),
        Format::Parquet => parquet::scan(input.whole()?, visit),
        Format::Json | Format::JsonLines => {
            let (mut records, mut keys) =
                (Records::new(input.stream()?, reading.format == Format::Json), Keys::default());
            let (mut found, mut count, mut has_array) = (Found::new("record"), 0, false);
            for record in &mut records {
                let fields = match record? {
                    Val::Obj(fields) => fields,
                    other => jaq_json::Map::from_iter([(Val::utf8_str("value"), other)]).into(),
                };
                count += 1;
                has_array = count == 1 && fields.values().any(|value| matches!(value, Val::Arr(_)));
                if visit(count, &keys.row(&fields))?.is_break() {
                    break;
                }
            }
            let note = "The document is one row. Reach into an array with FROM t, json_each(t.COLUMN), or use `jq`.";
            found.notes.extend(has_array.then(|| note.into()));
            Ok(Found { names: keys.names, ..found })
        }
    }
}

struct Named {
    name: String,
    /// Among the reader's cells.
    index: usize,
    values: u64,
    verdict: Verdict,
}

impl Named {
    fn note(&self) -> Option<String> {
        self.verdict.note.as_ref().map(|note| format!("{:?} {note}", clip(&self.name, 60)))
    }
}

struct Profile {
    columns: Vec<Named>,
    notes: Vec<String>,
    rows: u64,
    first_rows: Vec<Vec<Cell<'static>>>,
    complete: bool,
}

impl Profile {
    fn of(reading: &Reading, input: &mut Input, deadline: Option<Instant>) -> Result<Self> {
        let (mut columns, mut first_rows, mut rows, mut complete) = (Vec::new(), Vec::new(), 0_u64, true);
        let too_wide = || {
            let hint = "For JSON, reshape it with `jq` and `save_as`. For other text, use store_search.";
            Fault::new(format!("a table may have {MAX_COLUMNS} columns, and this has more"), hint)
        };
        let found = scan(reading, input, &mut |place, cells| {
            if cells.len() > MAX_COLUMNS {
                return Err(too_wide());
            }
            columns.resize_with(columns.len().max(cells.len()), Column::default);
            columns.iter_mut().zip(cells).for_each(|(column, cell)| column.add(place, cell));
            if first_rows.len() < FIRST_ROWS {
                first_rows.push(cells.iter().map(Cell::owned).collect());
            }
            rows += 1;
            complete = !rows.is_multiple_of(1024) || deadline.is_none_or(|deadline| Instant::now() < deadline);
            Ok(if complete { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        columns.resize_with(found.names.len(), Column::default);
        let marks: HashSet<_> = columns.iter().filter_map(Column::evident_mark).collect();
        let evident = marks.iter().next().copied().filter(|_| marks.len() == 1);
        let named = unique_names(&found.names).into_iter().zip(columns).enumerate();
        // A column with neither a name nor a value is only a trailing delimiter or a margin.
        let named = named.filter(|(index, (_, column))| column.values > 0 || !found.names[*index].is_empty());
        let columns: Vec<_> = named
            .map(|(index, (name, column))| {
                let verdict = column.verdict(found.place, reading.layout.decimal_comma, evident, found.point_is_usual);
                Named { name, index, values: column.values, verdict }
            })
            .collect();
        match columns.len() {
            0 => Err(Fault::new(
                "there is no table in it: it has no rows and no header",
                "store_read shows its content.",
            )),
            1..=MAX_COLUMNS => Ok(Self { columns, notes: found.notes, rows, first_rows, complete }),
            _ => Err(too_wide()),
        }
    }
}

pub fn shape(reading: &Reading, deadline: Instant, room: usize) -> Result<Value> {
    let Profile { columns, notes, rows, first_rows, complete } =
        Profile::of(reading, &mut Input::new(None)?, Some(deadline))?;
    let notes = notes.into_iter().chain(columns.iter().filter_map(Named::note)).map(Value::from);
    let mut for_notes = room / 3;
    let notes = fitting(notes, &mut for_notes);
    let mut room = room - room / 3 + for_notes;
    let described = columns.iter().map(|Named { name, values, verdict, .. }| {
        json!({"name": clip(name, 200), "type": verdict.kind.name(), "nulls": rows - values})
    });
    let described = fitting(described, &mut room);
    let first_rows = first_rows.iter().map(|cells| {
        let shown = |column: &Named| match column.verdict.convert(cells.get(column.index).unwrap_or(&Cell::Null)) {
            Cell::Text(text) => clip(&text, 80).into(),
            cell => cell.value(),
        };
        columns.iter().map(shown).collect::<Value>()
    });
    let first_rows = fitting(first_rows, &mut room);
    let mut shape =
        json!({"kind": "table", "rows": rows, "columns": described, "first_rows": first_rows, "complete": complete});
    if described.len() < columns.len() {
        shape["columns_left_out"] = (columns.len() - described.len()).into();
    }
    if !notes.is_empty() {
        shape["notes"] = notes.into();
    }
    Ok(shape)
}

/// Names that SQL can tell apart: a blank one becomes `column3`, and a second `id` becomes `id_2`.
pub fn unique_names(names: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let unique = |(position, name): (usize, &String)| {
        let name = if name.is_empty() { format!("column{position}") } else { name.clone() };
        let mut candidates = std::iter::once(name.clone()).chain((2..).map(|count| format!("{name}_{count}")));
        candidates.find(|candidate| taken.insert(candidate.to_lowercase())).unwrap_or_default()
    };
    (1..).zip(names).map(unique).collect()
}
