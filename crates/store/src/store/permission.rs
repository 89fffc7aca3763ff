//! The access checks. A refusal depends only on the caller's grants, so it tells nothing of what exists.

use super::{Mount, Store, audit_refusal};
use crate::access::Right;
use crate::{Caller, Code, Condition, Error, ObjectRef, Result};

impl Store {
    /// Checks that `caller` may read the object or one of its versions, which public reading never includes.
    pub(super) async fn readable(&self, caller: &Caller, object: &ObjectRef, old_version: bool) -> Result<&Mount> {
        if caller.may(Right::Read, object) || (!old_version && Box::pin(self.is_public(object.bucket())).await?) {
            return self.mount(object.bucket());
        }
        Err(refusal(caller, Right::Read, object))
    }

    pub(super) fn writable(&self, caller: &Caller, object: &ObjectRef) -> Result<&Mount> {
        if !caller.may(Right::Write, object) {
            return Err(refusal(caller, Right::Write, object));
        }
        self.mount(object.bucket()).inspect_err(|error| audit_denial(error, caller, object))
    }

    /// For a write whose outcome depends on the object's content, and so would tell of it.
    pub(super) async fn writable_knowing(
        &self,
        caller: &Caller,
        object: &ObjectRef,
        condition: &Condition,
        append: bool,
    ) -> Result<&Mount> {
        let mount = self.writable(caller, object)?;
        if append || (*condition != Condition::default() && *condition != Condition::absent()) {
            self.readable(caller, object, false).await?;
        }
        Ok(mount)
    }

    /// Fails as a write to `object` would for lack of rights, so that a front can refuse before it does any work.
    pub fn check_writable(&self, caller: &Caller, object: &ObjectRef) -> Result<()> {
        self.writable(caller, object).map(drop)
    }

    /// Likewise for a read of its current version.
    pub async fn check_readable(&self, caller: &Caller, object: &ObjectRef) -> Result<()> {
        self.readable(caller, object, false).await.map(drop)
    }

    /// Whether anyone may read the bucket. Anyone could find that out by trying, so this takes no caller.
    pub async fn is_public(&self, bucket: &str) -> Result<bool> {
        match self.rules(bucket).public {
            Some(public) => Ok(public),
            None => Ok(self.stored_settings(bucket).await?.is_some_and(|settings| settings.public)),
        }
    }
}

pub(super) fn require_admin(caller: &Caller, bucket: &str) -> Result<()> {
    if caller.is_admin() {
        return Ok(());
    }
    audit_refusal(caller.label(), "write", &bucket, Code::AccessDenied);
    Err(Error::new(Code::AccessDenied, "only the master key may create, change or delete a bucket"))
}

/// For a write that is denied for another reason than the caller's grants.
pub(super) fn audit_denial(error: &Error, caller: &Caller, target: &dyn std::fmt::Display) {
    if error.code == Code::AccessDenied {
        audit_refusal(caller.label(), "write", target, error.code);
    }
}

/// Records a refusal in the audit trail, and words it for the caller.
pub(super) fn refusal(caller: &Caller, right: Right, target: impl std::fmt::Display) -> Error {
    let verb = if right == Right::Read { "read" } else { "write" };
    audit_refusal(caller.label(), verb, &target, Code::AccessDenied);
    let Some(id) = caller.key_id() else {
        return Error::new(Code::AccessDenied, format!("a key is needed to {verb} {target}"));
    };
    let granted: Vec<String> = caller.grants(right).iter().take(20).map(ToString::to_string).collect();
    let hint = match granted.as_slice() {
        [] => format!("This key may not {verb} anything."),
        granted => format!("This key may {verb} under {}.", granted.join(", ")),
    };
    Error::new(Code::AccessDenied, format!("key {id:?} may not {verb} {target}")).with_hint(hint)
}
