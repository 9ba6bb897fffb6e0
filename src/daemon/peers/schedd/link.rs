//! The task that owns the connection to one schedd, and carries out the cycle's orders in turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use classad::Ad;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::{info, warn};

use super::batch::Batch;
use super::effort::Effort;
use super::patience::Patience;
use super::stalled::refuse_orders;
use super::wire::{self, Answer};
use crate::daemon::log::on_behalf_of_the_cycle;
use cedar::{self, Address, Client, Connection, Options, WrittenAd, within};
use sys::time;

/// Queued bytes at which they are written even though more orders wait.
const WRITE_SIZE: usize = 128 * 1024;

/// All that a conversation about one submitter's jobs needs. It lasts for a cycle.
pub(super) struct Subject {
    pub submitter: String,
    pub address: Address,
    pub header: Ad,
    /// Secret.
    pub capability: Option<String>,
    /// Requests in a batch; 1 means SEND_JOB_INFO.
    pub batch_size: u32,
    pub timeout: Duration,
    /// See [`super::Settings::least_patience`].
    pub least_patience: Option<Duration>,
    pub failed: AtomicBool,
}

impl Subject {
    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    /// Whether a schedd that fails after this wait is to be left out of the next cycles.
    fn is_stalled_by(&self, wait: Duration) -> bool {
        self.least_patience.is_some_and(|least| wait >= least.min(self.timeout))
    }
}

/// The bounds on a prefetch. Passing one only means that the turn fetches for itself.
#[derive(Clone, Copy)]
pub(super) struct PrefetchLimits {
    pub silence: Duration,
    /// For all of a schedd's prefetches in one cycle.
    pub total: Option<Duration>,
}

/// A reply that is dropped means that there is no batch; [`Subject::failed`] tells whether to give up.
pub(super) type Reply = oneshot::Sender<Batch>;

pub(super) enum Order {
    /// A conversation for each subject, only to get its first batch.
    Prefetch(Vec<(Arc<Subject>, Reply)>, PrefetchLimits),
    /// The next batch. Like `Answer`, this opens a conversation unless one is open.
    Fetch(Arc<Subject>, Reply),
    Answer(Arc<Subject>, Vec<Answer>),
    EndTurn(Arc<Subject>),
    /// Replies once all is written.
    EndCycle(oneshot::Sender<CycleEnd>),
}

pub(super) struct CycleEnd {
    /// The link has a connection, or waits for a schedd that has stalled.
    pub is_worth_keeping: bool,
    /// What the cycle has taken of the schedd's time.
    pub schedd_time: Duration,
}

pub(super) struct Link {
    client: Client,
    connection: Option<Connection>,
    /// Whose conversation is open.
    open: Option<Arc<Subject>>,
    /// The schedd cannot be reached or keeps silent, so its other submitters do not wait for it in this cycle.
    is_down: bool,
    /// A prefetch ran out of limits, and the rest are not tried in this cycle.
    is_slow: bool,
    /// When the latest exchange began, and the time-out that it had.
    exchange: (Instant, Duration),
    /// What failed exchanges have cost in this cycle. They share one time-out, however many submitters there are.
    wasted: Duration,
    /// What its prefetches have taken in this cycle.
    prefetching: Duration,
    effort: Effort,
    patience: Patience,
    /// The conversation in which the schedd has stalled in this cycle.
    stalled_in: Option<Arc<Subject>>,
}

impl Link {
    pub fn new(client: Client) -> Self {
        let exchange = (time::now(), Duration::ZERO);
        let wasted = Duration::ZERO;
        let prefetching = Duration::ZERO;
        Self {
            client,
            connection: None,
            open: None,
            is_down: false,
            is_slow: false,
            exchange,
            wasted,
            prefetching,
            effort: Effort::default(),
            patience: Patience::default(),
            stalled_in: None,
        }
    }

    pub async fn run(mut self, mut orders: mpsc::Receiver<Order>) {
        while let Some(order) = orders.recv().await {
            let began = time::now();
            let ends_cycle = matches!(order, Order::EndCycle(_));
            let subject = self.carry_out(order).await;
            if orders.is_empty()
                && let Some(subject) = subject
                && let Err(error) = within(self.begin(subject.timeout), self.flush()).await
            {
                self.fail(&subject, "      Could not send PERMISSION or rejection to", &error);
            }
            self.effort.add_wait(time::since(began));
            if ends_cycle && let Some(subject) = self.stalled_in.take() {
                let to_ask = watch::Sender::new(subject);
                tokio::select! {
                    biased;
                    () = self.wait_for_recovery(&to_ask) => {}
                    () = refuse_orders(&mut orders, &to_ask) => return,
                }
            }
        }
    }

