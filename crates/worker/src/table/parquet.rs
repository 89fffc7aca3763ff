//! Parquet.

use bytes::Bytes;
use jiff::Timestamp;
use parquet::basic::LogicalType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::Value;

use super::{Cell, Found, Visitor};
use crate::{Fault, Result};

pub fn scan(bytes: Bytes, visit: &mut Visitor) -> Result<Found> {
    let unreadable =
        |error: ParquetError| Fault::new(format!("it does not read as Parquet: {error}"), "Store a whole copy of it.");
    let file = SerializedFileReader::new(bytes).map_err(unreadable)?;
    let fields = file.metadata().file_metadata().schema().get_fields();
    // The row reader knows milliseconds and microseconds, and gives the nanoseconds that pandas writes as a number.
    let is_time: Vec<_> = fields
        .iter()
        .map(|field| matches!(field.get_basic_info().logical_type_ref(), Some(LogicalType::Timestamp { .. })))
        .collect();
    for (place, row) in (1..).zip(file.get_row_iter(None).map_err(unreadable)?) {
        let row = row.map_err(unreadable)?;
        let cells = row.get_column_iter().zip(&is_time).map(|((_, field), is_time)| match field {
            Field::Long(nanoseconds) if *is_time => time(Timestamp::from_nanosecond((*nanoseconds).into()), field),
            _ => cell(field),
        });
        if visit(place, &cells.collect::<Vec<_>>())?.is_break() {
            break;
        }
    }
    Ok(Found { names: fields.iter().map(|field| field.name().into()).collect(), ..Found::new("row") })
}

fn cell(field: &Field) -> Cell<'_> {
    match field {
        Field::Null => Cell::Null,
        Field::Bool(value) => Cell::Bool(*value),
        Field::Byte(value) => Cell::Int((*value).into()),
        Field::Short(value) => Cell::Int((*value).into()),
        Field::Int(value) => Cell::Int((*value).into()),
        Field::Long(value) => Cell::Int(*value),
        Field::UByte(_) | Field::UShort(_) | Field::UInt(_) | Field::ULong(_) => Cell::of_digits(field.to_string()),
        Field::Float16(value) => Cell::Real(value.to_f64()),
        Field::Float(value) => Cell::Real((*value).into()),
        Field::Double(value) => Cell::Real(*value),
        Field::Decimal(decimal) if decimal.scale() == 0 => {
            Cell::of_digits(field.to_string().trim_end_matches('.').into())
        }
        Field::Decimal(_) => {
            field.to_string().parse().map_or_else(|_| Cell::Text(field.to_string().into()), Cell::Real)
        }
        Field::Str(text) => Cell::Text(text.into()),
        Field::Bytes(bytes) => Cell::Text(hex::encode(bytes.data()).into()),
        Field::TimestampMillis(value) => time(Timestamp::from_millisecond(*value), field),
        Field::TimestampMicros(value) => time(Timestamp::from_microsecond(*value), field),
        Field::Date(_) | Field::TimeMillis(_) | Field::TimeMicros(_) => Cell::Text(field.to_string().into()),
        Field::Group(_) | Field::ListInternal(_) | Field::MapInternal(_) => {
            Cell::Text(nested(field).to_string().into())
        }
    }
}

/// In UTC, as SQLite's date functions write it.
fn time(time: Result<Timestamp, jiff::Error>, field: &Field) -> Cell<'static> {
    Cell::Text(time.map_or_else(|_| field.to_string(), |time| time.strftime("%F %T%.f").to_string()).into())
}

fn nested(field: &Field) -> Value {
    match field {
        Field::Group(row) => row.get_column_iter().map(|(name, field)| (name.clone(), nested(field))).collect(),
        Field::ListInternal(list) => list.elements().iter().map(nested).collect(),
        Field::MapInternal(map) => {
            map.entries().iter().map(|(key, field)| (cell(key).text().into_owned(), nested(field))).collect()
        }
        _ => cell(field).value(),
    }
}
