//! What only a data folder does: sharing, deduplication, collection, damage and formats.

use std::fs;
use std::path::Path;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use holdall_store::*;
use rusqlite::Connection;

use crate::fixture::*;

#[tokio::test]
async fn equal_bytes_are_stored_once_and_freed_with_their_last_name() {
    let (f, bytes) = (Fixture::disk().await, random(1, 500_000));
    f.put("plain/a", bytes.clone()).await;
    f.write("plain/b", bytes.clone(), WriteOptions { ttl: Some(HOUR), ..Default::default() }).await.unwrap();
    f.copy("plain/a", "plain/c", CopyOptions::default()).await.unwrap();
    for name in ["plain/a", "plain/c"] {
        f.delete(name, DeleteTarget::Current).await;
        f.store.sweep().await.unwrap();
        assert_eq!(f.blob_files().len(), 1);
        assert!(f.get("plain/b").await.unwrap() == bytes);
    }
    f.config.clock.advance(HOUR);
    f.store.sweep().await.unwrap();
    assert!(f.blob_files().is_empty());
}

#[tokio::test]
async fn the_space_of_small_objects_returns() {
    let f = Fixture::disk().await;
    let names: Vec<_> = (0..800).map(|n| format!("limited/{n}")).collect();
    join_all(names.iter().enumerate().map(|(seed, name)| f.put(name, random(seed as u64, 60_000)))).await;
    let size = || fs::metadata(f.folder().join("holdall.db")).unwrap().len();
    assert!(size() > 10 << 20);
    f.config.clock.advance(HOUR);
    f.store.sweep().await.unwrap();
    assert!(size() < 1 << 20, "{}", size());
}

#[tokio::test(flavor = "multi_thread")]
async fn stores_on_one_folder_agree_on_conditions_and_appends() {
    let f = Fixture::disk().await;
    let stores = [f.beside(|_| {}).await, f];
    let race = |n: usize| {
        let f = stores[n % 2].clone();
        tokio::spawn(async move {
            f.append("files/log", format!("{n}\n")).await;
            f.write("files/once", "x", WriteOptions { condition: Condition::absent(), ..Default::default() })
                .await
                .is_ok()
        })
    };
    let winners = join_all((0..32).map(race)).await.into_iter().filter(|won| *won.as_ref().unwrap()).count();
    assert_eq!(winners, 1);
    let log = stores[0].get("files/log").await.unwrap();
    let mut lines: Vec<usize> = std::str::from_utf8(&log).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    lines.sort_unstable();
    assert_eq!(lines, Vec::from_iter(0..32));
}

#[tokio::test]
async fn another_config_changes_neither_deadlines_nor_versioning() {
    let f = Fixture::disk().await;
    let version = f.put("files/a", "old").await.version;
    f.put("plain/kept", "x").await;
    let other = f
        .beside(|config| config.buckets = vec![BucketConfig { ttl: Some(HOUR), ..BucketConfig::named("plain") }])
        .await;
    other.put("files/a", "new").await;
    f.config.clock.advance(DAY);
    other.store.sweep().await.unwrap();
    assert_eq!(f.get("plain/kept").await.unwrap(), "x");
    assert_eq!(f.get_version("files/a", &version).await.unwrap(), "old");
}

#[tokio::test]
async fn a_sweep_spares_what_another_store_is_reading_or_uploading() {
    let f = Fixture::disk().await;
    let (other, pieces) = (f.beside(|_| {}).await, [random(1, 300_000), random(2, 2_000_000)]);
    for piece in &pieces {
        f.append("plain/chain", piece.clone()).await;
    }
    let reading = f.store.get(&f.me, &at("plain/chain"), ReadOptions::default()).await.unwrap();
    other.delete("plain/chain", DeleteTarget::Current).await;
    // The sweep runs when most of the upload is in its file, and none of it is committed.
    let sweep = stream::once(async move { other.store.sweep().await.map(|()| "!".into()) });
    f.put("plain/upload", Body::from_stream(trickle(&pieces[1], 100_000).chain(sweep), None)).await;

    assert!(f.get("plain/upload").await.unwrap() == [&pieces[1][..], b"!"].concat());
    assert!(reading.body.bytes().await.unwrap() == pieces.concat());
    f.store.sweep().await.unwrap();
    assert_eq!(f.blob_files().len(), 1);
}

#[tokio::test]
async fn files_that_a_dead_store_never_committed_are_reclaimed() {
    let f = Fixture::disk().await;
    let dying = f.beside(|_| {}).await;
    dying.put("plain/a", random(1, 100_000)).await;
    let committed = f.blob_files();
    fs::write(committed[0].with_file_name("2"), "half an upload").unwrap();
    drop(dying);
    f.store.sweep().await.unwrap();
    assert_eq!(f.blob_files(), committed);
}

