//! Signature Version 4: checking it in a header, a query and the chunks of a body, and presigning with it.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use holdall_http::download::parse_date;
use holdall_http::{PublicUrl, Query, header_text};
use holdall_store::{Caller, Code, Error, ObjectRef, PATH_ESCAPES, Result, Store, Timestamp};
use http::{Method, header, request};
use percent_encoding::{AsciiSet, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::{MAX_PRESIGNED_SECONDS, MAX_SKEW_SECONDS, Signing, joined_values, key_holder, mismatch, same_signature};
use crate::error::{denied, invalid_request};
use crate::target::Address;
use crate::time::{format_compact, parse_compact};

pub const ALGORITHM: &str = "AWS4-HMAC-SHA256";
pub const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";
const EMPTY_SHA256: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
const MAX_SIGNED_HEADERS: usize = 100;
pub const QUERY_ESCAPES: &AsciiSet = &PATH_ESCAPES.add(b'/');

/// A key for one day and region.
#[derive(Clone)]
pub struct Signer {
    key: [u8; 32],
    scope: Arc<str>,
}

thread_local! {
    /// The last signer and its secret. Deriving one is two thirds of the hashing in a request.
    static LAST_SIGNER: RefCell<Option<(String, Signer)>> = const { RefCell::new(None) };
}

impl Signer {
    fn new(secret: &str, scope: &str) -> Self {
        LAST_SIGNER.with_borrow_mut(|last| match last {
            // Both secrets are the server's own, so the time that this takes tells a caller nothing that they chose.
            Some((known, signer)) if *signer.scope == *scope && known == secret => signer.clone(),
            _ => last.insert((secret.into(), Self::derive(secret, scope))).1.clone(),
        })
    }

    fn derive(secret: &str, scope: &str) -> Self {
        let mut parts = scope.split('/');
        let first = hmac(["AWS4", secret].concat().as_bytes(), &[parts.next().unwrap_or_default()]);
        Self { key: parts.fold(first, |key, part| hmac(&key, &[part])), scope: scope.into() }
    }

    /// Reads `ID/DATE/REGION/s3/aws4_request`. Any region will do. `malformed` is the code for one that is not so.
    pub fn of_credential<'s>(
        store: &'s Store,
        credential: &str,
        time: &str,
        malformed: Code,
    ) -> Result<(&'s Caller, Self)> {
        let (key_id, scope) = credential.split_once('/').unwrap_or_default();
        match scope.split('/').collect::<Vec<_>>()[..] {
            [date, _region, "s3", "aws4_request"] if time.get(..8) == Some(date) => {
                let (caller, secret) = key_holder(store, key_id)?;
                Ok((caller, Self::new(secret, scope)))
            }
            _ => Err(Error::new(
                malformed,
                "the credential is not ID/DATE/REGION/s3/aws4_request, with the request's date",
            )),
        }
    }

    /// Signs the lines, joined.
    pub fn sign(&self, lines: &[&str]) -> String {
        hex::encode(hmac(&self.key, lines))
    }

    fn sign_request(&self, time: &str, canonical: &[u8]) -> String {
        self.sign(&[ALGORITHM, time, &self.scope, hex::Buffer::<32>::new().format(&Sha256::digest(canonical).into())])
    }
}

fn hmac(key: &[u8], lines: &[&str]) -> [u8; 32] {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    for (index, line) in lines.iter().enumerate() {
        mac.update(if index > 0 { b"\n" } else { b"" });
        mac.update(line.as_bytes());
    }
    mac.finalize().into_bytes().into()
}

/// What a client says that it signed.
struct Claim<'a> {
    time: &'a str,
    signed_headers: &'a str,
    signature: &'a str,
    payload_hash: &'a str,
}

