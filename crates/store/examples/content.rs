//! A content store as a library: `cargo run -p holdall-store --example content`.

use std::time::Duration;

use holdall_store::content::{ContentStore, Kinds, NewContent, Viewer};
use holdall_store::{Clock, Code, Result};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<()> {
    // `Kinds::register` adds a kind. The crate holdall-remote has the one for S3.
    let provider = Kinds::default().build("in_process", json!({"max_bytes": 1 << 20}), &Clock::default())?;
    let store = ContentStore::open("media", provider, Some(Duration::from_secs(3600)), Clock::default()).await?;

    let report = NewContent { owner: "analyst".into(), alias: Some("latest.json".into()), ..NewContent::default() };
    let handle = store.put(r#"{"rows": 120000}"#, report).await?;
    println!("stored {} as {}", handle.reference, handle.info.content_type);

    let (analyst, id) = (Viewer::owner("analyst"), handle.reference.key());
    let by_alias = store.get(&analyst, "latest.json", None).await?;
    println!("read {:?}", by_alias.body.bytes().await?);

    // To anyone else it does not exist. A store in memory has no listener for a URL to point at.
    assert_eq!(store.get(&Viewer::owner("someone else"), id, None).await.unwrap_err().code, Code::NoSuchKey);
    assert_eq!(store.signed_url(&analyst, id, Duration::from_secs(60)).await.unwrap_err().code, Code::NotImplemented);

    println!("{:?}", store.stats().await?);
    store.delete(&analyst, id).await?;
    println!("{} expired; {:?}", store.sweep_expired().await?, store.stats().await?);
    Ok(())
}
