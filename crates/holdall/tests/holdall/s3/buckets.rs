//! Buckets, their listings and their settings.

use super::*;
use crate::harness::*;

#[test]
fn a_bucket_is_made_versioned_emptied_and_deleted() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    for name in ["ab", "Upper", "a_b", "-ab", "a..b", "10.0.0.1", "presign"] {
        assert_eq!(s3.send("PUT", &format!("/{name}"), &[], "").outcome(), "400 InvalidBucketName", "{name}");
    }
    s3.put(
        "/made",
        "<CreateBucketConfiguration><LocationConstraint>eu-west-1</LocationConstraint></CreateBucketConfiguration>",
    );
    s3.put("/made/a", "null");
    s3.put("/made?versioning", "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>");
    s3.put("/made/a", "versioned");
    assert_eq!(s3.ok("DELETE", "/made/a", &[], "").header("x-amz-delete-marker"), "true");
    assert_eq!(home.stdio(&[]).ok("store_list", serde_json::json!({}))["buckets"][1]["versioning"], true);
    assert_eq!(s3.get("/made/a?versionId=null").text(), "null");

    let mut markers = String::new();
    for left in (0..3).rev() {
        assert_eq!(s3.send("DELETE", "/made", &[], "").outcome(), "409 BucketNotEmpty");
        let page = s3.get(&format!("/made?versions&max-keys=1{markers}"));
        assert_eq!(page.one("IsTruncated"), (left > 0).to_string());
        markers = format!("&key-marker=a&version-id-marker={}", page.one("VersionId"));
        s3.ok("DELETE", &format!("/made/a?versionId={}", page.one("VersionId")), &[], "");
    }
    s3.ok("DELETE", "/made", &[], "");
    assert_eq!(s3.send("HEAD", "/made", &[], "").status, 404);
}

#[test]
fn both_listings_page_through_keys_and_folders() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    for key in ["p/a", "p/b/1", "p/b/2", "p/c", "p/d/1", "q"] {
        s3.put(&format!("/files/{key}"), "");
    }
    for (version, parameter, element) in
        [("", "marker", "NextMarker"), ("&list-type=2", "continuation-token", "NextContinuationToken")]
    {
        let (mut listed, mut next) = (Vec::new(), Some(String::new()));
        while let Some(after) = next {
            let page = s3.get(&format!(
                "/files?prefix=p%2F&delimiter=%2F&max-keys=1{version}&{parameter}={}",
                escape(&after, "")
            ));
            listed.extend(page.all("Key").into_iter().chain(page.all("Prefix").split_off(1)).map(String::from));
            next = page.all(element).pop().map(String::from);
        }
        assert_eq!(listed, ["p/a", "p/b/", "p/c", "p/d/"]);
    }
    assert_eq!(s3.get("/files?list-type=2&start-after=p%2Fd").all("Key"), ["p/d/1", "q"]);
    assert_eq!(s3.get("/files?max-keys=many").outcome(), "400 InvalidArgument");
}

#[test]
fn lifecycle_rules_are_kept_and_applied() {
    let home = Home::with_config("cleanup_interval: 100ms");
    let server = home.serve(&[]);
    let s3 = server.s3();
    let set = |rules: &str| {
        s3.send("PUT", "/files?lifecycle", &[], format!("<LifecycleConfiguration>{rules}</LifecycleConfiguration>"))
    };
    let rule = |id: &str, filter: &str, action: &str| {
        format!("<Rule><ID>{id}</ID><Status>Enabled</Status>{filter}{action}</Rule>")
    };
    let past = "<Expiration><Date>2020-01-01T00:00:00.000Z</Date></Expiration>";
    for key in ["old/a", "old/large", "soon/a"] {
        s3.put(&format!("/files/{key}"), key);
    }
    let refused = [
        (rule("a", "", past), 400),
        (rule("a", "<Filter>old/</Filter>", past), 400),
        (rule("a", "<Filter/><Filter><Prefix>old/</Prefix></Filter>", past), 400),
        (rule("a", "<Filter><Prefx>old/</Prefx></Filter>", past), 400),
        (rule("a", "<Filter/>", "<Expiration><Days>0</Days></Expiration>"), 400),
        (rule("a", "<Filter/>", "<Transition><Days>1</Days></Transition>"), 501),
    ];
    for (rules, status) in refused {
        assert_eq!(set(&rules).status, status, "{rules}");
    }
    assert_eq!(s3.get("/files?lifecycle").outcome(), "404 NoSuchLifecycleConfiguration");

    let rules = rule(
        "old",
        "<Filter><And><Prefix>old/</Prefix><ObjectSizeLessThan>6</ObjectSizeLessThan></And></Filter>",
        past,
    ) + &rule("soon", "<Prefix>soon/</Prefix>", "<Expiration><Days>3</Days></Expiration>");
    assert_eq!(set(&rules).status, 200);
    assert_says(s3.get("/files?lifecycle").text(), &rules);
    assert_says(s3.get("/files/soon/a").header("x-amz-expiration"), "00:00:00 GMT\", rule-id=\"soon\"");
    eventually(|| s3.get("/files").all("Key") == ["old/large", "soon/a"]);
}

#[test]
fn cors_rules_decide_what_a_browser_is_told() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    let rule = "<CORSRule><AllowedHeader>x-amz-*</AllowedHeader><AllowedMethod>PUT</AllowedMethod>\
        <AllowedOrigin>https://*.example.com</AllowedOrigin><ExposeHeader>ETag</ExposeHeader></CORSRule>";
    s3.put("/files?cors", format!("<CORSConfiguration>{rule}</CORSConfiguration>"));
    assert_says(s3.get("/files?cors").text(), rule);
    let (url, app) = (s3.presign("PUT", "/files/a", 60), "https://app.example.com");
    let preflight = |origin, method, headers| {
        let asked = [
            ("origin", origin),
            ("access-control-request-method", method),
            ("access-control-request-headers", headers),
        ];
        fetch("OPTIONS", &url, &asked, b"")
    };
    assert_eq!(preflight(app, "PUT", "X-Amz-Meta-A, x-amz-date").header("access-control-allow-origin"), app);
    let refused = [
        preflight("https://example.com.evil.example", "PUT", ""),
        preflight(app, "DELETE", ""),
        preflight(app, "PUT", "other"),
    ];
    assert_eq!(refused.map(|reply| reply.status), [403; 3]);
    assert_eq!(fetch("PUT", &url, &[("origin", app)], b"x").header("access-control-expose-headers"), "ETag");
    s3.ok("DELETE", "/files?cors", &[], "");
    assert_eq!(preflight(app, "PUT", "").status, 403);
}

#[test]
fn a_bucket_has_tags() {
    let home = Home::new();
    let server = home.serve(&[]);
    let s3 = server.s3();
    s3.put("/files?tagging", "<Tagging><TagSet><Tag><Key>team</Key><Value>a&amp;b</Value></Tag></TagSet></Tagging>");
    assert_eq!(s3.get("/files?tagging").all("Value"), ["a&amp;b"]);
    s3.ok("DELETE", "/files?tagging", &[], "");
    assert_eq!(s3.get("/files?tagging").outcome(), "404 NoSuchTagSet");
}
