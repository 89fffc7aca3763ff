//! Where a remote is, and how to sign for it.

use std::time::Duration;

use holdall_store::{Error, Result};
use serde::Deserialize;

/// The fields are those of MCPG's `s3` provider, and `timeout`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoteConfig {
    pub bucket: String,
    /// R2's is `auto`.
    pub region: String,
    /// Goes before every key. It gains a slash at its end.
    #[serde(default)]
    pub prefix: String,
    pub endpoint_url: Option<String>,
    #[serde(default)]
    pub force_path_style: bool,
    /// Both or neither. With neither, the AWS default chain finds credentials.
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<String>,
    pub session_token: Option<String>,
    /// For a content store: the largest item.
    pub max_bytes: Option<u64>,
    /// How long one attempt waits for an answer, or for more of a body. 10 seconds by default.
    pub timeout: Option<Duration>,
}

impl RemoteConfig {
    pub(crate) fn checked(mut self) -> Result<Self> {
        // A variable that is set but empty is how many deployments say "none".
        for text in
            [&mut self.endpoint_url, &mut self.access_key_id, &mut self.secret_access_key, &mut self.session_token]
        {
            text.take_if(|text| text.is_empty());
        }
        let is_url =
            |url: &str| url.parse::<http::Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let (fault, hint) = match (&self.access_key_id, &self.secret_access_key, &self.session_token) {
            _ if self.bucket.trim().is_empty() || self.bucket.contains('/') => {
                ("`bucket` must be a bucket's name", "Leave out s3://, and put a folder under `prefix`.")
            }
            _ if self.region.trim().is_empty() => {
                ("`region` is empty", "Most services other than AWS take us-east-1, and R2 takes auto.")
            }
            _ if self.endpoint_url.as_deref().is_some_and(|url| !is_url(url)) => {
                ("`endpoint_url` is not an http or https URL", "Write it as in https://s3.example.com.")
            }
            _ if self.prefix.starts_with('/') => ("`prefix` starts with a slash", "Write it as in incoming/."),
            (Some(_), None, _) | (None, Some(_), _) | (None, None, Some(_)) => (
                "`access_key_id` and `secret_access_key` go together, and `session_token` needs both",
                "Give both, or none of the three to use the AWS default chain.",
            ),
            _ => {
                if !self.prefix.is_empty() && !self.prefix.ends_with('/') {
                    self.prefix.push('/');
                }
                return Ok(self);
            }
        };
        Err(Error::invalid(fault).with_hint(hint))
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(Duration::from_secs(10))
    }
}
