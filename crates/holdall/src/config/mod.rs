//! Flags, variables and the config file, merged into one set of settings.

mod events;
mod file;
pub mod hybrids3;
mod oauth;
mod publish;
mod scalar;
mod storage;
mod tolerant;
mod upstreams;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use holdall_http::Site;
use holdall_store::{Code, Config, Error, Store, maintenance};

use crate::cli::Common;
use file::ConfigFile;
pub use oauth::{Endpoint, OauthSettings};
pub use scalar::resolve;
pub use upstreams::Threshold;

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";

/// Longer than any tool call takes.
const DEFAULT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(60);

/// All paths are absolute.
pub struct Settings {
    pub config_file: Option<PathBuf>,
    pub data: PathBuf,
    /// Whether another command would need `--data` to find the same folder.
    pub data_was_chosen: bool,
    /// Whether a flag or a variable names it.
    pub data_was_given: bool,
    /// Whether nothing does, not even the config.
    pub data_is_default: bool,
    listen: String,
    pub allow_dirs: Vec<PathBuf>,
    pub site: Site,
    /// The certificate chain and its private key, in PEM.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub oauth: Option<OauthSettings>,
    /// For the requests in flight when the server is told to stop. Zero is no limit.
    pub shutdown_timeout: Duration,
    /// Without the back ends of `content_folders`: reading a config must neither create nor upgrade a folder.
    pub store: Config,
    pub publish: Option<holdall_dropin::publish::Policy>,
    /// `None` if they are off.
    pub events: Option<holdall_watch::Settings>,
    pub gateway: holdall_gateway::Config,
    pub content_folders: Vec<storage::ContentFolder>,
}

