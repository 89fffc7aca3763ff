//! A data folder, opened as its owner.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use holdall_http::{Query, RequestId, Site, json_error, json_response};
use holdall_mcp::{LinkBase, LinkHost, Session, Toolbox};
use holdall_rpc::{HttpEndpoint, Service};
use holdall_s3::{Arrival, S3};
use holdall_store::maintenance::is_data_folder;
use holdall_store::{Backend, Body, Caller, Clock, Code, Config, Error, Local, Reach, Store};
use holdall_watch::Events;
use http::{HeaderValue, Request, Response, StatusCode, header};
use tokio_util::sync::CancellationToken;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::Need;
use crate::commands::failure::{Failure, Result};
use crate::config::Settings;
use crate::link_host::{FolderLinks, running_server};
use crate::server::console;

pub struct Folder {
    pub store: Store,
    path: PathBuf,
    plain: S3,
    mcp: HttpEndpoint,
    tools: Arc<dyn Service>,
}

/// Refuses a folder that may be a slip of the keyboard, for the commands that would otherwise answer from a new one.
pub fn require_folder(settings: &Settings) -> Result<()> {
    let is_empty = || std::fs::read_dir(&settings.data).is_ok_and(|mut entries| entries.next().is_none());
    if settings.data_is_default || is_data_folder(&settings.data) || is_empty() {
        return Ok(());
    }
    Err(no_folder(&settings.data))
}

pub fn no_folder(path: &Path) -> Failure {
    // One that cannot be entered looks no different from outside.
    match std::fs::read_dir(path) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            Failure::from(error).about(path.display()).with_hint("Run this as the folder's owner, or use --url.")
        }
        _ => Failure::named("NoSuchFolder", format!("there is no data folder at {}", path.display()))
            .with_hint("Check the path. `holdall serve` and `holdall stdio` make a new one."),
    }
}

/// What `sudo holdall cp` stored would be root's alone, and the service that owns the folder could not read it.
fn refuse_root_in_anothers(folder: &Path) -> Result<()> {
    #[cfg(unix)]
    let is_mismatch = rustix::process::geteuid().is_root()
        && folder.join("holdall.db").metadata().is_ok_and(|found| std::os::unix::fs::MetadataExt::uid(&found) != 0);
    #[cfg(not(unix))]
    let is_mismatch = false;
    if is_mismatch {
        return Err(Failure::new(
            Code::AccessDenied,
            format!("{} belongs to another user than root", folder.display()),
        )
        .with_hint("Run this as that user, or use --url."));
    }
    Ok(())
}

impl Folder {
    pub async fn open(settings: &Settings, need: Need) -> Result<Self> {
        if need != Need::Any {
            require_folder(settings)?;
        }
        let path = settings.data.clone();
        refuse_root_in_anothers(&path)?;
        settings.refuse_older_folders()?;
        let sweep_interval = settings.store.sweep_interval.filter(|_| need == Need::Events);
        let store = Store::open(&path, Config { sweep_interval, ..settings.whole_store()? }).await?;
        // Not the whole of `Services`: a brief command must start neither the config's upstreams nor its watches.
        let mut tools = Toolbox::native();
        if need == Need::Events {
            let events = settings.events.clone().ok_or_else(|| Failure::usage("the config turns events off"))?;
            tools = tools.with(Events::start(store.clone(), &path, events)?.tool());
        }
        let tools = Arc::new(Session {
            store: store.clone(),
            caller: Caller::owner(),
            tools,
            inspector: crate::worker::inspector(&path),
            links: Arc::new(OthersServe { store: store.clone(), path: path.clone() }),
            local_files: None,
        });
        let plain = S3::new(store.clone(), Site::new(false, None, "", None));
        Ok(Self { store, path, plain, mcp: HttpEndpoint::new(CancellationToken::new()), tools })
    }

    pub async fn answer(&self, request: Request<Body>) -> Response<Body> {
        // The fronts log the failures that the command is about to report.
        self.route(request).with_subscriber(NoSubscriber::new()).await
    }

    async fn route(&self, mut request: Request<Body>) -> Response<Body> {
        let uri = request.uri().clone();
        let response = if uri == "/mcp" {
            self.mcp.handle(self.tools.clone(), "", request).await
        } else if uri.path() == "/_/api/deleted" {
            let deleted = async { console::deleted(&self.store, &Caller::owner(), &Query::parse(uri.query())?).await };
            match deleted.await {
                Ok(deleted) => json_response(StatusCode::OK, &deleted),
                Err(error) => json_error(&error, RequestId::random()),
            }
        } else {
            // Any token asks for JSON.
            request.headers_mut().insert(header::AUTHORIZATION, HeaderValue::from_static("Bearer owner"));
            let arrival = Arrival { id: RequestId::random(), route: uri.path(), host_bucket: None, trusted: true };
            self.plain.answer(arrival, request).await
        };
        response.map(|body| body.0)
    }

    /// This process has a memory bucket of its own, which starts empty and is lost when the command ends.
    pub fn check_reach(&self, bucket: &str) -> Result<()> {
        if self.store.reach(bucket) == Reach::Process {
            return Err(Failure::usage(format!("{bucket:?} is in the memory of each server, not in the data folder"))
                .with_hint("Name the server with --url."));
        }
        Ok(())
    }

    pub async fn sweep(&self) {
        // The store's own sweep would also list its remotes. A failure leaves the work to the next one.
        if let Ok(local) = Local::on_disk(&self.path, Clock::default()) {
            let _ = local.sweep().await;
        }
    }
}

/// This process ends at once, so a link must point to where another will serve it.
struct OthersServe {
    store: Store,
    path: PathBuf,
}

#[async_trait]
impl LinkHost for OthersServe {
    async fn base_url(&self, bucket: &str) -> holdall_store::Result<LinkBase> {
        let base = FolderLinks::start(self.store.clone(), self.path.clone()).base_url(bucket).await?;
        let is_server = running_server(&self.path)?.is_some_and(|server| server.base.url == base.url);
        if is_server || self.store.reach(bucket) == Reach::Folder {
            return Ok(base);
        }
        Err(Error::new(Code::InvalidRequest, format!("no server that has {bucket:?} is running to serve this link"))
            .with_hint("Start `holdall serve` with this config first."))
    }
}
