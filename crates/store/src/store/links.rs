//! Making links and honouring them. A link acts with the rights that its maker has when it is used.

use std::time::Duration;

use super::Store;
use super::permission::refusal;
use crate::access::Right;
use crate::units::format_duration;
use crate::{Caller, Code, Error, Link, LinkAction, LinkRequest, MAX_LINK_LIFETIME, ObjectRef, Result, Timestamp};

/// What an upload link takes unless its maker says otherwise. It is S3's limit for one request.
const DEFAULT_UPLOAD_CAP: u64 = 5 << 30;

impl Store {
    /// Makes a link and returns it with its path, which goes after the address of any server on this store.
    pub async fn link(&self, caller: &Caller, object: &ObjectRef, request: LinkRequest) -> Result<(Link, String)> {
        if !(Duration::from_secs(1)..=MAX_LINK_LIFETIME).contains(&request.lifetime) {
            return Err(Error::invalid(format!("a link cannot last {}", format_duration(request.lifetime)))
                .with_hint("Choose from 1 second to 7 days."));
        }
        let signer = caller.key_id().map(String::from);
        let Some(secret) = self.link_secret(signer.as_deref()).filter(|_| !caller.is_anonymous()) else {
            return Err(refusal(caller, Right::Read, format_args!("{object} by link")));
        };
        let action = match request.action {
            LinkAction::Download { version } => {
                self.head(caller, object, version.as_deref()).await?;
                LinkAction::Download { version }
            }
            LinkAction::Upload { max_bytes, ttl } => {
                let mount = self.writable(caller, object)?;
                mount.backend.bucket(object.bucket()).await?;
                let max_bytes = mount.size_limit(max_bytes.or(mount.rules.max_file_size).or(Some(DEFAULT_UPLOAD_CAP)));
                LinkAction::Upload { max_bytes: Some(max_bytes), ttl: mount.ttl(ttl)? }
            }
        };
        // Links hold whole seconds. Rounding up gives at least the time that was asked for.
        let expires = Timestamp::from_seconds(self.now().plus(request.lifetime + Duration::from_millis(999)).seconds());
        let link = Link { object: object.clone(), action, expires, signer };
        let path = link.sign(secret, &self.mount(object.bucket()).rules.storage);
        Ok((link, path))
    }

    /// The terms of the link at `path` and the caller that it acts as, if it is genuine and has not expired.
    pub fn redeem(&self, path: &str) -> Result<(Link, Caller)> {
        let mut link =
            Link::verify(path, |signer| self.link_secret(signer), |bucket| &self.mount(bucket).rules.storage)?;
        if link.expires <= self.now() {
            return Err(Error::new(Code::AccessDenied, format!("this link expired at {}", link.expires))
                .with_hint("Ask for a new link."));
        }
        // The process that made the link may have had a more generous config than this one.
        if let (LinkAction::Upload { ttl: Some(ttl), .. }, Some(most)) =
            (&mut link.action, self.mount(link.object.bucket()).rules.ttl)
        {
            *ttl = most.min(*ttl);
        }
        let caller = match &link.signer {
            Some(id) => self.key_holder(id).cloned().unwrap_or_else(Caller::anonymous),
            None => Caller::owner(),
        };
        Ok((link, caller))
    }

    /// The key to presign an S3 request for `caller` with, if the caller may make that request.
    ///
    /// For the master key it is the bucket's own where there is one, so that the URL does not carry the master's id and
    /// dies with the lesser key.
    pub async fn presigner<'a>(&'a self, caller: &'a Caller, object: &ObjectRef, write: bool) -> Result<&'a Caller> {
        let mount = if write { self.writable(caller, object)? } else { self.readable(caller, object, false).await? };
        mount.backend.bucket(object.bucket()).await?;
        let own_key = mount.rules.key_id.as_deref().and_then(|id| self.key_holder(id));
        Ok(if caller.is_admin() { own_key.unwrap_or(self.0.keys.master()) } else { caller })
    }

    fn link_secret(&self, signer: Option<&str>) -> Option<&str> {
        match signer {
            Some(id) => self.key_holder(id)?.secret(),
            None => Some(&self.0.owner_link_key),
        }
    }
}
