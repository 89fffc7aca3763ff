//! Reading messages that may be very large, into one buffer that is never copied.

use std::io;

use bytes::Bytes;
use holdall_store::budget::{Budget, holding};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

/// Room for a result of 256 MiB that is escaped and sent twice, as text and as `structuredContent`.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;

const LARGE: usize = 1 << 20;

/// A message claims a step more each time that it has grown by one.
static MESSAGES: Budget = Budget::of_mib(2048, "large results");
const STEP: usize = 4 << 20;

/// The next line with its break, or `None` at the end.
pub async fn next_line(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Bytes>> {
    let line = read_until(input, |buffer| memchr::memchr(b'\n', buffer)).await?;
    Ok(Some(line).filter(|line| !line.is_empty()))
}

pub async fn whole(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Bytes> {
    read_until(input, |_| None).await
}

async fn read_until(input: &mut (impl AsyncBufRead + Unpin), end: fn(&[u8]) -> Option<usize>) -> io::Result<Bytes> {
    let (mut message, mut shares) = (Vec::new(), Vec::new());
    loop {
        let buffer = input.fill_buf().await?;
        let found = end(buffer);
        let taken = found.map_or(buffer.len(), |at| at + 1);
        append(&mut message, &buffer[..taken])?;
        input.consume(taken);
        while shares.len() < message.len() / STEP {
            shares.push(MESSAGES.claim(STEP as u64).await.map_err(|busy| io::Error::other(busy.message))?);
        }
        if found.is_some() || taken == 0 {
            return Ok(if shares.is_empty() { message.into() } else { holding(message.into(), shares) });
        }
    }
}

pub fn too_large() -> io::Error {
    io::Error::other(format!("a message has more than {} MiB", MAX_MESSAGE_BYTES >> 20))
}

fn append(message: &mut Vec<u8>, more: &[u8]) -> io::Result<()> {
    let length = message.len() + more.len();
    if length > MAX_MESSAGE_BYTES {
        return Err(too_large());
    }
    if length > LARGE.max(message.capacity()) {
        // Pages cost nothing until they are written, whereas each doubling would leave a copy behind.
        let _ = message.try_reserve_exact(MAX_MESSAGE_BYTES - message.len());
    }
    message.extend_from_slice(more);
    Ok(())
}
