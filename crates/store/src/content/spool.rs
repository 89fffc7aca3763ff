//! A body held back until its hash is known, because the hash names the blob that it goes to.

use std::io::SeekFrom;

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use crate::{Body, Result};

/// Anything larger waits in an unnamed temporary file.
const IN_MEMORY: usize = 1 << 20;

pub(super) struct Spool {
    /// BLAKE3, in hex.
    pub hash: String,
    pub size: u64,
    held: Held,
}

enum Held {
    Memory(Bytes),
    File(File),
}

impl Spool {
    pub async fn fill(mut body: Body) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        let held = if body.peek(IN_MEMORY + 1).await?.len() <= IN_MEMORY {
            let bytes = body.bytes().await?;
            hasher.update(&bytes);
            Held::Memory(bytes)
        } else {
            let mut file = File::from_std(tempfile::tempfile()?);
            while let Some(chunk) = body.next().await.transpose()? {
                hasher.update(&chunk);
                file.write_all(&chunk).await?;
            }
            file.flush().await?;
            Held::File(file)
        };
        Ok(Self { hash: hasher.finalize().to_hex().to_string(), size: hasher.count(), held })
    }

    /// The bytes again. Each body must be finished with before the next is asked for.
    pub async fn body(&self) -> Result<Body> {
        match &self.held {
            Held::Memory(bytes) => Ok(bytes.clone().into()),
            Held::File(file) => {
                let mut file = file.try_clone().await?;
                file.seek(SeekFrom::Start(0)).await?;
                Ok(Body::from_file(file, self.size))
            }
        }
    }
}
