//! An upstream over Streamable HTTP.

use std::error::Error;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use holdall_rpc::{Message, RpcError, Version, headers};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, Url, redirect};
use tokio::io::AsyncBufRead;
use tokio_util::io::StreamReader;

use super::channel::{Channel, Headers};
use super::{Failure, lines};

const EVENT_STREAM: &str = "text/event-stream";
const CONNECT_TIME: Duration = Duration::from_secs(10);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

pub struct Endpoint {
    client: Client,
    url: Url,
    /// Both are set by a legacy handshake.
    session: OnceLock<HeaderValue>,
    version: OnceLock<Version>,
}

impl Endpoint {
    pub fn new(url: &Url, headers: &HeaderMap) -> Result<Arc<Self>, Failure> {
        let origin = url.origin();
        // The configured headers are secrets, and so never follow a redirect elsewhere.
        let redirects = redirect::Policy::custom(move |attempt| {
            let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
            let follows = keeps_body && attempt.url().origin() == origin && attempt.previous().len() < 4;
            if follows { attempt.follow() } else { attempt.stop() }
        });
        let mut client = Client::builder().user_agent(concat!("holdall/", env!("CARGO_PKG_VERSION")));
        client = client.default_headers(headers.clone()).redirect(redirects).connect_timeout(CONNECT_TIME);
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            client = client.no_proxy();
        }
        if url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        let client = client.build().map_err(|error| Failure::Unavailable(unreachable(error)))?;
        Ok(Arc::new(Self { client, url: url.clone(), session: OnceLock::new(), version: OnceLock::new() }))
    }

    fn request(&self, method: Method) -> RequestBuilder {
        let mut request = self.client.request(method, self.url.clone());
        if let Some(session) = self.session.get() {
            request = request.header(headers::SESSION, session);
        }
        if let Some(version) = self.version.get() {
            request = request.header(headers::VERSION, version.as_str());
        }
        request
    }

    fn post(&self, line: Vec<u8>) -> RequestBuilder {
        let request = self.request(Method::POST).header(CONTENT_TYPE, "application/json");
        request.header(ACCEPT, "application/json, text/event-stream").body(line)
    }

    /// Sends a message that gets no answer.
    pub async fn deliver(&self, line: Vec<u8>) {
        let _ = self.post(line).timeout(CONNECT_TIME).send().await;
    }

    /// Sends the request `id`, and hands the channel all that comes back.
    pub async fn exchange(self: Arc<Self>, channel: Arc<Channel>, id: u64, line: Vec<u8>, extra: Headers) {
        let opens_session = extra.is_empty();
        let request = extra.into_iter().fold(self.post(line), |request, (name, value)| request.header(name, value));
        let failure = match request.send().await {
            Err(error) if error.is_connect() => Failure::Unavailable(unreachable(error)),
            Err(error) => Failure::Interrupted(unreachable(error)),
            Ok(response) if !response.status().is_success() => self.refusal(response).await,
            Ok(response) => {
                if let Some(session) = response.headers().get(headers::SESSION).filter(|_| opens_session) {
                    let _ = self.session.set(session.clone());
                }
                Failure::Interrupted(match self.read_answer(response, &channel, id).await {
                    Ok(()) => "ended its response without an answer".into(),
                    Err(error) => format!("broke off its response: {error}"),
                })
            }
        };
        let session_is_lost = matches!(failure, Failure::SessionEnded);
        channel.settle(id, Err(failure));
        if session_is_lost {
            channel.close(Failure::SessionEnded.to_string());
        }
    }

    async fn refusal(&self, response: Response) -> Failure {
        let status = response.status();
        let text = lines::whole(&mut body(response)).await.unwrap_or_default();
        let error = match Message::parse(&text) {
            Ok(Message::Response { outcome: Err(error), .. }) => Some(error),
            _ => None,
        };
        let blames_session = error.as_ref().is_none_or(|error| error.message.to_lowercase().contains("session"));
        let blames_method = error.as_ref().is_some_and(|error| error.code == RpcError::NO_SUCH_METHOD);
        match (status.as_u16(), error) {
            (401 | 403, _) => Failure::Unavailable(format!("answered {status}; check its configured headers")),
            (404, _) if !blames_method && self.session.get().is_some() => Failure::SessionEnded,
            // The protocol says 404, but servers that were built from the SDK's examples say 400.
            (400, _) if blames_session && self.session.get().is_some() => Failure::SessionEnded,
            (_, Some(error)) => error.into(),
            (404 | 405, _) => Failure::Unavailable(format!("answered {status}; its URL must be for Streamable HTTP")),
            _ if status.is_server_error() => Failure::Interrupted(format!("answered {status}")),
            _ => Failure::Unavailable(format!("answered {status}")),
        }
    }

    async fn read_answer(&self, response: Response, channel: &Arc<Channel>, id: u64) -> io::Result<()> {
        if !is_stream(&response) {
            channel.receive(&lines::whole(&mut body(response)).await?, Some(id));
            return Ok(());
        }
        let mut stream = EventStream { channel, request: Some(id), last_event: None, retry: RECONNECT_AFTER };
        let mut read = stream.read(response).await;
        // A legacy server may close a stream early, and go on in another. The request is not sent again.
        while channel.is_pending(id) && stream.last_event.is_some() && self.version.get().is_some() {
            tokio::time::sleep(stream.retry).await;
            let Some(response) = self.open_stream(&stream).await.ok().filter(is_stream) else { break };
            read = stream.read(response).await;
        }
        read
    }

    async fn open_stream(&self, stream: &EventStream<'_>) -> reqwest::Result<Response> {
        let request = self.request(Method::GET).header(ACCEPT, EVENT_STREAM);
        stream.last_event.iter().fold(request, |request, id| request.header("last-event-id", id)).send().await
    }

    pub fn begin_session(&self, version: Version) {
        let _ = self.version.set(version);
    }

    /// Reads what a legacy server sends outside any request.
    pub async fn listen(self: Arc<Self>, channel: Arc<Channel>) {
        let mut stream = EventStream { channel: &channel, request: None, last_event: None, retry: RECONNECT_AFTER };
        let mut was_open = false;
        loop {
            match self.open_stream(&stream).await {
                Ok(response) if is_stream(&response) => drop(stream.read(response).await),
                // Its subscriptions have ended with the session.
                Ok(response) if was_open && matches!(response.status().as_u16(), 400 | 404) => {
                    return channel.close(Failure::SessionEnded.to_string());
                }
                // A server that has not yet seen the old stream end says 409.
                Ok(response) if !matches!(response.status().as_u16(), 408 | 409 | 429 | 500..) => return,
                _ => tokio::time::sleep(RECONNECT_AFTER * 4).await,
            }
            was_open = true;
            tokio::time::sleep(stream.retry).await;
        }
    }

    pub async fn end_session(&self) {
        if self.session.get().is_some() {
            let _ = self.request(Method::DELETE).timeout(RECONNECT_AFTER).send().await;
        }
    }
}

