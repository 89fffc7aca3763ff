//! Signature Version 4 in a header. The payload is unsigned, so that hashing it does not take the server's cores.

use anyhow::Result;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::http::Connection;

/// Good for 15 minutes from its making.
pub struct Signer {
    host: String,
    time: String,
    scope: String,
    key_id: String,
    key: Hmac<Sha256>,
}

impl Signer {
    pub fn new(host: &str, key_id: &str, secret: &str) -> Self {
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope = format!("{}/us-east-1/s3/aws4_request", &time[..8]);
        let keyed = |key: &[u8]| Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
        let first = keyed(format!("AWS4{secret}").as_bytes());
        let key = scope.split('/').fold(first, |key, part| keyed(&key.chain_update(part).finalize().into_bytes()));
        Self { host: host.into(), time, scope, key_id: key_id.into(), key }
    }

    /// `target`'s query must be sorted and encoded.
    pub fn headers(&self, method: &str, target: &str) -> String {
        const NAMES: &str = "host;x-amz-content-sha256;x-amz-date";
        let Self { host, time, scope, key_id, key } = self;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let canonical = format!(
            "{method}\n{path}\n{query}\nhost:{host}\nx-amz-content-sha256:UNSIGNED-PAYLOAD\nx-amz-date:{time}\n\n{NAMES}\nUNSIGNED-PAYLOAD"
        );
        let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hex::encode(Sha256::digest(canonical)));
        let signature = hex::encode(key.clone().chain_update(text).finalize().into_bytes());
        format!(
            "x-amz-content-sha256: UNSIGNED-PAYLOAD\r\nx-amz-date: {time}\r\n\
             authorization: AWS4-HMAC-SHA256 Credential={key_id}/{scope}, SignedHeaders={NAMES}, Signature={signature}\r\n"
        )
    }

    pub async fn call(&self, connection: &mut Connection, method: &str, target: &str, body: &[u8]) -> Result<Vec<u8>> {
        connection.call(method, target, &self.headers(method, target), body).await
    }
}