pub fn check_header(
    store: &Store,
    head: &request::Parts,
    query: &Query,
    addresses: &[Address],
    fields: &str,
) -> Result<(Caller, Signing)> {
    let field = |name: &str| {
        let value = fields.split(',').find_map(|field| field.trim().strip_prefix(name)?.strip_prefix('='));
        value.ok_or_else(|| {
            Error::new(Code::AuthorizationHeaderMalformed, format!("the Authorization header has no {name}"))
        })
    };
    let (credential, signed_headers, signature) = (field("Credential")?, field("SignedHeaders")?, field("Signature")?);
    let date =
        header_text(&head.headers, "x-amz-date").or(header_text(&head.headers, header::DATE)).unwrap_or_default();
    let signed_at = parse_compact(date)
        .or_else(|| parse_date(date))
        .ok_or_else(|| denied("the request has no valid x-amz-date or Date"))?;
    let time = if date.len() == 16 { Cow::from(date) } else { format_compact(signed_at).into() };
    let (caller, signer) = Signer::of_credential(store, credential, &time, Code::AuthorizationHeaderMalformed)?;
    let now = store.now();
    if (signed_at.seconds() - now.seconds()).abs() > MAX_SKEW_SECONDS {
        let message = format!("the request was signed at {signed_at}, over 15 minutes from the server's time, {now}");
        return Err(Error::new(Code::RequestTimeTooSkewed, message));
    }
    let has_body = head.headers.contains_key(header::TRANSFER_ENCODING)
        || head.headers.get(header::CONTENT_LENGTH).is_some_and(|length| length != "0");
    let payload_hash = header_text(&head.headers, "x-amz-content-sha256").or((!has_body).then_some(EMPTY_SHA256));
    let payload_hash = payload_hash.ok_or_else(|| {
        invalid_request("a signed request with a body needs x-amz-content-sha256")
            .with_hint("Send the body's SHA-256, or UNSIGNED-PAYLOAD.")
    })?;
    let signing =
        check(head, query, addresses, signer, &Claim { time: &time, signed_headers, signature, payload_hash })?;
    Ok((caller.clone(), signing))
}

pub fn check_query(
    store: &Store,
    head: &request::Parts,
    query: &Query,
    addresses: &[Address],
) -> Result<(Caller, Signing)> {
    let malformed = |why: String| Error::new(Code::AuthorizationQueryParametersError, why);
    let field = |name: &str| query.get(name).ok_or_else(|| malformed(format!("the presigned URL has no {name}")));
    if field("X-Amz-Algorithm")? != ALGORITHM {
        return Err(malformed(format!("X-Amz-Algorithm must be {ALGORITHM}")));
    }
    let (time, signed_headers, signature) =
        (field("X-Amz-Date")?, field("X-Amz-SignedHeaders")?, field("X-Amz-Signature")?);
    let signed_at = parse_compact(time).ok_or_else(|| malformed("X-Amz-Date is not as in 20270102T030405Z".into()))?;
    let lifetime = field("X-Amz-Expires")?.parse().ok().filter(|seconds| *seconds <= MAX_PRESIGNED_SECONDS);
    let lifetime = lifetime.ok_or_else(|| {
        malformed(format!("X-Amz-Expires must be a number of at most {MAX_PRESIGNED_SECONDS}, which is 7 days"))
    })?;
    let (caller, signer) =
        Signer::of_credential(store, field("X-Amz-Credential")?, time, Code::AuthorizationQueryParametersError)?;
    let now = store.now();
    if now >= Timestamp::from_seconds(signed_at.seconds().saturating_add(lifetime)) {
        return Err(denied("Request has expired"));
    }
    // Or a date in the future would get round the seven days.
    if signed_at.seconds() - now.seconds() > MAX_SKEW_SECONDS {
        return Err(denied("Request is not valid yet"));
    }
    let payload_hash = query.get("X-Amz-Content-Sha256").or(header_text(&head.headers, "x-amz-content-sha256"));
    let claim = Claim { time, signed_headers, signature, payload_hash: payload_hash.unwrap_or(UNSIGNED_PAYLOAD) };
    Ok((caller.clone(), check(head, query, addresses, signer, &claim)?))
}

