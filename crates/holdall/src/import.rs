//! `holdall import`: bringing another system's data over.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use holdall_store::Reach;
use holdall_store::content::{Import, Imported};
use indicatif::ProgressBar;

use crate::config::Settings;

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
