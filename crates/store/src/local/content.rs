//! Who holds which bytes: blobs, counted by reference, and chains of them.

use bytes::Bytes;
use rusqlite::params;

use super::catalog::Tx;
use super::ingest::{NewBlob, Place};
use crate::Result;

/// Where a version's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Blob(i64),
    /// The start of a chain, up to the version's size.
    Chain(i64),
}

impl Content {
    pub fn from_columns(blob: Option<i64>, chain: Option<i64>) -> Option<Self> {
        blob.map(Self::Blob).or(chain.map(Self::Chain))
    }

    pub fn blob(self) -> Option<i64> {
        if let Self::Blob(id) = self { Some(id) } else { None }
    }

    pub fn chain(self) -> Option<i64> {
        if let Self::Chain(id) = self { Some(id) } else { None }
    }

    /// Counts one more version of `size` bytes on this content.
    pub fn hold(self, tx: &Tx, size: u64) -> Result<Self> {
        match self {
            Self::Blob(id) => tx.run("UPDATE blobs SET refs = refs + 1 WHERE id = ?", [id])?,
            Self::Chain(id) => {
                tx.run("UPDATE extents SET holders = holders + 1 WHERE chain = ? AND stop = ?", params![id, size])?
            }
        };
        Ok(self)
    }

    pub fn release(self, tx: &Tx, size: u64) -> Result<()> {
        let chain = match self {
            Self::Blob(id) => return release_blob(tx, id),
            Self::Chain(id) => id,
        };
        tx.run("UPDATE extents SET holders = holders - 1 WHERE chain = ? AND stop = ?", params![chain, size])?;
        // A reader may still be on its way along the chain, so only the sweep shortens it.
        if last_extent(tx, chain)?.is_some_and(|last| last.holders == 0) {
            tx.run("INSERT OR IGNORE INTO loose_chains VALUES (?)", [chain])?;
        }
        Ok(())
    }

    /// Held content that is the first `size` bytes of this, followed by `tail`.
    pub fn extended(self, tx: &Tx, size: u64, tail: &NewBlob) -> Result<Self> {
        if tail.size == 0 {
            return self.hold(tx, size);
        }
        let chain = match self {
            Self::Chain(id) if last_extent(tx, id)?.is_some_and(|last| last.stop == size) => id,
            // Something else has grown this chain, so ours branches off.
            Self::Chain(id) => {
                let sql = "SELECT stop, blob FROM extents WHERE chain = ? AND stop <= ?";
                new_chain(tx, tx.all(sql, params![id, size], |row| Ok((row.get(0)?, row.get(1)?)))?)?
            }
            Self::Blob(id) => new_chain(tx, vec![(size, id)])?,
        };
        add_extent(tx, chain, size + tail.size, store_blob(tx, tail)?)?;
        Self::Chain(chain).hold(tx, size + tail.size)
    }
}

fn new_chain(tx: &Tx, extents: Vec<(u64, i64)>) -> Result<i64> {
    let chain = tx.new_id()?;
    for (stop, blob) in extents {
        Content::Blob(blob).hold(tx, 0)?;
        add_extent(tx, chain, stop, blob)?;
    }
    Ok(chain)
}

/// The extent takes over one of the caller's references to `blob`.
pub(super) fn add_extent(tx: &Tx, chain: i64, stop: u64, blob: i64) -> Result<()> {
    tx.run("INSERT INTO extents VALUES (?, ?, ?, 0)", params![chain, stop, blob]).map(drop)
}

struct Extent {
    stop: u64,
    blob: i64,
    holders: u64,
}

fn last_extent(tx: &Tx, chain: i64) -> Result<Option<Extent>> {
    let sql = "SELECT stop, blob, holders FROM extents WHERE chain = ? ORDER BY stop DESC LIMIT 1";
    tx.first(sql, [chain], |row| Ok(Extent { stop: row.get(0)?, blob: row.get(1)?, holders: row.get(2)? }))
}

#[derive(PartialEq, Eq)]
pub(super) enum Trimmed {
    /// There is more to trim.
    Partly,
    ToLastHolder,
    Entirely,
}

/// Drops up to `limit` extents that no version needs from the end of a chain that nobody is reading.
pub(super) fn trim_chain(tx: &Tx, chain: i64, limit: usize) -> Result<Trimmed> {
    for _ in 0..limit {
        let trimmed = match last_extent(tx, chain)? {
            Some(Extent { stop, blob, holders: 0 }) => {
                tx.run("DELETE FROM extents WHERE chain = ? AND stop = ?", params![chain, stop])?;
                release_blob(tx, blob)?;
                continue;
            }
            Some(_) => Trimmed::ToLastHolder,
            None => {
                tx.run("DELETE FROM part_lists WHERE chain = ?", [chain])?;
                Trimmed::Entirely
            }
        };
        tx.run("DELETE FROM loose_chains WHERE chain = ?", [chain])?;
        return Ok(trimmed);
    }
    Ok(Trimmed::Partly)
}

/// Returns a reference to the blob with these bytes, storing them if they are new.
///
/// Known bytes are replaced by the new copy, which is how uploading them again repairs a damaged blob.
pub(super) fn store_blob(tx: &Tx, new: &NewBlob) -> Result<i64> {
    let hash = new.hash.as_bytes();
    let sql = "SELECT id, file FROM blobs WHERE substr(hash, 1, 8) = ? AND hash = ?";
    let known = tx.first(sql, params![&hash[..8], hash], |row| Ok((row.get(0)?, row.get::<_, Option<String>>(1)?)))?;
    let file = match &new.place {
        Place::Inline { .. } => None,
        Place::File(file) => {
            tx.adopt(file);
            Some(file.name())
        }
    };
    let id = match known {
        Some((id, old_file)) => {
            tx.run("UPDATE blobs SET refs = refs + 1, file = ? WHERE id = ?", params![file, id])?;
            match old_file {
                Some(old_file) => bury(tx, &old_file)?,
                None if file.is_some() => drop(tx.run("DELETE FROM bodies WHERE blob = ?", [id])?),
                None => {}
            }
            id
        }
        None => {
            let id = tx.new_id()?;
            tx.run("INSERT INTO blobs VALUES (?, ?, ?, 1, ?)", params![id, hash, new.size, file])?;
            id
        }
    };
    if let Place::Inline { bytes, crc32c } = &new.place {
        store_body(tx, id, *crc32c, bytes)?;
    }
    Ok(id)
}

fn store_body(tx: &Tx, blob: i64, crc32c: u32, bytes: &Bytes) -> Result<()> {
    let sql = "INSERT INTO bodies VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET crc32c = ?2, bytes = ?3 WHERE crc32c != ?2 OR bytes != ?3";
    tx.run(sql, params![blob, crc32c, &bytes[..]]).map(drop)
}

pub(super) fn release_blob(tx: &Tx, id: i64) -> Result<()> {
    if tx.run("UPDATE blobs SET refs = refs - 1 WHERE id = ? AND refs > 1", [id])? == 1 {
        return Ok(());
    }
    let file: Option<String> = tx.value("SELECT file FROM blobs WHERE id = ?", [id])?;
    tx.run("DELETE FROM blobs WHERE id = ?", [id])?;
    match file {
        Some(file) => bury(tx, &file),
        None => tx.run("DELETE FROM bodies WHERE blob = ?", [id]).map(drop),
    }
}

/// The sweep unlinks the file, so that happens only after this transaction has committed.
fn bury(tx: &Tx, file: &str) -> Result<()> {
    tx.run("INSERT INTO dead_files VALUES (?)", [file]).map(drop)
}
