//! One version of an object, read by ranges. It stays that version whatever is written meanwhile.

use holdall_store::{Body, ByteRange, Caller, Code, Error, Object, ObjectInfo, ObjectRef, ReadOptions, Result};

use crate::Reader;

#[derive(Clone)]
pub struct Source {
    pub reader: Reader,
    pub object: ObjectRef,
    pub info: ObjectInfo,
    /// What to ask the store for. `None` while the version is the current one, since public readers may not name any.
    version: Option<String>,
}

impl Source {
    /// Opens the object, and returns the bytes from `start` up to `end` with it.
    pub async fn open(
        reader: &Reader,
        object: &ObjectRef,
        version: Option<String>,
        (start, end): (u64, u64),
    ) -> Result<(Self, Body)> {
        let Reader { store, caller, .. } = reader;
        let options = ReadOptions { version: version.clone(), range: Some(ByteRange::Span { start, end }) };
        let (info, body) = match store.get(caller, object, options).await {
            Ok(Object { info, body, .. }) => (info, body),
            Err(error) if error.code == Code::InvalidRange => {
                let info = store.head(caller, object, version.as_deref()).await?;
                if info.size > start {
                    return Err(changed(object));
                }
                (info, Body::default())
            }
            Err(error) => return Err(error),
        };
        Ok((Self { reader: reader.clone(), object: object.clone(), info, version }, body))
    }

    /// Names what is remembered about this content. An ETag alone proves nothing, since a remote one is arbitrary and
    /// MD5s can be made to collide, so nothing is shared between names or between callers.
    pub fn identity(&self) -> blake3::Hash {
        let ObjectInfo { size, etag, modified, version, .. } = &self.info;
        let caller = (self.reader.caller.is_admin(), self.reader.caller.key_id());
        blake3::hash(format!("{:?}", (caller, &self.object, size, etag, modified, version)).as_bytes())
    }

    /// Whether the store has nothing left of this version, for anyone.
    pub async fn is_deleted(&self) -> bool {
        match self.reader.store.head(&Caller::owner(), &self.object, self.info.version.as_deref()).await {
            Ok(found) => found.etag != self.info.etag,
            Err(error) => is_gone(&error) || error.code == Code::NoSuchBucket,
        }
    }

    /// More bytes of the same version.
    pub async fn range(&self, start: u64, end: u64) -> Result<Body> {
        for version in [&self.version, &self.info.version] {
            match Self::open(&self.reader, &self.object, version.clone(), (start, end)).await {
                Ok((again, body)) if again.info.etag == self.info.etag => return Ok(body),
                Err(error) if !is_gone(&error) => return Err(error),
                _ => {}
            }
        }
        Err(changed(&self.object))
    }
}

/// Whether the error may only mean that the version being read is no longer there for this caller.
pub fn is_gone(error: &Error) -> bool {
    matches!(error.code, Code::NoSuchKey | Code::NoSuchVersion | Code::AccessDenied)
}

fn changed(object: &ObjectRef) -> Error {
    Error::new(Code::ServiceUnavailable, format!("{object} changed while it was being read"))
        .with_hint("Read it again.")
}
