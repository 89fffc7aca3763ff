//! GetObjectAttributes.

use holdall_http::download::format_date;
use holdall_http::{Response, set_header};
use holdall_store::{Error, MAX_PAGE, ObjectRef, Part, Result};
use http::header;

use super::description::{add_version, scope_name};
use super::multipart::write_checksum;
use crate::call::Call;
use crate::xml::Document;

pub async fn get(call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    let lists = call.head.headers.get_all("x-amz-object-attributes").iter().filter_map(|list| list.to_str().ok());
    let wanted: Vec<&str> = lists.flat_map(|list| list.split(',')).map(str::trim).collect();
    let known = ["ETag", "Checksum", "ObjectParts", "StorageClass", "ObjectSize"];
    if wanted.is_empty() || !wanted.iter().all(|name| known.contains(name)) {
        return Err(Error::invalid(format!("x-amz-object-attributes must list some of {}", known.join(", "))));
    }
    let (after, limit) = (call.number_header("x-amz-part-number-marker")?, call.number_header("x-amz-max-parts")?);
    let (info, parts) = call.store.parts(&call.caller, object, call.version()?.as_deref()).await?;

    let mut document = Document::new("GetObjectAttributesResponse");
    document.optional("ETag", wanted.contains(&"ETag").then_some(&info.etag));
    if let Some(checksum) = info.attributes.checksum.as_ref().filter(|_| wanted.contains(&"Checksum")) {
        document.element("Checksum", |element| {
            write_checksum(element.text("ChecksumType", scope_name(checksum.scope())), Some(checksum))
        });
    }
    if wanted.contains(&"ObjectParts") && !parts.is_empty() {
        document.element("ObjectParts", |element| {
            write_parts(element, &parts, after.unwrap_or(0), limit.unwrap_or(MAX_PAGE).min(MAX_PAGE))
        });
    }
    document.optional("StorageClass", wanted.contains(&"StorageClass").then_some("STANDARD"));
    document.optional("ObjectSize", wanted.contains(&"ObjectSize").then_some(info.size));
    let mut response = document.into_response();
    set_header(response.headers_mut(), header::LAST_MODIFIED, &format_date(info.modified));
    add_version(response.headers_mut(), info.version.as_deref());
    Ok(response)
}

fn write_parts(document: &mut Document, all: &[Part], after: u32, limit: usize) {
    let rest = &all[all.partition_point(|part| part.number <= after)..];
    let page = &rest[..rest.len().min(limit)];
    document.value("PartsCount", all.len()).value("PartNumberMarker", after).value("MaxParts", limit);
    document
        .optional("NextPartNumberMarker", page.last().map(|part| part.number))
        .value("IsTruncated", page.len() < rest.len());
    for part in page {
        document.element("Part", |entry| {
            write_checksum(entry.value("PartNumber", part.number).value("Size", part.size), part.checksum.as_ref())
        });
    }
}
