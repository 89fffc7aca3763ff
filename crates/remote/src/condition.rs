//! Conditional writes, in the two forms that S3 has.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use aws_sdk_s3::config::interceptors::{
    BeforeDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextRef, InterceptorContext,
};
use aws_sdk_s3::config::retry::{ClassifyRetry, RetryAction};
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use holdall_store::{Code, Condition, Error, Result};

use crate::description::quoted;
use crate::error::{cannot, unavailable};
use crate::service::Place;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Guard {
    #[default]
    None,
    Absent,
    Matches(String),
}

/// Services that honour a condition on one of these may ignore it on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Put,
    Complete,
    Copy,
    Delete,
}

impl Guard {
    pub fn if_match(&self) -> Option<String> {
        if let Self::Matches(etag) = self { Some(quoted(etag)) } else { None }
    }

    pub fn if_none_match(&self) -> Option<String> {
        (*self == Self::Absent).then(|| "*".into())
    }
}

impl Place {
    /// Any condition but "absent" is judged here, and the write is then tied to what was judged. S3 cannot state most
    /// of them, and MinIO lets an ETag match an object that does not exist.
    pub async fn guard(&self, condition: &Condition) -> Result<Guard> {
        if *condition == Condition::default() {
            return Ok(Guard::None);
        }
        if *condition == Condition::absent() {
            return Ok(Guard::Absent);
        }
        let current = self.current().await?;
        condition.check(&self.object, current.as_ref())?;
        Ok(current.map_or(Guard::Absent, |current| Guard::Matches(current.etag)))
    }

    pub async fn require(&self, operation: Operation, guard: &Guard) -> Result<()> {
        if self.service.honours(operation, guard).await? {
            return Ok(());
        }
        Err(cannot(
            "make this write depend on a condition, because its service ignores them",
            "Write with no condition, as with `mode: \"overwrite\"`.",
        ))
    }
}

/// Counts the attempts of one request.
#[derive(Clone, Debug, Default)]
pub struct Attempts(Arc<AtomicU32>);

impl Attempts {
    pub fn were_several(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 1
    }

    /// After a retry, a failed condition may have failed on our own first attempt, whose answer was lost.
    pub fn explain(&self, place: &Place, guard: &Guard, error: Error) -> Error {
        match (error.code, guard) {
            (Code::PreconditionFailed, _) if self.were_several() => {
                unavailable(&place.object, "the remote's first answer was lost, and the condition failed on the retry")
                    .with_hint("Read the object to see whose write it holds.")
            }
            (Code::PreconditionFailed, Guard::Absent) => {
                Error::new(error.code, format!("{} already exists", place.object))
            }
            _ => error,
        }
    }
}

impl Intercept for Attempts {
    fn name(&self) -> &'static str {
        "Attempts"
    }

    fn read_before_attempt(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    /// An attempt that met a conflict wrote nothing, so it cannot be what a later one's condition fails on.
    fn read_before_deserialization(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.fetch_sub(u32::from(context.response().status().as_u16() == 409), Ordering::Relaxed);
        Ok(())
    }
}

/// S3 asks that a conditional put be repeated after a 409, which the SDK does not do.
#[derive(Debug)]
pub struct RetryConflicts;

impl ClassifyRetry for RetryConflicts {
    fn name(&self) -> &'static str {
        "Conflicts"
    }

    fn classify_retry(&self, context: &InterceptorContext) -> RetryAction {
        match context.response().map(|response| response.status().as_u16()) {
            Some(409) => RetryAction::transient_error(),
            _ => RetryAction::NoActionIndicated,
        }
    }
}
