//! Writing, listing, copying and deleting, and what bad arguments get.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::*;

#[test]
fn modes_and_conditions() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let created = client.call("store_write", json!({"ref": "notes.md", "text": "one\n"}));
    assert_eq!(created.0["structuredContent"], created.fields());
    assert_eq!(
        (&created.fields()["ref"], &created.fields()["content_type"]),
        (&json!("files/notes.md"), &json!("text/markdown"))
    );
    assert_says(
        &client.refused("store_write", json!({"ref": "notes.md", "text": "x"}), "PreconditionFailed"),
        "mode: \"overwrite\"",
    );

    let etag = &created.fields()["etag"];
    client
        .ok("store_write", json!({"ref": "s3://files/notes.md", "text": "two\n", "mode": "append", "if_match": etag}));
    client.refused("store_write", json!({"ref": "notes.md", "text": "x", "if_match": etag}), "PreconditionFailed");
    assert_eq!(client.read("holdall://files/notes.md"), "one\ntwo\n");
    assert_eq!(client.ok("store_write", json!({"ref": "empty", "text": ""}))["size"], 0);
    assert_eq!(client.read("empty"), "");
}

#[test]
fn a_wrong_argument_is_named_and_changes_nothing() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    client.write("a", "kept");
    let cases = [
        (json!({"append": true}), "InvalidArgument", "mode: \"append\""),
        (json!({"contenttype": "a/b"}), "InvalidArgument", "Did you mean `content_type`?"),
        (json!({"content": "x"}), "InvalidArgument", "Did you mean `text`?"),
        (json!({"content_type": "json"}), "InvalidArgument", "application/json"),
        (json!({"mode": "replace"}), "InvalidArgument", "one of create, overwrite, append"),
        (json!({"text": {"a": 1}}), "InvalidArgument", "`text` must be a string"),
        (json!({"text": null}), "InvalidArgument", "exactly one of"),
        (json!({"base64": "eA=="}), "InvalidArgument", "exactly one of"),
        (json!({"text": null, "base64": "e!A="}), "InvalidArgument", "does not decode"),
        (json!({"ttl": "soon"}), "InvalidArgument", "ttl: \"soon\" is not a duration"),
        (json!({"ttl": 0}), "InvalidArgument", "expire the object at once"),
        (json!({"sha256": "abc"}), "InvalidArgument", "64 hexadecimal digits"),
        (json!({"ref": null}), "InvalidArgument", "needs `ref`"),
        (json!({"ref": "files"}), "InvalidArgument", "names a bucket, not an object"),
        (json!({"ref": "/tmp/a"}), "InvalidArgument", "does not start with a bucket"),
        (json!({"ref": "docs/a"}), "NoSuchBucket", "\"docs\""),
        (json!({"ref": "x".repeat(100_000)}), "KeyTooLongError", "1024"),
    ];
    for (wrong, code, expected) in cases {
        let mut arguments = json!({"ref": "a", "text": "lost", "mode": "overwrite"});
        arguments.as_object_mut().unwrap().extend(wrong.as_object().unwrap().clone());
        let said = client.refused("store_write", arguments, code);
        assert_says(&said, expected);
        assert!(said.len() < 1000);
    }
    assert_eq!(client.read("a"), "kept");
    assert_eq!(client.ok("store_inspect", json!({"ref": "a"}))["versions"].as_array().unwrap().len(), 1);
}

#[test]
fn values_sent_as_strings_are_taken_and_strings_stay_strings() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let document = "{\"a\": 1.0}\n2\n3\n";
    client.ok(
        "store_write",
        json!({"ref": "a", "text": document, "metadata": "{\"by\": \"me\"}", "ttl": 3600, "if_match": ""}),
    );
    assert_eq!(client.read("a"), document);
    assert_eq!(client.call("store_read", json!({"ref": "a", "line": 2.0, "lines": "1", "cursor": null})).text(), "2\n");
    let inspected = client.ok("store_inspect", json!({"ref": "a"}));
    assert!(inspected["expires_at"].is_string());
    assert_eq!(inspected["metadata"], json!({"by": "me"}));
    assert_eq!(client.ok("store_delete", json!({"ref": "a", "purge": "True"}))["deleted"], true);
}

#[test]
fn miscopied_base64_is_caught_by_its_hash() {
    let home = Home::new();
    let (mut client, bytes) = (home.stdio(&[]), random(1, 3000));
    let (whole, sha256) = (encode(&bytes), hex::encode(Sha256::digest(&bytes)));
    let miscopied = format!("{}{}", &whole[..2000], &whole[2032..]);
    let said =
        client.refused("store_write", json!({"ref": "a.png", "base64": miscopied, "sha256": sha256}), "BadDigest");
    assert!(said.contains("store_copy") && said.contains("store_link"), "{said}");
    let wrapped = format!("{}\n{}\n", &whole[..76], &whole[76..]);
    assert_eq!(
        client.ok("store_write", json!({"ref": "a.png", "base64": wrapped, "sha256": sha256.to_uppercase()}))["size"],
        3000
    );
}

