//! Putting a body: in one request if it is small, and otherwise in parts, several at a time.

use std::net::IpAddr;
use std::sync::Arc;

use aws_sdk_s3::primitives::ByteStream;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use holdall_store::budget::Budget;
use holdall_store::{Attributes, Body, Clock, Error, MAX_PARTS, ObjectInfo, Result, WriteOptions};
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::condition::{Attempts, Guard, Operation, RetryConflicts};
use crate::description::{self, bare, described};
use crate::error::cannot;
use crate::service::{Place, request};

/// A body up to this size is held whole, so that its request can be retried.
pub const PART_SIZE: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 4;

pub static HELD_PARTS: Budget = Budget::of_mib(1024, "uploads to remote buckets");

/// Hashing less than this costs too little to matter.
const HASHED_BYTES: usize = 1 << 20;

/// S3's limit for one request.
pub const MAX_REQUEST_BYTES: u64 = 5 << 30;

/// The body of one request.
pub struct Payload {
    pub stream: ByteStream,
    pub length: u64,
    /// What went wrong on our side of a body that is streamed. The SDK would report only a broken request.
    failure: Arc<Mutex<Option<Error>>>,
}

impl From<Bytes> for Payload {
    fn from(bytes: Bytes) -> Self {
        Self { length: bytes.len() as u64, stream: bytes.into(), failure: Arc::default() }
    }
}

impl Payload {
    /// Passes `body` on as it comes, which cannot be retried. Each chunk waits for the next, so that the service never
    /// has the whole of a body that then fails its checks.
    pub fn streamed(body: Body, length: u64) -> Self {
        let failure = Arc::new(Mutex::new(None));
        let chunks = stream::try_unfold((body, None), |(mut body, mut held): (Body, Option<Bytes>)| async {
            while let Some(chunk) = body.next().await.transpose()? {
                if !chunk.is_empty()
                    && let Some(before) = held.replace(chunk)
                {
                    return Ok(Some((before, (body, held))));
                }
            }
            Ok(held.map(|last| (last, (body, None))))
        });
        let noted = failure.clone();
        let frames = Body::from_stream(chunks, None)
            .map(move |chunk| chunk.map(Frame::data).inspect_err(|error| *noted.lock() = Some(error.clone())));
        Self { stream: ByteStream::from_body_1_x(StreamBody::new(frames)), length, failure }
    }

    /// Sends it by `send`, and prefers our own account of a failure.
    pub async fn send<T, F: Future<Output = Result<T>>>(self, send: impl FnOnce(ByteStream, u64) -> F) -> Result<T> {
        send(self.stream, self.length).await.map_err(|error| self.failure.lock().take().unwrap_or(error))
    }
}

/// Cuts a body into parts.
pub struct Parts {
    body: Body,
    unused: Bytes,
}

impl Parts {
    pub fn new(body: Body) -> Self {
        Self { body, unused: Bytes::new() }
    }

    /// The next `size` bytes, or all that are left.
    pub async fn next(&mut self, size: usize, mut buffer: BytesMut) -> Result<Bytes> {
        buffer.clear();
        buffer
            .reserve(self.body.length().map_or(0, |left| (left + self.unused.len() as u64).min(size as u64) as usize));
        while buffer.len() < size && self.has_more().await? {
            buffer.extend_from_slice(&self.unused.split_to(self.unused.len().min(size - buffer.len())));
        }
        Ok(buffer.freeze())
    }

    /// Once this is false, the body has passed all its checks.
    pub async fn has_more(&mut self) -> Result<bool> {
        while self.unused.is_empty() {
            let Some(chunk) = self.body.next().await.transpose()? else { return Ok(false) };
            self.unused = chunk;
        }
        Ok(true)
    }
}

impl Place {
    pub async fn put(&self, body: Body, options: WriteOptions) -> Result<ObjectInfo> {
        check_supported(&options)?;
        let guard = self.guard(&options.condition).await?;
        let body = body.limited(options.max_size.unwrap_or(u64::MAX))?;
        let (size, (etag, version)) = match body.length() {
            // A service may honour a condition on one request and ignore it on completing an upload.
            Some(length)
                if length > PART_SIZE as u64
                    && length <= MAX_REQUEST_BYTES
                    && !self.service.honours(Operation::Complete, &guard).await? =>
            {
                self.require(Operation::Put, &guard).await?;
                (length, self.put_whole(Payload::streamed(body, length), &options, &guard).await?)
            }
            length => {
                let part_size = PART_SIZE.max(length.unwrap_or(0).div_ceil(MAX_PARTS.into()) as usize);
                let mut parts = Parts::new(body);
                let _share = HELD_PARTS.claim(length.unwrap_or(u64::MAX).min(part_size as u64)).await?;
                let first = parts.next(part_size, BytesMut::new()).await?;
                if parts.has_more().await? {
                    Box::pin(self.put_in_parts(first, parts, length.is_none(), &options, &guard)).await?
                } else {
                    self.require(Operation::Put, &guard).await?;
                    (first.len() as u64, self.put_whole(first.into(), &options, &guard).await?)
                }
            }
        };
        Ok(written(&options, size, etag, version))
    }