    /// Asks for requests until the schedd sends some, or fails so quickly that it holds up no cycle.
    async fn wait_for_recovery(&mut self, to_ask: &watch::Sender<Arc<Subject>>) {
        let address = to_ask.borrow().address.clone();
        on_behalf_of_the_cycle(|| warn!("WARNING: the schedd at {address} is left out of cycles until it answers"));
        loop {
            let subject = to_ask.borrow().clone();
            let began = time::now();
            let ask = async {
                self.try_fetch(&subject, subject.timeout).await?;
                self.end_conversation();
                self.flush().await
            };
            if within(subject.timeout, ask).await.is_ok() {
                self.patience.note_answer(began);
                break;
            }
            self.hang_up();
            if !subject.is_stalled_by(time::since(began)) {
                break;
            }
        }
        info!("The schedd at {address} takes part in cycles again");
        self.is_down = false;
        self.effort = Effort::default();
    }

    /// Gives the subject on whose behalf bytes may have been left queued.
    async fn carry_out(&mut self, order: Order) -> Option<Arc<Subject>> {
        match order {
            Order::Prefetch(subjects, limits) => {
                let last = subjects.last().map(|(subject, _)| subject.clone());
                for (subject, reply) in subjects {
                    self.prefetch(&subject, reply, limits).await;
                }
                last
            }
            Order::Fetch(subject, reply) => {
                if self.may_talk(&subject) {
                    match within(self.begin(subject.timeout), self.fetch(&subject, subject.timeout)).await {
                        Ok(batch) => drop(reply.send(batch)),
                        Err(error) => self.fail(&subject, "    Failed to get reply from schedd of", &error),
                    }
                }
                Some(subject)
            }
            Order::Answer(subject, answers) => {
                if self.may_talk(&subject)
                    && let Err(error) = within(self.begin(subject.timeout), self.answer(&subject, answers)).await
                {
                    self.fail(&subject, "      Could not send PERMISSION or rejection to", &error);
                }
                Some(subject)
            }
            Order::EndTurn(subject) => {
                self.end_conversation();
                Some(subject)
            }
            Order::EndCycle(reply) => {
                let is_connected = self.end_cycle().await;
                let has_stalled = self.stalled_in.is_some();
                let waited = std::mem::take(&mut self.effort).time();
                // The next cycles will not ask a schedd that has stalled, so they need not be put off for it.
                let schedd_time = if has_stalled { Duration::ZERO } else { waited };
                let _ = reply.send(CycleEnd { is_worth_keeping: is_connected || has_stalled, schedd_time });
                None
            }
        }
    }

    /// Gives the time for a whole exchange. A bound on each silence would not stop a schedd that drips bytes.
    fn begin(&mut self, timeout: Duration) -> Duration {
        self.exchange = (time::now(), timeout);
        timeout.saturating_sub(self.wasted)
    }

    async fn end_cycle(&mut self) -> bool {
        self.end_conversation();
        let address = self.connection.as_ref().map(Connection::peer_address);
        if let (Err(error), Some(address)) = (within(self.exchange.1, self.flush()).await, address) {
            warn!("      Could not send PERMISSION or rejection to the schedd at {address}: {error}");
            self.hang_up();
        }
        (self.is_down, self.is_slow) = (false, false);
        (self.wasted, self.prefetching) = (Duration::ZERO, Duration::ZERO);
        self.patience.end_cycle();
        self.connection.as_ref().is_some_and(Connection::is_open)
    }

    fn may_talk(&self, subject: &Subject) -> bool {
        subject.failed.fetch_or(self.is_down, Ordering::Relaxed);
        !subject.has_failed()
    }

    async fn prefetch(&mut self, subject: &Arc<Subject>, reply: Reply, limits: PrefetchLimits) {
        if !self.may_talk(subject) || self.is_slow {
            return;
        }
        let left = limits.total.map(|total| total.saturating_sub(self.prefetching));
        let fetch = within(self.begin(subject.timeout.max(limits.silence)), self.fetch(subject, limits.silence));
        let result = match left {
            Some(left) => time::timeout(left, fetch).await,
            None => Some(fetch.await),
        };
        self.prefetching += time::since(self.exchange.0);
        match result {
            Some(Ok(batch)) => {
                self.end_conversation();
                let _ = reply.send(batch);
            }
            Some(Err(error)) if limits.silence >= subject.timeout || !matches!(error, cedar::Error::Timeout(_)) => {
                self.fail(subject, "    Failed to get reply from schedd of", &error);
            }
            _ => {
                let address = &subject.address;
                warn!(
                    "Timeout when prefetching from {address}; will skip this schedd for the remainder of prefetch cycle."
                );
                self.hang_up();
                (self.is_down, self.is_slow) = (false, true);
            }
        }
    }

    async fn fetch(&mut self, subject: &Arc<Subject>, silence: Duration) -> cedar::Result<Batch> {
        let began = time::now();
        let batch = match self.patience.limit(subject.least_patience) {
            Some(limit) => within(limit, self.fetch_or_reconnect(subject, silence)).await?,
            None => self.fetch_or_reconnect(subject, silence).await?,
        };
        self.patience.note_answer(began);
        Ok(batch)
    }

