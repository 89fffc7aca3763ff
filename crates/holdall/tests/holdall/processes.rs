//! Several processes on one folder, and processes that are killed.

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use serde_json::json;

use crate::harness::*;

#[test]
fn four_processes_append_at_once_and_no_line_is_lost() {
    let home = Home::new();
    // They also create the folder at once.
    let run = |process: usize| {
        let mut client = home.stdio(&[]);
        let won = client.call("store_write", json!({"ref": "once", "text": "x"})).0["isError"] == false;
        for line in 0..150 {
            client.ok("store_write", json!({"ref": "log", "text": format!("{process} {line}\n"), "mode": "append"}));
        }
        won
    };
    let winners = thread::scope(|scope| {
        [0, 1, 2, 3].map(|process| scope.spawn(move || run(process))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(winners.iter().filter(|won| **won).count(), 1);
    let log = home.stdio(&[]).read("log");
    assert_eq!(log.lines().count(), 600);
    for process in 0..4 {
        let own = log.lines().filter_map(|line| line.strip_prefix(&format!("{process} ")));
        assert!(own.eq((0..150).map(|line| line.to_string())));
    }
}

#[test]
fn a_kill_keeps_what_was_acknowledged_and_nothing_else() {
    let home = Home::with_config("cleanup_interval: 100ms");
    let server = home.serve(&[]);
    let (mut client, bytes) = (server.client(MASTER_KEY), random(1, 500_000));
    client.write("a", &bytes);
    let files = || {
        let entries = |path| std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        entries(home.path("data/blobs")).flat_map(entries).count()
    };
    let mut upload = TcpStream::connect(&server.address).unwrap();
    let path = client.link("a", "PUT").split_off(server.url.len());
    write!(upload, "PUT {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n").unwrap();
    upload.write_all(&random(2, 2_000_000)).unwrap();
    eventually(|| files() == 2);
    drop(server);

    let mut client = home.stdio(&[]);
    eventually(|| files() == 1);
    assert!(get(&client.link("a", "GET")).body == bytes);
}

#[cfg(unix)]
#[test]
fn a_stop_lets_an_upload_finish() {
    use rustix::process::{Pid, Signal, kill_process};
    use std::io::{BufRead, BufReader};

    let home = Home::new();
    let mut server = home.serve(&[]);
    let path = server.client(MASTER_KEY).link("a", "PUT").split_off(server.url.len());
    let mut upload = TcpStream::connect(&server.address).unwrap();
    write!(upload, "PUT {path} HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n")
        .unwrap();
    let mut lines =
        BufReader::new(upload.try_clone().unwrap()).lines().map(Result::unwrap).filter(|line| line.starts_with("HTTP"));
    assert_says(&lines.next().unwrap(), "100");
    kill_process(Pid::from_child(&server.process.0), Signal::TERM).unwrap();
    eventually(|| TcpStream::connect(&server.address).is_err());
    upload.write_all(b"late").unwrap();
    assert_says(&lines.next().unwrap(), "200");
    assert!(server.process.0.wait().unwrap().success());
    assert_eq!(home.stdio(&[]).read("a"), "late");
}
