//! Accepting connections and speaking HTTP/1.1 on them.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use holdall_http::{Request, Response, request_body};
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

use super::wire::Wire;

const HANDSHAKE_TIME: Duration = Duration::from_secs(20);

/// For a request's head to arrive. It also ends a connection that sits idle.
const HEAD_TIME: Duration = Duration::from_secs(120);

/// For the requests in flight when the server is told to stop.
const STOP_TIME: Duration = Duration::from_secs(10);

const LINGER_TIME: Duration = Duration::from_secs(10);

/// What a connection may buffer in each direction, and so also the limit on a request's head.
const BUFFER_BYTES: usize = 256 << 10;

/// Serves until `stop`, and then lets the requests in flight finish.
pub async fn serve<A>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    answer: impl Fn(Request) -> A + Clone + Send + 'static,
    stop: impl Future<Output = ()>,
) where
    A: Future<Output = Response> + Send + 'static,
{
    let (stopping, _) = watch::channel(());
    let mut stop = pin!(stop);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((stream, _)) => drop(tokio::spawn(connect(stream, tls.clone(), answer.clone(), stopping.subscribe()))),
            // Usually for lack of descriptors, which come back as connections end.
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    stopping.send_replace(());
    let _ = timeout(STOP_TIME, stopping.closed()).await;
}

async fn connect<A>(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    answer: impl Fn(Request) -> A,
    stopping: watch::Receiver<()>,
) where
    A: Future<Output = Response>,
{
    // Otherwise a small answer can wait 40 ms for the client's delayed acknowledgement.
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(stream, answer, stopping).await };
    if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIME, Box::pin(tls.accept(stream))).await {
        Box::pin(converse(stream, answer, stopping)).await;
    }
}

async fn converse<A>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl Fn(Request) -> A,
    mut stopping: watch::Receiver<()>,
) where
    A: Future<Output = Response>,
{
    let continue_wanted = Arc::new(AtomicBool::new(false));
    let mut stream = Wire::new(stream, continue_wanted.clone());
    let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let (head, body) = request.into_parts();
        let (body, ended) = noting_end(request_body(body));
        continue_wanted.store(ended.is_none() && head.headers.contains_key(header::EXPECT), Ordering::Relaxed);
        let response = answer(Request::from_parts(head, body));
        async {
            let mut response = response.await;
            // hyper closes a connection whose request was not read to its end. Told so, the client will not reuse it.
            if ended.is_some_and(|ended| !ended.load(Ordering::Relaxed)) {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(BUFFER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
        // A connection's errors are its client's to see.
        tokio::select! {
            _ = &mut connection => {}
            _ = stopping.changed() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
    drop(stopping);
    // A refused upload is still arriving. Closing on unread bytes resets the connection, and the client would see
    // that and not our answer.
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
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
