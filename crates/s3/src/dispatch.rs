//! Matches a request to an operation, and refuses whatever is not implemented before anything changes.

use holdall_http::Response;
use holdall_store::{Code, Error, ObjectRef, Result};
use http::Method;

use crate::bucket::{self, acl, cors, lifecycle, listing, settings};
use crate::call::Call;
use crate::error::{denied, not_implemented};
use crate::object::{attributes, copy, delete, form, get, multipart, put, tagging};
use crate::target::Target;

/// Query parameters that choose an operation.
const SUBRESOURCES: &[&str] = &[
    "acl",
    "attributes",
    "cors",
    "delete",
    "lifecycle",
    "location",
    "tagging",
    "uploadId",
    "uploads",
    "versioning",
    "versions",
];

/// Query parameters that qualify one, and that a write may have.
const QUALIFIERS: &[&str] = &["AWSAccessKeyId", "Expires", "Signature", "partNumber", "versionId", "x-id"];

/// The operations of S3 that we lack. A read with any other parameter is an ordinary read, as `?v=2` is for a cache.
#[rustfmt::skip]
const OTHER_SUBRESOURCES: &[&str] = &[
    "abac", "accelerate", "analytics", "encryption", "intelligent-tiering", "inventory", "legal-hold", "logging",
    "metadataConfiguration", "metadataInventoryTable", "metadataJournalTable", "metadataTable", "metrics", "notification",
    "object-lock", "ownershipControls", "policy", "policyStatus", "publicAccessBlock", "renameObject", "replication",
    "requestPayment", "restore", "retention", "select", "select-type", "session", "torrent", "website",
];

/// The `x-amz-*` headers that are honoured, or that ask for nothing. One that ends in `-` stands for all that start so.
#[rustfmt::skip]
const AMZ_HEADERS: &[&str] = &[
    "acl", "api-version", "bypass-governance-retention", "cf-id", "checksum-algorithm", "checksum-crc32",
    "checksum-crc32c", "checksum-crc64nvme", "checksum-mode", "checksum-sha1", "checksum-sha256", "checksum-type",
    "content-sha256", "date", "decoded-content-length", "max-parts", "meta-", "metadata-directive", "mp-object-size",
    "object-annotation-directive", "object-attributes", "optional-object-attributes", "part-number-marker",
    "request-payer", "sdk-checksum-algorithm", "security-token", "tagging", "tagging-directive", "te", "trailer",
    "user-agent",
];

/// The kinds of request that honour headers of their own. Any other would ignore those, and do more than was meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Put,
    Copy,
    CopyPart,
    Delete,
    Other,
}

impl Kind {
    fn of(call: &Call, subresource: &str) -> Self {
        match (call.head.method.as_str(), subresource, call.head.headers.contains_key("x-amz-copy-source")) {
            _ if !matches!(call.target, Target::Object(_)) => Self::Other,
            ("PUT", "", false) => Self::Put,
            ("PUT", "", true) => Self::Copy,
            ("PUT", "uploadId", true) => Self::CopyPart,
            ("DELETE", "", _) => Self::Delete,
            _ => Self::Other,
        }
    }

    fn honours(self, header: &str) -> bool {
        match header {
            "write-offset-bytes" => self == Self::Put,
            "if-match-size" | "if-match-last-modified-time" => self == Self::Delete,
            "copy-source-range" => self == Self::CopyPart,
            "copy-source"
            | "copy-source-if-match"
            | "copy-source-if-none-match"
            | "copy-source-if-modified-since"
            | "copy-source-if-unmodified-since" => matches!(self, Self::Copy | Self::CopyPart),
            _ => false,
        }
    }
}

/// Headers that are fine with the one value that says what Holdall does anyway.
const AMZ_DEFAULTS: &[(&str, &str)] = &[
    ("storage-class", "STANDARD"),
    ("bucket-object-lock-enabled", "false"),
    ("object-ownership", "BucketOwnerEnforced"),
    ("expected-bucket-owner", "holdall"),
];

pub async fn run(call: Call<'_>) -> Result<Response> {
    let store = call.store;
    let anonymous_in = call.target.bucket().filter(|_| call.caller.is_anonymous()).map(String::from);
    let answered = match (check(&call), &call.target, &call.head.method) {
        (Err(error), ..) => Err(error),
        (Ok(""), Target::Object(object), &Method::GET | &Method::HEAD) => get::object(&call, object).await,
        // A future is as large as its largest branch, and is copied whole as it is passed up.
        (Ok(subresource), ..) => Box::pin(run_other(call, subresource)).await,
    };
    match (answered, anonymous_in) {
        // S3 tells anyone whether a bucket exists.
        (Err(error), Some(name)) if error.code == Code::AccessDenied && !Box::pin(store.has_bucket(&name)).await? => {
            Err(Error::no_such_bucket(&name))
        }
        (answered, _) => answered,
    }
}

/// All but the reading of an object.
async fn run_other(call: Call<'_>, subresource: &str) -> Result<Response> {
    match &call.target.clone() {
        Target::Service if call.head.method == Method::GET && subresource.is_empty() => bucket::list(call).await,
        Target::Service => Err(not_allowed(&call, subresource)),
        Target::Bucket(name) => on_bucket(call, name, subresource).await,
        Target::Object(object) => on_object(call, object, subresource).await,
    }
}

