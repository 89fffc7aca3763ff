//! Links: a short signed path that lets its holder download or upload one object for a while.
//!
//! The path is `/_/l/TOKEN/bucket/key`. The token is base64url of the terms, followed by 16 bytes of keyed BLAKE3 over
//! the terms and the object's name. Nothing is stored, so any process that knows the keys can serve any link.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use subtle::ConstantTimeEq;

use crate::units::format_duration;
use crate::{Code, Error, ObjectRef, Reach, Result, Timestamp};

pub const LINK_ROUTE: &str = "/_/l/";
pub const MAX_LINK_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

const SIGNATURE_BYTES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkAction {
    Download {
        version: Option<String>,
    },
    /// The store fills in what is `None` from the bucket's own limits, so that they hold whichever process serves it.
    Upload {
        max_bytes: Option<u64>,
        ttl: Option<Duration>,
    },
}

#[derive(Clone, Debug)]
pub struct LinkRequest {
    pub action: LinkAction,
    pub lifetime: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub object: ObjectRef,
    pub action: LinkAction,
    pub expires: Timestamp,
    /// The id of the key that made it. `None` is the folder's owner.
    pub(crate) signer: Option<String>,
}

/// Where a link is used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkAddress {
    /// It goes after the address of any server on this store.
    Path(String),
    /// A presigned URL of the remote storage itself, so that the bytes do not pass through Holdall.
    Remote(String),
}

/// A lifetime is refused, never shortened.
pub(crate) fn check_lifetime(lifetime: Duration) -> Result<()> {
    if (Duration::from_secs(1)..=MAX_LINK_LIFETIME).contains(&lifetime) {
        return Ok(());
    }
    Err(Error::invalid(format!("a link cannot last {}", format_duration(lifetime)))
        .with_hint("Choose from 1 second to 7 days."))
}

impl Link {
    /// `reach` is the bucket's. A process whose config puts that name elsewhere must refuse the link.
    pub(crate) fn sign(&self, secret: &str, reach: Reach) -> String {
        let mut token = Vec::new();
        push_number(&mut token, self.expires.seconds().unsigned_abs());
        push_text(&mut token, self.signer.as_deref());
        match &self.action {
            LinkAction::Download { version } => {
                token.push(b'G');
                push_text(&mut token, version.as_deref());
            }
            LinkAction::Upload { max_bytes, ttl } => {
                token.push(b'P');
                push_number(&mut token, max_bytes.unwrap_or(u64::MAX));
                push_number(&mut token, ttl.map_or(0, |ttl| u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX)));
            }
        }
        token.extend(signature(secret, &token, &self.object, reach));
        format!("{LINK_ROUTE}{}/{}", URL_SAFE_NO_PAD.encode(token), self.object.url_path())
    }

    /// Reads the path of a link, if the key that it names has signed it.
    pub(crate) fn verify<'s>(
        path: &str,
        secret_of: impl FnOnce(Option<&str>) -> Option<&'s str>,
        reach_of: impl FnOnce(&str) -> Reach,
    ) -> Result<Self> {
        let verified = || {
            let (token, name) = path.strip_prefix(LINK_ROUTE)?.split_once('/')?;
            let token = URL_SAFE_NO_PAD.decode(token).ok()?;
            let (terms, signed) = token.split_last_chunk::<SIGNATURE_BYTES>()?;
            let link = Self::read(terms, ObjectRef::from_url_path(name).ok()?)?;
            let expected =
                signature(secret_of(link.signer.as_deref())?, terms, &link.object, reach_of(link.object.bucket()));
            bool::from(expected.ct_eq(signed)).then_some(link)
        };
        verified().ok_or_else(|| {
            Error::new(Code::AccessDenied, "this link was altered, or its key or its bucket is not on this server")
                .with_hint("Use the whole URL exactly as it was given, or ask for a new link.")
        })
    }

    fn read(mut terms: &[u8], object: ObjectRef) -> Option<Self> {
        let expires = Timestamp::from_seconds(take_number(&mut terms)?.try_into().ok()?);
        let signer = take_text(&mut terms)?;
        let action = match terms.split_off_first()? {
            b'G' => LinkAction::Download { version: take_text(&mut terms)? },
            b'P' => LinkAction::Upload {
                max_bytes: Some(take_number(&mut terms)?),
                ttl: Some(Duration::from_millis(take_number(&mut terms)?)).filter(|ttl| !ttl.is_zero()),
            },
            _ => return None,
        };
        terms.is_empty().then_some(Self { object, action, expires, signer })
    }
}

fn signature(secret: &str, terms: &[u8], object: &ObjectRef, reach: Reach) -> [u8; SIGNATURE_BYTES] {
    let reach = match reach {
        Reach::Folder => b"h",
        Reach::Process => b"m",
        Reach::Config => b"r",
    };
    let mut hasher = blake3::Hasher::new_keyed(&blake3::derive_key("holdall 2027-01 link", secret.as_bytes()));
    // The terms say where they end, so they and the name cannot be divided in another way.
    hasher.update(reach).update(terms).update(object.to_string().as_bytes());
    let mut signature = [0; SIGNATURE_BYTES];
    hasher.finalize_xof().fill(&mut signature);
    signature
}

/// Seven bits to a byte, because a model has to retype every character of a link.
fn push_number(token: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        token.push(number as u8 | 0x80);
        number >>= 7;
    }
    token.push(number as u8);
}

fn take_number(terms: &mut &[u8]) -> Option<u64> {
    let length = terms.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(terms.split_off(..length)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7F)))
}

fn push_text(token: &mut Vec<u8>, text: Option<&str>) {
    let text = text.unwrap_or_default();
    push_number(token, text.len() as u64);
    token.extend(text.as_bytes());
}

fn take_text(terms: &mut &[u8]) -> Option<Option<String>> {
    let length = usize::try_from(take_number(terms)?).ok()?;
    let text = std::str::from_utf8(terms.split_off(..length)?).ok()?;
    Some((!text.is_empty()).then(|| text.into()))
}
