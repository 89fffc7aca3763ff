//! A PDF as one text, whose pages are known.

use std::time::Instant;

use bytes::Bytes;
use holdall_store::budget::holding;
use holdall_store::{Body, Code, Error, Result};
use holdall_worker::Job;
use tokio::io::AsyncWriteExt;

use crate::DECODED;
use crate::cache::MAKING_TIME;
use crate::kind::check_size;
use crate::source::Source;
use crate::stream::Stream;
use crate::worker::Feed;

const LIMIT: (&str, u64) = ("a PDF", 256 << 20);
const MAX_TEXT_BYTES: u64 = 64 << 20;

pub struct Pdf {
    /// Every page ends in a line break.
    pub text: Bytes,
    /// Where each page ends.
    pub ends: Vec<u64>,
    /// The pages, from 1, that gave no text.
    pub textless: Vec<usize>,
}

impl Pdf {
    pub async fn open(source: &Source, deadline: Instant) -> Result<Self> {
        let mut stream = Stream::new(source.clone(), Body::default(), 0, None)?;
        let inspector = source.reader.inspector.clone();
        let extract = |path| async move {
            let (mut file, feed) = (tokio::fs::File::create(path).await?, Feed::new(&mut stream, LIMIT)?);
            inspector.workers.run::<usize>(&Job::PdfText, Some(feed), &mut file, Instant::now() + MAKING_TIME).await?;
            file.flush().await?;
            check_size("a PDF's text", file.metadata().await?.len(), MAX_TEXT_BYTES)
        };
        let (path, _) = source.reader.inspector.cache.entry(source, "pdf", deadline, extract).await?;
        // The file, its pages and their join.
        let share = DECODED.claim(3 * tokio::fs::metadata(&path).await?.len()).await?;
        let pages: Vec<Option<String>> =
            serde_json::from_slice(&tokio::fs::read(path).await?).map_err(Error::internal)?;
        let (mut text, mut ends, mut textless) = (String::new(), Vec::new(), Vec::new());
        for (number, page) in (1..).zip(pages) {
            let page = page.unwrap_or_default();
            textless.extend(page.is_empty().then_some(number));
            text.extend([&page, "\n"]);
            ends.push(text.len() as u64);
        }
        Ok(Self { text: holding(text.into(), share), ends, textless })
    }

    /// From 1.
    pub fn page_at(&self, offset: u64) -> usize {
        (self.ends.partition_point(|end| *end <= offset) + 1).min(self.ends.len())
    }

    pub fn start_of(&self, page: u64) -> Result<u64> {
        let pages = self.ends.len();
        match page as usize {
            ..=1 => Ok(0),
            page if page <= pages => Ok(self.ends[page - 2]),
            _ => Err(Error::new(Code::InvalidRange, format!("the PDF has {pages} pages, so there is no page {page}"))
                .with_hint(format!("Give a `page` of at most {pages}."))),
        }
    }
}
