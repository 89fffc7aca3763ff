//! Making links and honouring them. A link acts with the rights that its maker has when it is used.

use std::time::Duration;

use super::Store;
use super::audit::Write;
use super::permission::refusal;
use crate::access::Right;
use crate::link::check_lifetime;
use crate::{Caller, Code, Error, Link, LinkAction, LinkAddress, LinkRequest, ObjectRef, Presign, Result, Timestamp};

/// What an upload link takes unless its maker says otherwise. It is S3's limit for one request.
const DEFAULT_UPLOAD_CAP: u64 = 5 << 30;

impl Store {
    /// Makes a link, and returns its terms and its address.
    pub async fn link(&self, caller: &Caller, object: &ObjectRef, request: LinkRequest) -> Result<(Link, LinkAddress)> {
        // It changes nothing, but it hands out access, and a remote's own link is never seen again.
        let action = if matches!(request.action, LinkAction::Upload { .. }) { "upload_link" } else { "download_link" };
        Write::begin(caller, action, object).end(self.make_link(caller, object, request).await)
    }

    async fn make_link(
        &self,
        caller: &Caller,
        object: &ObjectRef,
        request: LinkRequest,
    ) -> Result<(Link, LinkAddress)> {
        let LinkRequest { mut action, lifetime } = request;
        check_lifetime(lifetime)?;
        let signer = caller.pass().map(String::from);
        let Some(secret) = self.link_secret(signer.as_deref()).filter(|_| !caller.is_anonymous()) else {
            return Err(refusal(caller, Right::Read, format_args!("{object} by link")));
        };
        let remote = match &mut action {
            LinkAction::Download { version } => {
                self.remote_download(caller, object, version.as_deref(), lifetime).await?
            }
            LinkAction::Upload { max_bytes, ttl } => {
                let mount = self.writable(caller, object)?;
                mount.backend.bucket(object.bucket()).await?;
                (*max_bytes, *ttl) = (max_bytes.or(mount.rules.max_file_size), mount.ttl(*ttl)?);
                // Only Holdall can hold an upload to its terms.
                let has_terms = max_bytes.is_some() || ttl.is_some();
                let remote =
                    if has_terms { None } else { mount.backend.presign(object, Presign::Upload, lifetime).await? };
                *max_bytes = remote.is_none().then(|| mount.size_limit(max_bytes.or(Some(DEFAULT_UPLOAD_CAP))));
                remote
            }
        };
        // Links hold whole seconds. Ours round up, to give at least the time that was asked for.
        let rounding = Duration::from_millis(if remote.is_some() { 0 } else { 999 });
        let expires = Timestamp::from_seconds(self.now().plus(lifetime + rounding).seconds());
        let link = Link { object: object.clone(), action, expires, signer };
        let address = remote
            .map_or_else(|| LinkAddress::Path(link.sign(secret, self.reach(object.bucket()))), LinkAddress::Remote);
        Ok((link, address))
    }

    /// Checks that the caller can read the object, and returns the storage's own URL for it if it has one.
    async fn remote_download(
        &self,
        caller: &Caller,
        object: &ObjectRef,
        version: Option<&str>,
        lifetime: Duration,
    ) -> Result<Option<String>> {
        self.head(caller, object, version).await?;
        // The URL of a shared blob would outlast the item, and its headers would tell of others who stored those bytes.
        if self.content_store(object.bucket()).is_some() {
            return Ok(None);
        }
        let request = Presign::Download { version: version.map(String::from), content_type: None };
        self.mount(object.bucket())?.backend.presign(object, request, lifetime).await
    }

    /// The terms of the link at `path` and the caller that it acts as, if it is genuine and has not expired.
    pub fn redeem(&self, path: &str) -> Result<(Link, Caller)> {
        let mut link = Link::verify(path, |signer| self.link_secret(signer), |bucket| self.reach(bucket))?;
        if link.expires <= self.now() {
            return Err(Error::new(Code::AccessDenied, format!("this link expired at {}", link.expires))
                .with_hint("Ask for a new link."));
        }
        // The process that made the link may have had a more generous config than this one.
        if let (LinkAction::Upload { ttl: Some(ttl), .. }, Some(most)) =
            (&mut link.action, self.rules(link.object.bucket()).ttl)
        {
            *ttl = most.min(*ttl);
        }
        let caller = match &link.signer {
            Some(pass) => self.recall(pass).unwrap_or_else(Caller::anonymous),
            None => Caller::owner(),
        };
        Ok((link, caller))
    }

    /// The key to presign an S3 request for `caller` with, if the caller may make that request.
    ///
    /// For the master key it is the bucket's own where there is one, so that the URL does not carry the master's id and
    /// dies with the lesser key.
    pub async fn presigner<'a>(&'a self, caller: &'a Caller, object: &ObjectRef, write: bool) -> Result<&'a Caller> {
        if write || self.content(caller, object.bucket(), None)?.is_none() {
            let mount =
                if write { self.writable(caller, object)? } else { self.readable(caller, object, false).await? };
            mount.backend.bucket(object.bucket()).await?;
        }
        let own_key = self.rules(object.bucket()).key_id.as_deref().and_then(|id| self.key_holder(id));
        Ok(if caller.is_admin() { own_key.unwrap_or(self.0.keys.master()) } else { caller })
    }

    fn link_secret(&self, signer: Option<&str>) -> Option<&str> {
        match signer {
            Some(pass) => match self.key_holder(pass) {
                Some(holder) => holder.secret(),
                // A guest has no secret. The master key is the one that every replica shares.
                None => self.recall(pass).map(|_| self.master_key()),
            },
            None => Some(&self.0.owner_link_key),
        }
    }
}
