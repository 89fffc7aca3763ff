//! Copies, made by the service itself wherever it can make them safely.

use aws_sdk_s3::types::{MetadataDirective, TaggingDirective};
use futures_util::{StreamExt, TryStreamExt, stream};
use holdall_store::{Copied, CopyOptions, Error, MAX_PARTS, ObjectInfo, ReadOptions, Result, WriteOptions};

use crate::condition::{Attempts, Guard, Operation};
use crate::description::{self, bare, described, escape, quoted};
use crate::service::{Place, request};
use crate::write::{MAX_REQUEST_BYTES, check_supported, written};

const COPIED_PART_SIZE: u64 = 256 << 20;

impl Place {
    pub async fn copy_from(&self, source: &Self, options: CopyOptions) -> Result<Copied> {
        let version = options.source_version.as_deref();
        let found = source.head(version).await?;
        options.source_condition.check(&source.object, Some(&found))?;
        let write = options.write_options(&found);
        check_supported(&write)?;
        if let Some(limit) = write.max_size.filter(|limit| found.size > *limit) {
            return Err(Error::too_large(limit));
        }
        let guard = self.guard(&write.condition).await?;
        let (etag, new_version) = if found.size <= MAX_REQUEST_BYTES
            && self.service.honours(Operation::Copy, &guard).await?
        {
            self.copy_whole(source, version, Some(&found), &write, &guard).await?
        } else if found.size > 0 && self.service.honours(Operation::Complete, &guard).await? {
            Box::pin(self.copy_in_parts(source, version, &found, &write, &guard)).await?
        } else {
            // The service can only keep to the condition if the bytes come from us.
            let read = source.get(&ReadOptions { version: options.source_version.clone(), range: None }).await?;
            let write = options.write_options(&read.info);
            options.source_condition.check(&source.object, Some(&read.info))?;
            return Ok(Copied { info: Box::pin(self.put(read.body, write)).await?, source_version: read.info.version });
        };
        Ok(Copied { info: written(&write, found.size, etag, new_version), source_version: found.version })
    }

    /// The copy is tied to the source as it was `found`. Returns the new ETag and version.
    pub async fn copy_whole(
        &self,
        source: &Self,
        version: Option<&str>,
        found: Option<&ObjectInfo>,
        write: &WriteOptions,
        guard: &Guard,
    ) -> Result<(String, Option<String>)> {
        // R2 has no tags, and refuses the directive.
        let has_tags =
            !write.attributes.tags.is_empty() || found.is_some_and(|found| !found.attributes.tags.is_empty());
        let attempts = Attempts::default();
        let request = described!(request!(self, copy_object), write.type_of_new_object(), &write.attributes)
            .copy_source(source.as_copy_source(version))
            .set_copy_source_if_match(found.map(|found| quoted(&found.etag)))
            .metadata_directive(MetadataDirective::Replace)
            .set_tagging_directive(has_tags.then_some(TaggingDirective::Replace))
            .set_if_match(guard.if_match())
            .set_if_none_match(guard.if_none_match());
        let answer =
            request.customize().interceptor(attempts.clone()).config_override(self.service.patient()).send().await;
        let answer = answer.map_err(|error| attempts.explain(self, guard, self.failure(&error)))?;
        let etag =
            answer.copy_object_result().and_then(|result| result.e_tag()).ok_or_else(|| self.incomplete("ETag"))?;
        Ok((bare(etag), description::version(answer.version_id())))
    }

    async fn copy_in_parts(
        &self,
        source: &Self,
        version: Option<&str>,
        found: &ObjectInfo,
        write: &WriteOptions,
        guard: &Guard,
    ) -> Result<(String, Option<String>)> {
        let upload = self.start_upload(write.type_of_new_object(), &write.attributes).await?;
        let part_size = COPIED_PART_SIZE.max(found.size.div_ceil(MAX_PARTS.into()));
        let copy = async |number: u64| {
            let request = request!(self, upload_part_copy)
                .upload_id(&upload.id)
                .part_number(number as i32)
                .copy_source(source.as_copy_source(version))
                .copy_source_if_match(quoted(&found.etag))
                .copy_source_range(format!(
                    "bytes={}-{}",
                    (number - 1) * part_size,
                    found.size.min(number * part_size) - 1
                ));
            let answer = request
                .customize()
                .config_override(self.service.patient())
                .send()
                .await
                .map_err(|error| self.failure(&error))?;
            let etag =
                answer.copy_part_result().and_then(|result| result.e_tag()).ok_or_else(|| self.incomplete("ETag"))?;
            Ok::<_, Error>((number as u32, bare(etag)))
        };
        let copies: Vec<_> = (1..=found.size.div_ceil(part_size)).map(copy).collect();
        let parts = stream::iter(copies).buffered(8).try_collect().await?;
        upload.finish(parts, guard).await
    }

    fn as_copy_source(&self, version: Option<&str>) -> String {
        let version = version.map(|version| format!("?versionId={}", escape(version))).unwrap_or_default();
        format!("{}/{}{version}", self.service.config.bucket, escape(&self.key))
    }
}
