//! The two things that the console needs and no other front gives; `rm --purge` uses one too. For all else it is an ordinary client of the MCP
//! tools and of plain HTTP, so it can do nothing that its key cannot.

use holdall_http::Query;
use holdall_store::{Bucket, Caller, ListOptions, Position, Reach, Result, Store, Versioning};
use serde_json::{Value, json};

/// Of versions, that one request for deleted objects looks through.
const MAX_PAGES: usize = 20;

/// With this many, an answer takes no further page.
const ENOUGH_DELETED: usize = 200;

/// Who is calling, their buckets, and the space that those take.
pub async fn overview(store: &Store, caller: &Caller) -> Result<Value> {
    let (buckets, usage) = tokio::try_join!(store.buckets(caller), store.usage(caller))?;
    let describe = |Bucket { info, public, ttl, max_file_size, is_content_store }: &Bucket| {
        json!({
            "name": info.name,
            "content_store": is_content_store,
            "remote": store.reach(&info.name) == Reach::Config,
            "public": public,
            "versioning": info.settings.versioning != Versioning::Off,
            "writable": !is_content_store && caller.may_write_in(&info.name),
            "ttl": ttl.map(holdall_store::units::format_duration),
            "max_file_size": max_file_size,
            "bytes": usage.buckets.get(&info.name).map(|usage| usage.bytes),
        })
    };
    Ok(json!({
        "caller": caller.label(),
        "buckets": buckets.iter().map(describe).collect::<Vec<_>>(),
        "bytes": usage.buckets.values().map(|usage| usage.bytes).sum::<u64>(),
        "version_bytes": usage.buckets.values().map(|usage| usage.version_bytes).sum::<u64>(),
        "stored_bytes": usage.stored_bytes,
    }))
}

/// The deleted objects at any depth under `prefix` of `bucket`, in the shape of a plain listing.
pub async fn deleted(store: &Store, caller: &Caller, query: &Query) -> Result<Value> {
    let (bucket, prefix) = (query.get("bucket").unwrap_or_default(), query.get("prefix").unwrap_or_default());
    let (mut after, mut objects) = (query.given("cursor").map(Position::key), Vec::new());
    // A content store keeps no versions.
    for _ in (0..MAX_PAGES).take_while(|_| store.content_store(bucket).is_none()) {
        let page = store.list_versions(caller, bucket, ListOptions { after, ..ListOptions::under(prefix) }).await?;
        let gone = page.items.iter().filter(|version| version.is_latest && version.is_delete_marker);
        objects.extend(gone.map(|gone| json!({"key": gone.entry.key, "uploaded_at": gone.entry.modified.to_string()})));
        // A key's newest version comes first, so its others can be skipped.
        after = page.next.map(|next| Position::key(next.key));
        if after.is_none() || objects.len() >= ENOUGH_DELETED {
            break;
        }
    }
    Ok(json!({"objects": objects, "prefixes": [], "cursor": after.map(|after| after.key)}))
}
