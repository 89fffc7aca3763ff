//! The S3 API, beside MinIO, SeaweedFS and Garage. One server runs at a time.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};

use crate::Bench;
use crate::http::Connection;
use crate::measure::{KIB, MIB, RUNS, header, key, median, median_rate, random, row};
use crate::peers::{BUCKET, PEERS, S3Server};
use crate::transfer::LargeBody;

type Figures = Vec<(&'static str, f64)>;

pub async fn beside_peers(bench: &Bench) -> Result<()> {
    let (ours, mut theirs) = (measure(bench, "holdall").await?, Vec::new());
    for (name, program) in PEERS {
        theirs.push(measure(bench, program).await.context(name)?);
    }
    header(&[&["Requests a second", "Holdall"][..], &PEERS.map(|(name, _)| name), &["Times the best peer"]].concat());
    for (index, (name, ours)) in ours.into_iter().enumerate() {
        let theirs: Vec<f64> = theirs.iter().map(|figures| figures[index].1).collect();
        let lead = |theirs: &f64| if name.starts_with("Memory") { theirs / ours } else { ours / theirs };
        row(name, &[&[ours][..], &theirs, &[theirs.iter().map(lead).fold(f64::MAX, f64::min)]].concat());
    }
    Ok(())
}

pub async fn alone(bench: &Bench) -> Result<()> {
    header(&["Requests a second", "Holdall"]);
    measure(bench, "holdall").await?.into_iter().for_each(|(name, figure)| row(name, &[figure]));
    Ok(())
}

/// Objects of one size. Each starts with its number and goes on with bytes from a place of its own in a random pool,
/// which makes and checks them faster than generating each would.
struct Objects {
    size: usize,
    pool: Vec<u8>,
    written: Cell<u64>,
}

impl Objects {
    fn new(size: usize) -> Self {
        Self { size, pool: random(size as u64, size + MIB), written: Cell::new(0) }
    }

    fn path(&self, number: u64) -> String {
        format!("/{BUCKET}/{}/{}", self.size, key(number))
    }

    fn body(&self, number: u64) -> ([u8; 8], &[u8]) {
        (number.to_le_bytes(), &self.pool[number as usize * 61 % MIB..][..self.size - 8])
    }

    async fn put(&self, server: &S3Server, connections: usize) -> Result<f64> {
        let signer = server.signer();
        let put = async |connection: &mut Connection, number| {
            let (path, (start, rest)) = (self.path(number), self.body(number));
            let (with_head, rest) = rest.split_at(rest.len().min(8 * KIB));
            connection
                .begin("PUT", &path, &signer.headers("PUT", &path), self.size, &[&start, with_head].concat())
                .await?;
            connection.send(rest).await?;
            connection.finish("PUT", |_| {}).await
        };
        median_rate(&mut Connection::open_many(&server.address, connections).await?, &self.written, put).await
    }

    async fn read(&self, server: &S3Server, method: &str, connections: usize) -> Result<f64> {
        let signer = server.signer();
        let read = async |connection: &mut Connection, _| {
            let number = fastrand::u64(..self.written.get());
            let (path, (start, rest)) = (self.path(number), self.body(number));
            let (mut left, mut same) = ([&start[..], rest], true);
            connection.begin(method, &path, &signer.headers(method, &path), 0, &[]).await?;
            let compare = |mut bytes: &[u8]| {
                for expected in &mut left {
                    let length = bytes.len().min(expected.len());
                    same &= bytes.split_off(..length) == expected.split_off(..length);
                }
                same &= bytes.is_empty();
            };
            connection.finish(method, compare).await?;
            ensure!(same && (method == "HEAD" || left[1].is_empty()), "{path} differs from what was stored");
            Ok(())
        };
        median_rate(&mut Connection::open_many(&server.address, connections).await?, &Cell::new(0), read).await
    }
}

async fn measure(bench: &Bench, program: &str) -> Result<Figures> {
    let server = S3Server::start(bench, program).await?;
    let (idle, small, medium) = (server.process.memory_mib()?, Objects::new(4 * KIB), Objects::new(MIB));
    let mut figures = vec![
        ("PUT 4 KiB, 1 connection", small.put(&server, 1).await?),
        ("PUT 4 KiB, 32 connections", small.put(&server, 32).await?),
        ("GET 4 KiB, 1 connection", small.read(&server, "GET", 1).await?),
        ("GET 4 KiB, 32 connections", small.read(&server, "GET", 32).await?),
        ("HEAD, 32 connections", small.read(&server, "HEAD", 32).await?),
        ("List 1,000 keys, 1 connection", list(&server).await?),
        ("PUT 1 MiB, 32 connections", medium.put(&server, 32).await?),
        ("GET 1 MiB, 32 connections", medium.read(&server, "GET", 32).await?),
    ];
    let (signer, mut connection) = (server.signer(), Connection::open(&server.address).await?);
    let (mut uploads, mut downloads) = (Vec::new(), Vec::new());
    for run in 0..RUNS {
        let (path, mut body) = (format!("/{BUCKET}/large/{run}"), LargeBody::new(512));
        uploads.push(body.upload(&mut connection, &path, &signer.headers("PUT", &path)).await?);
        downloads.push(body.download(&mut connection, &path, &signer.headers("GET", &path)).await?);
    }
    figures.extend([
        ("PUT 512 MiB, MiB/s", median(uploads)),
        ("GET 512 MiB just after, MiB/s", median(downloads)),
        ("Memory idle, MiB", idle),
        ("Memory peak, MiB", server.process.peak_memory_mib()?),
    ]);
    Ok(figures)
}

async fn list(server: &S3Server) -> Result<f64> {
    let (signer, target) = (server.signer(), format!("/{BUCKET}?list-type=2&prefix=4096%2F"));
    let list = async |connection: &mut Connection, _| {
        let reply = signer.call(connection, "GET", &target, b"").await?;
        ensure!(memchr::memmem::find_iter(&reply, b"<Key>").count() == 1000, "the listing is not of 1,000 keys");
        Ok(())
    };
    median_rate(&mut [Connection::open(&server.address).await?], &Cell::new(0), list).await
}
