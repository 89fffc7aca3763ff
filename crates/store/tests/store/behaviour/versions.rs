//! Behaviour suite: versions, expiry, buckets and the change log.

use holdall_store::ChangeKind::{Created, Deleted as Gone, Modified};
use holdall_store::*;

use super::fixture::*;

on_every_backend!(removing_a_version_uncovers_the_one_before, versions_list_newest_first_across_pages,);
on_local_backends!(
    an_overwrite_can_be_undone_for_seven_days,
    suspending_keeps_old_versions_and_one_null,
    an_expired_object_is_gone_at_once_and_nothing_resurfaces,
    the_bucket_bounds_a_ttl,
    a_restored_version_keeps_its_deadline,
    a_marker_outlasts_what_it_covers,
    lifecycle_rules_expire_what_they_name,
    a_rule_for_old_versions_spares_the_current_one_at_the_edge_of_a_page,
    the_change_log_is_exact_and_trimmed,
    only_an_empty_bucket_is_deleted,
);

async fn names(f: &Fixture, name: &str) -> Vec<String> {
    let versions = f.store.versions(&f.me, &at(name), None, 100).await.unwrap();
    versions.into_iter().map(|version| version.version).collect()
}

async fn an_overwrite_can_be_undone_for_seven_days(f: Fixture) {
    let good = f.put("files/a", "good").await.version;
    let bad = f.put("files/a", "bad").await.version;
    f.config.clock.advance(6 * DAY);
    f.store.sweep().await.unwrap();
    f.copy("files/a", "files/a", CopyOptions { source_version: good.clone(), ..Default::default() }).await.unwrap();
    f.config.clock.advance(2 * DAY);
    assert_eq!(code(f.get_version("files/a", &good).await), Some(Code::NoSuchVersion));
    f.store.sweep().await.unwrap();
    assert_eq!(f.get("files/a").await.unwrap(), "good");
    assert_eq!(f.get_version("files/a", &bad).await.unwrap(), "bad");

    assert!(f.delete("files/a", DeleteTarget::Everything).await.existed);
    assert!(names(&f, "files/a").await.is_empty());
}

async fn removing_a_version_uncovers_the_one_before(f: Fixture) {
    f.put("files/a", "one").await;
    let two = f.put("files/a", "two").await.version;
    let deleted = f.delete("files/a", DeleteTarget::Current).await;
    assert_eq!(deleted.kept_as, two);
    assert_eq!(code(f.get("files/a").await), Some(Code::NoSuchKey));
    assert!(matches!(
        code(f.get_version("files/a", &deleted.marker).await),
        Some(Code::MethodNotAllowed | Code::NoSuchVersion)
    ));

    f.delete("files/a", DeleteTarget::Version(deleted.marker.unwrap())).await;
    assert_eq!(f.get("files/a").await.unwrap(), "two");
    f.delete("files/a", DeleteTarget::Version(two.unwrap())).await;
    assert_eq!(f.get("files/a").await.unwrap(), "one");
    let kinds: Vec<_> = f.changes().await.into_iter().map(|(kind, _)| kind).collect();
    assert!(!f.is_local || kinds == [Created, Modified, Gone, Created, Modified], "{kinds:?}");
}

async fn suspending_keeps_old_versions_and_one_null(f: Fixture) {
    let set = |versioning| f.store.update_bucket(&f.me, "plain", BucketChange::Versioning(versioning));
    assert_eq!(f.put("plain/a", "before").await.version, None);
    set(Versioning::Enabled).await.unwrap();
    let kept = f.put("plain/a", "kept").await.version.unwrap();
    assert_eq!(f.get_version("plain/a", &Some("null".into())).await.unwrap(), "before");
    set(Versioning::Off).await.unwrap();
    assert_eq!(f.store.bucket(&f.me, "plain").await.unwrap().info.settings.versioning, Versioning::Suspended);
    f.put("plain/a", "first").await;
    f.put("plain/a", "second").await;
    assert_eq!(names(&f, "plain/a").await, ["null", &kept]);
    assert_eq!(f.delete("plain/a", DeleteTarget::Current).await.marker.as_deref(), Some("null"));
    assert_eq!(names(&f, "plain/a").await, ["null", &kept]);
    assert_eq!(f.get_version("plain/a", &Some(kept)).await.unwrap(), "kept");
}

