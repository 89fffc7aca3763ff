//! A bucket's versioning and tags, and what all of its settings share.

use holdall_http::{Response, empty_response};
use holdall_store::{BucketChange, BucketSettings, Code, Error, Result, Versioning};
use http::{Method, StatusCode};

use crate::call::Call;
use crate::error::{denied, not_implemented};
use crate::object::tagging;
use crate::xml::{Document, malformed};

/// Public reading covers a bucket's objects, not its settings.
pub async fn read(call: &Call<'_>, name: &str) -> Result<BucketSettings> {
    if !call.caller.knows(name) {
        return Err(denied(format!("the settings of bucket {name:?} need a key that opens it")));
    }
    let bucket = call.store.bucket(&call.caller, name).await?;
    Ok(BucketSettings { public: bucket.public, ..bucket.info.settings })
}

pub async fn change(call: &Call<'_>, name: &str, change: BucketChange) -> Result<Response> {
    call.store.update_bucket(&call.caller, name, change).await?;
    Ok(empty_response(if call.head.method == Method::DELETE { StatusCode::NO_CONTENT } else { StatusCode::OK }))
}

pub async fn get_versioning(call: Call<'_>, name: &str) -> Result<Response> {
    let status = match read(&call, name).await?.versioning {
        Versioning::Off => None,
        Versioning::Enabled => Some("Enabled"),
        Versioning::Suspended => Some("Suspended"),
    };
    let mut document = Document::new("VersioningConfiguration");
    document.optional("Status", status);
    Ok(document.into_response())
}

pub async fn put_versioning(mut call: Call<'_>, name: &str) -> Result<Response> {
    let request = call.xml("VersioningConfiguration").await?;
    if request.only(&["Status", "MfaDelete"])?.text_of("MfaDelete") == Some("Enabled") {
        return Err(not_implemented("MFA delete"));
    }
    let versioning = match request.required("Status")? {
        "Enabled" => Versioning::Enabled,
        "Suspended" => Versioning::Suspended,
        _ => return Err(malformed("<Status> must be Enabled or Suspended")),
    };
    change(&call, name, BucketChange::Versioning(versioning)).await
}

pub async fn get_tags(call: Call<'_>, name: &str) -> Result<Response> {
    let tags = read(&call, name).await?.tags;
    if tags.is_empty() {
        return Err(Error::new(Code::NoSuchTagSet, format!("bucket {name:?} has no tags")));
    }
    Ok(tagging::to_response(&tags))
}

pub async fn set_tags(mut call: Call<'_>, name: &str) -> Result<Response> {
    let tags = tagging::requested(&mut call).await?;
    change(&call, name, BucketChange::Tags(tags)).await?;
    Ok(empty_response(StatusCode::NO_CONTENT))
}
