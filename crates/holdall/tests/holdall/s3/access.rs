//! Signatures, keys, public buckets, and the addresses that a server is reached by.

use jiff::SignedDuration;

use super::*;
use crate::harness::*;

#[test]
fn a_wrong_signature_says_what_is_wrong() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    s3.put("/files/a", "x");
    let shifted = |minutes| S3Client { time: s3.time + SignedDuration::from_mins(minutes), ..s3.clone() };
    let outcomes = [
        (server.s3_as("master", "wrong").get("/files/a"), "403 SignatureDoesNotMatch"),
        (server.s3_as("nobody", MASTER_KEY).get("/files/a"), "403 InvalidAccessKeyId"),
        (shifted(14).get("/files/a"), "200"),
        (shifted(16).get("/files/a"), "403 RequestTimeTooSkewed"),
        (shifted(-16).get("/files/a"), "403 RequestTimeTooSkewed"),
        (get(&shifted(-60).presign("GET", "/files/a", 604_800)), "200"),
        (get(&s3.presign("GET", "/files/a", 604_801)), "400 AuthorizationQueryParametersError"),
        (get(&shifted(-2).presign("GET", "/files/a", 60)), "403 AccessDenied"),
        (get(&shifted(600).presign("GET", "/files/a", 60)), "403 AccessDenied"),
        (
            get(&s3.presign("GET", "/files/a", 60).replace("&X-Amz-Expires=60", "")),
            "400 AuthorizationQueryParametersError",
        ),
        (get(&s3.presign("PUT", "/files/a", 60)), "403 SignatureDoesNotMatch"),
        (get(&format!("{}&versionId=v2", s3.presign("GET", "/files/a", 60))), "403 SignatureDoesNotMatch"),
        (
            fetch("GET", &format!("{}/files/a", server.url), &[("authorization", "AWS master:abc")], b""),
            "400 InvalidRequest",
        ),
        (get(&s3.presign("GET", "/files/a", 60).replace("=host", "=host%3Ba%3BA")), "400 AuthorizationHeaderMalformed"),
        (s3.send("POST", "/files", &[("content-type", "multipart/form-data; boundary=x")], ""), "400 InvalidArgument"),
        (get(&format!("{}/files/a", server.url)), "403 AccessDenied"),
        (get(&format!("{}/absent/a", server.url)), "404 NoSuchBucket"),
    ];
    for (index, (reply, outcome)) in outcomes.iter().enumerate() {
        assert_eq!(reply.outcome(), *outcome, "case {index}");
    }
    assert_eq!(outcomes[0].0.one("RequestId"), outcomes[0].0.header("x-amz-request-id"));
}

#[test]
fn an_unsigned_header_cannot_turn_a_put_into_a_copy() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    s3.put("/files/secret", "secret");
    let copy = ("x-amz-copy-source", "/files/secret");
    let presigned = s3.presign("PUT", "/files/drop", 60);
    let mut signed = s3.signed_headers("PUT", "/files/drop", &[], UNSIGNED);
    signed.push((copy.0.into(), copy.1.into()));
    let old_style = presign_v2(&server, "PUT", "/files/drop", 60);
    let attempts = [
        fetch("PUT", &presigned, &[copy], b""),
        fetch("PUT", &format!("{presigned}&x-amz-copy-source=files%2Fsecret"), &[], b""),
        s3.send_signed("PUT", "/files/drop", &signed, b""),
        fetch("PUT", &old_style, &[copy], b""),
        fetch("PUT", &format!("{old_style}&X-Amz-Copy-Source=files%2Fsecret"), &[], b""),
    ];
    assert_eq!(attempts.map(|reply| reply.status), [403; 5]);
    assert_eq!(s3.get("/files/drop").status, 404);
}

fn presign_v2(server: &Server, method: &str, path: &str, seconds: i64) -> String {
    use hmac::{Hmac, KeyInit, Mac};
    let expires = jiff::Timestamp::now().as_second() + seconds;
    let mac = Hmac::<sha1::Sha1>::new_from_slice(MASTER_KEY.as_bytes())
        .unwrap()
        .chain_update(format!("{method}\n\n\n{expires}\n{path}"));
    format!(
        "{}{path}?AWSAccessKeyId=master&Expires={expires}&Signature={}",
        server.url,
        escape(&encode(&mac.finalize().into_bytes()), "")
    )
}

#[test]
fn version_2_urls_work_for_one_request_and_at_most_a_week() {
    let home = Home::new();
    let server = home.serve(&[]);
    let url = |method, seconds| presign_v2(&server, method, "/files/a%20b", seconds);
    assert_eq!(
        fetch("PUT", &url("PUT", 60), &[("content-type", "application/x-www-form-urlencoded")], b"text").status,
        200
    );
    assert_eq!(get(&url("GET", 60)).header("content-type"), "text/plain");
    let pinned = presign_v2(&server, "GET", "/files/a%20b?response-expires=0&versionId=v0", 60).replace("v0?", "v0&");
    assert_eq!([get(&pinned).status, get(&pinned.replace("&versionId=", "%26versionId%3D")).status], [404, 403]);
    assert_eq!(get(&url("GET", -1)).outcome(), "403 AccessDenied");
    assert_eq!(get(&url("GET", 700_000)).status, 400);
    assert_eq!(get(&format!("{}&tagging", url("GET", 60))).outcome(), "403 SignatureDoesNotMatch");
    assert_eq!(get(&format!("{}&attributes&x-id=1", url("GET", 60))).status, 400);
}

