//! What each operation costs with a million objects, beside what it costs with a tenth of them.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use holdall_store::{Caller, Config, ListOptions, ObjectRef, ReadOptions, Store, WriteOptions};
use serde_json::json;

use crate::Bench;
use crate::mcp::{Client, StdioClient, text};
use crate::measure::{RUNS, header, key, median, median_rate, random, row};

const SIZES: [u64; 2] = [100_000, 1_000_000];
const FOLDERS: u64 = 100;
const BODY_BYTES: usize = 256;
const EXPIRING: u64 = 2000;

pub async fn run(bench: &Bench) -> Result<()> {
    let (folder, written, mut columns) = (bench.scratch()?, Cell::new(0), Vec::new());
    for size in SIZES {
        let store = Store::open(folder.path(), Config { sweep_interval: None, ..Config::default() }).await?;
        write_all(&store, written.replace(size)..size, None).await?;
        let mut figures = costs(&store, &written).await?;
        drop(store);
        figures.extend(starts(bench, folder.path()).await?);
        columns.push(figures);
    }
    header(&["Cost", "100,000 objects", "1,000,000 objects", "Times as much"]);
    for ((name, few), (_, many)) in columns[0].iter().zip(&columns[1]) {
        row(name, &[*few, *many, many / few]);
    }
    Ok(())
}

fn object(number: u64) -> Result<ObjectRef> {
    Ok(ObjectRef::new("files", format!("{}/{}", number % FOLDERS, key(number)))?)
}

async fn write(store: &Store, number: u64, ttl: Option<Duration>) -> Result<()> {
    let (body, options) = (random(number, BODY_BYTES).into(), WriteOptions { ttl, ..WriteOptions::default() });
    ensure!(store.put(&Caller::owner(), &object(number)?, body, options).await?.size == BODY_BYTES as u64);
    Ok(())
}

async fn write_all(store: &Store, numbers: std::ops::Range<u64>, ttl: Option<Duration>) -> Result<()> {
    stream::iter(numbers).map(Ok).try_for_each_concurrent(512, |number| write(store, number, ttl)).await
}

async fn costs(store: &Store, written: &Cell<u64>) -> Result<Vec<(&'static str, f64)>> {
    let me = Caller::owner();
    let read = async |_: &mut (), _| {
        let number = fastrand::u64(..written.get());
        let bytes = store.get(&me, &object(number)?, ReadOptions::default()).await?.body.bytes().await?;
        ensure!(bytes == random(number, BODY_BYTES));
        Ok(())
    };
    let list = async |_: &mut (), _| {
        let options = ListOptions { delimiter: Some("/".into()), ..ListOptions::default() };
        ensure!(store.list(&me, "files", options).await?.prefixes.len() == FOLDERS as usize);
        Ok(())
    };
    Ok(vec![
        ("A read, µs", 1e6 / median_rate(&mut [()], &Cell::new(0), read).await?),
        ("A listing of 100 prefixes, µs", 1e6 / median_rate(&mut [()], &Cell::new(0), list).await?),
        ("Sweeping an expired object, µs", sweep(store).await?),
        (
            "A write, µs",
            1e6 / median_rate(&mut [()], written, async |_, number| write(store, number, None).await).await?,
        ),
    ])
}

async fn sweep(store: &Store) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let (first, life) = (fastrand::u64(1 << 40..1 << 60), Duration::from_secs(2));
        write_all(store, first..first + EXPIRING, Some(life)).await?;
        tokio::time::sleep(life).await;
        let began = Instant::now();
        store.sweep().await?;
        times.push(began.elapsed().as_secs_f64() * 1e6 / EXPIRING as f64);
    }
    Ok(median(times))
}

/// The kill comes after enough writes to leave a long log to recover.
async fn starts(bench: &Bench, data: &Path) -> Result<[(&'static str, f64); 2]> {
    let (mut clean, mut killed) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        let (mut client, took) = StdioClient::start(bench, data).await?;
        clean.push(took);
        for _ in 0..700 {
            let number = fastrand::u64(1 << 40..);
            client.call("store_write", json!({"ref": object(number)?.to_string(), "text": text(number)})).await?;
        }
        client.process.0.kill().await?;
        let (client, took) = StdioClient::start(bench, data).await?;
        killed.push(took);
        client.end().await?;
    }
    Ok([("Start to first answer, ms", median(clean)), ("The same after a kill, ms", median(killed))])
}
