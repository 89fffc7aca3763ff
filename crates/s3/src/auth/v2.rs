//! Signature Version 2, in a query or a form only. boto3 still presigns this way by default.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use holdall_http::Query;
use holdall_store::{Caller, Code, Error, Result, Store};
use http::{header, request};
use sha1::Sha1;

use super::{MAX_PRESIGNED_SECONDS, MAX_SKEW_SECONDS, joined_values, key_holder, mismatch, same_signature};
use crate::error::denied;
use crate::target::Address;

/// The parameters that this version signs, of those that we act on.
#[rustfmt::skip]
const SIGNED_PARAMETERS: &[&str] = &[
    "acl", "cors", "delete", "lifecycle", "location", "partNumber", "tagging", "uploadId", "uploads", "versionId",
    "versioning", "versions", "response-cache-control", "response-content-disposition", "response-content-encoding",
    "response-content-language", "response-content-type", "response-expires",
];

pub fn sign(secret: &str, text: &[u8]) -> String {
    let mac = Hmac::<Sha1>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    STANDARD.encode(mac.chain_update(text).finalize().into_bytes())
}

pub fn check_query(store: &Store, head: &request::Parts, query: &Query, addresses: &[Address]) -> Result<Caller> {
    let (Some(key_id), Some(expires), Some(signature)) =
        (query.get("AWSAccessKeyId"), query.get("Expires"), query.get("Signature"))
    else {
        return Err(denied("a presigned URL needs AWSAccessKeyId, Expires and Signature"));
    };
    let (caller, secret) = key_holder(store, key_id)?;
    let left = expires
        .parse::<i64>()
        .map_err(|_| denied("Expires is not a time in seconds"))?
        .saturating_sub(store.now().seconds());
    if left < 0 {
        return Err(denied("Request has expired"));
    }
    if left > MAX_PRESIGNED_SECONDS + MAX_SKEW_SECONDS {
        return Err(Error::new(Code::AuthorizationQueryParametersError, "a presigned URL may last for at most 7 days"));
    }
    // This version signs values undecoded, so one parameter could hide in another's value, signed but not acted on.
    let hides_another = |value: &str| {
        value.split('&').skip(1).any(|rest| SIGNED_PARAMETERS.contains(&rest.split('=').next().unwrap_or(rest)))
    };
    if query.0.iter().any(|(name, value)| SIGNED_PARAMETERS.contains(&name.as_str()) && hides_another(value)) {
        return Err(mismatch());
    }
    // A type that the signer left open is the sender's to choose, as with Version 4. curl sends one unasked.
    let sent_type = head.headers.get(header::CONTENT_TYPE).map_or(&[][..], |sent| sent.as_bytes());
    let matches = addresses.iter().flat_map(resources).any(|resource| {
        [sent_type, b""].iter().any(|content_type| {
            same_signature(&sign(secret, &string_to_sign(head, query, content_type, expires, &resource)), signature)
        })
    });
    if matches { Ok(caller.clone()) } else { Err(mismatch()) }
}

/// The resource always starts with the bucket. Signers differ on whether a bucket's own ends in a slash.
fn resources(Address { path, host_bucket, .. }: &Address) -> Vec<String> {
    match host_bucket {
        Some(bucket) => vec![format!("/{bucket}{path}")],
        None if path.matches('/').count() == 1 => vec![path.clone(), format!("{path}/")],
        None => vec![path.clone()],
    }
}

fn string_to_sign(head: &request::Parts, query: &Query, content_type: &[u8], expires: &str, resource: &str) -> Vec<u8> {
    let md5 = head.headers.get("content-md5").map_or(&[][..], |md5| md5.as_bytes());
    let mut text = [head.method.as_str().as_bytes(), md5, content_type, expires.as_bytes(), b""].join(&b'\n');
    let mut names: Vec<_> =
        head.headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("x-amz-")).collect();
    names.sort_unstable();
    for name in names {
        text.extend([name, ":"].concat().bytes());
        joined_values(head, name, &mut text, |value, text| text.extend(value.trim_ascii()));
        text.push(b'\n');
    }
    text.extend(resource.bytes());
    let mut parameters: Vec<_> =
        query.0.iter().filter(|(name, _)| SIGNED_PARAMETERS.contains(&name.as_str())).collect();
    parameters.sort_by_key(|(name, _)| name);
    for (index, (name, value)) in parameters.into_iter().enumerate() {
        text.extend(
            [if index == 0 { "?" } else { "&" }, name, if value.is_empty() { "" } else { "=" }, value].concat().bytes(),
        );
    }
    text
}
