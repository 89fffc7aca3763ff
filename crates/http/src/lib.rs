//! Objects over HTTP: what every HTTP front shares, links, and the pages that people see.

mod body;
pub mod download;
mod json;
pub mod links;
pub mod pages;
mod query;
pub mod room;
mod site;
pub mod upload;

use std::fmt;

use holdall_store::Body;
use http::{HeaderMap, HeaderValue, StatusCode, header};

pub use body::{ResponseBody, request_body};
pub use json::{json_error, json_response};
pub use query::{Query, parse_number};
pub use site::{PublicUrl, Site};

pub type Request = http::Request<Body>;
pub type Response = http::Response<ResponseBody>;

/// Ties an answer to the log. It shows as 12 hex digits.
#[derive(Clone, Copy)]
pub struct RequestId([u8; 6]);

impl RequestId {
    pub fn random() -> Self {
        let [bytes @ .., _, _] = fastrand::u64(..).to_le_bytes();
        Self(bytes)
    }

    fn digits(self) -> hex::Buffer<6> {
        hex::Buffer::new().const_format(&self.0)
    }
}

impl From<RequestId> for HeaderValue {
    fn from(id: RequestId) -> Self {
        Self::from_str(id.digits().as_str()).expect("digits fit in a header")
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.digits().as_str())
    }
}

pub fn empty_response(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// A header's value, if it is there and is text.
pub fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

/// Sets a header, unless the text could not be one: no stored text may start a header of its own.
pub fn set_header(headers: &mut HeaderMap, name: impl header::IntoHeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_bytes(value.as_bytes()) {
        headers.insert(name, value);
    }
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
