//! `ls`, `cat`, `rm` and `link`, and what all commands share.

use std::io::Read;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Ran, User};
use crate::harness::*;

#[test]
fn ls_shows_buckets_folders_and_objects() {
    for user in User::both("") {
        for name in ["files/a", "files/a/b.csv", "files/a/c/d", "files/ab"] {
            user.put(name, "id\n1\n");
        }
        assert_eq!(user.names(""), ["files/", "results/"]);
        assert_eq!(user.names("files"), ["files/a", "files/a/", "files/ab"]);
        assert_eq!(user.names("files/a"), ["files/a", "files/a/b.csv", "files/a/c/"]);
        assert_eq!(user.names("-r s3://files/a/"), ["files/a/b.csv", "files/a/c/d"]);
        assert_eq!(user.names("files/ab*"), ["files/ab"]);
        assert_eq!(user.names("-r").len(), 6);
        assert!(user.names("results").is_empty());

        let row = user.run("ls --json files/a/b.csv").json().remove(0);
        assert_eq!((&row["size"], &row["content_type"]), (&json!(5), &json!("text/csv")));
        let expected = format!("{}Z          5 B  files/a/b.csv\n", &text(&row["modified"])[..19]);
        assert_eq!(user.ok("ls -l files/a/b.csv"), expected);
        user.fails("ls files/a/b", 3, "files/a/b does not exist");
        user.fails("ls flies/", 3, "there is no bucket \"flies\". You can use: files, results.");
    }
}

#[test]
fn any_key_can_be_stored_listed_read_and_deleted() {
    for user in User::both("") {
        let mut keys = ["..", "a/../b", "a//b", "/lead", "100%?#&+ .csv", "日本/語", " pad ", "x\n\u{1b}[2Jy", "-n"];
        keys.sort();
        let names = keys.map(|key| format!("files/{key}"));
        names.iter().for_each(|name| user.put(name, name));
        assert_eq!(user.names("-r files"), names);
        let shown = user.ok("ls -r files");
        assert!(shown.lines().count() == keys.len() && shown.contains(r"x\n\u{1b}[2Jy"), "{shown}");
        assert_eq!(Ran::of(user.command("cat").args(&names)).exits(0).printed(), names.concat());
        user.ok("cp -r files/ files/copy");
        assert_eq!(user.names("-r files/copy"), keys.map(|key| format!("files/copy/{key}")));
        user.ok("rm -r files/copy");
        Ran::of(user.command("rm").args(&names)).exits(0);
        assert!(user.names("-r files").is_empty());
    }
}

#[test]
fn rm_deletes_what_is_named_and_says_how_to_undo_it() {
    for user in User::both("") {
        for name in ["files/t", "files/t/1", "files/t/2/3", "files/top", "files/u/1"] {
            user.put(name, name);
        }
        user.fails("rm files/u", 2, "files/u is a folder. Pass -r");
        user.fails("rm -rf files/top files/", 2, "--whole-bucket");
        assert_eq!(user.ok("rm -r files/t --dry-run").matches("would delete").count(), 3);
        assert_eq!(user.names("-r files").len(), 5);
        assert_eq!(user.run("rm -r --json files/t").exits(0).json().len(), 3);
        assert_eq!(user.names("-r files"), ["files/top", "files/u/1"]);

        let ran = user.run("rm --json files/absent top").exits(3);
        assert_eq!(serde_json::from_str::<Value>(&ran.said()).unwrap()["error"], "NoSuchKey");
        let version = text(&ran.json()[0]["version"]).to_owned();
        assert_eq!(user.ok(&format!("cat top --version {version}")), "files/top");
        user.ok(&format!("cp files/top files/top --version {version}"));
        assert_eq!(user.ok("cat top"), "files/top");

        user.ok("rm -f --purge files/absent top");
        user.fails(&format!("cat top --version {version}"), 3, "version");
        user.put("files/u/secret", "x");
        let version = text(&user.run("rm --json files/u/secret").exits(0).json()[0]["version"]).to_owned();
        for what in ["-r files/u", "files/u/secret", "-r files/u/secret"] {
            assert_says(&user.ok(&format!("rm --purge --dry-run {what}")), "would delete files/u/secret");
        }
        assert_eq!(user.ok(&format!("cat files/u/secret --version {version}")), "x");
        assert_says(&user.ok("rm -r --purge files/u"), "deleted files/u/secret");
        user.fails(&format!("cat files/u/secret --version {version}"), 3, "version");

        user.put("files/last", "x");
        user.ok("rm -r --whole-bucket files");
        assert!(user.names("-r files").is_empty());
    }
}

#[test]
fn purging_on_a_folder_frees_the_space_with_no_server() {
    let [user, _] = User::both("");
    user.put("big", random(1, 200_000));
    user.ok("rm --purge big");
    assert_eq!(std::fs::read_dir(user.home.path("data/blobs")).unwrap().count(), 0);
}