    /// Returns the ETag and the version.
    pub async fn put_whole(
        &self,
        payload: Payload,
        options: &WriteOptions,
        guard: &Guard,
    ) -> Result<(String, Option<String>)> {
        let attempts = Attempts::default();
        let request = described!(request!(self, put_object), options.type_of_new_object(), &options.attributes)
            .set_content_md5(self.content_md5(&payload, options.integrity.md5).await?)
            .set_if_match(guard.if_match())
            .set_if_none_match(guard.if_none_match());
        let send = async |body: ByteStream, length: u64| {
            let is_hashed = self.must_hash(&body).await?;
            let request = request.body(body).content_length(length as i64).customize().interceptor(attempts.clone());
            let request = if is_hashed { request } else { request.disable_payload_signing() };
            request
                .config_override(self.service.sending(length).retry_classifier(RetryConflicts))
                .send()
                .await
                .map_err(|error| attempts.explain(self, guard, self.failure(&error)))
        };
        let answer = Box::pin(payload.send(send)).await?;
        Ok((
            answer.e_tag().map(bare).ok_or_else(|| self.incomplete("ETag"))?,
            description::version(answer.version_id()),
        ))
    }

    /// The client's, or our own. AWS refuses a body without one where Object Lock applies. Other services are spared
    /// the hashing of large bodies.
    pub async fn content_md5(&self, payload: &Payload, given: Option<[u8; 16]>) -> Result<Option<String>> {
        let md5 = match (given, payload.stream.bytes()) {
            (None, Some(bytes)) if !self.service.is_directory_bucket() => {
                (bytes.len() < HASHED_BYTES || self.service.is_aws().await?).then(|| fast_md5::digest(bytes))
            }
            _ => given,
        };
        Ok(md5.map(|md5| STANDARD.encode(md5)))
    }

    /// Whether the signature must cover `body`. Hashing a large one slows both ends, and adds nothing where TLS or
    /// loopback keeps it from change. A stream cannot be hashed before it is sent.
    pub async fn must_hash(&self, body: &ByteStream) -> Result<bool> {
        let Some(bytes) = body.bytes() else { return Ok(false) };
        let is_sheltered = async || {
            let url = self.address().await?;
            let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
            let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
            Ok::<_, Error>(is_loopback || url.scheme_str() == Some("https"))
        };
        Ok(bytes.len() < HASHED_BYTES || !*self.service.is_sheltered.get_or_try_init(is_sheltered).await?)
    }

    /// `first` sets the size of the parts, which `grow` if the length is not known, to stay within their number.
    async fn put_in_parts(
        &self,
        first: Bytes,
        mut parts: Parts,
        grow: bool,
        options: &WriteOptions,
        guard: &Guard,
    ) -> Result<(u64, (String, Option<String>))> {
        self.require(Operation::Complete, guard).await?;
        let upload = self.start_upload(options.type_of_new_object(), &options.attributes).await?;
        let (part_size, mut part) = (first.len(), first);
        let (mut sending, mut sent, mut size) = (JoinSet::new(), Vec::new(), 0);
        let spare = HELD_PARTS.claim_spare(((PARTS_AT_ONCE - 1) * part_size) as u64);
        let at_once = if spare.is_some() { PARTS_AT_ONCE } else { 1 };
        let mut md5 = options.integrity.md5.map(|_| fast_md5::Md5::new());
        for number in 1.. {
            size += part.len() as u64;
            md5.iter_mut().for_each(|md5| md5.update(&part));
            let (place, id) = (self.clone(), upload.id.clone());
            sending.spawn(async move {
                Ok::<_, Error>(((number, place.send_part(&id, number, part.clone().into(), None).await?), part))
            });
            let mut buffer = BytesMut::new();
            if sending.len() >= at_once
                && let Some(finished) = sending.join_next().await
            {
                let (etag, used) = finished??;
                sent.push(etag);
                // Fresh memory is slow, so a finished part's is filled again.
                buffer = used.try_into_mut().unwrap_or_default();
            }
            part = parts.next(if grow { part_size << (number / 1000) } else { part_size }, buffer).await?;
            if part.is_empty() {
                break;
            }
        }
        while let Some(finished) = sending.join_next().await {
            sent.push(finished??.0);
        }
        md5.map_or(Ok(()), |md5| options.integrity.check_md5(md5.finalize()))?;
        sent.sort();
        Ok((size, upload.finish(sent, guard).await?))
    }
}

pub fn check_supported(options: &WriteOptions) -> Result<()> {
    if options.append {
        return Err(cannot("append to an object", "Write the whole object, or keep it in a local bucket."));
    }
    if options.ttl.is_some() {
        return Err(cannot("give an object a ttl", "Leave the ttl out, or use a local bucket or a content store."));
    }
    Ok(())
}

/// The service keeps no checksum of ours, but the client that sent one is told that it was right.
pub fn written(options: &WriteOptions, size: u64, etag: String, version: Option<String>) -> ObjectInfo {
    let attributes = Attributes { checksum: options.integrity.verified_checksum(), ..options.attributes.clone() };
    let content_type = options.type_of_new_object().into();
    ObjectInfo { size, etag, modified: Clock::default().now(), expires: None, version, content_type, attributes }
}
