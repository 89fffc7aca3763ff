//! Reading an object, so that the read survives whatever happens to the object meanwhile.
//!
//! A single blob is safe once it is in memory or its file is open. A chain may have more blobs than we could open, so
//! its reader pins it, and the sweep leaves a pinned chain alone.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::try_unfold;
use rusqlite::{Row, params};

use super::Engine;
use super::blob_file::{BlobReader, damaged};
use super::buffer::CAPACITY;
use super::catalog::Tx;
use super::content::Content;
use super::record::Record;
use super::vault::Pin;
use crate::{Body, Error, Object, ObjectRef, ReadOptions, Result};

/// The bytes at a reader's position.
enum Piece {
    Bytes(Bytes),
    /// A blob that starts at `start` in the object.
    File {
        name: String,
        start: u64,
        size: u64,
    },
}

impl Engine {
    pub(super) async fn get(self: &Arc<Self>, object: &ObjectRef, options: &ReadOptions) -> Result<Object> {
        let mut pin: Option<Pin> = None;
        let mut missing = None;
        loop {
            let (info, content, range, first) = self.catalog.read(|tx| {
                let (Record { info, .. }, content) = Record::find(tx, object, options.version.as_deref())?;
                let range = options.range.map_or(Ok(0..info.size), |range| range.within(info.size))?;
                let first = piece(tx, content, info.size, &range).map_err(|error| error.about(object))?;
                Ok((info, content, range, first))
            })?;
            let (name, start, size) = match first {
                Piece::Bytes(bytes) if bytes.len() as u64 == range.end - range.start => {
                    return Ok(Object { info, range, body: bytes.into() });
                }
                Piece::File { name, start, size } if range.end <= start + size => (name, start, size),
                _ => {
                    if pin.as_ref().map(|pin| pin.chain) == content.chain() {
                        let body = self.stream(object, range.clone(), None, pin);
                        return Ok(Object { info, range, body });
                    }
                    // Only what a snapshot shows after the pin is certain to stay, so look again.
                    pin = Box::pin(self.pin(content)).await?;
                    continue;
                }
            };
            if let Some(blob) = self.open_file(name, size, &mut missing).map_err(|error| error.about(object))? {
                let body = self.stream(object, range.clone(), Some((start, blob)), None);
                return Ok(Object { info, range, body });
            }
        }
    }

    async fn pin(&self, content: Content) -> Result<Option<Pin>> {
        let Some(chain) = content.chain() else { return Ok(None) };
        loop {
            match self.vault.pin(chain)? {
                // A sweep has it, for the length of one commit.
                None => tokio::time::sleep(Duration::from_millis(1)).await,
                pin => return Ok(pin),
            }
        }
    }

    /// `None` if the file has gone since its name was read, and the caller should look again. A name that is still in
    /// use the second time has lost its file.
    fn open_file(&self, name: String, size: u64, missing: &mut Option<String>) -> Result<Option<BlobReader>> {
        match self.vault.open(&name) {
            Ok(file) => Ok(Some(BlobReader { file, size })),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            Err(_) if missing.as_ref() == Some(&name) => Err(damaged(&format!("their file, blobs/{name}, is missing"))),
            Err(_) => {
                *missing = Some(name);
                Ok(None)
            }
        }
    }

    fn stream(
        self: &Arc<Self>,
        object: &ObjectRef,
        left: Range<u64>,
        blob: Option<(u64, BlobReader)>,
        pin: Option<Pin>,
    ) -> Body {
        let length = left.end - left.start;
        let reader = Reader { engine: self.clone(), object: object.clone(), left, blob, pin };
        let chunks = try_unfold(reader, |mut reader| async {
            if reader.left.is_empty() {
                return Ok(None);
            }
            let bytes = reader.next().await.map_err(|error| error.about(&reader.object))?;
            reader.left.start += bytes.len() as u64;
            Ok(Some((bytes, reader)))
        });
        Body::from_stream(chunks, Some(length))
    }
}

