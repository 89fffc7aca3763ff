//! DeleteObject and DeleteObjects.

use futures_util::future::join_all;
use holdall_http::download::{bare_etag, parse_date};
use holdall_http::upload::write_condition;
use holdall_http::{Response, empty_response, set_header};
use holdall_store::{Condition, DeleteOptions, DeleteTarget, Error, MAX_PAGE, ObjectRef, Result, Timestamp};
use http::StatusCode;

use super::description;
use crate::call::Call;
use crate::time::parse_iso;
use crate::xml::{Document, Element, malformed};

pub async fn one(call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    let version = call.version()?;
    let condition = Condition {
        if_modified_at: call.header("x-amz-if-match-last-modified-time").map(time).transpose()?,
        if_size: call.number_header("x-amz-if-match-size")?,
        ..write_condition(&call.head.headers)?
    };
    let target = version.clone().map_or(DeleteTarget::Current, DeleteTarget::Version);
    let deleted = call.store.delete(&call.caller, object, DeleteOptions { target, condition, blind: true }).await?;
    let mut response = empty_response(StatusCode::NO_CONTENT);
    if deleted.marker.is_some() {
        set_header(response.headers_mut(), "x-amz-delete-marker", "true");
    }
    description::add_version(response.headers_mut(), deleted.marker.or(version).as_deref());
    Ok(response)
}

pub async fn many(mut call: Call<'_>, bucket: &str) -> Result<Response> {
    call.store.bucket(&call.caller, bucket).await?;
    let request = call.xml("Delete").await?;
    let quiet = request.only(&["Object", "Quiet"])?.parsed("Quiet")? == Some(true);
    let named = request.all("Object").map(read_object).collect::<Result<Vec<_>>>()?;
    if !(1..=MAX_PAGE).contains(&named.len()) {
        return Err(malformed(format_args!("<Delete> must hold from 1 to {MAX_PAGE} objects")));
    }
    // Together, so that they share commits. They are queued in order.
    let delete = async |(key, options): &(&str, DeleteOptions)| {
        call.store.delete(&call.caller, &ObjectRef::new(bucket, *key)?, options.clone()).await
    };
    let outcomes = join_all(named.iter().map(delete).collect::<Vec<_>>()).await;

    let mut document = Document::new("DeleteResult");
    for ((key, options), outcome) in named.iter().zip(outcomes).filter(|(_, outcome)| !quiet || outcome.is_err()) {
        let version = if let DeleteTarget::Version(version) = &options.target { Some(version) } else { None };
        document.element(if outcome.is_ok() { "Deleted" } else { "Error" }, |entry| {
            entry.text("Key", key).optional("VersionId", version);
            match outcome {
                Ok(deleted) => entry
                    .optional("DeleteMarker", deleted.marker.as_ref().map(|_| true))
                    .optional("DeleteMarkerVersionId", deleted.marker),
                Err(error) => entry.text("Code", error.code.as_str()).value("Message", error),
            };
        });
    }
    Ok(document.into_response())
}

fn read_object(element: &Element) -> Result<(&str, DeleteOptions)> {
    element.only(&["Key", "VersionId", "ETag", "LastModifiedTime", "Size"])?;
    let version = element.text_of("VersionId");
    if version == Some("") {
        return Err(malformed("<VersionId> cannot be empty"));
    }
    let condition = Condition {
        if_match: element.text_of("ETag").map(|etag| bare_etag(etag).into()),
        if_modified_at: element.text_of("LastModifiedTime").map(time).transpose()?,
        if_size: element.parsed("Size")?,
        if_none_match: None,
    };
    let target = version.map_or(DeleteTarget::Current, |version| DeleteTarget::Version(version.into()));
    Ok((element.required("Key")?, DeleteOptions { target, condition, blind: true }))
}

fn time(text: &str) -> Result<Timestamp> {
    parse_date(text).or_else(|| parse_iso(text)).ok_or_else(|| Error::invalid(format!("{text:.64?} is not a time")))
}
