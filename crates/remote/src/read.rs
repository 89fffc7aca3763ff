//! Reading: descriptions, bodies that resume when they are cut, tags and parts.

use std::ops::Range;

use aws_sdk_s3::config::Builder;
use aws_sdk_s3::operation::get_object::GetObjectOutput;
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::{Tag, Tagging};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use holdall_store::{Body, ByteRange, Code, Error, MAX_PARTS, Object, ObjectInfo, Pairs, Part, ReadOptions, Result};

use crate::description::{self, bare, info_of, quoted};
use crate::error::unavailable;
use crate::service::{Place, request, retries};
use crate::shortcut::Outcome;

/// How often in a row a body may break off without any more of it having come.
const RESUMES: u32 = 3;

impl Place {
    pub async fn head(&self, version: Option<&str>) -> Result<ObjectInfo> {
        let answer = request!(self, head_object).set_version_id(version.map(String::from)).send().await;
        let answer = answer.map_err(|error| self.absent_version(self.failure(&error), version))?;
        let size = description::size(answer.content_length()).ok_or_else(|| self.incomplete("length"))?;
        self.with_tags(info_of!(answer, size), answer.tag_count(), version).await
    }

    /// `None` if there is no such object.
    pub async fn current(&self) -> Result<Option<ObjectInfo>> {
        match self.head(None).await {
            Err(error) if error.code == Code::NoSuchKey => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn get(&self, options: &ReadOptions) -> Result<Object> {
        let (answer, range, size) = self.fetch(options, None).await?;
        let info = self.with_tags(info_of!(answer, size), answer.tag_count(), options.version.as_deref()).await?;
        let download = Download {
            place: self.clone(),
            version: options.version.clone(),
            etag: info.etag.clone(),
            left: range.clone(),
            body: answer.body,
        };
        let chunks = stream::try_unfold(download, |mut download| async {
            Ok(download.next().await?.map(|bytes| (bytes, download)))
        });
        Ok(Object { info, body: Body::from_stream(chunks, Some(range.end - range.start)), range })
    }

    /// The answer, the bytes that it holds, and the object's size.
    async fn fetch(&self, options: &ReadOptions, etag: Option<&str>) -> Result<(GetObjectOutput, Range<u64>, u64)> {
        let header = match options.range {
            None => None,
            Some(ByteRange::Span { start, end }) if start < end && start < i64::MAX as u64 => {
                Some(if end > i64::MAX as u64 {
                    format!("bytes={start}-")
                } else {
                    format!("bytes={start}-{}", end - 1)
                })
            }
            Some(ByteRange::Suffix(length @ 1..)) => Some(format!("bytes=-{}", length.min(i64::MAX as u64))),
            Some(_) => return Err(Error::new(Code::InvalidRange, "the range is empty")),
        };
        let outcome = match options.version.as_deref().or(etag) {
            None => self.service.shortcut.get(self, header.as_deref()).await,
            Some(_) => Outcome::Declined,
        };
        let answer = match outcome {
            Outcome::Answered(answer) => (*answer)?,
            Outcome::Declined => Box::pin(self.ask(options, header, etag, 0)).await?,
            Outcome::Unanswered => Box::pin(self.ask(options, header, etag, 1)).await?,
        };
        let (start, size) = match answer.content_range() {
            Some(range) => parse_content_range(range).ok_or_else(|| self.incomplete("valid Content-Range"))?,
            None => (0, description::size(answer.content_length()).ok_or_else(|| self.incomplete("length"))?),
        };
        let range = options.range.map_or(Ok(0..size), |range| range.within(size))?;
        // A service or a cache that ignores the range must not have its bytes taken for those that were asked for.
        if start != range.start
            || description::size(answer.content_length()).is_some_and(|length| length != range.end - range.start)
        {
            return Err(unavailable(&self.object, "the remote sent other bytes than the range that was asked for"));
        }
        Ok((answer, range, size))
    }

    async fn ask(
        &self,
        options: &ReadOptions,
        range: Option<String>,
        etag: Option<&str>,
        attempts_spent: u32,
    ) -> Result<GetObjectOutput> {
        let request = request!(self, get_object).set_version_id(options.version.clone()).set_range(range);
        let request = request.set_if_match(etag.map(quoted)).customize();
        let request = request.interceptor(self.service.shortcut.learner(self));
        let answer = request.config_override(Builder::new().retry_config(retries(attempts_spent))).send().await;
        answer.map_err(|error| self.absent_version(self.failure(&error), options.version.as_deref()))
    }

    fn absent_version(&self, error: Error, version: Option<&str>) -> Error {
        match version {
            // Services refuse an id of a form that they do not give out, where we would say that there is none.
            Some(version)
                if matches!(error.code, Code::NoSuchKey | Code::InvalidArgument) || error.message.contains(" 400 ") =>
            {
                Error::new(Code::NoSuchVersion, format!("{} has no version {version:.80?}", self.object))
            }
            _ => error,
        }
    }

    /// Naming a version takes a right of its own, so only the one that the caller asked for is named.
    async fn with_tags(&self, mut info: ObjectInfo, count: Option<i32>, asked: Option<&str>) -> Result<ObjectInfo> {
        if count.is_some_and(|count| count > 0) {
            let answer =
                Box::pin(request!(self, get_object_tagging).set_version_id(asked.map(String::from)).send()).await;
            let tags = answer.map_err(|error| self.failure(&error))?.tag_set;
            info.attributes.tags = tags.into_iter().map(|tag| (tag.key, tag.value)).collect();
        }
        Ok(info)
    }

    pub async fn set_tags(&self, version: Option<&str>, tags: Pairs) -> Result<Option<String>> {
        let version = version.map(String::from);
        let tags = tags
            .into_iter()
            .map(|(key, value)| Tag::builder().key(key).value(value).build())
            .collect::<Result<Vec<_>, _>>();
        let tagging =
            tags.and_then(|tags| Tagging::builder().set_tag_set(Some(tags)).build()).map_err(Error::internal)?;
        let answer = request!(self, put_object_tagging).set_version_id(version).tagging(tagging).send().await;
        Ok(description::version(answer.map_err(|error| self.failure(&error))?.version_id()))
    }

    /// S3 tells a part's size only when asked about that part.
    pub async fn parts(&self, version: Option<&str>) -> Result<(ObjectInfo, Vec<Part>)> {
        let info = self.head(version).await?;
        if let Some((_, parts)) = self.service.last_parts.lock().as_ref().filter(|(etag, _)| *etag == info.etag) {
            return Ok((info, parts.clone()));
        }
        let count = info
            .etag
            .split_once('-')
            .and_then(|(_, count)| count.parse().ok())
            .filter(|count| *count <= MAX_PARTS)
            .unwrap_or(0);
        let part = async |number: u32| {
            let request =
                request!(self, head_object).set_version_id(version.map(String::from)).if_match(quoted(&info.etag));
            let answer = request.part_number(number as i32).send().await.map_err(|error| self.failure(&error))?;
            let size = description::size(answer.content_length()).unwrap_or(0);
            Ok::<_, Error>(Part { number, size, etag: String::new(), modified: info.modified, checksum: None })
        };
        let mut parts: Vec<Part> = stream::iter((1..=count).map(part).collect::<Vec<_>>())
            .buffered(16)
            .try_collect()
            .await
            .or_else(|error: Error| {
                // MinIO goes by the numbers that the parts were uploaded with, which may have gaps.
                if matches!(error.code, Code::InvalidRange | Code::InvalidPart) { Ok(Vec::new()) } else { Err(error) }
            })?;
        // A service that ignores the part number gives the whole size each time.
        if parts.iter().map(|part| part.size).sum::<u64>() != info.size {
            parts.clear();
        }
        *self.service.last_parts.lock() = Some((info.etag.clone(), parts.clone()));
        Ok((info, parts))
    }
}

/// The start and the object's size.
fn parse_content_range(text: &str) -> Option<(u64, u64)> {
    let (span, size) = text.strip_prefix("bytes ")?.split_once('/')?;
    Some((span.split('-').next()?.parse().unwrap_or(0), size.parse().ok()?))
}

struct Download {
    place: Place,
    version: Option<String>,
    etag: String,
    left: Range<u64>,
    body: ByteStream,
}

impl Download {
    /// A body that is cut or stalls goes on from where it was, if the object is still the same.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut resumes = 0;
        loop {
            let why = match tokio::time::timeout(self.place.service.config.timeout(), self.body.next()).await {
                Ok(Some(Ok(bytes))) => {
                    self.left.start += bytes.len() as u64;
                    return Ok(Some(bytes));
                }
                _ if self.left.is_empty() => return Ok(None),
                Ok(_) => "was cut short",
                Err(_) => "stalled",
            };
            let broken = |and: &str| {
                unavailable(&self.place.object, format_args!("the download from the remote {why}, and {and}"))
            };
            if resumes == RESUMES {
                return Err(broken("kept doing so"));
            }
            resumes += 1;
            let rest = ReadOptions {
                version: self.version.clone(),
                range: Some(ByteRange::Span { start: self.left.start, end: self.left.end }),
            };
            self.body = match Box::pin(self.place.fetch(&rest, Some(&self.etag))).await {
                Ok((answer, ..)) if answer.e_tag().map(bare).as_ref() == Some(&self.etag) => answer.body,
                Err(error) if error.code.status() >= 500 => return Err(error),
                _ => return Err(broken("the object has changed since")),
            };
        }
    }
}
