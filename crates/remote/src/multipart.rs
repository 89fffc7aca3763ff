//! Multipart uploads: a client's, passed on part by part, and those that we make of a large body.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use holdall_store::budget::holding;
use holdall_store::{
    Attributes, Body, Clock, CompleteOptions, Error, MAX_PAGE, MAX_PARTS, ObjectInfo, Part, PartOptions, Result,
    Upload, UploadOptions, WriteOptions, content_type,
};

use crate::condition::{Attempts, Guard, Operation};
use crate::description::{self, bare, described, quoted};
use crate::service::{Place, persistent_retries, request};
use crate::write::{HELD_PARTS, PART_SIZE, Payload, check_supported, written};

/// The largest part of unknown length, which has to be held whole.
const MAX_UNSIZED_PART: u64 = 64 << 20;

/// An upload of our own. Unless it is finished, dropping it aborts it, so that the service keeps no parts.
pub struct OwnUpload {
    place: Option<Place>,
    pub id: String,
}

impl OwnUpload {
    /// Returns the ETag and the version.
    pub async fn finish(mut self, parts: Vec<(u32, String)>, guard: &Guard) -> Result<(String, Option<String>)> {
        let place = self.place.as_ref().ok_or_else(|| Error::internal("the upload has ended"))?;
        let joined = place.join_parts(&self.id, parts, guard).await;
        if joined.is_err() {
            let _ = place.abort_upload(&self.id).await;
        }
        self.place = None;
        joined
    }
}

impl Drop for OwnUpload {
    fn drop(&mut self) {
        if let (Some(place), Ok(runtime)) = (self.place.take(), tokio::runtime::Handle::try_current()) {
            let id = std::mem::take(&mut self.id);
            runtime.spawn(async move { place.abort_upload(&id).await });
        }
    }
}

impl Place {
    pub async fn start_upload(&self, content_type: &str, attributes: &Attributes) -> Result<OwnUpload> {
        Ok(OwnUpload { id: self.new_upload_id(content_type, attributes).await?, place: Some(self.clone()) })
    }

    async fn new_upload_id(&self, content_type: &str, attributes: &Attributes) -> Result<String> {
        let answer = described!(request!(self, create_multipart_upload), content_type, attributes).send().await;
        answer.map_err(|error| self.failure(&error))?.upload_id.ok_or_else(|| self.incomplete("upload id"))
    }

    /// The type is fixed before any bytes are seen, so only the key can suggest one.
    pub async fn create_upload(&self, options: UploadOptions) -> Result<Upload> {
        let content_type = options.content_type.as_deref().unwrap_or_else(|| content_type::by_name(self.object.key()));
        let id = self.new_upload_id(content_type, &options.attributes).await?;
        Ok(Upload { key: self.object.key().into(), id, created: Clock::default().now(), options })
    }

    /// The service does not say how an upload was started, only that it exists.
    pub async fn upload(&self, id: &str) -> Result<Upload> {
        self.list_parts(id, 0, 1).await?;
        Ok(Upload {
            key: self.object.key().into(),
            id: id.into(),
            created: Clock::default().now(),
            options: UploadOptions::default(),
        })
    }

    pub async fn put_part(&self, id: &str, number: u32, body: Body, options: PartOptions) -> Result<Part> {
        let payload = match body.length() {
            Some(length) if length > 2 * PART_SIZE as u64 => Payload::streamed(body, length),
            length => {
                let share = HELD_PARTS.claim(length.unwrap_or(MAX_UNSIZED_PART)).await?;
                holding(body.limited(MAX_UNSIZED_PART)?.bytes().await?, share).into()
            }
        };
        let size = payload.length;
        let etag = self.send_part(id, number, payload, options.integrity.md5).await?;
        Ok(Part {
            number,
            size,
            etag,
            modified: Clock::default().now(),
            checksum: options.integrity.verified_checksum(),
        })
    }

    /// Returns the part's ETag.
    pub async fn send_part(&self, id: &str, number: u32, payload: Payload, md5: Option<[u8; 16]>) -> Result<String> {
        let request = request!(self, upload_part)
            .upload_id(id)
            .part_number(number as i32)
            .set_content_md5(self.content_md5(&payload, md5).await?);
        let send = async |body: ByteStream, length: u64| {
            let is_hashed = self.must_hash(&body).await?;
            let request = request
                .body(body)
                .content_length(length as i64)
                .customize()
                .config_override(self.service.sending(length).retry_config(persistent_retries()));
            let request = if is_hashed { request } else { request.disable_payload_signing() };
            request.send().await.map_err(|error| self.failure(&error))
        };
        Box::pin(payload.send(send)).await?.e_tag().map(bare).ok_or_else(|| self.incomplete("ETag"))
    }

