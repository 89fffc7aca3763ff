//! Remote buckets, and content stores on them.
//!
//! The remote is the S3 server at `HOLDALL_TEST_S3_URL`, whose key id is `master` and whose secret is
//! [`MASTER_KEY`]. Without one, each test starts a Holdall to play that part.

macro_rules! on_every_backend {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread")]
            async fn remote() {
                let remote = crate::remote::RemoteServer::start();
                super::$name(remote.fixture().await).await;
            }
        }
    )*};
}

macro_rules! on_local_backends {
    ($($name:ident),* $(,)?) => {};
}

#[allow(dead_code, reason = "what is only for local back ends does not run here")]
#[path = "../../../../store/tests/store/behaviour/mod.rs"]
mod behaviour;
mod faults;
mod mock;
mod mounts;

use std::sync::Arc;

use holdall_remote::{Remote, RemoteConfig};
use holdall_store::Storage;
use holdall_store::content::Provider;

use crate::harness::*;
use crate::s3::S3Client;
use behaviour::fixture::{self, Fixture};

pub struct RemoteServer {
    /// A client that has nothing to do with the back end under test.
    pub s3: S3Client,
    own: Option<(Server, Home)>,
}

impl RemoteServer {
    pub fn start() -> Self {
        if let Ok(url) = std::env::var("HOLDALL_TEST_S3_URL") {
            return Self { s3: S3Client::at(&url, "master", MASTER_KEY), own: None };
        }
        let home = Home::new();
        let server = home.serve(&[]);
        Self { s3: server.s3(), own: Some((server, home)) }
    }

    pub fn new_bucket(&self, versioned: bool) -> String {
        let name = format!("test-{:016x}", fastrand::u64(..));
        self.s3.put(&format!("/{name}"), "");
        if versioned {
            self.s3.put(
                &format!("/{name}?versioning"),
                "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>",
            );
        }
        name
    }

    /// The `kind` and `config` of a mount or provider, for inside a YAML map.
    pub fn yaml(&self, bucket: &str, prefix: &str) -> String {
        let keys = format!("access_key_id: master, secret_access_key: {MASTER_KEY}");
        let url = &self.s3.url;
        format!(
            "kind: s3, config: {{bucket: {bucket}, region: us-east-1, prefix: '{prefix}', endpoint_url: '{url}', force_path_style: true, {keys}}}"
        )
    }

    pub fn keys(&self, bucket: &str) -> Vec<String> {
        self.s3.get(&format!("/{bucket}?list-type=2")).all("Key").into_iter().map(String::from).collect()
    }

    async fn fixture(&self) -> Fixture {
        let (plain, versioned) = (self.new_bucket(false), self.new_bucket(true));
        let mount = |bucket: &str, prefix: &str| {
            let config = RemoteConfig {
                bucket: bucket.into(),
                region: "us-east-1".into(),
                prefix: prefix.into(),
                endpoint_url: Some(self.s3.url.clone()),
                force_path_style: true,
                access_key_id: Some("master".into()),
                secret_access_key: Some(MASTER_KEY.into()),
                ..RemoteConfig::default()
            };
            Arc::new(Remote::new(config).unwrap())
        };
        let mut config = fixture::config();
        for bucket in config.buckets.iter_mut().filter(|bucket| bucket.name != "elsewhere") {
            let is_versioned = bucket.name == "files" || bucket.versioning.take().is_some();
            (bucket.storage, bucket.ttl) =
                (Storage::Mount(mount(if is_versioned { &versioned } else { &plain }, &bucket.name)), None);
        }
        config.content_stores[0].provider =
            Some(Provider { backend: mount(&plain, "content"), max_bytes: None, max_item_bytes: None });
        Fixture::of(config, false).await
    }
}
