//! Room in memory for what a request holds whole: an MCP message, an XML body, an object inside an answer.
//!
//! Each of those has a limit of its own, but many at once would still exhaust the process. So a request [`claim`]s the
//! bytes first, and waits if others have them. A server runs each request through [`lodge`], which gives the room back
//! when the answer has been sent. Outside one, as on stdio with its one client, a claim does nothing.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use holdall_store::budget::{busy, holding};
use holdall_store::{Body, Code, Error, Result};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use crate::{Response, ResponseBody};

/// Parsing and encoding make copies, so the memory in use is a few times this.
const ROOM_KIB: u32 = 256 << 10;

/// Up to this size nothing is claimed, so that ordinary calls never queue behind large ones.
const FREE_BYTES: usize = 64 << 10;

const PATIENCE: Duration = Duration::from_secs(10);

/// A sender that holds room must keep up this pace, in bytes a second, and may lag behind it by [`GRACE`].
const SLOWEST_PACE: u64 = 32 << 10;
const GRACE: Duration = Duration::from_secs(30);

static ROOM: Semaphore = Semaphore::const_new(ROOM_KIB as usize);

tokio::task_local! {
    static TENANT: Arc<Tenant>;
}

/// One request.
#[derive(Default)]
struct Tenant {
    held_kib: AtomicU32,
    /// Small claims, which count once they add up.
    owed_bytes: AtomicU64,
}

impl Tenant {
    fn held(&self) -> u32 {
        self.held_kib.load(Ordering::Relaxed)
    }

    fn keep_only(&self, kib: u32) {
        ROOM.add_permits(self.held_kib.fetch_min(kib, Ordering::Relaxed).saturating_sub(kib) as usize);
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        if self.held() > 0 {
            self.keep_only(0);
        }
    }
}

/// Waits until the current request may hold `bytes` more. One that wants more than there is gets all of it.
pub async fn claim(bytes: u64) -> Result<()> {
    let Ok(tenant) = TENANT.try_with(Arc::clone) else { return Ok(()) };
    let owed = tenant.owed_bytes.swap(0, Ordering::Relaxed).saturating_add(bytes);
    if owed <= FREE_BYTES as u64 {
        tenant.owed_bytes.store(owed, Ordering::Relaxed);
        return Ok(());
    }
    let wanted = owed.div_ceil(1024).min((ROOM_KIB - tenant.held()).into()) as u32;
    // Two that each hold room and wait for more would stall everyone behind them.
    let patience = if tenant.held() == 0 { PATIENCE } else { PATIENCE / 10 };
    let Ok(Ok(permit)) = timeout(patience, ROOM.acquire_many(wanted)).await else { return Err(busy("large messages")) };
    permit.forget();
    tenant.held_kib.fetch_add(wanted, Ordering::Relaxed);
    Ok(())
}

/// All of a request's body, with room claimed for it. Past `limit` it is `EntityTooLarge`.
pub async fn receive(body: Body, limit: u64) -> Result<Bytes> {
    let length = body.length();
    let mut body = body.limited(limit)?;
    // Only a client that really is sending gets to claim.
    if body.peek(FREE_BYTES + 1).await?.len() <= FREE_BYTES {
        return body.bytes().await;
    }
    claim(length.unwrap_or(limit)).await?;
    let (began, mut whole) = (Instant::now(), Vec::with_capacity(length.unwrap_or_default() as usize));
    loop {
        let due = began + GRACE + Duration::from_secs(whole.len() as u64 / SLOWEST_PACE);
        match timeout_at(due, body.next()).await {
            Ok(Some(chunk)) => whole.extend_from_slice(&chunk?),
            Ok(None) => {
                // A body of unknown length has claimed its limit.
                let _ = TENANT.try_with(|tenant| tenant.keep_only(whole.len().div_ceil(1024) as u32));
                return Ok(whole.into());
            }
            Err(_) => {
                let message = format!("the body arrived at under {} KiB a second", SLOWEST_PACE >> 10);
                return Err(Error::new(Code::RequestTimeout, message));
            }
        }
    }
}

/// Runs one request. What it claims, also while its answer streams, is kept until the last byte has been written.
pub async fn lodge<T>(answering: Pin<&mut impl Future<Output = (T, Response)>>) -> (T, Response) {
    let tenant = Arc::new(Tenant::default());
    let (other, response) = TENANT.scope(tenant.clone(), answering).await;
    if tenant.held() == 0 && response.body().0.length().is_some() {
        return (other, response);
    }
    let keep_room = |ResponseBody(mut body): ResponseBody| {
        let length = body.length();
        let chunks = stream::poll_fn(move |context| {
            let next = TENANT.sync_scope(tenant.clone(), || body.poll_next_unpin(context));
            // A connection drops a body as soon as it has the last chunk, which it holds for as long as its client likes.
            next.map_ok(|bytes| holding(bytes, tenant.clone()))
        });
        ResponseBody(Body::from_stream(chunks, length))
    };
    (other, response.map(keep_room))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn room_is_held_only_while_it_is_used() {
        let taken = || ROOM_KIB as usize - ROOM.available_permits();
        let claiming = async {
            let chunked = Body::from_stream(stream::iter([Ok(vec![0; 100 << 10].into())]), None);
            receive(chunked, u64::MAX).await.unwrap();
            assert_eq!(taken(), 100);
            for _ in 0..4 {
                claim(40 << 10).await.unwrap();
            }
            (taken(), Response::default())
        };
        assert_eq!(lodge(std::pin::pin!(claiming)).await.0, 260);

        let trickle = stream::repeat(()).then(|()| async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(Bytes::from_static(&[0; 1024]))
        });
        let receiving = async { (receive(Body::from_stream(trickle, None), u64::MAX).await, Response::default()) };
        let (received, response) = lodge(std::pin::pin!(receiving)).await;
        assert_eq!((received.unwrap_err().code, ROOM.available_permits()), (Code::RequestTimeout, 0));
        drop(response);
        assert_eq!(ROOM.available_permits(), ROOM_KIB as usize);
    }
}
