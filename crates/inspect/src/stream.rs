//! An object's content, decompressed if need be, from any offset on.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;
use futures_util::StreamExt;
use holdall_store::{Body, Code, Error, Result};

use crate::inflate::{Codec, Inflater, needs_wider_window};
use crate::source::Source;

/// How much decompressed content is kept behind the position. A cursor lies a little before where a scan stopped.
const KEPT_BYTES: u64 = 3 << 20;

/// How far the content has been produced, and what it takes to go on.
#[derive(Default)]
pub struct Progress {
    /// The content from `start` to `end`.
    chunks: VecDeque<Bytes>,
    pub start: u64,
    pub end: u64,
    /// Stored bytes that the inflater has yet to take, which end at `fetched`.
    input: Bytes,
    fetched: u64,
    inflater: Option<Inflater>,
}

impl Progress {
    fn at(offset: u64, codec: Option<Codec>) -> Result<Self> {
        let inflater = codec.map(Inflater::new).transpose()?;
        Ok(Self { start: offset, end: offset, fetched: offset, inflater, ..Self::default() })
    }
}

pub struct Stream {
    pub source: Source,
    pub codec: Option<Codec>,
    pub position: u64,
    progress: Progress,
    /// Goes on at `progress.fetched`. If it ends before the object does, the rest is requested.
    body: Body,
    /// Held back until the content before it has been read.
    pub fault: Option<Error>,
}

impl Stream {
    /// `body` holds the stored bytes from `offset`, which is 0 if they are compressed.
    pub fn new(source: Source, body: Body, offset: u64, codec: Option<Codec>) -> Result<Self> {
        Ok(Self { source, codec, position: offset, progress: Progress::at(offset, codec)?, body, fault: None })
    }

    /// A stream of something made from the object. It may only be moved forwards.
    pub fn derived(source: Source, content: Bytes) -> Self {
        let (end, fetched) = (content.len() as u64, source.info.size);
        let progress = Progress { chunks: [content].into(), end, fetched, ..Progress::default() };
        Self { source, codec: None, position: 0, progress, body: Body::default(), fault: None }
    }

    /// At least `wanted` bytes from the position on, or all that are left.
    pub async fn peek(&mut self, wanted: usize) -> Result<Bytes> {
        while self.progress.end < self.position + wanted as u64 && self.produce().await? {}
        let (mut pieces, mut end) = (Vec::new(), self.progress.start);
        for chunk in &self.progress.chunks {
            let start = end;
            end += chunk.len() as u64;
            if end > self.position && start < self.position + wanted as u64 {
                pieces.push(chunk.slice(self.position.saturating_sub(start) as usize..));
            }
        }
        match &pieces[..] {
            [] => self.fault.clone().map_or(Ok(Bytes::new()), Err),
            [piece] => Ok(piece.clone()),
            pieces => Ok(pieces.concat().into()),
        }
    }

    /// The next whole code units of `unit` bytes. Empty at the end.
    pub async fn next(&mut self, unit: usize) -> Result<Bytes> {
        let mut chunk = self.peek(unit).await?;
        if chunk.len() > unit {
            chunk.truncate(chunk.len() - chunk.len() % unit);
        }
        self.position += chunk.len() as u64;
        Ok(chunk)
    }

    /// Compressed content has to be inflated up to `offset`, from the top unless an earlier call left off before it.
    pub async fn seek(&mut self, offset: u64, deadline: Instant) -> Result<()> {
        self.position = offset;
        // A few bytes ahead are not worth another request.
        if (self.progress.start..=self.progress.end + 4).contains(&offset) {
            return Ok(());
        }
        if self.codec.is_none() {
            (self.progress, self.body) = (Progress::at(offset, None)?, Body::default());
            return Ok(());
        }
        let paused = self.source.reader.inspector.shortcuts.take_paused(&self.source, offset);
        if paused.is_some() || offset < self.progress.start {
            let progress = paused.map_or_else(|| Progress::at(0, self.codec), Ok)?;
            (self.progress, self.body, self.fault) = (progress, Body::default(), None);
        }
        while self.progress.end < offset && self.produce().await? {
            if self.progress.end < offset && Instant::now() > deadline {
                let message = format!("{} of the {offset} bytes before the cursor are decompressed", self.progress.end);
                return Err(Error::new(Code::RequestTimeout, message).with_hint("Repeat the call to go on from there."));
            }
        }
        Ok(())
    }

    /// Whether there may be more to come.
    async fn produce(&mut self) -> Result<bool> {
        let progress = &mut self.progress;
        let kept = self.position.saturating_sub(if self.codec.is_some() { KEPT_BYTES } else { 0 });
        while let Some(old) = progress.chunks.pop_front_if(|chunk| progress.start + chunk.len() as u64 <= kept) {
            progress.start += old.len() as u64;
        }
        if progress.input.is_empty() && progress.fetched < self.source.info.size {
            match self.body.next().await {
                Some(chunk) => progress.input = chunk?,
                None => self.body = self.source.range(progress.fetched, u64::MAX).await?,
            }
            progress.fetched += progress.input.len() as u64;
        }
        let chunk = match &mut progress.inflater {
            _ if self.fault.is_some() => return Ok(false),
            Some(inflater) => {
                // Inflating never waits, and would otherwise keep this thread from other requests.
                tokio::task::yield_now().await;
                match inflater.inflate(&mut progress.input) {
                    Err(error) if needs_wider_window(&error) && inflater.is_wide() => {
                        Err("has a zstd window over 128 MiB, which is --long=27,".into())
                    }
                    Err(error) if needs_wider_window(&error) => {
                        let inflater = Some(Box::pin(Inflater::wide()).await?);
                        (*progress, self.body) = (Progress { inflater, ..Progress::default() }, Body::default());
                        return Ok(true);
                    }
                    chunk => chunk.map_err(|error| format!("does not decompress ({error})")),
                }
            }
            None => Ok(std::mem::take(&mut progress.input)),
        };
        let ended = progress.input.is_empty() && progress.fetched >= self.source.info.size;
        let fault = match chunk {
            Ok(chunk) if !chunk.is_empty() => {
                progress.end += chunk.len() as u64;
                progress.chunks.push_back(chunk);
                return Ok(true);
            }
            Ok(_) if !ended => return Ok(true),
            Ok(_) if progress.inflater.as_ref().is_none_or(|inflater| inflater.between_members) => return Ok(false),
            Ok(_) => "is cut short".into(),
            Err(fault) => fault,
        };
        let message = format!("{} {fault} after {} bytes of its content", self.source.object, progress.end);
        let hint = "store_read and store_search show what comes before that. The rest needs a whole copy.";
        self.fault = Some(Error::new(Code::IncompleteBody, message).with_hint(hint));
        Ok(false)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // Less than this is quickly inflated again.
        if self.codec.is_some() && self.fault.is_none() && self.progress.end > 1 << 20 {
            self.source.reader.inspector.shortcuts.pause(&self.source, std::mem::take(&mut self.progress));
        }
    }
}
