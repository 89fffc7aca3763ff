//! CSV and TSV.

use std::io::{self, Read};

use csv::{ByteRecord, Reader, ReaderBuilder};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::grid::{Grid, commonest};
use super::tidy::{LineBreaks, Unpadded};
use super::{Cell, Found, Visitor};
use crate::{Fault, Format, Reading, Result};

const SAMPLE_BYTES: u64 = 256 << 10;

/// Read after the content. It is a record of its own unless a quote was left open, which the parser would let pass.
const END: &str = "\n\u{1}end\u{1}";

pub fn scan(input: impl Read, reading: &Reading, visit: &mut Visitor) -> Result<Found> {
    let unknown = |label| Fault::new(format!("there is no charset {label:?}"), "Name one such as windows-1252.");
    let label = reading.layout.charset.as_ref();
    let charset = label.map(|label| Encoding::for_label(label.as_bytes()).ok_or_else(|| unknown(label))).transpose()?;
    let mut input = DecodeReaderBytesBuilder::new().encoding(charset).utf8_passthru(true).strip_bom(true).build(input);
    let mut sample = Vec::new();
    input.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    // Excel's way of naming the delimiter. Its line break stays, so that lines keep their numbers.
    let (declared, sample) = match &sample[..] {
        [b's', b'e', b'p', b'=', delimiter, rest @ ..] if matches!(rest, [b'\r' | b'\n', ..]) => {
            (Some(*delimiter), rest)
        }
        sample => (None, sample),
    };
    let delimiter = reading.layout.delimiter.or(declared).map_or_else(|| sniff(sample, reading.format), Ok)?;
    let found = Found { point_is_usual: delimiter != b';', ..Found::new("line") };
    let mut grid = Grid::new(found, reading.layout.header, true, visit);
    let lines = LineBreaks::new(sample.chain(input).chain(END.as_bytes()));
    let padded = is_padded(sample, delimiter);
    let quoting = !has_bare_quotes(sample, delimiter, padded);
    let unpadded = Unpadded::new(lines, delimiter, quoting, padded);
    let mut records = reader(unpadded, delimiter, quoting);
    let (mut record, mut spare, mut swallowed) = (csv::StringRecord::new(), Vec::new(), None);
    loop {
        let before = records.position().line();
        let read = records.read_record(&mut record);
        let mut line = records.position().line() - 1;
        if !read.map_err(|error| unreadable(error, line))? {
            break;
        }
        let text = record.as_slice();
        if text == &END[1..] {
            break;
        }
        if line > before || text.ends_with(END) {
            let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
            line = (line + u64::from(text.ends_with(END))).saturating_sub(breaks).max(before);
            if text.ends_with(END) {
                let message = format!("a quote opens in line {line} and never closes");
                return Err(Fault::new(message, "The file may be cut short. store_read with that `line` shows it."));
            }
            let holds_row = |field: &str| field.matches(delimiter as char).count() + 1 >= record.len().max(2);
            swallowed =
                swallowed.or(record.iter().any(|field| field.contains('\n') && holds_row(field)).then_some(line));
        }
        let mut cells = recycle(spare);
        cells
            .extend(record.iter().map(|field| if field.is_empty() { Cell::Null } else { Cell::Untyped(field.into()) }));
        if grid.add(line, &cells)?.is_break() {
            break;
        }
        spare = recycle(cells);
    }
    let mut found = grid.finish()?;
    found.notes.extend(
        swallowed.map(|line| format!("A quoted value at line {line} seems to hold whole rows. Check its quotes.")),
    );
    Ok(found)
}

/// An empty vector in the same allocation, free of what the old one borrowed.
fn recycle<'new>(mut cells: Vec<Cell>) -> Vec<Cell<'new>> {
    cells.clear();
    cells.into_iter().map(|_| Cell::Null).collect()
}

/// A space after every delimiter, of the first row or of those under it, is layout and not content.
fn is_padded(sample: &[u8], delimiter: u8) -> bool {
    let rows = reader(sample, delimiter, true).into_byte_records().flatten().filter(|record| record.len() > 1);
    let padded: Vec<_> = rows.take(50).map(|row| row.iter().skip(1).all(|field| field.starts_with(b" "))).collect();
    matches!(&padded[..], [true, ..])
        || matches!(&padded[..], [_, rest @ ..] if rest.len() > 1 && !rest.contains(&false))
}

fn reader<R: Read>(input: R, delimiter: u8, quoting: bool) -> Reader<R> {
    ReaderBuilder::new()
        .quoting(quoting)
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(1 << 16)
        .from_reader(input)
}

/// TSV and padded files often have no quoting, so that `"Heroes` and `12"` are values. Such a file has a field that only
/// starts with a quote, and is a perfect grid if quotes mean nothing.
fn has_bare_quotes(sample: &[u8], delimiter: u8, padded: bool) -> bool {
    if delimiter != b'\t' && !padded {
        return false;
    }
    let is_cut = sample.len() as u64 >= SAMPLE_BYTES - 16;
    let whole = if is_cut { &sample[..memchr::memrchr(b'\n', sample).unwrap_or(0)] } else { sample };
    let rows: Vec<ByteRecord> = reader(whole, delimiter, false).into_byte_records().flatten().collect();
    let opens = |field: &[u8]| field.trim_ascii_start().starts_with(b"\"") && !field.ends_with(b"\"");
    // A comma inside quotes is common, and a tab is not.
    let is_closed =
        |row: &ByteRecord| padded && row.iter().skip_while(|field| !opens(field)).any(|field| field.ends_with(b"\""));
    rows.iter().all(|row| row.len() == rows[0].len() && row.len() > 1)
        && rows.iter().any(|row| row.iter().any(opens) && !is_closed(row))
}

/// The delimiter that splits the most rows into the same number of fields.
fn sniff(sample: &[u8], format: Format) -> Result<u8> {
    let usual = if format == Format::Tsv { b'\t' } else { b',' };
    let mut scores = b",;\t|".map(|delimiter| {
        let records: Vec<ByteRecord> =
            reader(sample, delimiter, true).into_byte_records().take(100).flatten().collect();
        let widths = records.iter().map(ByteRecord::len);
        let width = commonest(widths.clone().filter(|width| *width > 1)).unwrap_or(0);
        let rows = widths.filter(|other| *other == width).count();
        let named = format == Format::Tsv && delimiter == usual;
        (if rows * 4 > records.len() { (rows, named, width) } else { (0, false, 0) }, delimiter)
    });
    scores.sort();
    match scores {
        [.., ((0, ..), _)] => Ok(usual),
        [.., (second, other), (best, delimiter)] if second == best => {
            let message = format!("the fields may be split by {:?} or by {:?}", other as char, delimiter as char);
            Err(Fault::new(message, "Pass the right one as `delimiter`."))
        }
        [.., (_, delimiter)] => Ok(delimiter),
    }
}

fn unreadable(error: csv::Error, line: u64) -> Fault {
    match error.kind() {
        csv::ErrorKind::Utf8 { .. } => Fault::new(
            format!("line {line} is not valid UTF-8"),
            "Pass the file's `charset`. Excel's plain CSV is windows-1252 in Western countries.",
        ),
        _ => io::Error::from(error).into(),
    }
}
