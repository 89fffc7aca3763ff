//! An object's tags, and the two forms that tags come in.

use holdall_http::{Query, Response, empty_response};
use holdall_store::{Code, Error, ObjectRef, Pairs, Result};
use http::{Method, StatusCode};

use super::description::add_version;
use crate::call::Call;
use crate::xml::{Document, Element, malformed};

pub async fn get(call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    let info = call.store.head(&call.caller, object, call.version()?.as_deref()).await?;
    let mut response = to_response(&info.attributes.tags);
    add_version(response.headers_mut(), info.version.as_deref());
    Ok(response)
}

pub async fn set(mut call: Call<'_>, object: &ObjectRef) -> Result<Response> {
    let tags = requested(&mut call).await?;
    let version = call.store.set_tags(&call.caller, object, call.version()?.as_deref(), tags).await?;
    let mut response =
        empty_response(if call.head.method == Method::PUT { StatusCode::OK } else { StatusCode::NO_CONTENT });
    add_version(response.headers_mut(), version.as_deref());
    Ok(response)
}

/// The tags in the body of a PUT, or none for a DELETE.
pub async fn requested(call: &mut Call<'_>) -> Result<Pairs> {
    if call.head.method == Method::PUT { from_document(&call.xml("Tagging").await?) } else { Ok(Pairs::new()) }
}

pub fn from_document(tagging: &Element) -> Result<Pairs> {
    from_children(tagging.child("TagSet").ok_or_else(|| malformed("<Tagging> needs <TagSet>"))?.only(&["Tag"])?)
}

/// The `<Tag>` elements of `parent`.
pub fn from_children(parent: &Element) -> Result<Pairs> {
    let pairs = parent.all("Tag").map(|tag| Ok((tag.required("Key")?.into(), tag.required("Value")?.into())));
    distinct(pairs.collect::<Result<_>>()?)
}

pub fn from_query(text: &str) -> Result<Pairs> {
    distinct(Query::parse(Some(text))?.0)
}

fn distinct(pairs: Vec<(String, String)>) -> Result<Pairs> {
    let given = pairs.len();
    let tags = Pairs::from_iter(pairs);
    if tags.len() == given { Ok(tags) } else { Err(Error::new(Code::InvalidTag, "two tags have the same key")) }
}

pub fn write(document: &mut Document, tags: &Pairs) {
    for (key, value) in tags {
        document.element("Tag", |tag| _ = tag.text("Key", key).text("Value", value));
    }
}

pub fn to_response(tags: &Pairs) -> Response {
    let mut document = Document::new("Tagging");
    document.element("TagSet", |set| write(set, tags));
    document.into_response()
}
