//! `holdall backup`, and `holdall check` on stored data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::command_line::Ran;
use crate::harness::*;

fn run(home: &Home, line: &str) -> Ran {
    Ran::of(home.command(&[]).args(line.split(' ')))
}

pub fn blob_files(data: &Path) -> Vec<PathBuf> {
    let inside = |directory: PathBuf| directory.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    inside(data.join("blobs")).flat_map(inside).collect()
}

pub fn damage_a_blob(data: &Path, offset: usize) {
    let file = blob_files(data).remove(0);
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[offset] ^= 1;
    std::fs::write(file, bytes).unwrap();
}

/// What a writer puts in its `step`. Every third is large enough for a file.
fn content(writer: u64, step: u64) -> Vec<u8> {
    [&step.to_le_bytes()[..], &random(writer << 32 | step, if step.is_multiple_of(3) { 70_000 } else { 500 })].concat()
}

/// Each step adds an object, appends to a log, and replaces an object, whose old file the sweep soon removes.
fn write_step(client: &mut impl Mcp, writer: u64, step: u64) {
    client.write(&format!("files/{writer}/{step}"), content(writer, step));
    let line = format!("{step}\n");
    client.ok("store_write", json!({"ref": format!("plain/{writer}.log"), "text": line, "mode": "append"}));
    client.write(&format!("plain/{writer}.latest"), content(writer + 100, step * 3));
}

#[test]
fn a_backup_under_write_load_holds_every_write_acknowledged_before_it() {
    let home = Home::with_config("cleanup_interval: 0.1\nbuckets: {plain: {}}");
    let server = home.serve(&[]);
    let (stop, acknowledged) = (AtomicBool::new(false), Mutex::new(BTreeMap::new()));
    let load = |writer, client: &mut dyn FnMut(u64)| {
        for step in (0..2000).take_while(|_| !stop.load(Ordering::Relaxed)) {
            client(step);
            acknowledged.lock().unwrap().insert(writer, step);
        }
    };
    let backups: Vec<BTreeMap<u64, u64>> = std::thread::scope(|scope| {
        for writer in 0..4 {
            let (mut stdio, mut http, load) = (home.stdio(&[]), server.client(MASTER_KEY), &load);
            scope.spawn(move || match writer % 2 {
                0 => load(writer, &mut |step| write_step(&mut stdio, writer, step)),
                _ => load(writer, &mut |step| write_step(&mut http, writer, step)),
            });
        }
        let backups = (1..=5).map(|round| {
            eventually(|| acknowledged.lock().unwrap().values().filter(|step| **step >= 5 * round).count() == 4);
            let before = acknowledged.lock().unwrap().clone();
            run(&home, &format!("backup copy{round}")).exits(0);
            before
        });
        let backups = backups.collect();
        stop.store(true, Ordering::Relaxed);
        backups
    });

    for (round, before) in (1..).zip(backups) {
        let cat = |names: &str| run(&home, &format!("cat {names} --data copy{round}")).exits(0).0.stdout;
        run(&home, &format!("check --data copy{round}")).exits(0);
        for (writer, last) in before {
            let names: Vec<_> = (0..=last).map(|step| format!("files/{writer}/{step}")).collect();
            assert!(cat(&names.join(" ")) == (0..=last).flat_map(|step| content(writer, step)).collect::<Vec<_>>());
            let log = String::from_utf8(cat(&format!("plain/{writer}.log"))).unwrap();
            let logged = log.lines().count() as u64;
            assert!(logged > last && log.lines().map(|line| line.parse::<u64>().unwrap()).eq(0..logged));
            // One moment: the two objects are at most a step apart.
            let latest = cat(&format!("plain/{writer}.latest"));
            assert!([logged - 1, logged - 2].iter().any(|step| latest == content(writer + 100, step * 3)));
        }
    }
}

#[test]
fn a_restored_backup_has_the_versions_results_keys_and_content_stores() {
    let config = |root| format!("storage: {{providers: [{{id: media, kind: file_system, config: {{root: {root}}}}}]}}");
    let home = Home::with_config(config("pictures") + "\nbuckets: {scratch: {storage: {kind: memory}}}");
    let mut client = home.stdio(&[]);
    let version = client.write("a", "first")["version"].take();
    client.write("a", "second");
    let [result, picture] = ["results/", "media/"].map(|to| client.write(to, to)["ref"].take());
    let link = client.link("a", "GET");
    assert_says(&run(&home, "backup copy").exits(0).said(), "in memory: scratch");
    assert_says(&run(&home, "backup copy").exits(2).said(), "not empty");
    let key = run(&home, "key").exits(0).printed();
    drop(client);

    for folder in ["data", "pictures"] {
        std::fs::remove_dir_all(home.path(folder)).unwrap();
    }
    std::fs::rename(home.path("copy"), home.path("data")).unwrap();
    std::fs::write(home.path("config.yaml"), config("data/content-stores/media")).unwrap();
    assert_eq!(run(&home, "key").exits(0).printed(), key);
    let mut client = home.stdio(&[]);
    assert_eq!(client.call("store_read", json!({"ref": "a", "version": version})).text(), "first");
    assert_eq!([client.read(text(&result)), client.read(text(&picture))], ["results/", "media/"]);
    eventually(|| try_fetch("GET", &link, &[], b"").is_ok_and(|reply| reply.body == b"second"));
    #[cfg(unix)]
    for name in ["data", "data/holdall.db", "data/master.key"] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&home.path(name).metadata().unwrap()) & 0o077, 0, "{name}");
    }
}

