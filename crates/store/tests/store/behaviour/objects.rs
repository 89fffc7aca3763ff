//! Behaviour suite: objects, conditions and limits.

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use holdall_store::*;

use super::fixture::*;

on_every_backend!(
    every_size_reads_back_whole_and_by_range,
    awkward_keys_are_their_own_objects,
    listings_are_in_byte_order_across_pages,
    attributes_and_types_are_kept_and_copied,
    conditions_guard_writes,
    one_of_many_creators_wins,
    an_interrupted_write_leaves_the_old_object,
    the_size_limit_holds_on_every_path,
    missing_things_are_named,
    a_large_body_is_whole_and_keeps_to_its_condition,
);
on_local_backends!(a_slow_read_survives_deletion, appends_keep_attributes_and_branch_after_a_copy,);

async fn every_size_reads_back_whole_and_by_range(f: Fixture) {
    let buffer = 256 << 10;
    for size in
        [0, 1, INLINE_LIMIT - 1, INLINE_LIMIT, INLINE_LIMIT + 1, buffer - 3, buffer, buffer + 1, 5 * buffer + 77]
    {
        let bytes = random(size as u64, size);
        for body in [Body::from(bytes.clone()), trickle(&bytes, 50_001)] {
            let info = f.put("plain/a", body).await;
            assert_eq!((info.size, info.etag), (size as u64, hex::encode(fast_md5::digest(&bytes))));
            assert!(f.get("plain/a").await.unwrap() == bytes, "{size}");
        }
        assert_eq!(code(f.read("plain/a", span(size, size + 5)).await), Some(Code::InvalidRange));
        if size > 0 {
            assert!(f.read("plain/a", span(size / 3, size + 9)).await.unwrap() == bytes[size / 3..]);
            let last = ReadOptions { range: Some(ByteRange::Suffix(1)), version: None };
            assert_eq!(f.read("plain/a", last).await.unwrap(), bytes[size - 1..]);
        }
    }
    assert_eq!(f.put("plain/a", "hello").await.etag, "5d41402abc4b2a76b9719d911017c592");
}

async fn a_large_body_is_whole_and_keeps_to_its_condition(f: Fixture) {
    let bytes = random(1, (45 << 20) + 3);
    let create = || WriteOptions { condition: Condition::absent(), ..Default::default() };
    f.write("plain/sized", bytes.clone(), create()).await.unwrap();
    f.put("plain/streamed", trickle(&bytes, 1_000_003)).await;
    f.copy("plain/sized", "plain/copy", CopyOptions { condition: Condition::absent(), ..Default::default() })
        .await
        .unwrap();
    assert_eq!(code(f.write("plain/sized", random(2, 9 << 20), create()).await), Some(Code::PreconditionFailed));
    f.put("plain/small", "x").await;
    let onto =
        f.copy("plain/small", "plain/copy", CopyOptions { condition: Condition::absent(), ..Default::default() });
    assert_eq!(code(onto.await), Some(Code::PreconditionFailed));
    for name in ["plain/sized", "plain/streamed", "plain/copy"] {
        assert!(f.get(name).await.unwrap() == bytes, "{name}");
    }
}

async fn awkward_keys_are_their_own_objects(f: Fixture) {
    let long = "x".repeat(MAX_KEY_BYTES);
    let mut keys =
        vec!["a", "a/b", "a//b", "A", "dir/", "dir", "..", "../../etc", " a b ", "한글/x", "%_", "nul\0l", &long];
    // A service that keeps keys as paths cannot list an object beside a folder of the same name.
    if !f.is_local && f.get("plain/a//b").await.is_err_and(|error| error.code == Code::NotImplemented) {
        keys.retain(|key| *key != "a/b");
    }
    for key in keys.clone() {
        let written = f.write(&format!("plain/{key}"), key.to_string(), WriteOptions::default()).await;
        // A remote that cannot keep a key as it is says so.
        assert!(written.is_ok() || !f.is_local);
        keys.retain(|kept| *kept != key || written.is_ok());
    }
    assert!(keys.len() >= 6, "{keys:?}");
    for key in &keys {
        assert_eq!(f.get(&format!("plain/{key}")).await.unwrap(), key.as_bytes());
    }
    keys.sort_unstable();
    assert_eq!(f.list(&f.me, "plain", ListOptions { limit: 2, ..Default::default() }).await.unwrap(), keys);
    assert_eq!(f.list(&f.me, "plain", ListOptions::under("%")).await.unwrap(), ["%_"]);
    assert_eq!(code(ObjectRef::new("plain", long + "x")), Some(Code::KeyTooLongError));
}

