//! Keys, ranges, conditions, copies, and what is not implemented.

use std::thread;

use serde_json::json;

use super::*;
use crate::harness::*;

#[test]
fn awkward_keys_are_their_own_objects_on_every_front() {
    let home = Home::new();
    let server = home.serve(&[]);
    let (s3, mut mcp, long) = (server.s3(), server.client(MASTER_KEY), "x".repeat(256));
    let mut keys = [
        "a",
        "a/b",
        "c/d",
        "c",
        "photos/",
        "photos",
        "a//b",
        "../up",
        "a b.txt",
        "a+b.txt",
        "100%.csv",
        "한글/x.txt",
        &long,
    ];
    for key in keys {
        s3.put(&format!("/files/{}", escape(key, "/")), key);
    }
    for key in keys {
        assert_eq!(
            (s3.get(&format!("/files/{}", escape(key, "/"))).text(), &*mcp.read(&format!("files/{key}"))),
            (key, key)
        );
    }
    keys.sort_unstable();
    assert_eq!(s3.get("/files?list-type=2").all("Key"), keys);
    assert_eq!(s3.get("/files?encoding-type=url").all("Key"), keys.map(|key| escape(key, "/")));
    assert_says(
        s3.get("/files?delimiter=%2F&encoding-type=url").text(),
        &format!("<Prefix>{}/</Prefix>", escape("한글", "")),
    );
    assert_eq!(s3.send("PUT", &format!("/files/{}", "x".repeat(1025)), &[], "").outcome(), "400 KeyTooLongError");
    assert_eq!(s3.send("PUT", "/files/%FF", &[], "").outcome(), "400 InvalidURI");
}

#[test]
fn names_and_metadata_stay_text() {
    let home = Home::new();
    let server = home.serve(&[]);
    let (s3, key) = (server.s3(), "</Key><b>&\r.svg");
    let metadata = json!({"note": "a\r\nx-evil: 1", "not a name": "x", "by": "é"});
    server.client(MASTER_KEY).ok(
        "store_write",
        json!({"ref": format!("files/{key}"), "text": "<svg onload='alert(1)'/>", "metadata": metadata}),
    );
    assert_eq!(s3.get("/files").all("Key"), ["&lt;/Key&gt;&lt;b&gt;&amp;&#xD;.svg"]);
    let path = format!("/files/{}", escape(key, "/"));
    let reply = s3.get(&path);
    let headers = ["x-evil", "x-amz-meta-note", "x-amz-meta-by", "x-amz-missing-meta", "x-content-type-options"];
    assert_eq!(headers.map(|name| reply.header(name)), ["", "=?UTF-8?B?YQ0KeC1ldmlsOiAx?=", "é", "1", "nosniff"]);
    assert!(reply.header("content-security-policy").starts_with("sandbox"));
    assert_eq!(s3.get(&format!("{path}?response-content-type=a%0D%0Ax-evil%3A1")).outcome(), "400 InvalidArgument");

    let delete = "<Delete><Object><Key>&lt;/Key>&#60;b>&amp;&#xD;<![CDATA[.svg]]></Key></Object></Delete>";
    s3.ok("POST", "/files?delete", &[], delete);
    assert_eq!(s3.get(&path).header("x-amz-delete-marker"), "true");
}

#[test]
fn ranges_and_conditional_reads() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    let etag = s3.put("/files/four", "abcd").header("etag").to_owned();
    s3.put("/files/empty", "");
    let cases = [
        ("four", "range", "bytes=1-0", 200, "", "abcd"),
        ("four", "range", "bytes=2-99", 206, "bytes 2-3/4", "cd"),
        ("four", "range", "bytes=4-", 416, "", ""),
        ("empty", "range", "bytes=0-", 416, "", ""),
        ("empty", "range", "bytes=-1", 200, "", ""),
        ("four", "if-match", "\"other\"", 412, "", ""),
        ("four", "if-none-match", &format!("\"other\", W/{etag}"), 304, "", ""),
        ("four", "if-modified-since", "Fri, 01 Jan 2100 00:00:00 GMT", 304, "", ""),
        ("four", "if-unmodified-since", "Sat, 01 Jan 2000 00:00:00 GMT", 412, "", ""),
    ];
    for (key, name, value, status, content_range, body) in cases {
        for method in ["GET", "HEAD"] {
            let reply = s3.send(method, &format!("/files/{key}"), &[(name, value)], "");
            assert_eq!((reply.status, reply.header("content-range")), (status, content_range), "{method} {value}");
            assert!(status >= 400 || method == "HEAD" || reply.text() == body);
        }
    }
}

