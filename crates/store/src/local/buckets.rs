//! The table of buckets.

use rusqlite::{Row, params};

use super::catalog::{Tx, from_json, to_json};
use super::record::Record;
use super::slot::Slot;
use super::uploads;
use crate::{BucketChange, BucketInfo, BucketSettings, Code, Error, ObjectRef, Result};

fn read(row: &Row) -> Result<BucketInfo> {
    Ok(BucketInfo { name: row.get(0)?, created: row.get(1)?, settings: from_json(row, 2)? })
}

pub(super) fn all(tx: &Tx) -> Result<Vec<BucketInfo>> {
    tx.all("SELECT name, created, settings FROM buckets ORDER BY name", [], read)
}

pub(super) fn find(tx: &Tx, name: &str) -> Result<BucketInfo> {
    let bucket = tx.first("SELECT name, created, settings FROM buckets WHERE name = ?", [name], read)?;
    bucket.ok_or_else(|| Error::no_such_bucket(name))
}

pub(super) fn create(tx: &Tx, name: &str, settings: &BucketSettings) -> Result<()> {
    match tx.run("INSERT OR IGNORE INTO buckets VALUES (?, ?, ?)", params![name, tx.now, to_json(settings)?])? {
        0 => Err(Error::new(Code::BucketAlreadyOwnedByYou, format!("bucket {name:?} already exists"))),
        _ => Ok(()),
    }
}

pub(super) fn update(tx: &Tx, name: &str, change: BucketChange) -> Result<()> {
    let mut settings = find(tx, name)?.settings;
    settings.apply(change);
    tx.run("UPDATE buckets SET settings = ? WHERE name = ?", [&to_json(&settings)?, name]).map(drop)
}

pub(super) fn delete(tx: &Tx, name: &str) -> Result<()> {
    find(tx, name)?;
    let sql = "SELECT EXISTS (SELECT 1 FROM objects WHERE bucket = ?1 AND ifnull(expires > ?2, 1))
                   OR EXISTS (SELECT 1 FROM history WHERE bucket = ?1 AND ifnull(deadline > ?2, 1))";
    if tx.value(sql, params![name, tx.now])? {
        return Err(Error::new(Code::BucketNotEmpty, format!("bucket {name:?} still holds objects or old versions"))
            .with_hint("Delete those first."));
    }
    // What is left is past its deadline, but has not been swept yet.
    let sql = "SELECT key FROM objects WHERE bucket = ?1 UNION SELECT key FROM history WHERE bucket = ?1";
    for object in tx.all(sql, [name], |row| ObjectRef::new(name, row.get::<_, String>(0)?))? {
        Slot::open(tx, &object)?.expire()?;
        Record::all_old(tx, &object)?.iter().try_for_each(|old| old.destroy_old(tx, &object))?;
    }
    uploads::remove_all_in(tx, name)?;
    tx.run("DELETE FROM buckets WHERE name = ?", [name]).map(drop)
}