#[tokio::test]
async fn damage_is_reported_and_repaired_by_the_same_bytes() {
    let (f, large) = (Fixture::disk().await, random(1, 1_000_000));
    let flip = |path: &Path| {
        let mut bytes = fs::read(path).unwrap();
        bytes[900_000] ^= 1;
        fs::write(path, bytes)
    };
    let harms: [fn(&Path) -> std::io::Result<()>; 3] =
        [flip, |path| fs::write(path, "short"), |path| fs::remove_file(path)];
    f.put("plain/large", large.clone()).await;
    for harm in harms {
        harm(&f.blob_files()[0]).unwrap();
        assert_eq!(code(f.get("plain/large").await), Some(Code::DataCorrupted));
        f.put("plain/again", large.clone()).await;
        f.store.sweep().await.unwrap();
        assert!(f.get("plain/large").await.unwrap() == large);
    }

    f.put("plain/small", "good").await;
    Connection::open(f.folder().join("holdall.db"))
        .unwrap()
        .execute("UPDATE bodies SET bytes = x'62616421'", [])
        .unwrap();
    assert_eq!(code(f.get("plain/small").await), Some(Code::DataCorrupted));
    f.put("plain/again", "good").await;
    assert_eq!(f.get("plain/small").await.unwrap(), "good");
}

#[tokio::test]
async fn a_newer_folder_is_refused_untouched_also_while_running() {
    let f = Fixture::disk().await;
    f.put("plain/a", "x").await;
    Connection::open(f.folder().join("holdall.db")).unwrap().execute_batch("PRAGMA user_version = 1000").unwrap();
    let contents = || ["holdall.db", "holdall.db-wal"].map(|name| fs::read(f.folder().join(name)).unwrap());
    let before = contents();
    let refusals = [
        code(f.get("plain/a").await),
        code(f.write("plain/b", "x", WriteOptions::default()).await),
        code(f.store.sweep().await),
        code(Store::open(f.folder(), f.config.clone()).await),
    ];
    assert_eq!(refusals, [Some(Code::IncompatibleFolder); 4]);
    assert!(contents() == before);
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_folder() {
    use std::os::unix::fs::PermissionsExt;
    let f = Fixture::disk().await;
    f.put("plain/a", random(1, 100_000)).await;
    for path in fs::read_dir(f.folder()).unwrap().map(|entry| entry.unwrap().path()).chain(f.blob_files()) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert_eq!(f.beside(|_| {}).await.store.master_key(), f.store.master_key());
}

/// A process killed during its sync leaves frames in the log that only a recovery finds. Here the log is copied with
/// such a commit in it, and its index is put back to the moment before.
#[tokio::test]
async fn a_commit_that_only_recovery_finds_never_names_a_reclaimed_file() {
    let (f, bytes) = (Fixture::disk().await, random(1, 200_000));
    f.put("plain/precious", bytes.clone()).await;
    let (dying, index) = (f.beside(|_| {}).await, f.folder().join("holdall.db-shm"));
    let index_before = fs::read(&index).unwrap();
    dying.put("plain/same", bytes.clone()).await;
    drop(dying);
    std::io::Write::write_all(&mut fs::OpenOptions::new().write(true).open(&index).unwrap(), &index_before).unwrap();
    assert_eq!(code(f.get("plain/same").await), Some(Code::NoSuchKey));
    f.store.sweep().await.unwrap();

    let recovered = tempfile::TempDir::new().unwrap();
    let blobs = f.blob_files();
    for path in blobs.into_iter().chain(["holdall.db", "holdall.db-wal"].map(|name| f.folder().join(name))) {
        let copy = recovered.path().join(path.strip_prefix(f.folder()).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(path, copy).unwrap();
    }
    let store = Store::open(recovered.path(), f.config.clone()).await.unwrap();
    let object = store.get(&f.me, &at("plain/precious"), ReadOptions::default()).await.unwrap();
    assert!(object.body.bytes().await.unwrap() == bytes);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_log_stays_bounded_while_several_stores_write() {
    let f = Fixture::disk().await;
    let mut writers = Vec::new();
    for store in 0..4 {
        let f = f.beside(|_| {}).await;
        writers.push(tokio::spawn(async move {
            let mut largest = 0;
            for round in 0..250 {
                join_all((0..4).map(|n| f.put("plain/a", random(store << 20 | round << 4 | n, 60_000)))).await;
                largest = largest.max(fs::metadata(f.folder().join("holdall.db-wal")).unwrap().len());
            }
            largest
        }));
    }
    let largest = join_all(writers).await.into_iter().map(Result::unwrap).max().unwrap();
    assert!(largest < 80 << 20, "{largest}");
}

#[tokio::test]
async fn a_folder_that_lost_its_database_is_not_started_afresh() {
    let folder = tempfile::TempDir::new().unwrap();
    fs::create_dir_all(folder.path().join("blobs/shelf")).unwrap();
    assert_eq!(code(Store::open(folder.path(), Config::default()).await), Some(Code::IncompatibleFolder));
}

#[tokio::test]
async fn a_purged_object_leaves_no_bytes_in_the_database() {
    let folder = tempfile::TempDir::new().unwrap();
    let (store, me) = (Store::open(folder.path(), Config::default()).await.unwrap(), Caller::owner());
    store.put(&me, &at("files/a"), "confidential".repeat(3000).into(), WriteOptions::default()).await.unwrap();
    store
        .delete(&me, &at("files/a"), DeleteOptions { target: DeleteTarget::Everything, ..Default::default() })
        .await
        .unwrap();
    drop(store);
    let file = fs::read(folder.path().join("holdall.db")).unwrap();
    assert!(!String::from_utf8_lossy(&file).contains("confidential") && !folder.path().join("holdall.db-wal").exists());
}