#[test]
fn one_of_many_conditional_puts_wins_across_processes() {
    let home = Home::new();
    let servers = [home.serve(&[]), home.serve(&[])];
    let mut statuses: Vec<u16> = thread::scope(|scope| {
        let put = |n: usize| {
            let s3 = servers[n % 2].s3();
            scope.spawn(move || {
                s3.send("PUT", "/files/lock", &[("if-none-match", "*")], random(n as u64, n * 5000)).status
            })
        };
        (0..32).map(put).collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [&[200][..], &[412; 31]].concat());
}

#[test]
fn descriptions_are_kept_copied_and_replaced() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    let described =
        [("content-type", "application/octet-stream"), ("cache-control", "max-age=5"), ("x-amz-meta-by", "me")];
    let first = s3.ok("PUT", "/files/a%2Bb", &[&described[..], &[("x-amz-tagging", "k=a%20b")]].concat(), "first");
    s3.put("/files/a%2Bb", "second");
    let source = format!("/files/a%2Bb?versionId={}", first.header("x-amz-version-id"));
    s3.ok(
        "PUT",
        "/files/copy.txt",
        &[("x-amz-copy-source", &source), ("x-amz-object-annotation-directive", "EXCLUDE")],
        "",
    );
    let copy = s3.get("/files/copy.txt?response-content-disposition=attachment");
    assert!(described.iter().all(|(name, value)| copy.header(name) == *value));
    assert_eq!((copy.text(), copy.header("content-disposition")), ("first", "attachment"));
    assert_eq!(s3.get("/files/copy.txt?tagging").all("Value"), ["a b"]);

    let itself = ("x-amz-copy-source", "files/copy.txt");
    assert_eq!(s3.send("PUT", "/files/copy.txt", &[itself], "").outcome(), "400 InvalidRequest");
    assert_eq!(s3.send("PUT", "/files/b", &[itself, ("x-amz-copy-source-if-match", "other")], "").status, 412);
    let replace = [itself, ("x-amz-metadata-directive", "REPLACE"), ("x-amz-checksum-algorithm", "SHA256")];
    assert_eq!(
        hex::encode(decode(s3.ok("PUT", "/files/copy.txt", &replace, "").one("ChecksumSHA256"))),
        sha256("first")
    );
    let replaced = s3.get("/files/copy.txt");
    assert_eq!(
        ["content-type", "x-amz-meta-by", "x-amz-tagging-count"].map(|name| replaced.header(name)),
        ["text/plain", "", "1"]
    );

    assert_eq!(s3.send("PUT", "/files/copy.txt", &[("x-amz-write-offset-bytes", "4")], "!").status, 412);
    s3.ok("PUT", "/files/copy.txt", &[("x-amz-write-offset-bytes", "5")], "!");
    assert_eq!(s3.get("/files/copy.txt").text(), "first!");
}

