//! jq and SQL over one object.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::stream::try_unfold;
use holdall_store::{Body, Error, ObjectInfo, ObjectRef, Prefix, Result, WriteOptions};
use holdall_worker::{Answered, Format, Job, Layout, Reading, Wanted};
use tokio::io::{AsyncReadExt, sink};

use crate::cache::{Draft, MAKING_TIME};
use crate::kind::{Kind, Opened, check_size};
use crate::stream::Stream;
use crate::worker::Feed;
use crate::{Reader, cursor, in_time};

const TABLE_LIMIT: (&str, u64) = ("text for SQL", 2 << 30);
pub const WHOLE_TABLE_LIMIT: (&str, u64) = ("a Parquet file or a workbook", 512 << 20);
const MAX_SAVED_BYTES: u64 = 2 << 30;
const MAX_QUERY_BYTES: usize = 64 << 10;
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub enum Language {
    /// With `slurp`, the filter gets all values as one array.
    Jq {
        slurp: bool,
    },
    Sql(Layout),
}

pub struct QueryRequest {
    pub query: String,
    pub language: Language,
    pub version: Option<String>,
    pub cursor: Option<String>,
    pub save_as: Option<(Prefix, WriteOptions)>,
    pub max_bytes: usize,
    pub max_lines: usize,
    pub time: Duration,
}

pub struct QueryAnswer {
    pub page: String,
    /// Where to go on, if neither the page nor a saved object holds the whole answer.
    pub cursor: Option<String>,
    pub page_is_whole: bool,
    /// Of the whole answer, if it was run to its end.
    pub rows: Option<u64>,
    pub notes: Vec<String>,
    /// For SQL, whether the table was loaded already.
    pub cached: Option<bool>,
    pub saved: Option<(ObjectRef, ObjectInfo)>,
}

impl Reader {
    pub async fn query(&self, object: &ObjectRef, request: QueryRequest) -> Result<QueryAnswer> {
        in_time(query(self, object, request)).await
    }
}

async fn query(reader: &Reader, object: &ObjectRef, request: QueryRequest) -> Result<QueryAnswer> {
    let deadline = Instant::now() + request.time;
    let save = check(reader, &request)?;
    let opened = Opened::new(reader, object, request.version, 0).await?;
    let (format, source) = (opened.format(), opened.stream.source.clone());
    // The query is run again for each page, so the cursor is bound to it as well as to the content.
    let seal = |skip: u64| {
        let bound = format!("{skip} {} {:?} {}", source.identity(), request.language, request.query);
        format!("{skip}.{}", &blake3::hash(bound.as_bytes()).to_hex()[..8])
    };
    let skip = request.cursor.map_or(Ok(0), |cursor| {
        let skip = cursor.split('.').next().and_then(|skip| skip.parse().ok());
        skip.filter(|skip| seal(*skip) == cursor).ok_or_else(|| cursor::misfit(object))
    })?;
    let wanted = Wanted { skip, max_bytes: request.max_bytes, max_lines: request.max_lines, save };
    let unfit = |what, hint| Err(Error::invalid(format!("{object} is not {what}")).with_hint(hint));
    let (job, mut stream, cached) = match (&request.language, opened.kind, format) {
        (Language::Jq { .. }, _, Some(Format::Csv | Format::Tsv | Format::Parquet | Format::Spreadsheet)) => {
            return unfit("JSON", "It is a table: use `sql`, such as SELECT * FROM t LIMIT 5.");
        }
        (Language::Jq { slurp }, Kind::Text(..), _) => {
            (Job::Jq { filter: request.query.clone(), slurp: *slurp, wanted }, Some(opened.stream), None)
        }
        (Language::Sql(layout), Kind::Text(..) | Kind::Table(_), _) => {
            let reading = Reading { format: format.unwrap_or(Format::Csv), layout: layout.clone() };
            let recipe = format!("{reading:?}");
            let make = |database| load(opened.stream, reading, database);
            let (database, cached) = reader.inspector.cache.entry(&source, &recipe, deadline, make).await?;
            (Job::Sql { database, query: request.query.clone(), wanted }, None, Some(cached))
        }
        _ => return unfit("CSV, TSV, JSON, JSON Lines, Parquet or xlsx", "store_inspect tells what it is."),
    };
    let feed = stream.as_mut().map(|stream| Feed::new(stream, ("JSON", u64::MAX))).transpose()?;
    let (Answered { page, more, rows, notes }, saved) = match request.save_as {
        None => (reader.inspector.workers.run(&job, feed, &mut sink(), deadline).await?, None),
        Some(target) => run_and_save(reader, &job, feed, target, deadline).await?,
    };
    let cursor = (more && saved.is_none()).then(|| seal(skip + page.len() as u64));
    Ok(QueryAnswer { page, cursor, page_is_whole: !more, rows, notes, cached, saved })
}

