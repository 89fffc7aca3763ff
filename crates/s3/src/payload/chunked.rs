//! The `aws-chunked` framing of a body.
//!
//! Data is passed on as it arrives, so a chunk of any size takes no memory. A wrong signature comes to light at the
//! chunk's end, which is soon enough: nothing is stored until the whole body has ended well.

use bytes::Bytes;
use futures_util::StreamExt;
use holdall_store::{Body, Code, Error, Result};
use sha2::{Digest, Sha256};

use crate::auth::v4::ChunkSigner;

const MAX_LINE: usize = 512;
const MAX_TRAILER_LINES: usize = 16;

pub struct Decoder {
    body: Body,
    /// Has arrived, and has not been used.
    unread: Bytes,
    /// Of the current chunk's data.
    left: u64,
    /// The signature that the current chunk claims, and the hash of its data so far.
    chunk: Option<(String, Sha256)>,
    signer: Option<ChunkSigner>,
    /// Known once the data has ended, with names in lower case.
    pub trailers: Vec<(String, String)>,
}

impl Decoder {
    pub fn new(body: Body, signer: Option<ChunkSigner>) -> Self {
        Self { body, unread: Bytes::new(), left: 0, chunk: None, signer, trailers: Vec::new() }
    }

    /// `None` once all the data and the trailers have been read and checked.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.left == 0 && !self.start_chunk().await? {
            self.read_trailers().await?;
            return Ok(None);
        }
        if !self.fill().await? {
            return Err(cut_short());
        }
        let data = self.unread.split_to(self.unread.len().min(usize::try_from(self.left).unwrap_or(usize::MAX)));
        self.left -= data.len() as u64;
        if let Some((_, hash)) = self.chunk.as_mut().filter(|_| self.signer.is_some()) {
            hash.update(&data);
        }
        Ok(Some(data))
    }

    /// Ends the chunk before, if any. `false` if the next is the empty one that ends the data.
    async fn start_chunk(&mut self) -> Result<bool> {
        if self.chunk.is_some() {
            if !self.line().await?.ok_or_else(cut_short)?.is_empty() {
                return Err(malformed("a chunk is longer than it says"));
            }
            self.check_chunk()?;
        }
        let line = self.line().await?.ok_or_else(cut_short)?;
        let (size, extension) = line.split_once(';').unwrap_or((&line, ""));
        self.left = u64::from_str_radix(size, 16).map_err(|_| malformed("a chunk does not start with its size"))?;
        self.chunk = Some((extension.trim_start_matches("chunk-signature=").into(), Sha256::new()));
        if self.left == 0 {
            self.check_chunk()?;
        }
        Ok(self.left > 0)
    }

    fn check_chunk(&mut self) -> Result<()> {
        match (self.chunk.take(), &mut self.signer) {
            (Some((signature, hash)), Some(signer)) => signer.check_chunk(&hash.finalize(), &signature),
            _ => Ok(()),
        }
    }

    /// Clients differ in where they put empty lines, so those are skipped.
    async fn read_trailers(&mut self) -> Result<()> {
        let wrong = |why: &str| Error::new(Code::MalformedTrailerError, format!("the body's trailers {why}"));
        let (mut signature, mut lines) = (String::new(), 0);
        while let Some(line) = self.line().await? {
            lines += 1;
            match line.split_once(':').map(|(name, value)| (name.trim().to_ascii_lowercase(), value.trim().to_owned()))
            {
                _ if lines > MAX_TRAILER_LINES => return Err(wrong("are too many")),
                Some((name, value)) if name == "x-amz-trailer-signature" => signature = value,
                Some(trailer) => self.trailers.push(trailer),
                None if line.is_empty() => {}
                None => return Err(wrong("are not name:value")),
            }
        }
        let signed: String = self.trailers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        self.signer
            .as_mut()
            .filter(|_| !signed.is_empty())
            .map_or(Ok(()), |signer| signer.check_trailers(&signed, &signature))
    }

    /// `None` at the end of the body.
    async fn line(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") && self.fill().await? {
            let seen = &self.unread[..self.unread.len().min(MAX_LINE + 1)];
            line.extend(self.unread.split_to(memchr::memchr(b'\n', seen).map_or(seen.len(), |end| end + 1)));
            if line.len() > MAX_LINE {
                return Err(malformed("a line is too long"));
            }
        }
        Ok((!line.is_empty()).then(|| String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into()))
    }

    /// `false` at the end of the body.
    async fn fill(&mut self) -> Result<bool> {
        while self.unread.is_empty() {
            let Some(bytes) = self.body.next().await.transpose()? else { return Ok(false) };
            self.unread = bytes;
        }
        Ok(true)
    }
}

fn cut_short() -> Error {
    Error::new(Code::IncompleteBody, "the body ends before its last chunk")
}

fn malformed(why: &str) -> Error {
    Error::new(Code::IncompleteBody, format!("the body is not valid aws-chunked: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn decode(framed: &[u8], piece: usize) -> Result<(Vec<u8>, Vec<(String, String)>)> {
        let pieces: Vec<_> = framed.chunks(piece).map(|piece| Ok(Bytes::copy_from_slice(piece))).collect();
        let mut decoder = Decoder::new(Body::from_stream(futures_util::stream::iter(pieces), None), None);
        let mut data = Vec::new();
        while let Some(bytes) = decoder.next().await? {
            data.extend(bytes);
        }
        Ok((data, decoder.trailers))
    }

    #[tokio::test]
    async fn a_body_decodes_however_it_is_cut_and_never_when_cut_short() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut framed, mut data) = (Vec::new(), Vec::new());
            for _ in 0..rng.usize(..5) {
                let chunk: Vec<u8> = (0..rng.usize(1..700)).map(|_| b"\r\n0a;"[rng.usize(..5)]).collect();
                framed.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat());
                data.extend(chunk);
            }
            let short = rng.usize(..=framed.len());
            framed.extend(b"0\r\nX-Name: value\r\n\r\n");
            let piece = rng.usize(1..900);
            assert_eq!(decode(&framed, piece).await.unwrap(), (data, vec![("x-name".into(), "value".into())]));
            assert_eq!(decode(&framed[..short], piece).await.unwrap_err().code, Code::IncompleteBody);
        }
    }
}
