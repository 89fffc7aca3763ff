//! A version of a key as a row of `objects` or `history`, and how one is found.

use rusqlite::{Row, params};

use super::buckets;
use super::catalog::{Tx, from_json, to_json};
use super::content::Content;
use crate::{Attributes, Code, Error, NULL_VERSION, ObjectInfo, ObjectRef, Result, Timestamp};

/// Prefixes a query with the columns that [`Record::read`] expects.
macro_rules! select_record {
    ($rest:literal) => {
        concat!("SELECT id, versioned, size, etag, modified, expires, type, attributes, blob, chain ", $rest)
    };
}

#[derive(Clone)]
pub(super) struct Record {
    pub id: i64,
    pub info: ObjectInfo,
    /// `None` for a delete marker.
    pub content: Option<Content>,
}

pub(super) fn version_name(id: i64, versioned: bool) -> Option<String> {
    versioned.then(|| format!("v{id}"))
}

pub(super) fn version_id(name: &str) -> Option<i64> {
    name.strip_prefix('v')?.parse().ok()
}

impl Record {
    fn read(row: &Row) -> Result<Self> {
        let id = row.get(0)?;
        let has_attributes = row.get_ref(7)? != rusqlite::types::ValueRef::Null;
        let info = ObjectInfo {
            version: version_name(id, row.get(1)?),
            size: row.get(2)?,
            etag: row.get(3)?,
            modified: row.get(4)?,
            expires: row.get(5)?,
            content_type: row.get(6)?,
            attributes: if has_attributes { from_json(row, 7)? } else { Attributes::default() },
        };
        Ok(Self { id, info, content: Content::from_columns(row.get(8)?, row.get(9)?) })
    }

    pub fn delete_marker(tx: &Tx, versioned: bool) -> Result<Self> {
        let id = tx.new_id()?;
        let info = ObjectInfo {
            size: 0,
            etag: String::new(),
            modified: tx.now,
            expires: None,
            version: version_name(id, versioned),
            content_type: String::new(),
            attributes: Attributes::default(),
        };
        Ok(Self { id, info, content: None })
    }

    pub fn version(&self) -> &str {
        self.info.version.as_deref().unwrap_or(NULL_VERSION)
    }

    pub fn is_live(&self, tx: &Tx) -> bool {
        self.info.expires.is_none_or(|expires| expires > tx.now)
    }

    /// The key's row in `objects`, even if it has expired.
    pub fn stored(tx: &Tx, object: &ObjectRef) -> Result<Option<Self>> {
        tx.first(
            select_record!("FROM objects WHERE bucket = ? AND key = ?"),
            [object.bucket(), object.key()],
            Self::read,
        )
    }

    /// The old version or delete marker with this name, unless it is past its deadline.
    pub fn old(tx: &Tx, object: &ObjectRef, version: &str) -> Result<Option<Self>> {
        let sql = match version {
            NULL_VERSION => select_record!(
                "FROM history WHERE bucket = ?1 AND key = ?2 AND NOT versioned AND ?3 IS NULL AND ifnull(deadline > ?4, 1)"
            ),
            _ => select_record!(
                "FROM history WHERE bucket = ?1 AND key = ?2 AND versioned AND id = ?3 AND ifnull(deadline > ?4, 1)"
            ),
        };
        tx.first(sql, params![object.bucket(), object.key(), version_id(version), tx.now], Self::read)
    }

    /// The newest old version or delete marker that is not past its deadline.
    pub fn newest_old(tx: &Tx, object: &ObjectRef) -> Result<Option<Self>> {
        let sql =
            select_record!("FROM history WHERE bucket = ? AND key = ? AND ifnull(deadline > ?, 1) ORDER BY id DESC");
        tx.first(sql, params![object.bucket(), object.key(), tx.now], Self::read)
    }

    /// Every row of the key in `history`.
    pub fn all_old(tx: &Tx, object: &ObjectRef) -> Result<Vec<Self>> {
        tx.all(select_record!("FROM history WHERE bucket = ? AND key = ?"), [object.bucket(), object.key()], Self::read)
    }

    /// Up to `limit` rows of `objects` that have expired.
    pub fn expired(tx: &Tx, limit: usize) -> Result<Vec<(ObjectRef, Self)>> {
        let sql = select_record!(", bucket, key FROM objects WHERE expires <= ? LIMIT ?");
        tx.all(sql, params![tx.now, limit], Self::read_named)
    }

