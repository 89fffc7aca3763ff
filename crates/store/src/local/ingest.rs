//! Turns a body into a blob that a transaction can name: hashed and, unless it is small, in a synced file.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use fast_md5::Md5;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{JoinHandle, spawn_blocking};

use super::Engine;
use super::blob_file::BlobWriter;
use super::buffer::Buffer;
use super::vault::{StagedFile, Vault};
use crate::budget::holding;
use crate::{Body, Error, Integrity, Result};

/// Bodies up to this size are stored in the database, where many share one sync. Around here a file gets cheaper.
pub const INLINE_LIMIT: usize = 64 << 10;

/// Full buffers that may wait to be hashed and written, beyond one for each upload. A lone upload gets a queue long
/// enough to ride out the disk's pauses, and a crowd takes no more memory for it.
static SHARED_PLACES: Semaphore = Semaphore::const_new(16);

/// Threads that hash and write. More would only take memory, and each other's place in the processor's cache.
static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(2 * std::thread::available_parallelism().map_or(1, usize::from)));

/// So that a long upload lets others in.
const TURN_BUFFERS: usize = 32;

pub(super) struct NewBlob {
    pub hash: blake3::Hash,
    pub md5: [u8; 16],
    pub size: u64,
    pub place: Place,
}

pub(super) enum Place {
    Inline { bytes: Bytes, crc32c: u32 },
    File(Arc<StagedFile>),
}

pub(super) async fn ingest(engine: &Arc<Engine>, mut body: Body, integrity: &Integrity) -> Result<NewBlob> {
    engine.admit_content(body.length()).await?;
    let small = body.length().is_none_or(|length| length <= INLINE_LIMIT as u64)
        && body.peek(INLINE_LIMIT + 1).await?.len() <= INLINE_LIMIT;
    let blob =
        if small { inline(body.bytes().await?) } else { Box::pin(write_file(engine.vault.clone(), body)).await? };
    integrity.check_md5(blob.md5)?;
    Ok(blob)
}

fn inline(bytes: Bytes) -> NewBlob {
    NewBlob {
        hash: blake3::hash(&bytes),
        md5: fast_md5::digest(&bytes),
        size: bytes.len() as u64,
        place: Place::Inline { crc32c: crc_fast::crc32_iscsi(&bytes), bytes },
    }
}

/// MD5 is serial and slower than all the rest together, so it runs beside receiving and writing.
async fn write_file(vault: Arc<dyn Vault>, mut body: Body) -> Result<NewBlob> {
    let mut md5 = Stage::new(Md5::new(), |md5, bytes| {
        md5.update(bytes);
        Ok(())
    });
    let mut file = Stage::new(Sink { vault, writer: None, hasher: blake3::Hasher::new() }, Sink::write);
    let (mut buffer, own_place) = (Buffer::empty(), Arc::new(Semaphore::new(1)));
    while let Some(chunk) = body.next().await.transpose()? {
        let mut rest = buffer.fill(&chunk);
        while !rest.is_empty() {
            let full = tokio::select! {
                biased;
                place = own_place.clone().acquire_owned() => holding(buffer.freeze(), place),
                place = SHARED_PLACES.acquire() => holding(buffer.freeze(), place),
            };
            buffer = Buffer::empty();
            md5 = md5.feed(full.clone()).await?;
            file = file.feed(full).await?;
            rest = buffer.fill(rest);
        }
    }
    let (mut md5, file) = (md5.finish().await?, file.finish().await?);
    spawn_blocking(move || {
        md5.update(&buffer);
        file.finish(&buffer, md5.finalize())
    })
    .await?
}

struct Sink {
    vault: Arc<dyn Vault>,
    /// Made by the first write, which runs where it may block.
    writer: Option<BlobWriter>,
    hasher: blake3::Hasher,
}

impl Sink {
    fn take_writer(&mut self) -> Result<BlobWriter> {
        Ok(self.writer.take().map_or_else(|| self.vault.clone().create().map(BlobWriter::new), Ok)?)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        let writer = self.take_writer()?;
        Ok(self.writer.insert(writer).write(bytes)?)
    }

    fn finish(mut self, last: &[u8], md5: [u8; 16]) -> Result<NewBlob> {
        self.write(last)?;
        let place = Place::File(Arc::new(self.take_writer()?.finish()?));
        Ok(NewBlob { hash: self.hasher.finalize(), md5, size: self.hasher.count(), place })
    }
}

type Work<S> = fn(&mut S, &[u8]) -> Result<()>;

/// Blocking work on a stream of buffers. It holds a thread only while buffers are queued, so slow uploads hold none.
enum Stage<S> {
    Unused(S, Work<S>),
    Running(mpsc::UnboundedSender<Bytes>, JoinHandle<Result<S>>),
}

impl<S: Send + 'static> Stage<S> {
    fn new(state: S, work: Work<S>) -> Self {
        Self::Unused(state, work)
    }

    async fn feed(self, bytes: Bytes) -> Result<Self> {
        let (queue, task) = match self {
            Self::Running(queue, task) => (queue, task),
            Self::Unused(state, work) => {
                let (queue, queued) = mpsc::unbounded_channel();
                (queue, tokio::spawn(Self::run(state, work, queued)))
            }
        };
        match queue.send(bytes) {
            Ok(()) => Ok(Self::Running(queue, task)),
            Err(_) => Err(task.await?.err().unwrap_or_else(|| Error::internal("a write stopped early"))),
        }
    }

    async fn run(mut state: S, work: Work<S>, mut queued: mpsc::UnboundedReceiver<Bytes>) -> Result<S> {
        while let Some(first) = queued.recv().await {
            let turn = TURNS.acquire().await;
            let burst = move || {
                let _turn = turn;
                let mut ready =
                    std::iter::once(first).chain(std::iter::from_fn(|| queued.try_recv().ok())).take(TURN_BUFFERS);
                ready.try_for_each(|bytes| work(&mut state, &bytes)).map(|()| (state, queued))
            };
            (state, queued) = spawn_blocking(burst).await??;
        }
        Ok(state)
    }

    async fn finish(self) -> Result<S> {
        match self {
            Self::Unused(state, _) => Ok(state),
            Self::Running(queue, task) => {
                drop(queue);
                task.await?
            }
        }
    }
}
