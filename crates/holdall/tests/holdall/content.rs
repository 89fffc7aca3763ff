//! Content stores through the fronts, and importing MCPG's folders.

use std::fs;

use serde_json::json;

use crate::harness::*;

#[test]
fn results_are_named_by_the_store_and_seen_only_by_their_owner_and_tenant() {
    let home = Home::with_config(
        "keys:
  - {id: a, secret: a, tenant: team, write: [results/]}
  - {id: b, secret: b, tenant: team}
  - {id: c, secret: c, read: ['*'], write: ['*']}",
    );
    let server = home.serve(&[]);
    let [mut a, mut b, mut c, mut master] = ["a", "b", "c", MASTER_KEY].map(|key| server.client(key));
    let stored = a.ok("store_write", json!({"ref": "results/latest", "text": "{\"rows\": 3}"}));
    let (name, path) = (text(&stored["ref"]), format!("/{}", text(&stored["ref"])));
    assert!(
        name.len() == "results/".len() + 32
            && stored["content_type"] == "application/json"
            && stored["expires_at"].is_string()
    );
    assert_eq!(
        [a.read("results/latest"), b.read(name), master.read(name), home.stdio(&[]).read(name)],
        ["{\"rows\": 3}"; 4]
    );
    assert_eq!(get(&b.link(name, "GET")).text(), "{\"rows\": 3}");

    for tool in ["store_read", "store_inspect", "store_link"] {
        c.refused(tool, json!({"ref": name}), "NoSuchKey");
    }
    c.refused("store_copy", json!({"from": name, "to": "files/stolen"}), "NoSuchKey");
    c.refused("store_list", json!({"prefix": "content:results/"}), "NoSuchBucket");
    assert_eq!(c.ok("store_list", json!({"prefix": "results"}))["objects"], json!([]));
    assert_eq!(b.ok("store_list", json!({"prefix": "results"}))["objects"][0]["ref"], name);
    b.refused("store_read", json!({"ref": "results/latest"}), "NoSuchKey");
    b.refused("store_write", json!({"ref": "results/", "text": ""}), "AccessDenied");
    a.refused("store_write", json!({"ref": "results/latest", "text": "", "mode": "append"}), "InvalidArgument");
    a.refused("store_write", json!({"ref": name, "text": "", "mode": "overwrite"}), "InvalidArgument");

    let s3 = server.s3_as("a", "a");
    assert_eq!((s3.get(&path).text(), s3.get("/results").all("Size")), ("{\"rows\": 3}", vec!["11"]));
    assert_eq!(
        [s3.send("PUT", &path, &[], "x").status, s3.send("POST", "/results/x?uploads", &[], "").status],
        [403; 2]
    );
    assert_eq!(server.s3_as("c", "c").send("DELETE", &path, &[], "").status, 204);
    assert_eq!([s3.get(&path).status, s3.send("DELETE", &path, &[], "").status, s3.get(&path).status], [200, 204, 404]);
}

#[test]
fn an_empty_storage_block_gives_a_default_in_memory_and_eviction_spares_buckets() {
    let listed = Home::with_config("storage: {}").stdio(&[]).ok("store_list", json!({}));
    assert_eq!(
        (&listed["prefixes"], &listed["buckets"][0]["max_file_size"]),
        (&json!(["default/", "files/", "results/"]), &json!(256 << 20))
    );

    let home = Home::with_config(
        "storage: {providers: [{id: media, kind: file_system, config: {root: data, max_bytes: 1KB}}]}",
    );
    let mut client = home.stdio(&[]);
    client.write("files/kept", random(0, 5000));
    let stored = [1, 2].map(|seed| client.write("media/", random(seed, 1000))["ref"].take());
    client.refused("store_inspect", json!({"ref": stored[0]}), "NoSuchKey");
    for name in [&stored[1], &json!("files/kept")] {
        client.ok("store_inspect", json!({"ref": name}));
    }
}

#[test]
fn a_folder_that_mcpg_wrote_is_refused_as_a_root_and_imported() {
    let config =
        |root: &str| format!("storage: {{providers: [{{id: default, kind: file_system, config: {{root: {root}}}}}]}}");
    let home = Home::with_config(config("old"));
    let write = |path: String, contents: &str| {
        fs::create_dir_all(home.path(&path).parent().unwrap()).unwrap();
        fs::write(home.path(&path), contents).unwrap();
    };
    let [kept, _, damaged] = [("kept", "2100"), ("expired", "2020"), ("damaged", "2100")].map(|(content, year)| {
        let hash = blake3::hash(content.as_bytes()).to_string();
        let (place, expires) = (format!("{}/{}/{hash}", &hash[..2], &hash[2..4]), format!("{year}-01-01T00:00:00Z"));
        let record = json!({"mime_type": "text/x-old", "stored_at": "2019-08-16T22:08:55.123Z", "expires_at": expires, "size_bytes": content.len()});
        write(format!("old/meta/{place}.json"), &record.to_string());
        write(format!("old/blobs/{place}"), &content.replace("damaged", "DAMAGED"));
        hash
    });
    write("old/aliases/YWxpYXM6c2Vzcy0xOmluY2lkZW50.json".into(), &json!({"target_hash": kept}).to_string());
    let run = |arguments: &[&str]| {
        let output = home.command(arguments).output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert_says(&run(&["stdio"]).1, &format!("holdall import mcpg {}", home.path("old").display()));

    write("config.yaml".into(), &config("new"));
    let (succeeded, said) = run(&["import", "mcpg", "old"]);
    assert!(
        !succeeded && said.contains(&damaged) && said.contains("2 imported into default, 0 already there, 1 expired"),
        "{said}"
    );
    write(format!("old/blobs/{}/{}/{damaged}", &damaged[..2], &damaged[2..4]), "damaged");
    assert_eq!(run(&["import", "mcpg", "old"]), (true, "1 imported into default, 2 already there, 1 expired\n".into()));

    let mut client = home.stdio(&[]);
    assert_eq!(client.read("mcpg-resource://alias:sess-1:incident"), "kept");
    let found = client.ok("store_inspect", json!({"ref": format!("mcpg-resource://hash:{kept}")}));
    assert_eq!([&found["content_type"], &found["expires_at"]], ["text/x-old", "2100-01-01T00:00:00.000Z"]);
}