/// Refuses what can be refused before any work, and returns the format to save in.
fn check(reader: &Reader, request: &QueryRequest) -> Result<Option<Format>> {
    if request.query.len() > MAX_QUERY_BYTES {
        return Err(Error::invalid(format!("a query may have {MAX_QUERY_BYTES} bytes")).with_hint("Shorten it."));
    }
    let Some((target, options)) = &request.save_as else { return Ok(None) };
    reader.store.check_saveable(&reader.caller, target)?;
    let file_name = target.key.rsplit('/').next().unwrap_or_default();
    let format = match file_name.rsplit_once('.') {
        Some((_, extension)) => Format::of_extension(extension).ok_or_else(|| {
            Error::invalid(format!("an answer cannot be saved as .{extension}"))
                .with_hint("End `save_as` in .csv, .tsv, .json, .jsonl, .xlsx, .parquet or .txt.")
        })?,
        None if matches!(request.language, Language::Sql(_)) => Format::Csv,
        None => Format::JsonLines,
    };
    if options.append && !matches!(format, Format::JsonLines | Format::Text) {
        return Err(Error::invalid("appending would put a second header or document into the object")
            .with_hint("Append only to .jsonl or .txt, or save under a new name."));
    }
    Ok(Some(format))
}

async fn load(mut stream: Stream, reading: Reading, database: PathBuf) -> Result<()> {
    let limit =
        if matches!(reading.format, Format::Parquet | Format::Spreadsheet) { WHOLE_TABLE_LIMIT } else { TABLE_LIMIT };
    let (inspector, spool) = (stream.source.reader.inspector.clone(), Draft::beside(&database)?);
    let (job, feed) = (Job::Load { reading, database, spool: spool.0.clone() }, Feed::new(&mut stream, limit)?);
    inspector.workers.run::<u64>(&job, Some(feed), &mut sink(), Instant::now() + MAKING_TIME).await.map(drop)
}

async fn run_and_save(
    reader: &Reader,
    job: &Job,
    feed: Option<Feed<'_>>,
    (target, options): (Prefix, WriteOptions),
    deadline: Instant,
) -> Result<(Answered, Option<(ObjectRef, ObjectInfo)>)> {
    let (mut output, written) = tokio::io::duplex(CHUNK_BYTES);
    let chunks = try_unfold((written, 0), async |(mut written, total)| {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let total = total + written.read_buf(&mut chunk).await? as u64;
        check_size("a saved answer", total, MAX_SAVED_BYTES)?;
        Ok((!chunk.is_empty()).then(|| (chunk.into(), (written, total))))
    });
    let mut put = Box::pin(reader.store.save(&reader.caller, target, Body::from_stream(chunks, None), options));
    // The body ends only once the query has succeeded, so a failure stores nothing.
    let answered = tokio::select! {
        biased;
        refused = &mut put => return Err(refused.err().unwrap_or_else(|| Error::internal("a write ended early"))),
        answered = reader.inspector.workers.run(job, feed, &mut output, deadline) => answered?,
    };
    drop(output);
    Ok((answered, Some(put.await?)))
}
