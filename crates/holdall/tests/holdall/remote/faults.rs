//! A remote that misbehaves. Every call ends in a retry that works or in a clear error, never in a short object.

use serde_json::json;

use super::mock::{Head, Mock, error, response};
use crate::harness::*;

const ETAG: &str = "etag: \"e1\"\r\n";
const KEYS: &str = ", access_key_id: id, secret_access_key: secret";

fn mounted(mock: &Mock, keys: &str) -> Home {
    let place = format!("bucket: b, region: r, endpoint_url: '{}', force_path_style: true", mock.url);
    Home::with_config(format!(
        "buckets: {{files: {{storage: {{kind: s3, config: {{{place}, timeout: 500ms{keys}}}}}}}}}"
    ))
}

/// The bytes from `start` on of the ten-byte object, with the last `missing` of them never sent.
fn digits(start: usize, missing: usize, etag: &str) -> String {
    let mut whole = response(206, &format!("content-range: bytes {start}-9/10\r\n{etag}"), &"0123456789"[start..]);
    whole.truncate(whole.len() - missing);
    whole
}

fn start_of(head: &Head) -> usize {
    head.split("range: bytes=").nth(1).and_then(|range| range.split('-').next()?.parse().ok()).unwrap_or(0)
}

#[test]
fn overload_silence_and_cut_bodies_are_retried() {
    let mock = Mock::start(|head, number| match number {
        0 => error(503, "SlowDown"),
        1 => String::new(),
        2 => digits(0, 7, ETAG),
        3 => digits(start_of(head), 2, ETAG),
        _ => digits(start_of(head), 0, ETAG),
    });
    let home = mounted(&mock, KEYS);
    assert_eq!(home.stdio(&[]).read("a"), "0123456789");
    assert_eq!(mock.seen().iter().map(start_of).collect::<Vec<_>>(), [0, 0, 0, 3, 8]);
    assert_says(&mock.seen()[4], "if-match: \"e1\"");
}

#[test]
fn later_reads_take_the_shortcut_and_leave_trouble_to_the_sdk() {
    let described = format!("{ETAG}content-type: text/x-digits\r\n");
    let mock = Mock::start(move |_, number| match number {
        2 => error(404, "NoSuchKey"),
        3 => String::new(),
        5 => error(503, "SlowDown"),
        7 | 8 => error(404, "NoSuchBucket"),
        _ => digits(0, 0, &described),
    });
    let home = mounted(&mock, KEYS);
    let mut mcp = home.stdio(&[]);
    let by_sdk = mcp.ok("store_read", json!({"ref": "a b"}));
    assert_eq!(mcp.ok("store_read", json!({"ref": "a b"})), by_sdk);
    mcp.refused("store_read", json!({"ref": "absent"}), "NoSuchKey");
    assert_eq!([mcp.read("silent"), mcp.read("busy")], ["0123456789"; 2]);
    assert_says(&mcp.refused("store_read", json!({"ref": "a"}), "RemoteRefused"), "NoSuchBucket");
    let is_short = |head: &Head| !head.contains("amz-sdk-request");
    let short: Vec<usize> =
        mock.seen().iter().enumerate().filter(|(_, head)| is_short(head)).map(|(at, _)| at).collect();
    assert_eq!(short, [1, 2, 3, 5, 7]);
    assert!(mock.seen()[1].starts_with("get /b/a%20b "), "{}", mock.seen()[1]);
}

#[test]
fn what_cannot_be_retried_is_a_clear_error_and_never_a_short_object() {
    type Script = fn(&Head, usize) -> String;
    let cases: [(Script, &str, &str); 7] = [
        (|_, _| error(503, "SlowDown"), "ServiceUnavailable", "answered 503 SlowDown"),
        (|_, _| String::new(), "ServiceUnavailable", "no usable answer"),
        (|_, _| error(403, "InvalidAccessKeyId"), "RemoteRefused", "credentials"),
        (|_, _| error(404, "NoSuchBucket"), "RemoteRefused", "NoSuchBucket"),
        (|head, _| digits(start_of(head), 4, ETAG), "ServiceUnavailable", "kept doing so"),
        (
            |head, n| digits(start_of(head), if n == 0 { 4 } else { 0 }, &format!("etag: e{n}\r\n")),
            "ServiceUnavailable",
            "has changed",
        ),
        (|_, n| digits(0, if n == 0 { 4 } else { 0 }, ETAG), "ServiceUnavailable", "other bytes than the range"),
    ];
    std::thread::scope(|scope| {
        for (script, code, said) in cases {
            scope.spawn(move || {
                let home = mounted(&Mock::start(script), KEYS);
                let mut mcp = home.stdio(&[]);
                assert_says(&mcp.refused("store_copy", json!({"from": "a", "to": "results/"}), code), said);
                assert_eq!(mcp.ok("store_list", json!({"prefix": "results"}))["objects"], json!([]));
            });
        }
    });
}

#[test]
fn an_error_inside_a_200_is_an_error_and_the_upload_is_aborted() {
    let mock = Mock::start(|head, _| match head {
        _ if head.starts_with("head") => response(200, ETAG, ""),
        _ if head.contains("?uploads") => {
            response(200, "", "<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>")
        }
        _ if head.starts_with("post") || head.contains("x-amz-copy-source") => error(200, "InternalError"),
        _ => response(200, ETAG, ""),
    });
    let home = mounted(&mock, KEYS);
    let mut mcp = home.stdio(&[]);
    let copy = json!({"from": "a", "to": "b", "mode": "overwrite"});
    assert_says(&mcp.refused("store_copy", copy, "ServiceUnavailable"), "InternalError");
    let large = json!({"ref": "a", "text": "x".repeat(9 << 20), "mode": "overwrite"});
    assert_says(&mcp.refused("store_write", large, "ServiceUnavailable"), "InternalError");
    assert!(mock.seen().last().unwrap().starts_with("delete /b/a?"));
}

