//! Streamable HTTP.

mod sessions;
mod stream;

use std::sync::Arc;

use holdall_http::{Request, Response, empty_response, header_text, room, set_header};
use holdall_store::{Body, Code};
use http::{HeaderMap, Method, StatusCode, header};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::connection::OUTBOX_LINES;
use crate::dispatch::{Origin, Reply};
use crate::{Connection, MAX_MESSAGE_BYTES, RpcError, Service, Version, headers};
use sessions::{Found, Sessions};
use stream::{Exchange, Step};

/// A reply is one JSON body, unless a notification or a long wait comes before it.
pub struct HttpEndpoint {
    /// Streams every reply to a client that names `text/event-stream`.
    pub prefer_streams: bool,
    pub max_message_bytes: usize,
    /// Whether a session that is unknown here may be alive in another process.
    pub has_replicas: bool,
    sessions: Sessions,
    closing: CancellationToken,
}

impl HttpEndpoint {
    /// Streams end once `closing` is cancelled.
    pub fn new(closing: CancellationToken) -> Self {
        Self {
            prefer_streams: false,
            max_message_bytes: MAX_MESSAGE_BYTES,
            has_replicas: false,
            sessions: Sessions::default(),
            closing,
        }
    }

    /// The server must have checked the request's token, Host and Origin. Sessions belong to the name `caller`.
    pub async fn handle(&self, service: Arc<dyn Service>, caller: &str, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let modern =
            header_text(&head.headers, headers::VERSION).and_then(Version::named).is_some_and(Version::is_modern);
        let id = header_text(&head.headers, headers::SESSION).filter(|_| !modern);
        let session = match id.map(|id| self.sessions.find(caller, id)) {
            Some(Found::Live(session)) => Some(session),
            Some(Found::Ended) => return refusal(StatusCode::NOT_FOUND, "the session has ended"),
            Some(Found::Unknown) | None => None,
        };
        match (&head.method, session) {
            (&Method::POST, session) => self.post(service, caller, session, head.headers, body).await,
            (&Method::GET, Some(session)) => {
                let (outbox, lines) = mpsc::channel(OUTBOX_LINES);
                session.attach(outbox);
                let answering = Box::pin(async move {
                    session.closed().await;
                    None
                });
                Exchange { lines, answering }.into_response(Step::Silence)
            }
            (&Method::DELETE, Some(_)) => {
                self.sessions.end(caller, id.unwrap_or_default());
                empty_response(StatusCode::OK)
            }
            // A restart has lost what the client subscribed to, and this tells it to start again.
            (&Method::GET, None) if id.is_some() && !self.has_replicas => {
                refusal(StatusCode::NOT_FOUND, "the session has ended")
            }
            _ => {
                let mut response = refusal(StatusCode::METHOD_NOT_ALLOWED, "outside a session, messages go by POST");
                set_header(response.headers_mut(), header::ALLOW, "POST");
                response
            }
        }
    }

    async fn post(
        &self,
        service: Arc<dyn Service>,
        caller: &str,
        session: Option<Connection>,
        given: HeaderMap,
        body: Body,
    ) -> Response {
        // A web page can send other types to any address without asking first.
        let content_type = header_text(&given, header::CONTENT_TYPE).unwrap_or_default();
        if !content_type.split(';').next().is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
            return refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the Content-Type must be application/json");
        }
        let text = match room::receive(body, self.max_message_bytes as u64).await {
            Ok(text) => text,
            Err(error) if error.code == Code::EntityTooLarge => {
                let message = format!("a message may have {} MiB", self.max_message_bytes >> 20);
                return refusal(StatusCode::PAYLOAD_TOO_LARGE, &message);
            }
            Err(error) if error.code == Code::ServiceUnavailable => {
                return refusal(StatusCode::SERVICE_UNAVAILABLE, &error.to_string());
            }
            Err(error) => return refusal(StatusCode::BAD_REQUEST, &error.message),
        };
        let accepts = |name| header_text(&given, header::ACCEPT).is_some_and(|accept| accept.contains(name));
        let may_stream = accepts("text/event-stream") || !accepts("application/json");
        let must_stream = accepts("text/event-stream") && (self.prefer_streams || !accepts("application/json"));

        let opened = is_handshake(&text).then(|| Connection::new(self.closing.child_token(), None));
        let connection = opened.clone().or(session);
        let closing = connection.as_ref().map_or(&self.closing, Connection::closing).clone();
        let (outbox, mut lines) = mpsc::channel(OUTBOX_LINES);
        if !may_stream {
            lines.close();
        }
        let origin = Origin { service, connection, headers: Some(given), outbox, closing };
        let mut exchange = Exchange { lines, answering: Box::pin(async move { origin.receive(text).await }) };
        let step =
            if may_stream { exchange.step().await } else { Step::Done(Vec::new(), (&mut exchange.answering).await) };
        let mut response = match step {
            Step::Done(_, None) => empty_response(StatusCode::ACCEPTED),
            Step::Done(before, Some(reply)) if before.is_empty() && (!must_stream || reply.status != 200) => {
                json(reply)
            }
            step => exchange.into_response(step),
        };
        if let Some(connection) = opened.filter(|connection| connection.client().is_some()) {
            set_header(response.headers_mut(), headers::SESSION, &self.sessions.add(caller, connection));
        }
        response
    }
}

fn is_handshake(text: &[u8]) -> bool {
    // The search spares other messages a second parse.
    memchr::memmem::find(text, b"\"initialize\"").is_some()
        && matches!(crate::Message::parse(text), Ok(crate::Message::Request { method, .. }) if method == "initialize")
}

fn json(reply: Reply) -> Response {
    let mut response = Response::new(reply.line.into());
    *response.status_mut() = StatusCode::from_u16(reply.status).unwrap_or_default();
    set_header(response.headers_mut(), header::CONTENT_TYPE, "application/json");
    response
}

fn refusal(status: StatusCode, message: &str) -> Response {
    json(Reply { status: status.as_u16(), ..Reply::refusal(b"", RpcError::new(RpcError::INVALID_REQUEST, message)) })
}
