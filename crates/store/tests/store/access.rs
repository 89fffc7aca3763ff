//! Keys, public reading and links.

use std::time::Duration;

use holdall_store::*;

use crate::fixture::*;

fn key(id: &str, read: &[&str], write: &[&str]) -> KeyConfig {
    let grants = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect();
    KeyConfig { id: id.into(), secret: format!("{id}-secret"), read: grants(read), write: grants(write), tenant: None }
}

async fn with_keys(keys: Vec<KeyConfig>) -> Fixture {
    Fixture::disk().await.beside(|config| config.keys = keys).await
}

#[tokio::test]
async fn each_caller_gets_exactly_its_grants() {
    let f =
        with_keys(vec![key("ci", &["files/"], &["files/ci"]), key("drop", &[], &["files/ci/"]), key("none", &[], &[])])
            .await;
    let bearer = |id: &str| f.store.authenticate(&format!("{id}-secret")).unwrap();
    let master = f.store.authenticate(f.store.master_key()).unwrap();
    assert_eq!(code(f.store.authenticate("ci-secret ")), Some(Code::Unauthorized));
    let names = ["files/ci/a", "files/cipher", "plain/a", "public/a"];
    let table = [
        (master, "rw rw rw rw"),
        (bearer("ci"), "rw r- -- r-"),
        (bearer("drop"), "-w -- -- r-"),
        (bearer("none"), "-- -- -- r-"),
        (Caller::anonymous(), "-- -- -- r-"),
    ];
    for (caller, rights) in table {
        for (name, rights) in names.iter().zip(rights.split(' ')) {
            let (store, object) = (&f.store, &at(name));
            f.put(name, "x").await;
            let reads = [
                code(store.head(&caller, object, None).await),
                code(store.get(&caller, object, ReadOptions::default()).await),
                code(store.parts(&caller, object, None).await),
                code(store.list(&caller, object.bucket(), ListOptions::under(object.key())).await),
            ];
            assert_eq!(reads, [(!rights.contains('r')).then_some(Code::AccessDenied); 4], "{caller:?} reads {name}");
            let copied = code(store.copy(&caller, object, &at("files/ci/copy"), CopyOptions::default()).await);
            assert!(rights.contains('r') || copied == Some(Code::AccessDenied), "{caller:?} copies {name}");
            let writes = [
                code(store.put(&caller, object, "y".into(), WriteOptions::default()).await),
                code(store.copy(&caller, &at("public/source"), object, CopyOptions::default()).await)
                    .filter(|code| *code != Code::NoSuchKey),
                code(store.set_tags(&caller, object, None, Pairs::new()).await),
                code(store.create_upload(&caller, object, UploadOptions::default()).await),
                code(store.delete(&caller, object, DeleteOptions::default()).await),
            ];
            assert_eq!(writes, [(!rights.contains('w')).then_some(Code::AccessDenied); 5], "{caller:?} writes {name}");
        }
        assert_eq!(f.store.create_bucket(&caller, "made", BucketSettings::default()).await.is_ok(), caller.is_admin());
    }
    let seen: Vec<_> =
        f.store.buckets(&bearer("ci")).await.unwrap().into_iter().map(|bucket| bucket.info.name).collect();
    assert_eq!(seen, ["files", "public"]);
}

#[tokio::test]
async fn a_key_that_only_writes_learns_nothing_of_the_content() {
    let f = with_keys(vec![key("drop", &[], &["plain/"])]).await;
    let (caller, etag) = (f.store.authenticate("drop-secret").unwrap(), f.put("plain/pin", "1234").await.etag);
    let append = WriteOptions { append: true, ..Default::default() };
    for options in [append, WriteOptions { condition: Condition::matching(etag), ..Default::default() }] {
        assert_eq!(code(f.store.put(&caller, &at("plain/pin"), "".into(), options).await), Some(Code::AccessDenied));
    }
    let create = WriteOptions { condition: Condition::absent(), ..Default::default() };
    f.store.put(&caller, &at("plain/new"), "".into(), create).await.unwrap();
}

