//! Memory that the calls of a process share, for things that are each within their limit and could together exhaust it.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Code, Error, Result};

const PATIENCE: Duration = Duration::from_secs(10);

/// Up to this size nothing is counted, so that ordinary calls never queue behind large ones.
const FREE_BYTES: u64 = 256 << 10;

pub struct Budget {
    /// What there are too many of when it has run out.
    what: &'static str,
    total_kib: u32,
    left_kib: Semaphore,
}

/// Returns to its budget when dropped.
pub struct Share(#[expect(dead_code, reason = "held to be dropped")] SemaphorePermit<'static>);

impl Budget {
    pub const fn of_mib(total: u32, what: &'static str) -> Self {
        Self { what, total_kib: total << 10, left_kib: Semaphore::const_new((total << 10) as usize) }
    }

    /// Waits a while for `bytes`, and then fails as [`busy`]. One that wants more than there is gets all of it.
    pub async fn claim(&'static self, bytes: u64) -> Result<Share> {
        match tokio::time::timeout(PATIENCE, self.left_kib.acquire_many(self.kib(bytes))).await {
            Ok(Ok(permit)) => Ok(Share(permit)),
            _ => Err(busy(self.what)),
        }
    }

    /// For memory that only makes the work faster.
    pub fn claim_spare(&'static self, bytes: u64) -> Option<Share> {
        let leaves_half = self.left_kib.available_permits() >= (self.total_kib / 2 + self.kib(bytes)) as usize;
        leaves_half.then(|| self.left_kib.try_acquire_many(self.kib(bytes)).ok().map(Share))?
    }

    fn kib(&self, bytes: u64) -> u32 {
        if bytes <= FREE_BYTES { 0 } else { bytes.div_ceil(1024).min(self.total_kib.into()) as u32 }
    }
}

/// The same bytes, which keep `claim` for as long as any slice of them lives.
pub fn holding(bytes: Bytes, claim: impl Send + 'static) -> Bytes {
    struct Held<C>(Bytes, C);
    impl<C> AsRef<[u8]> for Held<C> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Held(bytes, claim))
}

/// The error for whatever is refused only because too much else is going on.
pub fn busy(what: &str) -> Error {
    Error::new(Code::ServiceUnavailable, format!("the server has too many {what} at the moment"))
        .with_hint("Try again in a few seconds.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn claims_wait_for_each_other_and_small_ones_for_nobody() {
        static BUDGET: Budget = Budget::of_mib(8, "things");
        let spare = BUDGET.claim_spare(4 << 20);
        assert!(spare.is_some() && BUDGET.claim_spare(1 << 20).is_none());
        let slice = holding("held".into(), BUDGET.claim(4 << 20).await.unwrap()).slice(1..);
        assert_eq!(BUDGET.claim(1 << 20).await.err().map(|error| error.code), Some(Code::ServiceUnavailable));
        assert!(BUDGET.claim(FREE_BYTES).await.is_ok());
        drop((spare, slice));
        assert!(BUDGET.claim(u64::MAX).await.is_ok());
    }
}
