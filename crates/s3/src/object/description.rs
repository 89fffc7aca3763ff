//! An object's type, metadata and checksum, to and from headers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdall_http::download::format_date;
use holdall_http::upload::CLIENT_DEFAULT_TYPE;
use holdall_http::{header_text, set_header};
use holdall_store::{Attributes, Checksum, ChecksumScope, ObjectInfo, ObjectRef, Pairs, Result, Store};
use http::{HeaderMap, HeaderName, header};

use super::tagging;
use crate::payload::checksum_header;

/// Stored with an object and sent with it.
pub const STANDARD_HEADERS: [&str; 5] =
    ["cache-control", "content-disposition", "content-encoding", "content-language", "expires"];

const METADATA: &str = "x-amz-meta-";

/// S3 clients get back the type that they sent. Only its absence asks for detection.
pub fn content_type(headers: &HeaderMap) -> Option<String> {
    header_text(headers, header::CONTENT_TYPE)
        .filter(|given| !["", CLIENT_DEFAULT_TYPE].contains(given))
        .map(String::from)
}

pub fn attributes(headers: &HeaderMap) -> Result<Attributes> {
    let mut attributes = Attributes::default();
    for name in headers.keys().map(HeaderName::as_str) {
        if let Some(own_name) = name.strip_prefix(METADATA) {
            attributes.metadata.insert(own_name.into(), joined(headers, name));
        } else if name == "content-encoding" {
            // That one describes the request, not the object.
            let all = joined(headers, name);
            let kept = all.split(',').filter(|encoding| encoding.trim() != "aws-chunked").collect::<Vec<_>>().join(",");
            attributes.headers.extend((!kept.trim().is_empty()).then(|| (name.into(), kept.trim().into())));
        } else if STANDARD_HEADERS.contains(&name) {
            attributes.headers.insert(name.into(), joined(headers, name));
        }
    }
    attributes.tags = header_text(headers, "x-amz-tagging").map_or(Ok(Pairs::new()), tagging::from_query)?;
    Ok(attributes)
}

/// A header's values as text. Bytes that are not UTF-8 are Latin-1, HTTP's own old rule.
fn joined(headers: &HeaderMap, name: &str) -> String {
    let text = |bytes: &[u8]| {
        std::str::from_utf8(bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), String::from)
    };
    headers.get_all(name).iter().map(|value| text(value.as_bytes())).collect::<Vec<_>>().join(",")
}

pub fn add_metadata(headers: &mut HeaderMap, attributes: &Attributes) {
    let mut missing = 0;
    for (name, value) in &attributes.metadata {
        // Metadata written over MCP can be any text. S3 has a form for each part that does not fit in a header.
        let Ok(name) = HeaderName::try_from([METADATA, name].concat()) else {
            missing += 1;
            continue;
        };
        if value.contains(char::is_control) {
            set_header(headers, name, &format!("=?UTF-8?B?{}?=", STANDARD.encode(value)));
        } else {
            set_header(headers, name, value);
        }
    }
    for (name, count) in [("x-amz-missing-meta", missing), ("x-amz-tagging-count", attributes.tags.len())] {
        if count > 0 {
            headers.insert(name, count.into());
        }
    }
}

pub fn add_version(headers: &mut HeaderMap, version: Option<&str>) {
    if let Some(version) = version {
        set_header(headers, const { HeaderName::from_static("x-amz-version-id") }, version);
    }
}

/// The version and the time of expiry.
pub fn add_lifetime(headers: &mut HeaderMap, store: &Store, object: &ObjectRef, info: &ObjectInfo) {
    add_version(headers, info.version.as_deref());
    if let Some((time, rule)) = store.expiration(object, info) {
        let rule = percent_encoding::utf8_percent_encode(&rule, holdall_store::PATH_ESCAPES);
        set_header(headers, "x-amz-expiration", &format!("expiry-date=\"{}\", rule-id=\"{rule}\"", format_date(time)));
    }
}

pub fn add_checksum(headers: &mut HeaderMap, checksum: Option<&Checksum>, scope: Option<ChecksumScope>) {
    if let Some(checksum) = checksum {
        set_header(headers, checksum_header(checksum.algorithm), &checksum.value);
    }
    if let Some(scope) = scope {
        set_header(headers, "x-amz-checksum-type", scope_name(scope));
    }
}

pub fn scope_name(scope: ChecksumScope) -> &'static str {
    match scope {
        ChecksumScope::FullObject => "FULL_OBJECT",
        ChecksumScope::Composite => "COMPOSITE",
    }
}
