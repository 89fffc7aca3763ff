//! GET and HEAD of an object: ranges, conditions, and headers that keep stored pages from running.

use std::ops::Range;

use holdall_store::{
    Body, ByteRange, Caller, Code, Error, Object, ObjectInfo, ObjectRef, ReadOptions, Result, Store, Timestamp,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, request};

use crate::{Response, ResponseBody, header_text, set_header};

/// A response, with what a front needs to add headers of its own.
pub struct Download {
    pub response: Response,
    pub info: ObjectInfo,
}

/// Answers a GET or HEAD. The range in `options` is usually the [`requested_range`].
pub async fn download(
    store: &Store,
    caller: &Caller,
    object: &ObjectRef,
    request: &request::Parts,
    mut options: ReadOptions,
) -> Result<Download> {
    let headers = &request.headers;
    let Object { info, range, mut body } = loop {
        let found = match fetch(store, caller, object, &request.method, &options).await {
            Err(error) if error.code == Code::InvalidRange => {
                let info = Box::pin(store.head(caller, object, options.version.as_deref())).await?;
                Err((error, info))
            }
            found => Ok(found?),
        };
        let info = found.as_ref().map_or_else(|(_, info)| info, |found| &found.info);
        if !passes(&Conditions::of(headers), object, info)? {
            let mut response = crate::empty_response(StatusCode::NOT_MODIFIED);
            add_validators(response.headers_mut(), info);
            return Ok(Download { response, info: info.clone() });
        }
        // A download that resumes on a changed object must start again. A date could miss a change within its second.
        if options.range.is_some()
            && header_text(headers, header::IF_RANGE).is_some_and(|seen| seen.trim_matches('"') != info.etag)
        {
            options.range = None;
            continue;
        }
        break found.map_err(|(error, _)| error)?;
    };
    // Damage at the start can still get a status of its own.
    body.peek(1).await?;
    let mut response = Response::new(ResponseBody(body));
    describe(response.headers_mut(), &info);
    response.headers_mut().insert(header::CONTENT_LENGTH, (range.end - range.start).into());
    if options.range.is_some() && !range.is_empty() {
        *response.status_mut() = StatusCode::PARTIAL_CONTENT;
        set_header(response.headers_mut(), header::CONTENT_RANGE, &content_range(&range, info.size));
    }
    Ok(Download { response, info })
}

async fn fetch(
    store: &Store,
    caller: &Caller,
    object: &ObjectRef,
    method: &Method,
    options: &ReadOptions,
) -> Result<Object> {
    if method != Method::HEAD {
        return store.get(caller, object, options.clone()).await;
    }
    let info = store.head(caller, object, options.version.as_deref()).await?;
    let range = options.range.map_or(Ok(0..info.size), |range| range.within(info.size))?;
    Ok(Object { info, range, body: Body::default() })
}

/// The one range that a request asks for. HTTP says to ignore a header that is malformed, and lets us ignore several.
pub fn requested_range(headers: &HeaderMap) -> Option<ByteRange> {
    parse_range(header_text(headers, header::RANGE)?)
}

pub fn parse_range(text: &str) -> Option<ByteRange> {
    // Digits past the size of any object still mean "to the end".
    let number = |text: &str| {
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().unwrap_or(u64::MAX))
    };
    match text.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", length) => Some(ByteRange::Suffix(number(length)?)),
        (start, "") => Some(ByteRange::from(number(start)?)),
        (start, last) => {
            let (start, last) = (number(start)?, number(last)?);
            (start <= last).then(|| ByteRange::Span { start, end: last.saturating_add(1) })
        }
    }
}

fn content_range(range: &Range<u64>, size: u64) -> String {
    format!("bytes {}-{}/{size}", range.start, range.end - 1)
}

/// The values of `If-Match`, `If-Unmodified-Since`, `If-None-Match` and `If-Modified-Since`.
pub struct Conditions<'a>(pub [Option<&'a str>; 4]);

impl<'a> Conditions<'a> {
    fn of(headers: &'a HeaderMap) -> Self {
        let names = [header::IF_MATCH, header::IF_UNMODIFIED_SINCE, header::IF_NONE_MATCH, header::IF_MODIFIED_SINCE];
        Self(names.map(|name| header_text(headers, name)))
    }
}

/// `false` if the client has this content already. The order is that of RFC 9110, section 13.2.2.
pub fn passes(conditions: &Conditions, object: &ObjectRef, info: &ObjectInfo) -> Result<bool> {
    let [if_match, unmodified_since, if_none_match, modified_since] = conditions.0;
    let matches = |etags: &str| etags.split(',').map(bare_etag).any(|etag| etag == "*" || etag == info.etag);
    let newer_than = |date: &str| parse_date(date).map(|date| info.modified.seconds() > date.seconds());
    if if_match.map(|etags| !matches(etags)).or_else(|| newer_than(unmodified_since?)) == Some(true) {
        return Err(Error::new(Code::PreconditionFailed, format!("{object} does not meet the request's conditions")));
    }
    Ok(if_none_match.map(|etags| !matches(etags)).or_else(|| newer_than(modified_since?)).unwrap_or(true))
}

pub fn quoted_etag(etag: &str) -> String {
    ["\"", etag, "\""].concat()
}

pub fn bare_etag(etag: &str) -> &str {
    etag.trim().trim_start_matches("W/").trim_matches('"')
}

pub fn parse_date(text: &str) -> Option<Timestamp> {
    httpdate::parse_http_date(text).ok().map(Timestamp::from)
}

pub fn format_date(time: Timestamp) -> String {
    httpdate::fmt_http_date(time.into())
}

fn add_validators(headers: &mut HeaderMap, info: &ObjectInfo) {
    set_header(headers, header::ETAG, &quoted_etag(&info.etag));
    set_header(headers, header::LAST_MODIFIED, &format_date(info.modified));
}

fn describe(headers: &mut HeaderMap, info: &ObjectInfo) {
    headers.reserve(16);
    for (name, value) in &info.attributes.headers {
        if let Ok(name) = HeaderName::try_from(name) {
            set_header(headers, name, value);
        }
    }
    add_validators(headers, info);
    set_header(headers, header::CONTENT_TYPE, &info.content_type);
    headers.insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    // Stored HTML or SVG gets no script, no form, nothing from elsewhere and an origin of its own.
    const SANDBOX: &str = "sandbox allow-downloads; default-src 'none'; img-src 'self' data:; media-src 'self' data:; style-src 'unsafe-inline'";
    headers.insert(header::CONTENT_SECURITY_POLICY, const { HeaderValue::from_static(SANDBOX) });
}

/// Browsers guess a legacy charset for text that names none. A byte-order mark still overrides this.
pub fn name_charset(Download { response, info }: &mut Download) {
    if info.content_type.starts_with("text/") && !info.content_type.contains(';') {
        set_header(response.headers_mut(), header::CONTENT_TYPE, &format!("{}; charset=utf-8", info.content_type));
    }
}
