//! The checksums that a client may send with an object and ask for later.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crc_fast::CrcAlgorithm;
use serde::{Deserialize, Serialize};
use sha2::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Crc32,
    Crc32c,
    Crc64Nvme,
    Sha1,
    Sha256,
}

impl Algorithm {
    pub const ALL: [Self; 5] = [Self::Crc32, Self::Crc32c, Self::Crc64Nvme, Self::Sha1, Self::Sha256];

    /// S3's spelling.
    pub fn name(self) -> &'static str {
        match self {
            Self::Crc32 => "CRC32",
            Self::Crc32c => "CRC32C",
            Self::Crc64Nvme => "CRC64NVME",
            Self::Sha1 => "SHA1",
            Self::Sha256 => "SHA256",
        }
    }

    pub fn hasher(self) -> Hasher {
        let state = match self.crc() {
            Some((crc, _)) => State::Crc(Box::new(crc_fast::Digest::new(crc))),
            None if self == Self::Sha1 => State::Sha1(sha1::Sha1::new()),
            None => State::Sha256(sha2::Sha256::new()),
        };
        Hasher { algorithm: self, state }
    }

    /// The CRC and its width in bytes.
    fn crc(self) -> Option<(CrcAlgorithm, usize)> {
        match self {
            Self::Crc32 => Some((CrcAlgorithm::Crc32IsoHdlc, 4)),
            Self::Crc32c => Some((CrcAlgorithm::Crc32Iscsi, 4)),
            Self::Crc64Nvme => Some((CrcAlgorithm::Crc64Nvme, 8)),
            Self::Sha1 | Self::Sha256 => None,
        }
    }
}

/// What the checksum of a multipart object covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChecksumScope {
    /// The object's bytes. Only CRCs can be joined this way.
    FullObject,
    /// The checksums of the parts.
    Composite,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub algorithm: Algorithm,
    /// Base64, followed by `-` and the number of parts when composite.
    pub value: String,
}

impl Checksum {
    pub fn new(algorithm: Algorithm, digest: &[u8]) -> Self {
        Self { algorithm, value: STANDARD.encode(digest) }
    }

    pub fn scope(&self) -> ChecksumScope {
        if self.value.contains('-') { ChecksumScope::Composite } else { ChecksumScope::FullObject }
    }

    /// The checksum of an object, from each part's checksum and size. `None` if they cannot be joined.
    pub(crate) fn of_parts(algorithm: Algorithm, scope: ChecksumScope, parts: &[(&Self, u64)]) -> Option<Self> {
        let digest = |part: &Self| STANDARD.decode(&part.value).ok().filter(|_| part.algorithm == algorithm);
        match scope {
            ChecksumScope::Composite => {
                let mut hasher = algorithm.hasher();
                for (part, _) in parts {
                    hasher.update(&digest(part)?);
                }
                Some(Self { algorithm, value: format!("{}-{}", hasher.finish().value, parts.len()) })
            }
            ChecksumScope::FullObject => {
                let (crc, width) = algorithm.crc()?;
                let mut whole = crc_fast::checksum(crc, &[]);
                for (part, size) in parts {
                    let value = digest(part)?.iter().fold(0, |value, byte| value << 8 | u64::from(*byte));
                    whole = crc_fast::checksum_combine(crc, whole, value, *size);
                }
                Some(Self::new(algorithm, &whole.to_be_bytes()[8 - width..]))
            }
        }
    }
}

pub struct Hasher {
    algorithm: Algorithm,
    state: State,
}

enum State {
    Crc(Box<crc_fast::Digest>),
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.state {
            State::Crc(crc) => crc.update(bytes),
            State::Sha1(sha) => sha.update(bytes),
            State::Sha256(sha) => sha.update(bytes),
        }
    }

    pub fn finish(self) -> Checksum {
        let width = self.algorithm.crc().map_or(0, |(_, width)| width);
        match self.state {
            State::Crc(crc) => Checksum::new(self.algorithm, &crc.finalize().to_be_bytes()[8 - width..]),
            State::Sha1(sha) => Checksum::new(self.algorithm, &sha.finalize()),
            State::Sha256(sha) => Checksum::new(self.algorithm, &sha.finalize()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checksum(algorithm: Algorithm, bytes: &[u8]) -> Checksum {
        let mut hasher = algorithm.hasher();
        hasher.update(bytes);
        hasher.finish()
    }

    #[test]
    fn crcs_give_their_catalogue_check_values_and_join() {
        let checks = [
            (Algorithm::Crc32, "cbf43926"),
            (Algorithm::Crc32c, "e3069283"),
            (Algorithm::Crc64Nvme, "ae8b14860a799888"),
        ];
        for (algorithm, check) in checks {
            let whole = checksum(algorithm, b"123456789");
            assert_eq!(whole, Checksum::new(algorithm, &hex::decode(check).unwrap()));
            let parts = [b"1234".as_slice(), b"56789", b""].map(|part| (checksum(algorithm, part), part.len() as u64));
            let parts: Vec<_> = parts.iter().map(|(checksum, size)| (checksum, *size)).collect();
            assert_eq!(Checksum::of_parts(algorithm, ChecksumScope::FullObject, &parts), Some(whole));
        }
    }
}
