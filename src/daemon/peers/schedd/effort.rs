//! How much of a schedd's time one cycle takes.

use std::time::Duration;

/// A schedd has one thread, so the time that we wait for it is the most that it has worked for us.
#[derive(Debug, Default)]
pub(super) struct Effort {
    waited: Duration,
    /// The conversations that began with a call for requests.
    awaited: u32,
    /// Those that began with an answer. The schedd goes through the submitter's jobs for these too, but we do not wait.
    unawaited: u32,
}

impl Effort {
    pub fn add_wait(&mut self, wait: Duration) {
        self.waited += wait;
    }

    pub fn add_awaited_conversations(&mut self, count: u32) {
        self.awaited += count;
    }

    pub fn add_unawaited_conversations(&mut self, count: u32) {
        self.unawaited += count;
    }

    pub fn time(&self) -> Duration {
        self.waited + self.waited / self.awaited.max(1) * self.unawaited
    }
}