struct EventStream<'a> {
    channel: &'a Arc<Channel>,
    request: Option<u64>,
    last_event: Option<HeaderValue>,
    retry: Duration,
}

impl EventStream<'_> {
    async fn read(&mut self, response: Response) -> io::Result<()> {
        let (mut input, mut data) = (body(response), Vec::<Bytes>::new());
        let mut event_bytes = 0;
        while let Some(line) = lines::next_line(&mut input).await? {
            event_bytes = if data.is_empty() { 0 } else { event_bytes } + line.len();
            if event_bytes > lines::MAX_MESSAGE_BYTES {
                return Err(lines::too_large());
            }
            let mut parts = line.splitn(2, |byte| *byte == b':');
            match (parts.next().unwrap_or_default(), parts.next().map(<[u8]>::trim_ascii)) {
                (b"data", Some(value)) => data.push(line.slice_ref(value)),
                (b"id", Some(value)) => self.last_event = HeaderValue::from_bytes(value).ok(),
                (b"retry", Some(value)) => {
                    let asked = String::from_utf8_lossy(value).parse().map_or(self.retry, Duration::from_millis);
                    self.retry = asked.max(RECONNECT_AFTER / 10);
                }
                (b"\n" | b"\r\n", None) => match &*std::mem::take(&mut data) {
                    [message] => self.channel.receive(message, self.request),
                    pieces => self.channel.receive(&pieces.join(&b'\n').into(), self.request),
                },
                _ => {}
            }
        }
        Ok(())
    }
}

fn is_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    response.status().is_success() && content_type.starts_with(EVENT_STREAM.as_bytes())
}

fn body(response: Response) -> impl AsyncBufRead + Unpin {
    StreamReader::new(Box::pin(response.bytes_stream().map_err(|error| io::Error::other(error.without_url()))))
}

/// The URL stays out, since it may hold a key.
fn unreachable(error: reqwest::Error) -> String {
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
    format!("could not be reached: {}", cause.unwrap_or(&error))
}
