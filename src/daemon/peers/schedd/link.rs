//! The task that owns the connections to one schedd, and carries out the cycle's orders in turn.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tracing::{info, warn};

use super::calls::{Bounds, Call, Cause, Extras, FailedCall, Pace, Reply};
use super::channel::{Channel, Subject};
use super::effort::Effort;
use super::patience::Patience;
use super::stalled::refuse_orders;
use super::wire::Answer;
use crate::daemon::log::on_behalf_of_the_cycle;
use cedar::{self, Client, Connection, within};
use sys::time;

/// The bounds on a prefetch. Passing one only means that the turn fetches for itself.
#[derive(Clone, Copy)]
pub(super) struct PrefetchLimits {
    pub silence: Duration,
    /// For all of a schedd's prefetches in one cycle.
    pub total: Option<Duration>,
}

pub(super) enum Order {
    /// Every batch will show all matches that were ordered before.
    Prefetch(Vec<Call>, PrefetchLimits),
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
    /// All turns go over this one, so that the schedd hears of them in order.
    main: Channel,
    extras: Extras,
    /// The schedd cannot be reached or keeps silent, so its other submitters do not wait for it in this cycle.
    is_down: bool,
    /// A prefetch ran out of limits, and the rest are not tried in this cycle.
    is_slow: bool,
    /// When the latest exchange began.
    began: Instant,
    /// The time-out that it had.
    timeout: Duration,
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
    /// Each extra connection takes one of the `permits`.
    pub fn new(client: Client, permits: Arc<Semaphore>) -> Self {
        Self {
            main: Channel::new(client),
            extras: Extras::new(permits),
            is_down: false,
            is_slow: false,
            began: time::now(),
            timeout: Duration::ZERO,
            wasted: Duration::ZERO,
            prefetching: Duration::ZERO,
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
                && let Err(error) = within(self.begin(subject.timeout), self.main.flush()).await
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
                self.main.fetch(&subject, subject.batch_size, subject.timeout).await?;
                self.main.end_conversation();
                self.main.flush().await
            };
            if within(subject.timeout, ask).await.is_ok() {
                self.patience.note_answer(time::since(began));
                break;
            }
            self.main.hang_up();
            if !subject.is_stalled_by(time::since(began)) {
                break;
            }
        }
        info!("The schedd at {address} takes part in cycles again");
    }

    /// Gives the subject on whose behalf bytes may have been left queued.
    async fn carry_out(&mut self, order: Order) -> Option<Arc<Subject>> {
        match order {
            Order::Prefetch(calls, limits) => {
                let last = calls.last().map(|call| Arc::clone(&call.subject));
                let began = time::now();
                self.prefetch(calls.into(), limits).await;
                self.prefetching += time::since(began);
                last
            }
            Order::Fetch(subject, reply) => {
                if self.may_talk(&subject) {
                    self.fetch(&subject, reply).await;
                }
                Some(subject)
            }
            Order::Answer(subject, answers) => {
                if self.may_talk(&subject) {
                    self.effort.add_unawaited_conversations(u32::from(!self.main.is_conversing));
                    if answers.iter().any(Answer::is_match) {
                        self.patience.note_match();
                    }
                    if let Err(error) = within(self.begin(subject.timeout), self.main.answer(&subject, answers)).await {
                        self.fail(&subject, "      Could not send PERMISSION or rejection to", &error);
                    }
                }
                Some(subject)
            }
            Order::EndTurn(subject) => {
                self.main.end_conversation();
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
        self.began = time::now();
        self.timeout = timeout;
        timeout.saturating_sub(self.wasted)
    }

    async fn end_cycle(&mut self) -> bool {
        self.main.end_conversation();
        let address = self.main.connection().map(Connection::peer_address);
        if let (Err(error), Some(address)) = (within(self.timeout, self.main.flush()).await, address) {
            warn!("      Could not send PERMISSION or rejection to the schedd at {address}: {error}");
            self.main.hang_up();
        }
        self.extras.end_cycle();
        self.is_down = false;
        self.is_slow = false;
        self.wasted = Duration::ZERO;
        self.prefetching = Duration::ZERO;
        self.patience.end_cycle();
        self.main.is_connected()
    }

    /// Begins an exchange in which the schedd has to answer, and gives the time for it.
    fn begin_asking(&mut self, subject: &Subject, timeout: Duration) -> Duration {
        self.begin(timeout).min(self.patience.limit(subject.least_patience).unwrap_or(Duration::MAX))
    }

    async fn fetch(&mut self, subject: &Arc<Subject>, reply: Reply) {
        self.effort.add_awaited_conversations(u32::from(!self.main.is_conversing));
        let time_left = self.begin_asking(subject, subject.timeout);
        match within(time_left, self.main.fetch(subject, subject.batch_size, subject.timeout)).await {
            Ok(batch) => {
                self.patience.note_answer(time::since(self.began));
                let _ = reply.send(batch);
            }
            Err(error) => self.fail(subject, "    Failed to get reply from schedd of", &error),
        }
    }

    fn may_talk(&self, subject: &Subject) -> bool {
        subject.failed.fetch_or(self.is_down, Ordering::Relaxed);
        !subject.has_failed()
    }

    async fn prefetch(&mut self, mut calls: VecDeque<Call>, limits: PrefetchLimits) {
        let time_left = limits.total.map(|total| total.saturating_sub(self.prefetching));
        let deadline = time_left.and_then(|left| time::now().checked_add(left));
        calls.retain(|call| self.may_talk(&call.subject));
        let mut has_shared = false;
        while let Some(call) = calls.pop_front() {
            if !self.may_talk(&call.subject) || self.is_slow {
                continue;
            }
            let timeout = call.subject.timeout.max(limits.silence);
            // Earlier answers say little of the time that a whole list takes.
            let is_batch = call.size == call.subject.batch_size;
            let exchange = if is_batch { self.begin_asking(&call.subject, timeout) } else { self.begin(timeout) };
            let bounds = Bounds { exchange, silence: limits.silence, deadline };
            let pace = Arc::new(Pace::default());
            // A call on another connection could overtake our matches, so the first goes behind them alone.
            if has_shared || self.main.has_unread_matches || !self.main.is_connected() {
                self.effort.add_awaited_conversations(1);
                if let Err(failure) = call.make(&mut self.main, bounds, &pace).await {
                    self.give_up(failure, limits);
                }
            } else {
                has_shared = true;
                calls.push_front(call);
                self.share(&mut calls, bounds, &pace, limits).await;
            }
            if let Some(slowest) = pace.slowest() {
                self.patience.note_answer(slowest);
            }
        }
    }

    /// Leaves in `calls` those that the main connection is to make alone. It tries a failed one again, unless time ran out.
    async fn share(&mut self, calls: &mut VecDeque<Call>, bounds: Bounds, pace: &Arc<Pace>, limits: PrefetchLimits) {
        let before = calls.len();
        for failure in self.extras.share(&mut self.main, calls, bounds, pace).await {
            let is_late = matches!(failure.cause, Cause::Deadline | Cause::Error(cedar::Error::Timeout(_)));
            if is_late && !self.is_down && !self.is_slow {
                self.give_up(failure, limits);
            } else {
                calls.push_front(failure.call);
            }
        }
        if self.main.is_conversing {
            // Its call broke off.
            self.main.hang_up();
        }
        self.effort.add_awaited_conversations((before - calls.len()) as u32);
    }

    fn give_up(&mut self, failure: FailedCall, limits: PrefetchLimits) {
        let subject = &failure.call.subject;
        self.began = failure.began;
        match failure.cause {
            Cause::Error(error) if limits.silence >= subject.timeout || !matches!(error, cedar::Error::Timeout(_)) => {
                self.fail(subject, "    Failed to get reply from schedd of", &error);
            }
            _ => {
                let address = &subject.address;
                warn!(
                    "Timeout when prefetching from {address}; will skip this schedd for the remainder of prefetch cycle."
                );
                self.main.hang_up();
                self.is_slow = true;
            }
        }
    }

    /// A schedd hangs up on a submitter that it no longer advertises, so only silence counts against all the others.
    fn fail(&mut self, subject: &Arc<Subject>, what: &str, error: &cedar::Error) {
        let what = if self.main.connection().is_some() { what } else { "    Failed to connect to" };
        on_behalf_of_the_cycle(|| warn!("{what} {} ({}): {error}", subject.submitter, subject.address));
        subject.failed.store(true, Ordering::Relaxed);
        self.is_down |= self.main.is_unreachable || matches!(error, cedar::Error::Timeout(_));
        self.wasted += time::since(self.began);
        if subject.is_stalled_by(self.wasted) {
            self.stalled_in = Some(subject.clone());
        }
        self.main.hang_up();
    }
}