#[test]
fn an_overwrite_and_a_deletion_are_undone_by_copying_a_version() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    client.write("a", "good");
    client.write("a", "bad");
    let earlier = client.ok("store_inspect", json!({"ref": "a"}))["versions"][1]["version"].take();
    assert_eq!(client.call("store_read", json!({"ref": "a", "version": earlier})).text(), "good");
    client.ok("store_copy", json!({"from": "a", "to": "a", "version": earlier}));
    assert_eq!(client.read("a"), "good");

    let deleted = client.ok("store_delete", json!({"ref": "a"}));
    assert_eq!(client.ok("store_delete", json!({"ref": "a"}))["deleted"], false);
    assert_says(&client.refused("store_inspect", json!({"ref": "a"}), "NoSuchKey"), text(&deleted["version"]));
    client.ok("store_copy", json!({"from": "a", "to": "a", "version": deleted["version"]}));
    assert_eq!(client.ok("store_copy", json!({"from": "a", "to": "files/saved/"}))["ref"], "files/saved/a");
    client.refused("store_copy", json!({"from": "a", "to": "files/saved/a"}), "PreconditionFailed");
    client.ok("store_copy", json!({"from": "a", "to": "files/saved/a", "mode": "append"}));
    assert_eq!(client.read("files/saved/a"), "goodgood");

    client.ok("store_delete", json!({"ref": "a", "purge": true}));
    client.refused("store_read", json!({"ref": "a", "version": earlier}), "NoSuchVersion");
}

#[test]
fn versions_come_in_pages() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let written: Vec<Value> = (0..30).map(|n| client.write("a", n.to_string())["version"].take()).collect();
    let first = client.ok("store_inspect", json!({"ref": "a"}));
    let second = client.ok("store_inspect", json!({"ref": "a", "cursor": first["cursor"]}));
    let listed = [&first, &second]
        .into_iter()
        .flat_map(|page| page["versions"].as_array().unwrap())
        .map(|entry| &entry["version"]);
    assert!(listed.eq(written.iter().rev()) && second["cursor"].is_null());
}

#[test]
fn listings_are_bounded_and_complete() {
    let home = Home::with_config("buckets: {tmp: {ttl: 12h, storage: {kind: memory}}}");
    let mut client = home.stdio(&[]);
    let buckets = client.ok("store_list", json!({}));
    assert_eq!(
        (&buckets["prefixes"], &buckets["buckets"][2]["ttl"]),
        (&json!(["files/", "results/", "tmp/"]), &json!("12h"))
    );

    let mut names: Vec<String> =
        (0..300).map(|n| format!("tmp/{n:03}{}", if n % 3 == 0 { "/in" } else { "" })).collect();
    names.extend((0..20).map(|n| format!("tmp/long{n:02}{}", "\"".repeat(1000))));
    for name in &names {
        client.write(name, "");
    }
    for recursive in [true, false] {
        let (mut listed, mut cursor) = (Vec::new(), Value::Null);
        loop {
            let page = client.call("store_list", json!({"prefix": "tmp", "recursive": recursive, "cursor": cursor}));
            assert!(page.shown().len() < 10_000);
            let fields = page.fields();
            let objects = fields["objects"].as_array().unwrap().iter().map(|object| &object["ref"]);
            listed.extend(objects.chain(fields["prefixes"].as_array().unwrap()).map(|name| text(name).to_owned()));
            cursor = fields["cursor"].clone();
            if cursor.is_null() {
                break;
            }
        }
        listed.sort();
        assert!(listed.iter().eq(names.iter().map(|name| if recursive { name } else { name.trim_end_matches("in") })));
    }
    for wrong in
        [json!({"prefix": "files/", "cursor": "tmp/001"}), json!({"cursor": "tmp/001"}), json!({"prefix": "tmp/*1"})]
    {
        client.refused("store_list", wrong, "InvalidArgument");
    }
}

#[test]
fn an_expired_object_goes_and_its_space_returns() {
    let home = Home::with_config("cleanup_interval: 100ms\nbuckets: {brief: {ttl: 1s}}");
    let mut client = home.stdio(&[]);
    client.write("brief/a", random(1, 200_000));
    let shelf = std::fs::read_dir(home.path("data/blobs")).unwrap().next().unwrap().unwrap().path();
    eventually(|| std::fs::read_dir(&shelf).unwrap().count() == 0);
    client.refused("store_read", json!({"ref": "brief/a"}), "NoSuchKey");
}