#[test]
fn links_download_and_upload() {
    for user in User::both("") {
        user.put("a.txt", "hello");
        let ran = user.run("link a.txt --expires '2 days'").exits(0);
        assert_says(&ran.said(), "only on this machine");
        // On a folder, the link waits for any Holdall that starts there.
        let _agent = user.home.stdio(&[]);
        eventually(|| try_fetch("GET", ran.printed().trim(), &[], b"").is_ok_and(|reply| reply.body == b"hello"));

        let upload = user.run("link --upload --max-size 1KB --json files/in.bin").exits(0).json().remove(0);
        assert_eq!(fetch("PUT", text(&upload["url"]), &[], &[0; 1025]).status, 413);
        assert_eq!(fetch("PUT", text(&upload["url"]), &[], b"sent").status, 200);
        assert_eq!(user.ok("cat in.bin"), "sent");
        user.fails("link absent", 3, "does not exist");
        user.fails("link a.txt --expires 8d", 2, "7");
        user.fails("link a.txt --expires soon", 2, "not a duration");
    }
}

#[test]
fn a_key_does_only_what_it_may() {
    let [_, user] = User::both("keys: [{id: ci, secret: ci-secret, read: [files/ci/], write: [files/ci/out/]}]");
    user.put("files/ci/in", "given");
    user.put("files/private", "hidden");
    user.file("big", random(2, 20 << 20));
    let with = |key, line| Ran::of(user.command(line).env("HOLDALL_KEY", key));
    assert_eq!(with("ci-secret", "ls -r --json files").exits(0).json().len(), 1);
    with("ci-secret", "cp files/ci/in files/ci/out/").exits(0);
    with("ci-secret", "cp -r files/ci fetched").exits(0);
    assert_eq!(user.read("fetched/out/in"), b"given");
    for line in ["cat files/private", "rm files/ci/in", "cp big files/ci/", "link files/private", "cp files/private ."]
    {
        with("ci-secret", line).exits(4);
        let said = with("hunter2", line).exits(4).said();
        assert!(said.contains("does not know this key") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn the_server_is_found_however_its_url_is_written() {
    let home = Home::with_config(format!("path_prefix: /store\nmaster_key: {MASTER_KEY}"));
    let server = home.serve(&[]);
    let ls = |url: &str| Ran::of(home.command(&["ls", "--url", url]).env("HOLDALL_KEY", MASTER_KEY));
    for end in ["/store", "/store/", "/store/mcp"] {
        assert_eq!(ls(&format!("{}{end}", server.url)).exits(0).printed(), "files/\nresults/\n");
    }
    assert_says(&ls(&server.url).exits(1).said(), "path prefix");
    assert_says(&ls(&server.address).exits(2).said(), "http://");
    assert!(!ls(&format!("http://me:hunter2@{}", server.address)).exits(2).said().contains("hunter2"));

    // The folder's key is sent to the folder's own server, and to no other.
    let other = Home::new();
    let (stranger, own) = (other.serve(&[]), format!("{}/store", server.url));
    Ran::of(&mut home.command(&["ls", "--url", &own])).exits(0);
    Ran::of(&mut home.command(&["ls", "--url", &stranger.url])).exits(4);

    assert_says(&Ran::of(home.command(&["ls"]).env("HOLDALL_URL", &own)).exits(2).said(), "--data");
    drop(server);
    assert_says(&ls(&own).exits(5).said(), "cannot reach");
}

#[test]
fn a_mistyped_folder_is_refused_and_not_made() {
    let home = Home::new();
    for line in ["key", "connect cursor --http", "ls", "cat a", "cp files/a .", "rm a", "link a", "check", "backup b"] {
        let ran = Ran::of(home.command(&[]).args(line.split(' ')));
        assert_says(&(ran.said() + &ran.printed()), "there is no data folder at");
        assert!(!ran.0.status.success() && home.path("").read_dir().unwrap().next().is_none(), "{line}");
    }
    std::fs::write(home.path("a"), "a").unwrap();
    Ran::of(&mut home.command(&["ls", "--data", "."])).exits(3);
    Ran::of(&mut home.command(&["cp", "a", "files/"])).exits(0);
    assert!(home.path("data/holdall.db").exists());
}

#[test]
fn a_bucket_in_memory_is_reached_only_through_its_server() {
    let [local, remote] = User::both("buckets: {scratch: {storage: {kind: memory}}}");
    local.file("a", "lost");
    local.fails("cp a scratch/", 2, "--url");
    remote.put("scratch/a", "kept");
    assert_eq!(remote.ok("cat scratch/a"), "kept");
}

#[test]
fn a_reader_that_leaves_ends_the_command_quietly() {
    for user in User::both("") {
        user.put("big", random(3, 4 << 20));
        let mut child = user.command("cat big").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        assert_eq!(Ran(child.wait_with_output().unwrap()).exits(141).said(), "");
    }
}

#[cfg(unix)]
#[test]
fn bash_completes_commands_and_flags() {
    let script = Ran::of(&mut Home::new().command(&["completions", "bash"])).exits(0).printed();
    let home = Home::new();
    std::fs::write(home.path("script"), script).unwrap();
    let ask = "source ./script; COMP_WORDS=(holdall cp --no); COMP_CWORD=2; _holdall holdall --no cp; echo $COMPREPLY";
    let ran = Ran::of(std::process::Command::new("bash").current_dir(home.path("")).args(["-c", ask]));
    assert_eq!(ran.exits(0).printed(), "--no-clobber\n");
}