struct Reader {
    engine: Arc<Engine>,
    object: ObjectRef,
    left: Range<u64>,
    /// The open blob, and where it starts in the object.
    blob: Option<(u64, BlobReader)>,
    pin: Option<Pin>,
}

impl Reader {
    async fn next(&mut self) -> Result<Bytes> {
        // Cached reads never wait, and would otherwise keep this thread from other requests.
        tokio::task::consume_budget().await;
        let mut missing = None;
        loop {
            if let Some((start, blob)) = self.blob.as_ref().filter(|(start, blob)| self.left.start < start + blob.size)
            {
                return blob.read(self.left.start - start..blob.size.min(self.left.end - start)).await;
            }
            let chain = self.pin.as_ref().ok_or_else(|| Error::internal("read past the end of a blob"))?.chain;
            match self.engine.catalog.read(|tx| chain_piece(tx, chain, &self.left))? {
                Piece::Bytes(bytes) => return Ok(bytes),
                Piece::File { name, start, size } => {
                    self.blob = self.engine.open_file(name, size, &mut missing)?.map(|blob| (start, blob));
                }
            }
        }
    }
}

fn piece(tx: &Tx, content: Content, size: u64, range: &Range<u64>) -> Result<Piece> {
    let blob = match content {
        _ if range.is_empty() => return Ok(Piece::Bytes(Bytes::new())),
        Content::Chain(chain) => return chain_piece(tx, chain, range),
        Content::Blob(blob) => blob,
    };
    let inline =
        |row: &Row| Ok(Bytes::copy_from_slice(&checked_body(row, size)?[range.start as usize..range.end as usize]));
    if let Some(bytes) = tx.first("SELECT crc32c, bytes FROM bodies WHERE blob = ?", [blob], inline)? {
        return Ok(Piece::Bytes(bytes));
    }
    let name = tx.first("SELECT file FROM blobs WHERE id = ?", [blob], |row| Ok(row.get(0)?))?.flatten();
    Ok(Piece::File { name: name.ok_or_else(|| damaged("their row is missing"))?, start: 0, size })
}

/// The file at the start of `range`, or else as many small blobs from there as fill a buffer.
fn chain_piece(tx: &Tx, chain: i64, range: &Range<u64>) -> Result<Piece> {
    let mut extents = tx.prepare(
        "SELECT crc32c, bytes, stop, size, file
         FROM extents JOIN blobs ON blobs.id = extents.blob LEFT JOIN bodies ON bodies.blob = extents.blob
         WHERE chain = ? AND stop > ? ORDER BY stop",
    )?;
    let mut rows = extents.query(params![chain, range.start])?;
    let mut joined = Vec::new();
    let mut position = range.start;
    while position < range.end && joined.len() < CAPACITY {
        let row = rows.next()?.ok_or_else(|| damaged("their row is missing"))?;
        let (stop, size): (u64, u64) = (row.get(2)?, row.get(3)?);
        let start =
            stop.checked_sub(size).filter(|start| *start <= position).ok_or_else(|| damaged("their row is missing"))?;
        match row.get(4)? {
            Some(name) if joined.is_empty() => return Ok(Piece::File { name, start, size }),
            Some(_) => break,
            None => joined
                .extend(&checked_body(row, size)?[(position - start) as usize..(stop.min(range.end) - start) as usize]),
        }
        position = stop;
    }
    Ok(Piece::Bytes(joined.into()))
}

/// Reads the columns `crc32c, bytes`.
fn checked_body<'r>(row: &'r Row, size: u64) -> Result<&'r [u8]> {
    let bytes = row.get_ref(1)?.as_blob().unwrap_or_default();
    if bytes.len() as u64 != size || row.get::<_, u32>(0).ok() != Some(crc_fast::crc32_iscsi(bytes)) {
        return Err(damaged("they do not match their checksum"));
    }
    Ok(bytes)
}
