//! How often extra cycles may be played.
//!
//! The daemon paces them by what they cost its peers, which the model cannot know. Here they are rationed instead, so
//! that a busy pool takes little longer to play than at stock's pace.

use crate::config::daemon::Pauses;

/// A pool of up to this many slots may have two cycles in an interval on average. A larger one has one, as at stock's pace.
const MOST_SLOTS_OF_A_SMALL_POOL: usize = 100;
/// How many unused ones can be made up for.
const MOST_SAVED: i64 = 60;

/// All times are in seconds.
pub(super) struct ExtraCycles {
    least_period: i64,
    mean_period: i64,
    /// When the counted cycles so far have been made up for.
    affordable_at: i64,
}

impl ExtraCycles {
    /// `None` at stock's pace.
    pub fn new(pauses: &Pauses, slots: usize, start: i64) -> Option<Self> {
        let per_interval = if slots <= MOST_SLOTS_OF_A_SMALL_POOL { 2 } else { 1 };
        let mean_period = (pauses.interval.as_secs().cast_signed() / per_interval).max(1);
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

    /// A cycle runs because something has changed. A regular one counts too, as it takes an extra one's place.
    pub fn count(&mut self, now: i64) {
        self.affordable_at = self.affordable_at.max(now - MOST_SAVED * self.mean_period) + self.mean_period;
    }
}
