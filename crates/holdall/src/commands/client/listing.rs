//! Listings, and what a name selects.

use holdall_store::{Body, Code, MAX_PAGE, ObjectRef, PATH_ESCAPES, Prefix, Timestamp};
use http::Request;
use serde::{Deserialize, Deserializer};

use super::{Client, parse};
use crate::commands::failure::{Failure, Result};

#[derive(Deserialize)]
pub struct Listed {
    pub key: String,
    pub size: u64,
    pub etag: String,
    pub content_type: Option<String>,
    #[serde(rename = "uploaded_at")]
    pub modified: Time,
    pub expires_at: Option<Time>,
}

pub struct Time(pub Timestamp);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let time: jiff::Timestamp = <&str>::deserialize(from)?.parse().map_err(serde::de::Error::custom)?;
        Ok(Self(Timestamp(time.as_millisecond())))
    }
}

pub enum Item {
    Object(Listed),
    Folder(String),
}

impl Item {
    pub fn key(&self) -> &str {
        match self {
            Self::Object(Listed { key, .. }) | Self::Folder(key) => key,
        }
    }
}

#[derive(Deserialize)]
struct Page {
    objects: Vec<Listed>,
    prefixes: Vec<String>,
    cursor: Option<String>,
}

pub fn escape(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, PATH_ESCAPES)
}

impl Client {
    /// Hands `take` each page of the keys that start with `prefix`, in their order.
    pub async fn list(
        &self,
        prefix: &Prefix,
        recursive: bool,
        mut take: impl FnMut(Vec<Item>) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = Some(String::new());
        while let Some(after) = cursor {
            let page = self.page(prefix, if recursive { "" } else { "/" }, &after, MAX_PAGE).await?;
            let (objects, folders) = (page.objects.into_iter(), page.prefixes.into_iter());
            let mut items: Vec<_> = objects.map(Item::Object).chain(folders.map(Item::Folder)).collect();
            items.sort_by(|a, b| a.key().cmp(b.key()));
            take(items)?;
            cursor = page.cursor;
        }
        Ok(())
    }

    /// The object with exactly this name.
    pub async fn find(&self, name: &Prefix) -> Result<Option<Listed>> {
        Ok(self.page(name, "", "", 1).await?.objects.into_iter().find(|object| object.key == name.key))
    }

    /// Every object in the folder `name`, with its size. `files/a` holds `files/a/b`, but not `files/ab`.
    pub async fn below(&self, name: &Prefix) -> Result<Vec<(ObjectRef, u64)>> {
        let mut found = Vec::new();
        let take = |items| {
            for item in items {
                if let Item::Object(Listed { key, size, .. }) = item {
                    found.push((ObjectRef::new(&name.bucket, key)?, size));
                }
            }
            Ok(())
        };
        self.list(&as_folder(name), true, take).await.map(|()| found)
    }

    /// Every key that starts with `name` and was deleted, and may have old versions left.
    pub async fn deleted_under(&self, name: &Prefix) -> Result<Vec<ObjectRef>> {
        #[derive(Deserialize)]
        struct Deleted {
            objects: Vec<Key>,
            cursor: Option<String>,
        }
        #[derive(Deserialize)]
        struct Key {
            key: String,
        }
        let (mut found, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let (bucket, prefix) = (escape(&name.bucket), escape(&name.key));
            let request =
                Request::get(format!("/_/api/deleted?bucket={bucket}&prefix={prefix}&cursor={}", escape(&after)));
            let page: Deleted = parse(self.send(&name.bucket, request, Body::default()).await?).await?;
            for Key { key } in page.objects {
                found.push(ObjectRef::new(&name.bucket, key)?);
            }
            cursor = page.cursor;
        }
        Ok(found)
    }

    /// Why `name` is no object: it is a folder, or nothing at all.
    pub async fn explain_absence(&self, name: &Prefix) -> Failure {
        match self.page(&as_folder(name), "", "", 1).await {
            Ok(page) if name.key.is_empty() || !page.objects.is_empty() => {
                Failure::usage(format!("{name} is a folder")).with_hint("Pass -r for everything in it.")
            }
            Err(failure) if !failure.is(Code::AccessDenied) => failure,
            _ => holdall_store::Error::no_such_key(name).into(),
        }
    }

    async fn page(&self, prefix: &Prefix, delimiter: &str, after: &str, limit: usize) -> Result<Page> {
        let (bucket, key, after) = (escape(&prefix.bucket), escape(&prefix.key), escape(after));
        let path = format!("/{bucket}?prefix={key}&delimiter={delimiter}&cursor={after}&max-keys={limit}");
        parse(self.send(&prefix.bucket, Request::get(path), Body::default()).await?).await
    }
}

pub fn is_folder(name: &Prefix) -> bool {
    name.key.is_empty() || name.key.ends_with('/')
}

pub fn as_folder(name: &Prefix) -> Prefix {
    Prefix { bucket: name.bucket.clone(), key: if is_folder(name) { name.key.clone() } else { name.key.clone() + "/" } }
}