#[test]
fn a_batch_delete_takes_any_checksum_and_checks_it() {
    let home = Home::new();
    let server = home.serve(&[]);
    let (s3, body) = (server.s3(), "<Delete><Object><Key>a</Key></Object><Object><Key> b </Key></Object></Delete>");
    for key in ["a", "%20b%20", "b"] {
        s3.put(&format!("/files/{key}"), "");
    }
    for (name, wrong) in [("x-amz-checksum-crc32", "AAAAAA=="), ("content-md5", "JfnnlDI7RTiF9RgfG2JNCw==")] {
        assert_eq!(s3.send("POST", "/files?delete", &[(name, wrong)], body).outcome(), "400 BadDigest");
    }
    assert_eq!(s3.get("/files").all("Key").len(), 3);
    s3.ok("POST", "/files?delete", &[("x-amz-checksum-crc32", "lZuksw==")], body);
    assert_eq!(s3.get("/files").all("Key"), ["b"]);
}

#[test]
fn what_is_not_implemented_is_refused_and_changes_nothing() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    s3.put("/files/a", "kept");
    let headers = [
        ("x-amz-server-side-encryption", "AES256"),
        ("x-amz-server-side-encryption-customer-algorithm", "AES256"),
        ("x-amz-object-lock-mode", "COMPLIANCE"),
        ("x-amz-grant-read", "id=someone"),
        ("x-amz-acl", "public-read"),
        ("x-amz-acl", "authenticated-read"),
        ("x-amz-storage-class", "GLACIER"),
        ("x-amz-website-redirect-location", "/b"),
        ("x-amz-checksum-xxhash64", "AAAAAAAAAAA="),
        ("x-amz-if-match-size", "1"),
        ("x-amz-copy-source-range", "bytes=0-1"),
    ];
    for header in headers {
        for (method, target) in [("PUT", "/files/a"), ("POST", "/files/a?uploads")] {
            assert_eq!(s3.send(method, target, &[header], "").outcome(), "501 NotImplemented", "{target} {header:?}");
        }
    }
    let misplaced: [(&str, Headers); 4] = [
        ("/files/a", &[("x-amz-copy-source", "files/a"), ("x-amz-write-offset-bytes", "4")]),
        ("/files/a", &[("if-unmodified-since", "Sat, 01 Jan 2000 00:00:00 GMT")]),
        ("/files/a", &[("if-none-match", "\"a\", *")]),
        ("/files/a?x-amz-server-side-encryption=AES256", &[]),
    ];
    for (target, headers) in misplaced {
        assert_eq!(s3.send("PUT", target, headers, "").outcome(), "501 NotImplemented", "{target} {headers:?}");
    }
    assert_eq!(s3.send("PUT", "/files/a?x-amz-copy-source=files%2Fabsent", &[], "").outcome(), "404 NoSuchKey");
    let no_version = "<Delete><Object><Key>a</Key><VersionId/></Object></Delete>";
    assert_eq!(s3.send("POST", "/files?delete", &[], no_version).outcome(), "400 MalformedXML");
    let targets = [
        "/files/a?acl",
        "/files/a?retention",
        "/files/a?legal-hold",
        "/files/a?novel",
        "/files?policy",
        "/files?encryption",
    ];
    for target in targets {
        assert_eq!(s3.send("PUT", target, &[], "<Lost/>").outcome(), "501 NotImplemented", "{target}");
    }
    assert_eq!(s3.send("PUT", "/locked", &[("x-amz-bucket-object-lock-enabled", "true")], "").status, 501);
    for target in ["?tagging", "?partNumber=1", "?uploadId=u1", "?versionId=v2", "?versions", "?tagging&acl"] {
        assert!(s3.send("PUT", &format!("/files/a{target}"), &[], "lost").status >= 400, "{target}");
    }
    for target in ["?tagging", "?uploadId=u1", "?novel", "?acl", "?versionId="] {
        s3.send("DELETE", &format!("/files/a{target}"), &[], "");
    }
    s3.put("/files/a?tagging", "<Tagging><TagSet><Tag><Key>k</Key><Value>v</Value></Tag></TagSet></Tagging>");
    assert_eq!((s3.get("/files/a?v=2").text(), s3.get("/files?versions").all("Key").len()), ("kept", 1));
    assert_eq!(s3.get("/").all("Name"), ["files", "results"]);
}
