//! An S3 client that shares no code with the server's signatures.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::harness::*;

pub const UNSIGNED: &str = "UNSIGNED-PAYLOAD";

#[derive(Clone)]
pub struct S3Client {
    pub url: String,
    /// The host and the start of the path that are signed, which behind a proxy are not those that are sent.
    pub signed_host: String,
    pub signed_prefix: String,
    pub key: (String, String),
    pub time: jiff::Timestamp,
}

pub type Headers<'a> = &'a [(&'a str, &'a str)];

impl Server {
    pub fn s3(&self) -> S3Client {
        self.s3_as("master", MASTER_KEY)
    }

    pub fn s3_as(&self, id: &str, secret: &str) -> S3Client {
        S3Client::at(&self.url, id, secret)
    }
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Percent-encodes all but the unreserved characters and `keep`.
pub fn escape(text: &str, keep: &str) -> String {
    let is_kept = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || keep.as_bytes().contains(&byte);
    text.bytes().map(|byte| if is_kept(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") }).collect()
}

impl S3Client {
    pub fn at(url: &str, id: &str, secret: &str) -> Self {
        let (signed_host, key) = (url.trim_start_matches("http://").into(), (id.into(), secret.into()));
        Self { url: url.into(), signed_host, signed_prefix: String::new(), key, time: jiff::Timestamp::now() }
    }

    pub fn date(&self) -> String {
        self.time.strftime("%Y%m%dT%H%M%SZ").to_string()
    }

    pub fn scope(&self) -> String {
        format!("{}/us-east-1/s3/aws4_request", &self.date()[..8])
    }

    pub fn sign(&self, text: &str) -> String {
        let mac = |key: Vec<u8>, text: &str| {
            Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(text).finalize().into_bytes().to_vec()
        };
        hex::encode(self.scope().split('/').chain([text]).fold(format!("AWS4{}", self.key.1).into_bytes(), mac))
    }

    /// `target` is an encoded path and query. Returns the names signed, and the signature.
    fn signature(&self, method: &str, target: &str, headers: Headers, payload: &str) -> (String, String) {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut pairs: Vec<_> =
            query.split_terminator('&').map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
        pairs.sort_unstable();
        let query = pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&");
        let mut headers: Vec<_> =
            headers.iter().copied().filter(|(name, _)| *name != "host").chain([("host", &*self.signed_host)]).collect();
        headers.sort_unstable();
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let canonical = format!("{method}\n{}{path}\n{query}\n{lines}\n{names}\n{payload}", self.signed_prefix);
        (names, self.sign(&format!("AWS4-HMAC-SHA256\n{}\n{}\n{}", self.date(), self.scope(), sha256(canonical))))
    }

    /// `headers`, with those that sign the request. The last is `authorization`.
    pub fn signed_headers(&self, method: &str, target: &str, headers: Headers, payload: &str) -> Vec<(String, String)> {
        let date = self.date();
        let headers = [headers, &[("x-amz-date", &date), ("x-amz-content-sha256", payload)]].concat();
        let (names, signature) = self.signature(method, target, &headers, payload);
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={names}, Signature={signature}",
            self.key.0,
            self.scope()
        );
        headers
            .into_iter()
            .chain([("authorization", &*authorization)])
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    pub fn send_signed(&self, method: &str, target: &str, headers: &[(String, String)], body: &[u8]) -> Reply {
        let headers: Vec<_> = headers.iter().map(|(name, value)| (&**name, &**value)).collect();
        fetch(method, &format!("{}{target}", self.url), &headers, body)
    }

    pub fn send(&self, method: &str, target: &str, headers: Headers, body: impl AsRef<[u8]>) -> Reply {
        self.send_signed(method, target, &self.signed_headers(method, target, headers, &sha256(&body)), body.as_ref())
    }

    #[track_caller]
    pub fn ok(&self, method: &str, target: &str, headers: Headers, body: impl AsRef<[u8]>) -> Reply {
        let reply = self.send(method, target, headers, body);
        assert!(reply.status < 300, "{method} {target}: {} {}", reply.status, reply.text());
        reply
    }

    #[track_caller]
    pub fn put(&self, target: &str, body: impl AsRef<[u8]>) -> Reply {
        self.ok("PUT", target, &[], body)
    }

    pub fn get(&self, target: &str) -> Reply {
        self.send("GET", target, &[], "")
    }

    pub fn presign(&self, method: &str, target: &str, seconds: i64) -> String {
        let credential = escape(&format!("{}/{}", self.key.0, self.scope()), "");
        let target = format!(
            "{target}{}X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential={credential}&X-Amz-Date={}&X-Amz-Expires={seconds}\
             &X-Amz-SignedHeaders=host",
            if target.contains('?') { '&' } else { '?' },
            self.date(),
        );
        format!("{}{target}&X-Amz-Signature={}", self.url, self.signature(method, &target, &[], UNSIGNED).1)
    }
}

impl Reply {
    /// The text of each element with this name, still escaped.
    pub fn all(&self, name: &str) -> Vec<&str> {
        self.text()
            .split(&format!("<{name}>"))
            .skip(1)
            .filter_map(|rest| rest.split(&format!("</{name}>")).next())
            .collect()
    }

    #[track_caller]
    pub fn one(&self, name: &str) -> &str {
        self.all(name).first().unwrap_or_else(|| panic!("no {name} in {}", self.text()))
    }

    /// The status and the error's code, as in `404 NoSuchKey`.
    pub fn outcome(&self) -> String {
        let code = (self.status >= 400).then(|| self.all("Code").join(""));
        format!("{} {}", self.status, code.unwrap_or_default()).trim().into()
    }
}