#[test]
fn a_condition_that_the_service_would_ignore_is_refused() {
    let mock = Mock::start(|_, _| response(200, ETAG, ""));
    let home = mounted(&mock, KEYS);
    let mut mcp = home.stdio(&[]);
    for _ in 0..2 {
        assert_says(
            &mcp.refused("store_write", json!({"ref": "a", "text": "x"}), "NotImplemented"),
            "mode: \"overwrite\"",
        );
    }
    let requests: Vec<String> = mock.seen().iter().map(|head| head.split("-probe-").next().unwrap().into()).collect();
    assert_eq!(requests, ["put /b/.holdall", "put /b/.holdall", "delete /b/.holdall"]);
    mcp.ok("store_write", json!({"ref": "a", "text": "x", "mode": "overwrite"}));
}

#[test]
fn a_probe_that_fails_in_passing_is_tried_again() {
    let mock = Mock::start(|head, number| match number {
        1 => error(403, "AccessDenied"),
        _ if head.contains("-probe-") && head.contains("if-none-match") => error(412, "PreconditionFailed"),
        _ => response(200, ETAG, ""),
    });
    let home = mounted(&mock, KEYS);
    let mut mcp = home.stdio(&[]);
    mcp.refused("store_write", json!({"ref": "a", "text": "x"}), "RemoteRefused");
    mcp.ok("store_write", json!({"ref": "a", "text": "x"}));
}

#[test]
fn a_retried_create_does_not_blame_another_writer() {
    let mock = Mock::start(|head, number| match number {
        3 => String::new(),
        _ if head.contains("if-none-match") => error(412, "PreconditionFailed"),
        _ => response(200, ETAG, ""),
    });
    let home = mounted(&mock, KEYS);
    assert_says(
        &home.stdio(&[]).refused("store_write", json!({"ref": "a", "text": "x"}), "ServiceUnavailable"),
        "first answer was lost",
    );
}

#[test]
fn container_credentials_sign_requests_but_no_link_that_would_outlast_them() {
    let expires = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(2)).to_string();
    let credentials = json!({"AccessKeyId": "container-id", "SecretAccessKey": "s", "Token": "container-token", "Expiration": expires});
    let container = Mock::start(move |_, _| response(200, "", &credentials.to_string()));
    let mock = Mock::start(|_, _| digits(0, 0, ETAG));
    let home = mounted(&mock, "").with_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container.url);
    let mut mcp = home.stdio(&[]);
    assert_eq!(mcp.read("a"), "0123456789");
    assert_says(&mock.seen()[0], "credential=container-id/");
    assert_says(&mock.seen()[0], "x-amz-security-token: container-token");

    let mut url =
        |expires: &str| text(&mcp.ok("store_link", json!({"ref": "a", "expires": expires}))["url"]).to_owned();
    assert!(url("1h").starts_with(&mock.url) && url("3h").contains("/_/l/"));
}

#[test]
fn a_listing_that_stalls_after_its_head_is_tried_again() {
    let listing = "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>";
    let mock = Mock::start(move |_, number| match number {
        0 => response(200, "", listing).replace(listing, "<List…"),
        _ => response(200, "", listing),
    });
    let home = mounted(&mock, KEYS);
    assert_eq!(home.stdio(&[]).ok("store_list", json!({"prefix": "files/"}))["objects"], json!([]));
    assert!(mock.seen().len() > 1);
}

#[test]
fn a_create_that_meets_a_conflict_is_repeated_and_keeps_its_meaning() {
    let mock = Mock::start(|head, number| match number {
        8 => error(500, "InternalError"),
        3 | 5 | 6 | 9 => error(409, "ConditionalRequestConflict"),
        4 => response(200, ETAG, ""),
        _ if head.contains("if-none-match") => error(412, "PreconditionFailed"),
        _ => response(200, ETAG, ""),
    });
    let home = mounted(&mock, KEYS);
    let (mut mcp, write) = (home.stdio(&[]), json!({"ref": "a", "text": "x"}));
    mcp.ok("store_write", write.clone());
    // Object Lock needs it.
    assert_says(&mock.seen()[4], "content-md5: ndtkysamgdt1yfzofvxnpg==");
    assert_says(&mcp.refused("store_write", write.clone(), "PreconditionFailed"), "already exists");
    assert_says(&mcp.refused("store_write", write, "ServiceUnavailable"), "first answer was lost");
}

#[test]
fn no_version_is_named_that_the_caller_did_not() {
    let tags = "<Tagging><TagSet><Tag><Key>k</Key><Value>v</Value></Tag></TagSet></Tagging>";
    let mock = Mock::start(move |head, _| match head {
        _ if head.contains("versionid") => error(403, "AccessDenied"),
        _ if head.contains("?tagging") => response(200, "", tags),
        _ => digits(0, 0, &format!("{ETAG}x-amz-version-id: v1\r\nx-amz-tagging-count: 1\r\n")),
    });
    assert_eq!(mounted(&mock, KEYS).stdio(&[]).read("a"), "0123456789");
}
