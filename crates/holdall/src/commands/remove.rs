//! `holdall rm`.

use std::sync::Arc;

use clap::Args;
use futures_util::StreamExt;
use holdall_store::{Code, ObjectRef, Prefix};
use serde_json::{Value, json};

use super::client::{Client, as_folder};
use super::failure::{Failure, Failures};
use super::{Address, Need, Output, Result, Settings};

#[derive(Args)]
#[command(after_help = "Examples:
  holdall rm notes.md                    prints the version that `cp --version` restores
  holdall rm -r files/tmp --dry-run
  holdall rm --purge files/secret.env    old versions too")]
pub struct Remove {
    /// The objects, as bucket/key
    #[arg(required = true, value_name = "REF")]
    names: Vec<String>,
    /// Delete everything in these folders too
    #[arg(short, long, short_alias = 'R')]
    recursive: bool,
    /// Let -r empty a bucket
    #[arg(long, requires = "recursive")]
    whole_bucket: bool,
    /// Also destroy their old versions. This cannot be undone
    #[arg(long)]
    purge: bool,
    /// Succeed even if there is nothing to delete
    #[arg(short, long)]
    force: bool,
    /// Only print what would be deleted
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    address: Address,
}

impl Remove {
    pub async fn run(self, settings: &Settings, output: Output) -> Result<()> {
        let client = self.address.open(settings, Need::Existing).await?;
        // Every name is judged before anything is deleted.
        let mut objects = Vec::new();
        for name in &self.names {
            objects.extend(self.select(&client, client.prefix(name).await?).await?);
        }
        objects.sort();
        objects.dedup();

        let (purge, dry_run, mut failures) = (self.purge, self.dry_run, Failures::default());
        let mut outcomes = Client::each(objects, |chosen| delete(client.clone(), chosen, purge, dry_run));
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(fields) => output.result(&fields, || describe(&fields))?,
                Err(failure) if self.force && failure.is(Code::NoSuchKey) => {}
                Err(failure) => failures.note(failure, output)?,
            }
        }
        if !dry_run {
            client.tidy().await;
        }
        failures.finish("deleted")
    }

    async fn select(&self, client: &Client, name: Prefix) -> Result<Vec<Chosen>> {
        if name.key.is_empty() && !self.whole_bucket {
            // As `rm -r files/$UNSET` would.
            return Err(Failure::usage(format!("{name} is a whole bucket"))
                .with_hint("To empty it, pass -r and --whole-bucket."));
        }
        let mut objects = Vec::new();
        if self.recursive {
            objects.extend(client.below(&name).await?.into_iter().map(|(object, _)| Chosen::Current(object)));
        }
        if self.purge && (self.recursive || self.dry_run) {
            let folder = as_folder(&name).key;
            let is_meant = |key: &str| key == name.key || (self.recursive && key.starts_with(&folder));
            let deleted = match client.deleted_under(&name).await {
                // A remote that knows nothing of versions.
                Err(failure) if failure.is(Code::NotImplemented) => Vec::new(),
                deleted => deleted?,
            };
            objects.extend(deleted.into_iter().filter(|object| is_meant(object.key())).map(Chosen::Deleted));
        }
        if !name.key.is_empty() && (objects.is_empty() || client.find(&name).await?.is_some()) {
            objects.push(Chosen::Current(ObjectRef::new(name.bucket, name.key)?));
        }
        Ok(objects)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Chosen {
    Current(ObjectRef),
    /// Only its old versions are left to purge.
    Deleted(ObjectRef),
}

async fn delete(client: Arc<Client>, chosen: Chosen, purge: bool, dry_run: bool) -> Result<Value> {
    let (Chosen::Current(object) | Chosen::Deleted(object)) = &chosen;
    let name = Prefix { bucket: object.bucket().into(), key: object.key().into() };
    let mut fields = json!({"ref": object.to_string(), "deleted": !dry_run});
    let existed = if dry_run {
        client.find(&name).await?.is_some()
    } else {
        let mut answer = client.call("store_delete", json!({"ref": object.uri(), "purge": purge})).await?;
        fields["version"] = answer["version"].take();
        answer["deleted"] == true
    };
    if existed || matches!(chosen, Chosen::Deleted(_)) { Ok(fields) } else { Err(client.explain_absence(&name).await) }
}

fn describe(fields: &Value) -> String {
    let verb = if fields["deleted"] == true { "deleted" } else { "would delete" };
    let kept = fields["version"].as_str().map(|version| format!(" (kept as version {version})"));
    format!("{verb} {}{}", fields["ref"].as_str().unwrap_or_default(), kept.unwrap_or_default())
}
