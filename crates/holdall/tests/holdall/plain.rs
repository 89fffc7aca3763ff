//! Plain HTTP: a bearer token, and JSON.

use serde_json::json;

use crate::harness::*;

const CONFIG: &str = "
keys: [{id: viewer, secret: viewer-secret, read: [vault/open/]}]
buckets:
  shots: {public: true, key: shots-secret, ttl: 12h, max_file_size: 1KB}
  vault: {key: vault-secret, public_key: vault-id}";

fn as_bearer(server: &Server, key: &str, method: &str, target: &str, body: &str) -> Reply {
    fetch(method, &format!("{}{target}", server.url), &[("authorization", &format!("bearer {key} "))], body.as_bytes())
}

#[test]
fn objects_go_in_and_out_and_list_in_pages() {
    let home = Home::with_config(CONFIG);
    let server = home.serve(&[]);
    let call = |method, target: &str, body| as_bearer(&server, "shots-secret", method, target, body);
    let put = call("PUT", "/shots/a/b%20c.txt", "hi");
    assert_eq!((put.status, put.text(), put.header("etag")), (200, "", "\"49f68a5c8493ec2c0bf489821c21fc3b\""));
    call("PUT", "/shots/z", "{}");
    let read = call("GET", "/shots/a/b%20c.txt", "");
    assert_eq!((read.text(), read.header("content-type")), ("hi", "text/plain; charset=utf-8"));
    assert_eq!(server.s3().get("/shots/z").header("content-type"), "application/json");

    let first = call("GET", "/shots?max-keys=-1", "").json();
    let object = &first["objects"][0];
    assert_eq!(
        [&object["bucket"], &object["key"], &object["etag"]],
        ["shots", "a/b c.txt", "49f68a5c8493ec2c0bf489821c21fc3b"]
    );
    assert!(
        text(&object["expires_at"]).ends_with("+00:00") && text(&object["expires_at"]) > text(&object["uploaded_at"])
    );
    let second = call("GET", &format!("/shots?cursor={}", crate::s3::escape(text(&first["cursor"]), "")), "").json();
    assert_eq!(
        (&first["truncated"], &second["objects"][0]["key"], &second["truncated"]),
        (&json!(true), &json!("z"), &json!(false))
    );
    assert_eq!(call("GET", "/shots?delimiter=/", "").json()["prefixes"], json!(["a/"]));
    assert_eq!(call("GET", "/", "").json(), json!({"buckets": ["shots"]}));
    assert_eq!(
        [
            call("PUT", "/shots", "").status,
            call("DELETE", "/shots/z", "").status,
            call("DELETE", "/shots/z", "").status
        ],
        [200, 204, 204]
    );
}

#[test]
fn refusals() {
    let home = Home::with_config(CONFIG);
    let server = home.serve(&[]);
    as_bearer(&server, MASTER_KEY, "PUT", "/shots/a", "kept");
    let large = "x".repeat(1025);
    let cases = [
        ("wrong", "GET", "/", "", 403, "Access denied"),
        ("wrong", "GET", "/vault/a", "", 404, "Bucket 'vault' does not exist"),
        ("wrong", "PUT", "/shots/a", "", 404, "Bucket 'shots' does not exist"),
        ("shots-secret", "POST", "/presign/vault/a", "", 404, "Bucket 'vault' does not exist"),
        (MASTER_KEY, "PUT", "/absent", "", 404, "Bucket 'absent' does not exist"),
        (MASTER_KEY, "GET", "/vault/a", "", 404, "Object 'a' not found"),
        (MASTER_KEY, "PUT", "/shots/a", &large, 413, "File exceeds maximum size of 1024 bytes"),
        (MASTER_KEY, "GET", "/vault?max-keys=x", "", 400, "max-keys must be an integer"),
        (MASTER_KEY, "POST", "/presign/vault/a?expires=x", "", 400, "expires must be an integer"),
        (MASTER_KEY, "POST", "/presign/vault/a?method=delete", "", 400, "method must be GET or PUT"),
        (MASTER_KEY, "PUT", "/shots/a?tagging", "", 501, "tagging"),
        (MASTER_KEY, "DELETE", "/shots/a?uploadId=u1", "", 501, "uploadId"),
        (MASTER_KEY, "POST", "/shots/a", "", 405, "Method Not Allowed"),
        (MASTER_KEY, "POST", "/presign/vault/a?versionId=v1", "", 400, "not \"versionId\""),
        ("viewer-secret", "GET", "/vault/closed", "", 403, "may not read"),
        ("viewer-secret", "POST", "/presign/vault/open/a?method=PUT", "", 403, "may not write"),
    ];
    for (key, method, target, body, status, message) in cases {
        let reply = as_bearer(&server, key, method, target, body);
        assert_eq!(reply.status, status, "{method} {target}");
        assert_says(text(&reply.json()["message"]), message);
        assert!(reply.json()["request_id"] == reply.header("x-request-id") && reply.header("x-request-id").len() == 12);
    }
    let copy = [("authorization", "Bearer shots-secret"), ("x-amz-copy-source", "shots/b")];
    assert_eq!(fetch("PUT", &format!("{}/shots/a", server.url), &copy, b"").status, 501);
    assert_eq!(as_bearer(&server, "wrong", "GET", "/shots/a", "").text(), "kept");
}

#[test]
fn presigned_urls_are_standard_and_use_the_buckets_own_key() {
    let home = Home::with_config(format!("path_prefix: /p\n{CONFIG}"));
    let server = home.serve(&[]);
    let presign = |target: &str| as_bearer(&server, MASTER_KEY, "POST", &format!("/p/presign/{target}"), "").json();
    for key in ["q1%20%E6%97%A5%2B.pdf", "a/%2E%2E/b"] {
        let upload = presign(&format!("vault/{key}?method=put&expires=999999"));
        assert_eq!((&upload["method"], &upload["expires"]), (&json!("PUT"), &json!(604_800)));
        assert_says(text(&upload["url"]), "X-Amz-Credential=vault-id%2F");
        assert_eq!(fetch("PUT", text(&upload["url"]), &[], key.as_bytes()).status, 200);
        assert_eq!(get(text(&presign(&format!("vault/{key}"))["url"])).text(), key);
        assert_eq!(get(text(&upload["url"])).outcome(), "403 SignatureDoesNotMatch");
    }
    assert_eq!(
        presign("shots/a"),
        json!({"url": format!("{}/p/shots/a", server.url), "method": "GET", "expires": null})
    );
    assert_eq!(
        fetch("PUT", text(&presign("shots/a?method=PUT")["url"]), &[], &[0; 1025]).outcome(),
        "400 EntityTooLarge"
    );
}