impl Settings {
    pub fn load(flags: &Common) -> Result<Self> {
        let here = Path::new(".");
        let config_file = flags.config.as_deref().map(|path| located(path, here)).transpose()?;
        let as_hybrids3 = flags.stand_in == Some(crate::stand_in::System::Hybrids3);
        let read = if as_hybrids3 { hybrids3::read } else { ConfigFile::read };
        let file = config_file.as_deref().map(read).transpose()?.unwrap_or_default();
        // MCP clients start their servers in any directory, so a config's paths are relative to the config.
        let beside_config = |path: &scalar::Text| {
            located(Path::new(&path.0), config_file.as_deref().and_then(Path::parent).unwrap_or(here))
        };

        let data = match (&flags.data, &file.data) {
            (Some(path), _) => located(path, here)?,
            (None, Some(path)) => beside_config(path)?,
            (None, None) => dirs::data_local_dir()
                .context("there is no home directory; name a folder with --data")?
                .join(if as_hybrids3 { hybrids3::DATA_FOLDER } else { "holdall" }),
        };
        let mut allow_dirs = flags.allow_dir.clone();
        if allow_dirs.is_empty() {
            let listed = std::env::var_os("HOLDALL_ALLOW_DIR").unwrap_or_default();
            allow_dirs.extend(std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()));
        }
        let allow_dirs = match allow_dirs.as_slice() {
            [] => file.allow_dirs.iter().map(beside_config).collect::<Result<_>>()?,
            given => given.iter().map(|path| located(path, here)).collect::<Result<_>>()?,
        };
        let tls = match (flags.tls_cert.as_ref().zip(flags.tls_key.as_ref()), &file.tls) {
            (Some((cert, key)), _) => Some((located(cert, here)?, located(key, here)?)),
            (None, Some(tls)) => Some((beside_config(&tls.cert)?, beside_config(&tls.key)?)),
            (None, None) => None,
        };
        let path_prefix = file.path_prefix.as_ref().map_or("", |prefix| &prefix.0.0);
        let public_url = file.public_url.clone().map(|url| url.0);
        let site = Site::new(tls.is_some(), public_url, path_prefix, file.domain.as_ref().map(|domain| &*domain.0.0));
        let (mut store, content_folders) = file.store_config(&beside_config)?;
        if let Some(key) = std::env::var_os("HOLDALL_MASTER_KEY").filter(|key| !key.is_empty()) {
            store.master_key = Some(key.into_string().ok().context("HOLDALL_MASTER_KEY is not UTF-8")?);
        }
        let users = file.upstreams_by_key();
        let mut gateway = upstreams::gateway_config(&file.mcp_servers, users, &store, &beside_config)?;
        let events = file.mcp.unwrap_or_default().events(store.replicas, &beside_config)?;
        if events.as_ref().is_some_and(|events| !events.watches.is_empty()) {
            gateway.secret_variables.extend(upstreams::AWS_SECRETS.map(String::from));
        }
        Ok(Self {
            data,
            data_was_chosen: flags.data.is_some() || std::env::var_os("XDG_DATA_HOME").is_some(),
            data_was_given: flags.data.is_some(),
            data_is_default: flags.data.is_none() && file.data.is_none(),
            listen: flags
                .listen
                .clone()
                .or(file.listen.map(|listen| listen.0))
                .unwrap_or_else(|| DEFAULT_LISTEN.into()),
            allow_dirs,
            site,
            tls,
            allowed_hosts: file.allowed_hosts.into_iter().map(|host| host.0).collect(),
            allowed_origins: file.allowed_origins.into_iter().map(|origin| origin.0.0).collect(),
            oauth: file.oauth.as_ref().map(|block| block.settings()),
            shutdown_timeout: file.shutdown_timeout.map_or(DEFAULT_SHUTDOWN_TIMEOUT, |span| span.0.0),
            store,
            publish: file.publish.map(|block| block.policy()).transpose().context("publish")?,
            events: events.map(|events| holdall_watch::Settings { config_file: config_file.clone(), ..events }),
            gateway,
            content_folders,
            config_file,
        })
    }

    pub async fn open_store(&self) -> Result<Store> {
        Ok(Store::open(&self.data, self.whole_store()?).await?)
    }

    /// For a brief command. An upgrade would stop an older server on the folder, or spoil a backup for it.
    pub fn refuse_older_folders(&self) -> holdall_store::Result<()> {
        match self.content_roots().chain([&self.data]).find(|folder| maintenance::is_of_older_format(folder)) {
            Some(folder) => {
                Err(Error::new(Code::IncompatibleFolder, format!("{} is from an older Holdall", folder.display()))
                    .with_hint(
                        "`holdall serve` or `holdall stdio` upgrades it for good. Do that to a copy if it is a backup.",
                    ))
            }
            None => Ok(()),
        }
    }

    /// The store's config, with the content stores' folders opened.
    pub fn whole_store(&self) -> Result<Config> {
        let mut config = self.store.clone();
        for store in &mut config.content_stores {
            if let Some(folder) = self.content_folders.iter().find(|folder| folder.id == store.id) {
                let opened = folder.config.open(&config.clock);
                store.provider = Some(opened.with_context(|| format!("content store {:?}", store.id))?);
            }
        }
        Ok(config)
    }

    pub fn content_roots(&self) -> impl Iterator<Item = &PathBuf> {
        self.content_folders.iter().map(|folder| &folder.config.root)
    }

    /// Resolved only when it is needed, since that may ask a name server.
    pub fn listen_address(&self) -> Result<SocketAddr> {
        let address = match self.listen.as_str() {
            port if port.parse::<u16>().is_ok() => format!("127.0.0.1:{port}"),
            port if port.starts_with(':') => format!("0.0.0.0{port}"),
            address => address.into(),
        };
        let found = address.to_socket_addrs().ok().and_then(Iterator::min);
        found.with_context(|| format!("cannot listen on {:?}; write an address such as {DEFAULT_LISTEN}", self.listen))
    }
}

/// No shell has expanded a `~` in a config file, or in the arguments that an MCP client passes.
fn located(path: &Path, base: &Path) -> Result<PathBuf> {
    let path = match path.strip_prefix("~") {
        Ok(rest) => dirs::home_dir().context("there is no home directory for ~ to mean")?.join(rest),
        Err(_) => base.join(path),
    };
    Ok(std::path::absolute(path)?)
}
