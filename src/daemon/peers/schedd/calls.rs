//! Calls for requests ahead of their turns, several at a time.
//!
//! They cannot follow each other on one connection without a wait: whether END_NEGOTIATE is due depends on the answer.
//! But a schedd holds any number of conversations at once, so extra connections share the calls. They carry nothing else.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinSet;

use super::batch::Batch;
use super::channel::{Channel, Subject};
use cedar::{self, within};
use sys::{lock, time};

/// Opening a connection takes a few round trips, so it pays only for this many calls.
const CALLS_PER_CONNECTION: usize = 4;
const MOST_CONNECTIONS: usize = 16;
/// An extra connection that takes longer to open is done without, and no other is tried during the pause.
const OPENING_TIME: Duration = Duration::from_secs(3);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(600);

/// A reply that is dropped means that there is no batch; [`Subject::failed`] tells whether to give up.
pub(super) type Reply = oneshot::Sender<Batch>;

/// A conversation that only gets a batch.
pub(super) struct Call {
    pub subject: Arc<Subject>,
    pub size: u32,
    pub reply: Reply,
}

/// The bounds on a call.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub exchange: Duration,
    pub silence: Duration,
    /// When the time for all of a schedd's calls in this cycle is up.
    pub deadline: Option<Instant>,
}

pub(super) struct FailedCall {
    pub call: Call,
    pub began: Instant,
    pub cause: Cause,
}

pub(super) enum Cause {
    Deadline,
    /// An extra connection could not be opened.
    NoConnection,
    Error(cedar::Error),
}

/// How the schedd answers calls that are made together. It serves one at a time, so a call that waits behind others
/// is timed from the latest answer to any.
#[derive(Default)]
pub(super) struct Pace(Mutex<Option<Answered>>);

#[derive(Clone, Copy)]
struct Answered {
    latest: Instant,
    slowest: Duration,
}

impl Pace {
    /// The longest time that an answer has taken.
    pub fn slowest(&self) -> Option<Duration> {
        lock(&self.0).map(|answered| answered.slowest)
    }

    fn timed_from(&self, began: Instant) -> Instant {
        lock(&self.0).map_or(began, |answered| answered.latest.max(began))
    }

    fn note_answer(&self, began: Instant) {
        let slowest = time::since(self.timed_from(began)).max(self.slowest().unwrap_or_default());
        *lock(&self.0) = Some(Answered { latest: time::now(), slowest });
    }

    async fn within(&self, limit: Duration, work: impl Future<Output = cedar::Result<Batch>>) -> cedar::Result<Batch> {
        let began = time::now();
        let mut work = Box::pin(work);
        loop {
            let from = self.timed_from(began);
            match time::timeout(limit.saturating_sub(time::since(from)), &mut work).await {
                Some(result) => return result,
                None if self.timed_from(began) == from => return Err(cedar::Error::Timeout(limit)),
                None => {}
            }
        }
    }
}

impl Call {
    pub async fn make(self, channel: &mut Channel, bounds: Bounds, pace: &Pace) -> Result<(), FailedCall> {
        let began = time::now();
        let fetch = pace.within(bounds.exchange, channel.fetch(&self.subject, self.size, bounds.silence));
        let result = match bounds.deadline {
            Some(deadline) => time::timeout(deadline.saturating_duration_since(began), fetch).await,
            None => Some(fetch.await),
        };
        let cause = match result {
            Some(Ok(batch)) => {
                pace.note_answer(began);
                channel.end_conversation();
                let _ = self.reply.send(batch);
                return Ok(());
            }
            Some(Err(error)) => Cause::Error(error),
            None => Cause::Deadline,
        };
        Err(FailedCall { call: self, began: pace.timed_from(began), cause })
    }
}

/// One schedd's extra connections.
pub(super) struct Extras {
    /// Shared by all schedds.
    permits: Arc<Semaphore>,
    kept: Vec<(Channel, OwnedSemaphorePermit)>,
    /// The most that were in use at once in this cycle.
    most_used: usize,
    refused_at: Option<Instant>,
}

impl Extras {
    pub fn new(permits: Arc<Semaphore>) -> Self {
        Self { permits, kept: Vec::new(), most_used: 0, refused_at: None }
    }

    /// Makes calls on these connections and on `main`, each until one fails on it. What nobody got to stays in `calls`.
    pub async fn share(
        &mut self,
        main: &mut Channel,
        calls: &mut VecDeque<Call>,
        bounds: Bounds,
        pace: &Arc<Pace>,
    ) -> Vec<FailedCall> {
        self.add_for(calls.len(), main);
        let used = self.kept.len().min(calls.len().saturating_sub(1));
        if used == 0 {
            return Vec::new();
        }
        self.most_used = self.most_used.max(used);
        // One connection's silence means nothing while the schedd answers on others.
        let bounds = Bounds { exchange: bounds.exchange.min(bounds.silence), silence: Duration::MAX, ..bounds };
        let shared = Arc::new(Mutex::new(std::mem::take(calls)));
        let mut tasks = JoinSet::new();
        for (mut channel, permit) in self.kept.drain(..used) {
            let shared = Arc::clone(&shared);
            let pace = Arc::clone(pace);
            tasks.spawn(async move { (make_calls(&mut channel, &shared, bounds, &pace).await, channel, permit) });
        }
        let mut failures = Vec::from_iter(make_calls(main, &shared, bounds, pace).await.err());
        for (result, mut channel, permit) in tasks.join_all().await {
            match result {
                Ok(()) if within(OPENING_TIME, channel.flush()).await.is_ok() => self.kept.insert(0, (channel, permit)),
                Ok(()) => {}
                Err(failure) => failures.push(failure),
            }
        }
        if failures.iter().any(|failure| matches!(failure.cause, Cause::NoConnection)) {
            self.refused_at = Some(time::now());
        }
        *calls = std::mem::take(&mut lock(&shared));
        failures
    }

    fn add_for(&mut self, calls: usize, main: &Channel) {
        if self.refused_at.is_some_and(|then| time::since(then) < PAUSE_AFTER_REFUSAL) {
            return;
        }
        let wanted = calls.div_ceil(CALLS_PER_CONNECTION).min(MOST_CONNECTIONS);
        while 1 + self.kept.len() < wanted
            && let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned()
        {
            self.kept.push((main.another(), permit));
        }
    }

    /// Closes those that the cycle did not need. A firewall might forget an idle one without telling us.
    pub fn end_cycle(&mut self) {
        self.kept.truncate(std::mem::take(&mut self.most_used));
    }
}

async fn make_calls(
    channel: &mut Channel,
    calls: &Mutex<VecDeque<Call>>,
    bounds: Bounds,
    pace: &Pace,
) -> Result<(), FailedCall> {
    let next = || lock(calls).pop_front();
    while let Some(call) = next() {
        let began = time::now();
        if !channel.is_connected() && within(OPENING_TIME, channel.converse(&call.subject)).await.is_err() {
            return Err(FailedCall { call, began, cause: Cause::NoConnection });
        }
        call.make(channel, bounds, pace).await?;
    }
    Ok(())
}