fn check(
    head: &request::Parts,
    query: &Query,
    addresses: &[Address],
    signer: Signer,
    claim: &Claim,
) -> Result<Signing> {
    // A name given again and again would have its value copied each time, before any secret is needed.
    let signed: Vec<&str> = claim.signed_headers.split(';').take(MAX_SIGNED_HEADERS + 1).collect();
    let has = |names: &[&str], name: &str| names.iter().any(|listed| listed.eq_ignore_ascii_case(name));
    if signed.len() > MAX_SIGNED_HEADERS || (1..signed.len()).any(|index| has(&signed[..index], signed[index])) {
        return Err(Error::new(
            Code::AuthorizationHeaderMalformed,
            "the list of signed headers has repeats, or is too long",
        ));
    }
    // An added x-amz-copy-source would turn a presigned PUT into a read with the signer's rights. The payload's hash
    // has a line of its own in what is signed, and CloudFront adds its request id to whatever it passes on.
    let needs_signing =
        |name: &&str| name.starts_with("x-amz-") && !matches!(*name, "x-amz-content-sha256" | "x-amz-cf-id");
    if let Some(name) = head
        .headers
        .keys()
        .map(|name| name.as_str())
        .filter(needs_signing)
        .chain(["host"])
        .find(|name| !has(&signed, name))
    {
        return Err(denied(format!("the header {name:.64} is not signed")));
    }
    let query = canonical_query(
        query.0.iter().filter(|(name, _)| name != "X-Amz-Signature").map(|(name, value)| (&**name, &**value)),
    );
    let matches = addresses.iter().any(|address| {
        let canonical = canonical_request(&head.method, &address.path, &query, claim, |name, text| match name {
            "host" => text.extend(address.host.as_bytes()),
            _ => joined_values(head, name, text, collapse_spaces),
        });
        same_signature(&signer.sign_request(claim.time, &canonical), claim.signature)
    });
    if !matches {
        return Err(mismatch());
    }
    let chunks = claim.payload_hash.starts_with("STREAMING-AWS4").then(|| ChunkSigner {
        signer,
        time: claim.time.into(),
        previous: claim.signature.into(),
    });
    Ok(Signing { chunks, unchecked: false })
}

fn canonical_query<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let encode = |text| utf8_percent_encode(text, QUERY_ESCAPES).to_string();
    let mut pairs: Vec<_> = pairs.map(|(name, value)| (encode(name), encode(value))).collect();
    pairs.sort_unstable();
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&")
}

fn canonical_request(
    method: &Method,
    path: &str,
    query: &str,
    claim: &Claim,
    value_of: impl Fn(&str, &mut Vec<u8>),
) -> Vec<u8> {
    let mut text = Vec::with_capacity(512);
    let add = |text: &mut Vec<u8>, parts: &[&str]| parts.iter().for_each(|part| text.extend(part.as_bytes()));
    add(&mut text, &[method.as_str(), "\n", path, "\n", query, "\n"]);
    for name in claim.signed_headers.split(';') {
        add(&mut text, &[name, ":"]);
        value_of(name, &mut text);
        text.push(b'\n');
    }
    add(&mut text, &["\n", claim.signed_headers, "\n", claim.payload_hash]);
    text
}

fn collapse_spaces(value: &[u8], text: &mut Vec<u8>) {
    for (index, word) in value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).enumerate() {
        text.extend((index > 0).then_some(b' '));
        text.extend(word);
    }
}

/// A URL that lets its holder make one request as the key `(id, secret)`.
pub fn presign(
    base: &PublicUrl,
    method: &Method,
    object: &ObjectRef,
    (id, secret): (&str, &str),
    now: Timestamp,
    seconds: i64,
) -> String {
    let time = format_compact(now);
    let signer = Signer::new(secret, &format!("{}/us-east-1/s3/aws4_request", &time[..8]));
    let (credential, seconds) = (format!("{id}/{}", signer.scope), seconds.to_string());
    let parameters = [
        ("X-Amz-Algorithm", ALGORITHM),
        ("X-Amz-Credential", &credential),
        ("X-Amz-Date", &time),
        ("X-Amz-Expires", &seconds),
        ("X-Amz-SignedHeaders", "host"),
    ];
    let (path, query) = (object.url_path(), canonical_query(parameters.into_iter()));
    let claim = Claim { time: &time, signed_headers: "host", signature: "", payload_hash: UNSIGNED_PAYLOAD };
    let canonical = canonical_request(method, &format!("{}/{path}", base.path), &query, &claim, |_, text| {
        text.extend(base.authority.bytes())
    });
    format!("{base}/{path}?{query}&X-Amz-Signature={}", signer.sign_request(&time, &canonical))
}

