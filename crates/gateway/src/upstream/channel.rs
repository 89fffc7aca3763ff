//! JSON-RPC with one upstream: requests in flight, and whom each message that arrives is for.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use holdall_rpc::{Members, Message, Raw, RpcError, empty, meta, raw};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::http::Endpoint;
use super::{Failure, LIST_CHANGES, child};
use crate::Transport;

/// Past this many, a slow client's notifications are dropped, so that it holds up nobody else.
pub const WAITING_EVENTS: usize = 1024;

/// With this much waiting for a child to read it, further requests are refused.
const MAX_UNWRITTEN_BYTES: usize = 512 << 20;

pub type Headers = Vec<(String, String)>;

/// A result is checked JSON, and a slice of the message that it came in.
pub type Outcome = Result<Bytes, Failure>;

pub enum Event {
    Notice(String, Raw),
    Ask(Ask),
}

/// A legacy upstream's request to the client. Dropping it refuses it.
pub struct Ask {
    pub method: String,
    pub params: Raw,
    reply: oneshot::Sender<Result<Raw, RpcError>>,
}

impl Ask {
    /// Whether a client with these capabilities takes it.
    pub fn suits(&self, capabilities: &serde_json::Value) -> bool {
        capabilities.get(self.method.split('/').next().unwrap_or_default()).is_some()
    }

    pub fn reply(self, outcome: Result<Raw, RpcError>) {
        let _ = self.reply.send(outcome);
    }

    /// Replies with the answer, unless the upstream withdraws the request first.
    pub async fn reply_with(mut self, answer: impl Future<Output = Result<Raw, RpcError>>) {
        tokio::select! {
            outcome = answer => self.reply(outcome),
            () = self.reply.closed() => {}
        }
    }
}

enum Wire {
    Child(mpsc::UnboundedSender<Vec<u8>>),
    Http(Arc<Endpoint>),
}

struct Pending {
    events: mpsc::Sender<Event>,
    outcome: oneshot::Sender<Outcome>,
    /// Whose it is, if it is a request that can cause logs and requests to the client.
    caller: Option<String>,
    is_stream: bool,
}

pub struct Channel {
    wire: Wire,
    last_id: AtomicU64,
    pub unwritten_bytes: AtomicUsize,
    pending: Mutex<BTreeMap<u64, Pending>>,
    /// By the text of their ids.
    asks: Mutex<HashMap<String, AbortHandle>>,
    /// Takes what belongs to no request.
    unsolicited: mpsc::Sender<Event>,
    pub closed: CancellationToken,
    cause: OnceLock<String>,
}

impl Channel {
    pub fn open(transport: &Transport, unsolicited: mpsc::Sender<Event>) -> Result<Arc<Self>, Failure> {
        let channel = |wire| {
            let (last_id, unwritten_bytes, pending, asks, closed, cause) = Default::default();
            Arc::new(Self { wire, last_id, unwritten_bytes, pending, asks, unsolicited, closed, cause })
        };
        match transport {
            Transport::Http { url, headers } => Ok(channel(Wire::Http(Endpoint::new(url, headers)?))),
            Transport::Stdio(program) => {
                let (input, lines) = mpsc::unbounded_channel();
                let channel = channel(Wire::Child(input));
                child::start(program, channel.clone(), lines).map(|()| channel)
            }
        }
    }

    pub fn endpoint(&self) -> Option<&Arc<Endpoint>> {
        if let Wire::Http(endpoint) = &self.wire { Some(endpoint) } else { None }
    }

    /// Fails every request in flight, and ends the process or the session.
    pub fn close(&self, cause: impl Into<String>) {
        let _ = self.cause.set(cause.into());
        self.closed.cancel();
        self.pending.lock().clear();
    }

    pub fn cause(&self) -> String {
        self.cause.get().cloned().unwrap_or_default()
    }

