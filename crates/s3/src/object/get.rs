//! GetObject and HeadObject.

use holdall_http::download::{Download, download, requested_range};
use holdall_http::{Response, set_header};
use holdall_store::{ByteRange, Checksum, Code, Error, ObjectRef, ReadOptions, Result};
use http::StatusCode;

use super::description::{self, STANDARD_HEADERS};
use crate::call::Call;
use crate::error::{invalid_request, xml_error};

pub async fn object(call: &Call<'_>, object: &ObjectRef) -> Result<Response> {
    let overrides = overrides(call)?;
    let mut options = ReadOptions { version: call.version()?, range: requested_range(&call.head.headers) };
    let part = match call.query.number("partNumber")? {
        Some(_) if options.range.is_some() => {
            return Err(invalid_request("a request cannot have both Range and partNumber"));
        }
        Some(number) => Some(Box::pin(find_part(call, object, options.version.as_deref(), number)).await?),
        None => None,
    };
    options.range = part.as_ref().map_or(options.range, |part| part.range);
    let Download { mut response, info } = match download(call.store, &call.caller, object, &call.head, options).await {
        Err(error) if matches!(error.code, Code::NoSuchKey | Code::MethodNotAllowed) => {
            return Ok(Box::pin(absent(call, object, &error)).await);
        }
        found => found?,
    };
    if part.as_ref().is_some_and(|part| part.etag != info.etag) {
        return Err(Error::new(Code::ServiceUnavailable, format!("{object} changed while its part was being found")));
    }
    let (status, headers) = (response.status(), response.headers_mut());
    description::add_lifetime(headers, call.store, object, &info);
    if status == StatusCode::NOT_MODIFIED {
        return Ok(response);
    }
    description::add_metadata(headers, &info.attributes);
    if let Some(count) = part.as_ref().map(|part| part.count).filter(|count| *count > 0) {
        headers.insert("x-amz-mp-parts-count", count.into());
    }
    if call.header("x-amz-checksum-mode").is_some_and(|mode| mode.eq_ignore_ascii_case("ENABLED")) {
        // Clients check the body against whatever checksum comes with it, so a range must get none.
        let whole = info.attributes.checksum.as_ref();
        let checksum = match &part {
            Some(part) if part.count > 0 => part.checksum.as_ref(),
            _ => whole.filter(|_| status == StatusCode::OK),
        };
        description::add_checksum(headers, checksum, checksum.and(whole).map(Checksum::scope));
    }
    overrides.into_iter().for_each(|(name, value)| set_header(headers, name, value));
    Ok(response)
}

/// The error for an object that is not there, which says whether a delete marker is the reason.
async fn absent(call: &Call<'_>, object: &ObjectRef, error: &Error) -> Response {
    let marker = match error.code {
        Code::MethodNotAllowed => call.query.get("versionId").map(String::from),
        _ => {
            let newest = call.store.versions(&call.caller, object, None, 1).await.unwrap_or_default().pop();
            newest.filter(|newest| newest.is_delete_marker).map(|marker| marker.version)
        }
    };
    let mut response = xml_error(error, call.id);
    set_header(response.headers_mut(), "x-amz-delete-marker", if marker.is_some() { "true" } else { "false" });
    description::add_version(response.headers_mut(), marker.as_deref());
    response
}

/// The headers that `response-*` parameters replace.
fn overrides<'c>(call: &'c Call) -> Result<Vec<(&'static str, &'c str)>> {
    let known = |name: &str| STANDARD_HEADERS.into_iter().chain(["content-type"]).find(|known| *known == name);
    let given: Vec<_> = call
        .query
        .0
        .iter()
        .filter_map(|(name, value)| Some((known(name.strip_prefix("response-")?)?, &**value)))
        .collect();
    if !given.is_empty() && call.caller.is_anonymous() {
        return Err(invalid_request("only a signed request may override the response's headers"));
    }
    match given.iter().find(|(_, value)| value.contains(char::is_control)) {
        Some((name, _)) => Err(Error::invalid(format!("response-{name} has a control character"))),
        None => Ok(given),
    }
}

struct FoundPart {
    range: Option<ByteRange>,
    checksum: Option<Checksum>,
    /// Of the object, which has none if it was not uploaded in parts.
    count: usize,
    etag: String,
}

async fn find_part(call: &Call<'_>, object: &ObjectRef, version: Option<&str>, number: usize) -> Result<FoundPart> {
    let (info, parts) = call.store.parts(&call.caller, object, version).await?;
    if !(1..=parts.len().max(1)).contains(&number) {
        return Err(Error::new(Code::InvalidPart, format!("{object} has no part {number}")));
    }
    let part = parts.get(number - 1);
    let start = parts[..number - 1].iter().map(|part| part.size).sum();
    let end = start + part.map_or(info.size, |part| part.size);
    let range = (info.size > 0).then_some(ByteRange::Span { start, end });
    Ok(FoundPart { range, checksum: part.and_then(|part| part.checksum.clone()), count: parts.len(), etag: info.etag })
}
