//! Behaviour suite: content stores.

use holdall_store::content::{ContentStore, NewContent, Viewer};
use holdall_store::*;

use super::fixture::*;

on_every_backend!(
    each_put_has_its_own_reference_owner_and_deadline,
    a_viewer_sees_its_own_and_its_tenants,
    an_alias_is_its_owners_and_follows_the_newest_put,
    a_content_store_is_a_bucket_that_callers_cannot_write_into,
);

fn results(f: &Fixture) -> &ContentStore {
    f.store.content_store("results").unwrap()
}

fn by(owner: &str) -> NewContent {
    NewContent { owner: owner.into(), ..NewContent::default() }
}

async fn put(store: &ContentStore, body: impl Into<Body>, new: NewContent) -> String {
    store.put(body, new).await.unwrap().reference.key().into()
}

async fn read(store: &ContentStore, viewer: &Viewer, id: &str) -> Result<bytes::Bytes> {
    store.get(viewer, id, None).await?.body.bytes().await
}

async fn each_put_has_its_own_reference_owner_and_deadline(f: Fixture) {
    let (store, bytes) = (results(&f), random(1, 3_000_000));
    let brief =
        put(store, bytes.clone(), NewContent { ttl: Some(HOUR), content_type: Some("a/brief".into()), ..by("a") })
            .await;
    let deleted = put(store, trickle(&bytes, 70_000), by("b")).await;
    let kept = put(store, bytes.clone(), NewContent { content_type: Some("c/kept".into()), ..by("c") }).await;
    let totals = async || store.stats().await.map(|stats| (stats.item_count, stats.byte_count)).unwrap();
    assert_eq!(totals().await, (3, 3_000_000));
    assert_eq!(store.head(&Viewer::owner("a"), &brief).await.unwrap().content_type, "a/brief");

    assert!(store.delete(&Viewer::owner("b"), &deleted).await.unwrap());
    assert!(!store.delete(&Viewer::owner("b"), &deleted).await.unwrap());
    f.config.clock.advance(HOUR);
    assert_eq!(code(read(store, &Viewer::owner("a"), &brief).await), Some(Code::NoSuchKey));
    assert_eq!(store.sweep_expired().await.unwrap(), 1);
    let part = store.get(&Viewer::owner("c"), &kept, Some(ByteRange::Suffix(5))).await.unwrap();
    assert_eq!((part.info.size, &*part.info.content_type), (3_000_000, "c/kept"));
    assert_eq!(part.body.bytes().await.unwrap(), bytes[bytes.len() - 5..]);
    assert_eq!(totals().await, (1, 3_000_000));

    f.config.clock.advance(DAY);
    assert_eq!((store.sweep_expired().await.unwrap(), totals().await), (1, (0, 0)));
}

async fn a_viewer_sees_its_own_and_its_tenants(f: Fixture) {
    let store = results(&f);
    let of = |owner: &str, tenant: &str| Viewer { tenant: Some(tenant.into()), ..Viewer::owner(owner) };
    let private = put(store, "private", by("a")).await;
    let shared = put(store, "shared", NewContent { tenant: Some("team".into()), ..by("a") }).await;
    let other = put(store, "", NewContent { tenant: Some("rivals".into()), ..by("z") }).await;
    let table = [
        (of("a", "team"), vec![&private, &shared]),
        (of("b", "team"), vec![&shared]),
        (Viewer::owner("team"), vec![]),
        (Viewer::master(), vec![&private, &shared, &other]),
    ];
    for (viewer, mut visible) in table {
        for id in [&private, &shared, &other] {
            assert_eq!(code(read(store, &viewer, id).await), (!visible.contains(&id)).then_some(Code::NoSuchKey));
        }
        let (mut listed, mut options) = (Vec::new(), ListOptions { limit: 1, ..Default::default() });
        loop {
            let page = store.list(&viewer, &options).await.unwrap();
            listed.extend(page.items.into_iter().map(|entry| entry.key));
            options.after = page.next;
            if options.after.is_none() {
                break;
            }
        }
        visible.sort();
        assert!(listed.iter().eq(visible), "{viewer:?}");
    }
    assert_eq!(code(store.delete(&of("b", "team"), &shared).await), Some(Code::AccessDenied));
    assert!(!store.delete(&of("b", "team"), &private).await.unwrap());
    let granted = Viewer { is_granted: true, ..Viewer::owner("b") };
    assert_eq!(code(read(store, &granted, &format!("hash:{}", blake3::hash(b"private"))).await), Some(Code::NoSuchKey));
}

async fn an_alias_is_its_owners_and_follows_the_newest_put(f: Fixture) {
    let (store, a) = (results(&f), Viewer::owner("a"));
    let named = |owner| NewContent { alias: Some("runs/latest.csv".into()), ..by(owner) };
    let first = put(store, "1", named("a")).await;
    put(store, "2", named("a")).await;
    put(store, "other", named("b")).await;
    assert_eq!([read(store, &a, "runs/latest.csv").await.unwrap(), read(store, &a, &first).await.unwrap()], ["2", "1"]);
    assert_eq!(store.head(&a, "runs/latest.csv").await.unwrap().content_type, "text/csv");
    assert!(store.delete(&a, "runs/latest.csv").await.unwrap());
    store.sweep_expired().await.unwrap();
    assert_eq!(code(read(store, &a, "runs/latest.csv").await), Some(Code::NoSuchKey));
    assert_eq!(read(store, &Viewer::owner("b"), "runs/latest.csv").await.unwrap(), "other");
    assert_eq!(code(store.put("", NewContent { alias: Some(first), ..by("a") }).await), Some(Code::InvalidArgument));
}

async fn a_content_store_is_a_bucket_that_callers_cannot_write_into(f: Fixture) {
    let to = f.store.resolve_prefix("results").await.unwrap();
    let (object, info) = f.store.save(&f.me, to, "result".into(), WriteOptions::default()).await.unwrap();
    assert!(info.expires.is_some());
    let name = object.to_string();
    f.copy(&name, "plain/kept", CopyOptions::default()).await.unwrap();
    assert_eq!([f.get(&name).await.unwrap(), f.get("plain/kept").await.unwrap()], ["result"; 2]);
    assert_eq!(f.list(&f.me, "results", ListOptions::default()).await.unwrap(), [object.key()]);

    assert_eq!(code(f.write(&name, "changed", WriteOptions::default()).await), Some(Code::AccessDenied));
    assert_eq!(
        code(f.store.get(&Caller::anonymous(), &object, ReadOptions::default()).await),
        Some(Code::AccessDenied)
    );
    assert_eq!(code(f.list(&f.me, "content:results", ListOptions::default()).await), Some(Code::NoSuchBucket));
    assert!(f.store.buckets(&f.me).await.unwrap().iter().all(|bucket| !bucket.info.name.contains(':')));
    assert!(f.delete(&name, DeleteTarget::Current).await.existed);
}
