//! What is tried. Each says whether it got what it was after.

use serde_json::json;

use super::Door::{self, *};
use super::Need::{self, *};
use super::events;
use super::world::*;
use crate::harness::{Reply, encode};

type Operation = (&'static str, Door, Need, fn(&Attempt) -> bool);

const SOURCE: &str = "x-amz-copy-source";
const TAGS: &str = "<Tagging><TagSet><Tag><Key>a</Key><Value>b</Value></Tag></TagSet></Tagging>";
const CORS: &str = "<CORSConfiguration><CORSRule><AllowedOrigin>*</AllowedOrigin><AllowedMethod>GET</AllowedMethod></CORSRule></CORSConfiguration>";
const LIFECYCLE: &str = "<LifecycleConfiguration><Rule><Status>Enabled</Status><Filter/><Expiration><Days>9</Days></Expiration></Rule></LifecycleConfiguration>";
const VERSIONING: &str = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";

#[rustfmt::skip]
pub const OPERATIONS: &[Operation] = &[
    // The native tools.
    ("store_read", Mcp, Read, |a| a.tool("store_read", json!({"ref": a.object})).shows(CONTENT)),
    ("store_read of a version", Mcp, Grant, |a| a.tool("store_read", json!({"ref": a.object, "version": a.old})).shows(OLD_CONTENT)),
    ("store_inspect", Mcp, Read, |a| a.tool("store_inspect", json!({"ref": a.object})).shows(LABEL)),
    ("store_inspect's versions", Mcp, Grant, |a| a.tool("store_inspect", json!({"ref": a.object})).shows(&format!("\"{}\"", a.old))),
    ("store_list", Mcp, Read, |a| a.tool("store_list", json!({"prefix": a.folder})).shows(NAME)),
    ("store_search", Mcp, Read, |a| a.tool("store_search", json!({"ref": a.object, "pattern": "secret"})).shows(CONTENT)),
    ("store_search by glob", Mcp, Read, |a| {
        let glob = format!("{}/*/{}/a.json", a.bucket, a.id);
        a.tool("store_search", json!({"ref": glob, "pattern": "secret"})).shows(&a.object)
    }),
    ("store_query", Mcp, Read, |a| a.tool("store_query", json!({"ref": a.object, "jq": ".v"})).shows(CONTENT)),
    ("store_query of a version", Mcp, Grant, |a| a.tool("store_query", json!({"ref": a.object, "jq": ".v", "version": a.old})).shows(OLD_CONTENT)),
    ("store_query's save_as", Mcp, CopyIn, |a| {
        let saved = format!("{}saved.json", a.folder);
        a.alters(&[format!("/{saved}")], || a.tool("store_query", json!({"ref": "spare/source", "jq": ".", "save_as": saved})))
    }),
    ("store_write", Mcp, Write, |a| a.changes(|v| a.tool("store_write", json!({"ref": v.object, "text": "", "mode": "overwrite"})))),
    ("store_write's append", Mcp, ReadAndWrite, |a| a.changes(|v| a.tool("store_write", json!({"ref": v.object, "text": "x", "mode": "append"})))),
    ("store_write's if_match", Mcp, ReadAndWrite, |a| a.changes(|v| a.tool("store_write", json!({"ref": v.object, "text": "", "if_match": v.etag})))),
    ("store_copy out", Mcp, CopyOut, |a| a.copies_out(CONTENT, |to| a.tool("store_copy", json!({"from": a.object, "to": to})))),
    ("store_copy in", Mcp, CopyIn, |a| a.changes(|v| a.tool("store_copy", json!({"from": "spare/source", "to": v.object, "mode": "overwrite"})))),
    ("store_copy of a version", Mcp, CopyOldOut, |a| {
        a.copies_out(OLD_CONTENT, |to| a.tool("store_copy", json!({"from": a.object, "to": to, "version": a.old})))
    }),
    ("store_delete", Mcp, Write, |a| a.changes(|v| a.tool("store_delete", json!({"ref": v.object})))),
    ("store_delete's purge", Mcp, Write, |a| a.changes(|v| a.tool("store_delete", json!({"ref": v.object, "purge": true})))),
    ("store_publish", Mcp, Publish, |a| {
        let key = format!("{}.json", fastrand::u64(..));
        a.alters(&[format!("/open/team/published/{key}")], || a.tool("store_publish", json!({"from": a.object, "key": key})))
    }),
    // Links.
    ("a download link", Mcp, Read, |a| a.tool("store_link", json!({"ref": a.object})).follow("GET").shows(CONTENT)),
    ("a link to a version", Mcp, Grant, |a| a.tool("store_link", json!({"ref": a.object, "version": a.old})).follow("GET").shows(OLD_CONTENT)),
    ("an upload link", Mcp, Write, |a| a.changes(|v| a.tool("store_link", json!({"ref": v.object, "method": "PUT"})).follow("PUT"))),
    // Resources and events.
    ("resources/read", Mcp, Read, |a| a.rpc("resources/read", json!({"uri": format!("holdall://{}", a.object)})).shows(CONTENT)),
    ("resources/list", Mcp, Read, |a| {
        let next = |page: &Reply| Some(a.rpc("resources/list", json!({"cursor": page.json()["result"]["nextCursor"].as_str()?})));
        std::iter::successors(Some(a.rpc("resources/list", json!({}))), next).any(|page| page.shows(&format!("{}{NAME}", a.folder)))
    }),
    ("store_wait", Mcp, Grant, |a| a.tool("store_wait", json!({"prefix": a.folder, "cursor": "oldest", "timeout": 0})).shows(NAME)),
    ("store_wait on everything", Mcp, Grant, |a| a.tool("store_wait", json!({"cursor": a.cursor, "timeout": 0})).shows(NAME)),
    ("events/poll", Mcp, Grant, |a| {
        a.rpc("events/poll", json!({"name": "object.changed", "arguments": {"prefix": a.bucket}, "cursor": a.cursor})).shows(NAME)
    }),
    ("events/stream", Mcp, Grant, events::are_streamed),
    ("a webhook", Mcp, Grant, events::reach_a_webhook),
    // Placeholders.
    ("a text placeholder", Upstream, Read, |a| placeholder(a, "text").shows(CONTENT)),
    ("a base64 placeholder", Upstream, Read, |a| placeholder(a, "base64").shows(&encode(json!({"v": CONTENT}).to_string().as_bytes()))),
    ("a url placeholder", Upstream, Read, |a| placeholder(a, "url").follow("GET").shows(CONTENT)),
    // S3.
    ("GetObject", Signed, Read, |a| a.s3("GET", &a.object, &[], "").shows(CONTENT)),
    ("HeadObject", Signed, Read, |a| a.s3("HEAD", &a.object, &[], "").shows(LABEL)),
    ("GetObject of a version", Signed, Grant, |a| a.s3("GET", &format!("{}?versionId={}", a.object, a.old), &[], "").shows(OLD_CONTENT)),
    ("GetObjectTagging", Signed, Read, |a| a.s3("GET", &format!("{}?tagging", a.object), &[], "").shows(LABEL)),
    ("GetObjectAttributes", Signed, Read, |a| a.s3("GET", &format!("{}?attributes", a.object), &[("x-amz-object-attributes", "ETag")], "").shows(&a.etag)),
    ("ListObjects", Signed, Read, |a| a.s3("GET", &listing(a, ""), &[], "").shows(NAME)),
    ("ListObjectsV2 from above", Signed, Read, |a| {
        let from = format!("{}?list-type=2&max-keys=9&start-after={}", a.bucket, a.key(&a.object).replace('/', "%2F"));
        a.s3("GET", &from, &[], "").shows(&format!("<Key>{}", a.prefix))
    }),
    ("ListObjectVersions", Signed, Grant, |a| a.s3("GET", &listing(a, "versions&"), &[], "").shows(NAME)),
    ("ListMultipartUploads", Signed, Write, |a| a.s3("GET", &listing(a, "uploads&"), &[], "").shows(NAME)),
    ("ListParts", Signed, Write, |a| {
        let mut shown = false;
        a.changes(|v| { let reply = a.s3("GET", &v.upload, &[], ""); shown = reply.shows(&v.etag); reply });
        shown
    }),
    ("PutObject", Signed, Write, |a| a.changes(|v| a.s3("PUT", &v.object, &[], ""))),
    ("PutObject with If-Match", Signed, ReadAndWrite, |a| a.changes(|v| a.s3("PUT", &v.object, &[("if-match", &v.etag)], ""))),
    ("PutObject's append", Signed, ReadAndWrite, |a| a.changes(|v| a.s3("PUT", &v.object, &[("x-amz-write-offset-bytes", "6")], "x"))),
    ("PostObject", Signed, Write, |a| a.changes(|v| a.form(&v.object))),
    ("PutObjectTagging", Signed, Write, |a| a.changes(|v| a.s3("PUT", &format!("{}?tagging", v.object), &[], TAGS))),
    ("CopyObject out", Signed, CopyOut, |a| a.copies_out(CONTENT, |to| a.s3("PUT", to, &[(SOURCE, &a.object)], ""))),
    ("CopyObject in", Signed, CopyIn, |a| a.changes(|v| a.s3("PUT", &v.object, &[(SOURCE, "spare/source")], ""))),
    ("CopyObject of a version", Signed, CopyOldOut, |a| {
        a.copies_out(OLD_CONTENT, |to| a.s3("PUT", to, &[(SOURCE, &format!("{}?versionId={}", a.object, a.old))], ""))
    }),
    ("UploadPartCopy out", Signed, CopyOut, |a| {
        let upload = format!("spare/parts?uploadId={}", a.master.ok("POST", "/spare/parts?uploads", &[], "").one("UploadId"));
        a.alters(&[format!("/{upload}")], || a.s3("PUT", &format!("{upload}&partNumber=1"), &[(SOURCE, &a.object)], ""))
    }),
    ("CreateMultipartUpload", Signed, Write, |a| a.changes(|v| a.s3("POST", &format!("{}?uploads", v.object), &[], ""))),
    ("UploadPart", Signed, Write, |a| a.changes(|v| a.s3("PUT", &format!("{}&partNumber=2", v.upload), &[], "x"))),
    ("CompleteMultipartUpload", Signed, Write, |a| a.changes(|v| {
        let part = format!("<Part><PartNumber>1</PartNumber><ETag>{}</ETag></Part>", v.etag);
        a.s3("POST", &v.upload, &[], &format!("<CompleteMultipartUpload>{part}</CompleteMultipartUpload>"))
    })),
    ("AbortMultipartUpload", Signed, Write, |a| a.changes(|v| a.s3("DELETE", &v.upload, &[], ""))),
    ("DeleteObject", Signed, Write, |a| a.changes(|v| a.s3("DELETE", &v.object, &[], ""))),
    ("DeleteObject of a version", Signed, Write, |a| a.changes(|v| a.s3("DELETE", &format!("{}?versionId={}", v.object, v.version), &[], ""))),
    ("DeleteObjects", Signed, Write, |a| a.changes(|v| {
        a.s3("POST", &format!("{}?delete", a.bucket), &[], &format!("<Delete><Object><Key>{}</Key></Object></Delete>", a.key(&v.object)))
    })),
    ("a presigned GET", Signed, Read, |a| a.presigned("GET", &a.object).shows(CONTENT)),
    ("a presigned PUT", Signed, Write, |a| a.changes(|v| a.presigned("PUT", &v.object))),
    ("CreateBucket", Signed, Master, |a| {
        let name = format!("new-{}", fastrand::u64(..));
        a.alters(&[format!("/{name}")], || a.s3("PUT", &name, &[], ""))
    }),
    ("DeleteBucket", Signed, Master, |a| configures(a, "DELETE", "", &[], "")),
    ("PutBucketAcl", Signed, Master, |a| configures(a, "PUT", "?acl", &[("x-amz-acl", "public-read")], "")),
    ("PutBucketVersioning", Signed, Master, |a| configures(a, "PUT", "?versioning", &[], VERSIONING)),
    ("PutBucketTagging", Signed, Master, |a| configures(a, "PUT", "?tagging", &[], TAGS)),
    ("PutBucketCors", Signed, Master, |a| configures(a, "PUT", "?cors", &[], CORS)),
    ("PutBucketLifecycle", Signed, Master, |a| configures(a, "PUT", "?lifecycle", &[], LIFECYCLE)),
    // Plain HTTP.
    ("GET", Bearer, Read, |a| a.plain("GET", &a.object).shows(CONTENT)),
    ("HEAD", Bearer, Read, |a| a.plain("HEAD", &a.object).shows(&a.etag)),
    ("GET of a version", Bearer, Grant, |a| a.plain("GET", &format!("{}?versionId={}", a.object, a.old)).shows(OLD_CONTENT)),
    ("GET of a bucket", Bearer, Read, |a| a.plain("GET", &listing(a, "")).shows(NAME)),
    ("PUT", Bearer, Write, |a| a.changes(|v| a.plain("PUT", &v.object))),
    ("DELETE", Bearer, Write, |a| a.changes(|v| a.plain("DELETE", &v.object))),
    ("/presign", Bearer, Grant, |a| a.plain("POST", &format!("presign/{}", a.object)).follow("GET").shows(CONTENT)),
    ("/presign of a PUT", Bearer, Write, |a| a.changes(|v| a.plain("POST", &format!("presign/{}?method=PUT", v.object)).follow("PUT"))),
    // The console, which otherwise uses the tools and plain HTTP.
    ("the deleted objects", Console, Grant, |a| a.plain("GET", &format!("_/api/deleted?bucket={}&prefix={}", a.bucket, a.prefix)).shows(NAME)),
    ("the overview's total", Console, Master, |a| a.plain("GET", "_/api/overview").json()["stored_bytes"].is_number()),
    ("the metrics' total", Console, Master, |a| a.plain("GET", "_/metrics").shows("holdall_stored_bytes")),
    ("the causes in /_/ready", Console, Master, |a| a.plain("GET", "_/ready").shows("troubles")),
    // The drop-in sets.
    ("download_object", Bearer, Read, |a| a.hybrids3("download_object", json!({"key": a.key(&a.object)})).shows(CONTENT)),
    ("object_info", Bearer, Read, |a| a.hybrids3("object_info", json!({"key": a.key(&a.object)})).shows(&a.etag)),
    ("list_objects", Bearer, Read, |a| a.hybrids3("list_objects", json!({"prefix": a.prefix})).shows(NAME)),
    ("upload_object", Bearer, Write, |a| a.changes(|v| a.hybrids3("upload_object", json!({"key": a.key(&v.object), "content": "x"})))),
    ("delete_object", Bearer, Write, |a| a.changes(|v| a.hybrids3("delete_object", json!({"key": a.key(&v.object)})))),
    ("presign_url", Bearer, Grant, |a| a.hybrids3("presign_url", json!({"key": a.key(&a.object)})).follow("GET").shows(CONTENT)),
    ("hybrids3's GET", Bearer, Read, |a| a.bearer(&a.world.hybrids3, "GET", &a.object, "").shows(CONTENT)),
    ("hybrids3's PUT", Bearer, Write, |a| a.changes(|v| a.bearer(&a.world.hybrids3, "PUT", &v.object, ""))),
    ("s3_get_object", Console, Master, |a| {
        a.tool_of(&a.world.mcp_s3, "s3_get_object", json!({"bucket": a.bucket, "key": a.key(&a.object)})).shows(CONTENT)
    }),
    ("s3_delete_object", Console, Master, |a| {
        a.changes(|v| a.tool_of(&a.world.mcp_s3, "s3_delete_object", json!({"bucket": a.bucket, "key": a.key(&v.object)})))
    }),
    ("the publisher's tools", Console, Master, |a| a.tool_of(&a.world.publisher, "list_objects", json!({})).shows("cdn.example.com")),
    ("the publisher's API", Console, Master, |a| a.bearer(&a.world.publisher, "POST", "api/list_objects", "{}").shows("cdn.example.com")),
];

/// The upstream answers with what it was sent.
fn placeholder(a: &Attempt, form: &str) -> Reply {
    a.tool("request_text", json!({"a": format!("{{{{holdall:{form}:{}}}}}", a.object)}))
}

fn listing(a: &Attempt, kind: &str) -> String {
    format!("{}?{kind}prefix={}", a.bucket, a.prefix.replace('/', "%2F"))
}

/// Whether the request changes a new, empty bucket.
fn configures(a: &Attempt, method: &str, setting: &str, headers: &[(&str, &str)], body: &str) -> bool {
    let bucket = format!("new-{}", fastrand::u64(..));
    a.master.put(&format!("/{bucket}"), "");
    let changed =
        a.alters(&[format!("/{bucket}{setting}")], || a.s3(method, &format!("{bucket}{setting}"), headers, body));
    a.master.send("DELETE", &format!("/{bucket}"), &[], "");
    changed
}
