//! How long a cycle waits for a schedd, when the next cycle can follow at once.
//!
//! A schedd that is always slow is waited for, so that its submitters lose nothing. One that falls silent must not hold
//! up the jobs of all the others for `NEGOTIATOR_TIMEOUT` in every cycle.

use std::time::{Duration, Instant};

use sys::time;

/// A schedd may take this many times as long as its slowest recent answer did.
const MARGIN: u32 = 4;
/// How long a slow answer is remembered.
const MEMORY: Duration = Duration::from_mins(10);

/// What one schedd's earlier answers let us expect.
#[derive(Debug, Default)]
pub(super) struct Patience {
    slowest: Option<Answered>,
    /// The schedd has been sent a match in this cycle.
    has_matches: bool,
}

#[derive(Debug, Clone, Copy)]
struct Answered {
    after: Duration,
    at: Instant,
}

impl Patience {
    /// How long to wait for the next answer, which is at least `least`. `None` leaves it to the time-outs.
    pub fn limit(&self, least: Option<Duration>) -> Option<Duration> {
        // A match is pending only for a while after its cycle, so that must not end while the schedd has yet to read it.
        let slowest = self.slowest.filter(|_| !self.has_matches)?;
        Some(least?.max(slowest.after * MARGIN))
    }

    pub fn note_answer(&mut self, after: Duration) {
        if self.slowest.is_none_or(|slowest| after >= slowest.after || time::since(slowest.at) > MEMORY) {
            self.slowest = Some(Answered { after, at: time::now() });
        }
    }

    pub fn note_match(&mut self) {
        self.has_matches = true;
    }

    pub fn end_cycle(&mut self) {
        self.has_matches = false;
    }
}