/// Each chunk's signature covers the one before, starting from the request's.
pub struct ChunkSigner {
    signer: Signer,
    time: String,
    previous: String,
}

impl ChunkSigner {
    pub fn check_chunk(&mut self, sha256: &[u8], signature: &str) -> Result<()> {
        self.check("AWS4-HMAC-SHA256-PAYLOAD", &format!("{EMPTY_SHA256}\n{}", hex::encode(sha256)), signature)
    }

    pub fn check_trailers(&mut self, trailers: &str, signature: &str) -> Result<()> {
        self.check("AWS4-HMAC-SHA256-TRAILER", &hex::encode(Sha256::digest(trailers)), signature)
    }

    fn check(&mut self, kind: &str, hashes: &str, signature: &str) -> Result<()> {
        self.previous = self.signer.sign(&[kind, &self.time, &self.signer.scope, &self.previous, hashes]);
        if same_signature(&self.previous, signature) { Ok(()) } else { Err(mismatch().about("a chunk of the body")) }
    }
}

/// The worked examples of Amazon's S3 API reference, under "Authenticating Requests (AWS Signature Version 4)".
#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY";
    const TIME: &str = "20130524T000000Z";

    fn signer() -> Signer {
        Signer::new(SECRET, "20130524/us-east-1/s3/aws4_request")
    }

    fn accepts(uri: &str, headers: &[(&str, &str)], signed_headers: &str, payload_hash: &str, signature: &str) -> bool {
        let request =
            headers.iter().fold(http::Request::get(uri), |request, (name, value)| request.header(*name, *value));
        let (head, ()) = request.body(()).unwrap().into_parts();
        let address =
            Address { host: "examplebucket.s3.amazonaws.com".into(), path: head.uri.path().into(), host_bucket: None };
        let claim = Claim { time: TIME, signed_headers, signature, payload_hash };
        check(&head, &Query::parse(head.uri.query()).unwrap(), &[address], signer(), &claim).is_ok()
    }

    #[test]
    fn headers_and_queries() {
        let headers = [("x-amz-content-sha256", EMPTY_SHA256), ("x-amz-date", TIME), ("range", "bytes=0-9")];
        let (all, ranged) = (
            "host;range;x-amz-content-sha256;x-amz-date",
            "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41",
        );
        assert!(accepts("/test.txt", &headers, all, EMPTY_SHA256, ranged));
        assert!(!accepts("/test.txt?acl", &headers, all, EMPTY_SHA256, ranged));
        let listed = "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7";
        assert!(accepts(
            "/?prefix=J&max-keys=2",
            &headers[..2],
            "host;x-amz-content-sha256;x-amz-date",
            EMPTY_SHA256,
            listed
        ));
        let presigned = "/test.txt?X-Amz-Algorithm=AWS4-HMAC-SHA256\
            &X-Amz-Credential=AKIAIOSFODNN7EXAMPLE%2F20130524%2Fus-east-1%2Fs3%2Faws4_request\
            &X-Amz-Date=20130524T000000Z&X-Amz-Expires=86400&X-Amz-SignedHeaders=host";
        assert!(accepts(
            presigned,
            &[],
            "host",
            UNSIGNED_PAYLOAD,
            "aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404"
        ));
    }

    #[test]
    fn chunks() {
        let previous = "4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9".into();
        let mut chunks = ChunkSigner { signer: signer(), time: TIME.into(), previous };
        let signed = [
            (65536, "ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648"),
            (1024, "0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497"),
            (0, "b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9"),
        ];
        for (length, signature) in signed {
            chunks.check_chunk(&Sha256::digest(vec![b'a'; length]), signature).unwrap();
        }
        assert!(chunks.check_chunk(&Sha256::digest([]), signed[2].1).is_err());
    }
}
