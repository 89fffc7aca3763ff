//! The two canned ACLs. A bucket is private or public as a whole, and its objects have no ACL of their own.

use holdall_http::Response;
use holdall_store::{BucketChange, ObjectRef, Result, Store};

use super::settings;
use crate::call::Call;
use crate::error::not_implemented;
use crate::xml::Document;

pub fn is_public(acl: &str) -> Result<bool> {
    match acl {
        "private" => Ok(false),
        "public-read" => Ok(true),
        _ => Err(not_implemented(format_args!("the ACL {acl:.64?}")).with_hint("Use private or public-read.")),
    }
}

/// An object's ACL is accepted only when it says what is true of the bucket anyway.
pub async fn check_for_object(store: &Store, object: &ObjectRef, acl: Option<&str>) -> Result<()> {
    let Some(acl) = acl else { return Ok(()) };
    if is_public(acl)? != store.is_public(object.bucket()).await? && store.has_bucket(object.bucket()).await? {
        return Err(not_implemented(format_args!("a {acl} object in a bucket that is not {acl}"))
            .with_hint("Leave the ACL out, or set it on the bucket."));
    }
    Ok(())
}

pub async fn get(call: Call<'_>, bucket: &str) -> Result<Response> {
    let public = settings::read(&call, bucket).await?.public;
    let grantee = |kind| format!("Grantee xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\" xsi:type=\"{kind}\"");
    let mut document = Document::new("AccessControlPolicy");
    document.account("Owner").element("AccessControlList", |list| {
        if public {
            list.element("Grant", |grant| {
                grant.element(&grantee("Group"), |group| {
                    _ = group.text("URI", "http://acs.amazonaws.com/groups/global/AllUsers")
                });
                grant.text("Permission", "READ");
            });
        }
        list.element("Grant", |grant| _ = grant.account(&grantee("CanonicalUser")).text("Permission", "FULL_CONTROL"));
    });
    Ok(document.into_response())
}

pub async fn put(call: Call<'_>, bucket: &str) -> Result<Response> {
    settings::change(&call, bucket, BucketChange::Public(is_public(canned(&call)?)?)).await
}

pub async fn get_of_object(call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    call.store.head(&call.caller, object, call.version()?.as_deref()).await?;
    get(call, object.bucket()).await
}

pub async fn put_of_object(call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    check_for_object(call.store, object, Some(canned(&call)?)).await?;
    call.store.head(&call.caller, object, call.version()?.as_deref()).await?;
    Ok(Response::default())
}

fn canned<'c>(call: &'c Call) -> Result<&'c str> {
    let acl = call.header("x-amz-acl").filter(|_| call.body.length() == Some(0));
    acl.ok_or_else(|| not_implemented("an ACL of grants").with_hint("Use the canned ACL private or public-read."))
}
