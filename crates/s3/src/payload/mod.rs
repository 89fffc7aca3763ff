//! A request's body: unframed, and checked against every hash that the request gives.

mod chunked;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use holdall_http::{header_text, parse_number};
use holdall_store::{Algorithm, Body, Checksum, Code, Error, Hasher, Result};
use http::{HeaderMap, header};
use sha2::{Digest, Sha256};

use crate::auth::Signing;
use crate::auth::v4::UNSIGNED_PAYLOAD;
use crate::error::{invalid_request, not_implemented};
use chunked::Decoder;

/// Set when the body has ended well.
pub type LateChecksum = Option<Arc<OnceLock<Checksum>>>;

pub fn checksum_header(algorithm: Algorithm) -> &'static str {
    match algorithm {
        Algorithm::Crc32 => "x-amz-checksum-crc32",
        Algorithm::Crc32c => "x-amz-checksum-crc32c",
        Algorithm::Crc64Nvme => "x-amz-checksum-crc64nvme",
        Algorithm::Sha1 => "x-amz-checksum-sha1",
        Algorithm::Sha256 => "x-amz-checksum-sha256",
    }
}

/// The name of a checksum's element in XML.
pub fn checksum_element(algorithm: Algorithm) -> String {
    format!("Checksum{}", algorithm.name())
}

pub fn algorithm_named(name: &str) -> Result<Algorithm> {
    let found = Algorithm::ALL.into_iter().find(|algorithm| algorithm.name().eq_ignore_ascii_case(name));
    found.ok_or_else(|| not_implemented(format_args!("the checksum {name:.32}")))
}

fn algorithm_of_header(name: &str) -> Option<Algorithm> {
    Algorithm::ALL.into_iter().find(|algorithm| checksum_header(*algorithm).eq_ignore_ascii_case(name))
}

pub fn is_checksum_of_nothing(header: &str, value: &str) -> bool {
    algorithm_of_header(header).is_some_and(|algorithm| algorithm.hasher().finish().value == value)
}

/// The one checksum that the headers give, if any.
pub fn given_checksum(headers: &HeaderMap) -> Result<Option<Checksum>> {
    let value_of = |algorithm| {
        headers.get(checksum_header(algorithm)).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
    };
    let mut given =
        Algorithm::ALL.into_iter().filter_map(|algorithm| Some(Checksum { algorithm, value: value_of(algorithm)? }));
    match (given.next(), given.next()) {
        (_, Some(_)) => Err(invalid_request("a request may give only one x-amz-checksum- header")),
        (first, None) => Ok(first),
    }
}

pub fn open(
    body: Body,
    headers: &HeaderMap,
    signing: &mut Signing,
    wanted: Option<Algorithm>,
) -> Result<(Body, LateChecksum)> {
    let (mut length, mut sha256) = (body.length(), None);
    let is_framed =
        header_text(headers, header::CONTENT_ENCODING).is_some_and(|encodings| encodings.contains("aws-chunked"));
    let source = match header_text(headers, "x-amz-content-sha256").unwrap_or(UNSIGNED_PAYLOAD) {
        "STREAMING-UNSIGNED-PAYLOAD-TRAILER" => Source::Chunked(Box::new(Decoder::new(body, None))),
        "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" | "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER"
            if signing.chunks.is_some() || signing.unchecked =>
        {
            Source::Chunked(Box::new(Decoder::new(body, signing.chunks.take())))
        }
        other if other.starts_with("STREAMING-") => {
            return Err(not_implemented(format_args!("{other:.64} with this signature")));
        }
        // Stored as it is, the framing would become content.
        _ if is_framed && headers.contains_key("x-amz-decoded-content-length") => {
            return Err(invalid_request(
                "an aws-chunked body needs an x-amz-content-sha256 that starts with STREAMING-",
            ));
        }
        UNSIGNED_PAYLOAD => Source::Plain(body),
        hash => {
            let digest = hex::decode(hash).ok().filter(|digest| digest.len() == 32);
            let digest = digest.ok_or_else(|| {
                Error::invalid("x-amz-content-sha256 is neither a SHA-256 in hex nor UNSIGNED-PAYLOAD")
            })?;
            sha256 = Some((Sha256::new(), digest));
            Source::Plain(body)
        }
    };
    if let Source::Chunked(_) = source {
        let name = "x-amz-decoded-content-length";
        length = header_text(headers, name).map(|length| parse_number(name, length)).transpose()?;
    }
    let expected = match (header_text(headers, "x-amz-trailer"), given_checksum(headers)?) {
        (Some(name), None) => {
            let algorithm = algorithm_of_header(name.trim())
                .ok_or_else(|| not_implemented(format_args!("the trailer {name:.64}")))?;
            Some((algorithm, Expected::InTrailer))
        }
        (Some(_), Some(_)) => return Err(invalid_request("a checksum may be in a header or in a trailer, not both")),
        (None, Some(given)) => Some((given.algorithm, Expected::Given(given.value))),
        (None, None) => wanted.map(|algorithm| (algorithm, Expected::Any)),
    };
    if let Some(((sent, _), wanted)) = expected.as_ref().zip(wanted).filter(|((sent, _), wanted)| sent != wanted) {
        return Err(invalid_request(format!("the checksum must be {}, not {}", wanted.name(), sent.name())));
    }
    Ok(Verifier::wrap(source, length, sha256, expected))
}

