//! The process that runs queries and parses untrusted files. A thread could not be stopped, and a stack overflow or a
//! failed allocation in one would end the server.
//!
//! It does one [`Job`]. Standard input brings the job as a line of JSON, then the content. Bytes that the job makes go
//! to standard output, and the last line of standard error is its `Result` as JSON.

mod confine;
mod job;
mod json;
mod pdf;
mod picture;
mod results;
mod save;
mod sql;
mod sql_case;
mod sql_functions;
mod sql_sums;
mod table;

use std::io::{self, BufWriter, Read, Write};
use std::time::{Duration, Instant};

pub use confine::MEMORY_BYTES;
pub use job::*;
use rusqlite::Connection;
use serde_json::{Value, json};
use table::Input;

const STACK_BYTES: usize = 64 << 20;

/// The whole life of a worker process.
pub fn main() -> ! {
    // The server explains a crash from the last words of standard error, so they are kept to one line.
    std::panic::set_hook(Box::new(|panic| eprintln!("{}", panic.payload_as_str().unwrap_or_default())));
    let outcome = serve();
    eprintln!("\n{}", json!(outcome));
    std::process::exit(0)
}

fn serve() -> Result<Value> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let (job, lifetime): (Job, Duration) = serde_json::from_str(&line).map_err(io::Error::from)?;
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || sender.send(run(job)))?;
    // The server stops a worker that is late. This ends one whose server has died.
    receiver.recv_timeout(lifetime + Duration::from_secs(2)).unwrap_or_else(|_| std::process::exit(1))
}

fn run(job: Job) -> Result<Value> {
    // The files that a job needs are opened first, because afterwards none can be.
    let (mut database, spool) = match &job {
        Job::Load { database, spool, .. } => {
            (Connection::open(database)?, Some(std::fs::File::options().read(true).write(true).open(spool)?))
        }
        Job::Sql { database, .. } => (sql::open(database)?, None),
        _ => (Connection::open_in_memory()?, None),
    };
    confine::confine()?;
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout());
    let report = match job {
        Job::Show => json!(picture::show(whole_input()?, &mut output)?),
        Job::Measure => json!(picture::measure(&whole_input()?)?),
        Job::Verify => json!(picture::verify(&whole_input()?)?),
        Job::PdfText => json!(pdf::write_pages(&whole_input()?, &mut output)?),
        Job::TableShape { reading, time, room } => table::shape(&reading, Instant::now() + time, room)?,
        Job::JsonShape { time, room } => json::shape(io::stdin(), Instant::now() + time, room)?,
        Job::Jq { filter, slurp, wanted } => json!(json::jq(&filter, slurp, io::stdin(), wanted, &mut output)?),
        Job::Load { reading, .. } => json!(table::load(&reading, Input::new(spool)?, &database)?),
        Job::Sql { query, wanted, .. } => json!(sql::run(&mut database, &query, wanted, &mut output)?),
    };
    output.flush()?;
    Ok(report)
}

fn whole_input() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The start of a caller's or a file's text, so that it cannot make an answer long.
fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}

/// As many of the first items as fit in `room` bytes of JSON, which shrinks by what they take.
fn fitting(items: impl IntoIterator<Item = Value>, room: &mut usize) -> Vec<Value> {
    let fits = |item: &Value| room.checked_sub(item.to_string().len() + 1).map(|left| *room = left).is_some();
    items.into_iter().take_while(fits).collect()
}
