//! How much a server takes on at once. What is past that gets 503 with `Retry-After`, before it costs anything.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use holdall_http::{Request, RequestId, Response, ResponseBody, header_text, json_error, room};
use holdall_store::Body;
use holdall_store::budget::busy;
use http::{HeaderValue, Method, StatusCode, header};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::observe::{Front, Handler};

const MAX_CONNECTIONS: u64 = 10_000;

/// Connections past the limit that are being told so. Further ones wait in the kernel's queue.
const MAX_SURPLUS: u64 = 256;

/// Each holds a file or two, and buffers of about half a MiB.
const MAX_TRANSFERS: u64 = 1024;

/// A body up to this size is no transfer, since its connection may buffer as much anyway.
const SMALL_BYTES: u64 = 256 << 10;

/// A connection this new is not asked to make way, as its first request may still be arriving.
const SETTLING_TIME: Duration = Duration::from_secs(1);

pub struct Admission {
    connections: Arc<Semaphore>,
    surplus: Arc<Semaphore>,
    transfers: Arc<Semaphore>,
    crowded: Notify,
}

/// A connection's place.
pub struct Seat {
    /// It gets one refusal, and is closed.
    pub is_surplus: bool,
    _permit: OwnedSemaphorePermit,
}

impl Admission {
    /// The limits leave descriptors for the store, however few the process may have.
    pub fn for_this_process() -> Self {
        #[cfg(unix)]
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        #[cfg(not(unix))]
        let descriptors = u64::MAX;
        let share = |most: u64, divisor: u64| Arc::new(Semaphore::new(most.min(descriptors / divisor) as usize));
        Self {
            connections: share(MAX_CONNECTIONS, 2),
            surplus: share(MAX_SURPLUS, 16),
            transfers: share(MAX_TRANSFERS, 8),
            crowded: Notify::new(),
        }
    }

    /// For a connection that was just accepted. If there is none, the oldest is asked to leave, so that a retry works.
    pub async fn seat(&self) -> Seat {
        if self.connections.available_permits() == 0 {
            self.crowded.notify_one();
        }
        let (permit, is_surplus) = tokio::select! {
            biased;
            permit = self.connections.clone().acquire_owned() => (permit, false),
            permit = self.surplus.clone().acquire_owned() => (permit, true),
        };
        Seat { is_surplus, _permit: permit.expect("the semaphores are never closed") }
    }

    /// Completes when the calling connection should close, once it has answered any request that it has begun.
    pub async fn must_make_way(&self) {
        tokio::time::sleep(SETTLING_TIME).await;
        self.crowded.notified().await;
    }

    fn transfer(&self) -> Option<OwnedSemaphorePermit> {
        self.transfers.clone().try_acquire_owned().ok()
    }
}

/// A handler, as one connection may use it.
pub struct Admitted<H> {
    pub handler: Arc<H>,
    pub admission: Arc<Admission>,
    pub seat: Seat,
}

impl<H: Handler> Handler for Admitted<H> {
    async fn answer(&self, request: Request, id: RequestId) -> (Front, Response) {
        let (front, mut response) = self.answer_if_able(request, id).await;
        if response.status() == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().entry(header::RETRY_AFTER).or_insert(HeaderValue::from_static("1"));
        }
        (front, response)
    }
}

impl<H: Handler> Admitted<H> {
    async fn answer_if_able(&self, request: Request, id: RequestId) -> (Front, Response) {
        let render = if is_signed_for_s3(&request) { holdall_s3::xml_error } else { json_error };
        let refusal = |front, what| (front, render(&busy(what), id));
        // A supervisor would restart a server that is only busy.
        if self.seat.is_surplus && !is_health_check(&request) {
            return refusal(Front::Other, "connections");
        }
        let is_upload = request.body().length().is_none_or(|length| length > SMALL_BYTES);
        let _upload = match is_upload.then(|| self.admission.transfer()) {
            Some(None) => return refusal(Front::Other, "transfers"),
            permit => permit,
        };
        // Any other method may have changed something by the time that its answer's size is known.
        let is_get = request.method() == Method::GET;
        let (front, response) = room::lodge(pin!(self.handler.answer(request, id))).await;
        if !is_get || response.body().0.length().is_none_or(|length| length <= SMALL_BYTES) {
            return (front, response);
        }
        match self.admission.transfer() {
            Some(permit) => (front, response.map(|body| holding(body, permit))),
            None => refusal(front, "transfers"),
        }
    }
}

fn holding(ResponseBody(body): ResponseBody, permit: OwnedSemaphorePermit) -> ResponseBody {
    let length = body.length();
    ResponseBody(Body::from_stream(body.inspect(move |_| _ = &permit), length))
}

fn is_health_check(request: &Request) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD)
        && matches!(request.uri().path().rsplit('/').next(), Some("health" | "healthz"))
}

/// Such a client reads errors in XML.
fn is_signed_for_s3(request: &Request) -> bool {
    header_text(request.headers(), header::AUTHORIZATION).is_some_and(|scheme| scheme.starts_with("AWS"))
        || request.uri().query().is_some_and(|query| query.contains("Signature="))
}
