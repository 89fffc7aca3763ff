//! Rows written as a file.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use rust_xlsxwriter::{Workbook, XlsxError};

use crate::table::{Cell, MAX_EXACT, unique_names};
use crate::{Fault, Format, Result};

pub struct TableWriter<'a, W> {
    format: Format,
    names: Vec<String>,
    output: &'a mut W,
    rows: u64,
    /// For the formats that cannot be written row by row.
    held: Vec<Vec<Cell<'static>>>,
    defused: u64,
}

impl<'a, W: Write + Send> TableWriter<'a, W> {
    /// With no names there is no header.
    pub fn new(format: Format, names: &[String], output: &'a mut W) -> Result<Self> {
        let names = unique_names(names);
        let mut writer = Self { format, names: names.clone(), output, rows: 0, held: Vec::new(), defused: 0 };
        if !names.is_empty() && matches!(format, Format::Csv | Format::Tsv | Format::Spreadsheet) {
            writer.row(&names.iter().map(|name| Cell::Text(name.into())).collect::<Vec<_>>())?;
        }
        Ok(writer)
    }

    pub fn row(&mut self, cells: &[Cell]) -> Result<()> {
        let text = match self.format {
            Format::Csv | Format::Tsv => {
                let cells: Vec<_> = cells.iter().map(|cell| self.defuse(cell)).collect();
                delimited(&cells, if self.format == Format::Csv { ',' } else { '\t' })
            }
            Format::Text => cells.iter().map(Cell::text).collect::<Vec<_>>().join("\t") + "\n",
            Format::JsonLines => self.object(cells) + "\n",
            Format::Json => format!("{}\n{}", if self.rows == 0 { "[" } else { "," }, self.object(cells)),
            Format::Parquet | Format::Spreadsheet => {
                self.held.push(cells.iter().map(Cell::owned).collect());
                String::new()
            }
        };
        self.rows += 1;
        Ok(self.output.write_all(text.as_bytes())?)
    }

    /// Returns a note, if anything had to be changed.
    pub fn finish(self) -> Result<Option<String>> {
        let refused = |cause: String| Fault::new(format!("the answer does not fit: {cause}"), "Save it as .csv.");
        match self.format {
            Format::Json => self.output.write_all(if self.rows == 0 { b"[]\n" } else { b"\n]\n" })?,
            Format::Spreadsheet => {
                self.output.write_all(&workbook(&self.held).map_err(|error| refused(error.to_string()))?)?;
            }
            Format::Parquet if self.names.is_empty() => return Err(refused("Parquet needs named columns".into())),
            Format::Parquet => parquet(&self.names, &self.held, self.output).map_err(io::Error::other)?,
            _ => {}
        }
        let count = self.defused;
        Ok((count > 0).then(|| format!("{count} saved cells got a leading ' so that spreadsheets keep them as text.")))
    }

    /// Quotes do not keep a spreadsheet from running a cell as a formula, but an apostrophe does.
    fn defuse<'c>(&mut self, cell: &'c Cell) -> Cell<'c> {
        match cell {
            Cell::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err() => {
                self.defused += 1;
                Cell::Text(format!("'{text}").into())
            }
            _ => cell.clone(),
        }
    }

    fn object(&self, cells: &[Cell]) -> String {
        let field = |(name, cell): (&String, &Cell)| format!("{}:{}", Cell::Text(name.into()).json(), cell.json());
        format!("{{{}}}", self.names.iter().zip(cells).map(field).collect::<Vec<_>>().join(","))
    }
}

/// One record. An empty string is quoted, to tell it from null, which the `csv` crate's writer cannot do.
pub fn delimited(cells: &[Cell], delimiter: char) -> String {
    let mut line = String::new();
    for (index, cell) in cells.iter().enumerate() {
        line.extend((index > 0).then_some(delimiter));
        let text = cell.text();
        // Spreadsheets in many countries split on semicolons, which could start a formula in mid-cell.
        if text.contains([delimiter, '"', '\n', '\r', ';', '\t']) || (text.is_empty() && *cell != Cell::Null) {
            line += &format!("\"{}\"", text.replace('"', "\"\""));
        } else {
            line += &text;
        }
    }
    line + "\n"
}

fn workbook(rows: &[Vec<Cell>]) -> Result<Vec<u8>, XlsxError> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    for (row, cells) in (0..).zip(rows) {
        for (column, cell) in (0..).zip(cells) {
            match cell {
                Cell::Null => continue,
                Cell::Bool(value) => sheet.write_boolean(row, column, *value),
                // A spreadsheet keeps 15 digits of a number.
                Cell::Int(value) if value.unsigned_abs() < 10_u64.pow(15) => sheet.write(row, column, *value as f64),
                Cell::Real(value) => sheet.write_number(row, column, *value),
                _ => sheet.write_string(row, column, cell.text()),
            }?;
        }
    }
    workbook.save_to_buffer()
}

fn parquet(names: &[String], rows: &[Vec<Cell>], output: impl Write + Send) -> parquet::errors::Result<()> {
    let whole = |cell: &Cell| if let Cell::Int(value) = cell { Some(*value) } else { None };
    let real = |cell: &Cell| match cell {
        Cell::Real(value) => Some(*value),
        _ => whole(cell).filter(|value| value.unsigned_abs() <= MAX_EXACT).map(|value| value as f64),
    };
    let present = |index: usize| rows.iter().map(move |row| &row[index]).filter(|cell| **cell != Cell::Null);
    let physical = |index| match () {
        () if present(index).all(|cell| whole(cell).is_some()) => Physical::INT64,
        () if present(index).all(|cell| real(cell).is_some()) => Physical::DOUBLE,
        () => Physical::BYTE_ARRAY,
    };
    let types: Vec<_> = (0..names.len()).map(physical).collect();
    let fields = names.iter().zip(&types).map(|(name, physical)| {
        let logical = (*physical == Physical::BYTE_ARRAY).then_some(LogicalType::String);
        let field = Type::primitive_type_builder(name, *physical).with_repetition(Repetition::OPTIONAL);
        field.with_logical_type(logical).build().map(Arc::new)
    });
    let schema = Type::group_type_builder("t").with_fields(fields.collect::<Result<_, _>>()?).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(output, schema.into(), properties.into())?;
    let mut group = file.next_row_group()?;
    for (index, physical) in types.into_iter().enumerate() {
        let Some(column) = group.next_column()? else { break };
        let levels: Vec<i16> = rows.iter().map(|row| (row[index] != Cell::Null).into()).collect();
        let text = |cell: &Cell| ByteArray::from(&*cell.text());
        match physical {
            Physical::INT64 => write_column::<Int64Type>(column, present(index).filter_map(whole), &levels),
            Physical::DOUBLE => write_column::<DoubleType>(column, present(index).filter_map(real), &levels),
            _ => write_column::<ByteArrayType>(column, present(index).map(text), &levels),
        }?;
    }
    group.close()?;
    file.close().map(drop)
}

fn write_column<T: DataType>(
    mut column: SerializedColumnWriter,
    values: impl Iterator<Item = T::T>,
    levels: &[i16],
) -> parquet::errors::Result<()> {
    column.typed::<T>().write_batch(&values.collect::<Vec<_>>(), Some(levels), None)?;
    column.close()
}