#[test]
fn keys_and_public_buckets() {
    let home = Home::with_config(
        "keys: [{id: ci, secret: ci-secret, read: [files/ci/], write: [files/ci/]}]\nbuckets: {shut: {key: shut-secret, public: false}}",
    );
    let server = home.serve(&[]);
    let (s3, ci, shut) = (server.s3(), server.s3_as("ci", "ci-secret"), server.s3_as("shut", "shut-secret"));
    let version = s3.put("/files/private", "private").header("x-amz-version-id").to_owned();
    ci.put("/files/ci/log", "log");
    shut.put("/shut", "");
    assert_eq!((ci.get("/files").all("Key"), shut.get("/").all("Name")), (vec!["ci/log"], vec!["shut"]));
    let refused = [
        ci.get("/files/private"),
        ci.get("/files?versions"),
        ci.send("PUT", "/files/ci/stolen", &[("x-amz-copy-source", "files/private")], ""),
        ci.send("PUT", "/files?acl", &[("x-amz-acl", "public-read")], ""),
        ci.send("PUT", "/new", &[], ""),
        shut.get("/files?lifecycle"),
    ];
    assert_eq!(refused.map(|reply| reply.outcome()), ["403 AccessDenied"; 6]);
    let batch = ci.ok(
        "POST",
        "/files?delete",
        &[],
        "<Delete><Object><Key>private</Key></Object><Object><Key>ci/log</Key></Object></Delete>",
    );
    assert_eq!((batch.all("Code"), batch.all("Deleted").len()), (vec!["AccessDenied"], 1));

    let anyone = |method: &str, target: &str| fetch(method, &format!("{}{target}", server.url), &[], b"").status;
    s3.ok("PUT", "/files?acl", &[("x-amz-acl", "public-read")], "");
    assert_says(s3.get("/files?acl").text(), "AllUsers");
    assert_eq!([anyone("GET", "/files/private"), anyone("GET", "/files"), anyone("HEAD", "/files")], [200; 3]);
    let closed = [
        format!("/files/private?versionId={version}"),
        "/files?versions".into(),
        "/files?uploads".into(),
        "/files?cors".into(),
        "/".into(),
    ];
    assert_eq!(closed.map(|target| anyone("GET", &target)), [403; 5]);
    assert_eq!(
        [anyone("PUT", "/files/new"), anyone("DELETE", "/files/private"), anyone("POST", "/files?delete")],
        [403; 3]
    );
    assert_eq!(s3.send("PUT", "/files/b", &[("x-amz-acl", "private")], "").outcome(), "501 NotImplemented");
    s3.ok("PUT", "/files?acl", &[("x-amz-acl", "private")], "");
    assert_eq!(anyone("GET", "/files/private"), 403);
    assert_eq!(s3.send("PUT", "/shut?acl", &[("x-amz-acl", "public-read")], "").outcome(), "409 InvalidBucketState");
}

#[test]
fn signatures_hold_behind_a_proxy_that_changes_host_and_path() {
    let home = Home::with_config("public_url: https://Example.com:443/s3x");
    let server = home.serve(&[]);
    let outside = S3Client { signed_host: "example.com".into(), signed_prefix: "/s3x".into(), ..server.s3() };
    let path = format!("/files/{}", escape("日本 語(1).txt", ""));
    assert_eq!(fetch("PUT", &outside.presign("PUT", &path, 60), &[], b"text").status, 200);
    let url = outside.presign("GET", &path, 60);
    assert_eq!(
        [url.clone(), url.replace("/files", "/s3x/files"), url.replace("%28", "(")].map(|url| get(&url).status),
        [200; 3]
    );
    assert_eq!(get(&url.replace(".txt", ".csv")).status, 403);
    assert_eq!(server.s3().send("PUT", "/s3x/s3x", &[], "").outcome(), "400 InvalidBucketName");
    assert_eq!((outside.get(&path).text(), server.s3().get(&path).text()), ("text", "text"));
}

#[test]
fn a_path_prefix_moves_every_route() {
    let home = Home::with_config("path_prefix: store/");
    let server = home.serve(&[]);
    let (s3, mut mcp) = (server.s3(), server.client(MASTER_KEY));
    s3.put("/store/files/a", "text");
    assert_eq!(s3.get("/store").all("Name"), ["files", "results"]);
    for path in ["/health", "/mcp", "/files/a", "/storefiles/a"] {
        assert_eq!((s3.get(path).status, s3.get(path).text()), (404, ""));
    }
    assert_eq!(fetch("POST", &format!("{}/store/mcp/", server.url), &[], b"{}").status, 401);
    mcp.url = format!("{}/store/mcp", server.url);
    assert_eq!(get(&mcp.link("a", "GET")).text(), "text");
}

#[test]
fn a_bucket_can_be_a_host() {
    let home = Home::with_config("domain: s3.test");
    let server = home.serve(&[]);
    let (host, by_host) =
        ([("host", "files.s3.test:80")], S3Client { signed_host: "files.s3.test:80".into(), ..server.s3() });
    by_host.ok("PUT", "/health", &host, "a key");
    assert_eq!(by_host.ok("GET", "/", &host, "").all("Key"), ["health"]);
    assert_eq!(server.s3().get("/files/health").text(), "a key");
}

#[test]
fn no_auth_takes_any_key_but_no_web_page() {
    let home = Home::new();
    let server = home.serve(&["--no-auth"]);
    server.s3_as("any", "thing").put("/files/a", "x");
    let url = format!("{}/files/a", server.url);
    let status = |headers: Headers| fetch("GET", &url, headers, b"").status;
    assert_eq!(
        [status(&[]), status(&[("host", "evil.example")]), status(&[("origin", "https://evil.example")])],
        [200, 403, 403]
    );
}