    /// Sends a request. `params` is given its id, which is also the token that progress is expected under.
    pub fn request(
        self: &Arc<Self>,
        method: &str,
        params: impl FnOnce(u64) -> Raw,
        headers: Headers,
        caller: Option<String>,
    ) -> Flight {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let ((sink, events), (settle, outcome)) = (mpsc::channel(WAITING_EVENTS), oneshot::channel());
        let is_stream = method == "subscriptions/listen";
        self.pending.lock().insert(id, Pending { events: sink, outcome: settle, caller, is_stream });
        let line = Message::Request { id: raw(&id), method: method.into(), params: params(id) }.to_line();
        // A modern request, which is one with headers, is cancelled over HTTP by closing its stream.
        let announces_cancel = method != "initialize" && (headers.is_empty() || self.endpoint().is_none());
        let mut exchange = None;
        match &self.wire {
            _ if self.closed.is_cancelled() => self.settle(id, Err(Failure::Unavailable(self.cause()))),
            Wire::Child(_) if self.unwritten_bytes.load(Ordering::Relaxed) > MAX_UNWRITTEN_BYTES => {
                self.settle(id, Err(Failure::Unavailable("is not reading the requests that it was sent".into())));
            }
            Wire::Child(input) => self.queue(input, line),
            Wire::Http(endpoint) => {
                let task = tokio::spawn(endpoint.clone().exchange(self.clone(), id, line, headers));
                exchange = Some(AbortOnDropHandle::new(task));
            }
        }
        Flight { channel: self.clone(), id, events, outcome, announces_cancel, exchange }
    }

    pub async fn notify(&self, method: &str, params: Raw) {
        self.send(Message::Notification { method: method.into(), params }).await;
    }

    async fn send(&self, message: Message) {
        match &self.wire {
            Wire::Child(input) => self.queue(input, message.to_line()),
            Wire::Http(endpoint) => drop(self.closed.run_until_cancelled(endpoint.deliver(message.to_line())).await),
        }
    }

    fn queue(&self, input: &mpsc::UnboundedSender<Vec<u8>>, line: Vec<u8>) {
        self.unwritten_bytes.fetch_add(line.len(), Ordering::Relaxed);
        let _ = input.send(line);
    }

    /// Whether a caller is waiting for an answer.
    pub fn is_busy(&self) -> bool {
        self.pending.lock().values().any(|pending| pending.caller.is_some())
    }

    pub fn settle(&self, id: u64, outcome: Outcome) {
        if let Some(pending) = self.pending.lock().remove(&id) {
            let _ = pending.outcome.send(outcome);
        }
    }

    pub fn is_pending(&self, id: u64) -> bool {
        self.pending.lock().contains_key(&id)
    }

