//! `holdall cp`: `ends` tells files from objects, `plan` lists what goes where, and `transfer` moves one of them.

mod ends;
mod files;
mod plan;
mod transfer;
mod tree;

use std::path::Path;
use std::sync::Arc;

use clap::{Args, ValueEnum};
use futures_util::StreamExt;
use indicatif::HumanBytes;

pub use files::pour;

use super::client::Client;
use super::failure::{Failure, Failures};
use super::output::counted;
use super::{Address, Need, Output, Result, Settings};
pub use files::OwnFolders;
use plan::{Job, Plan};
use transfer::Transfers;

#[derive(Args)]
#[command(after_help = "A name that starts with a bucket is an object, and any other is a file. \
Write ./PATH or holdall://BUCKET/KEY to leave no doubt.

Examples:
  holdall cp report.pdf files/                        in
  holdall cp files/report.pdf .                       out
  holdall cp -r ./site files/site                     what is in a directory
  tar -c src | holdall cp - files/src.tar             standard input
  holdall cp files/a.md files/a.md --version v41      restore a version")]
pub struct Cp {
    /// Files or objects. `-` is standard input
    #[arg(required = true, value_name = "FROM")]
    sources: Vec<String>,
    /// The new name, or a bucket, directory or name ending in / to copy into. `-` is standard output
    to: String,
    /// Copy everything in a directory or folder
    #[arg(short, long, short_alias = 'R')]
    recursive: bool,
    /// Leave alone what exists already
    #[arg(short, long)]
    no_clobber: bool,
    /// What to do with symbolic links inside a directory [default: report each as not copied]
    #[arg(long, value_name = "WHAT", requires = "recursive")]
    links: Option<Links>,
    /// The type of what is uploaded [default: detected]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// Copy this earlier version
    #[arg(long, value_name = "ID", conflicts_with = "recursive")]
    version: Option<String>,
    /// Show no progress and no summary
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    address: Address,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Links {
    Follow,
    Skip,
}

impl Cp {
    pub async fn run(self, settings: &Settings, output: Output) -> Result<()> {
        let is_upload = self.sources.iter().all(|source| source == "-" || Path::new(source).exists());
        let client = self.address.open(settings, if is_upload { Need::Any } else { Need::Existing }).await?;
        let own = Arc::new(OwnFolders::of(settings));
        let Plan { jobs, faults } = self.plan(&client, &own).await?;
        let mut failures = Failures::default();
        faults.into_iter().try_for_each(|fault| failures.note(fault, output))?;

        let stores_objects = jobs.iter().any(Job::stores_an_object);
        let transfers = Transfers {
            client: client.clone(),
            own,
            bar: Output { json: output.json || self.quiet }.bar(jobs.iter().map(|job| job.size).sum()),
            replace: !self.no_clobber,
            content_type: self.content_type.clone(),
            version: self.version.clone(),
        };
        // Unlike the default action, this lets each download remove its unfinished file.
        tokio::select! {
            copied = self.copy_all(jobs, Arc::new(transfers), &mut failures, output) => copied?,
            Ok(()) = tokio::signal::ctrl_c() => return Err(Failure::named("Interrupted", "interrupted")),
        }
        if stores_objects {
            client.tidy().await;
        }
        failures.finish("copied")
    }

    async fn copy_all(
        &self,
        jobs: Vec<Job>,
        with: Arc<Transfers>,
        failures: &mut Failures,
        output: Output,
    ) -> Result<()> {
        let (total, bar, is_piped) = (jobs.len(), with.bar.clone(), self.to == "-");
        let [mut copied, mut skipped, mut bytes] = [0; 3];
        let mut outcomes = Client::each(jobs, |job| with.clone().run(job)).enumerate();
        while let Some((index, outcome)) = outcomes.next().await {
            bar.set_message(format!("{}/{total}", index + 1));
            match outcome {
                Ok(done) => {
                    *(if done.copied { &mut copied } else { &mut skipped }) += 1;
                    bytes += done.size;
                    if output.json && !is_piped {
                        output.result(&done, String::new)?;
                    }
                }
                Err(failure) => bar.suspend(|| failures.note(failure, output))?,
            }
        }
        bar.finish_and_clear();
        if !self.quiet && !is_piped && (copied + skipped > 0 || total == 0) {
            let skipped = if skipped > 0 { format!("; {skipped} existed already") } else { String::new() };
            output.remark(&format!("Copied {}, {}{skipped}", counted(copied, "file"), HumanBytes(bytes)));
        }
        Ok(())
    }
}
