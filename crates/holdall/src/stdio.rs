//! `holdall stdio`.

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::Result;
use holdall_mcp::{LocalFiles, Session};
use holdall_store::Caller;

use crate::config::Settings;
use crate::link_host::FolderLinks;

pub async fn serve(settings: Settings) -> Result<()> {
    let first_start = !settings.data.join("holdall.db").exists();
    let store = settings.open_store().await?;
    let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").map(Into::into);
    let ours: Vec<_> =
        [Some(settings.data.clone()), settings.config_file, settings.tls.map(|(_, key)| key), credentials]
            .into_iter()
            .flatten()
            .chain(settings.content_folders)
            .collect();
    let local_files =
        (!settings.allow_dirs.is_empty()).then(|| LocalFiles::new(&settings.allow_dirs, &ours)).transpose()?;
    if first_start || std::io::stdin().is_terminal() {
        eprintln!(
            "Holdall keeps its data in {}, and is waiting for an MCP client on standard input.",
            settings.data.display()
        );
        eprintln!("`holdall connect` prints what adds it to your client.");
    }
    let inspector = crate::worker::inspector(&settings.data);
    let links = FolderLinks::start(store.clone(), settings.data);
    let session = Session { store, caller: Caller::owner(), inspector, links, local_files: local_files.map(Arc::new) };
    Ok(holdall_mcp::serve_stdio(session).await?)
}
