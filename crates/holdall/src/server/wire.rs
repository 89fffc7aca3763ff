//! A connection that can say `100 Continue` where hyper does not: to a request with an empty body.
//!
//! Older botocore sends `Expect: 100-continue` with an empty PUT. Given only the final answer, it takes that answer's
//! status for the next one on the connection too, and then hangs.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

pub struct Wire<S> {
    stream: S,
    /// Set to have the interim answer sent before the next write.
    continue_wanted: Arc<AtomicBool>,
    /// What is left to send of it.
    unsent: &'static [u8],
    /// Whether an earlier answer may be half sent, as when a client pipelines. Nothing is put inside one.
    unflushed: bool,
}

impl<S: AsyncWrite + Unpin> Wire<S> {
    pub fn new(stream: S, continue_wanted: Arc<AtomicBool>) -> Self {
        Self { stream, continue_wanted, unsent: &[], unflushed: false }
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
        Pin::new(&mut self.stream).poll_read(context, buffer)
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
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unflushed = false;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
