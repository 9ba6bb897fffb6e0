//! One connection to a schedd, and the conversation that is open on it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use classad::Ad;

use super::batch::Batch;
use super::wire::{self, Answer};
use cedar::{self, Address, Client, Connection, Options, WrittenAd};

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
    /// As the submitter's ad says.
    pub idle_jobs: i64,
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
    pub fn is_stalled_by(&self, wait: Duration) -> bool {
        self.least_patience.is_some_and(|least| wait >= least.min(self.timeout))
    }
}

pub(super) struct Channel {
    client: Client,
    connection: Option<Connection>,
    pub is_conversing: bool,
    /// The last try to connect did not reach the schedd.
    pub is_unreachable: bool,
    /// The schedd has not answered since we gave it matches, so it may not have read them yet.
    pub has_unread_matches: bool,
}

impl Channel {
    pub fn new(client: Client) -> Self {
        Self { client, connection: None, is_conversing: false, is_unreachable: false, has_unread_matches: false }
    }

    /// Another channel, not yet connected.
    pub fn another(&self) -> Self {
        Self::new(self.client.clone())
    }

    pub fn connection(&self) -> Option<&Connection> {
        self.connection.as_ref()
    }

    pub fn is_connected(&self) -> bool {
        self.connection.as_ref().is_some_and(Connection::is_open)
    }

    /// Gets up to `size` requests. A kept connection may have been closed unnoticed, so if nothing else was said on it,
    /// a new one is tried.
    pub async fn fetch(&mut self, subject: &Subject, size: u32, silence: Duration) -> cedar::Result<Batch> {
        let is_kept = self.connection.is_some() && !self.is_conversing;
        match self.try_fetch(subject, size, silence).await {
            Err(cedar::Error::Closed | cedar::Error::Io(_)) if is_kept && !self.is_unreachable => {
                self.hang_up();
                self.try_fetch(subject, size, silence).await
            }
            result => result,
        }
    }

    async fn try_fetch(&mut self, subject: &Subject, size: u32, silence: Duration) -> cedar::Result<Batch> {
        let connection = self.converse(subject).await?;
        let mut message = connection.message();
        match size {
            1 => message.int(wire::SEND_JOB_INFO),
            _ => message.int(wire::SEND_RESOURCE_REQUEST_LIST).int(size),
        };
        connection.send(&message).await?;
        connection.set_timeout(silence);
        let mut batch = Batch::default();
        for _ in 0..size {
            batch.read(&mut connection.receive().await?)?;
            if batch.is_last {
                break;
            }
        }
        connection.set_timeout(subject.timeout);
        self.has_unread_matches = false;
        // An answer of nothing but NO_MORE_JOBS closes the conversation, and END_NEGOTIATE must not follow.
        self.is_conversing = !batch.is_empty();
        Ok(batch)
    }

    pub async fn answer(&mut self, subject: &Subject, answers: Vec<Answer>) -> cedar::Result<()> {
        self.has_unread_matches |= answers.iter().any(Answer::is_match);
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
    pub async fn converse(&mut self, subject: &Subject) -> cedar::Result<&mut Connection> {
        if !self.is_conversing {
            let connection = match self.connection.take().filter(Connection::is_open) {
                Some(mut kept) => {
                    kept.set_timeout(subject.timeout);
                    kept.queue(kept.message().int(wire::NEGOTIATE).ad(&subject.header))?;
                    kept
                }
                None => self.connect(subject).await?,
            };
            self.connection = Some(connection);
            self.is_conversing = true;
        }
        self.connection.as_mut().ok_or(cedar::Error::Closed)
    }

    async fn connect(&mut self, subject: &Subject) -> cedar::Result<Connection> {
        let options = Options { capability: subject.capability.as_deref(), timeout: subject.timeout };
        self.is_unreachable = false;
        let started = self.client.start_command(&subject.address, wire::NEGOTIATE, options).await;
        // A refusal may concern only this submitter's capability.
        self.is_unreachable = matches!(started, Err(cedar::Error::Io(_) | cedar::Error::Unreachable(_)));
        let mut connection = started?;
        connection.queue(connection.message().ad(&subject.header))?;
        Ok(connection)
    }

    pub fn end_conversation(&mut self) {
        if std::mem::take(&mut self.is_conversing)
            && let Some(connection) = &mut self.connection
            && connection.queue(connection.message().int(wire::END_NEGOTIATE)).is_err()
        {
            self.hang_up();
        }
    }

    pub async fn flush(&mut self) -> cedar::Result<()> {
        match &mut self.connection {
            Some(connection) if connection.queued() > 0 => connection.flush().await,
            _ => Ok(()),
        }
    }

    pub fn hang_up(&mut self) {
        self.connection = None;
        self.is_conversing = false;
        self.has_unread_matches = false;
    }
}