/// `body`, computing its checksum as it passes, and checking it if there is an `expected` one.
pub fn with_checksum(body: Body, algorithm: Option<Algorithm>, expected: Option<String>) -> (Body, LateChecksum) {
    let length = body.length();
    Verifier::wrap(
        Source::Plain(body),
        length,
        None,
        algorithm.map(|algorithm| (algorithm, expected.map_or(Expected::Any, Expected::Given))),
    )
}

enum Source {
    Plain(Body),
    Chunked(Box<Decoder>),
}

enum Expected {
    Given(String),
    InTrailer,
    Any,
}

struct Verifier {
    source: Source,
    /// With the digest that was signed.
    sha256: Option<(Sha256, Vec<u8>)>,
    checksum: Option<(Hasher, Expected, Arc<OnceLock<Checksum>>)>,
}

impl Verifier {
    fn wrap(
        source: Source,
        length: Option<u64>,
        sha256: Option<(Sha256, Vec<u8>)>,
        expected: Option<(Algorithm, Expected)>,
    ) -> (Body, LateChecksum) {
        let late: LateChecksum = expected.is_some().then(Arc::default);
        let checksum =
            expected.zip(late.clone()).map(|((algorithm, expected), late)| (algorithm.hasher(), expected, late));
        let verifier = match (source, sha256, checksum) {
            (Source::Plain(body), None, None) => return (body, None),
            (source, sha256, checksum) => Self { source, sha256, checksum },
        };
        let chunks = stream::try_unfold(verifier, |mut verifier| async {
            match verifier.next().await? {
                Some(bytes) => Ok(Some((bytes, verifier))),
                None => verifier.finish().map(|()| None),
            }
        });
        (Body::from_stream(chunks, length), late)
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let next = match &mut self.source {
            Source::Plain(body) => body.next().await.transpose()?,
            Source::Chunked(decoder) => decoder.next().await?,
        };
        if let Some(bytes) = &next {
            self.sha256.iter_mut().for_each(|(hash, _)| hash.update(bytes));
            self.checksum.iter_mut().for_each(|(hasher, ..)| hasher.update(bytes));
        }
        Ok(next)
    }

    fn finish(self) -> Result<()> {
        if self.sha256.is_some_and(|(hash, signed)| hash.finalize()[..] != signed) {
            return Err(Error::new(
                Code::XAmzContentSHA256Mismatch,
                "the body does not have the SHA-256 that was signed",
            ));
        }
        let trailers = match self.source {
            Source::Chunked(decoder) => decoder.trailers,
            Source::Plain(_) => Vec::new(),
        };
        let wrong_trailers =
            || Error::new(Code::MalformedTrailerError, "the body's trailers are not the one that x-amz-trailer names");
        let Some((hasher, expected, late)) = self.checksum else {
            return if trailers.is_empty() { Ok(()) } else { Err(wrong_trailers()) };
        };
        let computed = hasher.finish();
        let expected = match (&expected, &trailers[..]) {
            (Expected::Any, []) => &computed.value,
            (Expected::Given(value), []) => value,
            (Expected::InTrailer, [(name, value)]) if name == checksum_header(computed.algorithm) => value,
            _ => return Err(wrong_trailers()),
        };
        if *expected != computed.value {
            let message = format!("the body does not have the {} checksum that was given", computed.algorithm.name());
            return Err(Error::new(Code::BadDigest, message));
        }
        late.get_or_init(|| computed);
        Ok(())
    }
}
