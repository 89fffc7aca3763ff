use holdall_store::units::format_duration;
use holdall_store::{Bucket, Error, ListOptions, Position, Prefix, Result, Versioning};
use serde_json::{Value, json};

use super::{Effect, Tool};
use crate::Session;
use crate::answer::{Answer, DEFAULT_BYTES, json_length};
use crate::arguments::{Arguments, Kind, optional};

pub const TOOL: Tool = Tool {
    name: "store_list",
    title: "List objects",
    description: "Lists stored objects and folders by reference, in key order. With no prefix it lists the buckets. \
        If the answer has a cursor there is more: call again with the same arguments and that cursor.",
    parameters: &[
        optional("prefix", Kind::Name, "A bucket or the start of a reference, such as files/ or files/reports/."),
        optional("recursive", Kind::Flag, "List everything below the prefix, not one level of folders."),
        optional("cursor", Kind::Name, "From the previous answer."),
    ],
    effect: Effect::Reads,
    run: |session, arguments| Box::pin(list(session, arguments)),
};

/// More than ever fit in an answer.
const FETCHED: usize = 250;

const SAME_AGAIN: &str = "Call store_list with the same prefix as before, or without a cursor to start again.";

/// A bucket, folder or object, by the name that the listing goes on after.
struct Item {
    name: String,
    prefix: Option<String>,
    details: Option<Value>,
}

async fn list(session: &Session, mut arguments: Arguments) -> Result<Answer> {
    let cursor = arguments.text("cursor");
    let Some(prefix) =
        arguments.text("prefix").filter(|prefix| !matches!(prefix.as_str(), "/" | "holdall://" | "s3://"))
    else {
        if cursor.as_ref().is_some_and(|cursor| cursor.contains('/')) {
            return Err(Error::invalid("a cursor needs the prefix of its listing").with_hint(SAME_AGAIN));
        }
        let mut buckets = session.store.buckets(&session.caller).await?;
        buckets.retain(|bucket| cursor.as_ref().is_none_or(|after| bucket.info.name > *after));
        let answer = page(buckets.iter().map(bucket_item).collect(), false, "buckets");
        return Ok(answer.field("note", "These are the buckets. Pass one as `prefix` to see its objects."));
    };
    let prefix = session.store.resolve_prefix(&prefix).await?;
    let options = ListOptions {
        prefix: prefix.key.clone(),
        delimiter: (arguments.flag("recursive") != Some(true)).then(|| "/".into()),
        after: cursor.map(|cursor| position(&prefix, &cursor)).transpose()?,
        limit: FETCHED,
    };
    let found = session.store.list(&session.caller, &prefix.bucket, options).await?;
    if found.is_empty() && prefix.key.contains('*') {
        return Err(Error::invalid(format!("no key starts with {prefix}: a prefix is plain text, not a pattern"))
            .with_hint("Give the part before the `*`, with `recursive: true`."));
    }
    let objects = found.items.into_iter().map(|entry| {
        let name = format!("{}/{}", prefix.bucket, entry.key);
        let details = json!({"ref": name, "size": entry.size, "modified": entry.modified.to_string()});
        Item { name, prefix: None, details: Some(details) }
    });
    let folders = found.prefixes.iter().map(|folder| format!("{}/{folder}", prefix.bucket));
    let mut items: Vec<_> =
        folders.map(|name| Item { prefix: Some(name.clone()), name, details: None }).chain(objects).collect();
    items.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(page(items, found.next.is_some(), "objects"))
}

/// The cursor is the last name listed, which a model copies more reliably than any encoding of it.
fn position(prefix: &Prefix, cursor: &str) -> Result<Position> {
    match cursor.strip_prefix(&prefix.to_string()) {
        Some(rest) => Ok(Position::key(format!("{}{rest}", prefix.key))),
        None => Err(Error::invalid(format!("the cursor is not from a listing of {prefix}")).with_hint(SAME_AGAIN)),
    }
}

fn bucket_item(Bucket { info, public, ttl, max_file_size, is_content_store }: &Bucket) -> Item {
    let mut details =
        json!({"name": info.name, "versioning": info.settings.versioning == Versioning::Enabled, "public": public});
    if *is_content_store {
        details["content_store"] = true.into();
    }
    if let Some(ttl) = ttl {
        details["ttl"] = format_duration(*ttl).into();
    }
    if let Some(size) = max_file_size {
        details["max_file_size"] = (*size).into();
    }
    Item { name: info.name.clone(), prefix: Some(format!("{}/", info.name)), details: Some(details) }
}

/// As many items as fit, with their details under `field`.
fn page(items: Vec<Item>, mut more: bool, field: &str) -> Answer {
    let (mut prefixes, mut details, mut used, mut last) = (Vec::new(), Vec::new(), 0, None);
    for item in items {
        let prefix = item.prefix.map(Value::from);
        used += prefix.iter().chain(&item.details).map(json_length).sum::<usize>();
        if last.is_some() && used + json_length(&item.name.as_str().into()) > DEFAULT_BYTES {
            more = true;
            break;
        }
        prefixes.extend(prefix);
        details.extend(item.details);
        last = Some(item.name);
    }
    let answer = Answer::default().field("objects", json!([])).field(field, details).field("prefixes", prefixes);
    answer.field("complete", !more).optional("cursor", last.filter(|_| more))
}
