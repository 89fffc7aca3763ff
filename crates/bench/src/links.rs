//! Large files by link. Each size gets a new server, so that its peak memory is that of the transfer.

use anyhow::{Context, Result};
use serde_json::json;

use crate::http::Connection;
use crate::mcp::Client;
use crate::measure::{RUNS, header, median, row};
use crate::transfer::LargeBody;
use crate::{Bench, process};

pub async fn run(bench: &Bench) -> Result<()> {
    header(&[
        "Size",
        "Upload, MiB/s",
        "First download, MiB/s",
        "Next download, MiB/s",
        "Memory idle, MiB",
        "Memory peak, MiB",
    ]);
    for (name, mebibytes) in [("16 MiB", 16), ("1 GiB", 1024)] {
        let folder = bench.scratch()?;
        let (server, address) = process::serve(bench, folder.path()).await?;
        let (idle, mut connection) = (server.memory_mib()?, Connection::open(&address).await?);
        let mut speeds = [const { Vec::new() }; 3];
        for _ in 0..RUNS {
            let mut body = LargeBody::new(mebibytes);
            let path = link(&mut connection, "large", "PUT", &address).await?;
            speeds[0].push(body.upload(&mut connection, &path, "").await?);
            let path = link(&mut connection, "large", "GET", &address).await?;
            for speeds in &mut speeds[1..] {
                speeds.push(body.download(&mut connection, &path, "").await?);
            }
            Client::call(&mut connection, "store_delete", json!({"ref": "large", "purge": true})).await?;
        }
        row(name, &[&speeds.map(median)[..], &[idle, server.peak_memory_mib()?]].concat());
    }
    Ok(())
}

/// The path of a link, which must point to `address`.
pub async fn link(connection: &mut Connection, object: &str, method: &str, address: &str) -> Result<String> {
    let result = Client::call(connection, "store_link", json!({"ref": object, "method": method})).await?;
    let url = result["structuredContent"]["url"].as_str().and_then(|url| url.split_once(address));
    Ok(url.context("the link points elsewhere")?.1.into())
}
