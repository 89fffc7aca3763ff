//! PutObject.

use holdall_http::download::quoted_etag;
use holdall_http::upload::write_condition;
use holdall_http::{Response, set_header};
use holdall_store::{Attributes, Checksum, Condition, ObjectInfo, ObjectRef, Result, Store, WriteOptions};
use http::header;

use super::description;
use crate::bucket::acl;
use crate::call::Call;
use crate::error::not_implemented;

pub async fn object(mut call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    if call.head.headers.contains_key(header::CONTENT_RANGE) {
        return Err(not_implemented("writing a range"));
    }
    acl::check_for_object(call.store, object, call.header("x-amz-acl")).await?;
    let (body, integrity) = call.payload(None)?;
    let headers = &call.head.headers;
    let mut options = WriteOptions {
        condition: write_condition(headers)?,
        content_type: description::content_type(headers),
        attributes: description::attributes(headers)?,
        integrity,
        ..WriteOptions::default()
    };
    // S3's append: the offset must be the object's size.
    if let Some(offset) = call.number_header("x-amz-write-offset-bytes")? {
        if offset > 0 && options.attributes != Attributes::default() {
            return Err(not_implemented("changing an object's metadata or tags in an append"));
        }
        let if_match = options.condition.if_match.or((offset > 0).then(|| "*".into()));
        (options.append, options.condition) =
            (true, Condition { if_size: Some(offset), if_match, ..options.condition });
    }
    let info = call.store.put(&call.caller, object, body, options).await?;
    Ok(stored(call.store, object, &info))
}

/// The empty answer to a write.
pub fn stored(store: &Store, object: &ObjectRef, info: &ObjectInfo) -> Response {
    let mut response = Response::default();
    let (headers, checksum) = (response.headers_mut(), info.attributes.checksum.as_ref());
    set_header(headers, header::ETAG, &quoted_etag(&info.etag));
    description::add_lifetime(headers, store, object, info);
    description::add_checksum(headers, checksum, checksum.map(Checksum::scope));
    response
}
