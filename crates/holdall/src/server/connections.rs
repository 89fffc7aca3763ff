//! Accepting connections and speaking HTTP/1.1 on them.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use holdall_http::{Request, Response, request_body};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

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
            Ok((stream, _)) => drop(tokio::spawn(converse(stream, answer.clone(), stopping.subscribe()))),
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

async fn converse<A>(mut stream: TcpStream, answer: impl Fn(Request) -> A, mut stopping: watch::Receiver<()>)
where
    A: Future<Output = Response>,
{
    // Otherwise a small answer can wait 40 ms for the client's delayed acknowledgement.
    let _ = stream.set_nodelay(true);
    let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let response = answer(request.map(request_body));
        async { Ok::<_, Infallible>(response.await) }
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
