//! `store_search`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::*;
use crate::samples::{gzip, packings, zstd};

/// Every line of every answer but the headings and gaps, and the sum of their `matches`.
fn search(client: &mut StdioClient, arguments: Value) -> (Vec<String>, u64) {
    let pages = client.pages_of("store_search", arguments);
    assert!(pages.iter().all(|page| page.shown().len() < 10_000 && page.shown().lines().count() < 250));
    let lines = pages.iter().flat_map(|page| page.text().lines()).filter(|line| line.starts_with(char::is_numeric));
    (lines.map(String::from).collect(), pages.iter().map(|page| page.fields()["matches"].as_u64().unwrap()).sum())
}

#[test]
fn matches_and_context_agree_with_a_plain_loop() {
    let home = Home::new();
    let (mut client, mut rng) = (home.stdio(&[]), fastrand::Rng::with_seed(1));
    for (count, odds) in [(1, 1), (40, 3), (900, 2), (900, 9), (60_000, 200)] {
        let mut line = || {
            ["", "é🧳 "][rng.usize(..2)].repeat(rng.usize(..8)) + ["ok", "failed"][usize::from(rng.usize(..odds) == 0)]
        };
        let lines: Vec<String> = (0..count).map(|_| line()).collect();
        let (context, ending) = (rng.usize(..4), ["\n", "\r\n"][rng.usize(..2)]);
        let hits: BTreeSet<usize> = (0..count).filter(|index| lines[*index].ends_with("failed")).collect();
        let shown =
            (0..count).filter(|index| hits.range(index.saturating_sub(context)..=index + context).next().is_some());
        let expected: Vec<_> = shown
            .map(|index| format!("{}{}{}", index + 1, if hits.contains(&index) { ':' } else { '-' }, lines[index]))
            .collect();
        for (name, bytes) in packings(&lines.join(ending)) {
            client.write(name, bytes);
            let found = search(&mut client, json!({"ref": name, "pattern": "fail.d$", "context": context}));
            assert!(found == (expected.clone(), hits.len() as u64), "{name}, {count} lines, context {context}");
        }
    }
}

#[test]
fn a_scan_that_runs_out_of_time_resumes() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let log: String = (1..=200_000).map(|n| format!("request {n} é\n")).collect();
    for (name, bytes) in packings(&log) {
        client.write(name, bytes);
        let pages = client.pages_of("store_search", json!({"ref": name, "pattern": "^request 19999. ", "timeout": 0}));
        let sum = |field: &str| pages.iter().map(|page| page.fields()[field].as_u64().unwrap()).sum::<u64>();
        assert!(pages.len() > 5 && sum("matches") == 10, "{name}");
        assert!(name.starts_with("utf16") || sum("scanned_bytes") == log.len() as u64);
        let page = client.call("store_read", json!({"ref": name, "line": 199_990, "lines": 1}));
        assert_eq!(page.text(), "request 199990 é\n");
    }
    assert_eq!(search(&mut client, json!({"ref": "files/", "pattern": "t 7 ", "timeout": 0})).1, 5);
}

#[test]
fn a_long_line_shows_a_window_around_each_match() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    for filler in [50, 3000] {
        let line: String =
            (0..100).map(|n| format!("{}\"id\":\"N{n}N\",", "\"é\":\"some value\",".repeat(filler))).collect();
        for (name, bytes) in packings(&format!("first\n{{{line}}}\nlast")) {
            client.write(name, bytes);
            let (windows, _) = search(&mut client, json!({"ref": name, "pattern": "N\\d+N"}));
            assert_eq!(windows.len(), 100, "{name}");
            for (n, window) in windows.iter().enumerate() {
                assert!(
                    window.starts_with("2:…") && window.contains(&format!("N{n}N")) && !window.contains('\u{FFFD}')
                );
            }
            let anchored = json!({"ref": name, "pattern": "^[^{f]|[^}t]$", "timeout": 0});
            assert_eq!(search(&mut client, anchored).0, ["3:last"], "{name}");
        }
    }
}

