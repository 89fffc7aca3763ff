//! The two transports. Each serves every revision of the protocol that rmcp knows.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use holdall_store::{Body, Error, Result};
use http::{HeaderValue, Request, Response, header};
use http_body::Frame;
use http_body_util::StreamBody;
use http_body_util::combinators::BoxBody;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use crate::Session;
use crate::handler::Handler;

/// Far more than a model writes. Larger files go by link.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// Serves one client on standard input and output, until it closes them.
pub async fn serve_stdio(session: Session) -> Result<()> {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let transport = AsyncRwTransport::new_server(input, output).with_max_line_length(MAX_MESSAGE_BYTES);
    match Handler::Stdio(session).serve(transport).await {
        Ok(running) => Ok(running.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Error::internal(error)),
    }
}

/// Streamable HTTP without sessions, so that any request can go to any process, before or after a restart.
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
