//! One submitter's turn, on the cycle's thread: pages through its requests and gathers the answers.

use std::mem;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tracing::{info, warn};

use super::BeforeMatches;
use super::batch::Batch;
use super::channel::Subject;
use super::link::Order;
use super::recent::RecentLines;
use super::state::QueueKey;
use super::wire::Answer;
use engine::cycle::{Queue, ScheddFailed};
use engine::pool::Request;
use sys::time;

/// Answers are handed to the connection's task this many at a time, since waking it costs more than an answer.
const ANSWERS_AT_ONCE: usize = 128;

/// A schedd that sends this many unusable requests in one turn may never stop.
const MOST_MALFORMED: usize = 10_000;

pub(super) struct Turn {
    pub schedd_address: String,
    pub key: QueueKey,
    pub matches: i64,
    /// It has gone through a full batch without a match.
    pub is_long: bool,
    pub batch: Arc<Batch>,
    subject: Arc<Subject>,
    orders: mpsc::Sender<Order>,
    before_matches: BeforeMatches,
    next: usize,
    malformed: usize,
    answers: Vec<Answer>,
    /// The connection's task has been given something to say, so there may be a conversation to end.
    has_spoken: bool,
    /// The job last offered has had no answer.
    owes_answer: bool,
}

impl Turn {
    pub fn new(
        queue: &Queue<'_>,
        subject: Arc<Subject>,
        orders: mpsc::Sender<Order>,
        before_matches: BeforeMatches,
    ) -> Self {
        Self {
            schedd_address: queue.submitter.schedd_address.clone(),
            key: super::key(queue),
            matches: 0,
            is_long: false,
            subject,
            orders,
            before_matches,
            batch: Arc::default(),
            next: 0,
            malformed: 0,
            answers: Vec::new(),
            has_spoken: false,
            owes_answer: false,
        }
    }

    pub fn start_batch(&mut self, batch: Arc<Batch>) {
        self.next = 0;
        self.go_on_in(batch);
    }

    fn go_on_in(&mut self, batch: Arc<Batch>) {
        if batch.is_last {
            info!("    Got NO_MORE_JOBS;  schedd has no more requests");
        }
        self.batch = batch;
    }

    /// Whether stock would now ask for another batch, which matches may have made other than the rest of a whole list.
    fn is_list_outdated(&self) -> bool {
        self.matches > 0 && self.next > 0 && self.next.is_multiple_of(self.subject.batch_size as usize)
    }

    /// `whole_list` gives a list that goes on where the turn's first batch ends, if there is one.
    pub fn next_request(
        &mut self,
        recent: &mut RecentLines,
        mut whole_list: impl FnMut(&Self) -> Option<Arc<Batch>>,
    ) -> Result<Option<Request>, ScheddFailed> {
        let mut first_fetch = None;
        loop {
            while !self.is_list_outdated()
                && let Some(request) = self.batch.request(self.next, recent)
            {
                self.next += 1;
                match request {
                    Ok(request) => return Ok(Some(request)),
                    Err(cause) => {
                        warn!("WARNING: from {} ({}), ignoring {cause}", self.subject.submitter, self.schedd_address)
                    }
                }
                self.malformed += 1;
            }
            if self.batch.is_last && !self.is_list_outdated() {
                return Ok(None);
            }
            if self.matches == 0 && self.next > 1 && !self.is_long {
                self.is_long = true;
                if let Some(list) = whole_list(self) {
                    self.go_on_in(list);
                    continue;
                }
            }
            let searched = time::since(*first_fetch.get_or_insert_with(time::now));
            if self.malformed > MOST_MALFORMED || searched >= self.subject.timeout {
                warn!(
                    "    Giving up on {} ({}): too many malformed requests",
                    self.subject.submitter, self.schedd_address
                );
                return Err(ScheddFailed);
            }
            let batch = self.fetch()?;
            self.start_batch(Arc::new(batch));
        }
    }

    fn fetch(&mut self) -> Result<Batch, ScheddFailed> {
        if self.subject.batch_size == 1 && self.owes_answer {
            // Asked job by job, a schedd offers the same one until it hears of it.
            self.answers.push(Answer::Pass);
        }
        self.hand_over()?;
        let (reply, batch) = oneshot::channel();
        self.order(Order::Fetch(self.subject.clone(), reply))?;
        self.owes_answer = true;
        time::receive(batch).ok_or(ScheddFailed)
    }

    pub fn answer(&mut self, answer: Answer) -> Result<(), ScheddFailed> {
        if self.subject.has_failed() {
            return Err(ScheddFailed);
        }
        // The cycle notes a match after this call, so the newest answer has to stay.
        if self.answers.len() >= ANSWERS_AT_ONCE {
            self.hand_over()?;
        }
        self.matches += i64::from(answer.is_match());
        self.owes_answer = false;
        self.answers.push(answer);
        Ok(())
    }

    /// A turn in which nothing was said has opened no conversation, and the schedd never hears of it.
    pub fn end(mut self) {
        if self.hand_over().is_ok() && self.has_spoken {
            let _ = self.order(Order::EndTurn(self.subject.clone()));
        }
    }

    fn hand_over(&mut self) -> Result<(), ScheddFailed> {
        if self.answers.is_empty() {
            return Ok(());
        }
        let answers = mem::take(&mut self.answers);
        if answers.iter().any(Answer::is_match) {
            (self.before_matches)();
        }
        self.order(Order::Answer(self.subject.clone(), answers))
    }

    fn order(&mut self, order: Order) -> Result<(), ScheddFailed> {
        self.has_spoken = true;
        time::send(&self.orders, order).ok_or(ScheddFailed)
    }
}
