//! Links, as curl uses them.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use crate::harness::*;

#[test]
fn downloads_honour_ranges_and_conditions() {
    let home = Home::new();
    let server = home.serve(&[]);
    let mut client = server.client(MASTER_KEY);
    let etag = format!("\"{}\"", text(&client.write("four", "abcd")["etag"]));
    client.write("empty", "");
    let (four, empty) = (client.link("four", "GET"), client.link("empty", "GET"));
    let cases = [
        (&four, "bytes=1-0", 200, "", "abcd"),
        (&four, "bytes=2-99", 206, "bytes 2-3/4", "cd"),
        (&four, "bytes=-3", 206, "bytes 1-3/4", "bcd"),
        (&empty, "bytes=-1", 200, "", ""),
    ];
    for (url, range, status, content_range, body) in cases {
        let reply = fetch("GET", url, &[("range", range)], b"");
        assert_eq!(
            (reply.status, reply.header("content-range"), reply.text()),
            (status, content_range, body),
            "{range}"
        );
    }
    assert_eq!(fetch("GET", &four, &[("range", "bytes=4-")], b"").status, 416);
    assert_eq!(fetch("GET", &empty, &[("range", "bytes=0-")], b"").status, 416);
    assert_eq!(fetch("HEAD", &four, &[], b"").header("content-length"), "4");
    assert_eq!(fetch("GET", &four, &[("if-none-match", &etag)], b"").status, 304);
    assert_eq!(fetch("GET", &four, &[("range", "bytes=2-"), ("if-range", "\"other\"")], b"").text(), "abcd");
}

#[test]
fn a_link_is_for_one_object_and_one_method() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    for name in ["files/a/../b", "files/..", "files/x//y/", "files/日本 語?#%.txt"] {
        assert_eq!(fetch("PUT", &client.link(name, "PUT"), &[], name.as_bytes()).json()["ref"], name);
        assert_eq!(get(&client.link(name, "GET")).text(), name);
    }
    client.write("a", "secret");
    client.write("b", "other");
    let (download, upload) = (client.link("a", "GET"), client.link("a", "PUT"));
    assert!(download.len() < 80, "{download}");
    let misuses =
        [("PUT", &download), ("DELETE", &download), ("GET", &upload), ("GET", &download.replace("files/a", "files/b"))];
    for (method, url) in misuses {
        assert_eq!(fetch(method, url, &[], b"x").status, 403, "{method} {url}");
    }
    assert_eq!(client.read("a"), "secret");

    client.refused("store_link", json!({"ref": "absent"}), "NoSuchKey");
    assert_says(&client.refused("store_link", json!({"ref": "a", "expires": "8d"}), "InvalidArgument"), "7 days");
    let brief = client.ok("store_link", json!({"ref": "a", "expires": 1}));
    assert_says(text(&brief["note"]), "only on this machine");
    eventually(|| get(text(&brief["url"])).text().contains("expired"));
}

#[test]
fn a_capped_or_broken_upload_leaves_the_old_object() {
    let home = Home::new();
    let server = home.serve(&[]);
    let mut client = server.client(MASTER_KEY);
    client.write("a", "old");
    let link = client.ok("store_link", json!({"ref": "a", "method": "PUT", "max_bytes": 1_000_000}));
    let url = text(&link["url"]);
    assert_eq!(fetch("PUT", url, &[], &random(1, 20_000_000)).status, 413);
    assert_eq!(fetch("PUT", url, &[("transfer-encoding", "chunked")], &random(1, 1_000_001)).status, 413);
    assert_eq!(fetch("PUT", url, &[("content-type", "multipart/form-data; boundary=x")], b"--x").status, 400);

    let mut cut = TcpStream::connect(&server.address).unwrap();
    write!(cut, "PUT {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n", &url[server.url.len()..])
        .unwrap();
    cut.write_all(&random(1, 900_000)).unwrap();
    cut.shutdown(std::net::Shutdown::Write).unwrap();
    std::io::copy(&mut cut, &mut std::io::sink()).unwrap();
    assert_eq!(client.read("a"), "old");
    assert_eq!(fetch("PUT", url, &[], &random(1, 1_000_000)).json()["size"], 1_000_000);
}

#[test]
fn stored_pages_cannot_run() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let name = "files/\"\r\nx-evil: 1.html";
    client.write(name, "<script>alert(1)</script>");
    let reply = get(&client.link(name, "GET"));
    assert_eq!((reply.header("x-content-type-options"), reply.header("x-evil")), ("nosniff", ""));
    assert!(
        reply.header("content-security-policy").starts_with("sandbox")
            && !reply.header("content-security-policy").contains("script")
    );
}

#[test]
fn links_from_stdio_outlive_their_process() {
    let home = Home::new();
    let mut first = home.stdio(&[]);
    first.write("a", "still here");
    let url = first.link("a", "GET");
    let works = || try_fetch("GET", &url, &[], b"").is_ok_and(|reply| reply.text() == "still here");

    let mut second = home.stdio(&[]);
    assert_eq!(second.link("a", "GET").split("/_/").next(), url.split("/_/").next());
    drop(first);
    eventually(works);
    drop(second);
    assert!(!works());
    let _restarted = home.stdio(&[]);
    eventually(works);
}

#[test]
fn stdio_links_point_to_a_running_server_unless_it_cannot_reach_the_bucket() {
    let home = Home::with_config("buckets: {scratch: {storage: {kind: memory}}}");
    let (server, mut client) = (home.serve(&[]), home.stdio(&[]));
    for (name, by_server) in [("files/a", true), ("scratch/a", false)] {
        client.write(name, name);
        let url = client.link(name, "GET");
        assert_eq!((url.starts_with(&server.url), get(&url).text()), (by_server, name));
    }
    drop(server);
    assert_eq!(get(&client.link("files/a", "GET")).text(), "files/a");
}
