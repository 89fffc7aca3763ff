//! A reference, as a key. The key holds all that a listing, an access check or a sweep needs, so that none of them
//! makes a request for each item.
//!
//! - `refs/ID/item.OWNER.TENANT` holds the bytes itself, on a back end that shares and expires them by itself.
//! - `refs/ID/item.OWNER.TENANT.EXPIRES.SIZE.BLOB` is empty, and points at `blobs/BLOB`.

use super::area::Area;
use super::shared::BLOBS;
use crate::{Entry, Error, ObjectInfo, Result, Timestamp, folder};

pub(super) const REFS: &str = "refs/";

/// An id starts with this many digits of its tenant's or owner's tag, so that a caller's listing is one or two ranges.
const GROUP_DIGITS: usize = 4;

/// Who is reading.
#[derive(Clone, Debug, Default)]
pub struct Viewer {
    pub owner: String,
    pub tenant: Option<String>,
    /// May read what MCPG stored, which has no owner of ours.
    pub is_granted: bool,
    /// May read and delete everything.
    pub sees_all: bool,
}

impl Viewer {
    pub fn owner(name: impl Into<String>) -> Self {
        Self { owner: name.into(), ..Self::default() }
    }

    pub fn master() -> Self {
        Self { is_granted: true, sees_all: true, ..Self::default() }
    }

    pub(super) fn owns(&self, label: &Label) -> bool {
        self.sees_all || label.owner == owner_tag(&self.owner)
    }

    pub(super) fn may_read(&self, label: &Label) -> bool {
        self.owns(label) || self.tenant.as_deref().is_some_and(|tenant| label.tenant == tenant_tag(tenant))
    }

    /// The starts of the ids under `prefix` that may be this viewer's, in order.
    pub(super) fn id_prefixes(&self, prefix: &str) -> Vec<String> {
        if !prefix.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Vec::new();
        }
        if self.sees_all || prefix.len() >= GROUP_DIGITS {
            return vec![prefix.into()];
        }
        let tags = [owner_tag(&self.owner)].into_iter().chain(self.tenant.as_deref().map(tenant_tag));
        let mut groups: Vec<String> =
            tags.map(|tag| tag[..GROUP_DIGITS].into()).filter(|group: &String| group.starts_with(prefix)).collect();
        groups.sort();
        groups.dedup();
        groups
    }
}

/// Names go into keys as hashes, which have one length and no awkward characters.
pub(super) fn owner_tag(owner: &str) -> String {
    hex::encode(&blake3::derive_key("holdall 2027-01 content owner", owner.as_bytes())[..12])
}

fn tenant_tag(tenant: &str) -> String {
    hex::encode(&blake3::derive_key("holdall 2027-01 content tenant", tenant.as_bytes())[..12])
}

pub(super) fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// An item's id, and whose it is.
#[derive(Clone)]
pub(super) struct Label {
    pub id: String,
    owner: String,
    /// Empty for none.
    tenant: String,
}

impl Label {
    pub fn mint(owner: &str, tenant: Option<&str>) -> Self {
        let (owner, tenant) = (owner_tag(owner), tenant.map(tenant_tag));
        let id = [&tenant.as_ref().unwrap_or(&owner)[..GROUP_DIGITS], &folder::random_hex::<14>()].concat();
        Self { id, owner, tenant: tenant.unwrap_or_default() }
    }

    pub fn key(&self) -> String {
        format!("{REFS}{}/item.{}.{}", self.id, self.owner, self.tenant)
    }

    pub fn pointer_key(&self, expires: Option<Timestamp>, size: u64, blob: &str) -> String {
        format!("{}.{}.{size}.{blob}", self.key(), expires.map_or("never".into(), |time| time.0.to_string()))
    }
}

pub(super) struct Item {
    pub key: String,
    pub label: Label,
    /// `None` if the item's own key holds the bytes.
    pub blob: Option<String>,
    /// As a caller's listing shows it, under its id.
    pub entry: Entry,
}

impl Item {
    /// `None` for any other key under `refs/`.
    pub fn parse(mut entry: Entry) -> Option<Self> {
        let key = std::mem::take(&mut entry.key);
        let (id, facts) = key.strip_prefix(REFS)?.split_once("/item.")?;
        let mut facts = facts.splitn(5, '.');
        let label = Label { id: id.into(), owner: facts.next()?.into(), tenant: facts.next()?.into() };
        let mut blob = None;
        if let Some(expires) = facts.next() {
            entry.expires = if expires == "never" { None } else { Some(Timestamp(expires.parse().ok()?)) };
            entry.size = facts.next()?.parse().ok()?;
            entry.etag = etag_of(blob.insert(facts.next()?.to_owned()));
        }
        entry.key = label.id.clone();
        Some(Self { key, label, blob, entry })
    }

    pub fn is_live(&self, area: &Area) -> bool {
        self.entry.expires.is_none_or(|expires| expires > area.clock.now())
    }

    pub fn bytes_key(&self) -> String {
        self.blob.as_ref().map_or(self.key.clone(), |blob| format!("{BLOBS}{blob}"))
    }

    pub async fn describe(&self, area: &Area) -> Result<ObjectInfo> {
        let info = area.head(&self.key).await?.ok_or_else(|| Error::no_such_key(&self.key))?;
        Ok(ObjectInfo {
            size: self.entry.size,
            etag: self.entry.etag.clone(),
            expires: self.entry.expires,
            version: None,
            ..info
        })
    }
}

/// The `-1` tells S3 clients that it is no MD5.
pub(super) fn etag_of(blob: &str) -> String {
    format!("{blob:.32}-1")
}