async fn on_bucket(call: Call<'_>, name: &str, subresource: &str) -> Result<Response> {
    let is_version_2 = call.query.has("AWSAccessKeyId") && !call.signing.unchecked;
    match (call.head.method.as_str(), subresource) {
        ("GET", "" | "versions" | "uploads") if is_version_2 => {
            Err(denied("Signature Version 2 does not cover a listing's prefix, so its URL would open every name")
                .with_hint("Presign with version 4, which in boto3 is `signature_version=\"s3v4\"`."))
        }
        ("GET", "") => listing::objects(call, name).await,
        ("OPTIONS", _) => cors::preflight(call, name).await,
        ("HEAD", "") => bucket::head(call, name).await,
        ("PUT", "") => bucket::create(call, name).await,
        ("DELETE", "") => bucket::delete(call, name).await,
        ("POST", "") => form::upload(call, name).await,
        ("POST", "delete") => delete::many(call, name).await,
        ("GET", "location") => bucket::location(call, name).await,
        ("GET", "versions") => listing::versions(call, name).await,
        ("GET", "uploads") => listing::uploads(call, name).await,
        ("GET", "acl") => acl::get(call, name).await,
        ("PUT", "acl") => acl::put(call, name).await,
        ("GET", "versioning") => settings::get_versioning(call, name).await,
        ("PUT", "versioning") => settings::put_versioning(call, name).await,
        ("GET", "tagging") => settings::get_tags(call, name).await,
        ("PUT" | "DELETE", "tagging") => settings::set_tags(call, name).await,
        ("GET", "cors") => cors::get(call, name).await,
        ("PUT" | "DELETE", "cors") => cors::set(call, name).await,
        ("GET", "lifecycle") => lifecycle::get(call, name).await,
        ("PUT" | "DELETE", "lifecycle") => lifecycle::set(call, name).await,
        _ => Err(not_allowed(&call, subresource)),
    }
}

async fn on_object(call: Call<'_>, object: &ObjectRef, subresource: &str) -> Result<Response> {
    let copies = call.head.headers.contains_key("x-amz-copy-source");
    if !call.is_read() {
        // Whoever stored an item in a content store may delete it, with no grant.
        if call.head.method != Method::DELETE {
            call.store.check_writable(&call.caller, object)?;
        }
        // Taken for a plain PUT or DELETE, these would replace or remove the whole object.
        let part_without_upload = call.query.has("partNumber") && subresource != "uploadId";
        if part_without_upload
            || (call.head.method == Method::PUT && subresource.is_empty() && call.query.has("versionId"))
        {
            return Err(Error::invalid("this operation takes neither partNumber nor versionId"));
        }
    }
    match (call.head.method.as_str(), subresource) {
        ("PUT", "") if !copies => put::object(call, object).await,
        ("OPTIONS", _) => cors::preflight(call, object.bucket()).await,
        ("PUT", "") => copy::object(call, object).await,
        ("DELETE", "") => delete::one(call, object).await,
        ("GET", "attributes") => attributes::get(call, object).await,
        ("GET", "tagging") => tagging::get(call, object).await,
        ("PUT" | "DELETE", "tagging") => tagging::set(call, object).await,
        ("GET", "acl") => acl::get_of_object(call, object).await,
        ("PUT", "acl") => acl::put_of_object(call, object).await,
        ("POST", "uploads") => multipart::create(call, object).await,
        ("PUT", "uploadId") if copies => copy::part(call, object).await,
        ("PUT", "uploadId") => multipart::put_part(call, object).await,
        ("GET", "uploadId") => multipart::list_parts(call, object).await,
        ("POST", "uploadId") => multipart::complete(call, object).await,
        ("DELETE", "uploadId") => multipart::abort(call, object).await,
        _ => Err(not_allowed(&call, subresource)),
    }
}

/// Returns the subresource, which is empty if there is none.
fn check(call: &Call) -> Result<&'static str> {
    let is_read = call.is_read();
    let mut subresource = "";
    for name in call.query.names() {
        let is_header = name.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("x-amz-"))
            || matches!(name, "content-type" | "content-md5");
        match SUBRESOURCES.iter().copied().find(|known| *known == name) {
            Some(known) if subresource.is_empty() || subresource == known => subresource = known,
            Some(_) => return Err(Error::invalid(format!("?{subresource} and ?{name} are two operations"))),
            None if OTHER_SUBRESOURCES.contains(&name) || !(is_read || is_header || QUALIFIERS.contains(&name)) => {
                return Err(not_implemented(format_args!("?{name:.64}")));
            }
            None => {}
        }
    }
    let kind = Kind::of(call, subresource);
    for (name, value) in &call.head.headers {
        check_header(name.as_str(), value.as_bytes(), kind)?;
    }
    let is_form = call.head.method == Method::POST && subresource.is_empty();
    // A form is not read to its end, so a hash of the whole body would never be checked.
    if is_form && !call.caller.is_anonymous() && !call.signing.unchecked {
        return Err(Error::invalid("a form is signed by its policy, not in a header or the query"));
    }
    if call.caller.is_anonymous() && !is_read && !is_form {
        return Err(denied("a request without a signature can only read public buckets"));
    }
    Ok(subresource)
}

/// Refuses an `x-amz-*` header, or form field, that asks for something we would not do.
pub fn check_header(name: &str, value: &[u8], kind: Kind) -> Result<()> {
    let Some(rest) = name.strip_prefix("x-amz-") else { return Ok(()) };
    let is_known = kind.honours(rest)
        || AMZ_HEADERS.iter().any(|known| *known == rest || (known.ends_with('-') && rest.starts_with(known)))
        || AMZ_DEFAULTS.iter().any(|(known, usual)| *known == rest && value.eq_ignore_ascii_case(usual.as_bytes()));
    if is_known { Ok(()) } else { Err(not_implemented(format_args!("the header {name:.64} on this operation"))) }
}

fn not_allowed(call: &Call, subresource: &str) -> Error {
    let with = if subresource.is_empty() { String::new() } else { format!(" with ?{subresource}") };
    Error::new(Code::MethodNotAllowed, format!("{}{with} is not an operation on this resource", call.head.method))
}
