//! The binary with remote buckets and content stores, beside an independent client.

use serde_json::json;

use super::RemoteServer;
use crate::harness::*;
use crate::s3::escape;

#[test]
fn every_front_works_on_a_mount_and_keys_stay_as_they_are() {
    let remote = RemoteServer::start();
    let bucket = remote.new_bucket(false);
    let home = Home::with_config(format!("buckets: {{drops: {{storage: {{{}}}}}}}", remote.yaml(&bucket, "incoming")));
    let server = home.serve(&[]);
    let (mut mcp, s3) = (server.client(MASTER_KEY), server.s3());
    remote.s3.put(&format!("/{bucket}/incoming/theirs.txt"), "from a partner");
    remote.s3.put(&format!("/{bucket}/outside.txt"), "not ours");

    let name = "drops/日本 a+b%.md";
    mcp.ok("store_write", json!({"ref": name, "text": "ours"}));
    mcp.refused("store_write", json!({"ref": name, "text": "again"}), "PreconditionFailed");
    mcp.refused("store_write", json!({"ref": "drops/gone", "text": "back", "if_match": "0".repeat(32)}), "NoSuchKey");
    mcp.refused("store_write", json!({"ref": name, "text": "more", "mode": "append"}), "NotImplemented");
    mcp.refused("store_write", json!({"ref": "drops/brief", "text": "", "ttl": "1h"}), "NotImplemented");
    mcp.ok("store_copy", json!({"from": name, "to": "drops/copy.md"}));
    mcp.ok("store_copy", json!({"from": "drops/theirs.txt", "to": "files/"}));
    s3.put("/drops/by-s3", "text");
    assert_eq!([mcp.read("files/theirs.txt"), mcp.read("drops/copy.md")], ["from a partner", "ours"]);
    assert_eq!(s3.ok("GET", "/drops/theirs.txt", &[("range", "bytes=5-")], "").text(), "a partner");
    assert_eq!(mcp.ok("store_list", json!({"prefix": "drops"}))["objects"].as_array().unwrap().len(), 4);
    assert_eq!(mcp.call("store_read", json!({"ref": "drops/../outside.txt"})).0["isError"], true);
    assert_eq!(mcp.ok("store_delete", json!({"ref": "drops/by-s3"}))["deleted"], true);

    assert_eq!(
        remote.keys(&bucket),
        ["incoming/copy.md", "incoming/theirs.txt", "incoming/日本 a+b%.md", "outside.txt"]
    );
    let stored = remote.s3.get(&format!("/{bucket}/incoming/{}", escape("日本 a+b%.md", "")));
    assert_eq!((stored.text(), stored.header("content-type")), ("ours", "text/markdown"));
}

#[test]
fn a_mount_is_searched_and_queried_and_the_answer_saved_among_results() {
    let remote = RemoteServer::start();
    let bucket = remote.new_bucket(false);
    let home = Home::with_config(format!("buckets: {{drops: {{storage: {{{}}}}}}}", remote.yaml(&bucket, "")));
    let mut mcp = home.stdio(&[]);
    let sum = json!({"ref": "drops/orders.csv", "sql": "SELECT sum(total) AS total FROM t", "save_as": "results/"});
    // The second table is as long as the first, so only its ETag keeps it from the cached one.
    for (table, total) in [("city,total\nOslo,2\nLima,3\n", "5"), ("city,total\nOslo,4\nLima,3\n", "7")] {
        remote.s3.put(&format!("/{bucket}/orders.csv"), table);
        let saved = mcp.ok("store_query", sum.clone());
        assert!(text(&saved["ref"]).starts_with("results/"));
        assert_eq!(mcp.read(text(&saved["ref"])).lines().collect::<Vec<_>>(), ["total", total]);
        let again = mcp.call("store_query", json!({"ref": saved["ref"], "sql": "SELECT total FROM t"}));
        assert_eq!(again.text().lines().last(), Some(total));
    }
    assert_eq!(mcp.ok("store_inspect", json!({"ref": "drops/orders.csv"}))["rows"], 2);
    assert_eq!(mcp.ok("store_search", json!({"ref": "drops/*.csv", "pattern": "^Lima"}))["matches"], 1);
    assert_eq!(mcp.ok("store_search", json!({"ref": "results/", "pattern": "^[57]"}))["matches"], 2);
}

