//! `holdall import`: bringing another system's data over.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use holdall_dropin::hybrids3::{Archive, Verdict};
use holdall_store::content::{Import, Imported};
use holdall_store::{BucketConfig, Reach, check_bucket_name};
use indicatif::{ProgressBar, ProgressStyle};

use crate::config::Settings;

/// Enough for small objects to share their commits.
const AT_ONCE: usize = 32;

/// Returns the summary. What cannot be imported is reported and skipped, and fails the command at its end.
pub async fn mcpg(settings: &Settings, folder: &Path, into: Option<&str>) -> Result<String> {
    let (import, store) = (Import::plan(folder)?, settings.open_store().await?);
    let content = into.map_or(store.default_content_store(), |name| store.content_store(name));
    let content = content.with_context(|| {
        format!("there is no content store {:?}; name one with --into", into.unwrap_or("by default"))
    })?;
    ensure!(
        store.reach(content.name()) != Reach::Process,
        "content store {:?} is in memory, so the import would be lost; name another with --into",
        content.name()
    );
    let progress = ProgressBar::new(import.files.len() as u64);
    let [mut copied, mut there, mut expired, mut failed] = [0_u64; 4];
    for file in progress.wrap_iter(import.files.iter()) {
        match import.run(file, content).await {
            Ok(Imported::Copied) => copied += 1,
            Ok(Imported::AlreadyThere) => there += 1,
            Ok(Imported::Expired) => expired += 1,
            Err(error) => {
                failed += 1;
                progress.suspend(|| eprintln!("skipped {}: {error}", file.display()));
            }
        }
    }
    progress.finish_and_clear();
    let summary = format!("{copied} imported into {}, {there} already there, {expired} expired", content.name());
    ensure!(failed == 0, "{failed} could not be imported; {summary}");
    Ok(summary)
}

/// Likewise. What hybrids3 itself no longer served is reported too, but fails nothing.
pub async fn hybrids3(mut settings: Settings, folder: &Path) -> Result<String> {
    let archive = Archive::open(folder)?;
    let buckets = &mut settings.store.buckets;
    let is_configured = !buckets.is_empty();
    if !is_configured {
        let names: BTreeSet<&str> = archive.rows.iter().map(|row| &*row.bucket).collect();
        buckets.extend(names.into_iter().filter(|name| check_bucket_name(name).is_ok()).map(BucketConfig::named));
    }
    // An object keeps its own deadline, and was within the limit of its day.
    buckets.iter_mut().for_each(|bucket| (bucket.ttl, bucket.max_file_size) = (None, None));
    let names: Vec<String> = buckets.iter().map(|bucket| bucket.name.clone()).collect();
    let store = settings.open_store().await?;
    for name in &names {
        ensure!(store.reach(name) != Reach::Process, "bucket {name:?} is in memory, so the import would be lost");
    }

    let (rows, left_out): (Vec<_>, Vec<_>) = archive.rows.iter().partition(|row| names.contains(&row.bucket));
    let [mut copied, mut there, mut expired, mut skipped, mut failed] = [0_usize; 5];
    let mut by_bucket = BTreeMap::new();
    left_out.iter().for_each(|row| *by_bucket.entry(&row.bucket).or_insert(0) += 1);
    for (bucket, count) in by_bucket {
        let why = check_bucket_name(bucket).err().map_or("it is not in the config".into(), |error| error.message);
        eprintln!("skipped bucket {bucket:?}, with {count} objects: {why}");
        *(if is_configured { &mut skipped } else { &mut failed }) += count;
    }
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} objects, {eta} left")?;
    let progress = ProgressBar::new(rows.len() as u64).with_style(style);
    let (archive, rows, store) = (&archive, &rows, &store);
    let import = |index: usize| async move { (rows[index], archive.import(rows[index], store).await) };
    let mut imports = stream::iter(0..rows.len()).map(import).buffer_unordered(AT_ONCE);
    while let Some((row, outcome)) = imports.next().await {
        let (count, why) = match outcome {
            Ok(Verdict::Copied) => (&mut copied, None),
            Ok(Verdict::AlreadyThere) => (&mut there, None),
            Ok(Verdict::Expired) => (&mut expired, None),
            Ok(Verdict::DeletedSince) => (&mut skipped, Some("it was imported before, and deleted here".into())),
            Ok(Verdict::NoFile) => (&mut skipped, Some("it has a row but no file".into())),
            Err(error) => (&mut failed, Some(error.to_string())),
        };
        *count += 1;
        if let Some(why) = why {
            progress.suspend(|| eprintln!("skipped {}/{}: {why}", row.bucket, row.key.escape_debug()));
        }
        progress.inc(1);
    }
    progress.finish_and_clear();
    for name in &names {
        for stray in archive.strays(name)? {
            skipped += 1;
            eprintln!("skipped {}: it is a file with no row", stray.to_string_lossy().escape_debug());
        }
    }
    let data = settings.data.display();
    let summary = format!("{copied} imported into {data}, {there} already there, {expired} expired, {skipped} skipped");
    ensure!(failed == 0, "{failed} could not be imported; {summary}");
    Ok(summary)
}
