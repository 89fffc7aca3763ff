//! Group commit. One thread commits all that is queued in one transaction, and so with one sync.
//!
//! There is no timer: a lone write commits at once, and under load the queue fills while the last sync runs. Nobody is
//! answered before the commit, not even with a refusal, because it may rest on an earlier job of the same batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::Tx;
use super::connect::{LOG_LIMIT, restart_log};
use crate::{Clock, Error, Result};

/// Bounds the size of a transaction, and how long other processes wait for it.
const MAX_BATCH: usize = 256;

/// The writer's page cache would otherwise slowly fill with pages of the change log, which it never reads again.
const CACHE_LIFE: Duration = Duration::from_secs(10);

pub(super) trait Job: Send {
    /// Makes the change and remembers the outcome, unless the caller has stopped waiting.
    fn run(&mut self, tx: &Tx) -> Result<()>;

    fn answer(self: Box<Self>, commit: Result<()>);
}

struct Pending<F, T> {
    change: F,
    outcome: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&Tx) -> Result<T> + Send, T: Send> Job for Pending<F, T> {
    fn run(&mut self, tx: &Tx) -> Result<()> {
        if self.reply.is_closed() {
            return Ok(());
        }
        // A bug in one change must not stop the writer for all.
        let outcome = catch_unwind(AssertUnwindSafe(|| (self.change)(tx)));
        let outcome = outcome.unwrap_or_else(|_| Err(Error::internal("the write panicked")));
        self.outcome.insert(outcome).as_ref().map(drop).map_err(Error::clone)
    }

    fn answer(self: Box<Self>, commit: Result<()>) {
        if let Some(outcome) = commit.err().map(Err).or(self.outcome) {
            // The caller may have gone away.
            let _ = self.reply.send(outcome);
        }
    }
}

pub(super) fn job<T: Send + 'static>(
    change: impl Fn(&Tx) -> Result<T> + Send + 'static,
) -> (Box<dyn Job>, impl Future<Output = Result<T>>) {
    let (reply, outcome) = oneshot::channel();
    let job = Box::new(Pending { change, outcome: None, reply });
    (job, async { outcome.await.unwrap_or_else(|_| Err(Error::internal("the writer has stopped"))) })
}

pub(super) struct Writer {
    /// Unbounded, but each job has a caller waiting for it.
    queue: Option<mpsc::Sender<Box<dyn Job>>>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub fn start(mut connection: Connection, log: PathBuf, clock: Clock) -> Result<Self> {
        let (queue, jobs) = mpsc::channel();
        let thread = std::thread::Builder::new().name("holdall-writer".into()).spawn(move || {
            let (mut next_restart, mut cache_emptied) = (Instant::now(), Instant::now());
            while let Ok(first) = jobs.recv() {
                commit(&connection, &clock, std::iter::once(first).chain(jobs.try_iter()).take(MAX_BATCH).collect());
                if cache_emptied.elapsed() > CACHE_LIFE {
                    let _ = connection.execute_batch("PRAGMA shrink_memory");
                    cache_emptied = Instant::now();
                }
                if Instant::now() >= next_restart && log.metadata().is_ok_and(|log| log.len() > LOG_LIMIT) {
                    let began = Instant::now();
                    if !restart_log(&mut connection, "RESTART").unwrap_or(false) {
                        // However long a reader keeps it from working, the attempts take a fraction of our time.
                        next_restart = Instant::now() + 4 * began.elapsed();
                    }
                }
            }
        })?;
        Ok(Self { queue: Some(queue), thread: Some(thread) })
    }

    pub fn submit(&self, job: Box<dyn Job>) {
        // A job that cannot be queued is dropped, which tells its caller.
        let _ = self.queue.as_ref().map(|queue| queue.send(job));
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.queue = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub(super) fn commit(connection: &Connection, clock: &Clock, mut batch: Vec<Box<dyn Job>>) {
    let result = match Tx::begin_write(connection, || clock.now()).map(|tx| run_and_commit(tx, &mut batch)) {
        // Each job gets a chance of its own: a full disk that stops a put may still allow a delete.
        Ok(Err(_)) if batch.len() > 1 => return batch.into_iter().for_each(|job| commit(connection, clock, vec![job])),
        result => result.flatten(),
    };
    batch.into_iter().for_each(|job| job.answer(result.clone()));
}

fn run_and_commit(tx: Tx, batch: &mut [Box<dyn Job>]) -> Result<()> {
    for job in batch {
        let before = tx.rows_changed();
        // A refusal that wrote nothing leaves the transaction good, which saves a savepoint around every job.
        if let Err(error) = job.run(&tx)
            && (tx.rows_changed() != before || !tx.is_open())
        {
            return Err(error);
        }
    }
    tx.commit()
}
