//! The objects that a reference, a prefix or a glob stands for.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use globset::{GlobBuilder, GlobMatcher};
use holdall_store::{Error, ListOptions, ObjectRef, Position, Prefix, Result};

use crate::Reader;
use crate::source::is_gone;

pub enum Targets {
    One(ObjectRef),
    Under(Prefix, Option<GlobMatcher>),
}

/// A listed key, and whether the glob wants it. The others count too, so that a search can stop among them.
pub type Listed = (ObjectRef, bool);

impl Targets {
    /// An object of exactly that name comes first, since a key may hold any character.
    pub async fn of(reader: &Reader, mut prefix: Prefix) -> Result<Self> {
        if !prefix.key.is_empty() && !prefix.key.ends_with('/') {
            let object = ObjectRef::new(&prefix.bucket, &prefix.key)?;
            match reader.store.head(&reader.caller, &object, None).await {
                Ok(_) => return Ok(Self::One(object)),
                Err(error) if is_gone(&error) => {}
                Err(error) => return Err(error),
            }
        }
        let Some(wildcard) = prefix.key.find(['*', '?', '[', '{']) else { return Ok(Self::Under(prefix, None)) };
        let glob = GlobBuilder::new(&prefix.key).literal_separator(true).backslash_escape(false).build();
        let glob =
            glob.map_err(|error| Error::invalid(error.to_string()).with_hint("Write it as in files/logs/**/*.gz."))?;
        prefix.key.truncate(wildcard);
        Ok(Self::Under(prefix, Some(glob.compile_matcher())))
    }

    /// In key order.
    pub fn after<'a>(&'a self, reader: &'a Reader, key: Option<&str>) -> BoxStream<'a, Result<Listed>> {
        let (prefix, glob) = match self {
            Self::One(object) => return stream::iter(key.is_none().then(|| Ok((object.clone(), true)))).boxed(),
            Self::Under(prefix, glob) => (prefix, glob),
        };
        let pages = stream::try_unfold(Some(key.map(Position::key)), move |after| async move {
            let Some(after) = after else { return Ok::<_, Error>(None) };
            let options = ListOptions { after, ..ListOptions::under(&prefix.key) };
            let page = reader.store.list(&reader.caller, &prefix.bucket, options).await?;
            let listed = page.items.into_iter().map(move |entry| {
                let wanted = glob.as_ref().is_none_or(|glob| glob.is_match(&entry.key));
                Ok((ObjectRef::new(&prefix.bucket, entry.key)?, wanted))
            });
            Ok(Some((stream::iter(listed), page.next.map(Some))))
        });
        pages.try_flatten().boxed()
    }
}
