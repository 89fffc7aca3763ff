//! Multipart uploads. Each part is a blob, so completing one only links them into a chain.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::{Row, params};

use super::buckets;
use super::catalog::{Tx, from_json, to_json};
use super::content::{Content, add_extent, release_blob, store_blob};
use super::ingest::NewBlob;
use super::record::Record;
use super::slot::{NewVersion, Slot};
use crate::{
    Attributes, Code, CompleteOptions, CompletedPart, Error, ObjectInfo, ObjectRef, Part, PartOptions, Result, Upload,
    UploadOptions, UploadRef, WriteOptions, content_type,
};

/// An upload that gets no part for this long is abandoned.
const IDLE_LIMIT: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) fn parse_id(id: &str) -> Option<i64> {
    id.strip_prefix('u')?.parse().ok()
}

/// Reads the columns `key, id, created, options`.
pub(super) fn read(row: &Row) -> Result<Upload> {
    Ok(Upload {
        key: row.get(0)?,
        id: format!("u{}", row.get::<_, i64>(1)?),
        created: row.get(2)?,
        options: from_json(row, 3)?,
    })
}

pub(super) struct OpenUpload {
    id: i64,
    pub upload: Upload,
    detected_type: Option<String>,
    /// Of all its parts.
    size: u64,
}

pub(super) fn find(tx: &Tx, upload: &UploadRef) -> Result<OpenUpload> {
    let UploadRef { object, id } = upload;
    buckets::find(tx, object.bucket())?;
    let sql = "SELECT key, id, created, options, detected_type, size FROM uploads
               WHERE bucket = ? AND key = ? AND id = ? AND deadline > ?";
    let found = tx.first(sql, params![object.bucket(), object.key(), parse_id(id), tx.now], |row| {
        Ok(OpenUpload { id: row.get(1)?, upload: read(row)?, detected_type: row.get(4)?, size: row.get(5)? })
    })?;
    found.ok_or_else(|| {
        Error::new(Code::NoSuchUpload, format!("{object} has no upload {id:?}"))
            .with_hint("It was completed, aborted or abandoned. Start a new one.")
    })
}

pub(super) fn create(tx: &Tx, object: &ObjectRef, options: &UploadOptions) -> Result<Upload> {
    buckets::find(tx, object.bucket())?;
    let id = tx.new_id()?;
    let row = params![object.bucket(), object.key(), id, tx.now, to_json(options)?, tx.now.plus(IDLE_LIMIT)];
    tx.run("INSERT INTO uploads VALUES (?, ?, ?, ?, ?, NULL, 0, ?)", row)?;
    Ok(Upload { key: object.key().into(), id: format!("u{id}"), created: tx.now, options: options.clone() })
}

pub(super) fn put_part(
    tx: &Tx,
    upload: &UploadRef,
    number: u32,
    blob: &NewBlob,
    options: &PartOptions,
) -> Result<Part> {
    let open = find(tx, upload)?;
    let sql = "SELECT blob, part FROM parts WHERE upload = ? AND number = ?";
    let replaced = tx.first(sql, params![open.id, number], read_part)?;
    let size = open.size - replaced.as_ref().map_or(0, |(_, part)| part.size) + blob.size;
    if let Some(limit) = options.max_size.filter(|limit| size > *limit) {
        return Err(Error::too_large(limit));
    }
    let checksum = options.integrity.verified_checksum();
    let part = Part { number, size: blob.size, etag: hex::encode(blob.md5), modified: tx.now, checksum };
    tx.run("REPLACE INTO parts VALUES (?, ?, ?, ?)", params![open.id, number, store_blob(tx, blob)?, to_json(&part)?])?;
    replaced.map_or(Ok(()), |(blob, _)| release_blob(tx, blob))?;
    tx.run(
        "UPDATE uploads SET size = ?, deadline = ?, detected_type = ifnull(?, detected_type)
         WHERE bucket = ? AND key = ? AND id = ?",
        params![
            size,
            tx.now.plus(IDLE_LIMIT),
            options.detected_type,
            upload.object.bucket(),
            upload.object.key(),
            open.id
        ],
    )?;
    Ok(part)
}

fn read_part(row: &Row) -> Result<(i64, Part)> {
    Ok((row.get(0)?, from_json(row, 1)?))
}

pub(super) fn list_parts(tx: &Tx, upload: &UploadRef, after: u32, limit: usize) -> Result<Vec<Part>> {
    let sql = "SELECT part FROM parts WHERE upload = ? AND number > ? ORDER BY number LIMIT ?";
    tx.all(sql, params![find(tx, upload)?.id, after, limit], |row| from_json(row, 0))
}

