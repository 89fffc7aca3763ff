//! Reading, writing, copying and deleting objects.

use std::sync::Arc;
use std::time::Duration;

use super::audit::Write;
use super::permission::{audit_denial, refusal};
use super::{Mount, Store};
use crate::access::Right;
use crate::units::format_duration;
use crate::{
    Attributes, Body, Caller, Change, ChecksumScope, Code, Condition, Copied, CopyOptions, DeleteOptions, DeleteTarget,
    Deleted, Error, Object, ObjectInfo, ObjectRef, Pairs, ReadOptions, Result, WriteOptions, content_type,
};

/// S3's own ceiling, for buckets that set none.
const MAX_OBJECT_SIZE: u64 = 5 << 40;

/// User metadata and standard headers together, names included. Four times S3's limit.
const MAX_METADATA_BYTES: usize = 8192;

const MAX_TAGS: usize = 10;

impl Mount {
    /// The tighter of the caller's limit and the bucket's.
    pub(super) fn size_limit(&self, asked: Option<u64>) -> u64 {
        asked.into_iter().chain(self.rules.max_file_size).fold(MAX_OBJECT_SIZE, u64::min)
    }

    /// How long a new object lives. A caller may shorten the bucket's time, but is told rather than cut short.
    pub(super) fn ttl(&self, asked: Option<Duration>) -> Result<Option<Duration>> {
        match (asked, self.rules.ttl) {
            (Some(asked), Some(most)) if asked > most => {
                let (bucket, most) = (&self.rules.name, format_duration(most));
                Err(Error::invalid(format!("objects in {bucket:?} live for at most {most}"))
                    .with_hint(format!("Give a ttl of up to {most}, or none.")))
            }
            (asked, most) => asked.or(most).map(check_ttl).transpose(),
        }
    }

    async fn put(&self, object: &ObjectRef, body: Body, mut options: WriteOptions) -> Result<ObjectInfo> {
        check_description(options.content_type.as_deref(), &options.attributes)?;
        let limit = self.size_limit(options.max_size);
        (options.max_size, options.ttl) = (Some(limit), self.ttl(options.ttl)?);
        let mut body = body.limited(limit)?;
        if options.content_type.is_none() && options.detected_type.is_none() {
            options.detected_type =
                Some(content_type::detect(object.key(), body.peek(content_type::SNIFF_BYTES).await?));
        }
        self.backend.put(object, body, options).await
    }
}

impl Store {
    pub async fn head(&self, caller: &Caller, object: &ObjectRef, version: Option<&str>) -> Result<ObjectInfo> {
        if let Some((store, viewer)) = self.content(caller, object.bucket(), version)? {
            return Box::pin(store.head(&viewer, object.key())).await;
        }
        self.readable(caller, object, version.is_some()).await?.backend.head(object, version).await
    }

    pub async fn get(&self, caller: &Caller, object: &ObjectRef, options: ReadOptions) -> Result<Object> {
        if let Some((store, viewer)) = self.content(caller, object.bucket(), options.version.as_deref())? {
            return Box::pin(store.get(&viewer, object.key(), options.range)).await;
        }
        self.readable(caller, object, options.version.is_some()).await?.backend.get(object, &options).await
    }

    /// Stores `body`, detecting its type if none is given, and returns once it is durable.
    pub async fn put(
        &self,
        caller: &Caller,
        object: &ObjectRef,
        body: Body,
        options: WriteOptions,
    ) -> Result<ObjectInfo> {
        let mount = self.writable_knowing(caller, object, &options.condition, options.append).await?;
        Write::begin(caller, if options.append { "append" } else { "put" }, object)
            .end_with(mount.put(object, body, options).await, |info| (Some(info.size), None))
    }

    /// Within one back end a copy moves no bytes. Copying an old version onto its own name restores it.
    pub async fn copy(
        &self,
        caller: &Caller,
        from: &ObjectRef,
        to: &ObjectRef,
        options: CopyOptions,
    ) -> Result<Copied> {
        Write::begin(caller, "copy", to)
            .taken_from(from)
            .end_with(self.make_copy(caller, from, to, options).await, |copied| (Some(copied.info.size), None))
    }

