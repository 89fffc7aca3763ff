//! `holdall serve`: one port for everything.

mod admission;
mod connections;
pub mod console;
mod guard;
mod oauth;
mod observe;
mod readiness;
mod router;
mod shutdown;
pub mod stand_in;
pub mod tls;
mod wire;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use holdall_http::Site;
use holdall_mcp::LinkBase;
use holdall_store::{Reach, Store};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use crate::config::Settings;
use crate::link_host::{Announcement, FolderLinks};
use crate::services::Services;
pub use guard::is_loopback;
use router::{LinksOnly, Router};
use shutdown::Signals;

pub async fn serve(settings: Settings, no_auth: bool) -> Result<()> {
    let wanted = settings.listen_address()?;
    ensure!(
        !no_auth || (wanted.ip().is_loopback() && settings.site.public_url.is_none()),
        "--no-auth works on loopback only, and with no public_url; others could otherwise read and change everything"
    );
    ensure!(
        !no_auth || settings.oauth.is_none(),
        "--no-auth would let everyone past the config's oauth; use one or the other"
    );
    raise_open_file_limit();
    let tls = settings.tls.as_ref().map(|(cert, key)| tls::acceptor(cert, key)).transpose()?;
    let store = settings.open_store().await?;
    let services = Services::start(store.clone(), &settings).await?;
    let listener =
        listen(wanted).with_context(|| format!("cannot listen on {wanted} (--listen chooses another address)"))?;
    let address = listener.local_addr()?;
    let base = base_url(&settings, address);
    let mut signals = Signals::listen()?;
    let names = settings
        .store
        .buckets
        .iter()
        .map(|bucket| &*bucket.name)
        .chain(settings.store.content_stores.iter().map(|store| &*store.id));
    let mounts: Vec<&str> = names.filter(|name| store.reach(name) == Reach::Config).collect();
    // On a full disk the server must still start, so that objects can be read and deleted.
    let _announcement = Announcement::make(&settings.data, &base, store.master_key(), &mounts)
        .inspect_err(|error| tracing::warn!("stdio processes will not find this server: {error}"));
    FolderLinks::start(store.clone(), settings.data.clone());
    eprintln!("{}", banner(&settings, address, &base, no_auth));

    // Streams have no end of their own, so they are told when to stop.
    let stopping = CancellationToken::new();
    let gateway = services.gateway.clone();
    let router = Arc::new(Router::new(services, &settings, &base.url, no_auth, stopping.clone()));
    let draining = connections::serve(listener, tls, router, signals.next()).await;
    stopping.cancel();
    shutdown::finish(draining, signals, settings.shutdown_timeout).await;
    gateway.stop().await;
    Ok(())
}

/// Serves links and nothing else, for as long as the process runs.
pub async fn serve_links(listener: TcpListener, store: Store) {
    connections::serve(listener, None, Arc::new(LinksOnly(store)), std::future::pending()).await;
}

/// Where a server that listens on `address` is reached, as far as it can know.
pub fn base_url(settings: &Settings, mut address: SocketAddr) -> LinkBase {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    link_base(&settings.site, &address.to_string())
}

/// Where links point, for a caller that reached us as `host`.
fn link_base(site: &Site, host: &str) -> LinkBase {
    let base = site.base(host);
    LinkBase { url: base.to_string(), this_machine_only: guard::is_loopback(&base.authority) }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Lets a restart bind at once. On Windows it would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// The key itself is never printed, because this text ends up in logs.
fn banner(settings: &Settings, address: SocketAddr, base: &LinkBase, no_auth: bool) -> String {
    if settings.site.hybrids3.is_some() {
        let about = format!("hybrids3, with its data in {}", settings.data.display());
        return stand_in::banner(settings, address, &about, "each bucket's own, from the config");
    }
    let mut flags = Vec::new();
    flags.extend(settings.config_file.iter().flat_map(|path| ["--config".into(), path.to_string_lossy()]));
    if settings.data_was_chosen {
        flags.extend(["--data".into(), settings.data.to_string_lossy()]);
    }
    let program = std::env::args().next().unwrap_or_else(|| "holdall".into());
    let command = |name| {
        shlex::try_join([&*program, name].into_iter().chain(flags.iter().map(AsRef::as_ref))).unwrap_or_default()
    };
    let key = match settings.store.master_key {
        _ if no_auth => "none needed (--no-auth)".into(),
        Some(_) => "the master key that you configured".into(),
        None => format!("run: {}", command("key")),
    };
    format!(
        "Holdall {} is listening on {address}\n  Data     {}\n  Console  {url}/_/\n  MCP      {url}/mcp\n  S3       {url}, with the access key id {} and the key as its secret\n  Key      {key}\n  Connect  run: {}",
        env!("CARGO_PKG_VERSION"),
        settings.data.display(),
        settings.store.master_key_id,
        command("connect"),
        url = base.url,
    )
}

/// Each connection and each transfer takes a descriptor, and the usual soft limit is 1,024 or less.
fn raise_open_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        // macOS reports no maximum, but refuses more than this.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum });
    }
}
