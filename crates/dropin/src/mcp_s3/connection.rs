//! One connection: a store on all its buckets, and a caller who is held to the prefix rules.
//!
//! The allowed prefixes and read-only mode are that caller's grants, which the store enforces. Grants cannot say
//! "all but", so the denied prefixes are taken away here.

use std::sync::Arc;
use std::time::Duration;

use holdall_remote::{Account, AccountConfig, is_plain};
use holdall_store::folder::random_hex;
use holdall_store::{
    Caller, Code, Config, Entry, Error, Grant, KeyConfig, ListOptions, ObjectRef, Page, Position, Presign, Result,
    Store, Timestamp,
};

use super::environment::Options;

pub struct Connection {
    pub store: Store,
    pub caller: Caller,
    pub region: String,
    pub endpoint: Option<String>,
    account: Arc<Account>,
    allowed: Vec<String>,
    denied: Vec<String>,
}

impl Connection {
    pub async fn open(config: AccountConfig, options: &Options) -> Result<Self> {
        let (region, endpoint) = (config.remote.region.clone(), config.remote.endpoint_url.clone());
        let (allowed, denied) = (options.allowed_prefixes.clone(), options.denied_prefixes.clone());
        let read = match allowed.as_slice() {
            [] => vec![Grant::in_every_bucket("")],
            allowed => allowed.iter().map(Grant::in_every_bucket).collect(),
        };
        let write = if options.read_only { Vec::new() } else { read.clone() };
        let secret = random_hex::<16>();
        let key = KeyConfig { id: "mcp-s3".into(), secret: secret.clone(), read, write, ..KeyConfig::default() };
        let account = Arc::new(Account::new(config)?);
        let store = Store::on(account.clone(), Config { keys: vec![key], ..Config::bare() }).await?;
        Ok(Self { caller: store.authenticate(&secret)?, store, region, endpoint, account, allowed, denied })
    }

    /// The object, if the rules let it be used.
    pub async fn object(&self, bucket: String, key: String) -> Result<ObjectRef> {
        Account::check_bucket_name(&bucket)?;
        let object = ObjectRef::new(bucket, key)?;
        // A folder's marker ends in a slash, and is still a plain path.
        let key = object.key();
        self.check_not_denied(object.bucket(), key, key.strip_suffix('/').unwrap_or(key))?;
        self.store.check_readable(&self.caller, &object).await.map_err(|error| self.not_allowed(error))?;
        Ok(object)
    }

    /// One page with nothing of what is denied: no key, no folder, and no position among them.
    pub async fn list(&self, bucket: &str, mut options: ListOptions) -> Result<Page<Entry>> {
        Account::check_bucket_name(bucket)?;
        let (prefix, wanted) = (options.prefix.clone(), options.limit);
        self.check_not_denied(bucket, &prefix, &format!("{prefix}x"))?;
        if !self.allowed.is_empty()
            && !self.allowed.iter().any(|own| own.starts_with(&prefix) || prefix.starts_with(own))
        {
            return Err(self.not_allowed(Error::new(Code::AccessDenied, "")));
        }
        let mut found = Vec::new();
        loop {
            // However many keys a denied prefix has, one step passes them all.
            if let Some(after) = &mut options.after
                && let Some(denied) = self.denied_prefix_of(bucket, &after.key)
            {
                after.key = format!("{denied}{}", char::MAX).max(std::mem::take(&mut after.key));
            }
            let page = self.store.list(&self.caller, bucket, options.clone()).await?;
            let objects = page.items.into_iter().map(|entry| (entry.key.clone(), Some(entry)));
            let names = objects.chain(page.prefixes.into_iter().map(|folder| (folder, None)));
            found.extend(names.filter(|(name, _)| self.denied_prefix_of(bucket, name).is_none()));
            if page.next.is_none() || found.len() >= wanted {
                found.sort_by(|(a, _), (b, _)| a.cmp(b));
                return Ok(Page::of_sorted(found, wanted, page.next.is_some()));
            }
            options.after = page.next.map(|next| Position::key(next.key));
        }
    }

    /// The service's own URL for an [`Self::object`], and when it stops working.
    pub async fn presign(&self, object: &ObjectRef, upload: bool, lifetime: Duration) -> Result<(String, Timestamp)> {
        if !upload {
            return self.account.sign(object, Presign::Download { version: None, content_type: None }, lifetime).await;
        }
        self.store.check_writable(&self.caller, object)?;
        if self.has_rules() && !self.account.upload_urls_only_upload(object.bucket()).await? {
            let message = "access denied: this service lets the holder of an upload URL copy any object with it, past \
                           the prefix rules";
            return Err(Error::new(Code::AccessDenied, message).with_hint("Upload with s3_put_object."));
        }
        self.account.sign(object, Presign::Upload, lifetime).await
    }

    fn has_rules(&self) -> bool {
        !(self.allowed.is_empty() && self.denied.is_empty())
    }

    /// Whoever wrote a rule with its bucket in front meant it to protect something.
    fn denied_prefix_of(&self, bucket: &str, key: &str) -> Option<&str> {
        let within_bucket = self.denied.iter().filter_map(|denied| denied.strip_prefix(bucket)?.strip_prefix('/'));
        self.denied
            .iter()
            .map(String::as_str)
            .chain(within_bucket.filter(|rest| !rest.is_empty()))
            .find(|denied| key.starts_with(denied))
    }

    /// `path` is the whole segments of `key`. Some services treat keys as paths, and take `a/../b` or `/b` for `b`.
    fn check_not_denied(&self, bucket: &str, key: &str, path: &str) -> Result<()> {
        let cause =
            match self.denied_prefix_of(bucket, key).or_else(|| self.denied_prefix_of(bucket, &key.replace('\\', "/")))
            {
                Some(denied) => format!("access to prefix {denied} is denied"),
                None if self.has_rules() && !is_plain(path) => {
                    "a key with an empty, `.` or `..` segment could lead past the prefix rules".into()
                }
                None => return Ok(()),
            };
        Err(Error::new(Code::AccessDenied, format!("access denied: {cause}"))
            .with_hint("The server's prefix rules forbid it. s3_list_objects shows the keys that can be used."))
    }

    fn not_allowed(&self, error: Error) -> Error {
        if error.code != Code::AccessDenied {
            return error;
        }
        Error::new(Code::AccessDenied, "access denied: key does not match any allowed prefix")
            .with_hint(format!("Keys must start with one of {}.", self.allowed.join(", ")))
    }
}