async fn listings_are_in_byte_order_across_pages(f: Fixture) {
    let keys =
        ["a b", "a-b.c/d", "a-b/c", "a.txt", "a/b-1", "a/b.x/y", "a/b/c", "a/b/d", "a/c", "a0", "b/a.x", "b/a/x"];
    for key in keys {
        f.put(&format!("plain/{key}"), "").await;
    }
    let cases: [(&str, Option<&str>, &[&str]); 3] = [
        ("", None, &keys),
        ("a/", None, &keys[4..9]),
        ("", Some("/"), &["a b", "a-b.c/", "a-b/", "a.txt", "a/", "a0", "b/"]),
    ];
    for (prefix, delimiter, expected) in cases {
        for limit in [1, 2, 3, 5, 100] {
            let options = ListOptions { delimiter: delimiter.map(String::from), limit, ..ListOptions::under(prefix) };
            assert_eq!(f.list(&f.me, "plain", options).await.unwrap(), expected, "{limit}");
        }
    }
    // A folder that takes several of a remote's own pages.
    let mut many: Vec<String> = (0..2100).map(|n| format!("a/b/{n:04}")).collect();
    stream::iter(&many).for_each_concurrent(16, async |key| _ = f.put(&format!("plain/{key}"), "").await).await;
    many.extend(keys.map(String::from));
    many.sort();
    for (prefix, count) in [("", many.len()), ("a", many.len() - 2)] {
        assert!(
            f.list(&f.me, "plain", ListOptions { limit: 700, ..ListOptions::under(prefix) }).await.unwrap()
                == many[..count]
        );
    }
}

async fn attributes_and_types_are_kept_and_copied(f: Fixture) {
    let pairs = |name: &str| Pairs::from([(name.into(), if name == "author" { "välue" } else { "a value" }.into())]);
    let attributes = Attributes { metadata: pairs("author"), tags: pairs("tag"), ..Default::default() };
    let written =
        f.write("plain/a.csv", "a,b\n", WriteOptions { attributes: attributes.clone(), ..Default::default() });
    assert_eq!(written.await.unwrap().content_type, "text/csv");
    for to in ["files/copy", "elsewhere/copy"] {
        let info = f.copy("plain/a.csv", to, CopyOptions::default()).await.unwrap().info;
        assert_eq!((&*info.content_type, &info.attributes), ("text/csv", &attributes));
        assert_eq!(ObjectInfo { modified: info.modified, ..f.store.head(&f.me, &at(to), None).await.unwrap() }, info);
        assert_eq!(f.get(to).await.unwrap(), "a,b\n");
    }
    f.store.set_tags(&f.me, &at("files/copy"), None, pairs("other")).await.unwrap();
    assert_eq!(f.store.head(&f.me, &at("files/copy"), None).await.unwrap().attributes.tags, pairs("other"));
    assert_eq!(f.store.head(&f.me, &at("plain/a.csv"), None).await.unwrap().attributes, attributes);

    let injected = WriteOptions { content_type: Some("text/plain\r\nx-evil: 1".into()), ..Default::default() };
    assert_eq!(code(f.write("plain/b", "", injected).await), Some(Code::InvalidArgument));
}

async fn conditions_guard_writes(f: Fixture) {
    let when = |condition| WriteOptions { condition, ..Default::default() };
    assert_eq!(code(f.write("plain/a", "x", when(Condition::matching("*"))).await), Some(Code::NoSuchKey));
    let first = f.write("plain/a", "one", when(Condition::absent())).await.unwrap();
    assert_eq!(code(f.write("plain/a", "x", when(Condition::absent())).await), Some(Code::PreconditionFailed));
    f.write("plain/a", "two", when(Condition::matching(&first.etag))).await.unwrap();
    let stale = Condition::matching(&first.etag);
    assert_eq!(code(f.write("plain/a", random(1, 200_000), when(stale.clone())).await), Some(Code::PreconditionFailed));
    let delete = DeleteOptions { condition: stale, ..Default::default() };
    f.assert_fails(f.store.delete(&f.me, &at("plain/a"), delete).await, Code::PreconditionFailed);
    assert_eq!(f.get("plain/a").await.unwrap(), "two");
}

async fn one_of_many_creators_wins(f: Fixture) {
    let create = |n| {
        f.write("plain/lock", format!("{n}"), WriteOptions { condition: Condition::absent(), ..Default::default() })
    };
    let outcomes = join_all((0..32).map(create)).await;
    let winners: Vec<_> = outcomes.iter().enumerate().filter(|(_, outcome)| outcome.is_ok()).collect();
    assert_eq!(winners.len(), 1);
    assert_eq!(f.get("plain/lock").await.unwrap(), winners[0].0.to_string());
}

