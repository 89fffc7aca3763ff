//! Tables. Every value has a say in its column's type, so a late surprise retypes nothing.

mod cell;
mod column;
mod delimited;
mod grid;
mod header;
mod input;
mod load;
mod number;
mod parquet;
mod profile;
mod sheet;
mod tidy;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::Instant;

pub use cell::{Cell, MAX_EXACT};
pub use input::Input;
use jaq_json::Val;
pub use load::load;
pub use number::parse as parse_number;
use profile::{Named, Profile};
use serde_json::{Value, json};

use crate::json::{Keys, Records};
use crate::{Format, Reading, Result, clip, fitting};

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
