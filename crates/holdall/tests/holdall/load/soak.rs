//! Steady use of every front leaves no more memory, descriptors or write-ahead log behind at its end than near its start.
//!
//! `HOLDALL_TEST_SECONDS` makes it go on for that long, at one round a second. `HOLDALL_TEST_ROUNDS` gives it that
//! many with no pause, and has the allocator keep no freed memory, which shows a small leak sooner.

use std::time::Instant;

use serde_json::json;

use super::*;

/// What is stored soon expires, so that any growth is a leak.
const CONFIG: &str = "{cleanup_interval: 1s, buckets: {soak: {ttl: 30s, versioning: true, version_ttl: 5s}}}";

/// Where the store forces the log to restart, and one commit more.
const MOST_LOG_KIB: usize = 52 << 10;

const QUICK_ROUNDS: u64 = 12;

#[test]
fn nothing_grows() {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let (seconds, rounds) = (setting("HOLDALL_TEST_SECONDS"), setting("HOLDALL_TEST_ROUNDS"));
    let mut home = Home::with_config(CONFIG);
    if rounds.is_some() {
        home = home.with_variable("MIMALLOC_PURGE_DELAY", "0");
    }
    let server = home.serve(&[]);
    let (began, mut samples) = (Instant::now(), Vec::new());
    for round in 0.. {
        if seconds.map_or(round == rounds.unwrap_or(QUICK_ROUNDS), |seconds| began.elapsed().as_secs() >= seconds) {
            break;
        }
        use_s3(&server, round);
        use_mcp(&server, round);
        misbehave(&server, round);
        if seconds.is_some() {
            std::thread::sleep(Duration::from_secs(round + 1).saturating_sub(began.elapsed()));
        }
        let log = home.path("data/holdall.db-wal").metadata().unwrap().len() as usize;
        samples.push([server.status("RssAnon"), server.descriptors(), log >> 10]);
    }

    // The first quarter warms the caches up. A short run has not finished doing so. Descriptors vary with the
    // pool of database readers.
    let slack = if seconds.or(rounds).is_some() { [4 << 10, 8, 1 << 10] } else { [64 << 10, 8, MOST_LOG_KIB] };
    let medians = |column: usize| {
        [0, 1, 2, 3].map(|quarter| {
            let part = &samples[samples.len() * quarter / 4..samples.len() * (quarter + 1) / 4];
            let mut values: Vec<_> = part.iter().map(|sample| sample[column]).collect();
            values.sort_unstable();
            values[values.len() / 2]
        })
    };
    let [memory, descriptors, log] = [0, 1, 2].map(medians);
    let metrics = server.begin("GET /_/metrics", 0).reply();
    let counts = metrics.text().lines().filter(|line| line.starts_with("holdall_requests_total"));
    let requests: u64 = counts.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    println!("soak: {} rounds and {requests} requests. The median of each quarter:", samples.len());
    println!("soak: memory {memory:?} KiB, descriptors {descriptors:?}, log {log:?} KiB");
    for (quarters, slack) in [memory, descriptors, log].into_iter().zip(slack) {
        assert!(quarters[3] <= quarters[1] + slack, "{quarters:?}");
    }
    assert!(samples.iter().all(|[.., log]| *log <= MOST_LOG_KIB));
}

fn use_s3(server: &Server, round: u64) {
    let s3 = server.s3();
    for (index, size) in [0, 100, 1000, 4000, 20_000, 60_000, 100_000, 700_000].into_iter().enumerate() {
        let (path, bytes) = (format!("/soak/{}/{index}", round % 7), random(round, size));
        s3.put(&path, &bytes);
        assert!(s3.get(&path).body == bytes);
    }
    s3.ok("DELETE", &format!("/soak/{}/1", round % 7), &[], "");
    s3.ok("GET", "/soak?list-type=2", &[], "");
    let upload = format!("/soak/parts?uploadId={}", s3.ok("POST", "/soak/parts?uploads", &[], "").one("UploadId"));
    let part = s3.put(&format!("{upload}&partNumber=1"), random(round, 80_000));
    let listed = format!("<Part><PartNumber>1</PartNumber><ETag>{}</ETag></Part>", part.header("etag"));
    match round % 2 {
        0 => s3.ok("POST", &upload, &[], format!("<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>")),
        _ => s3.ok("DELETE", &upload, &[], ""),
    };
}

fn use_mcp(server: &Server, round: u64) {
    let (mut client, name) = (server.client(MASTER_KEY), format!("soak/log-{round}.jsonl"));
    let opened = client.post(&[], &message("initialize", initialize("2025-11-25")));
    let cursor = client.ok("store_wait", json!({"prefix": "soak/", "timeout": 0}))["cursor"].clone();
    for line in 0..3 {
        client.ok("store_write", json!({"ref": name, "text": format!("{{\"n\":{line}}}\n"), "mode": "append"}));
    }
    assert_eq!(client.read(&name).lines().count(), 3);
    client.ok("store_wait", json!({"prefix": "soak/", "cursor": cursor}));
    client.ok("store_search", json!({"ref": name, "pattern": format!("n|{round}")}));
    client.ok("store_query", json!({"ref": name, "jq": ".n"}));
    client.ok("store_copy", json!({"from": name, "to": "soak/copy", "mode": "overwrite"}));
    client.ok("store_write", json!({"ref": "soak/long", "text": "line\n".repeat(20_000), "mode": "overwrite"}));
    assert!(client.request("resources/read", json!({"uri": "holdall://soak/long"}))["result"].is_object());
    assert_eq!(fetch("PUT", &client.link("soak/dropped", "PUT"), &[], b"dropped").status, 200);
    assert_eq!(get(&client.link("soak/dropped", "GET")).text(), "dropped");
    let authorization = format!("Bearer {MASTER_KEY}");
    let session = [("authorization", &*authorization), ("mcp-session-id", opened.header("mcp-session-id"))];
    assert_eq!(fetch("DELETE", &client.url, &session, b"").status, 200);
    assert_eq!(server.begin("GET /_/api/overview", 0).reply().status, 200);
}

/// Clients that leave half way, and that are refused.
fn misbehave(server: &Server, round: u64) {
    server.begin("PUT /soak/abandoned", MIB).send(random(round, 400_000));
    server.begin(&format!("GET /soak/{}/7", round % 7), 0).head();
    server.begin("POST /mcp", MIB).send(" ".repeat(100_000));
    let wait =
        message("tools/call", json!({"name": "store_wait", "arguments": {"prefix": format!("soak/no-{round}")}}));
    let mut waiting = server.begin("POST /mcp", wait.len());
    waiting.send(wait);
    server.connect().send("GET /hea");
    assert_eq!(server.client(&format!("wrong-{round}")).post(&[], "{}").status, 401);
    assert_eq!(server.s3().get(&format!("/soak/absent-{round}")).status, 404);
}
