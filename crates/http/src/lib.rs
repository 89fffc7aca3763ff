//! Objects over HTTP: what every HTTP front shares, and links.

mod body;
pub mod download;
mod json;
pub mod links;

pub use body::{ResponseBody, request_body};
pub use json::{json_error, json_response};

use holdall_store::{Body, Condition};
use http::{HeaderMap, StatusCode, header};

pub type Request = http::Request<Body>;
pub type Response = http::Response<ResponseBody>;

pub fn empty_response(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// A header's value, if it is there and is text.
pub fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The type that an upload declares. Clients such as curl send these two when they have no idea.
pub fn declared_type(headers: &HeaderMap) -> Option<String> {
    let says_nothing = ["", "application/octet-stream", "application/x-www-form-urlencoded"];
    header_text(headers, header::CONTENT_TYPE).filter(|declared| !says_nothing.contains(declared)).map(String::from)
}

/// What `If-Match` and `If-None-Match` ask of a write.
pub fn write_condition(headers: &HeaderMap) -> Condition {
    let etag = |name| header_text(headers, name).map(|etag| download::bare_etag(etag).into());
    Condition { if_match: etag(header::IF_MATCH), if_none_match: etag(header::IF_NONE_MATCH), ..Condition::default() }
}
