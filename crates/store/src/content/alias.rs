//! An owner's names for items: `aliases/OWNER/NAME/NUMBER.ID`, of which the highest number counts.
//!
//! The target is in the key, and a key is never rewritten. So a sweep needs only listings, and cannot undo a put that
//! repoints the alias at the same moment.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::area::Area;
use super::item::{self, Item, REFS, owner_tag};
use super::mcpg;
use crate::{Error, Result};

pub(super) const ALIASES: &str = "aliases/";

/// In base64 this still fits one segment of a path, which some S3 servers limit to 255 bytes.
const MAX_NAME_BYTES: usize = 180;

pub(super) fn check_name(name: &str) -> Result<()> {
    if item::is_id(name) || mcpg::is_id(name) {
        return Err(Error::invalid(format!("{name:.80} is an id, and stored content cannot be changed"))
            .with_hint("Store it anew, under no name or a name of your own."));
    }
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(
            Error::invalid(format!("an alias has 1 to {MAX_NAME_BYTES} bytes")).with_hint("Use a shorter name.")
        );
    }
    Ok(())
}

fn folder(owner: &str, name: &str) -> String {
    format!("{ALIASES}{}/{}/", owner_tag(owner), URL_SAFE_NO_PAD.encode(name))
}

/// The alias's folder, the number and the id. `None` for one of MCPG's.
fn parse(key: &str) -> Option<(&str, u64, &str)> {
    let (folder, pointer) = key.rsplit_once('/')?;
    let (number, id) = pointer.split_once('.')?;
    Some((folder, number.parse().ok()?, id))
}

pub(super) async fn point(area: &Area, owner: &str, name: &str, id: &str) -> Result<()> {
    let folder = folder(owner, name);
    let older = area.all(&folder).await?;
    // Counted from what is there, because replicas' clocks differ.
    let number = older.last().and_then(|newest| parse(&newest.key)).map_or(0, |(_, number, _)| number + 1);
    area.mark(&format!("{folder}{number:012}.{id}")).await?;
    for pointer in older {
        area.delete(&pointer.key).await?;
    }
    Ok(())
}

pub(super) async fn resolve(area: &Area, owner: &str, name: &str) -> Result<Option<String>> {
    if name.len() > MAX_NAME_BYTES {
        return Ok(None);
    }
    Ok(area.all(&folder(owner, name)).await?.last().and_then(|newest| Some(parse(&newest.key)?.2.into())))
}

/// Removes the pointers that are outdated, or whose item has gone.
pub(super) async fn sweep(area: &Area) -> Result<()> {
    // A pointer is written after its item. Listed in this order, a missing item has really gone.
    let listed = area.all(ALIASES).await?;
    let pointers: Vec<_> = listed.iter().filter_map(|entry| Some((&entry.key, parse(&entry.key)?))).collect();
    if pointers.is_empty() {
        return Ok(());
    }
    let (mut gone, mut walk): (HashSet<&str>, _) =
        (pointers.iter().map(|(_, (.., id))| *id).collect(), area.walk(REFS, None));
    while let Some(entry) = walk.next().await? {
        if let Some(item) = Item::parse(entry).filter(|item| item.is_live(area)) {
            gone.remove(&*item.label.id);
        }
    }
    // Oldest first, so that an outdated pointer never comes to count again.
    for (index, (key, (folder, _, id))) in pointers.iter().enumerate() {
        let is_outdated = pointers.get(index + 1).is_some_and(|(_, (next, ..))| next == folder);
        if is_outdated || gone.contains(id) {
            area.delete(key).await?;
        }
    }
    Ok(())
}