    async fn make_copy(
        &self,
        caller: &Caller,
        from: &ObjectRef,
        to: &ObjectRef,
        mut options: CopyOptions,
    ) -> Result<Copied> {
        let target = self.writable_knowing(caller, to, &options.condition, false).await?;
        (options.max_size, options.ttl) = (Some(target.size_limit(options.max_size)), target.ttl(options.ttl)?);
        if self.mount(from.bucket()).is_ok_and(|source| Arc::ptr_eq(&source.backend, &target.backend)) {
            self.readable(caller, from, options.source_version.is_some()).await?;
            let [headers, metadata, tags] =
                [&options.headers, &options.metadata, &options.tags].map(|pairs| pairs.clone().unwrap_or_default());
            check_description(
                options.content_type.as_deref(),
                &Attributes { headers, metadata, tags, checksum: None },
            )?;
            return target.backend.copy(from, to, options).await;
        }
        let read = ReadOptions { version: options.source_version.clone(), range: None };
        let Object { info, body, .. } = self.get(caller, from, read).await?;
        options.source_condition.check(from, Some(&info))?;
        let mut write = options.write_options(&info);
        // A checksum of parts says nothing of a copy that has none.
        write.attributes.checksum.take_if(|checksum| checksum.scope() == ChecksumScope::Composite);
        Ok(Copied { info: target.put(to, body, write).await?, source_version: info.version })
    }

    pub async fn delete(&self, caller: &Caller, object: &ObjectRef, options: DeleteOptions) -> Result<Deleted> {
        let action = match options.target {
            DeleteTarget::Current => "delete",
            DeleteTarget::Version(_) => "delete_version",
            DeleteTarget::Everything => "purge",
        };
        Write::begin(caller, action, object).end(self.remove(caller, object, options).await)
    }

    async fn remove(&self, caller: &Caller, object: &ObjectRef, options: DeleteOptions) -> Result<Deleted> {
        let version = if let DeleteTarget::Version(version) = &options.target { Some(&**version) } else { None };
        if let Some((store, viewer)) = self.content(caller, object.bucket(), version)? {
            if options.condition != Condition::default() {
                options.condition.check(object, Some(&store.head(&viewer, object.key()).await?))?;
            }
            let deleted = store.delete(&viewer, object.key()).await;
            let existed = deleted.inspect_err(|error| audit_denial(error, caller, object))?;
            return Ok(Deleted { existed, ..Deleted::default() });
        }
        self.writable_knowing(caller, object, &options.condition, false).await?.backend.delete(object, options).await
    }

    pub async fn set_tags(
        &self,
        caller: &Caller,
        object: &ObjectRef,
        version: Option<&str>,
        tags: Pairs,
    ) -> Result<Option<String>> {
        let mount = self.writable(caller, object)?;
        check_tags(&tags, MAX_TAGS)?;
        Write::begin(caller, "tag", object).end(mount.backend.set_tags(object, version, tags).await)
    }

    /// Up to `limit` entries of the store's own change log, after the one numbered `after`. The log holds seven days.
    pub async fn changes(&self, caller: &Caller, after: u64, limit: usize) -> Result<Vec<Change>> {
        if !caller.is_admin() {
            return Err(refusal(caller, Right::Read, "the change log"));
        }
        self.0.home.backend.changes(after, limit).await
    }
}

pub(crate) fn check_ttl(ttl: Duration) -> Result<Duration> {
    if ttl.as_millis() == 0 {
        return Err(
            Error::invalid("a ttl of 0 would expire the object at once").with_hint("Give a longer ttl, or none.")
        );
    }
    Ok(ttl)
}

pub(crate) fn check_description(content_type: Option<&str>, attributes: &Attributes) -> Result<()> {
    content_type.map_or(Ok(()), content_type::check)?;
    let bytes: usize =
        attributes.headers.iter().chain(&attributes.metadata).map(|(name, value)| name.len() + value.len()).sum();
    if bytes > MAX_METADATA_BYTES {
        let message = format!("the metadata is {bytes} bytes long, and the limit is {MAX_METADATA_BYTES}");
        return Err(Error::new(Code::MetadataTooLarge, message));
    }
    check_tags(&attributes.tags, MAX_TAGS)
}

pub(super) fn check_tags(tags: &Pairs, most: usize) -> Result<()> {
    let fits =
        |(name, value): (&String, &String)| (1..=128).contains(&name.chars().count()) && value.chars().count() <= 256;
    if tags.len() > most || !tags.iter().all(fits) {
        let message = format!("there may be {most} tags, with names of 1 to 128 characters and values of up to 256");
        return Err(Error::new(Code::InvalidTag, message));
    }
    Ok(())
}