async fn versions_list_newest_first_across_pages(f: Fixture) {
    let mut expected = Vec::new();
    for key in ["b", "a"] {
        for round in 0..3 {
            let version = f.put(&format!("files/{key}"), "x").await.version.unwrap();
            expected.insert(0, (key.to_owned(), version, key == "b" && round == 2));
        }
    }
    expected.insert(0, ("a".into(), f.delete("files/a", DeleteTarget::Current).await.marker.unwrap(), true));
    for limit in [1, 2, 100] {
        let (mut listed, mut after) = (Vec::new(), None);
        loop {
            let page = f
                .store
                .list_versions(&f.me, "files", ListOptions { after, limit, ..Default::default() })
                .await
                .unwrap();
            listed.extend(page.items.into_iter().map(|item| (item.entry.key, item.version, item.is_latest)));
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        assert_eq!(listed, expected);
    }
}

async fn an_expired_object_is_gone_at_once_and_nothing_resurfaces(f: Fixture) {
    f.put("files/a", "older").await;
    let brief = f.write("files/a", "brief", WriteOptions { ttl: Some(HOUR), ..Default::default() }).await.unwrap();
    f.config.clock.advance(HOUR);
    for _swept in [false, true] {
        assert_eq!(code(f.get("files/a").await), Some(Code::NoSuchKey));
        assert_eq!(code(f.get_version("files/a", &brief.version).await), Some(Code::NoSuchVersion));
        assert!(f.list(&f.me, "files", ListOptions::default()).await.unwrap().is_empty());
        f.store.sweep().await.unwrap();
    }
    assert_eq!(f.changes().await.last().unwrap().0, Gone);

    f.put("limited/b", "stale").await;
    f.config.clock.advance(HOUR);
    let fresh = WriteOptions { append: true, condition: Condition::absent(), ..Default::default() };
    f.write("limited/b", "fresh", fresh).await.unwrap();
    assert_eq!(f.get("limited/b").await.unwrap(), "fresh");
}

async fn a_restored_version_keeps_its_deadline(f: Fixture) {
    let brief = f.write("files/a", "brief", WriteOptions { ttl: Some(HOUR), ..Default::default() }).await.unwrap();
    f.put("files/a", "other").await;
    let restored =
        f.copy("files/a", "files/a", CopyOptions { source_version: brief.version, ..Default::default() }).await;
    assert_eq!(restored.unwrap().info.expires, brief.expires);
}

async fn a_marker_outlasts_what_it_covers(f: Fixture) {
    f.put("files/a", "old").await;
    f.write("files/a", "brief", WriteOptions { ttl: Some(HOUR), ..Default::default() }).await.unwrap();
    f.store.update_bucket(&f.me, "files", BucketChange::KeepVersions(Some(HOUR))).await.unwrap();
    for _ in 0..2 {
        f.config.clock.advance(2 * HOUR);
        f.store.sweep().await.unwrap();
    }
    let newest = f.put("files/a", "new").await.version.unwrap();
    f.delete("files/a", DeleteTarget::Version(newest)).await;
    assert_eq!(code(f.get("files/a").await), Some(Code::NoSuchKey));
}

async fn lifecycle_rules_expire_what_they_name(f: Fixture) {
    let tags = Pairs::from([("scratch".into(), "yes".into())]);
    let rule = |id: &str, filter| LifecycleRule { id: id.into(), enabled: true, filter, ..Default::default() };
    let under = |prefix: &str| LifecycleFilter { prefix: Some(prefix.into()), ..Default::default() };
    let expiration = Some(Expiration::Days(1));
    let rules = vec![
        LifecycleRule {
            expiration,
            noncurrent_days: Some(1),
            abort_upload_days: Some(1),
            ..rule("logs", under("log/"))
        },
        LifecycleRule { expiration, ..rule("tagged", LifecycleFilter { tags: tags.clone(), ..Default::default() }) },
        LifecycleRule { noncurrent_days: Some(1), newer_noncurrent_versions: Some(1), ..rule("trim", under("doc")) },
        LifecycleRule { expiration, enabled: false, ..rule("off", under("")) },
    ];
    f.store.update_bucket(&f.me, "public", BucketChange::Lifecycle(rules)).await.unwrap();
    let log = f.put("public/log/a", "x").await;
    assert_eq!(f.store.expiration(&at("public/log/a"), &log).unwrap().1, "logs");
    f.write(
        "public/tagged",
        "x",
        WriteOptions { attributes: Attributes { tags, ..Default::default() }, ..Default::default() },
    )
    .await
    .unwrap();
    for _ in 0..4 {
        f.put("public/doc", "x").await;
    }
    f.store.create_upload(&f.me, &at("public/log/b"), UploadOptions::default()).await.unwrap();
    let after = async |time| {
        f.config.clock.advance(time);
        f.store.sweep().await.unwrap();
        (f.list(&f.me, "public", ListOptions::default()).await.unwrap(), names(&f, "public/log/a").await.len())
    };
    assert_eq!(after(23 * HOUR).await, (["doc", "log/a", "tagged"].map(String::from).into(), 1));
    assert_eq!(after(25 * HOUR).await, (vec!["doc".into()], 2));
    assert_eq!(names(&f, "public/doc").await.len(), 2);
    assert!(f.store.list_uploads(&f.me, "public", ListOptions::default()).await.unwrap().is_empty());
    assert_eq!(after(2 * DAY).await.1, 1);
    assert_eq!(after(HOUR).await.1, 0);
}

async fn a_rule_for_old_versions_spares_the_current_one_at_the_edge_of_a_page(f: Fixture) {
    let names: Vec<String> =
        (0..MAX_PAGE - 2).map(|n| format!("plain/{n:04}")).chain(["plain/z".into(), "plain/zz".into()]).collect();
    futures_util::future::join_all(names.iter().map(|name| f.put(name, "old"))).await;
    let rule = LifecycleRule { enabled: true, noncurrent_days: Some(1), ..Default::default() };
    for change in [BucketChange::Versioning(Versioning::Enabled), BucketChange::Lifecycle(vec![rule])] {
        f.store.update_bucket(&f.me, "plain", change).await.unwrap();
    }
    for name in ["plain/z", "plain/zz"] {
        f.put(name, "current").await;
    }
    f.config.clock.advance(10 * DAY);
    f.store.sweep().await.unwrap();
    for name in ["plain/z", "plain/zz"] {
        assert_eq!((f.get(name).await.unwrap(), self::names(&f, name).await.len()), ("current".into(), 1));
    }
}

async fn the_bucket_bounds_a_ttl(f: Fixture) {
    let info = f.put("limited/a", "x").await;
    assert_eq!(info.expires, Some(info.modified.plus(HOUR)));
    let error = f.write("limited/a", "x", WriteOptions { ttl: Some(DAY), ..Default::default() }).await.unwrap_err();
    assert!(error.message.contains("at most 1h"), "{error}");
    assert_eq!(f.copy("limited/a", "plain/kept", CopyOptions::default()).await.unwrap().info.expires, None);
}

async fn the_change_log_is_exact_and_trimmed(f: Fixture) {
    for _ in 0..2 {
        f.put("plain/a", "x").await;
        f.delete("plain/a", DeleteTarget::Current).await;
        f.delete("plain/a", DeleteTarget::Current).await;
    }
    assert_eq!(f.changes().await, [Created, Gone, Created, Gone].map(|kind| (kind, "plain/a".into())));
    f.config.clock.advance(8 * DAY);
    f.store.sweep().await.unwrap();
    f.put("plain/b", "x").await;
    let numbers: Vec<_> = f.store.changes(&f.me, 0, 10).await.unwrap().iter().map(|change| change.number).collect();
    assert_eq!(numbers, [4, 5]);
}

async fn only_an_empty_bucket_is_deleted(f: Fixture) {
    let create = |name| f.store.create_bucket(&f.me, name, BucketSettings::default());
    create("made").await.unwrap();
    assert_eq!(code(create("made").await), Some(Code::BucketAlreadyOwnedByYou));
    assert_eq!(code(create("mcp").await), Some(Code::InvalidBucketName));
    assert_eq!(f.store.resolve_prefix("made").await.unwrap().to_string(), "made/");
    f.write("made/a", "x", WriteOptions { ttl: Some(HOUR), ..Default::default() }).await.unwrap();
    assert_eq!(code(f.store.delete_bucket(&f.me, "made").await), Some(Code::BucketNotEmpty));
    f.config.clock.advance(HOUR);
    f.store.delete_bucket(&f.me, "made").await.unwrap();
    assert_eq!(code(f.get("made/a").await), Some(Code::NoSuchBucket));
    assert_eq!(code(f.store.delete_bucket(&f.me, "plain").await), Some(Code::InvalidBucketState));
    f.store.sweep().await.unwrap();
}
