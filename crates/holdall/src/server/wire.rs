//! Two things that hyper leaves undone on a connection: giving up on a client that has stopped reading, and saying
//! `100 Continue` to a request with an empty body. Its bytes are counted here too.
//!
//! Older botocore sends `Expect: 100-continue` with an empty PUT. Given only the final answer, it takes that answer's
//! status for the next one on the connection too, and then hangs.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use crate::metrics::METRICS;

/// A stalled download holds buffers, and keeps its object's space from being freed.
const STALL_TIME: Duration = Duration::from_secs(300);

const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

pub struct Wire<S> {
    stream: S,
    /// Set to have the interim answer sent before the next write.
    continue_wanted: Arc<AtomicBool>,
    /// What is left to send of it.
    unsent: &'static [u8],
    /// Whether an earlier answer may be half sent, as when a client pipelines. Nothing is put inside one.
    unflushed: bool,
    /// Runs while a write is waiting for the client.
    stall: Option<Pin<Box<Sleep>>>,
}

impl<S: AsyncWrite + Unpin> Wire<S> {
    pub fn new(stream: S, continue_wanted: Arc<AtomicBool>) -> Self {
        Self { stream, continue_wanted, unsent: &[], unflushed: false, stall: None }
    }

    fn unless_stalled<T>(&mut self, step: Poll<io::Result<T>>, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        if step.is_ready() {
            self.stall = None;
            return step;
        }
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(STALL_TIME))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_interim(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.continue_wanted.swap(false, Ordering::Relaxed) && !self.unflushed {
            self.unsent = CONTINUE;
        }
        self.unflushed = true;
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.unsent = &self.unsent[sent..],
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Wire<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        METRICS.received_bytes.inc_by((buffer.filled().len() - before) as u64);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Wire<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_interim(context))?;
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.unless_stalled(written, context)
            .map(|written| written.inspect(|sent| _ = METRICS.sent_bytes.inc_by(*sent as u64)))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unflushed = false;
        // Under TLS, the end of an answer waits here.
        let flushed = Pin::new(&mut self.stream).poll_flush(context);
        self.unless_stalled(flushed, context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let closed = Pin::new(&mut self.stream).poll_shutdown(context);
        self.unless_stalled(closed, context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stops_reading_is_given_up() {
        let (ours, _theirs) = tokio::io::duplex(16);
        let failure = Wire::new(ours, Arc::default()).write_all(&[0; 17]).await.unwrap_err();
        assert_eq!(failure.kind(), io::ErrorKind::TimedOut);

        let (ours, _theirs) = tokio::io::duplex(16);
        let mut buffered = Wire::new(tokio::io::BufWriter::new(ours), Arc::default());
        buffered.write_all(&[0; 17]).await.unwrap();
        assert_eq!(buffered.flush().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!(buffered.shutdown().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
