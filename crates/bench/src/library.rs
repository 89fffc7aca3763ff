//! The store through its Rust API, in the default bucket: versions and the change log are on.

use std::cell::Cell;
use std::io::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use holdall_store::{Caller, Config, ListOptions, ObjectRef, ReadOptions, Store, WriteOptions};

use crate::Bench;
use crate::measure::{KIB, header, key, median_rate, random, row};

pub async fn run(bench: &Bench) -> Result<()> {
    let folder = bench.scratch()?;
    let mut file = std::fs::File::create(folder.path().join("appends"))?;
    let append =
        async |file: &mut &mut std::fs::File, _| Ok(file.write_all(&[1; 4 * KIB]).and_then(|()| file.sync_data())?);
    let lone_appends = median_rate(&mut [&mut file], &Cell::new(0), append).await?;
    println!("This disk does {lone_appends:.0} lone synced appends of 4 KiB a second.\n");

    header(&["Calls a second", "Disk", "Memory"]);
    let on_disk = measure(Store::open(folder.path().join("data"), Config::default()).await?).await?;
    let in_memory = measure(Store::in_memory(Config::default()).await?).await?;
    for ((name, disk), (_, memory)) in on_disk.into_iter().zip(in_memory) {
        row(name, &[disk, memory]);
    }
    Ok(())
}

async fn measure(store: Store) -> Result<Vec<(&'static str, f64)>> {
    let (me, written) = (Caller::owner(), Cell::new(0));
    let object = |number| ObjectRef::new("files", key(number));
    let write = async |_: &mut (), number| {
        let info = store.put(&me, &object(number)?, random(number, 4 * KIB).into(), WriteOptions::default()).await?;
        ensure!(info.size == 4 * KIB as u64 && info.version.is_some());
        Ok(())
    };
    let read = async |_: &mut (), _| {
        let number = fastrand::u64(..written.get());
        let bytes = store.get(&me, &object(number)?, ReadOptions::default()).await?.body.bytes().await?;
        ensure!(bytes == random(number, 4 * KIB));
        Ok(())
    };
    let list = async |_: &mut (), _| {
        ensure!(store.list(&me, "files", ListOptions::default()).await?.items.len() == 1000);
        Ok(())
    };
    Ok(vec![
        ("Write 4 KiB, 32 tasks", median_rate(&mut [(); 32], &written, &write).await?),
        ("Write 4 KiB, 1 task", median_rate(&mut [()], &written, &write).await?),
        ("Read 4 KiB, 1 task", median_rate(&mut [()], &Cell::new(0), read).await?),
        ("List 1,000 keys", median_rate(&mut [()], &Cell::new(0), list).await?),
        ("Append a line, the first 1,000", appends(&store, 1000).await?),
        ("Append a line, the next 9,000", appends(&store, 9000).await?),
    ])
}

async fn appends(store: &Store, count: u32) -> Result<f64> {
    let (log, began) = (ObjectRef::new("files", "log")?, Instant::now());
    for _ in 0..count {
        let line = format!("{:099}\n", fastrand::u64(..));
        store.put(&Caller::owner(), &log, line.into(), WriteOptions { append: true, ..Default::default() }).await?;
    }
    Ok(f64::from(count) / began.elapsed().as_secs_f64())
}
