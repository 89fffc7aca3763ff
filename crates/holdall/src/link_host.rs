//! Which process serves the links that a stdio process hands out.
//!
//! A running `serve` announces itself in the data folder, and links point to it. Without one they point to a loopback
//! port that the folder remembers. One process at a time listens there, and any other takes over when it ends, so the
//! links outlive the process that made them. All of this rests on file locks, which end with their holder.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use holdall_mcp::{LinkBase, LinkHost};
use holdall_store::{Error, Reach, Result, Store, folder};

use crate::server;

const PORT_FILE: &str = "links.port";

/// Below the ports that systems give to outgoing connections, one of which might otherwise hold ours at a restart.
const PORTS: std::ops::Range<u16> = 20_000..32_000;

const TAKEOVER_CHECK: Duration = Duration::from_millis(500);

/// Tells the folder's other processes where this server is, for as long as it lives.
pub struct Announcement {
    lock_path: PathBuf,
    _lock: File,
}

impl Announcement {
    pub fn make(data: &Path, base: &LinkBase, master_key: &str, mounts: &[&str]) -> io::Result<Self> {
        let (servers, name) = (data.join("servers"), folder::random_hex::<8>());
        folder::create_dir(&servers)?;
        // The address is in a file of its own, because Windows lets nobody read a locked one.
        let lock_path = servers.join(format!("{name}.lock"));
        let lock = folder::lock_file(&lock_path)?;
        lock.lock()?;
        let reach = if base.this_machine_only { "local" } else { "public" };
        folder::replace_file(
            &servers,
            &format!("{name}.url"),
            &format!("{reach} {} {} {}", fingerprint(master_key), base.url, mounts.join(",")),
        )?;
        // Looking clears away what killed servers left.
        running_server(data)?;
        Ok(Self { lock_path, _lock: lock })
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        withdraw(&self.lock_path);
    }
}

fn withdraw(lock_path: &Path) {
    let _ = fs::remove_file(lock_path.with_extension("url"));
    let _ = fs::remove_file(lock_path);
}

fn fingerprint(master_key: &str) -> String {
    blake3::Hash::from(blake3::derive_key("holdall 2027-01 key fingerprint", master_key.as_bytes())).to_hex()[..8]
        .into()
}

pub struct RunningServer {
    pub base: LinkBase,
    key_fingerprint: String,
    /// The buckets that it reaches through its config.
    mounts: Vec<String>,
}

impl RunningServer {
    pub fn has_master_key(&self, key: &str) -> bool {
        self.key_fingerprint == fingerprint(key)
    }
}

/// A `serve` that runs on this folder now, preferring one that other machines can reach.
pub fn running_server(data: &Path) -> io::Result<Option<RunningServer>> {
    let mut running = Vec::new();
    for entry in fs::read_dir(data.join("servers")).into_iter().flatten() {
        let path = entry?.path();
        let Some(text) =
            path.extension().filter(|extension| *extension == "url").and_then(|_| fs::read_to_string(&path).ok())
        else {
            continue;
        };
        let lock_path = path.with_extension("lock");
        if File::open(&lock_path).ok().is_none_or(|lock| lock.try_lock_shared().is_ok()) {
            withdraw(&lock_path);
        } else if let [reach, key_fingerprint, url, mounts] = text.split(' ').collect::<Vec<_>>()[..] {
            let base = LinkBase { url: url.into(), this_machine_only: reach == "local" };
            running.push(RunningServer {
                base,
                key_fingerprint: key_fingerprint.into(),
                mounts: mounts.split(',').map(String::from).collect(),
            });
        }
    }
    Ok(running.into_iter().min_by_key(|server| server.base.this_machine_only))
}

pub struct FolderLinks(Arc<Ports>);

struct Ports {
    store: Store,
    data: PathBuf,
    /// The lock that makes this process the one on the folder's port, and that port.
    folder_port: Mutex<Option<(File, u16)>>,
    /// For buckets that no other process can reach.
    own_port: Mutex<Option<u16>>,
}

