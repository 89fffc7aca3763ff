//! Uploads from a browser's form.

use jiff::SignedDuration;
use serde_json::json;

use super::*;
use crate::harness::*;

fn post(url: &str, fields: &[(&str, &str)], file: &[u8]) -> Reply {
    let part =
        |name: &str, more: &str| format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"{more}\r\n\r\n");
    let fields: String = fields.iter().map(|(name, value)| format!("{}{value}\r\n", part(name, ""))).collect();
    let body =
        [fields.as_bytes(), part("file", "; filename=\"photo.bin\"").as_bytes(), file, b"\r\n--edge--\r\n"].concat();
    fetch("POST", url, &[("content-type", "multipart/form-data; boundary=edge")], &body)
}

#[test]
fn a_form_may_do_only_what_its_policy_says() {
    let home = Home::with_config("buckets: {other: {}}");
    let server = home.serve(&[]);
    // The policy alone limits a form's life, however long ago it was signed.
    let signer = S3Client { time: jiff::Timestamp::now() - SignedDuration::from_hours(2), ..server.s3() };
    let (credential, date, file) = (format!("master/{}", signer.scope()), signer.date(), random(1, 3_000_000));
    let send = |bucket: &str, hours: i64, changed: &[(&str, &str)], file: &[u8]| {
        let conditions = json!([
            {"bucket": "files"}, ["starts-with", "$key", "in/"], ["content-length-range", 2, 3_000_000],
            {"x-amz-algorithm": "AWS4-HMAC-SHA256"}, {"x-amz-credential": credential}, {"x-amz-date": date},
            {"success_action_status": "201"}, ["starts-with", "$x-amz-meta-by", ""],
        ]);
        let expiration = (signer.time + SignedDuration::from_hours(hours)).to_string();
        let policy = encode(json!({"expiration": expiration, "conditions": conditions}).to_string().as_bytes());
        let signature = signer.sign(&policy);
        let mut fields = vec![
            ("key", "in/${filename}"),
            ("x-amz-meta-by", "me"),
            ("success_action_status", "201"),
            ("X-Amz-Algorithm", "AWS4-HMAC-SHA256"),
            ("x-amz-credential", &*credential),
            ("x-amz-date", &date),
            ("policy", &policy),
            ("x-amz-signature", &signature),
        ];
        fields.retain(|(name, _)| changed.iter().all(|(changed, _)| changed != name));
        post(&format!("{}/{bucket}", server.url), &[&fields, changed].concat(), file)
    };
    let long = "x".repeat(3 << 20);
    let refused = [
        (send("files", 1, &[], b"late"), "403 AccessDenied"),
        (send("other", 3, &[], b"elsewhere"), "403 AccessDenied"),
        (send("files", 3, &[("key", "out/a")], b"outside"), "403 AccessDenied"),
        (send("files", 3, &[("content-type", "text/html")], b"extra field"), "403 AccessDenied"),
        (send("files", 3, &[("x-amz-signature", "00")], b"forged"), "403 SignatureDoesNotMatch"),
        (send("files", 3, &[("x-amz-meta-by", &long)], b"flood"), "400 MaxMessageLengthExceeded"),
        (send("files", 3, &[], b"x"), "400 EntityTooSmall"),
        (send("files", 3, &[], &[&file[..], b"x"].concat()), "400 EntityTooLarge"),
        (post(&format!("{}/files", server.url), &[("key", "in/a")], b"anonymous"), "403 AccessDenied"),
    ];
    for (index, (reply, outcome)) in refused.iter().enumerate() {
        assert_eq!(reply.outcome(), *outcome, "case {index}");
    }
    assert!(server.s3().get("/files").all("Key").is_empty());
    assert_eq!(send("files", 3, &[], &file).one("Key"), "in/photo.bin");
    let stored = server.s3().get("/files/in/photo.bin");
    assert!(stored.body == file && stored.header("x-amz-meta-by") == "me");
}
