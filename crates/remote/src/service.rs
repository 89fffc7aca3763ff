//! The SDK's client, made on first use, and a key on the service.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_config::BehaviorVersion;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    Builder, Credentials, Region, RequestChecksumCalculation, ResponseChecksumValidation, SharedCredentialsProvider,
    StalledStreamProtectionConfig,
};
use aws_sdk_s3::types::BucketVersioningStatus;
use holdall_store::{ObjectRef, Part, Result, Versioning};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::RemoteConfig;
use crate::probe::Findings;
use crate::shortcut::Shortcut;

/// With the default timeout, all of them together still end within the 45 seconds that a tool has.
const ATTEMPTS: u32 = 4;

pub struct Service {
    pub config: RemoteConfig,
    pub findings: Findings,
    pub shortcut: Shortcut,
    /// Whether bodies go over TLS or loopback.
    pub is_sheltered: OnceCell<bool>,
    /// Its user chose the bucket and owns the credentials, and gets the service as it is: nothing is probed, and a
    /// refusal keeps its code.
    pub direct: bool,
    connection: OnceCell<Connection>,
    /// With the time until which it is believed.
    versioning: Mutex<Option<(Option<Versioning>, Instant)>>,
    /// The parts of the object last asked about, by its ETag. A client that reads by part asks once for each.
    pub last_parts: Mutex<Option<(String, Vec<Part>)>>,
}

#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    pub credentials: Option<SharedCredentialsProvider>,
}

impl Service {
    pub fn new(config: RemoteConfig) -> Self {
        Self {
            config,
            findings: Findings::default(),
            shortcut: Shortcut::default(),
            is_sheltered: OnceCell::new(),
            direct: false,
            connection: OnceCell::new(),
            versioning: Mutex::default(),
            last_parts: Mutex::default(),
        }
    }

    /// A bucket of an [`Account`](crate::Account), on the connection that they all share.
    pub fn direct(config: RemoteConfig, connection: Connection) -> Self {
        Self { direct: true, connection: connection.into(), ..Self::new(config) }
    }

    pub async fn connection(&self) -> &Connection {
        self.connection.get_or_init(|| Box::pin(connect(&self.config, None))).await
    }

    /// Of S3 Express, which lists in no order and takes no Content-MD5.
    pub fn is_directory_bucket(&self) -> bool {
        self.config.bucket.ends_with("--x-s3")
    }

    /// Where `object` lies, if this service can keep its key as it is.
    pub async fn place(self: &Arc<Self>, object: &ObjectRef) -> Result<Place> {
        let place = self.unchecked_place(object).await;
        self.check_key(&place.key).await?;
        Ok(place)
    }

    pub async fn unchecked_place(self: &Arc<Self>, object: &ObjectRef) -> Place {
        let (client, key) = (self.connection().await.client.clone(), [&self.config.prefix, object.key()].concat());
        Place { service: self.clone(), client, key, object: object.clone() }
    }

    /// For a request whose answer may rightly take long: one that sends a body, or has the service copy or join one.
    pub fn patient(&self) -> Builder {
        let timeout = self.config.timeout();
        Builder::new().timeout_config(timeouts(timeout, 90 * timeout))
    }

    /// For a request that sends `bytes`. It allows for a link as slow as 50 KB a second at the default timeout.
    pub fn sending(&self, bytes: u64) -> Builder {
        let timeout = self.config.timeout();
        let allowed = timeout.mul_f64(1.0 + bytes as f64 / 500_000.0);
        Builder::new().timeout_config(timeouts(timeout, allowed))
    }

    /// `None` if the service will not say, so that a remote that is down does not fail the list of buckets.
    pub async fn versioning(&self) -> Option<Versioning> {
        if let Some((known, _)) = self.versioning.lock().filter(|(_, until)| Instant::now() < *until) {
            return known;
        }
        let asking = async {
            self.connection().await.client.get_bucket_versioning().bucket(&self.config.bucket).send().await.ok()
        };
        let answer = tokio::time::timeout(Duration::from_secs(3), Box::pin(asking)).await.ok().flatten();
        let versioning = answer.as_ref().map(|answer| match answer.status() {
            Some(BucketVersioningStatus::Enabled) => Versioning::Enabled,
            Some(BucketVersioningStatus::Suspended) => Versioning::Suspended,
            _ => Versioning::Off,
        });
        *self.versioning.lock() =
            Some((versioning, Instant::now() + Duration::from_secs(if answer.is_some() { 60 } else { 10 })));
        versioning
    }
}

/// The SDK's read timeout ends with an answer's head. The attempt's also covers a body that the SDK reads itself, which
/// is all but an object's.
fn timeouts(connect: Duration, answer: Duration) -> TimeoutConfig {
    let builder = TimeoutConfig::builder().connect_timeout(connect).read_timeout(answer);
    builder.operation_attempt_timeout(connect + 2 * answer).build()
}

/// For a part, whose failure would end a whole upload. S3's throttling lasts for seconds.
pub fn persistent_retries() -> RetryConfig {
    RetryConfig::standard().with_max_attempts(ATTEMPTS + 1).with_initial_backoff(Duration::from_secs(1))
}

/// For a request that has had `spent` of its attempts.
pub fn retries(spent: u32) -> RetryConfig {
    RetryConfig::standard().with_max_attempts(ATTEMPTS - spent).with_initial_backoff(Duration::from_millis(200))
}

/// `chain` takes the place of the SDK's own, where the config has no keys.
pub async fn connect(config: &RemoteConfig, chain: Option<SharedCredentialsProvider>) -> Connection {
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).region(Region::new(config.region.clone()));
    if let Some((id, secret)) = config.access_key_id.as_ref().zip(config.secret_access_key.as_ref()) {
        loader =
            loader.credentials_provider(Credentials::new(id, secret, config.session_token.clone(), None, "config"));
    } else if let Some(chain) = chain {
        loader = loader.credentials_provider(chain);
    }
    let shared = loader.load().await;
    let mut builder = Builder::from(&shared)
        .force_path_style(config.force_path_style)
        .retry_config(retries(0))
        .timeout_config(timeouts(config.timeout(), config.timeout()))
        // The SDK would take our own slow client for a stalled service. Bodies have a timeout of ours.
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        // Several services reject the SDK's CRC trailers. TLS or the signature's SHA-256 covers the body anyway.
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
        .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
    if let Some(endpoint) = &config.endpoint_url {
        builder = builder.endpoint_url(endpoint);
    }
    Connection { client: Client::from_conf(builder.build()), credentials: shared.credentials_provider() }
}

/// One key on the service.
#[derive(Clone)]
pub struct Place {
    pub service: Arc<Service>,
    pub client: Client,
    /// With the prefix.
    pub key: String,
    /// As the caller knows it.
    pub object: ObjectRef,
}

/// Starts a request about a [`Place`].
macro_rules! request {
    ($place:expr, $operation:ident) => {
        $place.client.$operation().bucket(&$place.service.config.bucket).key(&$place.key)
    };
}
pub(crate) use request;