impl FolderLinks {
    /// From now on, serves the folder's port whenever it has one and no other process does.
    pub fn start(store: Store, data: PathBuf) -> Arc<Self> {
        let ports = Arc::new(Ports { store, data, folder_port: Mutex::default(), own_port: Mutex::default() });
        let watched = ports.clone();
        tokio::spawn(async move {
            loop {
                if watched.data.join(PORT_FILE).exists() {
                    let ports = watched.clone();
                    match tokio::task::spawn_blocking(move || ports.folder_port()).await {
                        Ok(Ok(_)) if watched.serves_folder_port() => return,
                        Ok(Err(error)) => return tracing::warn!("cannot serve the links made earlier: {error}"),
                        _ => {}
                    }
                }
                tokio::time::sleep(TAKEOVER_CHECK).await;
            }
        });
        Arc::new(Self(ports))
    }
}

#[async_trait]
impl LinkHost for FolderLinks {
    async fn base_url(&self, bucket: &str) -> Result<LinkBase> {
        let (ports, bucket) = (self.0.clone(), bucket.to_owned());
        let find = move || {
            let port = match (ports.store.reach(&bucket), running_server(&ports.data)?) {
                (Reach::Folder, Some(server)) => return Ok(server.base),
                (Reach::Config, Some(server)) if server.mounts.contains(&bucket) => return Ok(server.base),
                (Reach::Folder, None) => ports.folder_port()?,
                // Another process on the folder's port may not have this mount.
                (Reach::Config, _) => Some(ports.folder_port()?)
                    .filter(|_| ports.serves_folder_port())
                    .map_or_else(|| ports.own_port(), Ok)?,
                (Reach::Process, _) => ports.own_port()?,
            };
            io::Result::Ok(LinkBase { url: format!("http://127.0.0.1:{port}"), this_machine_only: true })
        };
        tokio::task::spawn_blocking(find).await?.map_err(|error| Error::from(error).about("cannot serve links"))
    }
}

impl Ports {
    fn serves_folder_port(&self) -> bool {
        self.folder_port.lock().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    /// The folder's port. When this returns, this process or another is listening on it.
    fn folder_port(&self) -> io::Result<u16> {
        let mut serving = self.folder_port.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, port)) = *serving {
            return Ok(port);
        }
        // Whoever holds links.lock while nobody holds this one has finished binding and recording its port.
        let _setup = folder::setup_lock(&self.data)?;
        let remembered = fs::read_to_string(self.data.join(PORT_FILE)).ok().and_then(|port| port.trim().parse().ok());
        let lock = folder::lock_file(&self.data.join("links.lock"))?;
        if lock.try_lock().is_err() {
            return remembered.ok_or_else(|| io::Error::other(format!("{PORT_FILE} is gone from the data folder")));
        }
        let listener = remembered.and_then(bind_again).map_or_else(bind_anew, Ok)?;
        let port = self.serve(listener)?;
        if remembered != Some(port) {
            folder::replace_file(&self.data, PORT_FILE, &format!("{port}\n"))?;
        }
        Ok(serving.insert((lock, port)).1)
    }

    fn own_port(&self) -> io::Result<u16> {
        let mut serving = self.own_port.lock().unwrap_or_else(PoisonError::into_inner);
        let port = serving.map_or_else(|| self.serve(bind(0)?), Ok)?;
        Ok(*serving.insert(port))
    }

    fn serve(&self, listener: TcpListener) -> io::Result<u16> {
        let port = listener.local_addr()?.port();
        listener.set_nonblocking(true)?;
        tokio::spawn(server::serve_links(tokio::net::TcpListener::from_std(listener)?, self.store.clone()));
        Ok(port)
    }
}

fn bind(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

/// A process that is ending may give up its lock a moment before its socket.
fn bind_again(port: u16) -> Option<TcpListener> {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(2) {
        if let Ok(listener) = bind(port) {
            return Some(listener);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    tracing::warn!("another program has taken port {port}, so the links that were made for it no longer work");
    None
}

fn bind_anew() -> io::Result<TcpListener> {
    (0..20).find_map(|_| bind(fastrand::u16(PORTS)).ok()).map_or_else(|| bind(0), Ok)
}
