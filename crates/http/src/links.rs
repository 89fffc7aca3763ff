//! Serving links. The path is all the authority there is, so they work from curl with no header.

use holdall_store::{
    Body, Caller, Code, Error, Link, LinkAction, PATH_ESCAPES, ReadOptions, Result, Store, WriteOptions,
};
use http::{HeaderValue, Method, StatusCode, header, request};
use percent_encoding::utf8_percent_encode;
use serde_json::json;

use crate::download::{Download, download, requested_range, set};
use crate::{Request, Response, declared_type, header_text, json_error, json_response};

/// Answers a request whose `path`, less any prefix, starts with [`holdall_store::LINK_ROUTE`].
pub async fn serve(store: &Store, path: &str, request: Request) -> Response {
    let mut response = follow(store, path, request).await.unwrap_or_else(|error| json_error(&error));
    // The URL is a secret, and what it names can change.
    response.headers_mut().insert(header::REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    response
}

async fn follow(store: &Store, path: &str, request: Request) -> Result<Response> {
    let (link, caller) = store.redeem(path)?;
    let (request, body) = request.into_parts();
    let wrong_method = |kind, usage| {
        let message = format!("this is {kind} link, and does not allow {}", request.method);
        Err(Error::new(Code::AccessDenied, message).with_hint(format!("Use it as in `{usage}`.")))
    };
    match (&link.action, &request.method) {
        (LinkAction::Download { version }, &Method::GET | &Method::HEAD) => {
            let options = ReadOptions { version: version.clone(), range: requested_range(&request.headers) };
            Ok(for_browsers(download(store, &caller, &link.object, &request, options).await?, &link))
        }
        (&LinkAction::Upload { max_bytes, ttl }, &Method::PUT) => {
            let options = WriteOptions { max_size: max_bytes, ttl, ..WriteOptions::default() };
            upload(store, &caller, &link, &request, body, options).await
        }
        (LinkAction::Download { .. }, _) => wrong_method("a download", "curl -o FILE URL"),
        (LinkAction::Upload { .. }, _) => wrong_method("an upload", "curl -T FILE URL"),
    }
}

fn for_browsers(Download { mut response, info }: Download, link: &Link) -> Response {
    let headers = response.headers_mut();
    if !headers.contains_key(header::CONTENT_DISPOSITION) {
        let name = utf8_percent_encode(link.object.file_name(), PATH_ESCAPES);
        set(headers, header::CONTENT_DISPOSITION, &format!("inline; filename*=UTF-8''{name}"));
    }
    // Browsers would guess a legacy charset. A byte-order mark still overrides this.
    if info.content_type.starts_with("text/") && !info.content_type.contains(';') {
        set(headers, header::CONTENT_TYPE, &format!("{}; charset=utf-8", info.content_type));
    }
    response
}

async fn upload(
    store: &Store,
    caller: &Caller,
    link: &Link,
    request: &request::Parts,
    body: Body,
    mut options: WriteOptions,
) -> Result<Response> {
    options.content_type = declared_type(&request.headers);
    // Each of these would store something other than the file.
    let is_form = options.content_type.as_ref().is_some_and(|declared| declared.starts_with("multipart/form-data"));
    if is_form || request.headers.contains_key(header::CONTENT_RANGE) {
        return Err(Error::new(Code::InvalidRequest, "the body must be the whole file, not a form or a range")
            .with_hint("Use the link as in `curl -T FILE URL`."));
    }
    if let Some(encoding) = header_text(&request.headers, header::CONTENT_ENCODING) {
        options.attributes.headers.insert(header::CONTENT_ENCODING.to_string(), encoding.into());
    }
    options.condition = crate::write_condition(&request.headers);
    let info = store.put(caller, &link.object, body, options).await?;
    let stored = json!({"ref": link.object.to_string(), "size": info.size, "etag": info.etag, "content_type": info.content_type});
    let mut response = json_response(StatusCode::OK, &stored);
    set(response.headers_mut(), header::ETAG, &format!("\"{}\"", info.etag));
    Ok(response)
}