#[test]
fn probes_leave_no_version_behind() {
    let remote = RemoteServer::start();
    let bucket = remote.new_bucket(true);
    let home = Home::with_config(format!("buckets: {{files: {{storage: {{{}}}}}}}", remote.yaml(&bucket, "")));
    let mut mcp = home.stdio(&[]);
    let first = mcp.ok("store_write", json!({"ref": "a", "text": "good"}));
    mcp.ok("store_write", json!({"ref": "a", "text": "bad", "if_match": first["etag"]}));
    mcp.ok("store_copy", json!({"from": "a", "to": "b", "version": first["version"]}));
    mcp.call("store_read", json!({"ref": "files/odd//key"}));
    mcp.call("store_read", json!({"ref": "files/folder/"}));
    mcp.link("a", "PUT");
    assert_eq!(
        (mcp.read("b"), mcp.ok("store_inspect", json!({"ref": "a"}))["versions"].as_array().unwrap().len()),
        ("good".into(), 2)
    );
    assert_eq!(remote.s3.get(&format!("/{bucket}?versions")).all("Key"), ["a", "a", "b"]);
    // MinIO lists the uploads of all its buckets together, and so those of other tests.
    assert!(remote.own.is_none() || remote.s3.get(&format!("/{bucket}?uploads")).all("Key").is_empty());
}

#[test]
fn links_are_the_remotes_own_unless_an_upload_has_a_cap() {
    let remote = RemoteServer::start();
    let bucket = remote.new_bucket(false);
    let home = Home::with_config(format!(
        "buckets: {{drops: {{storage: {{{}}}}}}}\nstorage: {{providers: [{{id: results, {}}}]}}",
        remote.yaml(&bucket, "drops"),
        remote.yaml(&bucket, "content"),
    ));
    let mut mcp = home.stdio(&[]);
    let upload = mcp.link("drops/a b", "PUT");
    remote.s3.put(&format!("/{bucket}/private"), "private");
    let as_copy = fetch("PUT", &upload, &[("x-amz-copy-source", &format!("{bucket}/private"))], b"");
    assert!(as_copy.status >= 400, "an upload link must not copy");
    assert_eq!(fetch("PUT", &upload, &[], b"direct").status, 200);
    let download = mcp.link("drops/a b", "GET");
    assert!(
        (upload.starts_with(&remote.s3.url) || remote.own.is_none())
            && download.starts_with(&remote.s3.url)
            && get(&download).text() == "direct"
    );
    mcp.refused("store_link", json!({"ref": "drops/a b", "expires": "8d"}), "InvalidArgument");

    let capped = mcp.ok("store_link", json!({"ref": "drops/a b", "method": "PUT", "max_bytes": 6}));
    assert_eq!(
        [&b"too long"[..], b"capped"].map(|body| fetch("PUT", text(&capped["url"]), &[], body).status),
        [413, 200]
    );
    assert_eq!(get(&download).text(), "capped");

    mcp.ok("store_write", json!({"ref": "results/", "text": "same"}));
    let stored = mcp.ok("store_write", json!({"ref": "results/", "text": "same", "content_type": "text/csv"}));
    let link = mcp.ok("store_link", json!({"ref": stored["ref"], "expires": "7d"}));
    assert_eq!(link["object_expires_at"], stored["expires_at"]);
    assert_eq!(
        (get(text(&link["url"])).header("content-type"), get(text(&link["url"])).text()),
        ("text/csv; charset=utf-8", "same")
    );
    // The other item keeps the blob.
    mcp.ok("store_delete", json!({"ref": stored["ref"]}));
    assert_eq!(get(text(&link["url"])).status, 404);
}

