//! Who signed a request: Signature Version 4 in a header or a query, or Version 2 in a query.

pub mod v2;
pub mod v4;

use holdall_http::{Query, header_text};
use holdall_store::{Caller, Code, Error, Result, Store};
use http::{HeaderName, HeaderValue, header, request};
use subtle::ConstantTimeEq;

use crate::error::invalid_request;
use crate::target::Address;

/// How far a client's clock may be from ours, as in S3.
pub const MAX_SKEW_SECONDS: i64 = 15 * 60;

pub const MAX_PRESIGNED_SECONDS: i64 = 7 * 24 * 3600;

/// What the signature means for the body.
#[derive(Default)]
pub struct Signing {
    /// Checks the signatures of an `aws-chunked` body.
    pub chunks: Option<v4::ChunkSigner>,
    /// Nothing is checked, because the server takes no keys.
    pub unchecked: bool,
}

/// A request with no signature is anonymous. A signed one's `x-amz-*` parameters are added to `head`'s headers.
pub fn authenticate(
    store: &Store,
    head: &mut request::Parts,
    query: &Query,
    addresses: &[Address],
) -> Result<(Caller, Signing)> {
    let in_query = query.has("X-Amz-Signature") || query.has("X-Amz-Algorithm") || query.has("X-Amz-Credential");
    let in_old_query = query.has("AWSAccessKeyId") || query.has("Signature");
    match (head.headers.contains_key(header::AUTHORIZATION), in_query, in_old_query) {
        (false, false, false) => Ok((Caller::anonymous(), Signing::default())),
        (true, false, false) => match header_text(&head.headers, header::AUTHORIZATION)
            .and_then(|value| value.strip_prefix(v4::ALGORITHM))
        {
            Some(fields) => {
                let signed = v4::check_header(store, head, query, addresses, fields)?;
                hoist(head, query).map(|()| signed)
            }
            None => Err(invalid_request("the Authorization header is neither Bearer nor AWS4-HMAC-SHA256")
                .with_hint("Set the client's signature version to 4.")),
        },
        (false, true, false) => {
            let signed = v4::check_query(store, head, query, addresses)?;
            hoist(head, query)?;
            Ok(signed)
        }
        (false, false, true) => {
            // Version 2 signs no query but these parameters, and those as headers.
            hoist(head, query)?;
            Ok((v2::check_query(store, head, query, addresses)?, Signing::default()))
        }
        _ => Err(Error::invalid("the request is signed in more than one way")
            .with_hint("Send a presigned URL with no Authorization header.")),
    }
}

/// For a server that takes no keys.
pub fn unchecked(head: &mut request::Parts, query: &Query) -> Result<Signing> {
    hoist(head, query)?;
    Ok(Signing { chunks: None, unchecked: true })
}

/// Presigners move headers into the query, so that whoever uses the URL need not send them.
fn hoist(head: &mut request::Parts, query: &Query) -> Result<()> {
    let of_signature = ["algorithm", "credential", "date", "expires", "signedheaders", "signature"];
    for (name, value) in &query.0 {
        let name = name.to_ascii_lowercase();
        let is_header = match name.strip_prefix("x-amz-") {
            // The JavaScript SDK presigns with the checksum of the body that it has, which is none.
            Some(rest) if crate::payload::is_checksum_of_nothing(&name, value) || rest == "sdk-checksum-algorithm" => {
                false
            }
            Some(rest) => !of_signature.contains(&rest),
            None => matches!(name.as_str(), "content-type" | "content-md5"),
        };
        if is_header {
            let header = HeaderName::try_from(&name).ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
            let (name, value) =
                header.ok_or_else(|| Error::invalid(format!("the parameter {name:.64} cannot be a header")))?;
            head.headers.insert(name, value);
        }
    }
    Ok(())
}

/// The holder of a key id, and the secret that they must have signed with.
pub fn key_holder<'s>(store: &'s Store, key_id: &str) -> Result<(&'s Caller, &'s str)> {
    store.key_holder(key_id).and_then(|caller| Some((caller, caller.secret()?))).ok_or_else(|| {
        Error::new(Code::InvalidAccessKeyId, format!("this server has no key with the id {key_id:.64?}"))
            .with_hint("The master key's id is `master` unless the config gives another.")
    })
}

pub fn same_signature(computed: &str, given: &str) -> bool {
    computed.as_bytes().ct_eq(given.as_bytes()).into()
}

pub fn mismatch() -> Error {
    Error::new(Code::SignatureDoesNotMatch, "the signature is not the one for this request and key")
        .with_hint("Check the secret. Behind a proxy that changes the host or the path, set public_url.")
}

/// Every value of a header, as a signature covers them.
fn joined_values(head: &request::Parts, name: &str, into: &mut Vec<u8>, tidy: impl Fn(&[u8], &mut Vec<u8>)) {
    for (index, value) in head.headers.get_all(name).iter().enumerate() {
        into.extend((index > 0).then_some(b','));
        tidy(value.as_bytes(), into);
    }
}