#[test]
fn a_content_store_whose_folder_has_gone_is_reported_and_not_made_anew() {
    let home = Home::with_config("storage: {providers: [{id: media, kind: file_system, config: {root: pictures}}]}");
    home.stdio(&[]).write("media/", "picture");
    std::fs::remove_dir_all(home.path("pictures")).unwrap();
    run(&home, "check --only config").exits(0);
    for command in [&["check"][..], &["backup", "copy"]] {
        let output = home.command(command).output().unwrap();
        assert!(!output.status.success());
        assert_says(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), "pictures");
    }
    assert!(!home.path("pictures").exists());
}

#[test]
fn check_finds_each_kind_of_damage_and_names_what_it_hurts() {
    type Damage = fn(&Path);
    fn sql(data: &Path, sql: &str) {
        rusqlite::Connection::open(data.join("holdall.db")).unwrap().execute_batch(sql).unwrap();
    }
    fn cut(file: &Path) {
        std::fs::File::options().write(true).open(file).unwrap().set_len(10_000).unwrap();
    }
    let large: &[&str] = &["files/grown", "files/grown", "files/large"];
    let cases: [(Damage, &str, &[&str]); 7] = [
        (|data| damage_a_blob(data, 70_000), "checksum", large),
        (|data| cut(&blob_files(data)[0]), "cut short", large),
        (|data| std::fs::remove_file(&blob_files(data)[0]).unwrap(), "blobs/", large),
        (|data| sql(data, "UPDATE bodies SET bytes = x'00' WHERE bytes = x'736d616c6c'"), "hash", &["files/small"]),
        (|data| sql(data, "UPDATE blobs SET refs = 1"), "count of users", &[]),
        (|data| sql(data, "DELETE FROM extents WHERE stop = 100000"), "do not follow on", &[]),
        (|data| cut(&data.join("holdall.db")), "database is damaged", &[]),
    ];
    let home = Home::new();
    let mut client = home.stdio(&[]);
    client.write("small", "small");
    client.write("large", random(1, 100_000));
    client.ok("store_copy", json!({"from": "large", "to": "grown"}));
    client.ok("store_write", json!({"ref": "grown", "text": "more", "mode": "append"}));
    let sound = run(&home, "check --only data --json").exits(0).json().remove(0);
    assert_eq!((&sound["objects"], &sound["bytes"]), (&json!(3), &json!(100_009)));

    for (number, (damage, fault, hurt)) in cases.into_iter().enumerate() {
        run(&home, &format!("backup {number}")).exits(0);
        damage(&home.path(&number.to_string()));
        let found = run(&home, &format!("check --only data --json --data {number}")).exits(6).json().remove(0);
        assert_says(&found["faults"].to_string(), fault);
        assert_eq!(found["damaged"].as_array().unwrap().iter().map(|it| text(&it["ref"])).collect::<Vec<_>>(), hurt);
    }

    // A backup of damage says so, and still holds the rest. The same bytes again repair it.
    assert_says(&run(&home, "backup of2 --data 2").exits(6).printed(), "damaged: files/large");
    assert_eq!(run(&home, "cat small --data of2").exits(0).printed(), "small");
    std::fs::write(home.path("again"), random(1, 100_000)).unwrap();
    run(&home, "cp again files/ --data 0").exits(0);
    run(&home, "check --data 0").exits(0);
}

#[test]
fn a_backup_lies_outside_the_folder_and_out_of_an_agents_reach() {
    let home = Home::new();
    home.stdio(&[]).write("a", "x");
    assert_says(&run(&home, "backup data/cache").said(), "in Holdall's data folder");
    for target in ["new/../data/copy", "s3://files/copy", "-"] {
        run(&home, &format!("backup {target}")).exits(2);
    }
    run(&home, "backup work/copy").exits(0);
    let key = json!({"from": format!("file://{}", home.path("work/copy/link.key").display()), "to": "stolen"});
    assert_says(&home.stdio(&["--allow-dir", "work"]).refused("store_copy", key, "AccessDenied"), "Holdall's own");
}

#[test]
fn only_a_server_upgrades_a_folder() {
    let (home, old) = (Home::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../store/tests/folders/format-1"));
    Ran::of(std::process::Command::new("cp").arg("-R").arg(old).arg(home.path("data"))).exits(0);
    for line in ["ls", "key", "ls"] {
        assert_says(&run(&home, line).exits(1).said(), "from an older Holdall");
    }
    drop(home.stdio(&[]));
    run(&home, "ls").exits(0);
}
