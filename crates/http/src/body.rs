//! The store's bodies as HTTP bodies, and back.

use std::fmt::Display;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use holdall_store::{Body, Code, Error};
use http_body::{Frame, SizeHint};

/// A client that sends nothing for this long has gone.
const IDLE_LIMIT: Duration = Duration::from_secs(120);

/// Any HTTP body as the store's.
pub fn request_body<B>(body: B) -> Body
where
    B: http_body::Body<Data = Bytes, Error: Display> + Send + Unpin + 'static,
{
    if body.is_end_stream() {
        return Body::default();
    }
    let length = body.size_hint().exact();
    let chunks = stream::try_unfold(body, |mut body| async {
        let frame = std::future::poll_fn(|context| Pin::new(&mut body).poll_frame(context));
        match tokio::time::timeout(IDLE_LIMIT, frame).await {
            Ok(Some(Ok(frame))) => Ok(Some((frame.into_data().unwrap_or_default(), body))),
            Ok(None) => Ok(None),
            Ok(Some(Err(error))) => Err(Error::new(Code::IncompleteBody, format!("the upload broke off: {error}"))),
            Err(_) => Err(Error::new(Code::RequestTimeout, "the upload stalled for two minutes")),
        }
    });
    Body::from_stream(chunks, length)
}

#[derive(Debug, Default)]
pub struct ResponseBody(pub Body);

impl<T: Into<Bytes>> From<T> for ResponseBody {
    fn from(bytes: T) -> Self {
        Self(bytes.into().into())
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        // The status has been sent. The client sees the connection break, and only the log can say why.
        let log = |error: &Error| tracing::error!("a download broke off: {error}");
        self.0.poll_next_unpin(context).map(|chunk| Some(chunk?.map(Frame::data).inspect_err(log)))
    }

    fn is_end_stream(&self) -> bool {
        self.0.length() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.length().map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}