    pub async fn list_parts(&self, id: &str, after: u32, limit: usize) -> Result<Vec<Part>> {
        let newest: BTreeMap<u32, Part> =
            self.stored_parts(id, after, limit).await?.into_iter().map(|part| (part.number, part)).collect();
        Ok(newest.into_values().take(limit).collect())
    }

    /// At least `limit` parts after `after`, oldest first. SeaweedFS also lists those that have been replaced.
    async fn stored_parts(&self, id: &str, after: u32, limit: usize) -> Result<Vec<Part>> {
        let (mut parts, mut marker) = (Vec::new(), after);
        loop {
            let request = request!(self, list_parts).upload_id(id).part_number_marker(marker.to_string());
            let answer = request
                .max_parts(limit.clamp(1, MAX_PAGE) as i32)
                .send()
                .await
                .map_err(|error| self.failure(&error))?;
            answer.is_truncated().ok_or_else(|| self.incomplete("end"))?;
            parts.extend(answer.parts().iter().map(|part| Part {
                number: part.part_number().unwrap_or(0).unsigned_abs(),
                size: description::size(part.size()).unwrap_or(0),
                etag: bare(part.e_tag().unwrap_or_default()),
                modified: description::time(part.last_modified()),
                checksum: None,
            }));
            parts.retain(|part| part.number > after);
            let numbers: BTreeSet<u32> = parts.iter().map(|part| part.number).collect();
            match numbers
                .last()
                .filter(|last| answer.is_truncated() == Some(true) && **last > marker && numbers.len() < limit)
            {
                Some(last) => marker = *last,
                None => break,
            }
        }
        parts.sort_by_key(|part| part.modified);
        Ok(parts)
    }

    pub async fn complete_upload(&self, id: &str, options: CompleteOptions) -> Result<ObjectInfo> {
        check_supported(&WriteOptions { ttl: options.ttl, ..WriteOptions::default() })?;
        let guard = self.guard(&options.condition).await?;
        self.require(Operation::Complete, &guard).await?;
        let stored = self.stored_parts(id, 0, MAX_PARTS as usize).await?;
        let stored: HashMap<(u32, &str), &Part> =
            stored.iter().map(|part| ((part.number, &*part.etag), part)).collect();
        // The service would check most of this, but some join whatever they have.
        let mut parts = options.choose(|named| stored.get(&(named.number, &*named.etag)).copied().cloned())?;
        // Each part's checksum was checked as it passed, and the client was told so with its ETag.
        parts.iter_mut().zip(&options.parts).for_each(|(part, named)| part.checksum.clone_from(&named.checksum));
        let checksum = options.check_whole(&parts, None)?;
        let size = parts.iter().map(|part| part.size).sum();
        let (etag, version) =
            self.join_parts(id, parts.into_iter().map(|part| (part.number, part.etag)).collect(), &guard).await?;
        // The object is stored, even if these credentials may not read a version.
        let info = self.head(version.as_deref()).await;
        let mut info = info.unwrap_or_else(|_| written(&WriteOptions::default(), size, etag, version));
        info.attributes.checksum = checksum;
        Ok(info)
    }

    async fn join_parts(&self, id: &str, parts: Vec<(u32, String)>, guard: &Guard) -> Result<(String, Option<String>)> {
        let named = |(number, etag): (u32, String)| {
            CompletedPart::builder().part_number(number as i32).e_tag(quoted(&etag)).build()
        };
        let list = CompletedMultipartUpload::builder().set_parts(Some(parts.into_iter().map(named).collect())).build();
        let request = request!(self, complete_multipart_upload).upload_id(id).multipart_upload(list);
        let (request, attempts) =
            (request.set_if_match(guard.if_match()).set_if_none_match(guard.if_none_match()), Attempts::default());
        let answer =
            request.customize().interceptor(attempts.clone()).config_override(self.service.patient()).send().await;
        let answer = answer.map_err(|error| attempts.explain(self, guard, self.failure(&error)))?;
        Ok((
            answer.e_tag().map(bare).ok_or_else(|| self.incomplete("ETag"))?,
            description::version(answer.version_id()),
        ))
    }

    pub async fn abort_upload(&self, id: &str) -> Result<()> {
        request!(self, abort_multipart_upload)
            .upload_id(id)
            .send()
            .await
            .map(drop)
            .map_err(|error| self.failure(&error))
    }
}