    /// A kept connection may have been closed unnoticed. If nothing else was said on it, a new one is tried.
    async fn fetch_or_reconnect(&mut self, subject: &Arc<Subject>, silence: Duration) -> cedar::Result<Batch> {
        let is_kept = self.connection.is_some() && self.open.is_none();
        match self.try_fetch(subject, silence).await {
            Err(cedar::Error::Closed | cedar::Error::Io(_)) if is_kept && !self.is_down => {
                self.hang_up();
                self.try_fetch(subject, silence).await
            }
            result => result,
        }
    }

    async fn try_fetch(&mut self, subject: &Arc<Subject>, silence: Duration) -> cedar::Result<Batch> {
        if self.open.is_none() {
            self.effort.add_awaited_conversation();
        }
        let connection = self.converse(subject).await?;
        let mut message = connection.message();
        match subject.batch_size {
            1 => message.int(wire::SEND_JOB_INFO),
            size => message.int(wire::SEND_RESOURCE_REQUEST_LIST).int(size),
        };
        connection.send(&message).await?;
        connection.set_timeout(silence);
        let mut batch = Batch::default();
        for _ in 0..subject.batch_size {
            batch.read(&mut connection.receive().await?)?;
            if batch.is_last {
                break;
            }
        }
        connection.set_timeout(subject.timeout);
        if batch.is_empty() {
            // An answer of nothing but NO_MORE_JOBS closes the conversation, and END_NEGOTIATE must not follow.
            self.open = None;
        }
        Ok(batch)
    }

    async fn answer(&mut self, subject: &Arc<Subject>, answers: Vec<Answer>) -> cedar::Result<()> {
        if self.open.is_none() {
            self.effort.add_unawaited_conversation();
        }
        if answers.iter().any(Answer::is_match) {
            self.patience.note_match();
        }
        let connection = self.converse(subject).await?;
        let mut message = connection.message();
        let mut last_ad = WrittenAd::default();
        for answer in answers {
            message.clear();
            answer.write(&subject.submitter, &mut message, &mut last_ad);
            connection.queue(&message)?;
            if connection.queued() >= WRITE_SIZE {
                connection.flush().await?;
            }
        }
        Ok(())
    }

    /// The connection, with the subject's conversation open on it.
    async fn converse(&mut self, subject: &Arc<Subject>) -> cedar::Result<&mut Connection> {
        if self.open.is_none() {
            let connection = match self.connection.take().filter(Connection::is_open) {
                Some(mut kept) => {
                    kept.set_timeout(subject.timeout);
                    kept.queue(kept.message().int(wire::NEGOTIATE).ad(&subject.header))?;
                    kept
                }
                None => self.connect(subject).await?,
            };
            self.connection = Some(connection);
            self.open = Some(subject.clone());
        }
        self.connection.as_mut().ok_or(cedar::Error::Closed)
    }

    async fn connect(&mut self, subject: &Subject) -> cedar::Result<Connection> {
        let options = Options { capability: subject.capability.as_deref(), timeout: subject.timeout };
        let started = self.client.start_command(&subject.address, wire::NEGOTIATE, options).await;
        // A refusal may concern only this submitter's capability.
        self.is_down = matches!(started, Err(cedar::Error::Io(_) | cedar::Error::Unreachable(_)));
        let mut connection = started?;
        connection.queue(connection.message().ad(&subject.header))?;
        Ok(connection)
    }

    fn end_conversation(&mut self) {
        if self.open.take().is_some()
            && let Some(connection) = &mut self.connection
            && connection.queue(connection.message().int(wire::END_NEGOTIATE)).is_err()
        {
            self.hang_up();
        }
    }

    async fn flush(&mut self) -> cedar::Result<()> {
        match &mut self.connection {
            Some(connection) if connection.queued() > 0 => connection.flush().await,
            _ => Ok(()),
        }
    }

    /// A schedd hangs up on a submitter that it no longer advertises, so only silence counts against all the others.
    fn fail(&mut self, subject: &Arc<Subject>, what: &str, error: &cedar::Error) {
        let what = if self.connection.is_some() { what } else { "    Failed to connect to" };
        on_behalf_of_the_cycle(|| warn!("{what} {} ({}): {error}", subject.submitter, subject.address));
        subject.failed.store(true, Ordering::Relaxed);
        self.is_down |= matches!(error, cedar::Error::Timeout(_));
        self.wasted += time::since(self.exchange.0);
        if subject.is_stalled_by(self.wasted) {
            self.stalled_in = Some(subject.clone());
        }
        self.hang_up();
    }

    fn hang_up(&mut self) {
        (self.connection, self.open) = (None, None);
    }
}
