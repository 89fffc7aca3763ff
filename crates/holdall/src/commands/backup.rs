//! `holdall backup`.

use std::path::PathBuf;

use clap::Args;
use holdall_store::{Config, Storage, maintenance};

use super::check::Report;
use super::client::no_folder;
use super::copy::OwnFolders;
use super::failure::Failure;
use super::{Output, Result, Settings};

#[derive(Args)]
#[command(after_help = "The copy holds every write that was acknowledged before the command began, and is verified. \
To restore it, use it as --data.

Example:
  holdall backup /mnt/backups/$(date +%F)")]
pub struct Backup {
    /// A new or empty directory
    dir: PathBuf,
}

impl Backup {
    pub async fn run(self, settings: &Settings, output: Output) -> Result<()> {
        let stores = settings.content_folders.iter();
        let stores = stores.map(|store| (store.config.root.clone(), self.dir.join("content-stores").join(&store.id)));
        let copies: Vec<_> = [(settings.data.clone(), self.dir.clone())].into_iter().chain(stores).collect();
        if let Some((absent, _)) = copies.iter().find(|(source, _)| !maintenance::is_data_folder(source)) {
            return Err(no_folder(absent));
        }
        if self.dir.as_os_str() == "-" || self.dir.to_string_lossy().contains("://") {
            return Err(Failure::usage(format!("{} is not a directory on this machine", self.dir.display()))
                .with_hint("Back up to a directory, and then copy that."));
        }
        // Where `..` leads is known only once the directory before it exists.
        if self.dir.ancestors().any(|path| path.ends_with("..") && !path.exists()) {
            return Err(Failure::usage(format!("{} goes up from a directory that is not there", self.dir.display())));
        }
        let elsewhere = "Choose a new or empty directory elsewhere, so that the backup outlasts the folder.";
        OwnFolders::of(settings)
            .refuse(&std::path::absolute(&self.dir)?)
            .map_err(|inside| inside.with_hint(elsewhere))?;

        for (source, target) in copies.clone() {
            let progress = output.progress("Copying");
            tokio::task::spawn_blocking(move || maintenance::backup(&source, &target, &progress)).await??;
        }
        let mut report = Report { output, failed: Vec::new() };
        for (_, target) in &copies {
            report.verify(target).await?;
        }
        let left_out = not_on_disk(&settings.store);
        if !left_out.is_empty() {
            output.remark(&format!("Not in the backup, being remote or in memory: {}", left_out.join(", ")));
        }
        report.finish()
    }
}

fn not_on_disk(config: &Config) -> Vec<&str> {
    let buckets = config.buckets.iter().filter(|bucket| !matches!(bucket.storage, Storage::Home));
    let stores = config.content_stores.iter().filter(|store| store.provider.is_some());
    buckets.map(|bucket| &*bucket.name).chain(stores.map(|store| &*store.id)).collect()
}