    /// Up to `limit` rows of `history` that are past their deadline.
    pub fn overdue(tx: &Tx, limit: usize) -> Result<Vec<(ObjectRef, Self)>> {
        let sql = select_record!(", bucket, key FROM history WHERE deadline <= ? LIMIT ?");
        tx.all(sql, params![tx.now, limit], Self::read_named)
    }

    fn read_named(row: &Row) -> Result<(ObjectRef, Self)> {
        Ok((ObjectRef::new(row.get::<_, String>(10)?, row.get::<_, String>(11)?)?, Self::read(row)?))
    }

    /// What a reader asks for, or the error that says why it is not there.
    pub fn find(tx: &Tx, object: &ObjectRef, version: Option<&str>) -> Result<(Self, Content)> {
        let current = Self::stored(tx, object)?.filter(|current| current.is_live(tx));
        let found = match version {
            Some(version) if current.as_ref().is_none_or(|current| current.version() != version) => {
                Self::old(tx, object, version)?
            }
            _ => current,
        };
        let Some(record) = found else {
            buckets::find(tx, object.bucket())?;
            return Err(match version {
                Some(version) => Error::new(Code::NoSuchVersion, format!("{object} has no version {version:?}")),
                None => Error::no_such_key(object),
            });
        };
        match record.content {
            Some(content) => Ok((record, content)),
            None => {
                Err(Error::new(Code::MethodNotAllowed, format!("{} of {object} is a delete marker", record.version())))
            }
        }
    }

    /// Makes this the key's row in `objects`, in place of any other.
    pub fn save_current(&self, tx: &Tx, object: &ObjectRef) -> Result<()> {
        self.save(tx, object, "REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", None)
    }

    /// Adds this to `history`, until `deadline` or its own expiry.
    pub fn save_old(&self, tx: &Tx, object: &ObjectRef, deadline: Option<Timestamp>) -> Result<()> {
        let deadline = deadline.into_iter().chain(self.info.expires).min();
        self.save(tx, object, "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", deadline)
    }

    fn save(&self, tx: &Tx, object: &ObjectRef, sql: &str, deadline: Option<Timestamp>) -> Result<()> {
        let ObjectInfo { size, etag, modified, expires, version, content_type, .. } = &self.info;
        let (blob, chain) = (self.content.and_then(Content::blob), self.content.and_then(Content::chain));
        let (bucket, key, versioned, attributes) =
            (object.bucket(), object.key(), version.is_some(), self.attributes()?);
        let columns = params![
            bucket,
            key,
            self.id,
            versioned,
            size,
            etag,
            modified,
            expires,
            content_type,
            attributes,
            blob,
            chain,
            deadline
        ];
        let mut statement = tx.prepare(sql)?;
        let wanted = statement.parameter_count();
        statement.execute(&columns[..wanted])?;
        Ok(())
    }

    /// Stores changed attributes in whichever table holds this version.
    pub fn save_attributes(&self, tx: &Tx, object: &ObjectRef) -> Result<()> {
        let row = params![self.attributes()?, object.bucket(), object.key(), self.id];
        tx.run("UPDATE objects SET attributes = ? WHERE bucket = ? AND key = ? AND id = ?", row)?;
        tx.run("UPDATE history SET attributes = ? WHERE bucket = ? AND key = ? AND id = ?", row).map(drop)
    }

    fn attributes(&self) -> Result<Option<String>> {
        (self.info.attributes != Attributes::default()).then(|| to_json(&self.info.attributes)).transpose()
    }

    pub fn remove_current(tx: &Tx, object: &ObjectRef) -> Result<()> {
        tx.run("DELETE FROM objects WHERE bucket = ? AND key = ?", [object.bucket(), object.key()]).map(drop)
    }

    pub fn remove_old(&self, tx: &Tx, object: &ObjectRef) -> Result<()> {
        let sql = "DELETE FROM history WHERE bucket = ? AND key = ? AND id = ?";
        tx.run(sql, params![object.bucket(), object.key(), self.id]).map(drop)
    }

    /// Lets go of the bytes, once the row is gone.
    pub fn release(&self, tx: &Tx) -> Result<()> {
        self.content.map_or(Ok(()), |content| content.release(tx, self.info.size))
    }

    /// Removes this from `history` for good.
    pub fn destroy_old(&self, tx: &Tx, object: &ObjectRef) -> Result<()> {
        self.remove_old(tx, object)?;
        self.release(tx)
    }
}