pub(super) fn complete(tx: &Tx, upload: &UploadRef, options: &CompleteOptions) -> Result<ObjectInfo> {
    let slot = Slot::open(tx, &upload.object)?;
    let open = match (find(tx, upload), slot.current()) {
        (Ok(open), _) => open,
        // A client that missed our answer asks again. The chain has the id of the upload that made it.
        (Err(_), Some(current))
            if parse_id(&upload.id).is_some_and(|id| current.content == Some(Content::Chain(id))) =>
        {
            return Ok(current.info.clone());
        }
        (Err(error), _) => return Err(error),
    };
    let stored = tx.all("SELECT blob, part FROM parts WHERE upload = ?", [open.id], read_part)?;
    let stored: BTreeMap<u32, (i64, Part)> = stored.into_iter().map(|found| (found.1.number, found)).collect();
    let agrees = |part: &Part, named: &CompletedPart| {
        part.etag == named.etag && (named.checksum.is_none() || named.checksum == part.checksum)
    };
    let parts = options
        .choose(|named| stored.get(&named.number).map(|(_, part)| part.clone()).filter(|part| agrees(part, named)))?;
    let checksum = options.check_whole(&parts, open.upload.options.checksum)?;
    let size = parts.iter().map(|part| part.size).sum();
    slot.admit(&WriteOptions { condition: options.condition.clone(), ..Default::default() }, size)?;

    let mut stop = 0;
    for (index, part) in parts.iter().enumerate() {
        let (blob, _) = stored[&part.number];
        stop += part.size;
        if part.size > 0 || index == 0 {
            Content::Blob(blob).hold(tx, 0)?;
            add_extent(tx, open.id, stop, blob)?;
        }
    }
    tx.run("INSERT INTO part_lists VALUES (?, ?)", params![open.id, to_json(&parts)?])?;
    remove(tx, &upload.object, open.id)?;

    let digests: Vec<u8> = parts.iter().flat_map(|part| hex::decode(&part.etag).unwrap_or_default()).collect();
    let UploadOptions { content_type, attributes, .. } = open.upload.options;
    slot.install(NewVersion {
        content: Content::Chain(open.id).hold(tx, size)?,
        size,
        etag: format!("{}-{}", hex::encode(fast_md5::digest(&digests)), parts.len()),
        content_type: content_type.or(open.detected_type).unwrap_or_else(|| content_type::BINARY.into()),
        attributes: Attributes { checksum, ..attributes },
        ttl: options.ttl,
    })
}

pub(super) fn abort(tx: &Tx, upload: &UploadRef) -> Result<()> {
    remove(tx, &upload.object, find(tx, upload)?.id)
}

pub(super) fn remove(tx: &Tx, object: &ObjectRef, id: i64) -> Result<()> {
    for blob in tx.all("SELECT blob FROM parts WHERE upload = ?", [id], |row| Ok(row.get(0)?))? {
        release_blob(tx, blob)?;
    }
    tx.run("DELETE FROM parts WHERE upload = ?", [id])?;
    tx.run("DELETE FROM uploads WHERE bucket = ? AND key = ? AND id = ?", params![object.bucket(), object.key(), id])?;
    Ok(())
}

pub(super) fn remove_all_in(tx: &Tx, bucket: &str) -> Result<()> {
    let uploads = tx.all("SELECT bucket, key, id FROM uploads WHERE bucket = ?", [bucket], read_name)?;
    uploads.iter().try_for_each(|(object, id)| remove(tx, object, *id))
}

pub(super) fn abandoned(tx: &Tx, limit: usize) -> Result<Vec<(ObjectRef, i64)>> {
    tx.all("SELECT bucket, key, id FROM uploads WHERE deadline <= ? LIMIT ?", params![tx.now, limit], read_name)
}

fn read_name(row: &Row) -> Result<(ObjectRef, i64)> {
    Ok((ObjectRef::new(row.get::<_, String>(0)?, row.get::<_, String>(1)?)?, row.get(2)?))
}

pub(super) fn parts_of(tx: &Tx, object: &ObjectRef, version: Option<&str>) -> Result<(ObjectInfo, Vec<Part>)> {
    let (record, content) = Record::find(tx, object, version)?;
    let parts: Option<Vec<Part>> =
        tx.first("SELECT parts FROM part_lists WHERE chain = ?", [content.chain()], |row| from_json(row, 0))?;
    // After an append the parts no longer describe the object.
    let parts = parts.filter(|parts| parts.iter().map(|part| part.size).sum::<u64>() == record.info.size);
    Ok((record.info, parts.unwrap_or_default()))
}
