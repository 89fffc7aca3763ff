//! Streamable HTTP.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use holdall_store::Body;
use http::{HeaderValue, Request, Response, header};
use http_body::Frame;
use http_body_util::StreamBody;
use http_body_util::combinators::BoxBody;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::MAX_MESSAGE_BYTES;
use crate::Session;
use crate::handler::Handler;

/// It has no sessions, so that any request can go to any process, before or after a restart.
pub struct HttpEndpoint(StreamableHttpService<Handler, NeverSessionManager>);

impl Default for HttpEndpoint {
    fn default() -> Self {
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .disable_allowed_hosts();
        Self(StreamableHttpService::new(|| Ok(Handler::Http), Arc::default(), config))
    }
}

impl HttpEndpoint {
    /// The server must have checked the request's token, Host and Origin.
    pub async fn handle(&self, session: Session, mut request: Request<Body>) -> Response<BoxBody<Bytes, Infallible>> {
        // rmcp insists that both types are named, though it answers in JSON. curl's `*/*` should do.
        let accept = request.headers().get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
        if accept.is_none_or(|accept| accept.contains("*/*") || accept.contains("application/json")) {
            request
                .headers_mut()
                .insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        }
        request.extensions_mut().insert(Arc::new(session));
        self.0.handle(request.map(|body| StreamBody::new(body.map(|chunk| chunk.map(Frame::data))))).await
    }
}