#[test]
fn replicas_stand_in_for_each_other() {
    let remote = RemoteServer::start();
    let bucket = remote.new_bucket(false);
    let config = format!(
        "replicas: true\nbuckets: {{files: {{storage: {{{}}}}}}}\nstorage: {{providers: [{{id: results, {}}}]}}",
        remote.yaml(&bucket, "files"),
        remote.yaml(&bucket, "content"),
    );
    let homes = [Home::with_config(&config), Home::with_config(&config)];
    let servers = [homes[0].serve(&[]), homes[1].serve(&[])];
    let [mut one, mut other] = [0, 1].map(|replica| servers[replica].client(MASTER_KEY));
    let stored = [&mut one, &mut other]
        .map(|client| client.ok("store_write", json!({"ref": "results/name", "text": "result"}))["ref"].take());
    assert_eq!([other.read(text(&stored[0])), one.read(text(&stored[1])), one.read("results/name")], ["result"; 3]);

    let blob = format!("content/blobs/{}", blake3::hash(b"result"));
    let keys = remote.keys(&bucket);
    let under = |folder: &str| keys.iter().filter(|key| key.starts_with(folder)).count();
    assert_eq!([keys.len(), under("content/aliases/"), under(&blob), under("content/refs/")], [4, 1, 1, 2], "{keys:?}");
    assert_eq!(remote.s3.get(&format!("/{bucket}/{blob}")).header("x-amz-meta-mcpg-size"), "6");

    let link = one.ok("store_link", json!({"ref": "a", "method": "PUT", "max_bytes": 9}));
    assert_eq!(
        fetch("PUT", &text(&link["url"]).replace(&servers[0].url, &servers[1].url), &[], b"by link").status,
        200
    );
    assert_eq!(one.read("a"), "by link");
    assert_eq!(servers[0].s3().send("PUT", "/local", &[], "").outcome(), "501 NotImplemented");
}

#[test]
fn a_bucket_that_mcpg_wrote_opens_as_it_is() {
    let remote = RemoteServer::start();
    let bucket = remote.new_bucket(false);
    let write_as_mcpg = |content: &str, expires: &str| {
        let hash = blake3::hash(content.as_bytes()).to_string();
        let metadata = [
            ("x-amz-meta-mcpg-mime", "text/x-old"),
            ("x-amz-meta-mcpg-session", "s1"),
            ("x-amz-meta-mcpg-expires-at", expires),
        ];
        remote.s3.ok("PUT", &format!("/{bucket}/blobs/{hash}"), &metadata, content);
        hash
    };
    let (live, expired) = (
        write_as_mcpg("theirs", "2100-01-01T00:00:00.123456789+00:00"),
        write_as_mcpg("stale", "2020-01-01T00:00:00+00:00"),
    );
    remote.s3.put(&format!("/{bucket}/aliases/YWxpYXM6c2Vzcy0xOmluY2lkZW50"), json!({"target_hash": live}).to_string());
    let before = remote.keys(&bucket);
    let home = Home::with_config(format!(
        "cleanup_interval: 100ms\nkeys: [{{id: in, secret: in, read: [media/]}}, {{id: out, secret: out}}]
storage: {{default: media, response_cache: {{kind: any}}, providers: [{{id: media, {}}}]}}",
        remote.yaml(&bucket, ""),
    ));
    let server = home.serve(&[]);
    let [mut master, mut granted, mut other] = [MASTER_KEY, "in", "out"].map(|key| server.client(key));
    for uri in [
        format!("mcpg-resource://hash:{live}"),
        format!("mcpg-resource://media/{live}"),
        "mcpg-resource://alias:sess-1:incident".into(),
    ] {
        let contents = &granted.request("resources/read", json!({"uri": uri}))["result"]["contents"][0];
        assert_eq!([&contents["text"], &contents["mimeType"]], ["theirs", "text/x-old"]);
        other.refused("store_read", json!({"ref": uri}), "NoSuchKey");
    }

    let ours = ["theirs", "only ours"]
        .map(|content| master.ok("store_write", json!({"ref": "media", "text": content}))["ref"].take());
    for hash in [expired, blake3::hash(b"only ours").to_string(), "../refs".into()] {
        master.refused("store_read", json!({"ref": format!("mcpg-resource://hash:{hash}")}), "NoSuchKey");
    }
    master.refused("store_delete", json!({"ref": format!("media/hash:{live}")}), "AccessDenied");
    for reference in ours {
        master.ok("store_delete", json!({"ref": reference}));
    }
    eventually(|| remote.keys(&bucket) == before);
    assert_eq!(remote.s3.get(&format!("/{bucket}/blobs/{live}")).header("x-amz-meta-mcpg-session"), "s1");
}
