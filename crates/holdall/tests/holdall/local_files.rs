//! `store_copy` with `file://` paths.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::harness::*;

fn url(home: &Home, name: &str) -> String {
    format!("file://{}", home.path(name).display())
}

#[test]
fn files_go_in_and_out_unchanged() {
    let (home, bytes) = (Home::new(), random(1, 3_000_000));
    fs::create_dir(home.path("work")).unwrap();
    fs::write(home.path("work/my data.bin"), &bytes).unwrap();
    symlink("my data.bin", home.path("work/alias")).unwrap();
    let mut client = home.stdio(&["--allow-dir", "~/work"]);
    assert_eq!(
        client.ok("store_copy", json!({"from": url(&home, "work/my%20data.bin"), "to": "files"}))["ref"],
        "files/my data.bin"
    );
    assert_eq!(client.ok("store_copy", json!({"from": url(&home, "work/alias"), "to": "b"}))["size"], bytes.len());

    let out = json!({"from": "b", "to": url(&home, "work/new/deep/")});
    assert_eq!(client.ok("store_copy", out.clone())["ref"], url(&home, "work/new/deep/b"));
    client.write("b", "newer");
    client.refused("store_copy", out, "PreconditionFailed");
    assert!(fs::read(home.path("work/new/deep/b")).unwrap() == bytes);
    client.ok("store_copy", json!({"from": "b", "to": url(&home, "work/new/deep"), "mode": "overwrite"}));
    assert_eq!(fs::read(home.path("work/new/deep/b")).unwrap(), b"newer");
    assert_eq!(fs::read_dir(home.path("work/new/deep")).unwrap().count(), 1);
    client.refused("store_copy", json!({"from": url(&home, "work/absent"), "to": "c"}), "NoSuchKey");
    client.refused("store_copy", json!({"from": url(&home, "work/new"), "to": "c"}), "InvalidArgument");
}

#[test]
fn nothing_outside_the_allowed_directory_is_touched() {
    let home = Home::new();
    for directory in ["work", "work-other"] {
        fs::create_dir(home.path(directory)).unwrap();
    }
    fs::write(home.path("work-other/secret"), "secret").unwrap();
    symlink("../work-other/secret", home.path("work/file-link")).unwrap();
    symlink("../work-other", home.path("work/dir-link")).unwrap();
    symlink("../work-other/new", home.path("work/dangling")).unwrap();
    let mut client = home.stdio(&["--allow-dir", "work"]);
    client.write("a", "x");
    let escapes = [
        "work-other/secret",
        "work/../work-other/secret",
        "work/%2e%2e/work-other/secret",
        "work/absent/../../work-other/new",
        "work/file-link",
        "work/dir-link/secret",
        "work/dir-link/new",
        "work/dangling",
    ];
    for path in escapes {
        client.refused("store_copy", json!({"from": url(&home, path), "to": "stolen"}), "AccessDenied");
        client.refused("store_copy", json!({"from": "a", "to": url(&home, path), "mode": "overwrite"}), "AccessDenied");
    }
    client.write("files/x/..", "x");
    client.refused(
        "store_copy",
        json!({"from": "files/x/..", "to": url(&home, "work/"), "mode": "overwrite"}),
        "AccessDenied",
    );
    assert_eq!(fs::read_dir(home.path("work-other")).unwrap().count(), 1);
    assert_eq!(fs::read(home.path("work-other/secret")).unwrap(), b"secret");

    let key = json!({"from": url(&home, "data/master.key"), "to": "stolen"});
    assert_says(&home.stdio(&["--allow-dir", "."]).refused("store_copy", key.clone(), "AccessDenied"), "Holdall's own");
    assert_says(&home.stdio(&[]).refused("store_copy", key, "AccessDenied"), "--allow-dir");
}
