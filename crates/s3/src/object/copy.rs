//! CopyObject and UploadPartCopy.

use futures_util::TryStreamExt;
use holdall_http::download::{Conditions, parse_range, passes};
use holdall_http::upload::write_condition;
use holdall_http::{Query, Response, set_header};
use holdall_store::{
    Body, ByteRange, Checksum, Code, Condition, CopyOptions, Error, Integrity, ObjectInfo, ObjectRef, PartOptions,
    ReadOptions, Result, Timestamp, content_type,
};

use super::{description, multipart};
use crate::bucket::acl;
use crate::call::Call;
use crate::error::invalid_request;
use crate::payload::{algorithm_named, with_checksum};
use crate::target::Target;
use crate::xml::Document;

/// The object to copy, which meets the request's conditions.
struct Source {
    object: ObjectRef,
    version: Option<String>,
    info: ObjectInfo,
}

impl Source {
    async fn find(call: &Call<'_>) -> Result<Self> {
        let named = call.header("x-amz-copy-source").unwrap_or_default();
        let (path, query) =
            named.rsplit_once("?versionId=").map_or((named, None), |(path, _)| (path, Some(&named[path.len() + 1..])));
        let Target::Object(object) = Target::parse(path, None)? else {
            return Err(Error::invalid("x-amz-copy-source must be bucket/key"));
        };
        let version = Query::parse(query)?.get("versionId").map(String::from);
        let info = call.store.head(&call.caller, &object, version.as_deref()).await?;
        let conditions = ["match", "unmodified-since", "none-match", "modified-since"];
        if !passes(
            &Conditions(conditions.map(|name| call.header(&format!("x-amz-copy-source-if-{name}")))),
            &object,
            &info,
        )? {
            return Err(Error::new(
                Code::PreconditionFailed,
                format!("{object} does not meet the request's conditions"),
            ));
        }
        Ok(Self { object, version, info })
    }

    /// It is the content that was judged, or an error.
    fn unchanged(&self) -> Condition {
        Condition::matching(&self.info.etag)
    }

    async fn read(&self, call: &Call<'_>, range: Option<ByteRange>) -> Result<Body> {
        let found =
            call.store.get(&call.caller, &self.object, ReadOptions { version: self.version.clone(), range }).await?;
        self.unchanged().check(&self.object, Some(&found.info))?;
        Ok(found.body)
    }

    fn answer(&self, root: &'static str, etag: &str, modified: Timestamp, checksum: Option<&Checksum>) -> Response {
        let mut document = Document::new(root);
        document.etag(etag).value("LastModified", modified);
        multipart::write_checksum(&mut document, checksum);
        let mut response = document.into_response();
        if let Some(version) = &self.info.version {
            set_header(response.headers_mut(), "x-amz-copy-source-version-id", version);
        }
        response
    }
}

pub async fn object(call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    acl::check_for_object(call.store, object, call.header("x-amz-acl")).await?;
    let replaces = |directive: &str| match call.header(directive) {
        None | Some("COPY") => Ok(false),
        Some("REPLACE") => Ok(true),
        Some(_) => Err(Error::invalid(format!("{directive} must be COPY or REPLACE"))),
    };
    let (source, given) = (Source::find(&call).await?, description::attributes(&call.head.headers)?);
    let mut options = CopyOptions {
        source_version: source.version.clone(),
        source_condition: source.unchanged(),
        condition: write_condition(&call.head.headers)?,
        tags: replaces("x-amz-tagging-directive")?.then_some(given.tags),
        ..CopyOptions::default()
    };
    if replaces("x-amz-metadata-directive")? {
        (options.headers, options.metadata) = (Some(given.headers), Some(given.metadata));
        options.content_type = match description::content_type(&call.head.headers) {
            None => Some(
                content_type::detect(
                    object.key(),
                    source.read(&call, None).await?.peek(content_type::SNIFF_BYTES).await?,
                )
                .into(),
            ),
            given => given,
        };
    }
    if let Some(algorithm) = call.header("x-amz-checksum-algorithm").map(algorithm_named).transpose()? {
        let mut hasher = algorithm.hasher();
        let mut body = source.read(&call, None).await?;
        while let Some(bytes) = body.try_next().await? {
            hasher.update(&bytes);
        }
        options.checksum = Some(hasher.finish());
    }
    let changes_nothing = options.metadata.is_none() && options.tags.is_none() && options.checksum.is_none();
    if source.object == *object && source.version.is_none() && changes_nothing {
        return Err(invalid_request("copying an object onto itself would change nothing")
            .with_hint("Set the metadata directive to REPLACE."));
    }
    let info = call.store.copy(&call.caller, &source.object, object, options).await?.info;
    let mut response = source.answer("CopyObjectResult", &info.etag, info.modified, info.attributes.checksum.as_ref());
    description::add_lifetime(response.headers_mut(), call.store, object, &info);
    Ok(response)
}

pub async fn part(call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    let (upload, number, algorithm) = multipart::part_of(&call, object).await?;
    let source = Source::find(&call).await?;
    let range = match call.header("x-amz-copy-source-range").map(parse_range) {
        None => None,
        Some(Some(span @ ByteRange::Span { end, .. })) if end <= source.info.size => Some(span),
        Some(Some(ByteRange::Span { end, .. })) if end < u64::MAX => {
            return Err(Error::new(
                Code::InvalidRange,
                format!("the range ends past the source's {} bytes", source.info.size),
            ));
        }
        Some(_) => return Err(Error::invalid("x-amz-copy-source-range must be bytes=FIRST-LAST")),
    };
    let (body, checksum) = with_checksum(source.read(&call, range).await?, algorithm, None);
    let options = PartOptions { integrity: Integrity { md5: None, checksum }, ..PartOptions::default() };
    let part = call.store.put_part(&call.caller, &upload, number, body, options).await?;
    Ok(source.answer("CopyPartResult", &part.etag, part.modified, part.checksum.as_ref()))
}