#[test]
fn prefixes_and_globs_are_searched_in_order() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    client.write("files/logs/a.log", b"\xFF\xFEh\0i\0");
    client.write("files/logs/b[1].log", "no\nHI\n");
    client.write("files/logs/blob", random(1, 100));
    client.write("files/logs/old/c.log", gzip("hi\nhi\n"));
    let mut found = |reference: &str, count: bool| {
        client.call("store_search", json!({"ref": reference, "pattern": "hi", "ignore_case": true, "count": count}))
    };
    assert_eq!(found("files/logs/*.log", false).text(), "files/logs/a.log\n1:hi\n\nfiles/logs/b[1].log\n2:HI\n");
    assert_eq!(found("files/logs/b[1].log", false).fields()["matches"], 1);
    assert_eq!(found("files/**/c.*", true).text(), "files/logs/old/c.log:2\n");
    let fields = found("files/logs/", false).fields();
    assert_eq!([&fields["matches"], &fields["scanned_objects"], &fields["skipped_binary"]], [4, 3, 1]);
    client.refused("store_search", json!({"ref": "files/absent/", "pattern": "a"}), "NoSuchKey");
    client.refused("store_search", json!({"ref": "files/logs/blob", "pattern": "a"}), "InvalidArgument");
    assert_says(
        &client.refused("store_search", json!({"ref": "files/", "pattern": "f("}), "InvalidArgument"),
        "backslash",
    );
}

#[test]
fn a_compressed_log_cut_short_is_never_a_clean_miss() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let log: String = (1..=50_000).map(|n| format!("request {n}\n")).collect();
    for whole in [gzip(&log), zstd(&log)] {
        for kept in [5, whole.len() / 2, whole.len() - 1] {
            client.write("files/cut/log", &whole[..kept]);
            let fields = client.ok("store_search", json!({"ref": "files/cut/", "pattern": "error"}));
            assert_eq!(fields["complete"], false);
            assert_says(text(&fields["faults"][0]), "cut short");
            assert_says(text(&client.ok("store_inspect", json!({"ref": "files/cut/log"}))["note"]), "cut short");
            client.refused(
                "store_query",
                json!({"ref": "files/cut/log", "sql": "SELECT count(*) FROM t"}),
                "IncompleteBody",
            );
        }
    }
}

#[test]
fn a_large_object_shared_between_threads_loses_no_match_or_context() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    // 64 bytes a line, so that line 65,536 ends where the second thread begins.
    let line = |number: usize| format!("{:.<63}", format!("n{number}"));
    let log: String = (1..=200_000).map(|number| line(number) + "\n").collect();
    assert_eq!(fetch("PUT", &client.link("a.log", "PUT"), &[], log.as_bytes()).status, 200);
    for wanted in [65_536, 65_537, 65_538, 69_633, 69_634, 100_000, 126_977, 131_073, 131_074, 199_998] {
        let (found, _) = search(&mut client, json!({"ref": "a.log", "pattern": format!("n{wanted}\\."), "context": 2}));
        let shown = |number| format!("{number}{}{}", if number == wanted { ':' } else { '-' }, line(number));
        assert_eq!(found, (wanted - 2..=wanted + 2).map(shown).collect::<Vec<_>>());
        let page = client.call("store_read", json!({"ref": "a.log", "line": wanted, "lines": 1}));
        assert_eq!(page.text().trim_end(), line(wanted));
    }
}

#[test]
fn a_letter_that_a_legacy_charset_hides_is_not_missed_in_silence() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    client.write("a.csv", b"navn,by\nJ\xF8rn,Troms\xF8\n");
    let missed = client.ok("store_search", json!({"ref": "a.csv", "pattern": "Tromsø"}));
    assert_eq!(missed["complete"], false);
    assert_says(text(&missed["faults"][0]), "(?-u:.)");
    assert_eq!(client.ok("store_search", json!({"ref": "a.csv", "pattern": "Troms(?-u:.)"}))["matches"], 1);
}

#[test]
fn a_wide_zstd_window_is_read_even_after_a_usual_one() {
    let home = Home::new();
    let mut client = home.stdio(&[]);
    let mut wide = zstd::Encoder::new(Vec::new(), 1).unwrap();
    wide.window_log(27).unwrap();
    std::io::Write::write_all(&mut wide, b"needle two\n").unwrap();
    client.write("log", [zstd("needle one\n".to_owned() + &"hay\n".repeat(100_000)), wide.finish().unwrap()].concat());
    let (lines, _) = search(&mut client, json!({"ref": "log", "pattern": "needle"}));
    assert_eq!(lines, ["1:needle one", "100002:needle two"]);
}
