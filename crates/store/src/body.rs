//! An object's bytes, as a stream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{BoxStream, Stream, StreamExt};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use crate::{Code, Error, Result};

/// A stream of bytes that knows its length when its source did.
///
/// A body that ends in an error stores nothing. One of known length is an error if it ends early or runs on.
#[derive(Default)]
pub struct Body {
    /// Bytes that are here already: all of a small body, or what [`Body::peek`] has read.
    head: Bytes,
    /// Never locked. The mutex only makes a body `Sync`, so that what holds one can be borrowed across an await.
    rest: Option<Mutex<BoxStream<'static, Result<Bytes>>>>,
    /// What `rest` still owes.
    rest_length: Option<u64>,
}

impl Body {
    pub fn from_stream(stream: impl Stream<Item = Result<Bytes>> + Send + 'static, length: Option<u64>) -> Self {
        Self { head: Bytes::new(), rest: Some(Mutex::new(stream.boxed())), rest_length: length }
    }

    /// The next `length` bytes of a file. One that has grown is read as it was, and one that has shrunk is an error.
    pub fn from_file(file: tokio::fs::File, length: u64) -> Self {
        let chunks = ReaderStream::with_capacity(AsyncReadExt::take(file, length), 256 << 10);
        Self::from_stream(chunks.map(|chunk| Ok(chunk?)), Some(length))
    }

    /// How many bytes are left, if that is known.
    pub fn length(&self) -> Option<u64> {
        let rest = if self.rest.is_some() { self.rest_length? } else { 0 };
        Some(rest.saturating_add(self.head.len() as u64))
    }

    /// At least the next `wanted` bytes, or all that are left, without consuming them.
    pub async fn peek(&mut self, wanted: usize) -> Result<&[u8]> {
        let mut joined = Vec::new();
        while self.head.len() + joined.len() < wanted {
            let Some(chunk) = std::future::poll_fn(|context| self.poll_rest(context)).await.transpose()? else { break };
            // Most small bodies come as one chunk, which is not worth a copy.
            if self.head.is_empty() && joined.is_empty() {
                self.head = chunk;
            } else {
                joined.extend_from_slice(&std::mem::take(&mut self.head));
                joined.extend_from_slice(&chunk);
            }
        }
        if !joined.is_empty() {
            self.head = joined.into();
        }
        Ok(&self.head)
    }

    /// The whole body in memory. Only for bodies known to be small.
    pub async fn bytes(mut self) -> Result<Bytes> {
        self.peek(usize::MAX).await?;
        Ok(self.head)
    }

    /// Fails with `EntityTooLarge` as soon as the body is known to be longer than `limit`.
    pub fn limited(self, limit: u64) -> Result<Self> {
        match self.length() {
            Some(length) if length > limit => Err(Error::too_large(limit)),
            Some(_) => Ok(self),
            None => {
                let mut seen = 0;
                let count = move |chunk: Result<Bytes>| {
                    seen += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
                    if seen > limit { Err(Error::too_large(limit)) } else { chunk }
                };
                Ok(Self::from_stream(self.map(count), None))
            }
        }
    }

    fn poll_rest(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let wrong_length =
            |how| Some(Err(Error::new(Code::IncompleteBody, format!("the body is {how} than declared"))));
        let next = match (ready!(rest.get_mut().poll_next_unpin(context)), &mut self.rest_length) {
            (Some(Ok(chunk)), Some(owed)) if chunk.len() as u64 > *owed => wrong_length("longer"),
            (Some(Ok(chunk)), Some(owed)) => {
                *owed -= chunk.len() as u64;
                Some(Ok(chunk))
            }
            (None, Some(1..)) => wrong_length("shorter"),
            (next, _) => next,
        };
        if !matches!(next, Some(Ok(_))) {
            self.rest = None;
        }
        Poll::Ready(next)
    }
}

impl Stream for Body {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.head.is_empty() {
            self.poll_rest(context)
        } else {
            Poll::Ready(Some(Ok(std::mem::take(&mut self.head))))
        }
    }
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(bytes: T) -> Self {
        Self { head: bytes.into(), ..Self::default() }
    }
}

impl std::fmt::Debug for Body {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Body").field("length", &self.length()).finish_non_exhaustive()
    }
}
