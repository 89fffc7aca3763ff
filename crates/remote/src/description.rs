//! An object's type, metadata and tags, to and from the SDK's fields.

use std::collections::HashMap;

use aws_sdk_s3::primitives::{DateTime, DateTimeFormat};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdall_store::{Error, NULL_VERSION, PATH_ESCAPES, Pairs, Result, Timestamp};
use percent_encoding::utf8_percent_encode;

/// Gives a put, copy or new upload a content type and [`holdall_store::Attributes`].
macro_rules! described {
    ($request:expr, $content_type:expr, $attributes:expr) => {{
        let attributes: &holdall_store::Attributes = $attributes;
        let header = |name: &str| attributes.headers.get(name).cloned();
        $request
            .content_type($content_type)
            .set_cache_control(header("cache-control"))
            .set_content_disposition(header("content-disposition"))
            .set_content_encoding(header("content-encoding"))
            .set_content_language(header("content-language"))
            .set_expires(header("expires").and_then(|date| $crate::description::http_date(&date)))
            .set_metadata(Some($crate::description::encode_metadata(&attributes.metadata)?))
            .set_tagging($crate::description::tag_query(&attributes.tags))
    }};
}
pub(crate) use described;

/// The [`holdall_store::ObjectInfo`] in the answer to a GET or HEAD, less its tags.
macro_rules! info_of {
    ($answer:expr, $size:expr) => {{
        let headers = [
            ("cache-control", $answer.cache_control()),
            ("content-disposition", $answer.content_disposition()),
            ("content-encoding", $answer.content_encoding()),
            ("content-language", $answer.content_language()),
            ("expires", $answer.expires_string()),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
        let metadata = $answer.metadata().map($crate::description::decode_metadata).unwrap_or_default();
        holdall_store::ObjectInfo {
            size: $size,
            etag: $crate::description::bare($answer.e_tag().unwrap_or_default()),
            modified: $crate::description::time($answer.last_modified()),
            expires: None,
            version: $crate::description::version($answer.version_id()),
            content_type: $answer.content_type().unwrap_or(holdall_store::content_type::BINARY).into(),
            attributes: holdall_store::Attributes { headers, metadata, ..Default::default() },
        }
    }};
}
pub(crate) use info_of;

pub fn bare(etag: &str) -> String {
    etag.trim_start_matches("W/").trim_matches('"').into()
}

pub fn quoted(etag: &str) -> String {
    format!("\"{etag}\"")
}

pub fn version(id: Option<&str>) -> Option<String> {
    id.filter(|id| !id.is_empty() && *id != NULL_VERSION).map(String::from)
}

pub fn time(time: Option<&DateTime>) -> Timestamp {
    Timestamp(time.and_then(|time| time.to_millis().ok()).unwrap_or(0))
}

pub fn size(size: Option<i64>) -> Option<u64> {
    size?.try_into().ok()
}

pub fn http_date(text: &str) -> Option<DateTime> {
    DateTime::from_str(text, DateTimeFormat::HttpDate).ok()
}

/// A value that a header would not carry unchanged goes as an RFC 2047 word, as S3 itself sends them.
pub fn encode_metadata(metadata: &Pairs) -> Result<HashMap<String, String>> {
    let encode = |(name, value): (&String, &String)| {
        if http::HeaderName::try_from(name).is_err() {
            return Err(Error::invalid(format!("a remote bucket cannot keep metadata named {name:.64?}"))
                .with_hint("Use letters, digits and dashes."));
        }
        let is_plain =
            value.bytes().all(|byte| matches!(byte, b' '..=b'~')) && value.trim() == value && !value.starts_with("=?");
        Ok((
            name.to_ascii_lowercase(),
            if is_plain { value.clone() } else { format!("=?UTF-8?B?{}?=", STANDARD.encode(value)) },
        ))
    };
    metadata.iter().map(encode).collect()
}

pub fn decode_metadata(metadata: &HashMap<String, String>) -> Pairs {
    let word = |word: &str| STANDARD.decode(word.strip_prefix("=?UTF-8?B?")?.strip_suffix("?=")?).ok();
    let decode = |value: &str| String::from_utf8(value.split(' ').map(word).collect::<Option<Vec<_>>>()?.concat()).ok();
    metadata.iter().map(|(name, value)| (name.clone(), decode(value).unwrap_or_else(|| value.clone()))).collect()
}

pub fn tag_query(tags: &Pairs) -> Option<String> {
    let pairs: Vec<String> = tags.iter().map(|(name, value)| format!("{}={}", escape(name), escape(value))).collect();
    (!pairs.is_empty()).then(|| pairs.join("&"))
}

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, PATH_ESCAPES).to_string()
}
