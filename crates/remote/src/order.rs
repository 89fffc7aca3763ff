//! A listing in byte order, from a service that may list in the order of a directory tree.
//!
//! SeaweedFS lists `a/b` before `a.txt`, though `.` sorts before `/`. Every cursor of ours is a key, so paging in that
//! order would skip objects. The orders differ only between a folder `a/` and the names that go on from `a` with a
//! character below the slash, so a few more requests at each end of a page find all that it could have missed. They
//! stop once the service has shown that it lists by bytes.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use futures_util::future::try_join_all;
use holdall_store::{Entry, Result};

use crate::listing::Listing;
use crate::probe::is_plain;

/// A key with its entry, or a common prefix.
pub type Name = (String, Option<Entry>);

struct Query {
    prefix: String,
    start: String,
    /// `start` is a folder's name. A tree goes on after that folder, and a service that lists by bytes goes into it.
    skips_folder: bool,
}

/// All the names after `after` up to a bound, in order. No bound means that they are the last.
pub async fn names_after(listing: &Listing<'_>, after: &str) -> Result<(Vec<Name>, Option<String>)> {
    let (prefix, is_aws) = (&listing.options.prefix, listing.service.is_aws().await?);
    let may_be_a_tree = || !is_aws && !listing.service.findings.lists_by_bytes.load(Ordering::Relaxed);
    let mut queries = vec![Query { prefix: prefix.clone(), start: after.into(), skips_folder: false }];
    if after.starts_with(prefix) && may_be_a_tree() {
        // The folders that a tree lists before `after`, though their bytes come after it.
        let folders = stems(after, prefix, |next| next < '/');
        queries.extend(folders.map(|stem| Query {
            prefix: format!("{stem}/"),
            start: String::new(),
            skips_folder: false,
        }));
        // With a prefix that ends inside a name, SeaweedFS stops at the end of the folder that it started in.
        let first = stems(after, prefix, |next| next == '/').next().filter(|_| is_plain(prefix));
        queries.extend(first.map(|stem| Query { prefix: prefix.clone(), start: stem.into(), skips_folder: true }));
    }
    let (mut names, mut bound) = (BTreeMap::new(), None::<String>);
    while !queries.is_empty() {
        let answers = try_join_all(queries.iter().map(|query| run(listing, query, after)).collect::<Vec<_>>()).await?;
        for (query, (found, last)) in std::mem::take(&mut queries).into_iter().zip(answers) {
            names.extend(found);
            let Some(last) = last else { continue };
            // The names that a tree lists after the folders of `last`, though their bytes come before them.
            let folders = stems(&last, &query.prefix, |next| next == '/');
            let open = folders.filter(|stem| may_be_a_tree() && bound.as_deref().is_none_or(|bound| *stem < bound));
            queries.extend(open.map(|stem| Query { prefix: stem.into(), start: stem.into(), skips_folder: true }));
            bound = bound.into_iter().chain([last]).min();
        }
    }
    names.retain(|name, _| name.as_str() > after && bound.as_ref().is_none_or(|bound| name <= bound));
    Ok((names.into_iter().collect(), bound))
}

/// The starts of `name`, no shorter than `prefix`, whose next character is `wanted`.
fn stems<'n>(name: &'n str, prefix: &str, wanted: fn(char) -> bool) -> impl Iterator<Item = &'n str> + use<'n> {
    let least = prefix.len();
    let stems = name.char_indices().filter(move |(at, next)| *at >= least && wanted(*next));
    stems.map(|(at, _)| &name[..at]).filter(|stem| is_plain(stem))
}

/// Lists until it has got past `after`. Unless it also reached the end, it returns the last name in a tree's order.
async fn run(listing: &Listing<'_>, query: &Query, after: &str) -> Result<(Vec<Name>, Option<String>)> {
    if let Some(folder) = listing.options.rolled_up(&query.prefix) {
        // All of it is one common prefix, if there is anything in it.
        let (found, more) = listing.fetch(&query.prefix, "", None).await?;
        return Ok((Vec::from_iter((!found.is_empty() || more.is_some()).then(|| (folder.into(), None))), None));
    }
    let (mut names, mut token, skipped) = (Vec::new(), None, format!("{}/", query.start));
    loop {
        let (found, next) = listing.fetch(&query.prefix, &query.start, token).await?;
        if query.skips_folder && found.iter().any(|(name, _)| name.starts_with(&skipped)) {
            listing.service.findings.lists_by_bytes.store(true, Ordering::Relaxed);
            return Ok((Vec::new(), None));
        }
        let last = found.iter().map(|(name, _)| name).max_by(|a, b| a.split('/').cmp(b.split('/'))).cloned();
        names.extend(found);
        if next.is_none() || last.as_ref().is_some_and(|last| last.as_str() > after) {
            return Ok((names, next.and(last)));
        }
        token = next;
    }
}