async fn an_interrupted_write_leaves_the_old_object(f: Fixture) {
    f.put("plain/a", "old").await;
    for size in [10, 1 << 20, 20 << 20] {
        let start = || stream::iter([Ok(random(1, size))]);
        let broken = start().chain(stream::iter([Err(Error::new(Code::RequestTimeout, "gone"))]));
        let wrong_md5 =
            WriteOptions { integrity: Integrity { md5: Some([0; 16]), checksum: None }, ..Default::default() };
        let cases = [
            (Body::from_stream(broken, None), WriteOptions::default(), Code::RequestTimeout),
            (Body::from_stream(start(), Some(size as u64 + 1)), WriteOptions::default(), Code::IncompleteBody),
            (Body::from_stream(start(), Some(size as u64 - 1)), WriteOptions::default(), Code::IncompleteBody),
            (random(1, size).into(), wrong_md5, Code::BadDigest),
        ];
        for (body, options, expected) in cases {
            assert_eq!(code(f.write("plain/a", body, options).await), Some(expected));
        }
    }
    assert_eq!(f.get("plain/a").await.unwrap(), "old");
    assert!(!f.is_local || f.changes().await.len() == 1);
}

async fn the_size_limit_holds_on_every_path(f: Fixture) {
    let (exact, over) = (random(1, 100_000), random(2, 100_001));
    f.put("limited/a", exact.clone()).await;
    f.put("plain/over", over.clone()).await;
    f.put("elsewhere/over", over.clone()).await;
    let refusals = [
        code(f.write("limited/a", over.clone(), WriteOptions::default()).await),
        code(f.write("limited/a", trickle(&over, 999), WriteOptions::default()).await),
        code(f.copy("plain/over", "limited/a", CopyOptions::default()).await),
        code(f.copy("elsewhere/over", "limited/a", CopyOptions::default()).await),
    ];
    assert_eq!(refusals, [Some(Code::EntityTooLarge); 4]);
    f.assert_fails(
        f.write("limited/a", "x", WriteOptions { append: true, ..Default::default() }).await,
        Code::EntityTooLarge,
    );
    assert!(f.get("limited/a").await.unwrap() == exact);
}

async fn a_slow_read_survives_deletion(f: Fixture) {
    let pieces: Vec<Bytes> = [300_000, 10, 40_000, 700_000].into_iter().map(|size| random(size as u64, size)).collect();
    f.put("plain/single", pieces.concat()).await;
    for piece in &pieces {
        f.append("plain/chain", piece.clone()).await;
    }
    for name in ["plain/single", "plain/chain"] {
        let reading = f.store.get(&f.me, &at(name), ReadOptions::default()).await.unwrap();
        f.delete(name, DeleteTarget::Everything).await;
        f.store.sweep().await.unwrap();
        assert!(reading.body.bytes().await.unwrap() == pieces.concat(), "{name}");
    }
}

async fn appends_keep_attributes_and_branch_after_a_copy(f: Fixture) {
    let first = f.write(
        "plain/log",
        "1",
        WriteOptions { content_type: Some("text/x-log".into()), ttl: Some(HOUR), ..Default::default() },
    );
    let first = first.await.unwrap();
    let second = f.append("plain/log", "2").await;
    assert_eq!((&*second.content_type, second.expires, second.size), ("text/x-log", first.expires, 2));
    assert!(second.etag.ends_with("-2"));
    f.copy("plain/log", "plain/fork", CopyOptions::default()).await.unwrap();
    f.append("plain/log", "3").await;
    f.append("plain/fork", "b").await;
    assert_eq!(f.get("plain/log").await.unwrap(), "123");
    f.delete("plain/log", DeleteTarget::Current).await;
    f.store.sweep().await.unwrap();
    assert_eq!(f.get("plain/fork").await.unwrap(), "12b");
}

async fn missing_things_are_named(f: Fixture) {
    assert_eq!(f.get("plain/nothing").await.unwrap_err().message, "plain/nothing does not exist");
    assert_eq!(code(f.get("nowhere/a").await), Some(Code::NoSuchBucket));
    assert_eq!(code(f.write("nowhere/a", "", WriteOptions::default()).await), Some(Code::NoSuchBucket));
    assert_eq!(code(f.store.list(&f.me, "nowhere", ListOptions::default()).await), Some(Code::NoSuchBucket));
    assert_eq!(code(f.get_version("files/a", &Some("v9".into())).await), Some(Code::NoSuchVersion));
    assert!(!f.delete("plain/nothing", DeleteTarget::Current).await.existed);
}
