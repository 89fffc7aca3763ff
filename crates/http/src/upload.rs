//! What the headers of a PUT ask for.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdall_store::{Code, Condition, Error, Result, WriteOptions};
use http::{HeaderMap, header};

use crate::download::bare_etag;
use crate::header_text;

/// What curl and urllib send when they are told nothing.
pub const CLIENT_DEFAULT_TYPE: &str = "application/x-www-form-urlencoded";

/// For an upload outside S3's dialect, whose body is the file and nothing else.
pub fn plain_upload(headers: &HeaderMap) -> Result<WriteOptions> {
    let says_nothing = ["", "application/octet-stream", CLIENT_DEFAULT_TYPE];
    let content_type = header_text(headers, header::CONTENT_TYPE).filter(|declared| !says_nothing.contains(declared));
    let encoding = header_text(headers, header::CONTENT_ENCODING);
    // Each of these would store something other than what the sender means.
    let is_not_the_file = content_type.is_some_and(|declared| declared.starts_with("multipart/form-data"))
        || encoding.is_some_and(|encoding| encoding.contains("aws-chunked"))
        || headers.keys().any(|name| name == header::CONTENT_RANGE || name.as_str().starts_with("x-amz-"));
    if is_not_the_file {
        return Err(Error::new(
            Code::InvalidRequest,
            "the body must be the whole file: no form, range or x-amz- header",
        )
        .with_hint("Send it as `curl -T FILE URL` does, or sign the request as an S3 client does."));
    }
    let mut options = WriteOptions {
        content_type: content_type.map(String::from),
        condition: write_condition(headers)?,
        ..Default::default()
    };
    options.attributes.headers.extend(encoding.map(|encoding| (header::CONTENT_ENCODING.to_string(), encoding.into())));
    options.integrity.md5 = content_md5(headers)?;
    Ok(options)
}

/// What `If-Match` and `If-None-Match` ask of a write.
pub fn write_condition(headers: &HeaderMap) -> Result<Condition> {
    let is_list = |name| {
        headers.get_all(name).iter().enumerate().any(|(index, etags)| index > 0 || etags.as_bytes().contains(&b','))
    };
    if headers.contains_key(header::IF_UNMODIFIED_SINCE) || is_list(header::IF_MATCH) || is_list(header::IF_NONE_MATCH)
    {
        return Err(Error::new(
            Code::NotImplemented,
            "a write cannot depend on a date or on several ETags, so nothing was done",
        )
        .with_hint("Give one ETag in If-Match, or If-None-Match: *."));
    }
    // A value that is not text still has to be a condition, one that no ETag meets.
    let etag = |name| headers.get(name).map(|etag| bare_etag(&String::from_utf8_lossy(etag.as_bytes())).into());
    Ok(Condition {
        if_match: etag(header::IF_MATCH),
        if_none_match: etag(header::IF_NONE_MATCH),
        ..Condition::default()
    })
}

pub fn content_md5(headers: &HeaderMap) -> Result<Option<[u8; 16]>> {
    let Some(given) = headers.get("content-md5") else { return Ok(None) };
    let digest = STANDARD.decode(given).ok().and_then(|digest| digest.try_into().ok());
    digest.map(Some).ok_or_else(|| Error::new(Code::InvalidDigest, "Content-MD5 is not the base64 of 16 bytes"))
}
