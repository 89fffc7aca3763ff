//! What surrounds every request: its id, its metrics, and its lines in the log.

use std::cell::Cell;
use std::net::IpAddr;
use std::time::Instant;

use futures_util::{StreamExt, stream};
use holdall_http::{Request, RequestId, Response, ResponseBody};
use holdall_store::{Body, Caller, Code, ObjectRef, audit_refusal};
use http::{HeaderName, HeaderValue, Method, header};

use crate::logging::{REQUEST, RequestContext};
use crate::metrics::{METRICS, Raised};

/// Whatever a port serves.
pub trait Handler: Send + Sync + 'static {
    fn answer(&self, request: Request, id: RequestId) -> impl Future<Output = (Front, Response)> + Send;
}

/// The part of the server that answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Front {
    /// And the same routes in JSON.
    S3,
    Mcp,
    Link,
    Console,
    /// Health, metrics and metadata.
    Other,
}

impl Front {
    fn name(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Mcp => "mcp",
            Self::Link => "link",
            Self::Console => "console",
            Self::Other => "other",
        }
    }
}

pub fn observe(handler: &impl Handler, request: Request, peer: IpAddr) -> impl Future<Output = Response> + Send {
    let id = RequestId::random();
    REQUEST.scope(RequestContext { id, peer, was_refused: Cell::new(false) }, async move {
        let (began, _counted) = (Instant::now(), Raised::by_one(&METRICS.in_flight));
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let (front, mut response) = handler.answer(request, id).await;
        record(front, &method, uri.path(), &response, began);
        response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response.headers_mut().insert(const { HeaderName::from_static("x-request-id") }, id.into());
        if front == Front::Mcp { response.map(still_in_request) } else { response }
    })
}

fn record(front: Front, method: &Method, path: &str, response: &Response, began: Instant) {
    let (took, status) = (began.elapsed(), response.status().as_u16());
    METRICS.count_request(front.name(), method, response.status(), took);
    let code = (status >= 400).then(|| response.extensions().get::<Code>().copied()).flatten();
    // The store records its own refusals. This one did not get that far: its key, signature, link or origin was bad.
    if matches!(status, 401 | 403) && !REQUEST.with(|request| request.was_refused.get()) {
        let object = ObjectRef::from_url_path(path.trim_start_matches('/'));
        let target = object.map_or_else(|_| path.into(), |object| object.to_string());
        audit_refusal(Caller::anonymous().label(), "authenticate", &target, code.unwrap_or(Code::AccessDenied));
    }
    let (front, method, error, ms) =
        (front.name(), method.as_str(), code.map(Code::as_str), took.as_micros() as f64 / 1e3);
    // Clients ask for what is absent all the time.
    if status >= 400 && status != 404 {
        tracing::info!(front, method, path, status, error, ms, "request");
    } else {
        tracing::debug!(front, method, path, status, error, ms, "request");
    }
}

/// A tool call whose answer is streamed goes on working inside the body.
fn still_in_request(ResponseBody(mut body): ResponseBody) -> ResponseBody {
    if body.length().is_some() {
        return ResponseBody(body);
    }
    let request = REQUEST.get();
    let chunks = stream::poll_fn(move |context| REQUEST.sync_scope(request.clone(), || body.poll_next_unpin(context)));
    ResponseBody(Body::from_stream(chunks, None))
}
