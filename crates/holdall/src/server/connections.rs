//! Accepting connections and speaking HTTP/1.1 on them.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use holdall_http::{Request, request_body};
use holdall_store::Body;
use http::{HeaderValue, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::admission::{Admission, Admitted, Seat};
use super::observe::{Handler, observe};
use super::wire::Wire;
use crate::metrics::{METRICS, Raised};

const HANDSHAKE_TIME: Duration = Duration::from_secs(20);

/// For a request's head to arrive. It also ends a connection that sits idle.
const HEAD_TIME: Duration = Duration::from_secs(120);

const LINGER_TIME: Duration = Duration::from_secs(10);

/// In place of each of those, for a connection whose seat others are waiting for.
const CROWDED_TIME: Duration = Duration::from_secs(1);

/// What a connection may buffer in each direction, and so also the limit on a request's head.
const BUFFER_BYTES: usize = 128 << 10;

/// The connections that were open when the listener closed.
pub struct Draining(watch::Sender<()>);

impl Draining {
    /// Completes once each has answered the request that it had begun.
    pub async fn finished(&self) {
        self.0.closed().await;
    }

    pub fn remaining(&self) -> usize {
        self.0.receiver_count()
    }
}

/// Serves until `stop`. Every request gets an id, is counted and is logged, whatever answers it.
pub async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    handler: Arc<impl Handler>,
    stop: impl Future<Output = ()>,
) -> Draining {
    let (stopping, _) = watch::channel(());
    let (mut stop, admission) = (pin!(stop), Arc::new(Admission::for_this_process()));
    loop {
        let accepted = tokio::select! {
            accepted = accept(&listener, &admission) => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((stream, peer, seat)) => {
                let admitted = Admitted { handler: handler.clone(), admission: admission.clone(), seat };
                tokio::spawn(connect(stream, peer.ip(), tls.clone(), admitted, stopping.subscribe()));
            }
            // Usually for lack of descriptors, which come back as connections end.
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    stopping.send_replace(());
    Draining(stopping)
}

async fn accept(listener: &TcpListener, admission: &Admission) -> std::io::Result<(TcpStream, SocketAddr, Seat)> {
    let (stream, peer) = listener.accept().await?;
    Ok((stream, peer, admission.seat().await))
}

async fn connect(
    stream: TcpStream,
    peer: IpAddr,
    tls: Option<TlsAcceptor>,
    admitted: Admitted<impl Handler>,
    stopping: watch::Receiver<()>,
) {
    let _counted = Raised::by_one(&METRICS.connections);
    // Otherwise a small answer can wait 40 ms for the client's delayed acknowledgement.
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(stream, peer, &admitted, stopping).await };
    let patience = if admitted.seat.is_surplus { CROWDED_TIME } else { HANDSHAKE_TIME };
    if let Ok(Ok(stream)) = timeout(patience, Box::pin(tls.accept(stream))).await {
        Box::pin(converse(stream, peer, &admitted, stopping)).await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: IpAddr,
    admitted: &Admitted<impl Handler>,
    mut stopping: watch::Receiver<()>,
) {
    let continue_wanted = Arc::new(AtomicBool::new(false));
    let mut stream = Wire::new(stream, continue_wanted.clone());
    let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let (head, body) = request.into_parts();
        let (body, ended) = noting_end(request_body(body));
        continue_wanted.store(ended.is_none() && head.headers.contains_key(header::EXPECT), Ordering::Relaxed);
        async move {
            let mut response = observe(admitted, Request::from_parts(head, body), peer).await;
            // hyper closes a connection whose request was not read to its end. Told so, the client will not reuse it.
            if ended.is_some_and(|ended| !ended.load(Ordering::Relaxed)) {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut is_crowded = admitted.seat.is_surplus;
    {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).max_buf_size(BUFFER_BYTES);
        builder.keep_alive(!is_crowded).header_read_timeout(if is_crowded { CROWDED_TIME } else { HEAD_TIME });
        let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
        // A connection's errors are its client's to see.
        let must_close = tokio::select! {
            _ = &mut connection => false,
            _ = stopping.changed() => true,
            () = admitted.admission.must_make_way(), if !is_crowded => {
                is_crowded = true;
                true
            }
        };
        if must_close {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
    drop(stopping);
    // A refused upload is still arriving. Closing on unread bytes resets the connection, and the client would see
    // that and not our answer.
    let _ = stream.shutdown().await;
    let patience = if is_crowded { CROWDED_TIME } else { LINGER_TIME };
    let _ = timeout(patience, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}

/// The body, with a flag that is set once it has been read to its end. An empty body has none.
fn noting_end(body: Body) -> (Body, Option<Arc<AtomicBool>>) {
    let length = body.length();
    if length == Some(0) {
        return (body, None);
    }
    let ended = Arc::new(AtomicBool::new(false));
    let flag = ended.clone();
    let end = stream::poll_fn(move |_| {
        flag.store(true, Ordering::Relaxed);
        Poll::Ready(None)
    });
    (Body::from_stream(body.chain(end), length), Some(ended))
}
