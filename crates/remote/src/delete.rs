//! Deleting an object, a version, or all of them.

use holdall_store::{
    Code, Condition, DeleteOptions, DeleteTarget, Deleted, Error, ListOptions, NULL_VERSION, ObjectInfo, Result,
};

use crate::condition::{Attempts, Guard, Operation};
use crate::service::{Place, request};

impl Place {
    pub async fn delete(&self, DeleteOptions { target, condition, blind }: DeleteOptions) -> Result<Deleted> {
        let version = if let DeleteTarget::Version(version) = &target { Some(version.as_str()) } else { None };
        let is_conditional = condition != Condition::default();
        // S3 does not say whether there was anything to delete.
        let found = match (is_conditional || !blind).then(|| self.head(version)) {
            None => None,
            Some(head) => match head.await {
                Err(error) if matches!(error.code, Code::NoSuchKey | Code::NoSuchVersion | Code::MethodNotAllowed) => {
                    None
                }
                found => Some(found?),
            },
        };
        let guard = match &found {
            _ if !is_conditional => Guard::None,
            // Sent unguarded, the delete could take an object that has been written since.
            None => return Ok(Deleted::default()),
            Some(found) => condition.check(&self.object, Some(found)).map(|()| Guard::Matches(found.etag.clone()))?,
        };
        self.require(Operation::Delete, &guard).await?;
        if target == DeleteTarget::Everything {
            if is_conditional {
                self.remove(None, &guard).await?;
            }
            return Ok(Deleted { existed: self.remove_versions().await? || found.is_some(), ..Deleted::default() });
        }
        let Deleted { marker, may_repeat, .. } = self.remove(version, &guard).await?;
        let existed = found.is_some() || (version.is_some() && marker.is_some());
        let is_kept = |found: &ObjectInfo| {
            version.is_none() && marker.as_ref().is_some_and(|marker| marker != NULL_VERSION || found.version.is_some())
        };
        let kept_as = found.filter(is_kept).map(|found| found.version.unwrap_or_else(|| NULL_VERSION.into()));
        Ok(Deleted { existed, marker, kept_as, may_repeat })
    }

    pub async fn remove(&self, version: Option<&str>, guard: &Guard) -> Result<Deleted> {
        let request =
            request!(self, delete_object).set_version_id(version.map(String::from)).set_if_match(guard.if_match());
        let attempts = Attempts::default();
        let marker = match request
            .customize()
            .interceptor(attempts.clone())
            .send()
            .await
            .map_err(|error| self.failure(&error))
        {
            Ok(answer) => (answer.delete_marker() == Some(true))
                .then(|| answer.version_id().or(version).unwrap_or(NULL_VERSION).into()),
            Err(error) if matches!(error.code, Code::NoSuchKey | Code::NoSuchVersion) => None,
            Err(error) if attempts.were_several() => return Err(Error { code: Code::ServiceUnavailable, ..error }),
            Err(error) => return Err(error),
        };
        Ok(Deleted { marker, may_repeat: attempts.were_several(), ..Deleted::default() })
    }

    /// Returns whether any of them had content.
    pub async fn remove_versions(&self) -> Result<bool> {
        let (mut options, mut versions) = (ListOptions::under(self.object.key()), Vec::new());
        loop {
            let page = match self.service.unchecked_listing(&options).await.versions().await {
                // A service with no versions to list has only the object.
                Err(error) if error.code == Code::NotImplemented => {
                    return self.remove(None, &Guard::None).await.map(|_| false);
                }
                page => page?,
            };
            versions.extend(page.items.into_iter().filter(|version| version.entry.key == self.object.key()));
            options.after = page.next.filter(|next| next.key == self.object.key());
            if options.after.is_none() {
                break;
            }
        }
        // Oldest first, so that a failure halfway never leaves an old version as the current one.
        for version in versions.iter().rev() {
            self.remove(Some(&version.version), &Guard::None).await?;
        }
        Ok(versions.iter().any(|version| !version.is_delete_marker))
    }
}
