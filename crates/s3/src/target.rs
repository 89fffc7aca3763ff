//! What a request names, and the addresses under which its client may have signed it.

use std::borrow::Cow;

use holdall_http::Site;
use holdall_store::{Code, Error, ObjectRef, PATH_ESCAPES, Result};
use percent_encoding::{percent_decode_str, percent_encode};

use crate::Arrival;

#[derive(Clone)]
pub enum Target {
    Service,
    Bucket(String),
    Object(ObjectRef),
}

impl Target {
    pub fn parse(route: &str, host_bucket: Option<&str>) -> Result<Self> {
        let path = percent_decode_str(route.strip_prefix('/').unwrap_or(route)).decode_utf8();
        let path = path.map_err(|_| Error::new(Code::InvalidURI, "the path does not decode to UTF-8"))?;
        Ok(match host_bucket.map_or_else(|| path.split_once('/').unwrap_or((&path, "")), |bucket| (bucket, &path)) {
            ("", "") => Self::Service,
            (bucket, "") => Self::Bucket(bucket.into()),
            (bucket, key) => Self::Object(ObjectRef::new(bucket, key)?),
        })
    }

    pub fn bucket(&self) -> Option<&str> {
        match self {
            Self::Service => None,
            Self::Bucket(name) => Some(name),
            Self::Object(object) => Some(object.bucket()),
        }
    }
}

/// A host and an encoded path.
#[derive(PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub path: String,
    /// The bucket that the host names.
    pub host_bucket: Option<String>,
}

impl Address {
    /// Every spelling of the request's target that a client may have signed, the likeliest first. A proxy may have
    /// changed the host, the start of the path and the encoding. All of them name the same target.
    pub fn candidates(site: &Site, host: &str, path: &str, arrival: &Arrival) -> Vec<Self> {
        let at = |host: &str, path| Self { host: host.into(), path, host_bucket: arrival.host_bucket.clone() };
        let public = site.public_url.as_ref().filter(|_| arrival.host_bucket.is_none());
        let mut candidates = Vec::with_capacity(1);
        // Under the public host, the path as it arrived might be the public one of another object.
        if public.is_none_or(|url| !url.authority.eq_ignore_ascii_case(host)) {
            candidates.push(at(host, path.into()));
        }
        if let Some(url) = public {
            candidates.push(at(&url.authority, [&url.path, arrival.route].concat()));
            if arrival.route == "/" && !url.path.is_empty() {
                candidates.push(at(&url.authority, url.path.clone()));
            }
        }
        for index in 0..candidates.len() {
            let Self { host, path, .. } = &candidates[index];
            let decoded = Cow::from(percent_decode_str(path));
            let standard = Cow::from(percent_encode(&decoded, PATH_ESCAPES));
            if standard != *path {
                candidates.push(at(host, standard.into()));
            }
        }
        candidates
    }
}
