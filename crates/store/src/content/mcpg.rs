//! Content that MCPG stored, which stays readable under the ids that it gave out.
//!
//! Its S3 layout is read where it lies: `blobs/HASH` with `mcpg-*` metadata, and `aliases/BASE64` in JSON. Importing one
//! of its folders writes that same layout, so one reader serves both.

use std::io;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;

use super::ContentStore;
use super::alias::ALIASES;
use super::area::{Area, unless_absent};
use super::shared::BLOBS;
use crate::{Attributes, Body, Code, Error, ObjectInfo, Pairs, Result, Timestamp, WriteOptions, content_type};

/// Marks a blob as ours. Its hash is then no key to it, since anyone who has the bytes can work that out.
const OUR_MARK: &str = "holdall";

const MAX_ALIAS_BYTES: u64 = 4096;

#[derive(Deserialize)]
struct Alias {
    target_hash: String,
    expires_at: Option<String>,
}

/// A file under `meta/`.
#[derive(Deserialize)]
struct Record {
    mime_type: String,
    stored_at: String,
    expires_at: Option<String>,
    session_id: Option<String>,
    tenant_id: Option<String>,
    size_bytes: u64,
}

pub(super) fn is_id(id: &str) -> bool {
    id.starts_with("hash:") || id.starts_with("alias:") || is_hash(id)
}