    /// Takes a line from the upstream. `stream` is the request on whose HTTP response it came.
    pub fn receive(self: &Arc<Self>, line: &Bytes, stream: Option<u64>) {
        let text = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line).trim_ascii();
        let settle = |id: &str, outcome| {
            if let Some(id) = id.trim_matches('"').parse().ok().or(stream) {
                self.settle(id, outcome);
            }
        };
        if let Some((id, result)) = Message::result_in(text) {
            return settle(id.get(), Ok(line.slice_ref(result.get().as_bytes())));
        }
        match Message::parse(text) {
            Ok(Message::Response { id, outcome: Err(error) }) => settle(id.get(), Err(error.into())),
            Ok(Message::Request { id, method, params }) => self.asked(id, method, params, stream),
            Ok(Message::Notification { method, params }) => self.noticed(method, params, stream),
            // Its request would otherwise wait for ever.
            Err(error) if text.starts_with(b"{") && memchr::memmem::find(text, b"\"jsonrpc\"").is_some() => {
                let id = Message::id_near_an_end(text).unwrap_or_default();
                settle(id.get(), Err(Failure::Interrupted(format!("sent a broken answer: {}", error.message))));
            }
            // Many servers print banners and logs among their messages.
            _ => {}
        }
    }

    fn noticed(&self, method: String, params: Raw, stream: Option<u64>) {
        let members = Members::of(&params).unwrap_or_default();
        let named = match &*method {
            "notifications/cancelled" => {
                // A modern upstream ends a stream of ours in this way. A legacy one has no such streams.
                let is_stream = |id: &u64| self.pending.lock().get(id).is_some_and(|pending| pending.is_stream);
                if let Some(id) = members.read("requestId").filter(is_stream) {
                    self.settle(id, Err(Failure::Interrupted("ended the subscription".into())));
                }
                let withdrawn = members.get("requestId").and_then(|id| self.asks.lock().remove(id.get()));
                return withdrawn.iter().for_each(AbortHandle::abort);
            }
            _ if method == "notifications/resources/updated" || LIST_CHANGES.contains(&&*method) => {
                return drop(self.unsolicited.try_send(Event::Notice(method, params)));
            }
            "notifications/progress" => Some(members.read("progressToken").unwrap_or_default()),
            _ => members.read::<Members>("_meta").and_then(|metadata| metadata.read(meta::SUBSCRIPTION)),
        };
        self.route(Event::Notice(method, params), named.or(stream));
    }

    fn asked(self: &Arc<Self>, id: Raw, method: String, params: Raw, stream: Option<u64>) {
        let (reply, replied) = oneshot::channel();
        let ask = Ask { method, params, reply };
        if ask.method == "ping" {
            ask.reply(Ok(empty()))
        } else {
            self.route(Event::Ask(ask), stream)
        }
        let (channel, key, mut asks) = (self.clone(), id.get().to_owned(), self.asks.lock());
        let answering = tokio::spawn(async move {
            let refusal = |_| Err(RpcError::new(RpcError::NO_SUCH_METHOD, "no client can take this request now"));
            let Some(outcome) = channel.closed.run_until_cancelled(replied).await else { return };
            channel.asks.lock().remove(id.get());
            channel.send(Message::Response { id, outcome: outcome.unwrap_or_else(refusal) }).await;
        });
        asks.insert(key, answering.abort_handle());
    }

    /// On stdio nothing says which request caused an event. It goes to the newest, unless several callers have one.
    fn route(&self, event: Event, request: Option<u64>) {
        let pending = self.pending.lock();
        let mut candidates = pending.values().rev().filter(|pending| pending.caller.is_some());
        let sink = match (request, candidates.next()) {
            (Some(id), _) => pending.get(&id).map(|pending| &pending.events),
            (None, Some(newest)) => candidates.all(|other| other.caller == newest.caller).then_some(&newest.events),
            (None, None) => Some(&self.unsolicited),
        };
        if let Some(sink) = sink {
            let _ = sink.try_send(event);
        }
    }
}

/// A request that the upstream is working on. Dropping it cancels the request.
pub struct Flight {
    channel: Arc<Channel>,
    id: u64,
    events: mpsc::Receiver<Event>,
    outcome: oneshot::Receiver<Outcome>,
    announces_cancel: bool,
    exchange: Option<AbortOnDropHandle<()>>,
}

impl Flight {
    /// `None` once the outcome is there.
    pub async fn event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// Passes over any events that are left.
    pub async fn outcome(mut self) -> Outcome {
        while self.event().await.is_some() {}
        (&mut self.outcome).await.unwrap_or_else(|_| Err(Failure::Interrupted(self.channel.cause())))
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if self.channel.pending.lock().remove(&self.id).is_none() {
            // The response is read to its end, so that its connection can be used again.
            self.exchange.take().map(AbortOnDropHandle::detach);
        } else if let (true, Ok(runtime)) = (self.announces_cancel, tokio::runtime::Handle::try_current()) {
            let (channel, params) = (self.channel.clone(), raw(&json!({"requestId": self.id})));
            runtime.spawn(async move { channel.notify("notifications/cancelled", params).await });
        }
    }
}
