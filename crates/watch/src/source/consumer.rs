//! Reading SQS. Each queue has one reader for all its watches, since two would take each other's messages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use holdall_remote::{Queue, QueueMessage};
use holdall_store::{Code, Error, LogEntry, Note, Result};

use super::ledger;
use super::records::{self, Record};
use crate::cursor::digest;
use crate::watch::Watch;

/// By queue: the watches that the newest process has on it.
const CLAIMS: &str = "queues";

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const STANDBY_PAUSE: Duration = Duration::from_secs(2);

/// The most calls at once, while a backlog lasts.
const MAX_RECEIVERS: usize = 8;

/// Keeps a service that ignores the waiting time from being called in a tight loop.
const SHORTEST_EMPTY_ROUND: Duration = Duration::from_millis(200);

struct Consumer {
    queue: Queue,
    watches: Vec<Arc<Watch>>,
}

#[derive(Clone, Copy)]
enum Pace {
    Claiming,
    /// Whether the queue exists and takes our credentials.
    Checking,
    Waiting,
    /// With this many calls at once, none of which waits.
    Hurrying(usize),
}

/// Starts a reader for each queue.
pub fn consume_queues(watches: &[Arc<Watch>]) {
    let mut consumers = BTreeMap::new();
    for (watch, queue) in watches.iter().filter_map(|watch| Some((watch, watch.settings.queue.as_ref()?))) {
        let new = || Consumer { queue: watch.remote.queue(queue.clone()), watches: Vec::new() };
        consumers.entry((&queue.url, &queue.endpoint_url)).or_insert_with(new).watches.push(watch.clone());
        if watch.lister.is_none() {
            tokio::spawn(look_for_bucket(watch.clone()));
        }
    }
    consumers.into_values().for_each(|consumer| drop(tokio::spawn(consumer.run())));
}

/// With a misspelt bucket, every record would be out of scope and nothing would tell.
async fn look_for_bucket(watch: Arc<Watch>) {
    while watch.remote.is_missing().await {
        let message = format!("there is no remote bucket {:?}", watch.address.bucket);
        let error = Error::new(Code::RemoteRefused, message).with_hint("Holdall's operator should check its name.");
        watch.source.report_hindrance(Err(error));
        tokio::time::sleep(LONGEST_PAUSE).await;
    }
    watch.source.report_hindrance(Ok(()));
}

impl Consumer {
    async fn run(self) {
        let (mut pause, mut pace) = (FIRST_PAUSE, Pace::Claiming);
        loop {
            let outcome = match pace {
                Pace::Claiming => match self.stake_claim().await {
                    Ok(()) => {
                        pace = Pace::Checking;
                        continue;
                    }
                    Err(error) => Err(error),
                },
                Pace::Checking => self.queue.check().await.map(|()| 0),
                Pace::Waiting => self.round(1, true).await,
                Pace::Hurrying(receivers) => self.round(receivers, false).await,
            };
            self.report(&outcome);
            if outcome.is_err() {
                tokio::time::sleep(pause).await;
            }
            pause = if outcome.is_ok() { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * pause) };
            pace = match (outcome, pace) {
                (Err(_), Pace::Claiming | Pace::Checking) => pace,
                // A call that does not wait shows soonest that the trouble is over.
                (Err(_), _) => Pace::Hurrying(1),
                (Ok(Queue::BATCH..), _) => Pace::Hurrying(MAX_RECEIVERS),
                (Ok(_), _) => Pace::Waiting,
            };
        }
    }

    fn claim(&self) -> Note {
        let ids: BTreeSet<&str> = self.watches.iter().map(|watch| &*watch.source.id).collect();
        Note::new(CLAIMS, self.queue.url(), Some(digest(&ids)))
    }

    async fn stake_claim(&self) -> Result<()> {
        self.watches[0].source.log.commit(LogEntry { notes: vec![self.claim()], ..LogEntry::default() }).await
    }

    /// Whether a later process has other watches on the queue. This one would then delete messages meant for them.
    fn is_superseded(&self) -> Result<bool> {
        let is_superseded = self.watches[0].source.log.note(CLAIMS, self.queue.url())? != self.claim().value;
        let standby = Error::new(Code::ServiceUnavailable, "its queue is left to processes with a newer config")
            .with_hint("Restart this one. Messages wait in the queue while no other runs.");
        for watch in &self.watches {
            watch.source.report_standby(if is_superseded { Err(standby.clone()) } else { Ok(()) });
        }
        Ok(is_superseded)
    }

    fn report(&self, outcome: &Result<usize>) {
        for watch in &self.watches {
            let outcome = outcome.clone().map(drop);
            // A watch that lists only hears late without its queue.
            if watch.lister.is_some() { watch.source.report_hindrance(outcome) } else { watch.source.report(outcome) }
        }
    }

    /// Returns how many messages came.
    async fn round(&self, receivers: usize, wait: bool) -> Result<usize> {
        if self.is_superseded()? {
            tokio::time::sleep(STANDBY_PAUSE).await;
            return Ok(0);
        }
        let soonest_end = tokio::time::sleep(SHORTEST_EMPTY_ROUND);
        let answers = join_all((0..receivers).map(|_| self.queue.receive(wait))).await;
        let failure = answers.iter().find_map(|answer| answer.as_ref().err().cloned());
        let messages: Vec<QueueMessage> = answers.into_iter().flatten().flatten().collect();
        // After a failure they stay hidden for their time. Each return counts towards the queue's dead-letter limit.
        self.take(&messages).await?;
        // The claim can change during a long poll.
        if self.is_superseded()? {
            // They come again at once, and not only when their time is up.
            join_all(messages.iter().map(|message| self.queue.release(message))).await;
            return Ok(0);
        }
        let deletions = join_all(messages.iter().map(|message| self.queue.delete(message))).await;
        if messages.is_empty() && wait {
            soonest_end.await;
        }
        failure.map(Err).into_iter().chain(deletions).collect::<Result<()>>().map(|()| messages.len())
    }

    async fn take(&self, messages: &[QueueMessage]) -> Result<()> {
        let mut records = None;
        for watch in &self.watches {
            match &watch.lister {
                Some(_) if messages.is_empty() => {}
                Some(lister) => _ = lister.wake(),
                None => ledger::store(watch, records.get_or_insert_with(|| self.records_in(messages))).await?,
            }
        }
        Ok(())
    }

    fn records_in(&self, messages: &[QueueMessage]) -> Vec<Record> {
        let read = |message: &QueueMessage| {
            let records = records::parse(&message.body, &message.id).and_then(|records| {
                let is_watched = |record: &Record| self.watches.iter().any(|it| it.address.bucket == record.bucket);
                match records.first().filter(|_| !records.iter().any(is_watched)) {
                    Some(stray) => Err(Error::invalid(format!("no watch is on its bucket {:?}", stray.bucket))),
                    None => Ok(records),
                }
            });
            let url = self.queue.url();
            records.inspect_err(|error| tracing::warn!("message {:?} in {url} is dropped: {error}", message.id))
        };
        messages.iter().flat_map(read).flatten().collect()
    }
}
