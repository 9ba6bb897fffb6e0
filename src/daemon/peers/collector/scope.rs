//! Decides how much a fetch asks for: enough that nothing held grows old, and never at more cost than everything.

use std::time::{Duration, Instant};

use super::statistics::Statistics;

/// Stock's default `NEGOTIATOR_CYCLE_DELAY`. So at stock's default pace every cycle sees just what stock would.
const LONGEST_AGE: Duration = Duration::from_secs(20);

/// For each slot, how long after a full fetch a merge waits for the next. This is over ten times what the slot costs
/// the collector, so that frequent cycles and frequent merges together do not keep it busy.
const MERGE_DELAY_PER_SLOT: Duration = Duration::from_millis(1);

/// How much a fetch asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// The slots whose stamps have changed.
    Changes,
    /// Those, and a listing of the private ads, since one can expire or be invalidated without its public ad.
    ChangesAndClaims,
    Everything,
}

/// Counts of the slots that the last fetch left.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SlotCounts {
    pub slots: usize,
    /// Those that every fetch must ask for.
    pub without_stamp: usize,
    /// Those whose stamp is all of the sender's making, so that an update may repeat it.
    pub without_updates_total: usize,
    /// In any one ad.
    pub most_attributes: usize,
}

impl SlotCounts {
    /// With more changes than this, a full fetch costs a collector less than a listing and the changed slots.
    fn most_changes(self) -> usize {
        // A startd's ads are larger. Smaller ones cost little more to send than their stamps.
        if self.most_attributes < 100 { self.slots / 8 } else { self.slots / 2 }
    }
}

/// What is known at the start of a fetch.
#[derive(Debug, Clone, Copy)]
pub(super) struct Reading {
    pub time: Instant,
    /// `None` if the collector does not give them.
    pub statistics: Option<Statistics>,
}

/// The earlier fetches from one collector process.
pub(super) struct History {
    last_fetch: Reading,
    last_full_fetch: Reading,
    /// Of the last fetch whose scope was more than [`Scope::Changes`].
    last_refresh: Instant,
    /// A collector counts a command before it has the ad that follows. So a full fetch that comes right after a merge
    /// was counted may yet lack it.
    may_lack_a_merge: bool,
    /// The last two fetches saw the same counts, so the second is sure to have had what those commands brought.
    is_steady: bool,
}

impl History {
    /// After a first fetch, which is a full one.
    pub fn new(reading: Reading) -> Self {
        Self {
            last_fetch: reading,
            last_full_fetch: reading,
            last_refresh: reading.time,
            may_lack_a_merge: reading.merges() > 0,
            is_steady: false,
        }
    }

    /// Whether the counts show that no slot has changed. They do not show an expiry, which the next refresh finds.
    pub fn is_unchanged(&self, now: Reading, negotiator_interval: Duration) -> bool {
        self.is_steady
            && now.has_the_counts_of(self.last_fetch)
            && now.merges() == self.last_full_fetch.merges()
            && now.time - self.last_refresh < longest_age(negotiator_interval)
    }

    pub fn next_scope(&self, now: Reading, held: SlotCounts, negotiator_interval: Duration) -> Scope {
        let longest_age = longest_age(negotiator_interval);
        let merge_delay = MERGE_DELAY_PER_SLOT.saturating_mul(held.slots.try_into().unwrap_or(u32::MAX));
        let has_new_merges = now.statistics.is_some() && now.merges() != self.last_full_fetch.merges();
        if has_new_merges && now.time - self.last_full_fetch.time >= merge_delay.min(longest_age) {
            return Scope::Everything;
        }
        if self.updates_until(now).saturating_add(held.without_stamp) > held.most_changes() {
            return Scope::Everything;
        }
        if now.time - self.last_refresh < longest_age {
            return Scope::Changes;
        }
        let merges_would_show = now.counts_on_from(self.last_full_fetch) && !self.may_lack_a_merge;
        if merges_would_show && held.without_updates_total == 0 { Scope::ChangesAndClaims } else { Scope::Everything }
    }

    pub fn record(&mut self, reading: Reading, scope: Scope) {
        self.is_steady = reading.has_the_counts_of(self.last_fetch);
        self.last_fetch = reading;
        if scope != Scope::Changes {
            self.last_refresh = reading.time;
        }
        if scope == Scope::Everything {
            self.may_lack_a_merge = reading.merges() != self.last_full_fetch.merges();
            self.last_full_fetch = reading;
        }
    }

    /// The updates since the last fetch, as far as they are known.
    fn updates_until(&self, now: Reading) -> usize {
        let Some((before, after)) = self.last_fetch.statistics.zip(now.statistics) else { return 0 };
        after.updates.saturating_sub(before.updates).try_into().unwrap_or(0)
    }
}

/// How long a fetch may go without a refresh.
fn longest_age(negotiator_interval: Duration) -> Duration {
    // Half, so that a cycle on the timer refreshes although it comes a moment early.
    LONGEST_AGE.min(negotiator_interval / 2)
}

impl Reading {
    /// Whether no command that changes slots has come in between.
    fn has_the_counts_of(self, earlier: Self) -> bool {
        self.statistics.is_some_and(|statistics| statistics.invalidations.is_some())
            && self.statistics == earlier.statistics
    }

    /// The merges that are known of.
    fn merges(self) -> i64 {
        self.statistics.map_or(0, |statistics| statistics.merges)
    }

    /// Whether both have statistics, and these were not reset in between.
    fn counts_on_from(self, earlier: Self) -> bool {
        self.statistics.zip(earlier.statistics).is_some_and(|(now, then)| now.start_time == then.start_time)
    }
}