fn is_hash(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn is_ours(blob: &ObjectInfo) -> bool {
    blob.attributes.metadata.contains_key(OUR_MARK)
}

/// It has no deadline, because each reference has its own and MCPG's sweep would obey this one. Its session is one
/// that no MCPG client has, so that an MCPG on the same bucket serves it to nobody.
pub(super) fn describe_our_blob(area: &Area, content_type: &str, size: u64) -> WriteOptions {
    let stored_at = area.clock.now().to_string().replace('Z', "+00:00");
    let mut options = describe(content_type, &stored_at, size);
    options.attributes.metadata.extend([OUR_MARK, "mcpg-session"].map(|name| (name.into(), "holdall".into())));
    options
}

fn describe(content_type: &str, stored_at: &str, size: u64) -> WriteOptions {
    let metadata = [("mcpg-mime", content_type), ("mcpg-stored-at", stored_at), ("mcpg-size", &size.to_string())];
    let metadata = Pairs::from(metadata.map(|(name, value)| (name.into(), value.into())));
    WriteOptions {
        content_type: Some(content_type.into()),
        attributes: Attributes { metadata, ..Default::default() },
        ..Default::default()
    }
}

/// The second is for an import that finds a blob of ours at the first.
fn blob_keys(hash: &str) -> [String; 2] {
    [format!("{BLOBS}{hash}"), format!("{BLOBS}{hash}.mcpg")]
}

/// A time that does not parse counts as long past.
fn deadline(expires_at: Option<&String>) -> Option<Timestamp> {
    expires_at.map(|text| Timestamp(text.parse().map_or(0, jiff::Timestamp::as_millisecond)))
}

/// The key and description of unexpired content that MCPG stored under `id`.
pub(super) async fn find(area: &Area, id: &str) -> Result<Option<(String, ObjectInfo)>> {
    let is_live = |expires: Option<Timestamp>| expires.is_none_or(|expires| expires > area.clock.now());
    let mut hash = id.strip_prefix("hash:").unwrap_or(id).to_ascii_lowercase();
    // Some services take no longer segment in a key, and MCPG's folders took none either.
    if id.starts_with("alias:") && id.len() <= 190 {
        let Some(alias) = unless_absent(area.get(&format!("{ALIASES}{}", URL_SAFE_NO_PAD.encode(id)), None).await)?
        else {
            return Ok(None);
        };
        let alias = serde_json::from_slice::<Alias>(&alias.body.limited(MAX_ALIAS_BYTES)?.bytes().await?).ok();
        hash = alias
            .filter(|alias| is_live(deadline(alias.expires_at.as_ref())))
            .map(|alias| alias.target_hash)
            .unwrap_or_default();
    }
    for key in blob_keys(&hash).into_iter().filter(|_| is_hash(&hash)) {
        let Some(mut info) = area.head(&key).await?.filter(|info| !is_ours(info)) else { continue };
        // The metadata names the session, which was MCPG's key to the content.
        let metadata = std::mem::take(&mut info.attributes.metadata);
        (info.expires, info.version) = (deadline(metadata.get("mcpg-expires-at")), None);
        info.content_type = metadata.get("mcpg-mime").cloned().unwrap_or(info.content_type);
        return Ok(is_live(info.expires).then_some((key, info)));
    }
    Ok(None)
}

/// Whether `root` is the folder of one of MCPG's `file_system` stores.
pub(super) fn wrote(root: &Path) -> bool {
    root.join("meta").is_dir() && root.join("blobs").is_dir()
}

/// Brings over the folder of a `file_system` store, which is only read. It can be run again.
pub struct Import {
    root: PathBuf,
    /// The files that describe blobs, then those of aliases.
    pub files: Vec<PathBuf>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Imported {
    Copied,
    AlreadyThere,
    Expired,
}

impl Import {
    pub fn plan(root: &Path) -> Result<Self> {
        if !wrote(root) {
            return Err(Error::invalid(format!(
                "{} is not a folder that MCPG wrote: it needs meta/ and blobs/",
                root.display()
            )));
        }
        let mut files = Vec::new();
        for folder in ["meta", "aliases"].map(|name| root.join(name)).iter().filter(|folder| folder.is_dir()) {
            collect_json_files(folder, &mut files).map_err(|error| Error::from(error).about(folder.display()))?;
        }
        Ok(Self { root: root.into(), files })
    }

    /// Imports one of [`Self::files`].
    pub async fn run(&self, file: &Path, store: &ContentStore) -> Result<Imported> {
        let (area, json) = (&store.0.area, std::fs::read(file)?);
        let (name, unreadable) = (file.file_stem().unwrap_or_default().to_string_lossy(), |error| {
            Error::invalid(format!("bad JSON: {error}"))
        });
        if file.starts_with(self.root.join("meta")) {
            return self.blob(store, &name, serde_json::from_slice(&json).map_err(unreadable)?).await;
        }
        let alias: Alias = serde_json::from_slice(&json).map_err(unreadable)?;
        let (key, mut options) = (
            format!("{ALIASES}{name}"),
            WriteOptions { content_type: Some("application/json".into()), ..Default::default() },
        );
        if !stamp(area, deadline(alias.expires_at.as_ref()), &mut options) {
            return Ok(Imported::Expired);
        }
        if area.head(&key).await?.is_some() {
            return Ok(Imported::AlreadyThere);
        }
        area.put(&key, json.into(), options).await.map(|_| Imported::Copied)
    }

    async fn blob(&self, store: &ContentStore, hash: &str, record: Record) -> Result<Imported> {
        let area = &store.0.area;
        if !is_hash(hash) {
            return Err(Error::invalid("its name is not a hash"));
        }
        content_type::check(&record.mime_type)?;
        let mut options = describe(&record.mime_type, &record.stored_at, record.size_bytes);
        if !stamp(area, deadline(record.expires_at.as_ref()), &mut options) {
            return Ok(Imported::Expired);
        }
        let optional = [
            ("mcpg-expires-at", record.expires_at),
            ("mcpg-session", record.session_id),
            ("mcpg-tenant", record.tenant_id),
        ];
        options
            .attributes
            .metadata
            .extend(optional.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        if find(area, hash).await?.is_some() {
            return Ok(Imported::AlreadyThere);
        }
        let path = self.root.join("blobs").join(&hash[..2]).join(&hash[2..4]).join(hash);
        let open =
            || std::fs::File::open(&path).map_err(|error| Error::invalid(format!("its blob cannot be read: {error}")));
        if blake3::Hasher::new().update_reader(open()?)?.finalize().to_hex().as_str() != hash {
            return Err(Error::new(Code::BadDigest, "its blob is damaged: the bytes do not have their hash"));
        }
        // Evicting one imported item for the next would lose content unseen.
        if let Some(evictor) = &store.0.evictor {
            evictor.check_room(area, record.size_bytes).await?;
        }
        let [first, second] = blob_keys(hash);
        let key = if area.head(&first).await?.is_some_and(|blob| is_ours(&blob)) { second } else { first };
        area.put(&key, Body::from_file(open()?.into(), open()?.metadata()?.len()), options)
            .await
            .map(|_| Imported::Copied)
    }
}

/// Has a back end that can expire things do so. `false` if the deadline has passed.
fn stamp(area: &Area, deadline: Option<Timestamp>, options: &mut WriteOptions) -> bool {
    let left = deadline.map(|deadline| deadline.since(area.clock.now()));
    options.ttl = left.filter(|_| area.backend.is_local());
    left.is_none_or(|left| !left.is_zero())
}

fn collect_json_files(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            collect_json_files(&entry.path(), files)?;
        } else if entry.path().extension().is_some_and(|extension| extension == "json") {
            files.push(entry.path());
        }
    }
    Ok(())
}
