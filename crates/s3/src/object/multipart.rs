//! Multipart uploads.

use holdall_http::download::{bare_etag, quoted_etag};
use holdall_http::upload::write_condition;
use holdall_http::{Response, empty_response, set_header};
use holdall_store::{
    Algorithm, Checksum, ChecksumScope, CompleteOptions, CompletedPart, Error, MAX_PAGE, ObjectRef, PartOptions,
    Result, UploadOptions, UploadRef,
};
use http::{StatusCode, header};

use super::description::{self, scope_name};
use crate::bucket::acl;
use crate::call::Call;
use crate::error::invalid_request;
use crate::payload::{algorithm_named, checksum_element, checksum_header, given_checksum};
use crate::xml::{Document, Element, malformed};

fn upload_of(call: &Call, object: &ObjectRef) -> UploadRef {
    UploadRef { object: object.clone(), id: call.query.get("uploadId").unwrap_or_default().into() }
}

/// The upload and number of the part being sent, and the checksum that the upload needs of it.
pub async fn part_of(call: &Call<'_>, object: &ObjectRef) -> Result<(UploadRef, u32, Option<Algorithm>)> {
    let number = call.query.number("partNumber")?.ok_or_else(|| Error::invalid("a part needs a partNumber"))?;
    let upload = upload_of(call, object);
    let checksum = call.store.upload(&call.caller, &upload).await?.options.checksum;
    Ok((upload, number, checksum.map(|(algorithm, _)| algorithm)))
}

pub fn write_checksum(document: &mut Document, checksum: Option<&Checksum>) {
    if let Some(checksum) = checksum {
        document.text(&checksum_element(checksum.algorithm), &checksum.value);
    }
}

pub async fn create(call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    acl::check_for_object(call.store, object, call.header("x-amz-acl")).await?;
    let (headers, checksum) = (&call.head.headers, checksum_plan(&call)?);
    let options = UploadOptions {
        content_type: description::content_type(headers),
        attributes: description::attributes(headers)?,
        checksum,
    };
    let upload = call.store.create_upload(&call.caller, object, options).await?;
    let mut document = Document::new("InitiateMultipartUploadResult");
    document.text("Bucket", object.bucket()).text("Key", object.key()).text("UploadId", &upload.id);
    let mut response = document.into_response();
    if let Some((algorithm, scope)) = checksum {
        set_header(response.headers_mut(), "x-amz-checksum-algorithm", algorithm.name());
        description::add_checksum(response.headers_mut(), None, Some(scope));
    }
    Ok(response)
}

/// S3 joins a CRC-64 only over the whole object, and SHAs only as a checksum of checksums.
fn checksum_plan(call: &Call) -> Result<Option<(Algorithm, ChecksumScope)>> {
    use Algorithm::{Crc32, Crc32c, Crc64Nvme};
    let algorithm = call.header("x-amz-checksum-algorithm").map(algorithm_named).transpose()?;
    match (algorithm, call.header("x-amz-checksum-type")) {
        (None, None) => Ok(None),
        (Some(crc @ Crc64Nvme), None) | (Some(crc @ (Crc32 | Crc32c | Crc64Nvme)), Some("FULL_OBJECT")) => {
            Ok(Some((crc, ChecksumScope::FullObject)))
        }
        (Some(algorithm), None | Some("COMPOSITE")) if algorithm != Crc64Nvme => {
            Ok(Some((algorithm, ChecksumScope::Composite)))
        }
        _ => Err(invalid_request("x-amz-checksum-type does not go with this x-amz-checksum-algorithm")),
    }
}

pub async fn put_part(mut call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    let (upload, number, algorithm) = part_of(&call, object).await?;
    let (body, integrity) = call.payload(algorithm)?;
    let part = call
        .store
        .put_part(&call.caller, &upload, number, body, PartOptions { integrity, ..Default::default() })
        .await?;
    let mut response = Response::default();
    set_header(response.headers_mut(), header::ETAG, &quoted_etag(&part.etag));
    description::add_checksum(response.headers_mut(), part.checksum.as_ref(), None);
    Ok(response)
}

pub async fn list_parts(call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    let (upload, after) = (upload_of(&call, object), call.query.number("part-number-marker")?.unwrap_or(0));
    let limit = call.query.number("max-parts")?.unwrap_or(MAX_PAGE).min(MAX_PAGE);
    let checksum = call.store.upload(&call.caller, &upload).await?.options.checksum;
    let mut parts = call.store.list_parts(&call.caller, &upload, after, limit + 1).await?;
    let more = limit > 0 && parts.len() > limit;
    parts.truncate(limit);

    let mut document = Document::new("ListPartsResult");
    document.text("Bucket", object.bucket()).text("Key", object.key()).text("UploadId", &upload.id);
    document.account("Initiator").account("Owner").text("StorageClass", "STANDARD");
    document.optional("ChecksumAlgorithm", checksum.map(|(algorithm, _)| algorithm.name()));
    document.optional("ChecksumType", checksum.map(|(_, scope)| scope_name(scope)));
    document
        .value("PartNumberMarker", after)
        .value("NextPartNumberMarker", parts.last().map_or(after, |part| part.number));
    document.value("MaxParts", limit).value("IsTruncated", more);
    for part in &parts {
        document.element("Part", |entry| {
            entry
                .value("PartNumber", part.number)
                .value("LastModified", part.modified)
                .etag(&part.etag)
                .value("Size", part.size);
            write_checksum(entry, part.checksum.as_ref());
        });
    }
    Ok(document.into_response())
}

pub async fn complete(mut call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    // Here the header is the object's checksum, not the body's.
    let checksum = given_checksum(&call.head.headers)?;
    checksum.iter().for_each(|checksum| _ = call.head.headers.remove(checksum_header(checksum.algorithm)));
    let parts = call.xml("CompleteMultipartUpload").await?.all("Part").map(read_part).collect::<Result<Vec<_>>>()?;
    if parts.is_empty() {
        return Err(malformed("an upload needs at least one <Part>"));
    }
    let (condition, size) = (write_condition(&call.head.headers)?, call.number_header("x-amz-mp-object-size")?);
    let options = CompleteOptions { parts, condition, checksum, size, ..CompleteOptions::default() };
    let info = call.store.complete_upload(&call.caller, &upload_of(&call, object), options).await?;

    let mut document = Document::new("CompleteMultipartUploadResult");
    document
        .text("Location", &call.url_of(object))
        .text("Bucket", object.bucket())
        .text("Key", object.key())
        .etag(&info.etag);
    let checksum = info.attributes.checksum.as_ref();
    write_checksum(&mut document, checksum);
    document.optional("ChecksumType", checksum.map(|checksum| scope_name(checksum.scope())));
    let mut response = document.into_response();
    description::add_lifetime(response.headers_mut(), call.store, object, &info);
    Ok(response)
}

fn read_part(part: &Element) -> Result<CompletedPart> {
    let given = |algorithm| {
        Some(Checksum {
            algorithm,
            value: part.text_of(&checksum_element(algorithm)).filter(|value| !value.is_empty())?.into(),
        })
    };
    Ok(CompletedPart {
        number: part.parsed("PartNumber")?.ok_or_else(|| malformed("<Part> needs <PartNumber>"))?,
        etag: bare_etag(part.required("ETag")?).into(),
        checksum: Algorithm::ALL.into_iter().find_map(given),
    })
}

pub async fn abort(call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    call.store.abort_upload(&call.caller, &upload_of(&call, object)).await?;
    Ok(empty_response(StatusCode::NO_CONTENT))
}