#[tokio::test]
async fn public_reading_never_includes_old_versions() {
    let (f, anyone, object) = (Fixture::memory().await, Caller::anonymous(), at("public/a"));
    let version = f.put("public/a", "withdrawn").await.version;
    f.put("public/a", "current").await;
    assert_eq!(code(f.store.head(&anyone, &object, version.as_deref()).await), Some(Code::AccessDenied));
    assert_eq!(
        code(f.store.get(&anyone, &object, ReadOptions { version, range: None }).await),
        Some(Code::AccessDenied)
    );
    assert_eq!(code(f.store.versions(&anyone, &object, None, 9).await), Some(Code::AccessDenied));
    assert_eq!(code(f.store.list_versions(&anyone, "public", ListOptions::default()).await), Some(Code::AccessDenied));
}

#[tokio::test]
async fn a_scoped_key_lists_only_what_it_may_read() {
    let grants = ["plain/a/x/", "plain/a/x/deep/", "plain/a/y", "plain/log-*", "plain/empty/"];
    let f = with_keys(vec![key("part", &grants, &[])]).await;
    for key in ["a/secret", "a/x/1", "a/x/deep/2", "a/y", "a/y.bak", "a/y/3", "b/4", "log-1", "log-2/z", "logo"] {
        f.put(&format!("plain/{key}"), "").await;
    }
    let caller = f.store.authenticate("part-secret").unwrap();
    let cases: [(&str, Option<&str>, &[&str]); 3] = [
        ("", None, &["a/x/1", "a/x/deep/2", "a/y", "a/y/3", "log-1", "log-2/z"]),
        ("", Some("/"), &["a/", "log-1", "log-2/"]),
        ("a/", Some("/"), &["a/x/", "a/y", "a/y/"]),
    ];
    for (prefix, delimiter, expected) in cases {
        for limit in [1, 2, 100] {
            let options = ListOptions { delimiter: delimiter.map(String::from), limit, ..ListOptions::under(prefix) };
            assert_eq!(f.list(&caller, "plain", options).await.unwrap(), expected);
        }
    }
    assert_eq!(code(f.list(&caller, "plain", ListOptions::under("b")).await), Some(Code::AccessDenied));
}

#[tokio::test]
async fn a_link_is_for_one_object_until_it_expires_or_its_key_goes() {
    let f = with_keys(vec![key("ci", &["limited/"], &["limited/"])]).await;
    let (ci, object) = (f.store.authenticate("ci-secret").unwrap(), at("limited/a b"));
    let upload =
        |lifetime| LinkRequest { action: LinkAction::Upload { max_bytes: Some(1 << 30), ttl: None }, lifetime };
    let Ok((link, LinkAddress::Path(path))) = f.store.link(&ci, &object, upload(HOUR)).await else { panic!() };
    assert_eq!(link.action, LinkAction::Upload { max_bytes: Some(100_000), ttl: Some(HOUR) });
    assert!(path.len() < 70, "{path}");
    let (redeemed, caller) = f.store.redeem(&path).unwrap();
    assert_eq!((redeemed, caller.key_id()), (link, Some("ci")));

    for position in LINK_ROUTE.len()..path.len() {
        let mut altered = path.clone();
        altered.replace_range(position..=position, if &path[position..=position] == "A" { "B" } else { "A" });
        assert_eq!(code(f.store.redeem(&altered)), Some(Code::AccessDenied), "{altered}");
    }
    assert_eq!(code(f.store.link(&ci, &at("files/a"), upload(HOUR)).await), Some(Code::AccessDenied));
    assert_eq!(code(f.store.link(&ci, &object, upload(8 * DAY)).await), Some(Code::InvalidArgument));

    assert!(f.beside(|_| {}).await.store.redeem(&path).is_ok());
    assert!(f.beside(|config| config.keys[0].secret = "rotated".into()).await.store.redeem(&path).is_err());
    assert!(f.beside(|config| config.buckets[2].storage = Storage::Memory).await.store.redeem(&path).is_err());
    assert!(f.beside(|config| config.keys.clear()).await.store.redeem(&path).is_err());
    f.config.clock.advance(HOUR + Duration::from_secs(1));
    assert!(f.store.redeem(&path).unwrap_err().message.contains("expired"));
}

#[tokio::test]
async fn keys_that_would_be_confused_stop_the_start() {
    let start = |keys| Store::in_memory(Config { master_key: Some("top-secret".into()), keys, ..Config::default() });
    let twice = start(vec![key("a", &[], &[]), key("a", &[], &[])]).await.err().unwrap();
    assert!(twice.message.contains("two keys have the id \"a\""));
    assert!(
        start(vec![key("top", &[], &[])]).await.err().unwrap().message.contains("has the master key as its secret")
    );
}
