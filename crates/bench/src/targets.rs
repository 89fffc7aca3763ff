//! Holdall beside MinIO, SeaweedFS, Garage and the machine's own limits, with the goal for each row. One server runs
//! at a time.

use std::cell::Cell;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::http::Connection;
use crate::measure::{MIB, RUNS, format_figure, header, median, random};
use crate::peers::{self, PEERS};
use crate::s3::{self, Figures};
use crate::transfer::LargeBody;
use crate::{Bench, chart, mcp, process};

enum Goal {
    None,
    /// So many times the best peer.
    Peers(f64),
    /// This share of a limit of the machine, which has this name and figure.
    Limit(f64, &'static str, f64),
    AtMost(f64),
}

pub async fn run(bench: &Bench) -> Result<()> {
    let (mut ours, mut theirs) = (s3::measure(bench, "holdall").await?, Vec::new());
    ours.extend(over_mcp(bench).await?);
    for (name, program) in PEERS {
        theirs.push(s3::measure(bench, program).await.context(name)?);
    }
    let ([disk, nginx], md5) = (plain_file(bench).await?, md5_rate());
    let rows = [
        (s3::GET_SMALL_ALONE, Goal::None),
        (s3::GET_SMALL, Goal::Peers(6.0)),
        (s3::HEAD, Goal::Peers(1.5)),
        (s3::PUT_SMALL_ALONE, Goal::Peers(2.5)),
        (s3::PUT_SMALL, Goal::Peers(4.0)),
        (s3::LIST, Goal::Peers(4.0)),
        (s3::PUT_MEDIUM, Goal::Peers(2.0)),
        (s3::GET_MEDIUM, Goal::Peers(1.25)),
        (s3::GET_LARGE, Goal::Limit(0.85, "nginx", nginx)),
        (s3::PUT_LARGE, Goal::Limit(0.9, "MD5 on one core", md5)),
        (MCP_READ, Goal::Peers(2.5)),
        (MCP_WRITE, Goal::Peers(2.5)),
        (s3::IDLE_MEMORY, Goal::AtMost(20.0)),
        (s3::PEAK_MEMORY, Goal::Peers(2.0)),
    ];
    let peers = PEERS.map(|(name, _)| name);
    header(&[&["Requests a second", "Holdall"][..], &peers, &["Times the best peer", "Goal", "Met"]].concat());
    let mut leads = Vec::new();
    for (name, goal) in rows {
        // The peers have no MCP, so our tools are held against their S3 API.
        let their_name = match name {
            MCP_READ => s3::GET_SMALL,
            MCP_WRITE => s3::PUT_SMALL,
            name => name,
        };
        let (ours, theirs): (f64, Vec<f64>) = (ours[name], theirs.iter().map(|figures| figures[their_name]).collect());
        let lead = |theirs: &f64| if name.starts_with("Memory") { theirs / ours } else { ours / theirs };
        let lead = theirs.iter().map(lead).fold(f64::MAX, f64::min);
        let (goal, met) = match goal {
            Goal::None => (String::new(), None),
            Goal::Peers(times) => (format!("{times} times"), Some(lead >= times)),
            Goal::AtMost(most) => (format!("{most} at most"), Some(ours <= most)),
            Goal::Limit(share, what, limit) => {
                (format!("{:.0}% of {what}, {}", share * 100.0, format_figure(limit)), Some(ours >= share * limit))
            }
        };
        let figures: Vec<String> = [&[ours][..], &theirs, &[lead]].concat().into_iter().map(format_figure).collect();
        let met = met.map_or("", |met| if met { "yes" } else { "no" });
        println!("| {name} | {} | {goal} | {met} |", figures.join(" | "));
        leads.extend((!name.starts_with("Memory")).then(|| (name.trim_end_matches(", MiB/s"), lead)));
    }
    println!("\nA plain file of 512 MiB is written and synced at {} MiB/s.", format_figure(disk));
    let path = bench.holdall().with_file_name("speed.svg");
    std::fs::write(&path, chart::leads(&leads))?;
    println!("\nThe chart is in {}.", path.display());
    Ok(())
}

const MCP_READ: &str = "MCP store_read of 4 KiB, 32 connections";
const MCP_WRITE: &str = "MCP store_write of 4 KiB, 32 connections";

async fn over_mcp(bench: &Bench) -> Result<Figures> {
    let folder = bench.scratch()?;
    let (_server, address) = process::serve(bench, folder.path()).await?;
    let [writes, reads] = mcp::rates(&mut Connection::open_many(&address, 32).await?, &Cell::new(0)).await?;
    Ok([(MCP_WRITE, writes), (MCP_READ, reads)].into())
}

/// MiB a second of writing one, and of its download from nginx. As from the stores, that is its first.
async fn plain_file(bench: &Bench) -> Result<[f64; 2]> {
    let folder = bench.scratch()?;
    let (_nginx, address) = peers::nginx(folder.path()).await?;
    let (mut connection, mut writes, mut downloads) = (Connection::open(&address).await?, Vec::new(), Vec::new());
    for run in 0..RUNS {
        let (mut body, began) = (LargeBody::new(s3::LARGE_MIB), Instant::now());
        body.save(&folder.path().join(run.to_string()))?;
        writes.push(s3::LARGE_MIB as f64 / began.elapsed().as_secs_f64());
        downloads.push(body.download(&mut connection, &format!("/{run}"), "").await?);
    }
    Ok([writes, downloads].map(median))
}

/// MiB a second. An ETag is an MD5, which cannot be split among cores.
fn md5_rate() -> f64 {
    let block = random(1, MIB);
    let run = |_| {
        let began = Instant::now();
        (0..256).for_each(|_| _ = std::hint::black_box(fast_md5::digest(std::hint::black_box(&block))));
        256.0 / began.elapsed().as_secs_f64()
    };
    median((0..RUNS).map(run).collect())
}
