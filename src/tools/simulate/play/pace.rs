//! How often extra cycles may be played.
//!
//! The daemon paces them by what they cost its peers, which the model cannot know. Here they are rationed instead, so
//! that a busy pool does not take many times longer to play.

use crate::config::daemon::Pauses;

/// How many extra cycles an interval may have on average.
const PER_INTERVAL: i64 = 2;
/// How many unused ones can be made up for.
const MOST_SAVED: i64 = 60;

/// All times are in seconds.
pub(super) struct ExtraCycles {
    least_period: i64,
    mean_period: i64,
    /// When the extra cycles so far have been made up for.
    affordable_at: i64,
}

impl ExtraCycles {
    /// `None` at stock's pace.
    pub fn new(pauses: &Pauses, start: i64) -> Option<Self> {
        let mean_period = (pauses.interval.as_secs().cast_signed() / PER_INTERVAL).max(1);
        Some(Self {
            least_period: pauses.prompt?.period().as_secs().cast_signed().max(1),
            mean_period,
            affordable_at: start - MOST_SAVED * mean_period,
        })
    }

    /// When one may follow the cycle of `last`.
    pub fn earliest(&self, last: i64) -> i64 {
        self.affordable_at.max(last + self.least_period)
    }

    /// One runs.
    pub fn count(&mut self, now: i64) {
        self.affordable_at = self.affordable_at.max(now - MOST_SAVED * self.mean_period) + self.mean_period;
    }
}
